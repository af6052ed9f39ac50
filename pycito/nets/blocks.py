"""Where each weight matrix lies in a member's flat vector."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from torch import Tensor

from pycito.nets.kernels import affine

Array = TypeVar("Array", np.ndarray, Tensor)


@dataclass(frozen=True)
class Block:
    """A matrix inside the flat vector. A bias is one further column, so one product does both."""

    start: int
    rows: int
    columns: int
    bias: bool = False

    @property
    def size(self) -> int:
        return self.rows * (self.columns + self.bias)

    @property
    def stop(self) -> int:
        return self.start + self.size

    @property
    def cells(self) -> slice:
        return slice(self.start, self.stop)

    def of(self, flat: Array) -> Array:
        """A view shaped (..., rows, columns + bias)."""
        shape = (*flat.shape[:-1], self.rows, self.columns + self.bias)
        return flat[..., self.start : self.stop].reshape(shape)

    def weight_of(self, flat: Array) -> Array:
        return self.of(flat)[..., : self.columns]

    def bias_of(self, flat: Array) -> Array:
        return self.of(flat)[..., self.columns]

    def apply(self, weights: Tensor, inputs: Tensor) -> Tensor:
        """From (member, ..., row, column) to (member, ..., row, unit)."""
        bias = self.bias_of(weights)[..., None, :].contiguous() if self.bias else None
        return affine(inputs, self.weight_of(weights).mT, bias)


class Allocator:
    """Hands out the flat vector, block by block."""

    def __init__(self) -> None:
        self.size = 0

    def place(self, rows: int, columns: int, bias: bool = False) -> Block:
        block = Block(self.size, rows, columns, bias)
        self.size = block.stop
        return block
