"""The modules that follow a dense layer's linear map: batch norm, activations and dropout.

Each class is the one place that says how its module predicts, trains and is exported to torch.
"""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from pycito.nets.activations import ACTIVATIONS, PRELU_START, RRELU_SLOPES, TORCH_ACTIVATIONS, leaky
from pycito.nets.kernels import Op

NOISE_LEVELS = 2**16  # noise is uniform over the values of an int16
NORM_EPS, NORM_MOMENTUM = 1e-5, 0.1


class Buffers(NamedTuple):
    """The tensors that a module trains on. The first four are shaped (member, unit, row).

    Attributes
    ----------
    gradient
        Arrives as that of `out`, and is to be overwritten with that of `source`.
    noise
        Drawn anew for each step, if the module is `noisy`.
    is_real
        1 for the rows that count and 0 for a short batch's padding, shaped (member, 1, row).
    weights, weight_gradients
        Shaped (member, entry, unit or 1). The latter is None in a pass that only predicts.
    """

    source: Tensor
    out: Tensor
    gradient: Tensor
    noise: Tensor
    is_real: Tensor
    weights: Tensor
    weight_gradients: Tensor | None


class Module:
    """A function of a layer's units that keeps their number.

    A new kind needs `predict` and `to_torch`, and `entries` if it has weights. It then trains through
    autograd, unless it writes its steps out in `bind`.
    """

    label = ""  # for print(model)
    entries: ClassVar[dict[str, float]] = {}  # its weights under torch's names, with their first values
    statistics: ClassVar[tuple[str, ...]] = ()  # the entries that have no gradient
    per_unit = True  # whether an entry has a value for each unit, or one for all
    noisy = False
    across_rows = False  # whether it needs `is_real`

    @property
    def in_place(self) -> bool:
        """Whether `bind` may be given one buffer as both `source` and `out`."""
        return False

    @property
    def keeps_output(self) -> bool:
        """Whether its backward step reads `out`, which the next module must then leave alone."""
        return False

    def predict(self, x: Tensor, *entries: Tensor) -> Tensor:
        """`x` is shaped (..., row, unit) and each entry (..., 1, unit). Inference mode may overwrite `x`."""
        raise NotImplementedError

    def to_torch(self, width: int) -> nn.Module:
        """The same module in torch. Its weights are filled in afterwards."""
        raise NotImplementedError

    def bind(self, buffers: Buffers) -> tuple[list[Op], list[Op]]:
        """The calls of one training step: those of the forward pass, and those of the backward pass."""

        def predict(source: Tensor, weights: Tensor) -> Tensor:
            return self.predict(source.mT.clone(), *weights[:, :, None].unbind(1)).mT

        def backward() -> None:
            assert buffers.weight_gradients is not None
            with torch.inference_mode(False), torch.enable_grad():
                leaves = [tensor.clone().requires_grad_() for tensor in (buffers.source, buffers.weights)]
                by_source, by_weights = torch.autograd.grad(
                    predict(*leaves), leaves, buffers.gradient.clone(), materialize_grads=True
                )
            buffers.gradient.copy_(by_source)
            buffers.weight_gradients.copy_(by_weights)

        return [lambda: buffers.out.copy_(predict(buffers.source, buffers.weights))], [backward]


@dataclass(frozen=True)
class Activation(Module):
    """An activation function without weights."""

    name: str

    @property
    def keeps_output(self) -> bool:
        return ACTIVATIONS[self.name].keeps_output

    in_place = keeps_output

    def predict(self, x: Tensor, *entries: Tensor) -> Tensor:
        kernels = ACTIVATIONS[self.name]
        if not (torch.is_inference_mode_enabled() and kernels.forward_kernel):
            return kernels.function(x)
        kernels.forward_kernel(x, x)()
        return x

    def to_torch(self, width: int) -> nn.Module:
        return TORCH_ACTIVATIONS[self.name]()

    def bind(self, buffers: Buffers) -> tuple[list[Op], list[Op]]:
        kernels, kept = ACTIVATIONS[self.name], buffers.out if self.keeps_output else buffers.source
        if not kernels.backward_kernel:
            return super().bind(buffers)
        backward = kernels.backward_kernel(buffers.gradient, kept)
        return [kernels.forward(buffers.source, buffers.out)], [backward]


class PReLU(Module):
    """A rectifier with one learnt slope below zero."""

    entries: ClassVar[dict[str, float]] = {"weight": PRELU_START}
    per_unit = False

    def predict(self, x: Tensor, *entries: Tensor) -> Tensor:
        return leaky(x, *entries)

    def to_torch(self, width: int) -> nn.Module:
        return nn.PReLU()

    def bind(self, buffers: Buffers) -> tuple[list[Op], list[Op]]:
        def of_slope() -> None:
            assert buffers.weight_gradients is not None
            buffers.weight_gradients.copy_((buffers.gradient * buffers.source.clamp_max(0)).sum((1, 2), True))

        forward, backward = _leak(buffers, buffers.weights)
        return [forward], [of_slope, backward]


