"""Advancing one chunk of members by some epochs, here or on a worker, and the hooks around it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from pycito.training.engine import Engine
from pycito.training.parallel.chunks import Stack, stacked
from pycito.training.progress import Progress
from pycito.training.within_epoch import StepHook

RoundHook = Callable[[Callable[[], None]], None]


@dataclass(frozen=True)
class TrainingHooks:
    """The hooks by which callbacks and checkpoints take part in training. Both run in the caller's thread.

    With `after_round`, all members advance by one epoch at a time. It receives a call that brings their
    weights up to date; their records always are.
    """

    after_step: StepHook | None = None
    after_round: RoundHook | None = None
    every_iteration: bool = False  # whether L-BFGS, whose memory is not stored, also pauses for each round


NO_HOOKS = TrainingHooks()


def number_chunks(chunks: Sequence[Stack]) -> None:
    for number, chunk in enumerate(chunks):
        for member in chunk.members:
            member.chunk = number


class ChunkRunner:
    """The trainer of one chunk. A member that stops is taken out of its stack, and costs nothing more."""

    def __init__(self, chunk: Stack, progress: Progress, after_step: StepHook | None) -> None:
        self.chunk, self._progress, self._after_step = chunk, progress, after_step
        self._engines: list[Engine] = []

    def advance(self, epochs: float) -> None:
        with np.errstate(all="ignore"):
            self._drop_broken()
            while epochs and (self._engines or self._start()):
                for engine in self._engines:
                    engine.epoch()
                self._drop_broken()
                epochs -= 1

    def store(self) -> None:
        for engine in self._engines:
            engine.store()

    def release(self) -> None:
        self.store()
        self._engines = []

    def _start(self) -> bool:
        tensors, members = self.chunk
        stacks = stacked([Stack(tensors, [member for member in members if member.epochs_left])])
        self._engines = [Engine(stack, self._progress, self._after_step) for stack in stacks]
        return bool(stacks)

    def _drop_broken(self) -> None:
        if not all(engine.can_go_on for engine in self._engines):
            self.release()
