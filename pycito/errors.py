"""The exceptions and warnings that pycito raises."""

import sys
import warnings
from pathlib import Path
from types import FrameType

_PACKAGE = str(Path(__file__).parent / "_")[:-1]


class CitoError(Exception):
    """Base of every error that pycito raises on purpose."""


class ArgumentError(CitoError, ValueError):
    """An argument has a value that cannot be used."""


class ArgumentTypeError(CitoError, TypeError):
    """An argument is unknown or of the wrong type."""


class FormulaError(CitoError, ValueError):
    """A formula cannot be read."""


class DataError(CitoError, ValueError):
    """The data do not fit the formula, the loss or the fitted model."""


class MissingResponseError(DataError):
    """Rows come without the `Y` that a model fitted with `X` and `Y` needs."""


class TrainingError(CitoError, ValueError):
    """Training with these settings gave no usable model."""


class StorageError(CitoError, ValueError):
    """A model file or a checkpoint folder cannot be read or written."""


class MissingExtraError(CitoError, ImportError):
    """An optional library is not installed."""


class CitoWarning(UserWarning):
    """Base of every warning that pycito gives."""


def warn(message: str) -> None:
    """Give a CitoWarning that points at the user's own line."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, CitoWarning, stacklevel=level)
