"""Residual checks: against the prediction, and against the normal distribution."""

import numpy as np
import pandas as pd
import scipy

from pycito.report.panels import MOST_COLORS, Figure, Panels, as_label, color, omitted

_MOST_POINTS, _MOST_QUANTILES, _MOST_BINS, _FEWEST_IN_BIN = 3000, 300, 15, 30
_LABELS = {"quantile": "quantile residual", "pearson": "Pearson residual", "response": "observed - predicted"}
_GUIDE = {"mode": "lines", "line": {"color": "#555", "dash": "dash", "width": 1}, "hoverinfo": "skip"}


def residuals_figure(residuals: pd.DataFrame, predicted: np.ndarray) -> Figure:
    """`residuals` names its kind in its column index. `predicted` has the same shape."""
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
        points = {"mode": "markers", "name": as_label(name), "legendgroup": str(k)}
        some = np.linspace(0, len(x) - 1, min(len(x), _MOST_POINTS // shown)).astype(int)
        panels.add(0, x=x[some], y=y[some], marker={"color": color(k, 0.35), "size": 5}, **points)
        if shown == 1 and (count := min(_MOST_BINS, len(x) // _FEWEST_IN_BIN)) > 1:
            middles = [np.median(part) for part in np.array_split(x, count)]
            quartiles = [np.quantile(part, [0.25, 0.5, 0.75]) for part in np.array_split(y, count)]
            for heights in np.transpose(quartiles):
                panels.add(0, x=middles, y=heights, **_GUIDE | {"line": {"color": color(1), "width": 2}})

        # Evenly spaced along the axis, which keeps the tails where a wrong likelihood shows.
        normal = scipy.special.ndtri((np.arange(len(y)) + 0.5) / len(y))
        spaced = np.linspace(normal[0], normal[-1], _MOST_QUANTILES)
        ranks = np.unique(np.searchsorted(normal, spaced).clip(0, len(y) - 1))
        marker = {"color": color(k), "size": 5}
        panels.add(1, x=normal[ranks], y=np.sort(y)[ranks], marker=marker, showlegend=shown > 1, **points)
        ends = normal[[0, -1]]
        panels.add(1, x=ends, y=ends if is_quantile else y.mean() + y.std() * ends, **_GUIDE)
    notes = [
        "If the likelihood fits, these are standard normal at every prediction." if is_quantile else "",
        "Lines join the quartiles." if shown == 1 and len(residuals) >= 2 * _FEWEST_IN_BIN else "",
        omitted(shown, residuals.shape[1], "responses"),
    ]
    return panels.figure("Residuals of the training rows", notes)
