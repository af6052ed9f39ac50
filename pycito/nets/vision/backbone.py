"""A body that runs an existing network: a published one, a fitted one or the user's module."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pycito.arrays import seeded_globals
from pycito.errors import warn
from pycito.nets.vision import zoo
from pycito.nets.vision.body import Body, BoundBody
from pycito.nets.vision.convolutional import ConvBody
from pycito.nets.vision.steps import LayerStep, Shape, as_text

CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
_DARKEST_BYTES = 16  # below this, typical values are no sign of the range 0 to 255
_FAR = 20  # in standard deviations, or as a ratio of them


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Backbone(Body):
    """A body that runs an existing network on inputs normalised by `mean` and `sd`.

    `weights` has every tensor of the network; those in `flat_names` are only where members start.
    `expects` is "unit" (values from 0 to 1), "similar" (values like `mean` and `sd`) or "any".
    """

    input_shape: Shape
    label: str
    source: Any  # a name, a ConvBody or the user's module
    weights: dict[str, np.ndarray]
    mean: np.ndarray
    sd: np.ndarray
    expects: str
    pretrained: bool
    flat_names: tuple[str, ...] = ()
    tracked: tuple[str, ...] = ()
    costs: tuple[int, int, int] = (0, 0, 0)  # features, multiplications and the widest activation
    n_parameters: int = 0
    note: str = ""

    standardizes = False

    @property
    def steps(self) -> list[LayerStep]:
        return [LayerStep("transfer", self.label, self.costs[:1], None, {"weight": (self.n_parameters,)})]

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        return {name: self.weights[name].shape for name in self.flat_names}

    @property
    def statistic_names(self) -> tuple[str, ...]:
        return self.tracked

    @property
    def multiplications(self) -> int:
        return self.costs[1]

    @property
    def widest(self) -> int:
        return self.costs[2]

    @property
    def fresh(self) -> bool:
        return not self.pretrained

    def describe(self) -> str:
        start = "pretrained" if self.pretrained else "not pretrained"
        network = f"{self.label} ({start}, frozen)" if self.fixed else f"{self.label} ({start})"
        return f"{as_text(self.input_shape)} input{self.note}, {network}, {self.n_features:,} features"

    __repr__ = describe

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        weights = self.weights
        if self.fresh and not self.fixed:
            network = new_network(self.source, self.input_shape, rng, reset=True)
            weights = {
                name: values if values.shape == weights[name].shape else averaged(values, self.input_shape[0])
                for name, values in arrays_of(network).items()
            }
        return np.concatenate([np.zeros(0, np.float32), *(weights[name].ravel() for name in self.flat_names)])

    def check_input(self, mean: np.ndarray, sd: np.ndarray) -> Body:
        mean, sd = np.ravel(mean).astype(float), np.ravel(sd).astype(float)
        squares = mean**2 + sd**2  # values from 0 to `top` have a mean square of at most top * mean
        if self.expects == "any" or (self.expects == "unit" and np.all(squares <= 1.1 * mean + 0.05)):
            return self
        if self.expects == "similar":
            distance = np.max(np.maximum(abs(mean - self.mean), sd) / self.sd)
            if distance < _FAR and max(sd / self.sd) > 1 / _FAR:
                return self
        elif np.all(squares <= 1.1 * 255 * mean) and squares.sum() > _DARKEST_BYTES * mean.sum():
            return replace(self, mean=255 * self.mean, sd=255 * self.sd, expects="any", note=" from 0 to 255")
        if self.pretrained:
            wanted = "from 0 to 1" if self.expects == "unit" else f"near {self.mean.mean():.3g}"
            warn(
                f"{self.label} was trained on values {wanted}, but these have mean {mean.mean():.3g} and sd "
                f"{sd.mean():.3g}, so each channel is standardised instead. Rescale the input to avoid that."
            )
        return replace(self, mean=mean, sd=np.where(sd > 0, sd, 1), expects="any", note=" (standardised)")

    def as_module(self, flat: Tensor) -> nn.Module:
        return copy.deepcopy(self.network_on(self.named(flat), flat))

    def network_on(self, trained: Mapping[str, Tensor], like: Tensor) -> nn.Module:
        """In evaluation mode, on the memory of `trained` and, for other parameters, of `weights`."""
        parameters, replacements = dict(self._skeleton.named_parameters()), {}
        for name, old in tensors_of(self._skeleton).items():
            new = trained.get(name)
            if new is None:
                new = torch.from_numpy(np.require(self.weights[name], requirements="W"))
                dtype = like.dtype if new.is_floating_point() else new.dtype
                new = new.to(like.device, dtype, copy=name not in parameters)
            if name not in parameters:
                new = new.data
            elif not isinstance(new, nn.Parameter):
                new = nn.Parameter(new, requires_grad=False)
            replacements[id(old)] = new
        shape = (-1, *[1] * (len(self.input_shape) - 1))
        mean, sd = (like.new_tensor(values).view(shape) for values in (self.mean, self.sd))
        return _Normalized(copy.deepcopy(self._skeleton, replacements), mean, sd).eval()

    @cached_property
    def _skeleton(self) -> nn.Module:
        """The network's structure, which is only ever copied."""
        if isinstance(self.source, nn.Module):
            return self.source
        return skeleton_of(new_network(self.source, self.input_shape, np.random.default_rng(0)))

    def with_skeleton(self, skeleton: nn.Module) -> Backbone:
        """Saves building the network a second time."""
        vars(self)["_skeleton"] = skeleton
        return self

    def _bound(self, flat: Tensor, gradient: Tensor | None) -> BoundBody:
        return _BoundBackbone(self, flat, gradient)


