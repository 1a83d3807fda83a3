"""Losses for density maps.

Each is called as ``loss(density, points)``: a (B,1,H,W) map at `stride` pixels a cell, and a list of B (N,2)
tensors of x, y in pixels. Points outside the map are ignored, and the arithmetic is float32 under autocast.
Points may stay on the CPU, which spares a GPU any synchronisation.
"""

from .background import BackgroundLoss
from .density import CCTransLoss, CountLoss, DMCountLoss, TVLoss
from .pmlp import PMLP
from .poisson import PoissonLoss
from .targets import dot_map, gaussian_map
from .transport import OTLoss

__all__ = [
    "PMLP",
    "BackgroundLoss",
    "CCTransLoss",
    "CountLoss",
    "DMCountLoss",
    "OTLoss",
    "PoissonLoss",
    "TVLoss",
    "dot_map",
    "gaussian_map",
]
