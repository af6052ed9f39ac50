"""Reads new data as a fitted formula read its training data."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pycito.arrays import Source
from pycito.checks import check_choice, suggest
from pycito.errors import DataError, MissingResponseError, warn
from pycito.formula.columns import Columns
from pycito.formula.inputs import RightHandSide
from pycito.formula.multimodal.entries import ArrayInput, Entries, VariableOrigins
from pycito.formula.outcome import LeftHandSide
from pycito.formula.tables.frames import Table, as_frame, by_position, is_row, named_frame, pair_rows, rows_of
from pycito.formula.tables.levels import sample_of
from pycito.formula.tables.spellings import plain_spelling
from pycito.formula.tables.values import new_levels_in

UNSEEN = ("warn", "error", "average")
_MOST_NAMED = 10


class NewData(NamedTuple):
    """A reader of new data, made of the parts of an Encoder that it needs."""

    inputs: RightHandSide
    outcome: LeftHandSide | None
    from_xy: bool
    arrays: dict[str, ArrayInput]
    catalogue: VariableOrigins | None

    def read(self, data: Any, unseen: str, response: bool, Y: Any) -> Columns:
        check_choice("unseen", unseen, UNSEEN)
        outcome = self.outcome if response else None
        y_frame = None if Y is None or outcome is None else self._new_y(Y, list(outcome.side.variables))
        y_rows = [] if y_frame is None else [rows_of("Y", Y, y_frame)]
        if self.catalogue is None:
            table = responses = Table(self._new_frame(data), "the new data")
            sources = {}
            pair_rows([rows_of("X", data, table.frame), *y_rows])
        else:
            entries = self._entries(data)
            wanted = self.catalogue.responses if outcome is not None and Y is None else {}
            sources = entries.sources(self.arrays)
            index = entries.pair([self.catalogue.predictors, wanted], by_entry(self.arrays, sources), y_rows)
            table, responses = entries.gather(self.catalogue.predictors, index), entries.gather(wanted, index)
        columns = Columns(table.frame.index.copy(), self.inputs.side.read(table), {}, sources)
        if unseen != "average":
            self._report_new_levels(columns, unseen == "error")
        if outcome is None:
            return columns
        if y_frame is not None:
            responses = Table(y_frame, "Y")
        elif self.from_xy and (cause := self._why_y_is_needed(outcome, table)):
            raise MissingResponseError(f"{cause}, so the response must be given as Y=.")
        columns = replace(columns, responses=outcome.side.read(responses))
        outcome.values(columns)
        return columns

    def _why_y_is_needed(self, outcome: LeftHandSide, table: Table) -> str:
        """Empty if the table of predictors holds the response too."""
        if self.arrays:
            return "X holds only the samples"
        for name in outcome.side.variables:
            if name in self.inputs.side.variables:
                return f"X and Y both had a column {name!r}"
            if name not in table.positions:
                return f"Column {name!r} is not in the new data"
        return ""

    def lookup_frame(self, data: Any, Y: Any) -> pd.DataFrame:
        if self.catalogue is None:
            return self._new_frame(data)
        entries, predictors = self._entries(data), self.catalogue.predictors
        y_rows = [] if Y is None else [rows_of("Y", Y, as_frame(Y, "Y"))]
        sources = {} if predictors or y_rows else entries.sources(self.arrays)  # only to count the rows
        wanted = self.catalogue.responses if Y is None else {}
        responses = {name: origins for name, origins in wanted.items() if origins[0].entry in entries.data}
        index = entries.pair([predictors, responses], by_entry(self.arrays, sources), y_rows)
        used = entries.gather(predictors, index)
        return used.frame if self.from_xy else entries.lookup_frame(used)

    def _entries(self, data: Any) -> Entries:
        return Entries({"X": data}, None) if self.from_xy else Entries(data, "newdata", self.catalogue)

    @staticmethod
    def _new_y(Y: Any, names: list[str]) -> pd.DataFrame:
        frame, unnamed = named_frame(Y, "Y", "Y")
        return by_position(frame, names, "Y") if unnamed or len(names) == frame.shape[1] == 1 else frame

    def _new_frame(self, data: Any) -> pd.DataFrame:
        needed = list(self.inputs.side.variables)
        if isinstance(data, pd.Series) and is_row(data, needed):
            return data.to_frame().T
        frame, unnamed = named_frame(data, "the new data")
        if unnamed and self.from_xy:
            return by_position(frame, needed, "The new data")
        if unnamed and not set(needed) <= set(frame.columns):
            raise DataError(
                "The new data have no column names, but the model was fitted with a formula. "
                f"Pass a data frame or a dict with the columns {sample_of(needed, 10)}."
            )
        return frame

    def _report_new_levels(self, columns: Columns, refuses: bool) -> None:
        evaluator, found = self.inputs.evaluator(columns, impute=False), []
        for piece in self.inputs.pieces + self.inputs.embedded:
            if (
                not piece.levels
                or piece.is_day
                or not (new := new_levels_in(value := piece.evaluate(evaluator)))
            ):
                continue
            what = f"Column {piece.variables[0]!r}" if piece.is_column else piece.node.label
            if twin := _misspelt(new, piece.levels):
                raise DataError(
                    f"{what} has the level {twin[0]!r}, which differs only in case or spacing from "
                    f'{twin[1]!r}. Spell it as in training, or pass unseen="average".'
                )
            if refuses and not piece.lacks_names:  # without names, they may have been known before saving
                hint = suggest(new[0], piece.levels[:1000]) if isinstance(new[0], str) else ""
                raise DataError(
                    f"{what} has levels the model was not trained on: {sample_of(new)}.{hint} Drop those "
                    'rows, refit with data that includes them, or pass unseen="average".'
                )
            rows = np.count_nonzero(value.data >= len(piece.levels))
            found.append(f"{what} has {sample_of(new)} in {rows:,} of {len(columns):,} rows")
        if found:
            listed = "; ".join(found[:_MOST_NAMED]) + ("; ..." if len(found) > _MOST_NAMED else "")
            warn(
                f"Levels the model was not trained on get the average effect. {listed}. To accept that "
                'without a warning, pass unseen="average".'
            )


def _misspelt(new: Iterable[Hashable], levels: Iterable[Hashable]) -> tuple[str, str] | None:
    """A new level and its known twin. None if known levels have twins too, as in free text."""
    texts = [level for level in levels if isinstance(level, str)]
    known = {plain_spelling(level): level for level in texts}
    pairs = ((level, known.get(plain_spelling(level))) for level in new if isinstance(level, str))
    return next(((a, b) for a, b in pairs if b is not None and len(known) == len(texts)), None)


def by_entry(arrays: Mapping[str, ArrayInput], sources: Mapping[str, Source]) -> dict[str, Source]:
    return {arrays[name].entry: source for name, source in sources.items()}
