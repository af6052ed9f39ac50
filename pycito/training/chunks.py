"""Which members train together, and on how many threads."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from pycito.training.member import Member
from pycito.training.problem import Problem

_CPU_BYTES = 4 * 2**20  # a chunk's buffers should stay near the cache of one core
_DEVICE_BYTES = 2**30
_SMALLEST_SHARED_STEP = 2e6  # multiplications; below it, threads wait for the interpreter more than they work
_LARGE_PRODUCT = 4e6  # multiplications; above it, BLAS gains from threads of its own


@dataclass(frozen=True)
class Plan:
    chunks: list[list[Member]]
    workers: int
    blas_threads: int


def plan_chunks(problem: Problem, members: Sequence[Member], threads: int) -> Plan:
    if not members:
        return Plan([], 1, 1)
    net, settings = problem.net, members[0].settings
    width = min(settings.batchsize, len(members[0].split.train))
    units = net.n_inputs + 2 * net.n_embedded + 2 * sum(layer.width for layer in net.layers)
    on_cpu = problem.device.type == "cpu"
    size = max(1, (_CPU_BYTES if on_cpu else _DEVICE_BYTES) // (4 * (4 * net.size + width * units)))
    size = size if settings.optimizer else 1

    products = [width * (block.stop - block.start) for block in net.maps]
    step = sum(products) + 20 * net.size
    workers = max(1, min(threads, len(members), int(len(members) * step / _SMALLEST_SHARED_STEP)))
    workers = workers if on_cpu and size * step >= _SMALLEST_SHARED_STEP / 2 else 1

    alike: dict[Hashable, list[Member]] = defaultdict(list)
    for member in members:
        alike[_kind(member)].append(member)
    size = math.ceil(len(members) / (workers * math.ceil(len(members) / (workers * size))))
    chunks = [chunk for group in alike.values() for chunk in _divide(group, math.ceil(len(group) / size))]
    chunks.sort(key=len, reverse=True)
    return Plan(chunks, workers, threads // workers if max(products) > _LARGE_PRODUCT else 1)


def _kind(member: Member) -> Hashable:
    """Members of one stack take their steps in unison. Their rates, penalties and stopping may differ."""
    settings, position = member.settings, member.position
    return (
        (settings.automatic, settings.optimizer, settings.schedule, settings.batchsize, settings.shuffle),
        (member.steps, position.epoch, position.length),
        (math.ceil(len(member.split.train) / settings.batchsize), len(member.split.valid) > 0),
    )


def _divide(members: list[Member], parts: int) -> list[list[Member]]:
    return [members[k * len(members) // parts : (k + 1) * len(members) // parts] for k in range(parts)]
