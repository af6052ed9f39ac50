"""Gradient maps as a result, and their figure."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pycito.explain.gradient_maps import TOLERANCE, Maps
from pycito.report.panels import Panels, as_label, color
from pycito.report.results import Result

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_MOST_DRAWN, _MOST_LISTED, _MOST_CHANNELS = 12, 20, 10
_MOST_PIXELS, _MOST_POINTS = 256, 2000  # along an axis; more are drawn as means of blocks
_DIVERGING = [[0, color(1)], [0.5, "rgb(250, 250, 250)"], [1, color(0)]]
_SATURATED = 0.995  # the quantile of the absolute values that gets the full colour


class GradientMaps(Result):
    """One map per sample in ``values``, and a table of the predictions that they explain."""

    def __init__(self, title: str, labels: pd.DataFrame, maps: Maps) -> None:
        sums = maps.values.reshape(len(labels), -1).sum(1, dtype=float)
        table = labels.assign(prediction=maps.predictions, at_baseline=maps.at_baseline, map_sum=sums)
        missed = int((~maps.settled).sum())
        notes = [
            *[f"... and {len(table) - _MOST_LISTED:,} more rows"] * (len(table) > _MOST_LISTED),
            "A map sums to the prediction minus that at the baseline. The maps are in .values.",
            *[f"{missed} of them miss that by more than {TOLERANCE:.0%}. Try type='link'."] * bool(missed),
        ]
        super().__init__(title, table, notes)
        self._maps = maps

    @property
    def values(self) -> np.ndarray:
        """What each value adds to the prediction, shaped (sample, channel, *spatial)."""
        return self._maps.values.copy()

    @property
    def _shown(self) -> pd.DataFrame:
        return self._table.head(_MOST_LISTED)

    def plot(self) -> Figure:  # type: ignore[override]
        """Each sample beside its map, which is summed over channels, and for a volume over its depth."""
        table, maps = self._table.head(_MOST_DRAWN), self._maps
        n_axes, photos = maps.values.ndim - 2, []
        columns, height, gap = (2, 110, 0.1) if n_axes == 1 else (4, 150, 0.06)
        panels = Panels(columns * math.ceil(2 * len(table) / columns), columns, height, (gap, 60))
        for k, row in enumerate(table.itertuples(index=False)):
            titles = (
                f"Sample {as_label(row.sample, 20)}",
                f"{as_label(row.response, 14)}: {row.prediction:.3g}",
            )
            drawn = panels, 2 * k, maps.samples[k], maps.values[k].sum(0), titles
            if n_axes == 1:
                _draw_spectrum(*drawn)
            else:
                photos += _draw_image(*drawn)
        notes = [
            "Blue raises the prediction and orange lowers it. Each map has its own scale.<br>",
            "Volumes are seen along their first axis." * (n_axes == 3),
            f"The first {len(table)} of {len(self._table):,} samples." * (len(table) < len(self._table)),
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
        rgb = 255 * (rgb - rgb.min()) / (np.ptp(rgb) or 1)
        photos.append(
            {"type": "image", "z": rgb.astype(np.uint8), "xaxis": f"x{panel + 1}", "yaxis": f"y{panel + 1}"}
        )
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
