"""Time tchnet beside its peer, DM-Count's VGG-19 network, in one run.

    python examples/benchmark.py [--device cuda] [--only predict loss ...]

Each figure is a median after a warm-up. Run it on an idle machine.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
from PIL import Image
from torch import Tensor, nn

import tchnet
from crops import open_sources
from recipe import Recipe, load_recipe
from tchnet.images import load_image

HERE = Path(__file__).parent
SIZES = {"320×240": (320, 240), "1024×768": (1024, 768), "3264×2448": (3264, 2448)}


def peer_network() -> nn.Module:
    """DM-Count's network, as the lwcc package serves it: VGG-19 without its last pooling, and a small head."""
    head = [nn.Conv2d(512, 256, 3, padding=1), nn.ReLU(True), nn.Conv2d(256, 128, 3, padding=1), nn.ReLU(True)]
    body = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["E"][:-1])
    return nn.Sequential(body, nn.UpsamplingBilinear2d(scale_factor=2), *head, nn.Conv2d(128, 1, 1), nn.ReLU()).eval()


def dense_ot(density: Tensor, points: list[Tensor]) -> Tensor:
    """The OT term as its authors compute it: one picture at a time, 100 iterations with the whole kernel."""
    centres = torch.arange(density.shape[-1], device=density.device) * 8.0 + 4
    loss = density.sum() * 0
    for z, heads in zip(density.flatten(1), points):
        if len(heads):
            x, y = heads.to(z.device).T[:, :, None]
            kernel = torch.exp(-(((y - centres) ** 2)[:, :, None] + ((x - centres) ** 2)[:, None]).flatten(1) / 10)
            total = z.detach().sum() + 1e-6
            p, u = z.detach() / total, z.new_full((len(heads),), 1 / len(heads))
            for _ in range(100):
                v = p / (u @ kernel + 1e-16)
                u = (1 / len(heads)) / (kernel @ v + 1e-16)
            beta = 10 * torch.log(v + 1e-16)
            loss = loss + (z * (beta - p @ beta) / total).sum()
    return loss