class _Normalized(nn.Module):
    """A network that normalises its input first, and flattens its output."""

    mean: Tensor
    sd: Tensor

    def __init__(self, network: nn.Module, mean: Tensor, sd: Tensor) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("mean", mean)
        self.register_buffer("sd", sd)

    def forward(self, x: Tensor) -> Tensor:
        return self.network(((x - self.mean) / self.sd).contiguous()).reshape(x.shape[0], -1)


class _BoundBackbone(BoundBody):
    """A backbone on one member's weights."""

    def __init__(self, body: Backbone, flat: Tensor, gradient: Tensor | None) -> None:
        super().__init__(body, flat, gradient)
        self._learns = self.training and not body.fixed
        self._network = body.network_on(self.tensors, flat).train(self._learns)
        self._norms = [m for m in self._network.modules() if isinstance(m, nn.modules.batchnorm._BatchNorm)]

    def _forward(self, x: Tensor, rng: np.random.Generator) -> Tensor:
        if not self._learns:
            return self._network(x.to(self._dtype))
        for norm in self._norms:
            norm.training = len(x) > 1  # one row may leave one value per channel, which has no variance
        with seeded_globals(rng, x.device):
            return self._network(x.to(self._dtype))


def new_network(
    source: Any, shape: Shape, rng: np.random.Generator, *, reset: bool = False, download: bool = False
) -> nn.Module:
    """With random weights, unless they are downloaded or come with the user's module and are not `reset`."""
    if isinstance(source, ConvBody):
        return source.as_module(torch.from_numpy(source.initial(rng)))
    with seeded_globals(rng), torch.inference_mode(False):
        if isinstance(source, str):
            return zoo.create(source, shape[1:], download)
        network = copy.deepcopy(source)
        for part in network.modules() if reset else ():
            if hasattr(part, "reset_parameters"):
                part.reset_parameters()
        return network


def skeleton_of(network: nn.Module) -> nn.Module:
    """A copy that holds no weights."""
    empty: dict[int, Tensor] = {id(buffer): buffer.to("meta") for buffer in network.buffers()}
    empty |= {id(weight): nn.Parameter(weight.data.to("meta"), False) for weight in network.parameters()}
    return copy.deepcopy(network, empty)


def tensors_of(network: nn.Module) -> dict[str, Tensor]:
    return dict(network.named_parameters()) | dict(network.named_buffers())


def arrays_of(network: nn.Module) -> dict[str, np.ndarray]:
    tensors = {name: t.float() if t.is_floating_point() else t for name, t in tensors_of(network).items()}
    return {name: tensor.detach().contiguous().numpy() for name, tensor in tensors.items()}


def averaged(kernel: np.ndarray, n_channels: int) -> np.ndarray:
    """The same kernel for each channel, scaled so that a grey image gives what it gave before."""
    return np.repeat(kernel.sum(1, keepdims=True) / n_channels, n_channels, 1)
