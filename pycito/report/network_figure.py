"""A diagram of one member's units and weights."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pycito.nets.predictor import Predictor
from pycito.report.panels import Panels, as_label, color

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_MOST_ENDS, _MOST_HIDDEN = 24, 16  # units drawn in a layer
_STRENGTHS = 4


def network_figure(predictor: Predictor) -> Figure:
    """Of a wide layer, the units with the largest weights are drawn."""
    net, weights = predictor.net, predictor.weights[0].numpy()
    matrices = [block.weight_of(weights) for block in net.maps]
    inputs = [f"{each.column}[{k + 1}]" for each in net.embeddings for k in range(each.dim)]
    inputs += predictor.encoder.column_names
    matrices[0] = matrices[0][:, : len(inputs)]
    strengths = [*(np.abs(matrix).sum(0) for matrix in matrices), np.abs(matrices[-1]).sum(1)]
    limits = [_MOST_ENDS, *[_MOST_HIDDEN] * (len(matrices) - 1), _MOST_ENDS]
    units = [np.sort(np.argsort(-own)[:most]) for own, most in zip(strengths, limits, strict=True)]
    heights = [(np.arange(len(own)) + 0.5) / max(len(own), 1) for own in units]

    panels = Panels(1, 1, max(300, 22 * max(map(len, units))))
    for layer, matrix in enumerate(matrices):
        _edges(panels, layer, matrix[np.ix_(units[layer + 1], units[layer])], *heights[layer : layer + 2])
    marker = {"size": 13, "color": "white", "line": {"color": "#333", "width": 1.5}}
    names = {0: (inputs, "middle left"), len(matrices): (list(predictor.family.link_names), "middle right")}
    for layer, own in enumerate(units):
        labels, side = names.get(layer, (None, None))
        text = None if labels is None else [as_label(labels[unit], 24) for unit in own]
        where = {"x": np.full(len(own), layer), "y": heights[layer]}
        panels.add(
            0, **where, mode="markers+text", marker=marker, text=text, textposition=side, hoverinfo="skip"
        )

    kinds = ["inputs", *(str(layer.activation) for layer in net.layers[:-1]), "outputs"]
    ticks = [
        f"{kind}<br>{f'{len(own)} of ' * (len(own) < len(total))}{len(total):,}"
        for kind, own, total in zip(kinds, units, strengths, strict=True)
    ]
    margin = 0.35 * len(matrices)
    x_axis = {
        "tickvals": list(range(len(ticks))),
        "ticktext": ticks,
        "range": [-margin, len(matrices) + margin],
    }
    panels.axes(0, x_axis | {"showgrid": False, "zeroline": False}, {"visible": False, "range": [1, 0]})
    left_out = [f"the {net.n_basis} waves"] * bool(net.n_basis) + ["the linear path"] * bool(net.linear_path)
    notes = [
        "Weights: blue is positive, orange negative.",
        f"The first of {len(predictor)} members." * (len(predictor) > 1),
        f"<br>Not drawn: {' and '.join(left_out)}." * bool(left_out),
    ]
    return panels.figure("Network", notes)


def _edges(panels: Panels, layer: int, matrix: np.ndarray, sources: np.ndarray, targets: np.ndarray) -> None:
    """A trace has one width and colour, so edges are grouped by sign and strength."""
    strength = np.ceil(np.abs(matrix) / (np.abs(matrix).max(initial=0) or 1) * _STRENGTHS) * np.sign(matrix)
    for value in sorted(set(strength.ravel()) - {0}, key=abs):
        target, source = np.nonzero(strength == value)
        share = abs(float(value)) / _STRENGTHS
        panels.add(
            0,
            x=np.tile([layer, layer + 1, np.nan], len(source)),
            y=np.column_stack([sources[source], targets[target], targets[target]]).ravel(),
            mode="lines",
            line={"color": color(int(value < 0), 0.1 + 0.8 * share**2), "width": 2.5 * share},
            hoverinfo="skip",
        )
