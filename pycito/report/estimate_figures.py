"""Effects, importances and loss parameters, as points or bars with their intervals."""

import numpy as np
import pandas as pd

from pycito.report.panels import MOST_COLORS, Figure, Panels, as_label, color, error_bars, label_axis, omitted
from pycito.report.tables import NUMBERS, leading_rows, shorten

_MOST_LINES, _MOST_PANELS = 50, 12


def estimates_figure(
    title: str, table: pd.DataFrame, lead: str = "", bars: bool = False, ratios: bool = False
) -> Figure:
    """A panel per response, a line per variable, and a colour per group. `lead` starts each axis title."""
    grouping = table.drop(columns=["variable", "response", *NUMBERS], errors="ignore")
    by = ", ".join(grouping)
    keys = pd.Series([", ".join(map(shorten, row)) for row in grouping.to_numpy(object)], table.index)
    groups, responses = keys.unique(), table["response"].unique()
    variables = table[["variable"]].drop_duplicates()
    lines = pd.Index(leading_rows(variables, _MOST_LINES)["variable"])
    n_groups, n_panels = min(len(groups), MOST_COLORS), min(len(responses), _MOST_PANELS)
    legend_height = 40 + 30 * n_groups
    panels = Panels(n_panels, 4, max(130, legend_height, len(lines) * (14 + 8 * n_groups)), (0.04, 85))
    shape = {"type": "bar", "orientation": "h", "textposition": "none"} if bars else {"mode": "markers"}
    for panel, response in enumerate(responses[:n_panels]):
        ticks = {"range": [len(lines) - 0.5, -0.5], "showticklabels": panels.is_leftmost(panel)}
        x_title = (" " if panels.columns < 3 else "<br>").join(filter(None, [lead, as_label(response)]))
        x_axis = {"title": x_title, "zerolinecolor": "#888", "rangemode": "tozero" if lead else "normal"}
        x_axis |= {"type": "log"} if ratios else {}
        panels.axes(panel, x_axis, label_axis(lines) | ticks)
        for k, group in enumerate(groups[:n_groups]):
            part = table[(table["response"] == response) & (keys == group) & table["variable"].isin(lines)]
            estimate, lower, upper = part[["estimate", "lower", "upper"]].to_numpy(float).T
            panels.add(
                panel,
                **shape,
                x=estimate,
                y=lines.get_indexer(part["variable"]) + 0.7 * ((k + 0.5) / n_groups - 0.5),
                error_x=error_bars(estimate, lower, upper, "#333" if bars else color(k)),
                marker={"color": color(k, 0.7)} if bars else {"color": color(k), "size": 8},
                text=np.array([as_label(label) for label in part["variable"]]),
                hoverinfo="x+text",
                name=as_label(group),
                legendgroup=str(k),
                showlegend=bool(by) and panel == 0,
            )
    notes = [
        "With 95% confidence intervals." if table["se"].notna().any() else "",
        omitted(len(lines), len(variables), "variables", "variable"),
        omitted(n_panels, len(responses), "responses", "response"),
        omitted(n_groups, len(groups), "groups"),
    ]
    figure = panels.figure(title, notes, legend={"title": {"text": as_label(by)}})
    return figure.add_vline(1, line={"color": "#888", "width": 1}) if ratios else figure
