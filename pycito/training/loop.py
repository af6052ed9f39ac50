"""The one training loop, for one member or a thousand."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from pycito.threads import available_threads, run_all
from pycito.training.chunks import Plan, Stack, in_unison, plan_chunks
from pycito.training.engine import Engine
from pycito.training.progress import Progress
from pycito.training.within_epoch import StepHook


@dataclass(frozen=True)
class Steering:
    """What takes part in training from outside. Both hooks run in the caller's thread.

    With `after_round`, all members advance by one epoch at a time. It receives a call that brings their
    weights up to date; their records always are.
    """

    after_step: StepHook | None = None
    after_round: Callable[[Callable[[], None]], None] | None = None
    every_iteration: bool = False  # whether L-BFGS, whose memory is not stored, also pauses for each round


UNSTEERED = Steering()


def train(
    stacks: Sequence[Stack], threads: int | None, progress: Progress, steering: Steering = UNSTEERED
) -> None:
    """Run each member's remaining epochs, and leave its new state in it.

    After an error or Ctrl-C, each member is as its last whole epoch left it.
    """
    running = [Stack(problem, [each for each in members if each.epochs_left]) for problem, members in stacks]
    plan = plan_chunks(running, threads or available_threads(), one_at_a_time=bool(steering.after_step))
    runs = [_Run(chunk, progress, steering.after_step) for chunk in plan.chunks]

    def store() -> None:
        for run in runs:
            run.store()

    for number, chunk in enumerate(plan.chunks):
        for member in chunk.members:
            member.chunk = number
    try:
        while active := [run for run in runs if run.has_work]:
            if not steering.after_round:
                _advance(active, math.inf, plan, progress)
                break
            if steering.every_iteration or active[0].chunk.members[0].settings.optimizer:
                _advance(active, 1, plan, progress)
            else:
                _advance(active[: plan.workers], math.inf, plan, progress)
            steering.after_round(store)
    finally:
        store()
        for _, members in running:
            for member in members:
                member.chunk = None


def _advance(runs: Sequence[_Run], epochs: float, plan: Plan, progress: Progress) -> None:
    run_all(lambda run: run.advance(epochs), runs, plan.workers, plan.inner_threads, progress.cancel)


class _Run:
    """A chunk's way through training. A member that stops leaves it, so it is frozen and costs nothing."""

    def __init__(self, chunk: Stack, progress: Progress, after_step: StepHook | None) -> None:
        self.chunk, self._progress, self._after_step = chunk, progress, after_step
        self._engines: list[Engine] = []

    @property
    def has_work(self) -> bool:
        return any(member.epochs_left for member in self.chunk.members)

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

    def _start(self) -> bool:
        problem, members = self.chunk
        stacks = in_unison([Stack(problem, [member for member in members if member.epochs_left])])
        self._engines = [Engine(stack, self._progress, self._after_step) for stack in stacks]
        return bool(stacks)

    def _drop_broken(self) -> None:
        if not all(engine.can_go_on for engine in self._engines):
            self.store()
            self._engines = []
