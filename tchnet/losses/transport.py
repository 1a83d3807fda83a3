"""DM-Count's optimal transport term."""

import math

import torch
from torch import Tensor, nn

from .targets import Points, heads_inside

_FLOOR = 1e-16  # caps the potentials; part of the method, as an exact solver at the same weight ruins the counts
_BAND = 8  # rows of cells whose heads share a window


class _Kernel:
    """K = exp(−distance²/reg) between the heads and the cells of a ragged batch, never built.

    K factors by axis, K[n,(i,j)] = Ky[n,i]·Kx[n,j], and Ky underflows a few rows from the head. So heads are packed
    into chunks that share a picture and a window of rows, and each product with K is one batched matrix product.
    Memory is linear in the number of heads.
    """

    def __init__(self, xy: Tensor, owner: Tensor, like: Tensor, stride: int, reg: float) -> None:
        batch, _, height, width = like.shape
        tiny = torch.finfo(torch.float32).tiny
        reach = math.ceil(math.sqrt(-math.log(tiny) * reg) / stride)
        window, bands = min(height, _BAND + 2 * reach), math.ceil(height / _BAND)
        chunk = 64 if len(xy) > 48 * batch * bands else 32  # heads in one matrix product

        group, order = (owner * bands + xy[:, 1].div(stride * _BAND, rounding_mode="floor").long()).sort(stable=True)
        sizes = torch.bincount(group, minlength=batch * bands)
        chunks = (sizes + chunk - 1) // chunk
        spare = chunks * chunk - sizes
        slots = torch.arange(len(xy), device=xy.device) + (spare.cumsum(0) - spare)[group]
        chunk_group = torch.repeat_interleave(chunks)
        packed = xy.new_zeros(len(chunk_group) * chunk, 3)  # x, y and mass; spare slots have no mass
        packed[slots] = torch.cat([xy, 1 / torch.bincount(owner)[owner, None]], dim=1)[order]

        asynchronous = like.is_cuda
        packed = packed.to(like.device, non_blocking=asynchronous)
        chunk_group = chunk_group.to(like.device, non_blocking=asynchronous)
        x, y, self.mass = packed.view(-1, 1, chunk, 3).permute(3, 0, 1, 2).contiguous()  # each (chunks,1,chunk)
        self.picture = chunk_group // bands
        top = (chunk_group % bands * _BAND - reach).clamp(0, height - window)
        rows = top[:, None] + torch.arange(window, device=like.device)
        self.rows = (self.picture[:, None] * height + rows).flatten()
        self.shape = (batch * height, width)
        self.floor = packed.new_full(self.shape, _FLOOR)
        self.head_floor = packed.new_full((), _FLOOR)  # a tensor, as a Python number is converted at every use

        def factor(cells: Tensor, heads: Tensor) -> Tensor:
            values = torch.exp(-(((cells[..., None] + 0.5) * stride - heads) ** 2) / reg)
            return values.masked_fill_(values < tiny, 0)  # denormal numbers are slow

        self.ky = factor(rows, y)  # (chunks,window,chunk)
        self.kx = factor(torch.arange(width, device=like.device), x)  # (chunks,W,chunk)
        self.kx_t = self.kx.transpose(1, 2).contiguous()

    def to_cells(self, u: Tensor) -> Tensor:
        """Kᵀu + floor, from (chunks,1,chunk) to (B·H,W)."""
        windows = torch.bmm(self.ky * u, self.kx_t).view(-1, self.shape[1])
        return self.floor.index_add(0, self.rows, windows)

    def to_heads(self, v: Tensor) -> Tensor:
        """Kv + floor, from (B·H,W) to (chunks,1,chunk)."""
        windows = v.index_select(0, self.rows).view(len(self.kx), -1, self.shape[1])
        return torch.bmm(windows, self.kx).mul_(self.ky).sum(1, keepdim=True).add_(self.head_floor)


class OTLoss(nn.Module):
    """Entropic optimal transport from the normalised density to the heads (Wang et al., NeurIPS 2020).

    With S the density's sum and p = density/S, Sinkhorn's iterations give scalings u on the heads and v on the
    cells, and β = reg·log v. The value is the dual objective ⟨p,β⟩ + mean(reg·log u), in squared pixels, which falls
    as mass nears the heads. The gradient is the authors', (β − ⟨p,β⟩)/S. A crop with nobody adds nothing.

    Args:
        stride: Pixels in a cell's side.
        reg: The entropic regularisation.
        iterations: Sinkhorn's iterations. A crop keeps the first tenth iterate at which it has converged.
        reduction: "sum" over the batch, as the authors do, or "mean", whose strength is the same at any batch size.

    Example:
        >>> OTLoss()(torch.rand(1, 1, 32, 32), [torch.tensor([[100.0, 60.0]])])
    """

    def __init__(self, *, stride: int = 8, reg: float = 10.0, iterations: int = 100, reduction: str = "sum") -> None:
        super().__init__()
        if reduction not in ("sum", "mean"):
            raise ValueError(f"reduction must be 'sum' or 'mean', not {reduction!r}.")
        self.stride, self.reg, self.iterations, self.reduction = stride, reg, iterations, reduction

    def forward(self, density: Tensor, points: Points) -> Tensor:
        xy, owner = heads_inside(points, density, self.stride)
        z = density.float().flatten(1)
        if not len(xy):
            return z.sum() * 0
        with torch.inference_mode(), torch.autocast(z.device.type, enabled=False):
            kernel = _Kernel(xy, owner, density, self.stride, self.reg)
            total = z.sum(1, keepdim=True) + 1e-6
            p = z / total
            u, v = self._sinkhorn(kernel, p)
            occupied = z.new_zeros(len(z), 1).index_fill_(0, kernel.picture, 1)
            beta = self.reg * torch.log(v + _FLOOR) * occupied
            mean_beta = (p * beta).sum(1, keepdim=True)
            value = mean_beta.sum() + self.reg * (kernel.mass * torch.log(u + _FLOOR)).sum()
            gradient = (beta - mean_beta) / total
        loss = ((z - z.detach()) * gradient.clone()).sum() + value
        return loss / len(z) if self.reduction == "mean" else loss

    def _sinkhorn(self, kernel: _Kernel, p: Tensor) -> tuple[Tensor, Tensor]:
        # Both scalings are at most 1/floor, so finite input stays finite. Nothing here waits for the device.
        target = p.view(kernel.shape)
        kept_u, kept_v = kernel.mass, torch.ones_like(p)
        done = torch.zeros(len(p), dtype=torch.bool, device=p.device)
        received = kernel.to_cells(kernel.mass)
        for iteration in range(1, self.iterations + 1):
            v = target / received
            u = kernel.mass / kernel.to_heads(v)
            received = kernel.to_cells(u)
            if iteration % 10 == 0 or iteration == self.iterations:
                kept_u = torch.where(done[kernel.picture, None, None], kept_u, u)
                kept_v = torch.where(done[:, None], kept_v, v.view_as(p))
                done = done | (((received - _FLOOR) * v - target).view_as(p).square().sum(1) < 1e-9)
        return kept_u, kept_v
