"""The layer that reuses an existing network, and how it is fitted to an input."""

import copy
import math
import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pycito.arrays import seeded_globals
from pycito.checks import check_flag
from pycito.errors import ArgumentError, ArgumentTypeError, CitoError, StorageError
from pycito.nets.vision import zoo
from pycito.nets.vision.backbone import CONVOLUTIONS, Backbone, arrays_of, averaged, new_network, skeleton_of
from pycito.nets.vision.layers import LayerSpec
from pycito.nets.vision.steps import Shape, as_text


@dataclass(frozen=True, eq=False)
class Fitted:
    """The body of a fitted CNN, as `transfer` takes it over. Its fields are as in `Backbone`."""

    source: Any
    weights: dict[str, np.ndarray]
    mean: np.ndarray
    sd: np.ndarray
    expects: str


@dataclass(frozen=True, repr=False)
class Transfer(LayerSpec):
    """An existing network as the first layer, as `transfer` describes it."""

    kind = "transfer"

    name: Any = None
    pretrained: Any = True
    freeze: bool = True
    rgb: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.name, str | Fitted | nn.Module):
            raise ArgumentTypeError(
                "transfer() takes a network's name, a fitted cnn() or a torch module, "
                f"not a {type(self.name).__name__}."
            )
        if isinstance(self.name, str) and self.name not in ("alexnet", *zoo.CITO_NAMES):
            zoo.timm_name(self.name)
        is_path = isinstance(self.pretrained, str | os.PathLike)
        pretrained = os.fspath(self.pretrained) if is_path else check_flag("pretrained", self.pretrained)
        object.__setattr__(self, "pretrained", pretrained)
        for flag in ("freeze", "rgb"):
            object.__setattr__(self, flag, check_flag(flag, getattr(self, flag)))

    @property
    def label(self) -> str:
        if isinstance(self.name, str):
            return self.name
        return "the fitted CNN" if isinstance(self.name, Fitted) else type(self.name).__name__

    def __repr__(self) -> str:
        name = repr(self.name) if isinstance(self.name, str) else f"<{self.label}>"
        settings = self.settings().items()
        flags = [f"{flag}={value!r}" for flag, value in settings if flag != "name" and value is not True]
        return f"transfer({', '.join([name, *flags])})"

    def build(self, shape: Shape, rng: np.random.Generator) -> Backbone:
        fitted = self.name if isinstance(self.name, Fitted) else None
        source = fitted.source if fitted else self.name
        if isinstance(source, str) and len(shape) != 3:
            raise ArgumentError(
                f"{self!r} takes 2-D images shaped (channel, height, width), not {as_text(shape)}. "
                "Use conv() layers for 1-D and 3-D input."
            )
        network = self._network(source, shape, rng)
        weights = arrays_of(network)
        if fitted and self.pretrained is True:
            weights |= fitted.weights
        mean, sd, expects = self._normalization(shape[0])
        parameters = dict(network.named_parameters())
        trained = [name for name, weight in parameters.items() if weight.requires_grad and not self.freeze]
        saved = network.state_dict() if trained else {}
        tracked = [name for name, t in network.named_buffers() if name in saved and t.is_floating_point()]
        skeleton = skeleton_of(network)
        body = Backbone(
            input_shape=shape,
            label=self.label,
            source=source,
            weights=weights,
            mean=mean,
            sd=sd,
            expects=expects,
            pretrained=bool(self.pretrained),
            flat_names=(*trained, *tracked),
            tracked=tuple(tracked),
        )
        kernels = (f"{name}.weight".lstrip(".") for name, module in network.named_modules() if _mixes(module))
        first, candidates = next(kernels, ""), [weights]
        if first in weights and (not self.rgb or weights[first].shape[1] != shape[0]):
            adapted = weights | {first: averaged(weights[first], shape[0])}
            # The user's module may see to the channels itself, so it is tried as it is first.
            candidates = [weights, adapted] if self.rgb and isinstance(source, nn.Module) else [adapted]
        for candidate in candidates:
            body = replace(body, weights=candidate).with_skeleton(skeleton)
            try:
                costs = _measure(body)
            except Exception as error:
                failure = error
            else:
                n_parameters = sum(candidate[name].size for name in parameters)
                return replace(body, costs=costs, n_parameters=n_parameters).with_skeleton(skeleton)
        raise ArgumentError(
            f"{self!r} cannot take inputs of {as_text(shape)} (channels first). They may be too small; "
            f"and a module has to return one tensor with a row per sample. torch says: {failure}"
        ) from failure

    def _network(self, source: Any, shape: Shape, rng: np.random.Generator) -> nn.Module:
        download = self.pretrained is True and isinstance(self.name, str)
        try:
            network = new_network(source, shape, rng, reset=not self.pretrained, download=download)
        except CitoError:
            raise
        except Exception as error:
            if download:
                raise StorageError(
                    f"The weights of {self!r} could not be loaded: {error} "
                    "Without a connection, give their file or folder as pretrained=."
                ) from error
            sizes = as_text(shape)
            raise ArgumentError(f"{self!r} cannot be built for inputs of {sizes}: {error}") from error
        if isinstance(self.pretrained, str):
            zoo.load_weights(network, self.pretrained, source if isinstance(source, str) else None)
        return network

    def _normalization(self, n_channels: int) -> tuple[np.ndarray, np.ndarray, str]:
        if isinstance(self.name, Fitted):
            mean, sd, expects = self.name.mean, self.name.sd, self.name.expects
        elif isinstance(self.name, str):
            published = zoo.configuration(self.name)
            mean, sd, expects = np.array(published["mean"]), np.array(published["std"]), "unit"
        else:
            mean, sd, expects = np.zeros(1), np.ones(1), "any"
        if len(mean) != n_channels or not self.rgb:
            mean, sd = np.full(n_channels, mean.mean()), np.full(n_channels, sd.mean())
        return mean, sd, expects


