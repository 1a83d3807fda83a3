"""From pictures to counts: the scale rule, tiling, the result, zones and smoothing."""

from .predict import predict, predict_many
from .result import Result
from .smoothing import Smoother
from .zones import Zones

__all__ = ["Result", "Smoother", "Zones", "predict", "predict_many"]
