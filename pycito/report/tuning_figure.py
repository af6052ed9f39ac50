"""The candidates of a tuned fit: held-out loss against each setting."""

from typing import Any

import numpy as np

from pycito.errors import ArgumentError
from pycito.fitting.fit import Fit
from pycito.report.panels import Figure, Panels, as_label
from pycito.training.member import BURNIN, FINISHED
from pycito.tuning.candidate import CANCELLED
from pycito.tuning.search import OUTCOMES

_MARKERS = {
    "best": {"color": "#e66e14", "symbol": "star", "size": 14},
    FINISHED: {"color": "#1f77b4", "size": 8},
    CANCELLED: {"color": "#888", "symbol": "circle-open", "size": 8},
    BURNIN: {"color": "#888", "symbol": "x", "size": 8},
}


def tuning_figure(fit: Fit) -> Figure:
    if fit.tuning is None:
        raise ArgumentError("This model was not tuned. Give a setting as tune(), such as lr=tune().")
    table = fit.tuning[np.isfinite(fit.tuning["test"])]
    kinds = table["status"].to_numpy(object, copy=True)
    kinds[table["test"].argmin()] = "best"
    settings = table.columns.drop(OUTCOMES, errors="ignore")
    panels, losses = Panels(len(settings), 3, 260, (0.04, 90)), table["test"]
    y_axis = {"type": _axis_type(losses), "title": f"held-out loss ({as_label(fit.family.name)})"}
    for panel, name in enumerate(settings):
        values = table[name]
        x_axis: dict[str, Any]
        if values.dtype.kind in "if":
            x_axis = {"type": "log", "dtick": 1} if _axis_type(values) == "log" else {"type": "linear"}
        else:
            order = sorted(values, key=lambda value: (np.size(value), str(value).zfill(20)))
            x_axis = {"type": "category", "categoryarray": list(dict.fromkeys(map(_label, order)))}
            values = values.map(_label)
        bare = {} if panels.is_leftmost(panel) else {"title": None, "showticklabels": False}
        panels.axes(panel, x_axis | {"title": name}, y_axis | bare | {"matches": "y" if panel else None})
        for kind, marker in _MARKERS.items():
            points = {"x": values[kinds == kind], "y": losses[kinds == kind], "mode": "markers"}
            panels.add(panel, **points, marker=marker, name=kind, legendgroup=kind, showlegend=panel == 0)
    diverged = len(fit.tuning) - len(table)
    notes = [f"The baseline is {fit.baseloss:.4g}."]
    notes += [f"Left out: {diverged} that diverged."] if diverged else []
    return panels.figure(f"{len(fit.tuning)} candidates", notes)


def _axis_type(values: Any) -> str:
    return "log" if values.min() > 0 and values.max() > 20 * values.min() else "linear"


def _label(value: Any) -> str:
    is_even = isinstance(value, tuple) and len(set(value)) == 1
    return as_label(f"{value[0]} x {len(value)}" if is_even else value, 200)
