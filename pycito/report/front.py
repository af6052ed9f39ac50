"""The Pareto front of a fit with several objectives, as users get it."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd

from pycito.errors import ArgumentError, ArgumentTypeError
from pycito.fitting.fit import Fit
from pycito.report.front_figure import front_figure
from pycito.report.history import history_table
from pycito.report.panels import Figure
from pycito.report.results import wrapped
from pycito.report.tables import as_html, as_text, html_notes
from pycito.training.member import Member
from pycito.training.metrics import objective_columns
from pycito.training.objectives.pareto import Front, Kept

_TITLE, _MOST_ROWS = "Pareto front", 30


class ParetoFront:
    """The epochs that no other epoch of the same member beats in every objective.

    ``front[entry]`` is the network of that row of ``to_frame()``, as a separate model.
    """

    def __init__(self, fit: Fit, as_model: Callable[[Fit], Any]) -> None:
        self._fit, self._as_model, self._columns = fit, as_model, objective_columns(fit.family)[0]
        # Until a member has trained on new rows, its front is that of the earlier ones.
        scored = [k for k in fit.used if not math.isnan(fit.members[k].first_loss)]
        fronts = {k: front for k in scored if (front := fit.members[k].front)}
        self._entries = [
            (k, kept) for k, front in fronts.items() for kept in sorted(front.kept, key=lambda e: e.scores[0])
        ]
        self._let_go = sum(len(front.scores) - len(front.kept) for front in fronts.values())

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, entry: int) -> Any:
        if isinstance(entry, bool) or not hasattr(entry, "__index__"):
            raise ArgumentTypeError(f"An entry of the front is a row number of to_frame(), not {entry!r}.")
        if not -len(self) <= entry < len(self):
            raise IndexError(f"The front has {len(self)} entries, counted from 0, and none is {entry}.")
        member, kept = self._entries[entry]
        return self._as_model(replace(self._fit, members=[_as_of(self._fit.members[member], kept)]))

    def to_frame(self) -> pd.DataFrame:
        """``member, epoch`` and each objective's loss, by member and then by the first objective."""
        rows = [(member, kept.epoch, *kept.scores) for member, kept in self._entries]
        return pd.DataFrame(rows, columns=["member", "epoch", *self._columns]).rename_axis("entry")

    def plot(self, objectives: Any = None, member: int | None = None) -> Figure:
        """A plotly figure with a panel for each pair of ``objectives``, for all members or for one."""
        names = [column.removesuffix("_l") for column in self._columns]
        chosen = names if objectives is None else [objectives] if isinstance(objectives, str) else objectives
        if len(set(chosen)) < 2 or not set(chosen) <= set(names):
            raise ArgumentError(f"objectives must name two or more of {names}, not {objectives!r}.")
        table = self.to_frame()
        if member is not None:
            table = table[table["member"] == member]
        if table.empty:
            whose = "The front" if member is None else f"Member {member!r}"
            raise ArgumentError(f"{whose} has no entries to draw. See to_frame() and model.status.")
        return front_figure(table, history_table(self._fit), list(dict.fromkeys(chosen)), self._rows)

    @property
    def _rows(self) -> str:
        if self._fit.holds_out_its_own and len(self._fit.members) > 1:
            return "each member's held-out rows"
        return "the validation rows" if self._fit.has_validation else "the training rows"

    @property
    def _shown(self) -> pd.DataFrame:
        return self.to_frame().reset_index().head(_MOST_ROWS)

    @property
    def _notes(self) -> list[str]:
        notes = [f"... and {len(self) - _MOST_ROWS:,} more in to_frame()."] if len(self) > _MOST_ROWS else []
        notes.append(f"Losses on {self._rows}. front[entry] gives a row as a model.")
        if self._let_go:
            notes.append(f"Left out: {self._let_go} epochs close to these; objectives(keep=...) keeps more.")
        return notes

    def __reduce__(self) -> tuple[Any, ...]:
        """As its model, whose pickle later releases can read."""
        return getattr, (self._as_model(self._fit), "pareto_front")

    def __repr__(self) -> str:
        return "\n".join([*as_text(_TITLE, self._shown), *wrapped(self._notes)])

    def _repr_html_(self) -> str:
        return as_html(_TITLE, self._shown) + html_notes(self._notes)


def _as_of(member: Member, kept: Kept) -> Member:
    """As the epoch left it, so without a linear path. Its optimiser and schedule start anew."""
    settings, epoch, weights = member.settings, kept.epoch, kept.weights
    return replace(
        member.copy(),
        weights=weights,
        best_weights=weights,
        with_linear_path={True: weights, False: weights},
        moments=settings.initial_moments(len(weights)),
        steps=0,
        position=settings.first_position(),
        recovery=None,
        history=member.history[:epoch],
        checks=[check for check in member.checks if check[0] <= epoch],
        hook_results=[result for result in member.hook_results if result[0] <= epoch],
        best_epoch=epoch,
        best_loss=math.inf,
        stalled=0,
        front=Front(kept.scores[None], (kept,)),
    )
