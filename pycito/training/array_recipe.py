"""The automatic recipe's choices for networks with towers."""

from __future__ import annotations

import math
from typing import NamedTuple

from pycito.data.resampling import FOLDS
from pycito.nets.fused import FusedNet
from pycito.nets.vision import Architecture, conv, create_architecture, linear, max_pool
from pycito.nets.vision.layers import LayerSpec

PEAK_LR, FINE_TUNING_LR, WEIGHT_DECAY = 0.01, 0.0005, 0.05
BATCH, FEWEST_BATCHES = 32, 4
STEPS, FEWEST_EPOCHS, MOST_EPOCHS = 1500, 10, 100
ENSEMBLE_WORK = 2e11  # multiplications of all forward passes, up to which there are several members
_KERNELS, _SMALLEST_MAP = (16, 32, 64, 64, 64), 4


class Course(NamedTuple):
    lr: float
    epochs: int
    batchsize: int
    weight_decay: float


def choose_architecture(shape: tuple[int, ...]) -> Architecture:
    """Blocks that halve every long axis, until the feature map is small."""
    sizes = list(shape[1:])
    layers: list[LayerSpec] = []
    for block in range(max(2, math.ceil(math.log2(max(sizes) / _SMALLEST_MAP)))):
        layers.append(conv(_KERNELS[min(block, len(_KERNELS) - 1)], padding=1, normalization=True))
        pool = [2 if size > _SMALLEST_MAP else 1 for size in sizes]
        layers += [max_pool(pool)] * (max(pool) > 1)
        sizes = [size // step for size, step in zip(sizes, pool, strict=True)]
    return create_architecture(*layers, linear(64))


def choose_course(net: FusedNet, n_rows: int, batchsize: int | None) -> Course:
    batchsize = batchsize or min(BATCH, math.ceil(n_rows / FEWEST_BATCHES))
    epochs = min(max(round(STEPS / math.ceil(n_rows / batchsize)), FEWEST_EPOCHS), MOST_EPOCHS)
    fine_tunes = any(not tower.body.fixed and not tower.body.fresh for tower, _ in net.on_arrays)
    return Course(
        FINE_TUNING_LR if fine_tunes else PEAK_LR,
        FEWEST_EPOCHS if fine_tunes else epochs,
        batchsize,
        WEIGHT_DECAY,
    )


def count_members(net: FusedNet, n_rows: int) -> int:
    running = [tower.body for tower, _ in net.on_arrays if tower.augmentation or not tower.body.fixed]
    rows = FOLDS * n_rows * choose_course(net, n_rows, None).epochs
    return FOLDS if rows * sum(body.multiplications for body in running) <= ENSEMBLE_WORK else 1
