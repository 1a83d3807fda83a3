"""Put a run's weights into the package, in float16, under its registry name.

    python examples/bundle.py runs/tchnet_dino

A ViT is not bundled: the folder records where it is on the Hub, and holds what training changed, as two factors where
they are smaller. The card is not touched, so write the new figures into it.
"""

import argparse
import json
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save
from torch import Tensor

import tchnet
from tchnet.models.folder import read_config, write_folder
from tchnet.models.hub import BUNDLED, CONFIG, WEIGHTS
from tchnet.models.pretrained import BACKBONE_KEYS, DOWN, UP


def _change(key: str, new: Tensor, old: Tensor) -> dict[str, Tensor]:
    """What to store so that `old` can become `new`."""
    if torch.equal(new, old):
        return {}
    if new.ndim == 2:
        left, values, right = torch.linalg.svd(new - old, full_matrices=False)
        root = values[values > 1e-4 * values[0]].sqrt()
        if len(root) * sum(new.shape) < new.numel():
            return {key + UP: left[:, : len(root)] * root, key + DOWN: root[:, None] * right[: len(root)]}
    return {key: new}


def bundle(run: Path, weights_folder: Path = BUNDLED) -> None:
    model, config = tchnet.load_model(run), read_config(run)
    weights = model.state_dict()
    if model.max_tile:
        repo = model.backbone.net.pretrained_cfg["hf_hub_id"]
        original = load_file(file := Path(hf_hub_download(repo, WEIGHTS)))
        for name, value in original.items():
            if (key := BACKBONE_KEYS + name) in weights:
                weights |= _change(key, weights.pop(key), value)
        config["backbone_weights"] = {"repo": repo, "revision": file.parent.name}
    halved = {key: value.half() if value.is_floating_point() else value for key, value in weights.items()}
    weights = {key: (value if value.isfinite().all() else weights[key]).contiguous() for key, value in halved.items()}
    files = {CONFIG: json.dumps(config, indent=2).encode() + b"\n", WEIGHTS: save(weights)}
    write_folder(weights_folder / model.architecture, files)
    print(f"{model.architecture}: {len(files[WEIGHTS]) / 1e6:.1f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    bundle(parser.parse_args().run)
