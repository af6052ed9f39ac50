"""What the threads of one fit share: a meter of their progress, and the word to stop."""

import signal
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any, NamedTuple, Self, TextIO

from pycito.training.member import Member


class MembersInTraining(NamedTuple):
    """The members that are training at the moment, for a meter that draws their losses."""

    members: Sequence[Member]
    noun: str  # for them, in the plural
    loss: str
    baseloss: float


class Stage(NamedTuple):
    """A stretch of training that a meter shows under one label."""

    label: str
    epochs: int
    later: int = 0  # the epochs expected of a stage that follows on the same meter
    scene: Callable[[], MembersInTraining] | None = None


class Meter:
    """A display of progress; this one shows nothing. Any thread may advance it, but one at a time."""

    def begin(self, stage: Stage) -> None:
        pass

    def advance(self, epochs: int) -> None:
        pass

    def close(self) -> None:
        pass


class _Console:
    """A stream that drops what cannot be written. A full disk or a closed pipe is no reason to end a fit."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> None:
        with suppress(OSError):
            self._stream.write(text)

    def flush(self) -> None:
        with suppress(OSError):
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class Bar(Meter):
    """A progress bar on one line of text, for all stages."""

    _bar: Any = None

    def begin(self, stage: Stage) -> None:
        if self._bar is not None:
            self._bar.total = self._bar.n + stage.epochs + stage.later
            self._bar.set_description_str(stage.label)
        elif stage.epochs:
            from tqdm import tqdm

            self._bar = tqdm(
                total=stage.epochs + stage.later,
                desc=stage.label,
                file=_Console(sys.stderr),
                dynamic_ncols=True,  # else tqdm measures only the terminal of sys.stderr itself
                miniters=1,  # else one burst of quick epochs would make it skip many slow ones
                smoothing=0,
                bar_format="{desc}: {percentage:3.0f}%|{bar}| {elapsed} elapsed, {remaining} left",
            )

    def advance(self, epochs: int) -> None:
        if self._bar is not None:
            self._bar.update(epochs)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


class Progress:
    """A fit's meter and its flag to stop.

    Inside it, Ctrl-C waits for the next `check`, where no member is half updated. A second one does not.
    """

    def __init__(self, epochs: int, label: str, verbose: bool) -> None:
        self._cancelled = self._interrupted = self._defers = False
        self._lock = threading.Lock()
        self._meter, self._stage = Bar() if verbose else Meter(), Stage(label, epochs)

    def show_on(self, meter: Meter, scene: Callable[[], MembersInTraining], later: int = 0) -> None:
        """In place of a bar of its own. With `later` epochs to come, the meter stays open for them."""
        self._meter, self._stage = meter, self._stage._replace(scene=scene, later=later)

    def advance(self, epochs: int) -> None:
        with self._lock:
            self._meter.advance(epochs)

    def expect(self, epochs: int) -> None:
        """Say how many are left, if that has changed."""
        self._meter.begin(self._stage._replace(epochs=epochs))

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
        self._meter.begin(self._stage)
        in_main = threading.current_thread() is threading.main_thread()
        self._defers = in_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if self._defers:
            signal.signal(signal.SIGINT, self._interrupt)
        return self

    def __exit__(self, error: type | None, *details: object) -> None:
        if self._defers:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if error or self._interrupted or not self._stage.later:
            self._meter.close()
        if self._interrupted and error is None:
            raise KeyboardInterrupt
