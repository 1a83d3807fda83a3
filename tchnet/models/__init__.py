"""The networks. Importing this package registers them with timm."""

from .cctrans import CCTrans
from .cmt import CMTBackbone
from .cmt_checkpoints import convert_cmt_checkpoint
from .counter import CrowdCounter
from .registry import create_model, list_models, load_model
from .tchnet import TCHNet

__all__ = [
    "CCTrans",
    "CMTBackbone",
    "CrowdCounter",
    "TCHNet",
    "convert_cmt_checkpoint",
    "create_model",
    "list_models",
    "load_model",
]