def transfer(
    name: Any, pretrained: bool | str | os.PathLike = True, freeze: bool = True, rgb: bool = True
) -> Transfer:
    """An existing network, without its classifier, as the first layer. Only `linear` layers can follow.

    Parameters
    ----------
    name
        One of cito's names, such as "resnet18", or any timm model; a fitted `cnn`, whose first member's
        convolutions are taken; or a torch module that maps (sample, channel, ...) to features. It is copied.
    pretrained
        True takes the published weights, or the model's or module's own; False draws new ones. A path names a
        safetensors or torch file with a state dict, or its folder.
    freeze
        Keep its weights and batch-norm statistics as they are, and train only the layers after it.
    rgb
        False says that three channels are not red, green and blue. The first convolution's weights are then
        averaged over channels, as they are for any other number of channels.

    Examples
    --------
    >>> transfer("resnet18", freeze=False)
    transfer('resnet18', freeze=False)
    """
    if hasattr(name, "_backbone"):
        name = _fitted(*name._backbone())
    elif isinstance(name, nn.Module):
        if any(isinstance(weight, nn.UninitializedParameter) for weight in name.parameters()):
            raise ArgumentError("The module has lazy layers without weights. Call it once before transfer().")
        name = copy.deepcopy(name).cpu()
    return Transfer(name, pretrained, freeze, rgb)


def _fitted(body: Any, flat: np.ndarray, mean: Any, sd: Any) -> Fitted:
    weights = body.named(np.array(flat, np.float32))
    mean, sd = np.ravel(0.0 if mean is None else mean), np.ravel(1.0 if sd is None else sd)
    source = body
    if isinstance(body, Backbone):
        source, weights, mean, sd = body.source, body.weights | weights, mean + sd * body.mean, sd * body.sd
    scaled = np.any(mean != 0) or np.any(sd != 1)
    return Fitted(source, weights, mean.astype(float), sd.astype(float), "similar" if scaled else "any")


def _mixes(module: nn.Module) -> bool:
    return isinstance(module, CONVOLUTIONS) and module.groups == 1


def _measure(body: Backbone) -> tuple[int, int, int]:
    """Features, multiplications and the widest activation of one sample, from a trial run."""
    x = torch.zeros((2, *body.input_shape), dtype=torch.float32)
    network, products, widths = body.network_on({}, x), [0], [x.numel()]

    def record(module: Any, _: Any, output: Tensor) -> None:
        widths.append(output.numel())
        products.append(output.numel() * math.prod(module.weight.shape[1:]))

    for module in network.modules():
        if isinstance(module, (*CONVOLUTIONS, nn.Linear)):
            module.register_forward_hook(record)
    with torch.no_grad(), seeded_globals(np.random.default_rng(0)):
        features = network(x)
    return features.shape[1], sum(products) // len(x), max(widths) // len(x)
