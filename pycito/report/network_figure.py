"""A diagram of one member's units and weights."""

import numpy as np

from pycito.nets.predictor import Predictor
from pycito.report.panels import Figure, Panels, as_label, color, not_drawn

_MOST_ENDS, _MOST_HIDDEN = 24, 16  # units drawn in a layer
_STRENGTHS = 4


def network_figure(predictor: Predictor) -> Figure:
    """Of a wide layer, the units with the largest weights are drawn."""
    net, weights = predictor.net, predictor.weights[0].numpy()
    matrices = [block.weight_of(weights) for block in net.maps]
    inputs = [f"{table.column}[{k + 1}]" for table in net.embeddings for k in range(table.dim)]
    inputs += predictor.encoder.column_names
    matrices[0] = matrices[0][:, : len(inputs)]
    strengths = [*(np.abs(matrix).sum(0) for matrix in matrices), np.abs(matrices[-1]).sum(1)]
    limits = [_MOST_ENDS, *[_MOST_HIDDEN] * (len(matrices) - 1), _MOST_ENDS]
    units = [np.sort(np.argsort(-sums)[:most]) for sums, most in zip(strengths, limits, strict=True)]
    heights = [(np.arange(len(drawn)) + 0.5) / max(len(drawn), 1) for drawn in units]

    panels = Panels(1, 1, max(300, 22 * max(map(len, units))))
    for layer, matrix in enumerate(matrices):
        _edges(panels, layer, matrix[np.ix_(units[layer + 1], units[layer])], *heights[layer : layer + 2])
    marker = {"size": 13, "color": "white", "line": {"color": "#333", "width": 1.5}}
    names = {0: (inputs, "middle left"), len(matrices): (list(predictor.family.link_names), "middle right")}
    kinds, ticks = ["inputs", *(str(layer.activation) for layer in net.layers[:-1]), "outputs"], []
    for layer, drawn in enumerate(units):
        labels, side = names.get(layer, (None, None))
        text = None if labels is None else [as_label(labels[unit], 24) for unit in drawn]
        points = {"x": np.full(len(drawn), layer), "y": heights[layer], "mode": "markers+text"}
        panels.add(0, **points, marker=marker, text=text, textposition=side, hoverinfo="skip")
        some = f"{len(drawn)} of " if len(drawn) < len(strengths[layer]) else ""
        ticks.append(f"{kinds[layer]}<br>{some}{len(strengths[layer]):,}")

    margin = 0.35 * len(matrices)
    x_axis = {"tickvals": list(range(len(ticks))), "ticktext": ticks, "showgrid": False, "zeroline": False}
    panels.axes(0, x_axis | {"range": [-margin, len(matrices) + margin]}, {"visible": False, "range": [1, 0]})
    notes = [
        "Weights: blue is positive, orange negative.",
        f"The first of {len(predictor)} members." if len(predictor) > 1 else "",
        not_drawn({f"the {net.n_basis} basis features": net.n_basis, "the linear path": net.linear_path}),
    ]
    return panels.figure("Network", notes)


def _edges(panels: Panels, layer: int, matrix: np.ndarray, sources: np.ndarray, targets: np.ndarray) -> None:
    """A trace has one width and colour, so edges are grouped by sign and strength."""
    strength = np.ceil(np.abs(matrix) / (np.abs(matrix).max(initial=0) or 1) * _STRENGTHS) * np.sign(matrix)
    for value in sorted(set(strength.ravel()) - {0}, key=abs):
        target, source = np.nonzero(strength == value)
        share = abs(float(value)) / _STRENGTHS
        x = np.tile([layer, layer + 1, np.nan], len(source))
        y = np.column_stack([sources[source], targets[target], targets[target]]).ravel()
        line = {"color": color(int(value < 0), 0.1 + 0.8 * share**2), "width": 2.5 * share}
        panels.add(0, x=x, y=y, mode="lines", line=line, hoverinfo="skip")
