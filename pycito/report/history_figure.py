"""The losses and metrics by epoch, as a figure."""

from typing import Any

import numpy as np
import pandas as pd

from pycito.fitting.fit import Fit
from pycito.report.history import history_table
from pycito.report.panels import Figure, as_label, color
from pycito.training.member import DIVERGED, LOSS_COLUMNS
from pycito.training.metrics import objective_columns

_CURVES = ("training", "validation")
_MOST_SINGLE_CURVES = 10


def history_figure(fit: Fit) -> Figure:
    """A few members are drawn one by one, and many as a band, so the figure stays small and readable."""
    from plotly.subplots import make_subplots

    diverged = fit.with_status(DIVERGED)
    history = history_table(fit).query("member not in @diverged").replace(np.inf, np.nan)
    members = len(fit.members) - len(diverged)
    further = [name for name in fit.recorded.names[len(LOSS_COLUMNS) :] if history[name].notna().any()]
    steady = [name for name in objective_columns(fit.family)[1] if history[name].nunique() == 1]
    further = [name for name in further if name not in steady]
    heights = [2, *(1 for _ in further)]
    spacing = 0.12 / len(heights)
    figure = make_subplots(len(heights), shared_xaxes=True, row_heights=heights, vertical_spacing=spacing)
    drawn = [np.array([fit.baseloss])]
    for k, column in enumerate(("train_l", "valid_l")):
        drawn += _draw(figure, history, column, members, k, 1)
    for row, name in enumerate(further, 2):
        _draw(figure, history, name, members, int(fit.has_validation), row)
        figure.update_yaxes(title=as_label(name), row=row)

    ends = [1, max(2, *(len(member.history) for member in fit.members))]
    dashed = {"mode": "lines", "line": {"color": "#555", "dash": "dash", "width": 1.5}}
    figure.add_scatter(x=ends, y=[fit.baseloss] * 2, name="baseline", hoverinfo="y+name", **dashed)
    values = np.concatenate(drawn)
    logarithmic = values.min() > 0 and values.max() > 10 * values.min()
    to_axis = np.log10 if logarithmic else np.asarray
    origin = "intercept only" if fit.options.steps.baseloss is None else "given"
    label = f"baseline ({origin}): {fit.baseloss:.4g}"
    above = {"yanchor": "bottom", "showarrow": False}
    figure.add_annotation(above, x=ends[1], y=float(to_axis(fit.baseloss)), text=label, xanchor="right")
    if fit.has_validation and fit.used and not history.empty:
        best = np.median([fit.members[k].best_epoch for k in fit.used])
        figure.add_vline(best, line={"color": "#999", "dash": "dot", "width": 1})
        figure.add_annotation(above, x=best, y=1, yref="paper", text="best epoch")
    low, high = to_axis([values.min(), values.max()])
    margin = 0.08 * (high - low or 1)
    figure.update_xaxes(tickformat="d", dtick=1 if ends[1] < 10 else None)
    figure.update_xaxes(title="epoch", row=1 + len(further))
    return figure.update_layout(
        height=450 + 150 * len(further) if further else None,
        template="plotly_white",
        title={"text": "Loss by epoch", "subtitle": {"text": _subtitle(members, len(diverged))}},
        yaxis={
            "title": f"loss ({as_label(fit.family.name)})",
            "type": "log" if logarithmic else "linear",
            "range": [low - margin, high + margin],
            "tickvals": _log_ticks(low, high) if logarithmic else None,
        },
        hovermode="x unified",
    )


def _draw(figure: Figure, history: pd.DataFrame, column: str, members: int, k: int, row: int) -> list[Any]:
    """Draw one column as the curve `k` of `_CURVES`, and return the values that the axis should cover."""
    curves = history.pivot(index="epoch", columns="member", values=column).dropna(how="all")
    if curves.empty:
        return []
    curves = curves.ffill()  # a member that stopped keeps its last loss, so the median does not jump
    epochs, middle = curves.index.to_numpy(), curves.median(axis=1).to_numpy()
    place = {"name": _CURVES[k], "legendgroup": _CURVES[k], "row": row, "col": 1}
    faint = {"showlegend": False, "hoverinfo": "skip", "mode": "lines", **place}
    spread = curves.to_numpy().T
    if members > _MOST_SINGLE_CURVES:
        low, high = spread = np.nanquantile(spread, [0.1, 0.9], axis=0)
        outline = {"x": np.r_[epochs, epochs[::-1]], "y": np.r_[low, high[::-1]], "line_width": 0}
        figure.add_scatter(**outline, **faint, fill="toself", fillcolor=color(k, 0.2))
    elif members > 1:
        for curve in spread:
            figure.add_scatter(x=epochs, y=curve, line={"color": color(k, 0.3), "width": 1}, **faint)
    mode, line = "lines" if len(epochs) > 1 else "markers", {"color": color(k), "width": 2.5}
    figure.add_scatter(x=epochs, y=middle, mode=mode, line=line, showlegend=row == 1, **place)
    return [middle, np.nanquantile(spread, [0, 0.95])]


def _log_ticks(low: float, high: float) -> np.ndarray:
    """plotly's own would label the ticks between powers of ten with one digit."""
    return np.outer(10 ** np.arange(np.floor(low), high + 1), [1, 2, 5] if high - low < 4 else [1]).ravel()


def _subtitle(members: int, diverged: int) -> str:
    as_band = members > _MOST_SINGLE_CURVES
    spread = "a band from the 10th to the 90th percentile" if as_band else "each as a thin line"
    median = f"Median of {members} members, with {spread}." if members > 1 else ""
    return f"{median} Left out: {diverged} diverged.".lstrip() if diverged else median
