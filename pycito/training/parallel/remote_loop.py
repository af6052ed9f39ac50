"""The training loop when joblib's workers run the chunks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from pycito.errors import warn
from pycito.threads import run_all
from pycito.training.parallel.chunks import Stack, in_unison, shared_out
from pycito.training.parallel.cluster import Cluster, cluster_workers
from pycito.training.progress import Progress
from pycito.training.runs import Run, Steering, number_chunks


def remote_workers(stacks: Sequence[Stack], wanted: int | None, steering: Steering) -> int:
    members = [member for stack in stacks for member in stack.members]
    if len(members) < 2 or stacks[0].tensors.device.type != "cpu":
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


def train_on_cluster(stacks: Sequence[Stack], workers: int, progress: Progress, steering: Steering) -> None:
    members = [member for stack in stacks for member in stack.members]
    if len({member.chunk for member in members}) < workers:  # a resumed fit's chunks may be too few
        for member in members:
            member.chunk = None
    chunks = shared_out(in_unison(stacks), workers)
    number_chunks(chunks)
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
    run = Run(chunk, Progress(0, "", verbose=False), None)
    run_all(run.advance, [epochs], 1)
    run.store()
