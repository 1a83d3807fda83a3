"""Save a model as a folder, and build it again from one."""

import json
import tempfile
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, Self

import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, RepositoryNotFoundError
from safetensors.torch import save
from torch import Tensor, nn

from .card import card_metadata, updated_card
from .folder import FORMAT_VERSION, config_to_replace, read_card, read_config, read_weights, write_folder
from .hub import BUNDLED, CARD, CONFIG, WEIGHTS, download_backbone, locate, upload_folder

BACKBONE_KEYS = "backbone.net.model."
UP, DOWN = ".up", ".down"  # after a weight's name: the factors of a change to its `backbone_weights` value
_INHERITED = ("license", "datasets")  # what a card says that still holds after fine-tuning


class PretrainedModule(nn.Module):
    """Saving and strict loading for a module that records its constructor arguments in `model_args`."""

    kind: str  # the class that a folder belongs to
    architecture: str  # a registry name that builds this class
    model_args: dict[str, Any]
    optimized = False

    def __init__(self) -> None:
        super().__init__()
        self.card_metadata: dict[str, Any] = {}

    @classmethod
    def from_pretrained(cls, source: str | PathLike[str], **hub_options: Any) -> Self:
        """Open a registry name, a folder or ``[hf-hub:]org/repo[@revision]``, in float32 and eval mode.

        `hub_options`, such as `revision`, `token`, `cache_dir` and `local_dir`, go to `hf_hub_download`.
        """
        return cls.from_folder(locate(source, **hub_options), hub_options)

    @classmethod
    def from_folder(cls, folder: Path, hub_options: dict[str, Any], **overrides: Any) -> Self:
        """Build the model that `folder` describes, with `overrides` to its arguments, and load its weights."""
        config, weights = read_config(folder), read_weights(folder / WEIGHTS)
        if config["model_class"] != cls.kind:
            raise ValueError(f"{folder} holds a {config['model_class']}, which {cls.kind} cannot open.")
        args = config["model_args"] | overrides | {"pretrained_backbone": False}
        try:
            if origin := config.get("backbone_weights"):
                original = read_weights(download_backbone(origin["repo"], origin["revision"], **hub_options))
                original = {BACKBONE_KEYS + key: value for key, value in original.items()}
                for key in [key for key in original if key + UP in weights]:
                    weights[key] = original[key] + weights.pop(key + UP).float() @ weights.pop(key + DOWN).float()
            if folder.parent != BUNDLED or overrides:
                cls._check_shapes(args, weights)
            model = cls(**args)
        except (TypeError, ValueError, LookupError, AttributeError, AssertionError, ArithmeticError) as error:
            raise ValueError(f"{folder / CONFIG} does not describe this model: {error}") from error
        if origin:
            weights = {key: original[key] for key in original.keys() & model.state_dict().keys()} | weights
        model.load_state_dict(weights)
        model.architecture = config["architecture"]
        model.card_metadata = {k: v for k, v in card_metadata(read_card(folder)).items() if k in _INHERITED}
        return model.eval()

    @classmethod
    def _check_shapes(cls, args: dict[str, Any], weights: dict[str, Tensor]) -> None:
        """Compare the file with a model that takes no memory, since wrong arguments can ask for gigabytes."""
        try:
            with torch.device("meta"):
                expected = cls(**args).state_dict()
        except RuntimeError:  # a few backbones compute with their tensors as they are built
            return
        if missing := weights.keys() - expected.keys():
            raise ValueError(f"it has no place for {min(missing)} in {WEIGHTS}.")
        for key, value in weights.items():
            if value.shape != expected[key].shape:
                raise ValueError(f"it makes {key} {[*expected[key].shape]}, and {WEIGHTS} has {[*value.shape]}.")

    def save_pretrained(
        self, folder: str | PathLike[str], *, details: str = "", metadata: dict[str, Any] | None = None
    ) -> None:
        """Write a whole folder that `from_pretrained` and timm's `local-dir:` open. The weights keep their precision.

        A save is all or nothing, and replaces only an earlier model and its own part of that model's card.

        Args:
            details: Markdown for the model card.
            metadata: The card's metadata, such as `license`, `datasets` and `model-index`.
        """
        self._save(Path(folder).expanduser(), "path/to/this/folder", details, metadata)

    def _save(self, folder: Path, source: str, details: str, metadata: dict[str, Any] | None) -> None:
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
        config = config_to_replace(folder) | {
            "format_version": FORMAT_VERSION,
            "model_class": self.kind,
            "architecture": self.architecture,
            "model_args": self.model_args,
            "pretrained_cfg": {"mean": [0, 0, 0], "std": [1, 1, 1], "crop_pct": 1.0},  # the model normalises inside
        }
        config.pop("backbone_weights", None)
        files = {CONFIG: json.dumps(config, indent=2).encode() + b"\n", WEIGHTS: save(weights)}
        fields = {"title": f"{self.kind} on {self.model_args['backbone']}", "kind": self.kind, "source": source}
        old = read_card(folder)
        if (card := updated_card(old, self.card_metadata, metadata or {}, details=details, **fields)) != old:
            files[CARD] = card.encode(errors="surrogateescape")
        write_folder(folder, files)

    def push_to_hub(
        self,
        repo_id: str,
        *,
        details: str = "",
        metadata: dict[str, Any] | None = None,
        private: bool = True,
        token: str | None = None,
        commit_message: str = "Upload the model",
    ) -> str:
        """Upload what `save_pretrained` writes, and return the commit's URL. A new repo is private by default."""
        with tempfile.TemporaryDirectory() as folder:
            for name in (CONFIG, CARD):  # so that the repo's files are treated as a folder's are
                with suppress(EntryNotFoundError, RepositoryNotFoundError):
                    hf_hub_download(repo_id, name, local_dir=folder, token=token)
            self._save(Path(folder), repo_id, details, metadata)
            return upload_folder(Path(folder), repo_id, private=private, token=token, commit_message=commit_message)
