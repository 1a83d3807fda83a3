"""Count people in pictures."""

__version__ = "0.5.8"

from . import datasets, layers, losses, metrics, transforms
from .deploy import export_onnx, load_model, optimize
from .evaluation import evaluate
from .inference import Result, Smoother, Zones, predict, predict_many
from .layers import MDC, MFAM, MSRM, PFA
from .models import CCTrans, CMTBackbone, TCHNet, create_model, list_models

__all__ = [
    "MDC",
    "MFAM",
    "MSRM",
    "PFA",
    "CCTrans",
    "CMTBackbone",
    "Result",
    "Smoother",
    "TCHNet",
    "Zones",
    "create_model",
    "datasets",
    "evaluate",
    "export_onnx",
    "layers",
    "list_models",
    "load_model",
    "losses",
    "metrics",
    "optimize",
    "predict",
    "predict_many",
    "transforms",
]
