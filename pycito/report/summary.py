"""What `summary()` returns: how the model was fitted, what matters to it, and in which direction."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING

import pandas as pd

from pycito.report.overview import describe_loss, describe_members, describe_rows
from pycito.report.results import WIDTH, Result, footnotes, wrapped
from pycito.report.tables import as_html, as_text, html_facts, html_notes, shorten
from pycito.training.fit import Fit

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


class Summary:
    """The tables ``importance`` and ``effects``, under a header."""

    def __init__(self, fit: Fit, best: bool, importance: Result, effects: Result) -> None:
        self._results = importance, effects
        self._facts = {
            "Formula": shorten(fit.encoder.formula, 3 * WIDTH),
            "Loss": describe_loss(fit, best),
            "Rows": describe_rows(fit),
            "Members": describe_members(fit),
        }

    @property
    def importance(self) -> pd.DataFrame:
        """``variable, response, estimate, se, lower, upper, p_value``, with one row per variable."""
        return self._results[0].to_frame()

    @property
    def effects(self) -> pd.DataFrame:
        """The same columns, with one row per numeric variable and per level beside the reference."""
        return self._results[1].to_frame()

    def to_frame(self) -> pd.DataFrame:
        """Both tables, told apart by the column ``table``."""
        both = pd.concat({"importance": self.importance, "effects": self.effects}, names=["table"])
        return both.reset_index("table").reset_index(drop=True)

    def plot(self) -> Figure:
        """The average effects with their intervals."""
        return self._results[1].plot()

    def __repr__(self) -> str:
        header = [
            textwrap.fill(text, WIDTH, initial_indent=f"{label}:".ljust(10), subsequent_indent=" " * 10)
            for label, text in self._facts.items()
        ]
        importance, effects = (as_text(result.title, result._shown) for result in self._results)
        rule = "=" * max(map(len, "\n".join([*header, *importance, *effects]).splitlines()))
        return "\n".join(
            [*header, rule, *importance, "", *effects, rule, *wrapped(footnotes(*self._results))]
        )

    def _repr_html_(self) -> str:
        tables = "".join(as_html(result.title, result._shown) for result in self._results)
        return html_facts(self._facts) + tables + html_notes(footnotes(*self._results))