class Benchmark:
    def __init__(self, device: torch.device, photo: Path, folder: Path, budget: float) -> None:
        self.device, self.photo, self.folder, self.budget = device, load_image(photo), folder, budget
        self.mobile = tchnet.load_model("tchnet_mobile").to(device)
        self.fast = tchnet.optimize(self.mobile)
        self.peer = cache(self._peer)

    def time(self, work: Callable[[], object]) -> float:
        times: list[float] = []
        while len(times) < 4 or (sum(times[1:]) < self.budget and len(times) < 200):
            start = time.perf_counter()
            work()
            if self.device.type != "cpu":
                torch.accelerator.synchronize()
            times.append(time.perf_counter() - start)
            if len(times) == 2 and times[1] > 20:
                break
        return statistics.median(times[1:])

    def _peer(self, width: int, height: int) -> float:
        network, images = peer_network().to(self.device), torch.rand(1, 3, height, width, device=self.device)
        with torch.no_grad():
            return self.time(lambda: network(images))

    def row(self, name: str, work: Callable[[], object], reference: float, against: str = "VGG-19") -> None:
        ours = self.time(work)
        print(
            f"| {name} | {ours * 1e3:.1f} | {against} | {reference * 1e3:.1f} | {reference / ours:.2f}× |", flush=True
        )

    def file(self, size: tuple[int, int]) -> Path:
        """The photo at 1024×768 or less; repeated to fill a larger size."""
        tile = np.asarray(self.photo.resize(min(size, (1024, 768))))
        pixels = np.pad(tile, ((0, size[1] - tile.shape[0]), (0, size[0] - tile.shape[1]), (0, 0)), mode="wrap")
        Image.fromarray(pixels).save(path := self.folder / f"{size[0]}.jpg", quality=90)
        return path

    def onnx_runner(self, model: nn.Module) -> Callable[[dict[str, np.ndarray]], Any]:
        import onnxruntime

        tchnet.export_onnx(model, path := self.folder / "model.onnx")
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        return partial(session.run, None)

    def predict(self) -> None:
        for name, size in SIZES.items():
            self.row(
                f"`predict`, tchnet_mobile, {name} JPEG",
                partial(tchnet.predict, self.fast, self.file(size)),
                self.peer(*size),
            )
        tiny = tchnet.optimize(tchnet.load_model("tchnet_tiny").to(self.device))
        self.row(
            "`predict`, tchnet_tiny, 1024×768 JPEG",
            partial(tchnet.predict, tiny, self.file((1024, 768))),
            self.peer(1024, 768),
        )

    def onnx(self) -> None:
        if self.device.type != "cpu":
            return
        run = self.onnx_runner(self.mobile)
        for name, (width, height) in SIZES.items():
            inputs = {"image": torch.rand(1, 3, height, width).numpy()}
            self.row(f"ONNX Runtime, tchnet_mobile, {name}", partial(run, inputs), self.peer(width, height))

    def base(self) -> None:
        model = tchnet.create_model("tchnet_base").to(self.device)
        fast, picture = tchnet.optimize(model), torch.rand(12, 3, 256, 256, device=self.device)
        batches = picture.split(tchnet.tiling.batch_size(self.device, 256))
        with torch.no_grad():
            self.row("`optimize(tchnet_base)`, twelve tiles", lambda: [fast(x) for x in batches], self.peer(1024, 768))
        if self.device.type == "cpu":
            run = partial(self.onnx_runner(model), {"image": picture[:1].numpy()})
            self.row(
                "ONNX Runtime, tchnet_base, twelve tiles", lambda: [run() for _ in range(12)], self.peer(1024, 768)
            )

    def loss(self) -> None:
        for side, counts in ((256, np.linspace(0, 700, 8)), (512, np.linspace(300, 3500, 4))):
            density = torch.rand(len(counts), 1, side // 8, side // 8, device=self.device, requires_grad=True)
            points = [torch.rand(int(count), 2) * side for count in counts]
            dense, ours = (
                partial(lambda f, *args: f(*args).backward(), f, density, points)
                for f in (dense_ot, tchnet.losses.OTLoss())
            )
            name = f"`OTLoss`, {len(counts)} crops of {side} px, {counts[0]:.0f}-{counts[-1]:.0f} heads"
            self.row(name, ours, self.time(dense), "dense Sinkhorn")

    def crowds(self, data: Path) -> None:
        """Real crowds, of which the dense ones are enlarged."""
        samples = open_sources(data / "ShanghaiTech/part_B_final", Recipe())[0].val
        scales = {sample.path: tchnet.predict(self.fast, sample.path).scale for sample in samples}
        peer, paths = self.peer(1024, 768), sorted(scales, key=scales.__getitem__)
        self.row(
            f"`predict`, {len(paths)} Part B pictures",
            lambda: [tchnet.predict(self.fast, p) for p in paths],
            peer * len(paths),
        )
        self.row(
            f"the densest of them, at scale {scales[paths[-1]]}", partial(tchnet.predict, self.fast, paths[-1]), peer
        )

    def step(self, data: Path) -> None:
        from train import Trainer

        settings = ["weights=tchnet_mobile", "teacher=''", "compile=''", "batch_size=8", "crop=256"]
        trainer = Trainer(load_recipe(HERE / "recipes/tchnet_mobile.toml", settings), data, self.folder / "run")
        batches = [trainer.crops[step] for step in range(8)]
        density = self.mobile(batches[0][0].to(self.device)).detach().requires_grad_()
        whole, loss = self.time(lambda: [trainer.train_step(*batch) for batch in batches]), trainer.objective.loss
        against = "eight training steps"
        self.row("their loss", lambda: [loss(density, points).backward() for _, points in batches], whole, against)
        self.row("their data loading", lambda: [trainer.crops[step] for step in range(8)], whole, against)

    def results(self) -> None:
        for name, size in SIZES.items():
            run = partial(tchnet.predict, self.fast, self.file(size))
            result, reference = run(), self.time(run)
            polygon = (np.array([[0.1, 0.2], [0.9, 0.1], [0.7, 0.9], [0.2, 0.7]]) * size).tolist()
            works: dict[str, Callable[[], object]] = {
                "`points()` for 20,000 people": partial(result.grid.points, 20_000),
                "`overlay()`": result.overlay,
                "`count_in(polygon)`": partial(result.count_in, polygon),
                "`count_in(mask)`": partial(result.count_in, np.tri(size[1], size[0], dtype=bool)),
            }
            for label, work in works.items():
                self.row(f"{label}, {name}", work, reference, "`predict`")

    def command(self) -> None:
        def python(*args: str) -> Callable[[], object]:
            return partial(subprocess.run, [sys.executable, *args], check=True, capture_output=True)

        count = python("-m", "tchnet", "count", str(self.file((1024, 768))), "--device", str(self.device))
        self.row(
            "`tchnet count`, one photo",
            count,
            self.time(python("-c", "import torch, timm")),
            "importing torch and timm",
        )


def main() -> None:
    parts = ["predict", "onnx", "base", "loss", "results", "command"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--only", nargs="*", choices=parts, default=parts)
    parser.add_argument("--photo", type=Path, default=HERE.parent / "docs/sample.jpg")
    parser.add_argument(
        "--data", type=Path, help="also time real crowds and a training step, on the data of recipes/released.toml"
    )
    parser.add_argument("--budget", type=float, default=3.0, help="seconds to spend on each figure")
    args = parser.parse_args()
    torch.manual_seed(0)
    name = torch.cuda.get_device_name(args.device) if args.device.type == "cuda" else args.device
    print(f"torch {torch.__version__}, {name}, {torch.get_num_threads()} threads\n")
    print("| work | ms | beside | ms | speed-up |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        benchmark = Benchmark(args.device, args.photo, Path(folder), args.budget)
        for part in args.only:
            getattr(benchmark, part)()
        if args.data:
            benchmark.crowds(args.data)
            benchmark.step(args.data)


if __name__ == "__main__":
    main()
