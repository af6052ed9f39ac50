"""The forward and backward pass of a stack of dense networks, written out on preallocated buffers."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pycito.nets.activations import ACTIVATIONS, RRELU_SLOPES, leaky
from pycito.nets.batch_norm import BatchNorm
from pycito.nets.dense import DenseNet
from pycito.nets.kernels import Op, is_large, product
from pycito.nets.layers import Block, Layer, Trunk

NOISE_LEVELS = 2**16  # noise is uniform over the values of an int16
_NOTHING_TO_FEED = nullcontext()


class DensePass:
    """One batch of `width` rows through every member.

    Fill `x`, `codes` and `noise`, and run the calls in `forward`: the result is in `output`. Then fill
    `output_gradient` and run those in `backward`: the result is in `gradients`. Without `gradients` the
    pass only predicts, and draws no noise. A linear path gets no gradient: it is fitted after training.

    Layers are laid out (member, unit, row), with a last unit of ones that feeds the next layer's bias.
    """

    repeats_backward = False  # set it if `backward` runs more than once for a forward pass

    def __init__(
        self, net: DenseNet, weights: Tensor, gradients: Tensor | None, width: int, extra: int = 0
    ) -> None:
        self._net, self._weights, self._gradients, self._width = net, weights, gradients, width
        members = len(weights)
        self.x = weights.new_zeros(members, width, net.n_inputs + extra + 1)  # its last column holds ones
        self.codes = weights.new_zeros(members, width, len(net.tables), dtype=torch.int64)
        layers = [layer for trunk in net.trunks for layer in trunk.layers]
        self.noise = self._buffer(0 if gradients is None else sum(map(_noisy_units, layers)))
        self.output, self.output_gradient = self._buffer(net.n_outputs), self._buffer(net.n_outputs)
        self.forward: list[Op] = []
        self.backward: list[Op] = []
        self._free_noise, self._real = self.noise, self._buffer(1)

        inputs, input_gradient = self._hidden_layers(net.trunk, len(net.layers) - 1, *self._enter())
        self._map(net.maps[-1], inputs, input_gradient, self.output, self.output_gradient)
        if net.linear_path and net.linear_path.of(weights).any():
            direct = self._buffer(net.n_outputs)
            path = product(net.linear_path.of(weights), self.x.mT[:, : net.n_design], direct)
            self.forward += [path, partial(self.output.add_, direct)]
        self.backward.reverse()

    def feeding(
        self, order: np.ndarray, filled: np.ndarray, rngs: Sequence[np.random.Generator]
    ) -> AbstractContextManager:
        """Entered around a sweep, whose rows are (member, step, row), and their counts (step, member)."""
        return _NOTHING_TO_FEED

    def _buffer(self, units: int) -> Tensor:
        return self._weights.new_zeros(len(self._weights), units, self._width)

    def _take_noise(self, units: int) -> Tensor:
        taken, self._free_noise = self._free_noise[:, :units], self._free_noise[:, units:]
        return taken

    def _enter(self) -> tuple[Tensor, Tensor | None]:
        """The first layer's inputs, and a buffer for the gradient of the leading ones that need it."""
        return self._embed(range(len(self._net.tables)), slice(0, self._net.n_inputs))

    def _embed(self, embedded: Sequence[int], columns: slice) -> tuple[Tensor, Tensor | None]:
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
            self.forward.append(
                partial(torch.gather, block.of(self._weights), 1, codes, out=inputs[..., units])
            )
            if self._gradients is not None and embedding.train:
                table = block.of(self._gradients)
                self.backward += [partial(table.scatter_add_, 1, codes, gradient[:, units].mT), table.zero_]
        return inputs.mT, gradient if embedded else None

    def _map(
        self, block: Block, inputs: Tensor, input_gradient: Tensor | None, out: Tensor, gradient: Tensor
    ) -> None:
        matrix, inputs = block.of(self._weights), inputs[:, : block.columns + block.bias]
        large = is_large(block.stop - block.start, self._width)
        self.forward.append(product(matrix, inputs, out, large))
        if self._gradients is None:
            return
        if input_gradient is not None:
            self.backward.append(product(matrix.mT, gradient, input_gradient, large))
        self.backward.append(product(gradient, inputs.mT, block.of(self._gradients), large))

    def _hidden_layers(
        self, trunk: Trunk, depth: int, inputs: Tensor, gradient: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        for k in range(depth):
            inputs, gradient = self._hidden(trunk, k, inputs, gradient)
        return inputs, gradient

    def _hidden(
        self, trunk: Trunk, k: int, inputs: Tensor, input_gradient: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        layer, slope = trunk.layers[k], trunk.slopes.get(k)
        activation = ACTIVATIONS[str(layer.activation)]
        training = self._gradients is not None
        drops = training and layer.dropout > 0
        with_ones, gradient = self._buffer(layer.width + 1).fill_(1), self._buffer(layer.width)
        result = with_ones[:, : layer.width]
        activated = self._buffer(layer.width) if drops and activation.keeps_output else result
        mapped = activated if activation.keeps_output else self._buffer(layer.width)

        self._map(trunk.maps[k], inputs, input_gradient, mapped, gradient)
        if block := trunk.norms.get(k):
            of_norm = None if self._gradients is None else block.of(self._gradients)
            norm = BatchNorm(block.of(self._weights), of_norm, self._real)
            self.forward.append(partial(norm.forward, mapped))
            self.backward.append(partial(norm.backward, gradient))
        if slope:
            self._leak(slope.of(self._weights), mapped, activated, gradient)
            if self._gradients is not None:
                learnt = slope.of(self._gradients)
                self.backward.append(lambda: learnt.copy_((gradient * mapped.clamp_max(0)).sum((1, 2), True)))
        elif training and layer.activation == "rrelu":
            low, high = RRELU_SLOPES
            drawn = self._take_noise(layer.width)
            self.forward.append(lambda: drawn.mul_((high - low) / NOISE_LEVELS).add_((high + low) / 2))
            self._leak(drawn, mapped, activated, gradient)
        else:
            self.forward.append(activation.forward(mapped, activated))
            self.backward.append(activation.backward(gradient, mapped))
        if drops:
            self._drop(layer, activated, result, gradient)
        return with_ones, gradient

    def _leak(self, slope: Tensor, source: Tensor, out: Tensor, gradient: Tensor) -> None:
        self.forward.append(lambda: out.copy_(leaky(source, slope)))
        self.backward.append(lambda: torch.where(source > 0, gradient, gradient * slope, out=gradient))

    def _drop(self, layer: Layer, source: Tensor, out: Tensor, gradient: Tensor) -> None:
        mask = self._take_noise(layer.width)
        dropped = min(round(layer.dropout * NOISE_LEVELS), NOISE_LEVELS - 1)
        self.forward += [
            partial(mask.ge_, mask.new_tensor(dropped - NOISE_LEVELS // 2)),
            partial(mask.mul_, mask.new_tensor(NOISE_LEVELS / (NOISE_LEVELS - dropped))),
            partial(torch.mul, source, mask, out=out),
        ]
        self.backward.append(partial(gradient.mul_, mask))


def _noisy_units(layer: Layer) -> int:
    return layer.width * ((layer.dropout > 0) + (layer.activation == "rrelu"))
