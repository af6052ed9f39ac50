"""What the figures share: a grid of panels, colours, and labels that stay text."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from pycito.report.tables import shorten

if TYPE_CHECKING:
    from plotly.graph_objects import Figure
else:
    Figure = Any  # for annotations; plotly takes long to load, so that waits for the first figure

_COLORS = ("1f77b4", "e66e14", "00966e", "c8323c", "8c64be", "8c564b", "dc6ebe", "6e6e6e", "aaaa1e", "14b4c8")
MOST_COLORS = len(_COLORS)
_TOP, _BOTTOM = 90, 60  # pixels


def color(position: int, opacity: float = 1.0) -> str:
    red, green, blue = bytes.fromhex(_COLORS[position % MOST_COLORS])
    return f"rgba({red}, {green}, {blue}, {opacity})"


def as_label(text: object, width: int = 36) -> str:
    """plotly reads tags in labels, and a notebook typesets what stands between dollar signs."""
    return escape(shorten(text, width), quote=False).replace("$", "&#36;")


def label_axis(labels: Sequence[object], width: int = 36, most: int = 60) -> dict[str, Any]:
    """Ticks for labels at 0, 1, 2 and so on. A category axis would merge labels that were shortened alike."""
    shown = range(0, len(labels), math.ceil(len(labels) / most) or 1)
    text = [as_label(labels[at], width) for at in shown]
    return {"tickvals": list(shown), "ticktext": text, "zeroline": False}


def error_bars(estimate: Any, lower: Any, upper: Any, line_color: str) -> dict[str, Any] | None:
    if np.isnan(lower).all():
        return None
    return {"array": upper - estimate, "arrayminus": estimate - lower, "width": 0, "color": line_color}


def omitted(shown: int, total: int, noun: str, argument: str = "") -> str:
    """The note of a figure that has no room for all. `argument` of `plot` would choose others."""
    if shown < total and argument:
        return f"{shown:,} of {total:,} {noun}; choose with plot({argument}=...)."
    return f"The first {shown} of {total:,} {noun}." if shown < total else ""


def not_drawn(parts: Mapping[str, object]) -> str:
    """The note that names the `parts` of a network whose values are true."""
    names = " and ".join(name for name, is_there in parts.items() if is_there)
    return f"<br>Not drawn: {names}." if names else ""


class Panels:
    """A grid of panels that is laid out as plain dicts, which is much quicker than plotly's own subplots."""

    def __init__(
        self, count: int, most_columns: int, panel_height: int, gaps: tuple[float, int] = (0.03, 70)
    ) -> None:
        """`gaps` lie between columns, as a part of the width, and between rows, in pixels."""
        self.rows = math.ceil(max(count, 1) / most_columns)
        self.columns = math.ceil(max(count, 1) / self.rows)
        self._gaps, self._panel_height = gaps, panel_height
        self._height = self.rows * (panel_height + gaps[1]) - gaps[1]
        self._traces: list[dict[str, Any]] = []
        self._layout: dict[str, Any] = {}

    def is_leftmost(self, panel: int) -> bool:
        return panel % self.columns == 0

    def axes(self, panel: int, x: dict[str, Any], y: dict[str, Any]) -> None:
        row, column = divmod(panel, self.columns)
        width = (1 + self._gaps[0]) / self.columns
        top = self._height - row * (self._panel_height + self._gaps[1])
        across = [column * width, min(1, (column + 1) * width - self._gaps[0])]
        down = [(top - self._panel_height) / self._height, top / self._height]
        number, shared = _number(panel), {"exponentformat": "power", "minexponent": 5, "automargin": True}
        for letter, other, domain, axis in (("x", "y", across, x), ("y", "x", down, y)):
            title = {"text": axis.get("title"), "standoff": 6, "font": {"size": 13}}
            place = {"title": title, "domain": domain, "anchor": other + number}
            self._layout[f"{letter}axis{number}"] = shared | axis | place

    def add(self, panel: int, **trace: Any) -> None:
        axes = {"xaxis": f"x{_number(panel)}", "yaxis": f"y{_number(panel)}"}
        self._traces.append({"type": "scatter", "showlegend": False} | axes | trace)

    def figure(self, title: str, notes: Sequence[str] = (), **layout: Any) -> Figure:
        import plotly.graph_objects as go

        layout |= {
            "template": "plotly_white",
            "title": {"text": as_label(title, 120), "subtitle": {"text": " ".join(filter(None, notes))}},
            "height": self._height + _TOP + _BOTTOM,
            "margin": {"t": _TOP, "b": _BOTTOM, "r": 30},
        }
        layout["title"] |= {"y": 1, "yanchor": "top", "pad": {"t": 30}}
        return go.Figure(self._traces, self._layout | layout)


def _number(panel: int) -> str:
    return str(panel + 1) if panel else ""
