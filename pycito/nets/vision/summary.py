"""An architecture on an input of one shape, as a table and as a diagram."""

from __future__ import annotations

import math
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING

import pandas as pd

from pycito.nets.vision.layers import Conv, SlidingLayer
from pycito.nets.vision.steps import LayerStep, Shape, as_text

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_FOLLOWERS = ("batch_norm", "activation", "dropout")  # drawn as part of the layer before them
COLORS = {
    "conv": "rgb(31, 119, 180)",
    "max_pool": "rgb(230, 110, 20)",
    "avg_pool": "rgb(230, 110, 20)",
    "linear": "rgb(0, 150, 110)",
    "transfer": "rgb(140, 100, 190)",
}
GREY = "rgb(150, 150, 150)"
_ROW_HEIGHT = 52  # pixels


@dataclass(frozen=True, repr=False)
class ArchitectureSummary:
    """The steps of an architecture. Step k has the weights `l_<k>` of `coef()`."""

    input_shape: Shape
    steps: tuple[LayerStep, ...]

    @property
    def n_parameters(self) -> int:
        return sum(step.n_parameters for step in self.steps)

    def to_frame(self) -> pd.DataFrame:
        """One row per step: `operation`, `settings`, `output_shape` (of one sample) and `n_parameters`."""
        rows = [(step.operation, _settings(step), step.shape, step.n_parameters) for step in self.steps]
        index = pd.RangeIndex(1, len(rows) + 1, name="step")
        return pd.DataFrame(rows, index, ["operation", "settings", "output_shape", "n_parameters"])

    def _cells(self) -> list[tuple[str, ...]]:
        steps = [
            (str(k), step.operation, _settings(step), as_text(step.shape), f"{step.n_parameters:,}")
            for k, step in enumerate(self.steps, 1)
        ]
        return [
            ("step", "operation", "settings", "output shape", "parameters"),
            ("", "input", "", as_text(self.input_shape), ""),
            *steps,
            ("", "total", "", "", f"{self.n_parameters:,}"),
        ]

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        header, *lines, total = (
            "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, "><<>>", widths, strict=True))
            for row in cells
        )
        rule = "-" * len(header)
        return "\n".join(line.rstrip() for line in (header, rule, *lines, rule, total))

    def _repr_html_(self) -> str:
        header, *rows = self._cells()
        return pd.DataFrame(rows, columns=header).to_html(index=False, border=0)

    def layers(self) -> list[list[LayerStep]]:
        """The input, and then the steps of each layer."""
        layers = [[LayerStep("input", "input", self.input_shape)]]
        for step in self.steps:
            if step.role in _FOLLOWERS:
                layers[-1].append(step)
            else:
                layers.append([step])
        return layers

    def plot(self) -> Figure:
        """One bar per layer, from the input down. Its length follows the logarithm of the output's size."""
        import plotly.graph_objects as go

        layers = self.layers()
        lengths = [math.log2(math.prod(layer[0].shape)) for layer in layers]
        lengths = [0.3 + 0.7 * length / max(1, *lengths) for length in lengths]
        counts = [sum(step.n_parameters for step in layer) for layer in layers]
        rows = list(range(len(layers)))
        bars = go.Bar(
            x=lengths,
            base=[-length / 2 for length in lengths],
            y=rows,
            orientation="h",
            marker_color=[COLORS.get(layer[0].role, GREY) for layer in layers],
            text=[as_text(layer[0].shape) for layer in layers],
            textposition="inside",
            insidetextanchor="middle",
            textangle=0,
            textfont={"color": "white", "size": 14},
            hoverinfo="skip",
        )
        axis = {"tickvals": rows, "range": [len(rows) - 0.5, -0.5], "showgrid": False, "zeroline": False}
        parameters = [f"{count:,} parameters" if count else "" for count in counts]
        layout = {
            "template": "plotly_white",
            "title": {
                "text": f"Architecture with {self.n_parameters:,} parameters",
                "subtitle": {"text": "Bars show the output of each layer for one sample, channels first."},
            },
            "height": 130 + _ROW_HEIGHT * len(rows),
            "margin": {"t": 100, "b": 30},
            "showlegend": False,
            "xaxis": {"visible": False, "range": [-0.52, 0.52]},
            "yaxis": axis | {"ticktext": [_label(layer) for layer in layers], "automargin": True},
            "yaxis2": axis | {"ticktext": parameters, "overlaying": "y", "side": "right", "automargin": True},
        }
        return go.Figure([bars, go.Scatter(yaxis="y2")], layout)  # an axis is drawn only if it has a trace


def _settings(step: LayerStep) -> str:
    layer = step.layer
    if step.role == "dropout":
        return f"rate {layer.dropout:g}"
    if step.role in _FOLLOWERS or step.role == "linear" or layer is None:
        return ""
    if not isinstance(layer, SlidingLayer):
        return ", ".join(f"{name} {value}" for name, value in layer.settings().items())
    sizes = layer.window(len(step.shape) - 1)
    kernel = sizes.pop("kernel_size")
    usual = {"stride": (1,) * len(kernel) if isinstance(layer, Conv) else kernel}
    usual |= {"padding": (0,) * len(kernel), "dilation": (1,) * len(kernel)}
    others = [f"{name} {getattr(layer, name)}" for name, value in sizes.items() if value != usual[name]]
    return ", ".join([f"kernel {as_text(kernel)}", *others])


def _label(steps: list[LayerStep]) -> str:
    first, *followers = steps
    title = ", ".join([f"<b>{escape(first.operation)}</b>", *(step.operation for step in followers)])
    settings = escape(_settings(first), quote=False)
    return f"{title}<br>{settings}" if settings else title
