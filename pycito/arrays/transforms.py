"""The user's functions that change every sample as it is read."""

import random
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from pycito.arrays.files import FileStore
from pycito.arrays.functions import call_on_tensor
from pycito.arrays.seeding import seeded_globals
from pycito.arrays.shapes import check_sample
from pycito.arrays.stores import SampleStore, Store
from pycito.errors import ArgumentError, ArgumentTypeError, DataError

Functions = tuple[Callable[[torch.Tensor], Any], ...]

_ARGUMENT = "image_transformation_functions"
_SEEDS_TRIED = 10


@dataclass(frozen=True, eq=False, kw_only=True)
class TransformedStore(SampleStore):
    """The samples of another store, each passed through the user's functions."""

    inner: Store
    functions: Functions
    draws: bool  # from a global generator, as torchvision's GaussianBlur does even for a fixed sigma

    def __len__(self) -> int:
        return len(self.inner)

    @property
    def is_slow(self) -> bool:
        """A reading thread must not wait for `seeded_globals`, which its consumer may hold."""
        return not self.draws

    @cached_property
    def present(self) -> np.ndarray:
        return self.inner.present

    def may_hold_nan(self) -> np.ndarray:
        return self.inner.floats if isinstance(self.inner, FileStore) else self.present

    def sample(self, row: int) -> np.ndarray:
        with seeded_globals(np.random.default_rng(0)) if self.draws else nullcontext():
            sample = _apply(self.functions, self.inner.sample(row))
        if isinstance(self.inner, FileStore) and not self.inner.floats[row] and not np.isfinite(sample).all():
            raise DataError(
                f"{self.describe(row)} has values that are NaN or infinite. Change the functions."
            )
        return sample

    def describe(self, row: int) -> str:
        return f"{self.inner.describe(row)}, after {_ARGUMENT},"


def read_functions(value: Any) -> Functions:
    functions = () if value is None else tuple(value) if isinstance(value, list | tuple) else (value,)
    for function in functions:
        if not callable(function):
            raise ArgumentTypeError(f"{_ARGUMENT} takes a function or a list of functions, not {function!r}.")
    return functions


def transformed(store: Store, functions: Functions) -> Store:
    """Try the functions on the first sample, to learn their shape and whether they are random."""
    if not functions:
        return store
    sample = store.sample(int(store.present.argmax()))
    with seeded_globals(np.random.default_rng(0)):
        untouched = _next_draws()
    with seeded_globals(np.random.default_rng(0)):
        result = _apply(functions, sample.copy())
        draws = _next_draws() != untouched
    check_sample(result.shape, f"A sample of {store.name}, after {_ARGUMENT},")
    for seed in range(1, _SEEDS_TRIED if draws else 0):
        with seeded_globals(np.random.default_rng(seed)):
            if not np.array_equal(result, _apply(functions, sample.copy()), equal_nan=True):
                raise ArgumentError(
                    f"The {_ARGUMENT} of {store.name} are random, but predictions use them too. "
                    "Give random changes as data_augmentation."
                )
    shape = result.shape
    return TransformedStore(name=store.name, shape=shape, inner=store, functions=functions, draws=draws)


def _apply(functions: Functions, sample: np.ndarray) -> np.ndarray:
    tensor = torch.from_numpy(sample)
    for function in functions:
        tensor = call_on_tensor(function, tensor, _ARGUMENT)
    return tensor.numpy()


def _next_draws() -> tuple[float, float, float]:
    return random.random(), np.random.random(), torch.rand(()).item()  # noqa: NPY002
