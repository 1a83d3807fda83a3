"""MATLAB files: ShanghaiTech's `image_info`, UCF's and NWPU-Crowd's `annPoints`, BRT's `loc` and Mall's `frame`."""

import re
from typing import Any

from ...io.extras import require
from ..label import Label, LabelFile, as_points

_NAMES = ("annPoints", "image_info", "loc")


def read(file: LabelFile) -> list[Label]:
    io, path = require("scipy.io", "mat"), file.path
    try:
        content = io.loadmat(path, variable_names=(*_NAMES, "frame"))
    except NotImplementedError as error:
        if not re.search(r"gt|ann", path.stem, re.IGNORECASE):
            return []
        raise ValueError("is a MATLAB 7.3 file. Save it with -v7") from error
    except (OSError, ValueError, io.matlab.MatReadError) as error:
        raise ValueError(f"damaged, or not a MATLAB file ({error})") from error
    for name in _NAMES:
        if name in content:
            return [Label(re.sub(r"^GT_|_ann$", "", path.stem, flags=re.IGNORECASE), path, _points(content[name]))]
    if "frame" in content and content["frame"].dtype.kind in "OV":
        return [Label(f"seq_{i:06}", path, _points(frame)) for i, frame in enumerate(content["frame"].flat, 1)]
    return []


def _points(value: Any) -> Any:
    while value.size and value.dtype.kind in "OV":  # through cells and structs
        names = value.dtype.names
        value = value[next((n for n in names if n in ("location", "loc")), names[0])] if names else value.flat[0]
    return as_points(value)
