"""What the threads of one fit share: a progress bar, and the word to stop."""

from __future__ import annotations

import signal
import threading
from concurrent.futures import CancelledError
from typing import Any, Self


class Progress:
    """Inside it, Ctrl-C waits for the next `check`, where no member is half updated. A second does not."""

    def __init__(self, epochs: int, label: str, verbose: bool) -> None:
        self._cancelled = self._interrupted = self._defers = False
        self._lock = threading.Lock()
        self._bar: Any = None
        self._epochs, self._label = epochs * verbose, label

    def advance(self, epochs: int) -> None:
        if self._bar is not None:
            with self._lock:
                self._bar.update(epochs)

    def cancel(self) -> None:
        self._cancelled = True

    def check(self) -> None:
        if self._interrupted:
            raise KeyboardInterrupt
        if self._cancelled:
            raise CancelledError

    def _interrupt(self, *signal_and_frame: object) -> None:
        if self._interrupted:
            raise KeyboardInterrupt
        self._interrupted = True

    def __enter__(self) -> Self:
        if self._epochs:
            from tqdm import tqdm

            self._bar = tqdm(
                total=self._epochs,
                desc=self._label,
                bar_format="{desc}: {percentage:3.0f}%|{bar}| {elapsed} elapsed, {remaining} left",
            )
        in_main = threading.current_thread() is threading.main_thread()
        self._defers = in_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if self._defers:
            signal.signal(signal.SIGINT, self._interrupt)
        return self

    def __exit__(self, error: type | None, *details: object) -> None:
        if self._defers:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if self._bar is not None:
            self._bar.close()
        if self._interrupted and error is None:
            raise KeyboardInterrupt
