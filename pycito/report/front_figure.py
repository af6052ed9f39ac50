"""The Pareto front as a figure: one objective against another."""

from itertools import combinations

import pandas as pd

from pycito.errors import ArgumentError
from pycito.report.panels import MOST_COLORS, Figure, Panels, as_label, color

_MOST_OBJECTIVES = 6
_HOVERED = ["entry", "member", "epoch"]
_HOVER = "entry %{customdata[0]}: member %{customdata[1]}, epoch %{customdata[2]}<br>%{x:.4g}, %{y:.4g}"


def front_figure(front: pd.DataFrame, history: pd.DataFrame, names: list[str], rows: str) -> Figure:
    """A single member's other epochs are drawn behind its front, as far as they lie near it."""
    if len(names) > _MOST_OBJECTIVES:
        raise ArgumentError(
            f"{len(names)} objectives are too many to draw. Name up to {_MOST_OBJECTIVES} in objectives."
        )
    pairs, members = list(combinations(names, 2)), front["member"].unique()
    panels = Panels(len(pairs), 3, 300, (0.1, 80))
    groups = {f"member {k}": entries for k, entries in front.groupby("member")}
    groups = groups if 1 < len(members) <= MOST_COLORS else {"front": front}
    others = history[(history["member"] == members[0]) & ~history["epoch"].isin(front["epoch"])]
    for panel, pair in enumerate(pairs):
        x, y = (f"{name}_l" for name in pair)
        if len(members) == 1:
            points = {"x": others[x], "y": others[y], "text": others["epoch"], "marker_color": "#c4c4c4"}
            label = {"name": "other epochs", "legendgroup": "other", "showlegend": panel == 0}
            panels.add(panel, **points, **label, mode="markers", hovertemplate="epoch %{text}<extra></extra>")
        for k, (name, entries) in enumerate(groups.items()):
            mode = "lines+markers" if len(names) == 2 and entries["member"].nunique() == 1 else "markers"
            style = {"mode": mode, "marker": {"color": color(k), "size": 8}, "line": {"width": 1}}
            label = {"name": name, "legendgroup": name, "showlegend": panel == 0}
            points = {"x": entries[x], "y": entries[y], "customdata": entries.reset_index()[_HOVERED]}
            panels.add(panel, **points, **style, **label, hovertemplate=_HOVER + "<extra></extra>")
        axes = [{"title": f"loss of {as_label(name)}", "range": _around(front[f"{name}_l"])} for name in pair]
        panels.axes(panel, *axes)
    width = 300 + 330 * max(panels.columns, 1.3)
    return panels.figure("Pareto front", [f"On {rows}. Lower is better."], width=width)


def _around(values: pd.Series) -> list[float] | None:
    span = values.max() - values.min()
    return [values.min() - 0.06 * span, values.max() + 0.25 * span] if span else None
