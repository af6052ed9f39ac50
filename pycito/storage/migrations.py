"""From the files of earlier releases to today's classes. docs/file-format.md says when a step is needed."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pycito.errors import StorageError

# The first step takes a document and its arrays from version 1 to 2, in place, and so on.
STEPS: list[Callable[[dict[str, Any], dict[str, np.ndarray]], None]] = []


class NewerFileError(StorageError):
    """A file is whole, but from a later release."""


def current_version() -> int:
    return len(STEPS) + 1


def check_known(subject: str, version: int) -> None:
    if version > current_version():
        raise NewerFileError(
            f"{subject} has the format version {version}, and this pycito reads up to {current_version()}. "
            "Upgrade with: pip install --upgrade pycito"
        )
    if version < 1:
        raise ValueError(f"there is no version {version}")


def upgrade(document: dict[str, Any], arrays: dict[str, np.ndarray], version: int) -> None:
    for step in STEPS[version - 1 :]:
        step(document, arrays)
