"""The automatic recipe's choices for networks with towers."""

import math
from typing import NamedTuple

from pycito.data.resampling import FOLDS
from pycito.nets.network import Network
from pycito.nets.vision import Architecture, conv, create_architecture, linear, max_pool
from pycito.nets.vision.layers import LayerSpec

PEAK_LR, FINE_TUNING_LR = 0.01, 0.0005
WIDEST_AT_PEAK = 4000  # features; steps on more of them add up, and switch ReLUs off for good
MOST_DECAY, LEAST_DECAY, ROWS_AT_MOST_DECAY = 0.3, 0.05, 2000
BATCH, FEWEST_BATCHES = 32, 4
FEWEST_EPOCHS, MOST_EPOCHS = 10, 100
ENSEMBLE_WORK = 3e11  # multiplications of the forward passes of all members
SMALL_WORK, MOST_STRETCH = 1.5e11, 2  # small networks learn slowly, and can afford more epochs
_COST_OF_A_VALUE, _COST_OF_A_STEP = 100, 100_000  # in multiplications: moving an activation, and a call
_KERNELS, _SMALLEST_MAP = (16, 32, 64), 4


class ArraySettings(NamedTuple):
    """How a network with towers trains."""

    lr: float
    epochs: int
    batchsize: int
    weight_decay: float


def choose_architecture(shape: tuple[int, ...]) -> Architecture:
    """Blocks that halve every long axis, until the feature map is small.

    That map is flattened, not averaged: in spectra and maps, it matters where a feature lies.
    """
    sizes = list(shape[1:])
    layers: list[LayerSpec] = []
    for block in range(max(2, math.ceil(math.log2(max(sizes) / _SMALLEST_MAP)))):
        kernels = _KERNELS[min(block, len(_KERNELS) - 1)]
        layers.append(conv(kernels, padding=1, bias=False, normalization=True))
        pool = [2 if size > _SMALLEST_MAP else 1 for size in sizes]
        odd = [size % step for size, step in zip(sizes, pool, strict=True)]  # padded, to keep the last value
        if max(pool) > 1:
            layers.append(max_pool(pool, padding=odd))
        sizes = [math.ceil(size / step) for size, step in zip(sizes, pool, strict=True)]
    return create_architecture(*layers, linear(64))


def choose_settings(net: Network, n_rows: int, batchsize: int | None) -> ArraySettings:
    batchsize = batchsize or min(BATCH, math.ceil(n_rows / FEWEST_BATCHES))
    if any(not tower.body.fixed and not tower.body.fresh for tower, _ in net.on_arrays):
        return ArraySettings(FINE_TUNING_LR, FEWEST_EPOCHS, batchsize, LEAST_DECAY)
    # The number of steps grows with the root of the number of batches.
    batches = max(math.ceil(n_rows / batchsize), FEWEST_BATCHES)
    epochs = max(round(MOST_EPOCHS * math.sqrt(FEWEST_BATCHES / batches)), FEWEST_EPOCHS)
    if work := FOLDS * n_rows * epochs * _work_per_row(net):
        epochs = round(epochs * min(max(SMALL_WORK / work, 1), MOST_STRETCH))
    widest = max((tower.body.n_features for tower, _ in net.on_arrays), default=1)
    lr = PEAK_LR * min(1, math.sqrt(WIDEST_AT_PEAK / widest))
    decay = max(MOST_DECAY * min(1, ROWS_AT_MOST_DECAY / n_rows), LEAST_DECAY)
    return ArraySettings(float(f"{lr:.2g}"), epochs, batchsize, round(decay, 2))


def count_members(net: Network, n_rows: int) -> int:
    """As many of the folds as take a few seconds, and at least one."""
    work = n_rows * choose_settings(net, n_rows, None).epochs * _work_per_row(net)
    return max(1, min(FOLDS, int(ENSEMBLE_WORK / max(work, 1))))


def _work_per_row(net: Network) -> int:
    running = [tower.body for tower, _ in net.on_arrays if tower.augmentation or not tower.body.fixed]
    return sum(
        body.multiplications + _COST_OF_A_VALUE * body.widest + _COST_OF_A_STEP * len(body.steps)
        for body in running
    )
