"""Turn head positions into target maps."""

from collections.abc import Sequence

import torch
from torch import Tensor

Points = Sequence[Tensor]
LONE_SIGMA = 15.0  # pixels, for a head with no neighbour; CSRNet's value for sparse scenes


def heads_inside(points: Points, like: Tensor, stride: int) -> tuple[Tensor, Tensor]:
    """The (N,2) heads that lie on the (B,C,H,W) map `like`, and the (N,) index of each one's picture."""
    if like.ndim != 4 or len(points) != len(like):
        raise ValueError(f"Expected a (B,1,H,W) map and B point sets, not {tuple(like.shape)} and {len(points)}.")
    sets = [torch.as_tensor(heads, dtype=torch.float32) for heads in points]
    for heads in sets:
        if heads.numel() and (heads.ndim != 2 or heads.shape[1] != 2):
            raise ValueError(f"Points must be (N,2), not {tuple(heads.shape)}. For counts alone, use CountLoss.")
    xy = torch.cat([heads.reshape(-1, 2) for heads in sets])
    owner = torch.repeat_interleave(torch.tensor([heads.numel() // 2 for heads in sets], device=xy.device))
    inside = ((xy >= 0) & (xy < xy.new_tensor([like.shape[3], like.shape[2]]) * stride)).all(1)
    return xy[inside], owner[inside]


def dot_map(points: Points, like: Tensor, stride: int = 8) -> Tensor:
    """The (B,1,H,W) number of heads in each cell of the map `like`."""
    batch, _, height, width = like.shape
    xy, owner = heads_inside(points, like, stride)
    x, y = xy.div(stride, rounding_mode="floor").long().unbind(1)
    counts = torch.bincount((owner * height + y) * width + x, minlength=batch * height * width)
    return (
        counts.view(batch, 1, height, width).float().to(like.device, non_blocking=not counts.is_cuda and like.is_cuda)
    )


def target_map(target: Points | Tensor, like: Tensor, stride: int) -> Tensor:
    """A target that is a map like `like` already, or else the `dot_map` of its points."""
    return target if isinstance(target, Tensor) and target.shape == like.shape else dot_map(list(target), like, stride)


def neighbour_distance(heads: Tensor, neighbours: int = 3) -> Tensor:
    """Each of two or more heads' mean distance to its nearest others."""
    k = min(neighbours + 1, len(heads))
    blocks = (torch.cdist(block, heads, compute_mode="donot_use_mm_for_euclid_dist") for block in heads.split(1024))
    return torch.cat([block.topk(k, largest=False).values[:, 1:].mean(1) for block in blocks])


def gaussian_map(points: Points, like: Tensor, stride: int = 8, beta: float = 0.3) -> Tensor:
    """Geometry-adaptive Gaussians (Li et al., CVPR 2018) on the grid of `like`, as (B,1,H,W).

    Sigma is `beta` times the mean distance to the three nearest heads, or to as many as there are. Each Gaussian is
    integrated over the cells and normalised on the map, so the map sums to its head count.
    """
    xy, owner = heads_inside(points, like, stride)
    maps = []
    with torch.autocast(like.device.type, enabled=False):
        for heads in xy.to(like.device).split(torch.bincount(owner, minlength=len(like)).tolist()):
            sigma = beta * neighbour_distance(heads) if len(heads) > 1 else heads.new_full((len(heads),), LONE_SIGMA)
            shares = []
            for centre, cells in ((heads[:, 1], like.shape[2]), (heads[:, 0], like.shape[3])):
                edges = torch.arange(cells + 1, device=like.device) * stride
                share = torch.special.ndtr((edges - centre[:, None]) / sigma.clamp_min(0.01)[:, None]).diff()
                shares.append(share / share.sum(1, keepdim=True))  # (N,cells)
            maps.append(shares[0].T @ shares[1])
    return torch.stack(maps)[:, None]
