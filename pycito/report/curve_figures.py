"""ALE and partial dependence: a panel per variable, on a y range for each unit of the responses."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from pycito.explain.curves.curve import Tiles
from pycito.report.panels import MOST_COLORS, Figure, Panels, as_label, color, error_bars, label_axis, omitted

_MOST_PANELS, _MOST_SURFACES_OF_PAIR, _MOST_RIBBONS = 24, 4, 4
_MOST_POINTS, _MOST_LEVELS, _MOST_ICE_CURVES = 200, 30, 60
_NO_ROWS = "#d4d4d4"  # white is the colour of 0
_FEW_VALUES = 4  # which are the ticks of their axis, so that years get no halves


def curves_figure(
    title: str,
    table: pd.DataFrame,
    rugs: dict[str, Any],
    pairs: dict[str, Tiles],
    units: dict[str, str],
    ice: pd.DataFrame | None,
) -> Figure:
    """Responses with the same `units` form a band: rows of panels with one y range and one colour scale."""
    variables, responses = table["variable"].unique(), table["response"].unique()
    names = variables[:_MOST_PANELS]
    bands = _bands(responses, units, names, pairs)
    slots = [_slots(names, band, pairs) for band in bands]
    longest = max(map(len, slots), default=1)
    rows = math.ceil(longest / (2 if pairs else 4))
    columns = math.ceil(longest / rows)
    if longest == 1 and not pairs:  # side by side
        columns = min(3, len(bands)) or 1
    band_size = 1 if longest == 1 else rows * columns
    roomy = band_size * len(bands) <= 3 or bool(pairs)
    gap = 0.1 if pairs or longest == 1 else 0.03
    panels = Panels(band_size * len(bands), columns, 320 if roomy else 170, (gap, 80))

    shown, colorbars = [response for band in bands for response in band], {}
    drawn = table[table["variable"].isin(names) & table["response"].isin(shown)]
    for k, band in enumerate(bands):
        of_band, coloraxis = drawn[drawn["response"].isin(band)], f"coloraxis{k + 1 if k else ''}"
        individual = None if ice is None else _some_rows(ice, names, band)
        y_axis = {
            "range": _shared_range(of_band[~of_band["variable"].isin(pairs)], individual),
            "title": as_label(band[0] if len(band) == 1 else units[band[0]], 24),
        }
        colors = {response: shown.index(response) for response in band}
        first_curves = next((name for name in names if name not in pairs), None)
        for at, (name, of_panel) in enumerate(slots[k]):
            panel = k * band_size + at
            part = of_band[(of_band["variable"] == name) & of_band["response"].isin(of_panel)]
            if name in pairs:
                _surface(panels, panel, part, pairs[name], rugs, coloraxis, labelled=len(responses) > 1)
                continue
            labelled = at == 0 or bool(pairs) or panels.is_leftmost(panel)
            axis = y_axis if labelled else y_axis | {"title": None, "showticklabels": False}
            of_rows = None if individual is None else individual[individual["variable"] == name]
            legend = name == first_curves and len(band) > 1
            _curves(panels, panel, part, rugs.get(name), of_rows, axis, colors, legend)
        place = {"len": 1 / len(bands), "y": 1 - (k + 0.5) / len(bands)}
        colorbars[coloraxis] = {"colorscale": "RdBu_r", "cmid": 0, "colorbar": place}
    has_errors = table["se"].notna().any()
    has_ribbons = has_errors and any(len(band) <= _MOST_RIBBONS for band in bands)
    has_blanks = any(not pairs[name].filled.all() for name in names if name in pairs)
    notes = [
        "With 95% confidence intervals." if has_ribbons and not pairs else "",
        f"Intervals are drawn for up to {_MOST_RIBBONS} responses." if has_errors and not has_ribbons else "",
        "A pair's colour is what it adds to its two curves." if pairs else "",
        "Grey cells hold no rows." if has_blanks else "",
        omitted(len(names), len(variables), "variables", "variable"),
        omitted(len(shown), len(responses), "responses", "response"),
    ]
    above = {"orientation": "h", "y": 1, "yanchor": "bottom", "x": 1, "xanchor": "right"}
    figure = panels.figure(title, notes, legend=above if pairs else {}, **colorbars)
    return figure.update_layout(plot_bgcolor=_NO_ROWS) if has_blanks else figure


def _bands(responses: Any, units: dict[str, str], names: Any, pairs: Collection[str]) -> list[list[str]]:
    """The responses that there is room for."""
    bands: dict[str, list[str]] = {}
    for response in responses[: _MOST_SURFACES_OF_PAIR if set(names) <= set(pairs) else MOST_COLORS]:
        bands.setdefault(units[response], []).append(response)
    return list(bands.values())[: 2 * _MOST_PANELS // max(1, len(names))]


def _slots(names: Any, band: list[str], pairs: Collection[str]) -> list[tuple[str, list[str]]]:
    """Each panel's variable and responses."""
    one_by_one = [[response] for response in band[:_MOST_SURFACES_OF_PAIR]]
    return [(name, responses) for name in names for responses in (one_by_one if name in pairs else [band])]


