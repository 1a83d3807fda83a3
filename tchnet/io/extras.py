"""Import an optional dependency, or say how to install it."""

import importlib
import sys
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import `module`, which tchnet's `extra` installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0].replace("_", "-")
        message = f"This needs {package}, from tchnet's [{extra}] extra. Install it with: pip install {package}"
        if package == "onnxruntime" and sys.version_info >= (3, 15):
            message = "This needs onnxruntime, which has no build for Python 3.15 yet. Use Python 3.14."
        raise ImportError(message) from error