@dataclass(frozen=True)
class RReLU(Activation):
    """A rectifier with a random slope below zero. It predicts with the mean slope."""

    name: str = "rrelu"
    noisy = True

    def bind(self, buffers: Buffers) -> tuple[list[Op], list[Op]]:
        if buffers.weight_gradients is None:
            return super().bind(buffers)
        (low, high), slopes = RRELU_SLOPES, buffers.noise
        forward, backward = _leak(buffers, slopes)
        return [lambda: slopes.mul_((high - low) / NOISE_LEVELS).add_((high + low) / 2), forward], [backward]


def _leak(buffers: Buffers, slope: Tensor) -> tuple[Op, Op]:
    source, out, gradient = buffers[:3]
    return (
        lambda: out.copy_(leaky(source, slope)),
        lambda: torch.where(source > 0, gradient, gradient * slope, out=gradient),
    )


@dataclass(frozen=True)
class Dropout(Module):
    """Sets a share of the units to zero in training, and scales up the others."""

    rate: float
    noisy = in_place = True

    @property
    def label(self) -> str:  # type: ignore[override]
        return f"dropout {self.rate:g}"

    def predict(self, x: Tensor, *entries: Tensor) -> Tensor:
        return x

    def to_torch(self, width: int) -> nn.Module:
        return nn.Dropout(self.rate)

    def bind(self, buffers: Buffers) -> tuple[list[Op], list[Op]]:
        if buffers.weight_gradients is None:
            return [] if buffers.out is buffers.source else [partial(buffers.out.copy_, buffers.source)], []
        mask, dropped = buffers.noise, min(round(self.rate * NOISE_LEVELS), NOISE_LEVELS - 1)
        forward: list[Op] = [
            partial(mask.ge_, mask.new_tensor(dropped - NOISE_LEVELS // 2)),
            partial(mask.mul_, mask.new_tensor(NOISE_LEVELS / (NOISE_LEVELS - dropped))),
            partial(torch.mul, buffers.source, mask, out=buffers.out),
        ]
        return forward, [partial(buffers.gradient.mul_, mask)]


class BatchNorm(Module):
    """Batch norm. A batch of one row has no variance, so it is normalised as in prediction."""

    label = "batch norm"
    entries: ClassVar[dict[str, float]] = {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}
    statistics = ("running_mean", "running_var")
    across_rows = in_place = True

    def predict(self, x: Tensor, *entries: Tensor) -> Tensor:
        scale, shift, mean, variance = entries
        return torch.addcmul(shift, x - mean, scale * (variance + NORM_EPS).rsqrt())

    def to_torch(self, width: int) -> nn.Module:
        return nn.BatchNorm1d(width, NORM_EPS)

    def bind(self, buffers: Buffers) -> tuple[list[Op], list[Op]]:
        if buffers.weight_gradients is None:
            return super().bind(buffers)
        x, gradient, of_weights = buffers.source, buffers.gradient, buffers.weight_gradients
        scale, shift, running_mean, running_variance = buffers.weights[..., None].unbind(1)
        kept: list[Tensor] = []

        def forward() -> None:
            count = buffers.is_real.sum(2, keepdim=True)
            several = count > 1
            share = buffers.is_real * several / count
            mean = torch.where(several, (x * share).sum(2, keepdim=True), running_mean)
            variance = torch.where(several, ((x - mean).square() * share).sum(2, True), running_variance)
            running_mean.lerp_(mean, NORM_MOMENTUM)
            running_variance.lerp_(variance * count / (count - 1).clamp_min(1), NORM_MOMENTUM)
            inverse = (variance + NORM_EPS).rsqrt()
            kept[:] = share, inverse, (x - mean) * inverse
            torch.addcmul(shift, kept[2], scale, out=buffers.out)

        def backward() -> None:
            share, inverse, normal = kept
            by_scale, by_shift = (gradient * normal).sum(2, True), gradient.sum(2, True)
            of_weights[:, 0], of_weights[:, 1] = by_scale[..., 0], by_shift[..., 0]
            gradient.sub_(share * (by_shift + normal * by_scale)).mul_(scale * inverse)

        return [forward], [backward]


@dataclass(frozen=True)
class Layer:
    """A dense layer: a linear map, and then its modules. The output layer has none."""

    width: int
    activation: str | None = None
    bias: bool = True
    dropout: float = 0.0
    normalization: bool = False

    @property
    def modules(self) -> list[Module]:
        modules: list[Module] = [BatchNorm()] if self.normalization else []
        if self.activation:
            special = {"prelu": PReLU(), "rrelu": RReLU()}
            modules.append(special.get(self.activation, Activation(self.activation)))
        return [*modules, Dropout(self.dropout)] if self.dropout else modules
