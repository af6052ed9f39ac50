"""Residual checks: against the prediction, and against the normal distribution."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pycito.report.panels import MOST_COLORS, Panels, as_label, color

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_MOST_POINTS, _MOST_QUANTILES, _MOST_BINS, _FEWEST_IN_BIN = 3000, 300, 15, 30
_LABELS = {"quantile": "quantile residual", "pearson": "Pearson residual", "response": "observed - predicted"}
_GUIDE = {"mode": "lines", "line": {"color": "#555", "dash": "dash", "width": 1}, "hoverinfo": "skip"}


def residuals_figure(residuals: pd.DataFrame, predicted: np.ndarray) -> Figure:
    """`residuals` names its kind in its column index. `predicted` has the same shape."""
    from scipy.special import ndtri

    is_quantile, shown = residuals.columns.name == "quantile", min(residuals.shape[1], MOST_COLORS)
    label = _LABELS[residuals.columns.name]
    panels = Panels(2, 2, 340, (0.1, 0))
    panels.axes(0, {"title": "predicted", "zeroline": False}, {"title": label, "zerolinecolor": "#888"})
    panels.axes(1, {"title": "normal quantile"}, {"title": label})
    for k, name in enumerate(residuals.columns[:shown]):
        known = residuals.iloc[:, k].notna().to_numpy()
        order = np.argsort(predicted[known, k])
        x, y = predicted[known, k][order], residuals.iloc[:, k].to_numpy()[known][order]
        if not len(y):
            continue
        group = {"name": as_label(name), "legendgroup": str(k)}
        some = np.linspace(0, len(x) - 1, min(len(x), _MOST_POINTS // shown)).astype(int)
        panels.add(
            0, x=x[some], y=y[some], mode="markers", marker={"color": color(k, 0.35), "size": 5}, **group
        )
        if (count := min(_MOST_BINS, len(x) // _FEWEST_IN_BIN)) > 1:
            bins = np.array_split(np.column_stack([x, y]), count)
            middles, quartiles = (
                [np.median(own[:, 0]) for own in bins],
                [np.quantile(own[:, 1], [0.25, 0.5, 0.75]) for own in bins],
            )
            for heights in np.transpose(quartiles) if shown == 1 else ():
                panels.add(
                    0,
                    x=middles,
                    y=heights,
                    mode="lines",
                    line={"color": color(1), "width": 2},
                    hoverinfo="skip",
                )

        # Evenly spaced along the axis, which keeps the tails where a wrong likelihood shows.
        normal = ndtri((np.arange(len(y)) + 0.5) / len(y))
        ranks = np.unique(
            np.searchsorted(normal, np.linspace(normal[0], normal[-1], _MOST_QUANTILES)).clip(0, len(y) - 1)
        )
        marker = {"color": color(k), "size": 5}
        panels.add(
            1,
            x=normal[ranks],
            y=np.sort(y)[ranks],
            mode="markers",
            marker=marker,
            showlegend=shown > 1,
            **group,
        )
        ends = normal[[0, -1]]
        panels.add(1, x=ends, y=ends if is_quantile else y.mean() + y.std() * ends, **_GUIDE)
    notes = [
        "If the likelihood fits, these are standard normal at every prediction." * is_quantile,
        "Lines join the quartiles." * (shown == 1 and len(residuals) >= 2 * _FEWEST_IN_BIN),
        f"The first {shown} of {residuals.shape[1]:,} responses." * (shown < residuals.shape[1]),
    ]
    return panels.figure("Residuals of the training rows", notes)
