"""The one training loop, for one member or a thousand."""

import math
from collections.abc import Sequence

import torch

from pycito.threads import available_threads, run_all
from pycito.training.parallel.chunks import ChunkPlan, Stack, plan_chunks
from pycito.training.parallel.cluster import remote_workers, train_on_cluster
from pycito.training.progress import Progress
from pycito.training.runs import NO_HOOKS, ChunkRunner, TrainingHooks, number_chunks


def train(
    stacks: Sequence[Stack],
    threads: int | None,
    progress: Progress,
    training_hooks: TrainingHooks = NO_HOOKS,
) -> None:
    """Run each member's remaining epochs, and leave its new state in it.

    After an error or Ctrl-C, each member is as its last whole epoch left it or, on a cluster, as it last
    came back.
    """
    running = [Stack(tensors, [m for m in members if m.epochs_left]) for tensors, members in stacks]
    try:
        if workers := remote_workers(running, threads, training_hooks):
            train_on_cluster(running, workers, progress, training_hooks)
        else:
            _train_here(running, threads or available_threads(), progress, training_hooks)
    finally:
        for _, members in running:
            for member in members:
                member.chunk = None


def _train_here(
    stacks: Sequence[Stack], threads: int, progress: Progress, training_hooks: TrainingHooks
) -> None:
    plan = plan_chunks(stacks, threads, one_at_a_time=bool(training_hooks.after_step))
    runners = [ChunkRunner(chunk, progress, training_hooks.after_step) for chunk in plan.chunks]

    def store() -> None:
        for runner in runners:
            runner.store()

    number_chunks(plan.chunks)
    try:
        while active := [runner for runner in runners if runner.chunk.epochs_left]:
            if not training_hooks.after_round:
                _advance(active, math.inf, plan, progress)
                break
            if training_hooks.every_iteration or active[0].chunk.members[0].settings.optimizer:
                _advance(active, 1, plan, progress)
            else:
                _advance(active[: plan.workers], math.inf, plan, progress)
            training_hooks.after_round(store)
    finally:
        store()


def _advance(runners: Sequence[ChunkRunner], epochs: float, plan: ChunkPlan, progress: Progress) -> None:
    def on_gpu(gpu: torch.device) -> None:
        placed = [runner for runner in runners if runner.chunk.tensors.device == gpu]
        for runner in placed:
            runner.advance(epochs)
            if (
                len(placed) > 1 and runner.chunk.members[0].settings.optimizer
            ):  # the next chunk needs the memory
                runner.release()

    if runners[0].chunk.tensors.device.type == "cpu":
        run_all(
            lambda runner: runner.advance(epochs), runners, plan.workers, plan.inner_threads, progress.cancel
        )
    else:
        devices = list(dict.fromkeys(runner.chunk.tensors.device for runner in runners))
        run_all(on_gpu, devices, plan.workers, plan.inner_threads, progress.cancel)
