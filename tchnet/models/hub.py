"""Find a model's folder: in the package, on disk or on the Hub."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import timm
from huggingface_hub import HfApi, hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError, RepositoryNotFoundError

CONFIG, WEIGHTS, CARD = "config.json", "model.safetensors", "README.md"
BUNDLED = Path(__file__).parent.parent / "weights"
HUB_TABLE = BUNDLED / "hub.json"  # registry name to Hub repo, for weights that are not bundled


def weights_table() -> dict[str, str]:
    """Each registry name that has trained weights, with its bundled folder or else its Hub repo."""
    bundled = {file.parent.name: str(file.parent) for file in BUNDLED.glob(f"*/{WEIGHTS}")}
    return json.loads(HUB_TABLE.read_text()) | bundled


def locate(source: str | PathLike[str], **hub_options: Any) -> Path:
    """The folder for a registry name, a path, or ``[hf-hub:]org/repo[@revision]``. Only a repo touches the network."""
    table = weights_table()
    if isinstance(source, str) and timm.is_model(source):
        if source not in table:
            raise ValueError(
                f"{source} has no trained counting weights. These have: {', '.join(sorted(table))}. "
                f"For a folder of that name, write ./{source}."
            )
        source = table[source]
    if isinstance(source, str) and source.startswith("local-dir:"):
        source = Path(source.removeprefix("local-dir:"))
    if (folder := Path(source).expanduser()).is_dir():
        return folder
    match = re.fullmatch(r"(?:hf[-_]hub:)?(\w[\w.-]*/[\w.-]+)(?:@(.+))?", source) if isinstance(source, str) else None
    if not match:
        raise FileNotFoundError(
            f"{source} is not a model folder, a Hub repo (org/repo) or one of {', '.join(sorted(table))}."
        )
    repo, revision = match[1], match[2] or hub_options.get("revision")
    if hub_options.get("revision") not in (None, revision):
        raise ValueError(f"{source} and revision={hub_options['revision']!r} name two revisions.")
    with _explained(f"{source} is not a folder here"):
        hub_options["revision"] = revision
        folder = Path(hf_hub_download(repo, CONFIG, **hub_options)).parent
        if not hub_options.get("local_dir"):
            hub_options["revision"] = folder.name  # the configuration's own commit
        hf_hub_download(repo, WEIGHTS, **hub_options)
    return folder


def download_backbone(repo: str, revision: str, **hub_options: Any) -> Path:
    """The file of a frozen backbone. Once it is in the cache, this needs no network."""
    options = {key: value for key, value in hub_options.items() if key not in ("revision", "local_dir")}
    with _explained(f"This model downloads its backbone, {repo}, on first use. It is not in the cache"):
        return Path(hf_hub_download(repo, WEIGHTS, revision=revision, **options))


@contextmanager
def _explained(start: str) -> Iterator[None]:
    try:
        yield
    except RepositoryNotFoundError as error:
        raise FileNotFoundError(f"{start}, and the Hub has no such repo that you may read.") from error
    except LocalEntryNotFoundError as error:
        raise FileNotFoundError(
            f"{start}, and the Hugging Face Hub cannot be reached. Connect once; or, offline, use tchnet_mobile or a "
            "folder from save_pretrained."
        ) from error


def upload_folder(folder: Path, repo_id: str, *, private: bool, commit_message: str, token: str | None = None) -> str:
    """Upload a model folder's configuration, weights and card, and nothing else that lies in it."""
    api = HfApi(token=token)
    repo_id = api.create_repo(repo_id, private=private, exist_ok=True).repo_id
    patterns = [CONFIG, WEIGHTS, CARD]
    commit = api.upload_folder(
        repo_id=repo_id, folder_path=folder, allow_patterns=patterns, commit_message=commit_message
    )
    return commit.commit_url
