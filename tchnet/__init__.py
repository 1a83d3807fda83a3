"""Count people in pictures."""

__version__ = "0.4.1"

from . import datasets, layers, losses, metrics
from .evaluation import evaluate
from .export import export_onnx
from .inference import predict, predict_many
from .layers import MDC, MFAM, MSRM, PFA
from .models import CCTrans, CMTBackbone, TCHNet, create_model, list_models, load_model
from .optimization import optimize
from .result import Result

__all__ = [
    "MDC",
    "MFAM",
    "MSRM",
    "PFA",
    "CCTrans",
    "CMTBackbone",
    "Result",
    "TCHNet",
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
]
