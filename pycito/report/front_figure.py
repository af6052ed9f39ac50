"""The Pareto front as a figure: one objective against another."""

from __future__ import annotations

import math
from itertools import combinations
from typing import TYPE_CHECKING

import pandas as pd

from pycito.errors import ArgumentError
from pycito.report.panels import as_label

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_COLUMNS, _MOST_OBJECTIVES, _MOST_COLORS = 3, 6, 10
_HOVER = "entry %{customdata[0]}: member %{customdata[1]}, epoch %{customdata[2]}<br>%{x:.4g}, %{y:.4g}"


def front_figure(front: pd.DataFrame, history: pd.DataFrame, names: list[str], rows: str) -> Figure:
    """A single member's other epochs are drawn behind its front, as far as they lie near it."""
    from plotly.colors import qualitative
    from plotly.subplots import make_subplots

    if len(names) > _MOST_OBJECTIVES:
        raise ArgumentError(
            f"{len(names)} objectives are too many to draw. Name up to {_MOST_OBJECTIVES} in objectives."
        )
    pairs, members = list(combinations(names, 2)), front["member"].unique()
    columns = min(len(pairs), _COLUMNS)
    height = math.ceil(len(pairs) / columns)
    figure = make_subplots(height, columns, horizontal_spacing=0.3 / columns, vertical_spacing=0.25 / height)
    groups = {f"member {k}": own for k, own in front.groupby("member")}
    groups = groups if 1 < len(members) <= _MOST_COLORS else {"front": front}
    for k, pair in enumerate(pairs):
        panel, (x, y) = {"row": k // columns + 1, "col": k % columns + 1}, (f"{name}_l" for name in pair)
        if len(members) == 1:
            others = history[(history["member"] == members[0]) & ~history["epoch"].isin(front["epoch"])]
            points = {"x": others[x], "y": others[y], "text": others["epoch"], "marker_color": "#c4c4c4"}
            label = {"name": "other epochs", "legendgroup": "other", "showlegend": k == 0}
            hover = "epoch %{text}<extra></extra>"
            figure.add_scatter(**points, **label, **panel, mode="markers", hovertemplate=hover)
        for (name, own), color in zip(groups.items(), qualitative.D3, strict=False):
            figure.add_scatter(
                x=own[x],
                y=own[y],
                customdata=own.reset_index()[["entry", "member", "epoch"]],
                hovertemplate=_HOVER + "<extra></extra>",
                mode="lines+markers" if len(names) == 2 and own["member"].nunique() == 1 else "markers",
                marker={"color": color, "size": 8},
                line={"color": color, "width": 1},
                name=name,
                legendgroup=name,
                showlegend=k == 0,
                **panel,
            )
        for update, name in zip((figure.update_xaxes, figure.update_yaxes), pair, strict=True):
            update(title=f"loss of {as_label(name)}", range=_around(front[f"{name}_l"]), **panel)
    title = {"text": "Pareto front", "subtitle": {"text": f"On {rows}. Lower is better."}}
    return figure.update_layout(
        template="plotly_white", title=title, height=140 + 340 * height, width=300 + 330 * max(columns, 1.3)
    )


def _around(values: pd.Series) -> list[float] | None:
    span = values.max() - values.min()
    return [values.min() - 0.06 * span, values.max() + 0.25 * span] if span else None
