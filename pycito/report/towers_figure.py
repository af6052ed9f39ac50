"""The layers of a fitted network with towers, as tables of steps and as a diagram."""

from collections.abc import Sequence
from typing import Any

from pycito.nets.layers import Layer
from pycito.nets.network import Network, PlacedTower
from pycito.nets.towers import ArrayTower
from pycito.nets.vision.layers import Linear
from pycito.nets.vision.steps import LayerStep, as_text, trace
from pycito.nets.vision.summary import COLORS, GREY, ArchitectureSummary
from pycito.report.panels import Figure, Panels, as_label, not_drawn

_ROW_HEIGHT, _COLUMN_WIDTH = 58, 230  # pixels
_HALF_WIDTH, _HALF_HEIGHT = 0.45, 0.37  # of a box, in columns and rows


def cnn_steps(net: Network) -> ArchitectureSummary:
    tower = _tower_steps(net.placed[0])
    return ArchitectureSummary(tower.input_shape, tower.steps + _fusion_steps(net).steps)


def _tower_steps(placed: PlacedTower) -> ArchitectureSummary:
    tower, width = placed.tower, placed.dense.widths[0]
    if isinstance(tower, ArrayTower):
        return ArchitectureSummary(tower.body.input_shape, (*tower.body.steps, *_dense(tower.layers, width)))
    return ArchitectureSummary((width,), _dense(tower.layers, width))


def _fusion_steps(net: Network) -> ArchitectureSummary:
    return ArchitectureSummary((net.dense.widths[0],), _dense(net.layers, net.dense.widths[0]))


def _dense(layers: Sequence[Layer], n_inputs: int) -> tuple[LayerStep, ...]:
    specs = [Linear(d.width, d.bias, d.activation, d.normalization, d.dropout) for d in layers]
    return tuple(step for step in trace(specs, (n_inputs,)) if step.operation)  # the output has no activation


def towers_figure(net: Network) -> Figure:
    """A column of boxes for each term, above the fusion layers."""
    towers, fusion = [_tower_steps(placed) for placed in net.placed], _fusion_steps(net)
    stacks = [tower.layers() for tower in towers]
    depth, middle = max(map(len, stacks)), (len(towers) - 1) / 2
    n_rows = depth + len(fusion.layers())
    panels = Panels(1, 1, _ROW_HEIGHT * n_rows)
    line = {"mode": "lines", "line": {"color": "#888", "width": 1.5}, "hoverinfo": "skip"}
    for x in range(len(towers)):
        panels.add(0, x=[x, x, middle, middle], y=[0, depth - 0.5, depth - 0.5, n_rows - 1], **line)
    boxes = [
        _box(x, y, layer, as_label(tower.name, 24))
        for x, (tower, stack) in enumerate(zip(net.towers, stacks, strict=True))
        for y, layer in enumerate(stack)
    ]
    boxes += [_box(middle, y, layer, "joined") for y, layer in enumerate(fusion.layers(), depth)]
    half = max(len(towers), 2) / 2
    ranges = [middle - half, middle + half], [n_rows - 0.5, -0.5]
    panels.axes(0, *({"visible": False, "range": ends} for ends in ranges))
    embedded = sum((table.rows - 1) * table.columns for table in net.tables)
    direct = net.linear_path.rows * net.linear_path.columns if net.linear_path else 0
    total = sum(part.n_parameters for part in (*towers, fusion)) + embedded + direct
    left_out = not_drawn({"embeddings": embedded, "the linear path": direct})
    notes = ["Each layer's output for one sample, and its parameters.", left_out]
    shapes, annotations = zip(*boxes, strict=True)
    layout = {"shapes": shapes, "annotations": annotations, "width": max(700, _COLUMN_WIDTH * len(towers))}
    figure = panels.figure(f"Architecture with {total:,} parameters", notes, **layout)
    return figure.update_layout(margin_l=30)


def _box(x: float, y: int, layer: list[LayerStep], of_input: str) -> tuple[dict[str, Any], dict[str, Any]]:
    first, *followers = layer
    name = of_input if first.role == "input" else as_label(first.operation, 24)
    count = sum(step.n_parameters for step in layer)
    title = ", ".join([f"<b>{name}</b>", *(step.operation for step in followers)])
    corners = {"x0": x - _HALF_WIDTH, "x1": x + _HALF_WIDTH, "y0": y - _HALF_HEIGHT, "y1": y + _HALF_HEIGHT}
    text = f"{title}<br>{as_text(first.shape)}" + (f" ({count:,} parameters)" if count else "")
    box = {"type": "rect", "fillcolor": COLORS.get(first.role, GREY), "line": {"width": 0}, "opacity": 1}
    label = {"x": x, "y": y, "text": text, "showarrow": False, "font": {"color": "white", "size": 12}}
    return {**corners, **box}, label
