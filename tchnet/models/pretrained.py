"""Model folders: config.json, model.safetensors and a model card, on disk, in the package or on the Hub."""

import json
import tempfile
from os import PathLike
from pathlib import Path
from typing import Any, Self

import timm
from huggingface_hub import HfApi, hf_hub_download
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import nn

FORMAT_VERSION = 1
CONFIG, WEIGHTS, CARD = "config.json", "model.safetensors", "README.md"
BUNDLED = Path(__file__).parent.parent / "weights"
HUB_TABLE = BUNDLED / "hub.json"  # registry name to Hub repo, for weights that are not bundled

_CARD_MARK = "library_name: tchnet"
_CARD = """---
{mark}
tags: [crowd-counting, pytorch]
---
# {title}

Counts people in pictures with the `tchnet` library.

```python
import tchnet

model = tchnet.{kind}.from_pretrained("{source}")
print(tchnet.predict(model, "street.jpg").count)
```

{details}
"""


def weights_table() -> dict[str, str]:
    """Each registry name that has trained weights, with its bundled folder or else its Hub repo."""
    bundled = {file.parent.name: str(file.parent) for file in BUNDLED.glob(f"*/{WEIGHTS}")}
    return json.loads(HUB_TABLE.read_text()) | bundled


def locate(source: str | PathLike[str], **hub_options: Any) -> Path:
    """The folder for a registry name, a path or a Hub repo. Only a repo touches the network."""
    if isinstance(source, str) and timm.is_model(source):
        table = weights_table()
        if source not in table:
            raise ValueError(
                f"{source} has no trained counting weights. These have: {', '.join(sorted(table))}. "
                f"For a folder of that name, write ./{source}."
            )
        source = table[source]
    folder = Path(source).expanduser()
    if folder.is_dir():
        return folder
    name = str(source)
    if not isinstance(source, str) or name.count("/") != 1 or name[0] in "./~" or folder.parent.is_dir():
        raise FileNotFoundError(
            f"{name} is not a model folder, a Hub repo (org/repo) or one of {', '.join(sorted(weights_table()))}."
        )
    return _download(name, **hub_options)


def _download(repo: str, **hub_options: Any) -> Path:
    folder = Path(hf_hub_download(repo, CONFIG, **hub_options)).parent
    hub_options["revision"] = folder.name  # the same commit as the configuration
    hf_hub_download(repo, WEIGHTS, **hub_options)
    return folder


def read_config(folder: Path) -> dict[str, Any]:
    """A model folder's configuration, checked."""
    for name in (CONFIG, WEIGHTS):
        if not (folder / name).is_file():
            raise FileNotFoundError(f"{folder} is not a model folder: it has no {name}.")
    config = json.loads((folder / CONFIG).read_text(encoding="utf-8"))
    if not {"architecture", "model_args", "model_class", "format_version"} <= config.keys():
        raise ValueError(f"{folder} does not hold a counting model saved by tchnet.")
    if config["format_version"] > FORMAT_VERSION:
        raise ValueError(f"{folder} has format {config['format_version']}. Upgrade tchnet to open it.")
    return config


def _replace(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(content)
    partial.replace(path)


class PretrainedModule(nn.Module):
    """Saving and strict loading for a module that records its constructor arguments in `model_args`."""

    kind: str  # the class that a folder belongs to
    architecture: str  # a registry name that builds this class
    model_args: dict[str, Any]
    optimized = False

    @classmethod
    def from_pretrained(cls, source: str | PathLike[str], **hub_options: Any) -> Self:
        """Open a registry name, a folder or a Hub repo, in float32 and eval mode.

        `hub_options`, such as `revision`, `token` and `cache_dir`, go to `huggingface_hub.hf_hub_download`.
        """
        return cls.from_folder(locate(source, **hub_options))

    @classmethod
    def from_folder(cls, folder: Path, **overrides: Any) -> Self:
        """Build the model that `folder` describes, with `overrides` to its arguments, and load its weights."""
        config = read_config(folder)
        if config["model_class"] != cls.kind:
            raise ValueError(f"{folder} holds a {config['model_class']}, which {cls.kind} cannot open.")
        model = cls(**config["model_args"] | overrides | {"pretrained_backbone": False})
        model.architecture = config["architecture"]
        try:
            model.load_state_dict(load_file(folder / WEIGHTS))
        except SafetensorError as error:
            raise ValueError(f"{folder / WEIGHTS} is damaged: {error}") from error
        return model.eval()

    def save_pretrained(self, folder: str | PathLike[str], *, details: str = "") -> None:
        """Write a folder that `from_pretrained` and timm's `local-dir:` open. The weights keep their precision.

        `details` is Markdown for the model card. An earlier card is replaced, but any other README.md is kept.
        """
        self._save(Path(folder), details, "path/to/this/folder")

    def _save(self, folder: Path, details: str, source: str) -> None:
        if self.optimized:
            raise ValueError("An optimized model has rewritten layers. Save the model that it was made from.")
        if self.model_args["backbone"] is None:
            raise ValueError(
                "This model's backbone is a module, which config.json cannot rebuild. "
                "Register it with timm and pass its name, or save state_dict() yourself."
            )
        weights = {key: value.cpu().contiguous() for key, value in self.state_dict().items()}
        if broken := [key for key, value in weights.items() if not value.isfinite().all()]:
            raise ValueError(f"{broken[0]} holds NaN or infinity: training diverged, or half() overflowed it.")
        config = {
            "format_version": FORMAT_VERSION,
            "model_class": self.kind,
            "architecture": self.architecture,
            "model_args": self.model_args,
            "pretrained_cfg": {"mean": [0, 0, 0], "std": [1, 1, 1], "crop_pct": 1.0},  # the model normalises inside
        }
        text = json.dumps(config, indent=2) + "\n"
        folder.mkdir(parents=True, exist_ok=True)
        _replace(folder / WEIGHTS, save(weights))
        _replace(folder / CONFIG, text.encode())
        if not (folder / CARD).exists() or _CARD_MARK.encode() in (folder / CARD).read_bytes():
            title = f"{self.kind} on {self.model_args['backbone']}"
            card = _CARD.format(mark=_CARD_MARK, title=title, kind=self.kind, source=source, details=details)
            _replace(folder / CARD, card.rstrip().encode() + b"\n")

    def push_to_hub(
        self,
        repo_id: str,
        *,
        details: str = "",
        private: bool = True,
        token: str | None = None,
        commit_message: str = "Upload the model",
    ) -> str:
        """Upload the model to the Hub and return the commit's URL. A new repo is private unless `private=False`."""
        with tempfile.TemporaryDirectory() as folder:
            self._save(Path(folder), details, repo_id)
            return upload_folder(Path(folder), repo_id, private=private, token=token, commit_message=commit_message)


def upload_folder(folder: Path, repo_id: str, *, private: bool, commit_message: str, token: str | None = None) -> str:
    """Upload a model folder's configuration, weights, card and plots, and nothing else that lies in it."""
    api = HfApi(token=token)
    repo_id = api.create_repo(repo_id, private=private, exist_ok=True).repo_id
    patterns = [CONFIG, WEIGHTS, CARD, "counts.png"]
    commit = api.upload_folder(
        repo_id=repo_id, folder_path=folder, allow_patterns=patterns, commit_message=commit_message
    )
    return commit.commit_url
