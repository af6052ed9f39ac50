"""What `summary()` returns: how the model was fitted, what matters to it, and in which direction."""

from typing import Any

import pandas as pd

from pycito.fitting.fit import Fit
from pycito.report.overview import describe_loss, describe_members, describe_rows
from pycito.report.panels import Figure
from pycito.report.results import NotInResult, Result, footnotes, wrapped
from pycito.report.tables import WIDTH, as_html, as_text, html_facts, html_notes, shorten, text_facts
from pycito.report.towers_figure import cnn_steps

_SEE_MAPS = "See gradient_maps() for what matters within a sample."
_NO_VARIABLES = f"the model has only array inputs. {_SEE_MAPS}"


class Summary:
    """The tables ``importance`` and ``effects``, and for an mmn ``inputs``, under a header."""

    def __init__(self, fit: Fit, best: bool, **results: Result) -> None:
        self._results = results
        self._facts = {
            "Formula": shorten(fit.encoder.formula, 3 * WIDTH),
            "Loss": describe_loss(fit, best),
            "Rows": describe_rows(fit),
            "Members": describe_members(fit),
        }

    @property
    def importance(self) -> pd.DataFrame:
        """``variable, response, estimate, se, lower, upper, p_value``, with one row per variable."""
        return self._table("importance", _NO_VARIABLES)

    @property
    def effects(self) -> pd.DataFrame:
        """The same columns, with one row per numeric variable and per level beside the reference."""
        return self._table("effects", _NO_VARIABLES)

    @property
    def inputs(self) -> pd.DataFrame:
        """The columns of ``importance``, with one row per term of an mmn."""
        return self._table("inputs", "only an mmn has several.")

    def to_frame(self) -> pd.DataFrame:
        """All tables, told apart by the column ``table``."""
        tables = pd.concat({name: part.to_frame() for name, part in self._results.items()}, names=["table"])
        return tables.reset_index("table").reset_index(drop=True)

    def plot(self) -> Figure:
        """The average effects with their intervals; without variables, the importance of the inputs."""
        return (self._results.get("effects") or self._results["inputs"]).plot()

    def _table(self, name: str, why_not: str) -> pd.DataFrame:
        if name not in self._results:
            raise NotInResult(f"This summary has no {name}: {why_not}")
        return self._results[name].to_frame()

    def _text(self, lines: list[str], notes: list[str]) -> str:
        header = text_facts(self._facts)
        rule = "=" * max(map(len, "\n".join([*header, *lines]).splitlines()))
        return "\n".join([*header, rule, *lines, rule, *wrapped(notes)])

    def __repr__(self) -> str:
        tables = ["\n".join(as_text(result.title, result._shown)) for result in self._results.values()]
        return self._text(["\n\n".join(tables)], footnotes(*self._results.values()))

    def _repr_html_(self) -> str:
        tables = "".join(as_html(result.title, result._shown) for result in self._results.values())
        return html_facts(self._facts) + tables + html_notes(footnotes(*self._results.values()))


class NetworkSummary(Summary):
    """The layers of a cnn, under a header."""

    def __init__(self, fit: Fit, best: bool) -> None:
        super().__init__(fit, best)
        self._steps: Any = cnn_steps(fit.net)

    def to_frame(self) -> pd.DataFrame:
        """One row per step: ``operation, settings, output_shape, n_parameters``."""
        return self._steps.to_frame()

    def plot(self) -> Figure:
        """A diagram of the layers."""
        return self._steps.plot()

    def __repr__(self) -> str:
        return self._text([repr(self._steps)], [_SEE_MAPS])

    def _repr_html_(self) -> str:
        return html_facts(self._facts) + self._steps._repr_html_() + html_notes([_SEE_MAPS])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_steps": RenderedLayers(self._steps)}


class RenderedLayers:
    """The layers of a pickled summary: their table, text and figure, without the classes behind them."""

    def __init__(self, steps: Any) -> None:
        self._table, self._text, self._html = steps.to_frame(), repr(steps), steps._repr_html_()
        self._figure = steps.plot().update_layout(template=None).to_dict()

    def to_frame(self) -> pd.DataFrame:
        return self._table.copy()

    def plot(self) -> Figure:
        import plotly.graph_objects as go

        return go.Figure(self._figure).update_layout(template="plotly_white")

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        return self._html
