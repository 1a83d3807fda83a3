"""Benchmarks and users' own labels, read as they lie on disk."""

from .dataset import FOLDS, CrowdDataset, collate, list_splits
from .sample import Sample

__all__ = ["FOLDS", "CrowdDataset", "Sample", "collate", "list_splits"]
