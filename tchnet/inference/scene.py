"""Tell when a video's scene has changed, so that it keeps one scale until then."""

import numpy as np
from PIL import Image

from ..io.video import Frame


class Scene:
    """The frames that share a `scale`, which is chosen on the first."""

    def __init__(self, frame: Frame, image: Image.Image) -> None:
        self.source, self.number, self.size = frame.source, frame.number, image.size
        self.layout = None if frame.number is None else _layout(image)
        self.scale = 0.0
        self.counts: tuple[float, float] | None = None  # the first and the latest

    def holds(self, frame: Frame, image: Image.Image) -> bool:
        """Whether this later frame has the same view, and not a far larger crowd than the scale was chosen on."""
        if self.number is None or frame.number is None or frame.number <= self.number:
            return False
        if (frame.source, image.size) != (self.source, self.size):
            return False
        filled = self.counts is not None and self.counts[1] > 4 * self.counts[0] + 8
        return not filled and float(np.abs(_layout(image) - self.layout).mean()) < 0.5

    def record(self, count: float) -> None:
        self.counts = (self.counts[0] if self.counts else count, count)


def _layout(image: Image.Image) -> np.ndarray:
    """Where the picture is light and dark, whatever its exposure."""
    small = image.resize((96, 96), Image.Resampling.NEAREST).convert("L").reduce(8)
    grey = np.asarray(small, np.float32)
    return (grey - grey.mean()) / (grey.std() + 4)
