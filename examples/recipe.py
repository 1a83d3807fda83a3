"""The settings of a training run, read from TOML."""

import math
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any


@dataclass
class Recipe:
    # The model
    model: str = "tchnet_mobile"  # a registry name, built with model_args
    model_args: dict[str, Any] = field(default_factory=dict)
    weights: str = ""  # start from this registry name, folder or Hub repo instead

    # The data
    data: dict[str, float] = field(default_factory=lambda: {".": 1.0})  # folders below --data, and their shares
    fold: int = -1  # leave out this test fold of a dataset without splits
    holdout: int = 5  # with no "val" split, validate on every Nth training picture; 0 trains on them all
    rejoin_after: float = 1.0  # the share of the run after which the validation pictures are trained on too
    max_side: int = 2048  # shrink larger pictures to this
    auto_scale: bool = False  # instead, use each picture at the scale that predict chooses with the starting weights
    workers: int = 0  # 0 holds every picture on the device; more decode them as needed, for large datasets

    # The crops
    crop: int = 256
    scales: list[float] = field(default_factory=lambda: [1.0, 1.0])  # the range of zoom
    wide_scales: list[float] = field(default_factory=lambda: [0.3, 3.0])
    wide_share: float = 0.0  # the share of crops that take their zoom from wide_scales
    stretch: float = 0.0  # the largest change of a crop's proportions, as a logarithm
    head_share: float = 0.0  # the share of crops placed around a head
    paste_share: float = 0.0  # the share of crops partly covered by a picture of nobody
    island_share: float = 0.0  # the share of packed crops of which only islands are left in such a picture
    cutouts: str = ""  # a folder below --data that cutouts.py made
    place_share: float = 0.0  # the share of crops with nobody into which a few of those people are placed
    far_share: float = 0.0  # the share of those crops that get a distant crowd instead
    turn_share: float = 0.0  # the share of packed crops that are turned, since a crowd seen from above has no "up"
    mined: int = 0  # each process adds this many badly counted crops, which mining.py finds, to each step
    colour: float = 0.0  # the strength of the changes to brightness, contrast and colour
    degrade: float = 0.0  # the chance of each defect in cameras.py: blur, low resolution, low light, JPEG and so on

    # The loss
    loss: str = "dm_count"  # or "cctrans", or "count" for weak supervision on whole pictures
    loss_args: dict[str, Any] = field(default_factory=dict)
    pmlp: str = "off"  # or "stepwise" as in the paper, or "summed" into the one step
    pmlp_weight: float = 0.01
    empty_weight: float = 0.0  # the logarithm of the count in crops with nobody
    empty_heads: int = 0  # it also covers the empty parts of crops with up to this many heads
    missed_weight: float = 0.0  # its counterpart: the logarithm of the shortfall where most people were missed
    teacher: str = ""  # a trained model to imitate
    teacher_density_weight: float = 1.0
    teacher_least_heads: int = 0  # its density is ignored in crops with fewer heads, where the labels are surer
    teacher_tolerance: float = math.inf  # and in crops where its count is off by more than this share
    teacher_feature_weight: float = 0.0

    # The optimiser: AdamW
    steps: int = 1000
    minutes: float = 0.0  # if set, the schedule is shortened to end by then; such a run is not repeatable
    batch_size: int = 8  # over all processes
    lr: float = 1e-3
    backbone_lr_scale: float = 1.0
    frozen: list[str] = field(default_factory=list)  # parameters with any of these in their names do not learn
    weight_decay: float = 0.02
    warmup: float = 0.05  # a share of the run
    schedule: str = "cosine"  # or "constant"
    clip: float = 100.0  # the gradient's largest norm
    freeze_norm_after: float = 1.0  # the share of the run after which BatchNorm's statistics stay fixed
    average: float = 0.998  # the decay of the weight average, which is what is validated and saved
    seed: int = 0

    # The run
    precision: str = "auto"  # "no", "bf16" or "fp16"; "auto" is mixed on a GPU and float32 on a CPU
    compile: str = ""  # a mode of torch.compile; "reduce-overhead" adds CUDA graphs
    validate_every: int = 500  # 0 never validates, and writes the model at every save
    save_every: int = 100
    save_half: bool = False  # write the model in float16

    def __post_init__(self) -> None:
        choices = {
            "loss": ("dm_count", "cctrans", "count"),
            "pmlp": ("off", "stepwise", "summed"),
            "schedule": ("cosine", "constant"),
            "precision": ("auto", "no", "bf16", "fp16"),
        }
        for name, allowed in choices.items():
            if getattr(self, name) not in allowed:
                raise ValueError(f"{name} must be one of {allowed}, not {getattr(self, name)!r}.")
        if self.rejoin_after < 1 and self.workers:
            raise ValueError("rejoin_after needs workers = 0.")
        if self.mined and (self.freeze_norm_after or self.loss == "count" or self.compile):
            raise ValueError("mined needs freeze_norm_after = 0, a loss on points, and no compile.")
        if self.place_share and not self.cutouts:
            raise ValueError("place_share needs cutouts.")
        if self.loss == "count" and (self.pmlp != "off" or self.teacher or self.empty_weight or self.missed_weight):
            raise ValueError('loss = "count" uses counts alone: turn off pmlp, teacher, empty_weight, missed_weight.')


def load_recipe(path: Path, overrides: Sequence[str] = ()) -> Recipe:
    """Read a recipe, on top of the one that its `extends` names, then apply `key=value` overrides."""
    settings = _read(path)
    for override in overrides:
        key, _, text = override.partition("=")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text  # a bare word or path
        table, _, inner = key.partition(".")
        settings[table] = settings.get(table, {}) | {inner: value} if inner else value
    if unknown := settings.keys() - {item.name for item in fields(Recipe)}:
        raise ValueError(f"Unknown settings {sorted(unknown)}; examples/recipe.py lists them all.")
    return Recipe(**settings)


def _read(path: Path) -> dict[str, Any]:
    settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    return _read(path.parent / settings.pop("extends")) | settings if "extends" in settings else settings
