"""Import an optional dependency, or say how to install it."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import `module`, which tchnet's `extra` installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        message = f"This needs {package}, from tchnet's [{extra}] extra. Install it with: pip install {package}"
        raise ImportError(message) from error
