"""The settings of a training run, read from TOML."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints


@dataclass
class Data:
    """One dataset's part in a run."""

    share: float = 1.0
    scales: list[float] = field(default_factory=lambda: [1.0, 1.0])  # the range of zoom
    boxes: Literal["", "heads", "bodies"] = ""


@dataclass
class Recipe:
    # The model
    model: str = "tchnet_mobile"  # a registry name, built with model_args
    model_args: dict[str, Any] = field(default_factory=dict)
    weights: str = ""  # start from this registry name, folder or Hub repo, changed by model_args
    frozen: list[str] = field(default_factory=list)  # parameters with any of these in their names do not learn
    rank: int = 0  # if set, a plain ViT learns only changes of this rank to its linear layers

    # The data
    data: dict[str, Data] = field(default_factory=lambda: {".": Data()})  # by folder below --data
    fold: int = -1  # leave out this test fold of a dataset without splits
    holdout: int = 5  # with no "val" split, validate on every Nth training picture; 0 trains on them all
    max_side: int = 2048  # shrink larger pictures to this
    workers: int = 0  # processes that make batches

    # The augmentation
    crop: int = 256
    head_share: float = 0.0  # the share of crops placed around a head
    coarse_share: float = 0.0  # the share zoomed out by up to three times more, as predict's coarse pass sees them
    turn_share: float = 0.0  # the share that are turned or tilted
    degrade: float = 0.0  # the chance of each of grey, blur, night, noise and JPEG; above 0, colours change too

    # The loss
    loss: Literal["dm_count", "cctrans", "count"] = "dm_count"  # "count" is weak supervision on whole pictures
    loss_args: dict[str, Any] = field(default_factory=dict)
    poisson_weight: float = 0.0
    background_weight: float = 0.0  # against density far from any head
    size_weight: float = 4.0  # for a model with a head_size
    balance: float = 0.0  # if set, a crop of n heads weighs 1/√(1 + n/balance), so that crowds do not drown the rest
    pmlp: Literal["off", "stepwise", "summed"] = "off"  # "stepwise" is the paper's; "summed" joins the one step
    pmlp_weight: float = 0.01
    teacher: str = ""  # a trained model that counts each crop too. Its map fills the ignore regions
    teacher_map_weight: float = 0.0  # its map and head sizes are imitated everywhere
    teacher_feature_weight: float = 0.0  # and so are its features

    # The optimiser: AdamW
    steps: int = 1000
    minutes: float = 0.0  # if set, the schedule is shortened to end by then; such a run is not repeatable
    epoch: int = 0  # for a frozen ViT: repeat the batches after this many, and keep its output for them in memory
    batch_size: int = 8  # over all processes
    lr: float = 1e-3
    backbone_lr_scale: float = 1.0
    weight_decay: float = 0.02
    warmup: float = 0.05  # a share of the run
    schedule: Literal["cosine", "constant"] = "cosine"
    clip: float = 100.0  # the gradient's largest norm
    freeze_norm_after: float = 1.0  # the share of the run after which BatchNorm's statistics stay fixed
    average: float = 0.998  # the decay of the weight average, which is what is validated and saved
    keep_start: float = 0.0  # the starting weights' share in the saved model; validation does not see it
    seed: int = 0

    # The run
    precision: Literal["auto", "no", "bf16", "fp16"] = "auto"  # "auto" is mixed where the hardware has it
    compile: str = ""  # a mode of torch.compile; "reduce-overhead" adds CUDA graphs
    validate_every: int = 500  # 0 never validates, and writes the model at every save
    save_every: int = 100
    save_half: bool = False  # write the model in float16

    def __post_init__(self) -> None:
        if self.loss == "count" and (self.pmlp != "off" or self.teacher or self.poisson_weight):
            raise ValueError('loss = "count" uses counts alone: turn off pmlp, teacher and poisson_weight.')
        if self.keep_start and not self.weights:
            raise ValueError("keep_start needs weights to start from.")
        if min(self.steps, self.batch_size, self.save_every, self.crop) < 1:
            raise ValueError("steps, batch_size, save_every and crop must be at least 1.")


def load_recipe(path: Path, overrides: Sequence[str] = ()) -> Recipe:
    """Read a recipe, on top of the one that its `extends` names, then apply `key=value` overrides."""
    settings = _read(path)
    for override in overrides:
        key, _, text = override.partition("=")
        try:
            value = tomllib.loads(f"value = {text.lower() if text in ('True', 'False') else text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text  # a bare word or path
        *tables, last = key.split(".")
        inner = settings
        for table in tables:
            if not isinstance(inner := inner.setdefault(table, {}), dict):
                raise ValueError(f"{table} is not a table, so {key} cannot be set.")
        inner[last] = value
    return _typed("the recipe", settings, Recipe)


def _read(path: Path) -> dict[str, Any]:
    settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    return _read(path.parent / settings.pop("extends")) | settings if "extends" in settings else settings


def _typed(name: str, value: Any, kind: Any) -> Any:
    origin, args = get_origin(kind), get_args(kind)
    if kind in (Recipe, Data) and isinstance(value, dict):
        hints = get_type_hints(kind)
        if unknown := value.keys() - hints.keys():
            raise ValueError(f"Unknown settings {sorted(unknown)} in {name}; training/recipe.py lists them all.")
        return kind(**{key: _typed(key, item, hints[key]) for key, item in value.items()})
    if origin is dict and isinstance(value, dict):
        return {key: _typed(f"{name}.{key}", item, args[1]) for key, item in value.items()}
    if origin is list and isinstance(value, list):
        return [_typed(name, item, args[0]) for item in value]
    if kind is Any or type(value) is kind or (origin is Literal and value in args):
        return value
    if kind is float and type(value) is int:
        return float(value)
    wanted = f"one of {args}" if origin is Literal else "a table" if kind is Data else f"of type {kind.__name__}"
    raise ValueError(f"{name} must be {wanted}, not {value!r}.")
