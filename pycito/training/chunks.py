"""Which members train together, and on how many threads."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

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
        return len(self.members) * (
            self.width * (net.maps[-1].stop - net.maps[0].start) + _UPDATE_COST * net.size
        )

    @property
    def fewest_chunks(self) -> int:
        if not self.members[0].settings.optimizer:
            return len(self.members)
        net = self.problem.net
        units = net.n_inputs + 2 * net.n_embedded + 2 * sum(layer.width for layer in net.layers)
        room = _CPU_BYTES if self.problem.device.type == "cpu" else _DEVICE_BYTES
        return math.ceil(len(self.members) / max(1, room // (4 * (4 * net.size + self.width * units))))

    def divided(self, parts: int) -> list[Stack]:
        size, parts = len(self.members), min(parts, len(self.members))
        return [
            Stack(self.problem, self.members[k * size // parts : (k + 1) * size // parts])
            for k in range(parts)
        ]


@dataclass(frozen=True)
class Plan:
    chunks: list[Stack]
    workers: int
    blas_threads: int


def plan_chunks(stacks: Sequence[Stack], threads: int) -> Plan:
    """Use as many threads as have enough work in every step."""
    alike: dict[tuple[Problem, Hashable], list[Member]] = defaultdict(list)
    for problem, members in stacks:
        for member in members:
            alike[problem, _kind(member)].append(member)
    groups = [Stack(problem, members) for (problem, _), members in alike.items()]
    if not groups:
        return Plan([], 1, 1)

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
    largest = max(g.width * (block.stop - block.start) for g in groups for block in g.problem.net.maps)
    return Plan(chunks, workers, threads // workers if largest > _LARGE_PRODUCT else 1)


def _kind(member: Member) -> Hashable:
    """Members of one stack take their steps in unison. Their rates, penalties and stopping may differ."""
    settings, position = member.settings, member.position
    return (
        (settings.automatic, settings.optimizer, settings.schedule, settings.batchsize, settings.shuffle),
        (member.steps, position.epoch, position.length, settings.shrinkage is None),
        (math.ceil(len(member.split.train) / settings.batchsize), len(member.split.valid) > 0),
    )
