"""A stack of layers, which becomes a network once the shape of the input is known."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from pycito.checks import check_choice, check_count, check_names
from pycito.errors import ArgumentError, ArgumentTypeError
from pycito.nets.layers import Layer
from pycito.nets.vision.body import Body
from pycito.nets.vision.convolutional import ConvBody
from pycito.nets.vision.layers import CHECKS, KINDS, LayerSpec, Linear, PerAxis
from pycito.nets.vision.reuse import Transfer
from pycito.nets.vision.steps import LayerStep, check_shape, trace
from pycito.nets.vision.summary import ArchitectureSummary

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

MOST_LAYERS = 1000

_R_SPELLINGS = {"maxPool": "max_pool", "avgPool": "avg_pool"}


@dataclass(frozen=True, repr=False)
class Architecture:
    """Layers with every setting filled in. `create_architecture` makes one."""

    layers: tuple[Any, ...]

    def __post_init__(self) -> None:
        if len(self.layers) > MOST_LAYERS:
            raise ArgumentError(f"An architecture takes at most {MOST_LAYERS} layers.")
        for position, (before, layer) in enumerate(pairwise(self.layers), 2):
            if layer.kind == "transfer":
                raise ArgumentError(f"Layer {position} is a transfer(), which can only be the first layer.")
            if before.kind in ("linear", "transfer") and layer.kind != "linear":
                raise ArgumentError(
                    f"Layer {position}, {layer!r}, follows {before.kind}(), whose output is flat. "
                    "Only linear() layers can follow it."
                )

    def __repr__(self) -> str:
        lines = "".join(f"\n    {layer!r}," for layer in self.layers)
        return f"create_architecture({lines}\n)" if lines else "create_architecture()"

    def build(
        self, input_shape: Sequence[int], rng: np.random.Generator | None = None
    ) -> tuple[Body, list[Layer]]:
        """The body, up to and including flattening, and the hidden dense layers.

        `rng` draws the weights of a backbone that is frozen without being pretrained.
        """
        shape = check_shape(input_shape)
        front, dense = self._parts()
        body: Body = ConvBody(shape, front)
        if front and isinstance(front[0], Transfer):
            body = front[0].build(shape, rng or np.random.default_rng(0))
        trace(dense, (body.n_features,), len(front) + 1)
        return body, [Layer(d.n_neurons, d.activation, d.bias, d.dropout, d.normalization) for d in dense]

    def summary(self, input_shape: Sequence[int], n_outputs: int | None = None) -> ArchitectureSummary:
        """Each step's output shape and parameter count.

        Parameters
        ----------
        input_shape
            Of one sample: channels, then 1 to 3 spatial sizes.
        n_outputs
            The width of the output layer. Without it, that layer is left out.

        Examples
        --------
        >>> from pycito.nets.vision import conv, max_pool
        >>> create_architecture(conv(8), max_pool()).summary((1, 28, 28), 10).n_parameters
        13610
        """
        shape = check_shape(input_shape)
        front, dense = self._parts()
        if front and isinstance(front[0], Transfer):  # shapes need no download
            body = replace(front[0], pretrained=False).build(shape, np.random.default_rng(0))
            steps = body.steps + trace(dense, (body.n_features,), 2)
        else:
            steps = trace(self.layers, shape)
        if n_outputs is not None:
            units = (check_count("n_outputs", n_outputs, 1),)
            weights = {"weight": units + steps[-1].shape, "bias": units}
            steps.append(LayerStep("linear", "linear", units, Linear(*units, bias=True), weights))
        return ArchitectureSummary(shape, tuple(steps))

    def print(self, input_shape: Sequence[int], n_outputs: int | None = None) -> None:
        """Print the `summary`, as `print(architecture, input_shape, output_shape)` does in R."""
        print(self.summary(input_shape, n_outputs))

    def plot(self, input_shape: Sequence[int], n_outputs: int | None = None) -> Figure:
        """A diagram of the layers, their output shapes and parameter counts; arguments as in `summary`."""
        return self.summary(input_shape, n_outputs).plot()

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON or YAML, which `read_architecture` takes back.

        A module or a fitted model in `transfer` has no plain form, and stays in the dict as an object.
        """
        layers = [{"type": layer.kind} | layer.settings() for layer in self.layers]
        for layer in layers:
            layer |= {name: list(sizes) for name, sizes in layer.items() if isinstance(sizes, tuple)}
        return {"layers": layers}

    def _parts(self) -> tuple[tuple[Any, ...], tuple[Linear, ...]]:
        n_front = sum(not isinstance(layer, Linear) for layer in self.layers)
        return self.layers[:n_front], self.layers[n_front:]


