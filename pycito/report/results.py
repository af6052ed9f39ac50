"""What explanations return: a table that can be read, printed and drawn.

Users pickle these, so their state holds no other class of pycito, and their attributes keep their names.
"""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pycito.checks import suggest
from pycito.errors import ArgumentError
from pycito.explain.curves.curve import Tiles
from pycito.explain.effects.query import EffectQuery
from pycito.report.curve_figures import curves_figure
from pycito.report.estimate_figures import estimates_figure
from pycito.report.panels import Figure
from pycito.report.tables import MARKS, WIDTH, as_html, as_text, html_notes


class Result:
    """A table with a title. Every frame that it hands out is a copy."""

    def __init__(self, title: str, table: pd.DataFrame, notes: Sequence[str] = ()) -> None:
        self.title, self._table, self.notes = title, table, tuple(notes)

    def to_frame(self) -> pd.DataFrame:
        """The whole table. Its columns of uncertainty are NaN without a bootstrap."""
        return self._table.copy()

    def plot(self, variable: Any = None, response: Any = None) -> Figure:
        """A plotly figure, of all variables and responses or only of those named."""
        table = self._table
        for column, given in (("variable", variable), ("response", response)):
            if given is not None:
                table = _having(table, column, given)
        return self._figure(table)

    def _figure(self, table: pd.DataFrame) -> Figure:
        return estimates_figure(self.title, table)

    @property
    def _shown(self) -> pd.DataFrame:
        return self._table

    def __repr__(self) -> str:
        return "\n".join([*as_text(self.title, self._shown), *wrapped(footnotes(self))])

    def _repr_html_(self) -> str:
        return as_html(self.title, self._shown) + html_notes(footnotes(self))


class Effects(Result):
    """Average effects, with those of each row in ``values``."""

    def __init__(self, title: str, table: pd.DataFrame, notes: Sequence[str], query: EffectQuery) -> None:
        super().__init__(title, table, notes)
        self._query: EffectQuery | str = query  # after pickling: why there are no values, if so
        self._values: pd.DataFrame | None = None

    @property
    def values(self) -> pd.DataFrame:
        """One row per complete row of the data and one column per effect, averaged over the members.

        With several responses the columns have two levels, so that ``values[response]`` is such a table.
        """
        if self._values is None:
            if isinstance(self._query, str):
                raise ArgumentError(self._query)
            self._values = self._query.by_row()
        return self._values.copy()

    def __getstate__(self) -> dict[str, Any]:
        """With the values in place of the networks that give them."""
        try:
            return vars(self) | {"_query": "", "_values": self.values}
        except ArgumentError as too_many:
            return vars(self) | {"_query": str(too_many)}

    def _figure(self, table: pd.DataFrame) -> Figure:
        return estimates_figure(self.title, table, "effect on")


class Comparisons(Result):
    """Differences or ratios of average predictions."""

    def __init__(self, title: str, table: pd.DataFrame, notes: Sequence[str], scale: str) -> None:
        super().__init__(title, table, notes)
        self._scale = scale

    def _figure(self, table: pd.DataFrame) -> Figure:
        lead = f"{self._scale.replace('_', ' ')} for"
        return estimates_figure(self.title, table, lead, ratios=self._scale != "difference")


class Importance(Result):
    """One importance per variable and response. Displays list the largest first."""

    @property
    def _shown(self) -> pd.DataFrame:
        return _largest_first(self._table)

    def _figure(self, table: pd.DataFrame) -> Figure:
        return estimates_figure(self.title, _largest_first(table), "importance for", bars=True)


class Curves(Result):
    """ALE or partial dependence, as a table of curves."""

    def __init__(
        self,
        title: str,
        table: pd.DataFrame,
        notes: Sequence[str],
        rugs: dict[str, Any],
        pairs: dict[str, Tiles],
        units: dict[str, str],
        ice: pd.DataFrame | None = None,
    ) -> None:
        """`rugs` holds observed values of each numeric variable. Responses of equal `units` share axes."""
        super().__init__(title, table, notes)
        self._rugs, self._units, self._ice = rugs, units, ice
        self._pairs = {name: tuple(tiles) for name, tiles in pairs.items()}

    @property
    def ice(self) -> pd.DataFrame:
        """Each row's curves after ``pdp(ice=True)``: ``variable, response, row, x, estimate``."""
        if self._ice is None:
            raise NotInResult("There are no individual curves here. Ask for them with model.pdp(ice=True).")
        return self._ice.copy()

    def _figure(self, table: pd.DataFrame) -> Figure:
        pairs = {name: self._tiles(name) for name in self._pairs}
        return curves_figure(self.title, table, self._rugs, pairs, self._units, self._ice)

    def _tiles(self, name: str) -> Tiles:
        stored: tuple[Any, ...] = self._pairs[name]
        if len(stored) > 2:
            return Tiles(*stored)
        # Release 0.2.0 pickled only the two names, and drew a tile around each point.
        x, x2 = (self._table[column][self._table["variable"] == name].unique() for column in ("x", "x2"))
        places = np.arange(len(x)), np.arange(len(x2))
        middles = x if stored[0] in self._rugs else places[0], x2 if stored[1] in self._rugs else places[1]
        return Tiles(stored, middles, places, np.array(True))


class NotInResult(ArgumentError, AttributeError):
    """A part that a result lacks. An AttributeError too, so that tools which list attributes pass over it."""


def footnotes(*results: Result) -> list[str]:
    tested = any(result._table.get("p_value", pd.Series()).notna().any() for result in results)
    notes = list(dict.fromkeys(note for result in results for note in result.notes))
    return [*notes, MARKS] if tested else notes


def wrapped(notes: Sequence[str]) -> list[str]:
    return [textwrap.fill(note, WIDTH) for note in notes]


def _largest_first(table: pd.DataFrame) -> pd.DataFrame:
    ordered = table.assign(position=table["response"].factorize()[0])
    return ordered.sort_values(["position", "estimate"], ascending=[True, False]).drop(columns="position")


def _having(table: pd.DataFrame, column: str, given: Any) -> pd.DataFrame:
    """A factor's name stands for all of its levels."""
    labels, kept = table[column], pd.Series(False, table.index)
    for name in map(str, given if pd.api.types.is_list_like(given) else [given]):
        found = (labels == name) | labels.str.startswith(f"{name}[")
        if not found.any():
            raise ArgumentError(
                f"{column}={name!r} is not in this result.{suggest(name, labels.unique()[:1000])} "
                f"See to_frame()[{column!r}]."
            )
        kept |= found
    return table[kept]
