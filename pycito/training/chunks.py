"""Which members train together, and on how many threads."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pycito.threads import InnerThreads
from pycito.training.member import Member
from pycito.training.problem import Problem

_CPU_BYTES = 4 * 2**20  # a chunk's buffers should stay in the cache
_DEVICE_BYTES = 2**30
_STEP_PER_THREAD = 1e6  # multiplications; below it, threads wait for the interpreter more than they work
_LARGE_PRODUCT = 4e6  # multiplications; above it, BLAS gains from threads of its own
_UPDATE_COST = 16  # of one weight, in multiplications


class Stack(NamedTuple):
    problem: Problem
    members: Sequence[Member]

    @property
    def width(self) -> int:
        return min(self.members[0].settings.batchsize, len(self.members[0].split.train))

    @property
    def step_cost(self) -> int:
        net = self.problem.net
        per_row = net.multiplications + sum(body.multiplications for body in self.problem.running_bodies)
        return len(self.members) * (self.width * per_row + _UPDATE_COST * net.size)

    @property
    def fewest_chunks(self) -> int:
        if not self.members[0].settings.optimizer or self.problem.running_bodies:
            return len(self.members)
        net = self.problem.net
        room = _CPU_BYTES if self.problem.device.type == "cpu" else _DEVICE_BYTES
        return math.ceil(
            len(self.members) / max(1, room // (4 * (4 * net.size + self.width * net.buffered_units)))
        )

    def divided(self, parts: int) -> list[Stack]:
        size = len(self.members)
        parts = min(parts, size) if self.members[0].chunk is None else 1
        return [
            Stack(self.problem, self.members[k * size // parts : (k + 1) * size // parts])
            for k in range(parts)
        ]


@dataclass(frozen=True)
class Plan:
    chunks: list[Stack]
    workers: int
    inner_threads: InnerThreads


def in_unison(stacks: Sequence[Stack]) -> list[Stack]:
    """Members that take the same steps. Their rates, penalties and stopping may differ."""
    alike: dict[tuple[Problem, Hashable], list[Member]] = defaultdict(list)
    for problem, members in stacks:
        for member in members:
            alike[problem, _kind(member)].append(member)
    return [Stack(problem, members) for (problem, _), members in alike.items()]


def plan_chunks(stacks: Sequence[Stack], threads: int, one_at_a_time: bool = False) -> Plan:
    """Use as many threads as have enough work in every step."""
    groups = in_unison(stacks)
    if not groups:
        return Plan([], 1, InnerThreads())

    on_cpu = groups[0].problem.device.type == "cpu"
    for workers in range(min(threads, sum(len(group.members) for group in groups)) if on_cpu else 1, 0, -1):
        multiple = math.ceil(workers / len(groups))
        chunks = [
            chunk
            for group in groups
            for chunk in group.divided(multiple * math.ceil(group.fewest_chunks / multiple))
        ]
        if sum(chunk.step_cost for chunk in chunks) >= len(chunks) * workers * _STEP_PER_THREAD:
            break
    chunks.sort(key=lambda chunk: -chunk.step_cost)
    workers = 1 if one_at_a_time else workers
    if groups[0].problem.running_bodies:
        return Plan(chunks, workers, InnerThreads(torch=threads // workers))
    largest = max(g.width * (block.stop - block.start) for g in groups for block in g.problem.net.matrices)
    return Plan(chunks, workers, InnerThreads(blas=threads // workers if largest > _LARGE_PRODUCT else 1))


def _kind(member: Member) -> Hashable:
    settings, position = member.settings, member.position
    return (
        (settings.automatic, settings.optimizer, settings.schedule, settings.batchsize, settings.shuffle),
        (member.chunk, member.steps, position.epoch, position.length, settings.shrinkage is None),
        (math.ceil(member.rows_per_epoch / settings.batchsize), len(member.split.valid) > 0),
    )
