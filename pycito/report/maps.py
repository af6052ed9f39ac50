"""Gradient maps as a result, and their figure."""

import math
from typing import Any

import numpy as np
import pandas as pd

from pycito.explain.gradient_maps import TOLERANCE, Maps
from pycito.report.panels import Figure, Panels, as_label, color, omitted
from pycito.report.results import Result

_MOST_DRAWN, _MOST_LISTED, _MOST_CHANNELS = 12, 20, 10
_MOST_PIXELS, _MOST_POINTS = 256, 2000  # along an axis; more are drawn as means of blocks
_DIVERGING = [[0, color(1)], [0.5, "rgb(250, 250, 250)"], [1, color(0)]]
_SATURATED = 0.995  # the quantile of the absolute values that gets the full colour


class GradientMaps(Result):
    """One map per sample in ``values``, and a table of the predictions that they explain."""

    def __init__(self, title: str, labels: pd.DataFrame, maps: Maps) -> None:
        sums = maps.values.reshape(len(labels), -1).sum(1, dtype=float)
        table = labels.assign(prediction=maps.predictions, at_baseline=maps.at_baseline, map_sum=sums)
        notes = [f"... and {len(table) - _MOST_LISTED:,} more rows"] if len(table) > _MOST_LISTED else []
        notes.append("A map sums to the prediction minus that at the baseline. The maps are in .values.")
        if missed := int((~maps.settled).sum()):
            notes.append(f"{missed} of them miss that by more than {TOLERANCE:.0%}. Try type='link'.")
        super().__init__(title, table, notes)
        self._maps = tuple(maps)  # plain, for pickles

    @property
    def values(self) -> np.ndarray:
        """What each value adds to the prediction, shaped (sample, channel, *spatial)."""
        return Maps(*self._maps).values.copy()

    @property
    def _shown(self) -> pd.DataFrame:
        return self._table.head(_MOST_LISTED)

    def plot(self) -> Figure:  # type: ignore[override]
        """Each sample beside its map, which is summed over channels, and for a volume over its depth."""
        table, maps = self._table.head(_MOST_DRAWN), Maps(*self._maps)
        n_axes, photos = maps.values.ndim - 2, []
        columns, height, gap = (2, 110, 0.1) if n_axes == 1 else (4, 150, 0.06)
        panels = Panels(columns * math.ceil(2 * len(table) / columns), columns, height, (gap, 60))
        for k, row in enumerate(table.itertuples(index=False)):
            prediction = f"{as_label(row.response, 14)}: {row.prediction:.3g}"
            titles = f"Sample {as_label(row.sample, 20)}", prediction
            drawn = panels, 2 * k, maps.samples[k], maps.values[k].sum(0), titles
            if n_axes == 1:
                _draw_spectrum(*drawn)
            else:
                photos += _draw_image(*drawn)
        notes = [
            "Blue raises the prediction and orange lowers it. Each map has its own scale.<br>",
            "Volumes are seen along their first axis." if n_axes == 3 else "",
            omitted(len(table), len(self._table), "samples"),
        ]
        return panels.figure(self.title, notes).add_traces(photos)


def _draw_spectrum(
    panels: Panels, panel: int, sample: np.ndarray, values: np.ndarray, titles: tuple[str, str]
) -> None:
    x, values = _coarse(np.arange(len(values)), _MOST_POINTS), _coarse(values, _MOST_POINTS)
    for channel in sample[:_MOST_CHANNELS]:
        panels.add(panel, x=x, y=_coarse(channel, _MOST_POINTS), line={"color": "#555", "width": 1})
    for side, part in enumerate([values.clip(min=0), values.clip(max=0)]):
        line = {"width": 0, "shape": "hvh"}
        panels.add(panel + 1, x=x, y=part, mode="lines", line=line, fill="tozeroy", fillcolor=color(side))
    for k, title in enumerate(titles):
        panels.axes(panel + k, {"title": title}, {})


def _draw_image(
    panels: Panels, panel: int, sample: np.ndarray, values: np.ndarray, titles: tuple[str, str]
) -> list[dict[str, Any]]:
    """A colour photo is handed back, as it takes none of the settings that panels give their traces."""
    photos = []
    if values.ndim == 3:
        sample, values = sample.mean(1), values.sum(0)
    heatmap: dict[str, Any] = {"type": "heatmap", "showscale": False}
    if len(sample) == 3:
        rgb = np.dstack([_coarse(channel, _MOST_PIXELS) for channel in sample])
        rgb = (255 * (rgb - rgb.min()) / (np.ptp(rgb) or 1)).astype(np.uint8)
        photos.append({"type": "image", "z": rgb, "xaxis": f"x{panel + 1}", "yaxis": f"y{panel + 1}"})
    else:
        panels.add(panel, **heatmap, z=_coarse(sample.mean(0), _MOST_PIXELS), colorscale="gray")
    values = _coarse(values, _MOST_PIXELS)
    limit = float(np.quantile(np.abs(values), _SATURATED) or np.abs(values).max() or 1)
    panels.add(panel + 1, **heatmap, z=values, zmin=-limit, zmax=limit, colorscale=_DIVERGING)
    bare = {"showticklabels": False, "showgrid": False, "zeroline": False, "constrain": "domain"}
    for k, title in enumerate(titles, panel):
        square = {"autorange": "reversed", "scaleanchor": f"x{k + 1}"}
        panels.axes(k, bare | {"title": title}, bare | square)
    return photos


def _coarse(values: np.ndarray, most: int) -> np.ndarray:
    step = math.ceil(max(values.shape) / most)
    for axis, size in enumerate(values.shape):
        starts = np.arange(0, size, step)
        values = np.add.reduceat(values, starts, axis).swapaxes(axis, -1) / np.diff(starts, append=size)
        values = values.swapaxes(axis, -1)
    return values
