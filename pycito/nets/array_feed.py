"""The array inputs of a training pass. Their bodies run member by member, through autograd."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext

import numpy as np
import torch
from torch import Tensor

from pycito.arrays import Source
from pycito.nets.kernels import Op
from pycito.nets.towers import ArrayTower

Rngs = Sequence[np.random.Generator]


class ArrayFeed:
    """The reader of each step's samples, which runs the bodies on them. `sources` repeat for each part.

    Attributes
    ----------
    is_real
        1 for the rows of this step that are no padding, shaped (member, 1, row).
    repeats_backward
        Set it if the backward calls run more than once for a forward pass.
    """

    def __init__(
        self, sources: Sequence[Source], weights: Tensor, gradients: Tensor | None, width: int
    ) -> None:
        self._sources, self._weights, self._gradients, self._width = sources, weights, gradients, width
        self.is_real, self.repeats_backward = weights.new_zeros(len(weights), 1, width), False
        self._read: set[int] = set()
        self._counts: list[int] = []
        self._batches: dict[int, Sequence[Tensor]] = {}  # of this step, by input and member
        self._rngs: Rngs = ()
        self._readers: dict[int, Iterator[np.ndarray]] = {}

    @property
    def reads_samples(self) -> bool:
        return bool(self._read)

    def epoch(self, order: np.ndarray, filled: np.ndarray, rngs: Rngs) -> AbstractContextManager:
        """Entered around an epoch, whose rows are (member, step, row), and their counts (step, member)."""
        self._rngs, self._filled = rngs, iter(filled)
        return self._reading(order, filled) if self._read else nullcontext()

    @contextmanager
    def _reading(self, order: np.ndarray, filled: np.ndarray) -> Iterator[None]:
        def rows_by_step(source: Source) -> Iterator[np.ndarray]:
            for step, counts in enumerate(filled[: order.shape[1]]):
                yield order[:, step][np.arange(order.shape[2]) < counts[:, None]] % len(source)

        with ExitStack() as readers:
            self._readers = {}
            for array in self._read:
                source = self._sources[array]
                self._readers[array] = readers.enter_context(closing(source.batches(rows_by_step(source))))
            yield
        self._batches = {}

    def next_batch(self) -> None:
        counts = next(self._filled)
        if counts.tolist() != self._counts:
            self._counts = counts.tolist()
            self.is_real.copy_(torch.from_numpy(np.arange(self._width) < counts[:, None, None]))
        self._batches = {
            array: torch.from_numpy(next(reader)).to(self._weights.device).split(self._counts)
            for array, reader in self._readers.items()
        }

    def bind(
        self, tower: ArrayTower, cells: slice, forward: list[Op], backward: list[Op]
    ) -> tuple[Tensor, Tensor | None]:
        """Append the calls of a tower's body, and return the buffers of its features and their gradient."""
        self._read.add(tower.array)
        weights, gradients, n_features = self._weights, self._gradients, tower.body.n_features
        learns = gradients is not None and not tower.body.fixed
        slots = gradients[:, cells] if gradients is not None and learns else [None] * len(weights)
        bodies = [tower.body.bind(*pair) for pair in zip(weights[:, cells], slots, strict=True)]
        # Rows come first here, as the bodies have them.
        features = weights.new_ones(len(bodies), self._width, n_features + 1)
        gradient = weights.new_zeros(len(bodies), self._width, n_features if learns else 0)

        def run_bodies() -> None:
            for member, (body, batch) in enumerate(zip(bodies, self._batches[tower.array], strict=True)):
                rng = None if gradients is None else self._rngs[member]
                if rng and tower.augmentation:
                    batch = tower.augmentation(batch, rng)
                if len(batch):
                    features[member, : len(batch), :-1] = body(tower.standardized(batch), rng)

        def differentiate() -> None:
            for body, of_member, count in zip(bodies, gradient, self._counts, strict=True):
                body.backward(of_member[:count], keep_graph=self.repeats_backward)

        forward.append(run_bodies)
        if learns:
            backward.append(differentiate)
        return features.mT, gradient.mT if learns else None
