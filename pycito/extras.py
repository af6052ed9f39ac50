"""Optional libraries, which load on first use."""

import importlib
from types import ModuleType

from pycito.errors import MissingExtraError


def require(module: str, extra: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{purpose} needs {error.name}, which is not installed. Run: pip install 'pycito[{extra}]'"
        ) from error
