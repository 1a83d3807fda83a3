"""Time tchnet beside its peer, DM-Count's VGG-19 network, in one run.

    python examples/benchmark.py [--device cuda] [--data data/part_B/test] [--only pictures video ...]

Each figure is a median after a warm-up. Run it on an idle machine.
"""

import argparse
import contextlib
import io
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from unittest import mock

import numpy as np
import torch
import torchvision
from torch import Tensor, nn

import tchnet
from tchnet import cli
from tchnet.cli.shared import add_model_arguments, open_model
from tchnet.io.images import IMAGE_SUFFIXES, load_image
from tchnet.io.sources import find_media
from tchnet.io.video_writer import VideoWriter

SIZE, FRAMES = (1024, 768), 60
Work = Callable[[], object]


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
    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.args, self.folder, self.device = args, folder, torch.device(args.device)
        self.files = find_media(args.data, IMAGE_SUFFIXES)
        self.model = open_model(args.model, args)

    @cached_property
    def network(self) -> nn.Module:
        return peer_network().requires_grad_(False).to(self.device)

    def time(self, work: Work) -> float:
        start = time.perf_counter()
        work()
        if self.device.type != "cpu":
            torch.accelerator.synchronize()
        return time.perf_counter() - start

    def peer(self, width: int, height: int) -> Work:
        return partial(self.network, torch.rand(1, 3, height, width, device=self.device))

    def row(self, name: str, work: Work, beside: Work, against: str = "VGG-19", n: int = 1) -> None:
        """Time the two in turn, so that a change in the machine's speed meets both. `work` is worth n of `beside`."""
        rounds: list[tuple[float, float]] = []
        while len(rounds) < 2 or (np.sum(rounds[1:]) < self.args.budget and len(rounds) < 200):
            rounds.append((self.time(work), self.time(beside)))
        ours, other = np.median(rounds[1:], axis=0) * [1e3 / n, 1e3]
        print(f"| {name} | {ours:.1f} | {against} | {other:.1f} | {other / ours:.2f}× |", flush=True)

    def count(self, model: nn.Module, sources: Path | str | list[Path]) -> Work:
        return lambda: sum(result.count for result in tchnet.predict_many(model, sources))

    def pictures(self) -> None:
        """The folder, whose pictures should be 1024×768; and its first picture at other sizes."""
        self.row(
            f"{len(self.files)} pictures, each", self.count(self.model, self.files), self.peer(*SIZE), n=len(self.files)
        )
        for size in ((320, 240), (3264, 2448)):
            load_image(self.files[0]).resize(size).save(path := self.folder / "picture.jpg", quality=90)
            self.row(f"one {size[0]}×{size[1]} JPEG", partial(tchnet.predict, self.model, path), self.peer(*size))

    def others(self) -> None:
        tchnet.export_onnx(tchnet.load_model(self.args.model), exported := self.folder / "model.onnx")
        some = self.files[:: max(1, len(self.files) // 8)]
        for name, source in {
            "ONNX Runtime": exported,
            "tchnet_dino": "tchnet_dino",
            "tchnet_tiny": "tchnet_tiny",
        }.items():
            work = self.count(open_model(str(source), self.args), some)
            self.row(f"{name}, {len(some)} pictures, each", work, self.peer(*SIZE), n=len(some))

    def video(self) -> None:
        """Slow pans over a few of the pictures, as H.264."""
        writer, scenes = VideoWriter(path := self.folder / "video.mp4", SIZE), self.files[:: -(-len(self.files) // 4)]
        for i in range(number := FRAMES * len(scenes)):
            writer.write(load_image(scenes[i // FRAMES]).resize(SIZE).rotate(0, translate=(i % FRAMES // 6, 0)), i / 25)
        writer.close()
        self.row("a 1024×768 video, each frame", self.count(self.model, path), self.peer(*SIZE), n=number)
        zones = {
            "left": [[0, 0], [600, 0], [400, 768], [0, 768]],
            "right": [[600, 0], [1024, 0], [1024, 768], [400, 768]],
        }
        (self.folder / "zones.json").write_text(json.dumps(zones))
        options = ["--zones", str(self.folder / "zones.json"), "--smooth", "5", "--format", "csv", "-q"]
        bare = self.count(self.model, url := path.as_uri().replace("file:///", "file:/"))
        with mock.patch.object(cli.count, "open_model", lambda *_: self.model):

            def command() -> None:
                with contextlib.redirect_stdout(io.StringIO()):
                    cli.main(["count", url, *options])

            self.row("all of it as a stream, with zones, smoothing and CSV", command, bare, "without them")

    def loss(self) -> None:
        for side, counts in ((256, np.linspace(0, 700, 8)), (512, np.linspace(300, 3500, 4))):
            density = torch.rand(len(counts), 1, side // 8, side // 8, device=self.device, requires_grad=True)
            points = [torch.rand(int(count), 2) * side for count in counts]
            dense, ours = (
                partial(lambda f, *args: f(*args).backward(), f, density, points)
                for f in (dense_ot, tchnet.losses.OTLoss())
            )
            name = f"`OTLoss`, {len(counts)} crops of {side} px, {counts[0]:.0f}-{counts[-1]:.0f} heads"
            self.row(name, ours, dense, "dense Sinkhorn")

    def command(self) -> None:
        def python(*args: str) -> Work:
            return partial(subprocess.run, [sys.executable, *args], check=True, capture_output=True)

        count = python("-m", "tchnet", "count", str(self.files[0]), "--device", str(self.device))
        self.row("`tchnet count`, one photo", count, python("-c", "import timm"), "importing timm")


def main() -> None:
    parts = ["pictures", "video", "others", "loss", "command"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[1] / "docs/sample.jpg", help="pictures")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--budget", type=float, default=20.0, help="seconds to spend on each row")
    add_model_arguments(parser)
    parser.set_defaults(device="cpu")
    args = parser.parse_args()
    torch.manual_seed(0)
    print(f"torch {torch.__version__}, {args.device}, {torch.get_num_threads()} threads\n")
    print("| work | ms | beside | ms | speed-up |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        benchmark = Benchmark(args, Path(folder))
        for part in args.only:
            getattr(benchmark, part)()


if __name__ == "__main__":
    main()
