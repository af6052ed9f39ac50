"""Random changes to training batches."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pycito.arrays.functions import call_on_tensor, name_of
from pycito.arrays.seeding import seeded_globals
from pycito.arrays.shapes import Shape
from pycito.checks import check_choice
from pycito.errors import ArgumentError, ArgumentTypeError

_NOISE_SD = 0.01


@dataclass(frozen=True)
class Augmentation:
    """Names of built-in steps and the user's functions, in the order in which they are applied."""

    steps: tuple[str | Callable[[Tensor], Any], ...]

    def check(self, shape: Shape) -> None:
        """Refuse steps that cannot work on samples shaped (channel, *spatial)."""
        if "rotate90" in self.steps and len(shape) == 2:
            raise ArgumentError(
                f"data_augmentation='rotate90' needs 2 or 3 spatial axes, but samples of the shape {shape} "
                "have one. Use 'flip' or 'noise'."
            )

    def __call__(self, batch: Tensor, rng: np.random.Generator) -> Tensor:
        """A changed copy of `batch`, which is shaped (row, channel, *spatial)."""
        self.check(tuple(batch.shape[1:]))
        for step in self.steps:
            batch = _BUILT_IN[step](batch, rng) if isinstance(step, str) else _custom(step, batch, rng)
        return batch


def read_augmentation(value: Any) -> Augmentation | None:
    """The argument `data_augmentation`: None, a name, a function or a list of those."""
    if value is None or isinstance(value, Augmentation):
        return value
    steps = tuple(value) if isinstance(value, list | tuple) else (value,)
    for step in steps:
        if isinstance(step, str):
            check_choice("data_augmentation", step, _BUILT_IN)
        elif not callable(step):
            raise ArgumentTypeError(
                f"data_augmentation takes {', '.join(map(repr, _BUILT_IN))}, a function or a list of those, "
                f"not {step!r}."
            )
    return Augmentation(steps) if steps else None


def _flip(batch: Tensor, rng: np.random.Generator) -> Tensor:
    axes = range(2, batch.ndim)
    subsets = [chosen for count in range(len(axes) + 1) for chosen in itertools.combinations(axes, count)]
    return _one_of([(tuple(axes), flipped) for flipped in subsets], batch, rng)


def _rotate90(batch: Tensor, rng: np.random.Generator) -> Tensor:
    """Any rotation that keeps the shape: an order of the axes and flips that together do not mirror."""
    axes = range(2, batch.ndim)
    rotations = [
        (order, flipped)
        for order in itertools.permutations(axes)
        if tuple(batch.shape[axis] for axis in order) == batch.shape[2:]
        for count in range(len(axes) + 1)
        if (count + sum(a > b for a, b in itertools.combinations(order, 2))) % 2 == 0
        for flipped in itertools.combinations(axes, count)
    ]
    return _one_of(rotations, batch, rng)


def _one_of(moves: list[tuple[Shape, Shape]], batch: Tensor, rng: np.random.Generator) -> Tensor:
    """Give each sample one of the `moves`: a new order of the spatial axes, and which of them to flip."""
    drawn = rng.integers(len(moves), size=len(batch))
    moved = torch.empty_like(batch)
    for move in np.unique(drawn):
        order, flipped = moves[move]
        rows = torch.as_tensor(np.flatnonzero(drawn == move), device=batch.device)
        moved.index_copy_(0, rows, batch.index_select(0, rows).permute(0, 1, *order).flip(flipped))
    return moved


def _noise(batch: Tensor, rng: np.random.Generator) -> Tensor:
    generator = torch.Generator(batch.device).manual_seed(int(rng.integers(2**32)))
    noise = torch.randn(batch.shape, generator=generator, dtype=batch.dtype, device=batch.device)
    return batch.add(noise, alpha=_NOISE_SD)


def _custom(function: Callable[[Tensor], Any], batch: Tensor, rng: np.random.Generator) -> Tensor:
    with seeded_globals(rng, batch.device):
        changed = call_on_tensor(function, batch.clone(), "data_augmentation")
    if changed.shape != batch.shape:
        raise ArgumentError(
            f"The function {name_of(function)} in data_augmentation turned a batch of the shape "
            f"{tuple(batch.shape)} into {tuple(changed.shape)}. It must keep the shape."
        )
    return changed


_BUILT_IN = {"rotate90": _rotate90, "flip": _flip, "noise": _noise}