def create_architecture(
    *layers: LayerSpec,
    default_n_neurons: int | Mapping[str, int] = 10,
    default_n_kernels: int | Mapping[str, int] = 10,
    default_kernel_size: PerAxis | Mapping[str, PerAxis] = None,
    default_stride: PerAxis | Mapping[str, PerAxis] = None,
    default_padding: PerAxis | Mapping[str, PerAxis] = None,
    default_dilation: PerAxis | Mapping[str, PerAxis] = None,
    default_bias: bool | Mapping[str, bool] | None = None,
    default_activation: str | Mapping[str, str] | None = None,
    default_normalization: bool | Mapping[str, bool] | None = None,
    default_dropout: float | Mapping[str, float] | None = None,
) -> Architecture:
    """Stack layers into an architecture for `cnn` or `mmn`.

    Parameters
    ----------
    *layers
        `conv`, `max_pool` and `avg_pool` layers, or one `transfer`; then `linear` layers. Flattening and the
        output layer are added for you.
    default_n_neurons, default_n_kernels, default_kernel_size, default_stride, default_padding, \
default_dilation, default_bias, default_activation, default_normalization, default_dropout
        For layers that do not name the setting: one value for every kind of layer that has it, or a dict by
        kind, such as `{"conv": 5, "max_pool": 3}`.

    Examples
    --------
    >>> from pycito.nets.vision import conv, linear, max_pool
    >>> create_architecture(conv(16), max_pool(), linear(32), default_kernel_size={"conv": 5})
    create_architecture(
        conv(n_kernels=16, kernel_size=5, activation='relu'),
        max_pool(kernel_size=2),
        linear(n_neurons=32, activation='relu'),
    )
    """
    arguments = locals()
    defaults = {name.removeprefix("default_"): _by_kind(name, arguments[name]) for name in _DEFAULTS}
    return Architecture(tuple(_resolved(k, layer, defaults) for k, layer in enumerate(layers, 1)))


_DEFAULTS = tuple(create_architecture.__kwdefaults__ or ())


def read_architecture(value: Any) -> Architecture:
    """An architecture as it is, from its layers, or from a dict like that of `Architecture.to_dict`.

    The dict may leave settings out, and may hold the `default_` arguments of `create_architecture`.

    Examples
    --------
    >>> read_architecture({"layers": [{"type": "conv", "n_kernels": 4}], "default_activation": "tanh"})
    create_architecture(
        conv(n_kernels=4, kernel_size=3, activation='tanh'),
    )
    """
    if isinstance(value, Architecture):
        return value
    if isinstance(value, LayerSpec | list | tuple):
        return create_architecture(*([value] if isinstance(value, LayerSpec) else value))
    if isinstance(value, str):
        raise ArgumentTypeError(
            f"architecture is the text {value!r:.60}. For a published network, give transfer({value!r:.60})."
        )
    if not isinstance(value, Mapping) or not isinstance(value.get("layers"), list | tuple):
        raise ArgumentTypeError(
            "architecture must come from create_architecture(conv(), ...), or be a dict with a list of "
            f"'layers' as its to_dict() gives. This is a {type(value).__name__}"
            f"{' without that list' if isinstance(value, Mapping) else ''}."
        )
    check_names("An architecture", value, ["layers", *_DEFAULTS])
    layers = (_read_layer(position, entry) for position, entry in enumerate(value["layers"], 1))
    return create_architecture(*layers, **{name: value[name] for name in _DEFAULTS if name in value})


def _read_layer(position: int, entry: Any) -> LayerSpec:
    if not isinstance(entry, Mapping) or "type" not in entry:
        raise ArgumentTypeError(f"Layer {position} must be a dict with a 'type', such as {{'type': 'conv'}}.")
    kind = KINDS[_kind(f"Layer {position}: type", entry["type"], list(KINDS))]
    settings = {name: value for name, value in entry.items() if name != "type"}
    check_names(f"Layer {position}, {kind.kind}(),", settings, [field.name for field in fields(kind)])
    return kind(**settings)


def _kind(argument: str, name: Any, kinds: Sequence[str]) -> str:
    return check_choice(argument, _R_SPELLINGS.get(str(name), name), kinds)


def _by_kind(argument: str, default: Any) -> dict[str, Any]:
    setting = argument.removeprefix("default_")
    kinds = [name for name, kind in KINDS.items() if setting in kind.fallbacks]
    given = default if isinstance(default, Mapping) else dict.fromkeys(kinds, default)
    return {
        _kind(f"{argument}: layer kind", kind, kinds): CHECKS[setting](argument, value)
        for kind, value in given.items()
        if value is not None
    }


def _resolved(position: int, layer: Any, defaults: dict[str, dict[str, Any]]) -> LayerSpec:
    if not isinstance(layer, LayerSpec):
        if isinstance(layer, list | tuple):
            fix = "Unpack a list of layers: create_architecture(*layers)."
        elif isinstance(getattr(layer, "__name__", None), str):
            fix = f"Did you mean to call it, as {layer.__name__}()?"
        else:
            fix = (
                "Use conv(), max_pool(), avg_pool() or linear(), "
                "or wrap a torch module in transfer() as the first layer."
            )
        raise ArgumentTypeError(f"Layer {position} is a {type(layer).__name__}, not a layer. {fix}")
    given = {name: by_kind[layer.kind] for name, by_kind in defaults.items() if layer.kind in by_kind}
    settings = layer.fallbacks | given | layer.settings()
    if "stride" in settings and settings["stride"] is None:
        settings["stride"] = settings["kernel_size"]
    return replace(layer, **settings)
