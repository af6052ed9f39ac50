"""From the files of earlier releases to today's classes. docs/file-format.md says when a step is needed."""

from collections.abc import Callable
from typing import Any

import numpy as np

# The first step takes a document and its arrays from version 1 to 2, in place, and so on.
STEPS: list[Callable[[dict[str, Any], dict[str, np.ndarray]], None]] = []


def current_version() -> int:
    return len(STEPS) + 1


def upgrade(document: dict[str, Any], arrays: dict[str, np.ndarray], version: int) -> None:
    for step in STEPS[version - 1 :]:
        step(document, arrays)
