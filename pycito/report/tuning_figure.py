"""The candidates of a tuned fit: held-out loss against each setting."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from pycito.errors import ArgumentError
from pycito.fitting.fit import Fit
from pycito.report.panels import as_label
from pycito.training.member import BURNIN, FINISHED
from pycito.tuning.candidate import CANCELLED
from pycito.tuning.search import OUTCOMES

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_COLUMNS = 3
_MARKERS = {
    "best": {"color": "#e66e14", "symbol": "star", "size": 14},
    FINISHED: {"color": "#1f77b4", "size": 8},
    CANCELLED: {"color": "#888", "symbol": "circle-open", "size": 8},
    BURNIN: {"color": "#888", "symbol": "x", "size": 8},
}


def tuning_figure(fit: Fit) -> Figure:
    from plotly.subplots import make_subplots

    if fit.tuning is None:
        raise ArgumentError("This model was not tuned. Give a setting as tune(), such as lr=tune().")
    table = fit.tuning[np.isfinite(fit.tuning["test"])]
    kinds = table["status"].to_numpy(object, copy=True)
    kinds[table["test"].argmin()] = "best"
    settings = table.columns.drop(OUTCOMES, errors="ignore")
    rows = math.ceil(len(settings) / _COLUMNS)
    columns = math.ceil(len(settings) / rows)
    figure = make_subplots(
        rows, columns, shared_yaxes="all", horizontal_spacing=0.04, vertical_spacing=0.45 / rows
    )
    for k, name in enumerate(settings):
        values, panel = table[name], {"row": k // columns + 1, "col": k % columns + 1}
        if values.dtype.kind in "if":
            wide = values.min() > 0 and values.max() > 20 * values.min()
            figure.update_xaxes(
                type="log" if wide else "linear", dtick=1 if wide else None, exponentformat="power", **panel
            )
        else:
            order = sorted(values, key=lambda value: (np.size(value), str(value).zfill(20)))
            values = values.map(_label)
            figure.update_xaxes(
                type="category", categoryarray=list(dict.fromkeys(map(_label, order))), **panel
            )
        figure.update_xaxes(title=name, **panel)
        for kind, marker in _MARKERS.items():
            points = {"x": values[kinds == kind], "y": table["test"][kinds == kind], "mode": "markers"}
            figure.add_scatter(
                **points, marker=marker, name=kind, legendgroup=kind, showlegend=k == 0, **panel
            )
    wide = table["test"].min() > 0 and table["test"].max() > 20 * table["test"].min()
    figure.update_yaxes(type="log" if wide else "linear")
    figure.update_yaxes(title=f"held-out loss ({as_label(fit.family.name)})", col=1)
    diverged = len(fit.tuning) - len(table)
    note = f"The baseline is {fit.baseloss:.4g}." + f" Left out: {diverged} that diverged." * bool(diverged)
    title = {"text": f"{len(fit.tuning)} candidates", "subtitle": {"text": note}}
    return figure.update_layout(template="plotly_white", title=title, height=150 + 300 * rows)


def _label(value: Any) -> str:
    is_even = isinstance(value, tuple) and len(set(value)) == 1
    return as_label(f"{value[0]} x {len(value)}" if is_even else value, 200)
