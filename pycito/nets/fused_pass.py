"""The pass of a stack of fused networks. Their bodies run member by member, through autograd."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pycito.arrays import Source
from pycito.nets.dense_pass import DensePass
from pycito.nets.fused import FusedNet
from pycito.nets.towers import ArrayTower, TableTower, Tower


class FusedPass(DensePass):
    """`sources` repeat for each part of a problem. `stored` has the columns of `x` that are features."""

    def __init__(
        self,
        net: FusedNet,
        weights: Tensor,
        gradients: Tensor | None,
        width: int,
        sources: Sequence[Source],
        stored: Mapping[Tower, slice],
    ) -> None:
        self._placed, self._sources, self._stored = net.placed, sources, stored
        self._read: set[int] = set()
        self._counts: list[int] = []
        self._batches: dict[int, Sequence[Tensor]] = {}  # of this step, by input and member
        self._rngs: Sequence[np.random.Generator] = ()
        super().__init__(net, weights, gradients, width, sum(own.stop - own.start for own in stored.values()))
        if self._read or any(trunk.norms for trunk in net.trunks):
            self.forward.insert(0, self._next_batch)

    @contextmanager
    def feeding(
        self, order: np.ndarray, filled: np.ndarray, rngs: Sequence[np.random.Generator]
    ) -> Iterator[None]:
        def rows_by_step(source: Source) -> Iterator[np.ndarray]:
            for step, counts in enumerate(filled[: order.shape[1]]):
                yield order[:, step][np.arange(order.shape[2]) < counts[:, None]] % len(source)

        with ExitStack() as readers:
            self._rngs, self._filled = rngs, iter(filled)
            self._readers = {
                array: readers.enter_context(
                    closing(self._sources[array].batches(rows_by_step(self._sources[array])))
                )
                for array in self._read
            }
            yield
        self._batches = {}

    def _next_batch(self) -> None:
        counts = next(self._filled)
        if counts.tolist() != self._counts:
            self._counts = counts.tolist()
            self._real.copy_(torch.from_numpy(np.arange(self._width) < counts[:, None, None]))
        self._batches = {
            array: torch.from_numpy(next(reader)).to(self._weights.device).split(self._counts)
            for array, reader in self._readers.items()
        }

    def _enter(self) -> tuple[Tensor, Tensor | None]:
        if len(self._placed) == 1:
            return self._tower(0)
        joined = self._buffer(self._placed[-1].outputs.stop + 1).fill_(1)
        joined_gradient = self._buffer(self._placed[-1].outputs.stop)
        for k, placed in enumerate(self._placed):
            output, gradient = self._tower(k)
            self.forward.append(
                partial(joined[:, placed.outputs].copy_, output[:, : placed.trunk.widths[-1]])
            )
            if gradient is not None:
                self.backward.append(
                    partial(gradient.copy_, joined_gradient[:, placed.outputs][:, : gradient.shape[1]])
                )
        return joined, joined_gradient

    def _tower(self, k: int) -> tuple[Tensor, Tensor | None]:
        tower, cells, trunk, _ = self._placed[k]
        if isinstance(tower, TableTower):
            entry = self._embed(tower.embedded, tower.columns)
        else:
            assert isinstance(tower, ArrayTower)
            augments = self._gradients is not None and tower.augmentation
            entry = (
                self._body(tower, cells)
                if augments or tower not in self._stored
                else self._embed((), self._stored[tower])
            )
        return self._hidden_layers(trunk, len(trunk.layers), *entry)

    def _body(self, tower: ArrayTower, cells: slice) -> tuple[Tensor, Tensor | None]:
        self._read.add(tower.array)
        training, n_features = self._gradients is not None, tower.body.n_features
        learns = self._gradients is not None and not tower.body.fixed
        slots = (
            self._gradients[:, cells]
            if self._gradients is not None and learns
            else [None] * len(self._weights)
        )
        bodies = [tower.body.bind(*own) for own in zip(self._weights[:, cells], slots, strict=True)]
        # Rows come first here, as the bodies have them.
        features = self.x.new_ones(len(bodies), self._width, n_features + 1)
        gradient = self.x.new_zeros(len(bodies), self._width, n_features * learns)

        def forward() -> None:
            for member, (body, batch) in enumerate(zip(bodies, self._batches[tower.array], strict=True)):
                rng = self._rngs[member] if training else None
                if rng and tower.augmentation:
                    batch = tower.augmentation(batch, rng)
                if len(batch):
                    features[member, : len(batch), :-1] = body(tower.standardized(batch), rng)

        def backward() -> None:
            for body, own, count in zip(bodies, gradient, self._counts, strict=True):
                body.backward(own[:count], keep_graph=self.repeats_backward)

        self.forward.append(forward)
        self.backward += [backward] * learns
        return features.mT, gradient.mT if learns else None
