"""Building blocks that work alone in any network."""

from .aggregation import MFAM, PFA, UpConv
from .cmt import IRFFN, LMHSA, CMTBlock, ResidualDepthwise
from .regression import MDC, MSRM, DensityHead, SizeHead

__all__ = [
    "IRFFN",
    "LMHSA",
    "MDC",
    "MFAM",
    "MSRM",
    "PFA",
    "CMTBlock",
    "DensityHead",
    "ResidualDepthwise",
    "SizeHead",
    "UpConv",
]
