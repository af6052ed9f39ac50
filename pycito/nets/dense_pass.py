"""The forward and backward pass of a stack of networks, written out on preallocated buffers."""

from collections.abc import Mapping, Sequence
from functools import partial

import torch
from torch import Tensor

from pycito.arrays import Source
from pycito.nets.array_feed import ArrayFeed
from pycito.nets.blocks import Block
from pycito.nets.kernels import Op, is_large, product
from pycito.nets.layers import Buffers, Module
from pycito.nets.network import Network, PlacedTower
from pycito.nets.sequential import Sequential
from pycito.nets.towers import ArrayTower, TableTower, Tower

# Units shaped (member, unit + 1, row), and a buffer for the gradient of the leading ones that need it.
_Units = tuple[Tensor, Tensor | None]


class DensePass:
    """One batch of `width` rows through every member.

    Fill `x`, `codes` and `noise`, and run the calls in `forward`: the result is in `output`. Then fill
    `output_gradient` and run those in `backward`: the result is in `gradients`. Without `gradients` the
    pass only predicts, and draws no noise. A linear path gets no gradient: it is fitted after training.

    Layers are laid out (member, unit, row), with a last unit of ones that feeds the next layer's bias.

    Parameters
    ----------
    sources
        The samples of each array input.
    stored
        For each tower whose features were computed beforehand, their columns of `x`.
    """

    def __init__(
        self,
        net: Network,
        weights: Tensor,
        gradients: Tensor | None,
        width: int,
        sources: Sequence[Source] = (),
        stored: Mapping[Tower, slice] | None = None,
    ) -> None:
        self._net, self._weights, self._gradients, self._width = net, weights, gradients, width
        self._stored, members = stored or {}, len(weights)
        n_stored = sum(columns.stop - columns.start for columns in self._stored.values())
        self.x = weights.new_zeros(members, width, net.n_inputs + n_stored + 1)  # its last column holds ones
        self.codes = weights.new_zeros(members, width, len(net.tables), dtype=torch.int64)
        layers = [layer for dense in net.sequences for layer in dense.layers]
        noisy_units = sum(layer.width for layer in layers for module in layer.modules if self._draws(module))
        self.noise = self._free_noise = self._buffer(noisy_units)
        self.output, self.output_gradient = self._buffer(net.n_outputs), self._buffer(net.n_outputs)
        self.feed = ArrayFeed(sources, weights, gradients, width)
        self.forward: list[Op] = []
        self.backward: list[Op] = []

        inputs, input_gradient = self._layers(net.dense, len(net.layers) - 1, self._towers())
        self._map(net.maps[-1], inputs, input_gradient, self.output, self.output_gradient)
        if net.linear_path and net.linear_path.of(weights).any():
            direct = self._buffer(net.n_outputs)
            path = product(net.linear_path.of(weights), self.x.mT[:, : net.n_design], direct)
            self.forward += [path, partial(self.output.add_, direct)]
        if self.feed.reads_samples or any(module.across_rows for layer in layers for module in layer.modules):
            self.forward.insert(0, self.feed.next_batch)
        self.backward.reverse()

    def _buffer(self, units: int) -> Tensor:
        return self._weights.new_zeros(len(self._weights), units, self._width)

    def _draws(self, module: Module) -> bool:
        return module.noisy and self._gradients is not None

    def _take_noise(self, units: int) -> Tensor:
        taken, self._free_noise = self._free_noise[:, :units], self._free_noise[:, units:]
        return taken

    def _towers(self) -> _Units:
        """Their outputs, side by side."""
        towers = self._net.placed
        if len(towers) == 1:
            return self._tower(towers[0])
        joined = self._buffer(towers[-1].outputs.stop + 1).fill_(1)
        joined_gradient = self._buffer(towers[-1].outputs.stop)
        for placed in towers:
            output, gradient = self._tower(placed)
            units = output[:, : placed.dense.widths[-1]]
            self.forward.append(partial(joined[:, placed.outputs].copy_, units))
            if gradient is not None:
                of_tower = joined_gradient[:, placed.outputs][:, : gradient.shape[1]]
                self.backward.append(partial(gradient.copy_, of_tower))
        return joined, joined_gradient

    def _tower(self, placed: PlacedTower) -> _Units:
        tower = placed.tower
        if isinstance(tower, TableTower):
            inputs = self._embed(tower.embedded, placed.columns)
        else:
            assert isinstance(tower, ArrayTower)
            if tower in self._stored and not (self._gradients is not None and tower.augmentation):
                inputs = self._embed((), self._stored[tower])
            else:
                inputs = self.feed.bind(tower, placed.body, self.forward, self.backward)
        return self._layers(placed.dense, len(tower.layers), inputs)

    def _embed(self, embedded: Sequence[int], columns: slice) -> _Units:
        """The vectors of these embeddings, then these columns of `x`, then ones."""
        if not embedded and columns.stop == self.x.shape[2] - 1:
            return self.x[..., columns.start :].mT, None
        n_embedded = sum(self._net.tables[j].columns for j in embedded)
        inputs = self.x.new_ones(*self.x.shape[:2], n_embedded + columns.stop - columns.start + 1)
        gradient = self._buffer(n_embedded)
        self.forward.append(partial(inputs[..., n_embedded:-1].copy_, self.x[..., columns]))
        start = 0
        for j in embedded:
            block, embedding = self._net.tables[j], self._net.embeddings[j]
            units = slice(start, start := start + block.columns)
            codes = self.codes[..., j, None].expand(-1, -1, block.columns)
            vectors = inputs[..., units]
            self.forward.append(partial(torch.gather, block.of(self._weights), 1, codes, out=vectors))
            if self._gradients is not None and embedding.train:
                table = block.of(self._gradients)
                self.backward += [partial(table.scatter_add_, 1, codes, gradient[:, units].mT), table.zero_]
        return inputs.mT, gradient if embedded else None

    def _map(
        self, block: Block, inputs: Tensor, input_gradient: Tensor | None, out: Tensor, gradient: Tensor
    ) -> None:
        matrix, inputs = block.of(self._weights), inputs[:, : block.columns + block.bias]
        large = is_large(block.size, self._width)
        self.forward.append(product(matrix, inputs, out, large))
        if self._gradients is None:
            return
        if input_gradient is not None:
            self.backward.append(product(matrix.mT, gradient, input_gradient, large))
        self.backward.append(product(gradient, inputs.mT, block.of(self._gradients), large))

    def _layers(self, dense: Sequential, depth: int, units: _Units) -> _Units:
        for linear, modules in zip(dense.maps[:depth], dense.modules, strict=False):
            with_ones, gradient = self._buffer(linear.rows + 1).fill_(1), self._buffer(linear.rows)
            values = self._values([module for module, _ in modules], with_ones[:, : linear.rows])
            self._map(linear, *units, values[0], gradient)
            for (module, block), source, out in zip(modules, values, values[1:], strict=False):
                noise = self._take_noise(linear.rows if self._draws(module) else 0)
                slots = None if self._gradients is None else block.of(self._gradients)
                buffers = Buffers(
                    source, out, gradient, noise, self.feed.is_real, block.of(self._weights), slots
                )
                forward, backward = module.bind(buffers)
                self.forward += forward
                self.backward += reversed(backward)
            units = with_ones, gradient
        return units

    def _values(self, modules: Sequence[Module], last: Tensor) -> list[Tensor]:
        """Buffers for what a layer's map and each of its modules give. They are shared where possible."""
        values = [last]
        for k in reversed(range(len(modules))):
            is_needed = k and modules[k - 1].keeps_output and self._gradients is not None
            shared = modules[k].in_place and not is_needed
            values.insert(0, values[0] if shared else self._buffer(last.shape[1]))
        return values
