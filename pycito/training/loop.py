"""The one training loop, for one member or a thousand."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from pycito.errors import warn
from pycito.threads import available_threads, run_all
from pycito.training.chunks import Plan, Stack, in_unison, plan_chunks, shared_out
from pycito.training.cluster import Cluster, cluster_workers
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

    After an error or Ctrl-C, each member is as its last whole epoch left it or, on a cluster, as it last
    came back.
    """
    running = [Stack(problem, [each for each in members if each.epochs_left]) for problem, members in stacks]
    try:
        if workers := _remote_workers(running, threads, steering):
            _train_on_cluster(running, workers, progress, steering)
        else:
            _train_here(running, threads or available_threads(), progress, steering)
    finally:
        for _, members in running:
            for member in members:
                member.chunk = None


def _train_here(stacks: Sequence[Stack], threads: int, progress: Progress, steering: Steering) -> None:
    plan = plan_chunks(stacks, threads, one_at_a_time=bool(steering.after_step))
    runs = [_Run(chunk, progress, steering.after_step) for chunk in plan.chunks]

    def store() -> None:
        for run in runs:
            run.store()

    _number(plan.chunks)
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


def _advance(runs: Sequence[_Run], epochs: float, plan: Plan, progress: Progress) -> None:
    def on_card(card: torch.device) -> None:
        own = [run for run in runs if run.chunk.problem.device == card]
        for run in own:
            run.advance(epochs)
            if len(own) > 1 and run.chunk.members[0].settings.optimizer:  # the next chunk needs the memory
                run.release()

    if runs[0].chunk.problem.device.type == "cpu":
        run_all(lambda run: run.advance(epochs), runs, plan.workers, plan.inner_threads, progress.cancel)
    else:
        cards = list(dict.fromkeys(run.chunk.problem.device for run in runs))
        run_all(on_card, cards, plan.workers, plan.inner_threads, progress.cancel)


def _number(chunks: Sequence[Stack]) -> None:
    for number, chunk in enumerate(chunks):
        for member in chunk.members:
            member.chunk = number


def _remote_workers(stacks: Sequence[Stack], wanted: int | None, steering: Steering) -> int:
    members = [member for stack in stacks for member in stack.members]
    if len(members) < 2 or stacks[0].problem.device.type != "cpu":
        return 0
    if steering.every_iteration and not members[0].settings.optimizer:  # L-BFGS would lose its memory
        return 0
    workers = cluster_workers(wanted)
    if workers and steering.after_step:
        warn(
            "A callback runs after each batch, so the members train in this process and not on joblib's "
            "workers. Use callbacks that run after each epoch, or pass bootstrap_parallel=False."
        )
        return 0
    return workers


def _train_on_cluster(stacks: Sequence[Stack], workers: int, progress: Progress, steering: Steering) -> None:
    members = [member for stack in stacks for member in stack.members]
    if len({member.chunk for member in members}) < workers:  # a resumed fit's chunks may be too few
        for member in members:
            member.chunk = None
    chunks = shared_out(in_unison(stacks), workers)
    _number(chunks)
    by_epoch = steering.after_round and members[0].settings.optimizer
    work = partial(_advance_alone, 1 if by_epoch else math.inf)

    def after_round() -> None:
        if steering.after_round:
            steering.after_round(lambda: None)  # members that have come back are up to date

    with Cluster(chunks, workers, progress) as cluster:
        if not by_epoch:
            cluster.run(work, chunks, after_round)
        while active := [chunk for chunk in chunks if any(member.epochs_left for member in chunk.members)]:
            cluster.run(work, active, lambda: None)
            after_round()


def _advance_alone(epochs: float, chunk: Stack) -> None:
    """A worker's task. It takes one core, as the backend counts one worker per core."""
    run = _Run(chunk, Progress(0, "", verbose=False), None)
    run_all(run.advance, [epochs], 1)
    run.store()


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

    def release(self) -> None:
        self.store()
        self._engines = []

    def _start(self) -> bool:
        problem, members = self.chunk
        stacks = in_unison([Stack(problem, [member for member in members if member.epochs_left])])
        self._engines = [Engine(stack, self._progress, self._after_step) for stack in stacks]
        return bool(stacks)

    def _drop_broken(self) -> None:
        if not all(engine.can_go_on for engine in self._engines):
            self.release()
