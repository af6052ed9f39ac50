"""Which members train together, and on which threads, workers or GPUs."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import NamedTuple

import torch

from pycito.memory import CACHE_CELLS
from pycito.nets.kernels import LARGE_BY_TORCH, is_large
from pycito.threads import InnerThreads
from pycito.training.member import Member
from pycito.training.parallel.devices import free_bytes
from pycito.training.tensors import TrainingTensors

_CPU_BYTES = 8 * CACHE_CELLS  # a chunk's buffers should stay in the cache
_GPU_SHARE = 0.5  # of its free memory; the rest is for the temporaries of losses and optimisers
_GPU_COPIES = 10  # of the weights: best, predicting, gradients, moments and the penalty's
VALIDATED_ROWS = 512  # at once, unless the user names a number
_STEP_PER_THREAD = 1.5e6  # multiplications; below it, threads wait for the interpreter more than they work
_USER_CODE_FACTOR = 3  # with a loss that runs through autograd in the interpreter
_UPDATE_COST = 16  # of one weight, in multiplications


class Stack(NamedTuple):
    """Members with the rows that they train on. A chunk is a stack that one thread or worker trains."""

    tensors: TrainingTensors
    members: Sequence[Member]

    @property
    def epochs_left(self) -> int:
        return sum(member.epochs_left for member in self.members)

    @property
    def width(self) -> int:
        return min(self.members[0].settings.batchsize, len(self.members[0].split.train))

    @property
    def step_cost(self) -> int:
        net = self.tensors.net
        per_row = net.multiplications + sum(body.multiplications for body in self.tensors.running_bodies)
        return len(self.members) * (self.width * per_row + _UPDATE_COST * net.size)

    @property
    def fewest_chunks(self) -> int:
        if not self.members[0].settings.optimizer or self.tensors.running_bodies:
            return len(self.members)
        net = self.tensors.net
        if self.tensors.device.type == "cpu":
            room, cells = _CPU_BYTES, 4 * net.size + self.width * net.buffered_units
        else:
            room = int(_GPU_SHARE * min(map(free_bytes, self.tensors.devices)))
            validated = self.members[0].settings.validation_batchsize or max(VALIDATED_ROWS, self.width)
            per_row = net.buffered_units + self.tensors.x.shape[1]
            cells = _GPU_COPIES * net.size + (self.width + validated) * per_row
            cells += len(self.members[0].split.train) * net.n_outputs  # kept until the epoch ends
        return math.ceil(len(self.members) / max(1, room // (4 * cells)))

    def divided(self, parts: int) -> list[Stack]:
        size = len(self.members)
        parts = min(parts, size) if self.members[0].chunk is None else 1
        ends = [k * size // parts for k in range(parts + 1)]
        return [Stack(self.tensors, self.members[start:stop]) for start, stop in pairwise(ends)]


class ChunkPlan(NamedTuple):
    """The chunks, and the threads that train them."""

    chunks: list[Stack]
    workers: int
    inner_threads: InnerThreads


def stacked(stacks: Sequence[Stack]) -> list[Stack]:
    """Stacks of the members that take the same steps. Their rates, penalties and stopping may differ."""
    alike: dict[tuple[TrainingTensors, Hashable], list[Member]] = defaultdict(list)
    for tensors, members in stacks:
        for member in members:
            alike[tensors, _kind(member)].append(member)
    return [Stack(tensors, members) for (tensors, _), members in alike.items()]


def chunked(groups: Sequence[Stack], workers: int) -> list[Stack]:
    """Chunks that fit their memory and keep all workers busy, the costliest first."""
    multiple = math.ceil(workers / len(groups))
    chunks = []
    for group in groups:
        chunks += group.divided(multiple * math.ceil(group.fewest_chunks / multiple))
    return sorted(chunks, key=lambda chunk: -chunk.step_cost)


def plan_chunks(stacks: Sequence[Stack], threads: int, one_at_a_time: bool = False) -> ChunkPlan:
    """Use as many threads as have enough work in every step."""
    groups = stacked(stacks)
    if not groups:
        return ChunkPlan([], 1, InnerThreads())

    if groups[0].tensors.device.type != "cpu":
        devices = groups[0].tensors.devices[: 1 if one_at_a_time else None]
        chunks = _spread_over(chunked(groups, len(devices)), devices)
        return ChunkPlan(chunks, min(len(devices), len(chunks)), InnerThreads())

    least = _STEP_PER_THREAD * (_USER_CODE_FACTOR if groups[0].tensors.family.runs_user_code else 1)
    for workers in range(min(threads, sum(len(group.members) for group in groups)), 0, -1):
        chunks = chunked(groups, workers)
        if sum(chunk.step_cost for chunk in chunks) >= len(chunks) * workers * least:
            break
    workers = 1 if one_at_a_time else workers
    return ChunkPlan(chunks, workers, _inner_threads(groups, threads // workers))


def _inner_threads(groups: Sequence[Stack], threads: int) -> InnerThreads:
    """Only one of the two pools gets them, as each would spin while the other works."""
    large = any(is_large(block.size, group.width) for group in groups for block in group.tensors.net.matrices)
    precise = groups[0].members[0].settings.precise
    if groups[0].tensors.running_bodies or (large and LARGE_BY_TORCH and not precise):
        return InnerThreads(torch=threads)
    return InnerThreads(blas=threads if large else 1)


def _spread_over(chunks: Sequence[Stack], devices: Sequence[torch.device]) -> list[Stack]:
    """Each chunk on the GPU that has the least work so far."""
    loads, placed = dict.fromkeys(devices, 0), []
    for chunk in chunks:
        gpu = min(loads, key=loads.__getitem__)
        loads[gpu] += chunk.step_cost
        placed.append(Stack(chunk.tensors.on(gpu), chunk.members))
    return placed


def _kind(member: Member) -> Hashable:
    settings, position = member.settings, member.position
    return (
        (settings.automatic, settings.optimizer, settings.schedule, settings.batchsize, settings.shuffle),
        (member.chunk, member.steps, position.epoch, position.length, settings.shrinkage is None),
        (math.ceil(member.rows_per_epoch / settings.batchsize), len(member.split.valid) > 0),
    )
