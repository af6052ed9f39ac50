"""ALE and partial dependence: a panel per variable, on a shared y range."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pycito.report.panels import MOST_COLORS, Panels, as_label, color, error_bars, label_axis, omitted

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_MOST_PANELS, _MOST_SURFACES_OF_PAIR, _MOST_RIBBONS = 24, 4, 4
_MOST_POINTS, _MOST_LEVELS, _MOST_ICE_CURVES = 200, 30, 60
_FEW_VALUES = 4  # which are the ticks of their axis, so that years get no halves


def curves_figure(
    title: str,
    table: pd.DataFrame,
    rugs: dict[str, Any],
    pairs: dict[str, tuple[str, ...]],
    ice: pd.DataFrame | None,
) -> Figure:
    variables, responses = table["variable"].unique(), table["response"].unique()
    shown = list(responses[: _MOST_SURFACES_OF_PAIR if set(variables) <= set(pairs) else MOST_COLORS])
    slots = [
        (name, own)
        for name in variables[:_MOST_PANELS]
        for own in ([[response] for response in shown[:_MOST_SURFACES_OF_PAIR]] if name in pairs else [shown])
    ]
    roomy = len(slots) <= 3 or bool(pairs)
    panels = Panels(len(slots), 2 if pairs else 4, 320 if roomy else 170, (0.1 if pairs else 0.03, 80))
    drawn = table[table["variable"].isin(variables[:_MOST_PANELS]) & table["response"].isin(shown)]
    if ice is not None:
        kept = ice["row"].unique()
        kept = kept[_spaced(len(kept), _MOST_ICE_CURVES // len(shown))]
        ice = ice[
            ice["row"].isin(kept)
            & ice["variable"].isin(drawn["variable"].unique())
            & ice["response"].isin(shown)
        ]
    y_range = _shared_range(drawn[~drawn["variable"].isin(pairs)], ice)
    for panel, (name, own) in enumerate(slots):
        part = drawn[(drawn["variable"] == name) & drawn["response"].isin(own)]
        if name in pairs:
            _surface(panels, panel, part, pairs[name], rugs, labelled=len(responses) > 1)
        else:
            individual = None if ice is None else ice[ice["variable"] == name]
            _curves(panels, panel, part, rugs.get(name), individual, y_range)
    notes = [
        "With 95% confidence intervals."
        * bool(table["se"].notna().any() and not pairs and len(shown) <= _MOST_RIBBONS),
        omitted(min(len(variables), _MOST_PANELS), len(variables), "variables", "variable"),
        omitted(len(shown), len(responses), "responses", "response"),
    ]
    return panels.figure(title, notes, coloraxis={"colorscale": "RdBu_r", "cmid": 0})


def _spaced(length: int, most: int) -> np.ndarray:
    return np.linspace(0, length - 1, min(length, most)).round().astype(int)


def _shared_range(table: pd.DataFrame, ice: pd.DataFrame | None) -> list[float]:
    columns = ["estimate", "lower", "upper"] if table["response"].nunique() <= _MOST_RIBBONS else ["estimate"]
    values = np.append(table[columns].to_numpy(float), [] if ice is None else ice["estimate"].to_numpy(float))
    values = values[np.isfinite(values)]
    low, high = (values.min(), values.max()) if len(values) else (0, 0)
    margin = 0.05 * (high - low or abs(high) or 1)
    return [low - 2 * margin, high + margin]


def _on_axis(values: Any) -> np.ndarray:
    """plotly has no axis for durations, so those are drawn in days."""
    x = pd.Index(np.asarray(values)).infer_objects()
    return np.asarray(x / pd.Timedelta(days=1) if isinstance(x, pd.TimedeltaIndex) else x)


def _curves(
    panels: Panels, panel: int, table: pd.DataFrame, rug: Any, ice: pd.DataFrame | None, y_range: list[float]
) -> None:
    """A variable without a rug has levels."""
    responses, x_axis = (
        table["response"].unique(),
        {"title": as_label(table["variable"].iloc[0], 28), "zeroline": False},
    )
    labels = table["x"][table["response"] == responses[0]].to_numpy()
    points = _spaced(len(labels), _MOST_POINTS if rug is not None else _MOST_LEVELS)
    if rug is None:
        x_axis |= label_axis(labels[points], 10, 12) | {"range": [-0.5, len(points) - 0.5]}
        x_axis["title"] = f"{x_axis['title']}" + f" ({len(points)} of {len(labels):,} levels)" * (
            len(points) < len(labels)
        )
    elif len(rug) <= _FEW_VALUES:
        x_axis["tickvals"] = _on_axis(rug)
    leftmost = panels.is_leftmost(panel)
    y_title = as_label(responses[0], 24) if leftmost and len(responses) == 1 else None
    y_axis = {"range": y_range, "title": y_title, "showticklabels": leftmost, "zeroline": False}
    panels.axes(panel, x_axis, y_axis)

    for k, response in enumerate(responses):
        part = table[table["response"] == response].iloc[points]
        estimate, lower, upper = part[["estimate", "lower", "upper"]].to_numpy(float).T
        shift = 0.6 * ((k + 0.5) / len(responses) - 0.5)
        x = np.arange(len(points)) + shift if rug is None else _on_axis(part["x"])
        faint = {"mode": "lines", "hoverinfo": "skip", "legendgroup": str(k)}
        if ice is not None and len(own := ice[ice["response"] == response]):
            grid = own["x"].unique()
            columns = points if rug is None else _spaced(len(grid), _MOST_POINTS)
            heights = own["estimate"].to_numpy().reshape(-1, len(grid))[:, columns]
            along = x if rug is None else _on_axis(grid[columns])
            gapped = {
                "x": np.tile(np.append(along, along[-1:]), len(heights)),
                "y": np.insert(heights, len(along), np.nan, 1).ravel(),
            }
            panels.add(panel, **gapped, **faint, line={"color": color(k, 0.2), "width": 1})
        bars = error_bars(estimate, lower, upper, color(k)) if len(responses) <= _MOST_RIBBONS else None
        if rug is None or len(x) == 1:
            text = [as_label(label) for label in part["x"]]
            shape = {"mode": "markers", "error_y": bars, "text": text, "hoverinfo": "y+text+name"}
        else:
            shape = {"mode": "lines", "line": {"width": 2.5}}
            if bars:
                outline = {"x": np.concatenate([x, x[::-1]]), "y": np.concatenate([lower, upper[::-1]])}
                panels.add(
                    panel, **outline, **faint, fill="toself", fillcolor=color(k, 0.2), line={"width": 0}
                )
        legend = {
            "name": as_label(response),
            "legendgroup": str(k),
            "showlegend": panel == 0 and len(responses) > 1,
        }
        panels.add(panel, x=x, y=estimate, marker={"color": color(k), "size": 7}, **shape, **legend)
    if rug is not None:
        marker = {"symbol": "line-ns-open", "color": "rgba(0, 0, 0, 0.35)", "size": 12}
        panels.add(
            panel,
            x=_on_axis(rug),
            y=np.full(len(rug), y_range[0]),
            mode="markers",
            marker=marker,
            hoverinfo="skip",
        )


def _surface(
    panels: Panels,
    panel: int,
    table: pd.DataFrame,
    pair: tuple[str, ...],
    rugs: dict[str, Any],
    labelled: bool,
) -> None:
    axes, places = [], []
    for name, column in zip(pair, ("x", "x2"), strict=True):
        values = table[column].unique()
        axes.append(
            {"title": as_label(name), "zeroline": False}
            | ({} if name in rugs else label_axis(values, 14, 12))
        )
        places.append(_on_axis(values) if name in rugs else np.arange(len(values)))
    axes[0]["title"] = f"{axes[0]['title']}" + f" (for {as_label(table['response'].iloc[0])})" * labelled
    panels.axes(panel, *axes)
    heights = table["estimate"].to_numpy().reshape(len(places[0]), -1).T
    zsmooth = "best" if set(pair) <= set(rugs) else False
    panels.add(
        panel,
        type="heatmap",
        zsmooth=zsmooth,
        x=places[0],
        y=places[1],
        z=heights,
        coloraxis="coloraxis",
        name="",
    )
