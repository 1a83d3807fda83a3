"""The counting models' side of timm's registry."""

from os import PathLike
from pathlib import Path
from typing import Any

import timm
from timm.models import generate_default_cfgs

from .counter import CrowdCounter
from .folder import read_config
from .hub import CONFIG, WEIGHTS, locate, weights_table


def counter_cfgs(*names: str) -> Any:
    """timm's `default_cfgs` for these names, from the weights table."""
    cfgs: dict[str, Any] = {name: {"mean": (0, 0, 0), "std": (1, 1, 1), "crop_pct": 1.0} for name in names}
    for name, place in weights_table().items():
        if name in cfgs:
            cfgs[name] |= {"file": str(Path(place, WEIGHTS))} if Path(place).is_absolute() else {"hf_hub_id": place}
    return generate_default_cfgs(cfgs)


def build_counter[Counter: CrowdCounter](
    cls: type[Counter], name: str, pretrained: bool, defaults: dict[str, Any], **kwargs: Any
) -> Counter:
    """The body of a timm entry point."""
    cfg, overlay = kwargs.pop("pretrained_cfg", None), kwargs.pop("pretrained_cfg_overlay", None)
    cfg = (cfg if isinstance(cfg, dict) else {}) | (overlay or {})
    hub_options = {"cache_dir": kwargs.pop("cache_dir", None)} | cfg.get("hub_options", {})
    placement = {key: kwargs.pop(key, None) for key in ("device", "dtype")}
    kwargs.pop("pretrained_model_args", None)
    kwargs.pop("num_classes", None)
    if kwargs.pop("in_chans", 3) != 3:
        raise ValueError("Counting models take three channels.")
    if pretrained:
        source = (
            Path(cfg["file"]) if cfg.get("file") else f"hf-hub:{cfg['hf_hub_id']}" if cfg.get("hf_hub_id") else name
        )
        model = cls.from_folder(locate(source, **hub_options), hub_options, **kwargs)
    else:
        model = cls(**defaults | kwargs)
        model.architecture = name
    model.pretrained_cfg = model.default_cfg = timm.get_pretrained_cfg(name).to_dict()  # type: ignore[union-attr]
    return model.to(**placement)


def create_model(name: str, pretrained: bool | None = None, **kwargs: Any) -> Any:
    """Build a registered model, like `timm.create_model`.

    `name` may also be ``local-dir:folder`` or ``hf-hub:org/repo``, whose weights load unless `pretrained=False`.
    Other arguments go to the model's constructor.
    """
    is_saved = timm.models.parse_model_name(name)[0] is not None
    if not is_saved and not timm.is_model(name):
        raise ValueError(f"Unknown model {name!r}. Choose from {', '.join(list_models())}.")
    return timm.create_model(name, pretrained=is_saved if pretrained is None else pretrained, **kwargs)


def list_models(filter: str = "", pretrained: bool = False) -> list[str]:
    """The registered names that match a wildcard; with `pretrained=True`, the counting models that have weights."""
    names = timm.list_models(filter, module=["tchnet", "cctrans", "cmt"])
    return [name for name in names if not pretrained or name in weights_table()]


def load_model(source: str | PathLike[str], **hub_options: Any) -> CrowdCounter:
    """`from_pretrained` for a registry name, folder or Hub repo of any counting class."""
    folder = locate(source, **hub_options)
    if (name := read_config(folder)["architecture"]) not in list_models() or name.startswith("cmt_"):
        raise ValueError(f"{folder / CONFIG} names the architecture {name!r}, which is not a counting model.")
    return timm.models.model_entrypoint(name)(True, pretrained_cfg={"file": folder, "hub_options": hub_options})
