"""What the threads of one fit share: a progress bar, and the word to stop."""

from __future__ import annotations

import threading
from concurrent.futures import CancelledError
from typing import Any, Self


class Progress:
    def __init__(self, epochs: int, label: str, verbose: bool) -> None:
        self._cancelled = False
        self._lock = threading.Lock()
        self._bar: Any = None
        if verbose and epochs:
            from tqdm import tqdm

            self._bar = tqdm(
                total=epochs,
                desc=label,
                bar_format="{desc}: {percentage:3.0f}%|{bar}| {elapsed} elapsed, {remaining} left",
            )

    def advance(self, epochs: int) -> None:
        if self._bar is not None:
            with self._lock:
                self._bar.update(epochs)

    def cancel(self) -> None:
        self._cancelled = True

    def check(self) -> None:
        if self._cancelled:
            raise CancelledError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.close()
