"""A steady figure from a flickering count."""

import math
from collections import deque
from typing import Any

import numpy as np


class Smoother:
    """The mean of the rows of the last `seconds`, the newest included. Each source starts afresh."""

    def __init__(self, seconds: float) -> None:
        if not 0 < seconds < math.inf:
            raise ValueError(f"The smoothing time must be a positive number of seconds, not {seconds}.")
        self.seconds, self.source = seconds, None
        self.window: deque[tuple[float, np.ndarray]] = deque()
        self.total: Any = 0

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        """A `Result.to_dict()`, with "smoothed" added, and "smoothed_zones" if it has zones."""
        time, zones = row.get("time") or 0.0, row.get("zones", {})
        if row["source"] != self.source or not time or (self.window and time < self.window[-1][0]):
            self.source, self.window, self.total = row["source"], deque(), 0
        self.window.append((time, np.array([row["count"], *zones.values()])))
        self.total = self.total + self.window[-1][1]
        while len(self.window) > 1 and time - self.window[0][0] >= self.seconds - 1e-6:
            self.total = self.total - self.window.popleft()[1]
        count, *parts = (np.abs(self.total) / len(self.window)).round(2).tolist()
        return row | {"smoothed": count} | ({"smoothed_zones": dict(zip(zones, parts))} if zones else {})
