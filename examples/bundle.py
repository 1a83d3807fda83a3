"""Put a run's weights into the package, in float16, under its registry name.

    python examples/bundle.py runs/tchnet_dino

A ViT that training left as it is on the Hub is not bundled: the folder records where to get it. The card is not
touched, so write the new figures into it.
"""

import argparse
import json
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save

import tchnet
from tchnet.models.folder import read_config, write_folder
from tchnet.models.hub import BUNDLED, CONFIG, WEIGHTS
from tchnet.models.pretrained import BACKBONE_KEYS


def bundle(run: Path, weights_folder: Path = BUNDLED) -> None:
    model, config = tchnet.load_model(run), read_config(run)
    weights = model.state_dict()
    if model.max_tile:
        repo = model.backbone.net.pretrained_cfg["hf_hub_id"]
        original = load_file(file := Path(hf_hub_download(repo, WEIGHTS)))
        own = {key: key.removeprefix(BACKBONE_KEYS) for key in weights if key.startswith(BACKBONE_KEYS)}
        kept = [
            key for key, name in own.items() if name not in original or not torch.equal(weights[key], original[name])
        ]
        weights = {key: value for key, value in weights.items() if key not in own or key in kept}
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