def _some_rows(ice: pd.DataFrame, names: Any, band: list[str]) -> pd.DataFrame:
    kept = ice["row"].unique()
    kept = kept[_spaced(len(kept), _MOST_ICE_CURVES // len(band))]
    return ice[ice["row"].isin(kept) & ice["variable"].isin(names) & ice["response"].isin(band)]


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
    panels: Panels,
    panel: int,
    table: pd.DataFrame,
    rug: Any,
    ice: pd.DataFrame | None,
    y_axis: dict[str, Any],
    colors: dict[str, int],
    legend: bool,
) -> None:
    """A variable without a rug has levels."""
    responses = table["response"].unique()
    x_axis: dict[str, Any] = {"title": as_label(table["variable"].iloc[0], 28), "zeroline": False}
    labels = table["x"][table["response"] == responses[0]].to_numpy()
    points = _spaced(len(labels), _MOST_POINTS if rug is not None else _MOST_LEVELS)
    if rug is None:
        x_axis |= label_axis(labels[points], 10, 12) | {"range": [-0.5, len(points) - 0.5]}
        x_axis["title"] += f" ({len(points)} of {len(labels):,} levels)" if len(points) < len(labels) else ""
    elif len(rug) <= _FEW_VALUES:
        x_axis["tickvals"] = _on_axis(rug)
    panels.axes(panel, x_axis, y_axis | {"zeroline": False})

    for at, response in enumerate(responses):
        part, k = table[table["response"] == response].iloc[points], colors[response]
        estimate, lower, upper = part[["estimate", "lower", "upper"]].to_numpy(float).T
        shift = 0.6 * ((at + 0.5) / len(responses) - 0.5)
        x = np.arange(len(points)) + shift if rug is None else _on_axis(part["x"])
        faint = {"mode": "lines", "hoverinfo": "skip", "legendgroup": str(k)}
        if ice is not None and len(of_rows := ice[ice["response"] == response]):
            grid = of_rows["x"].unique()
            columns = points if rug is None else _spaced(len(grid), _MOST_POINTS)
            heights = of_rows["estimate"].to_numpy().reshape(-1, len(grid))[:, columns]
            along = x if rug is None else _on_axis(grid[columns])
            all_x = np.tile(np.append(along, along[-1:]), len(heights))
            all_y = np.insert(heights, len(along), np.nan, 1).ravel()  # a gap after each curve
            panels.add(panel, x=all_x, y=all_y, **faint, line={"color": color(k, 0.2), "width": 1})
        bars = error_bars(estimate, lower, upper, color(k)) if len(responses) <= _MOST_RIBBONS else None
        if rug is None or len(x) == 1:
            text = [as_label(label) for label in part["x"]]
            shape = {"mode": "markers", "error_y": bars, "text": text, "hoverinfo": "y+text+name"}
        else:
            shape = {"mode": "lines", "line": {"width": 2.5}}
            if bars:
                outline = {"x": np.concatenate([x, x[::-1]]), "y": np.concatenate([lower, upper[::-1]])}
                panels.add(panel, **outline, **faint, fill="toself", fillcolor=color(k, 0.2), line_width=0)
        entry = {"name": as_label(response), "legendgroup": str(k), "showlegend": legend}
        panels.add(panel, x=x, y=estimate, marker={"color": color(k), "size": 7}, **shape, **entry)
    if rug is not None:
        marker = {"symbol": "line-ns-open", "color": "rgba(0, 0, 0, 0.35)", "size": 12}
        bottom = np.full(len(rug), y_axis["range"][0])
        panels.add(panel, x=_on_axis(rug), y=bottom, mode="markers", marker=marker, hoverinfo="skip")


def _surface(
    panels: Panels, panel: int, table: pd.DataFrame, tiles: Tiles, rugs: Any, coloraxis: str, labelled: bool
) -> None:
    axes: list[dict[str, Any]] = []
    for name, column, edges in zip(tiles.names, ("x", "x2"), tiles.edges, strict=True):
        values = table[column].unique()
        ticks = {"tickvals": _on_axis(values)} if len(edges) > len(values) <= _FEW_VALUES else {}
        ticks = ticks if name in rugs else label_axis(values, 14, 12)
        axes.append({"title": as_label(name), "zeroline": False} | ticks)
    axes[0]["title"] += f" (for {as_label(table['response'].iloc[0])})" if labelled else ""
    panels.axes(panel, *axes)
    x, y = map(_on_axis, tiles.edges)
    z = tiles.heights(table["estimate"].to_numpy().reshape(table["x"].nunique(), -1)).T
    panels.add(panel, type="heatmap", x=x, y=y, z=z, coloraxis=coloraxis, name="", hoverongaps=False)
