"""Reading the arguments that say what to explain: which variables, on which rows, in which groups."""

import numbers
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pycito.checks import check_choice, check_count, suggest
from pycito.data.sample import CASES
from pycito.data.training_rows import are_counts, cases_of
from pycito.data.weights import per_row, read_blocks, read_weights
from pycito.errors import ArgumentError, DataError, warn
from pycito.explain.population import new_rows, training_rows
from pycito.explain.rows import Rows
from pycito.fitting.fit import Fit
from pycito.formula import Columns, as_frame
from pycito.formula.new_data import UNSEEN
from pycito.nets.predictor import Predictor

MOST_GROUPS = 1000


def read_variables(given: Any, fit: Fit, pairs: bool) -> list[tuple[str, ...]]:
    """Each entry names one variable or, if `pairs` are allowed, two: given as "a:b" or as a tuple."""
    known = list(fit.encoder.variables)

    def one(entry: Any) -> str:
        if str(entry) in fit.encoder.variables:
            return str(entry)
        if isinstance(entry, numbers.Integral):
            return known[check_count("variable", entry, 0, len(known) - 1)]
        cause = f"is not a predictor.{suggest(entry, known)}"
        if str(entry) in fit.dataset.sample.columns.predictors:
            cause = "is only in an offset, which is not fitted."
        listed = ", ".join(map(repr, known[:10])) + (", ..." if len(known) > 10 else "")
        raise ArgumentError(f"variable={entry!r} {cause} The predictors are {listed}.")

    def read(entry: Any) -> tuple[str, ...]:
        if pairs and isinstance(entry, str) and entry not in fit.encoder.variables:
            entry = tuple(part.strip() for part in entry.split(":"))
        names = tuple(map(one, entry if pairs and isinstance(entry, tuple) else [entry]))
        if len(names) not in (1, 2) or len(set(names)) < len(names):
            raise ArgumentError(f"variable={entry!r} is no pair. Name two different variables, as in 'a:b'.")
        return names

    is_pair = pairs and isinstance(given, tuple) and len(given) == 2
    if given is not None and (is_pair or not pd.api.types.is_list_like(given)):
        given = [given]
    if chosen := list(dict.fromkeys(map(read, known if given is None else given))):
        return chosen
    raise ArgumentError("variable names no predictor." if known else "This model has no predictors to draw.")


def named_column(option: Any, frame: pd.DataFrame) -> bool:
    """Whether an argument of the fit was a column name that `frame` has too."""
    return bool(np.isscalar(option)) and str(option) in map(str, frame.columns)


def blocks_in(fit: Fit, frame: pd.DataFrame, kept: np.ndarray) -> np.ndarray | None:
    option = fit.options.rows.bootstrap_blocking_variable
    return read_blocks(option, frame).repeat(kept) if named_column(option, frame) else None


def read_rows(fit: Fit, predictor: Predictor, data: Any, unseen: str = "warn") -> tuple[Rows, np.ndarray]:
    """The complete rows, and how often they hold each one given. Weights and blocks apply by name."""
    check_choice("unseen", unseen, UNSEEN)
    if data is None:
        return training_rows(fit), fit.dataset.sample.repeats
    columns, frame = fit.encoder.read(data, unseen=unseen), fit.encoder.lookup_frame(data)
    option = fit.options.rows.weights
    weights = read_weights(option, frame) if named_column(option, frame) else None
    kept = np.concatenate([np.zeros(0, bool), *(design.complete for _, design in predictor.chunks(columns))])
    if weights is not None:
        kept &= ~np.isnan(weights).any(1)
        weights = weights[kept]
    if not kept.any() or (weights is not None and not weights.any()):
        raise DataError(
            "data has no complete row with a weight above 0, so there is nothing to average over."
        )
    if not kept.all():
        warn(f"Left out {(~kept).sum():,} of {len(kept):,} rows of data because of missing values.")
        columns = columns.take(np.flatnonzero(kept))
    repeats = kept.astype(int)
    if weights is not None and CASES in fit.row_counts.steps and are_counts(weights):
        cases, weights = cases_of(weights[:, 0].astype(int))
        repeats[kept], columns = np.bincount(cases), columns.take(cases)
        weights = np.ones((len(cases), 1)) if weights is None else weights
    return new_rows(fit, columns, weights, blocks_in(fit, frame, repeats)), repeats


def read_groups(by: Any, fit: Fit, data: Any, rows: Rows, kept: np.ndarray) -> tuple[Rows, pd.DataFrame]:
    """The rows with their groups, and each group's labels: a column for each of those that `by` gives."""
    are_names = (
        isinstance(by, list | tuple) and 0 < len(by) < len(rows) and all(isinstance(n, str) for n in by)
    )
    columns = [
        column for one in (by if are_names else [by]) for column in _labels(one, fit, data, rows, kept)
    ]
    table = pd.DataFrame(dict(columns))
    grouped = table.groupby(list(table), observed=True)
    if not 0 < grouped.ngroups <= MOST_GROUPS:
        raise ArgumentError(
            f"by must form 1 to {MOST_GROUPS:,} groups, but {', '.join(map(repr, table))} has "
            f"{grouped.ngroups:,} distinct values. Group numbers with pd.qcut first."
        )
    codes = grouped.ngroup().fillna(-1).to_numpy(int)
    first = np.unique(codes, return_index=True)[1][-grouped.ngroups :]
    labels, own = table.iloc[first].reset_index(drop=True), fit.dataset.sample.columns
    fitted, variables = None, fit.encoder.variables
    if all(np.array_equal(rows.columns[name], own[name], equal_nan=True) for name in variables):
        fitted = codes
    elif (are_names or np.isscalar(by)) and set(labels) <= set(variables):
        known = pd.MultiIndex.from_arrays([_stored_column(fit, own, name).astype(object) for name in labels])
        fitted = pd.MultiIndex.from_frame(labels.astype(object)).get_indexer(known)
    return replace(rows, groups=codes, n_groups=grouped.ngroups, fitted_groups=fitted), labels


def _labels(by: Any, fit: Fit, data: Any, rows: Rows, kept: np.ndarray) -> list[tuple[str, Any]]:
    """Each column that `by` names or holds, with its name."""
    if np.isscalar(by) and data is None:
        return [(str(by), _stored_column(fit, rows.columns, str(by)).array)]
    if data is not None:
        frame = fit.encoder.lookup_frame(data)
    elif len(as_frame(by, "by")) == len(rows):
        frame, kept = pd.DataFrame(index=rows.columns.index), np.ones(len(rows), int)
    else:  # one label for each row given, of which only the complete ones kept their index
        frame = pd.DataFrame(index=pd.Index([None] * len(kept)))
    table = per_row("by", by, frame)
    if table.shape[1] > 1:
        return [(str(name), column.array.repeat(kept)) for name, column in table.items()]
    return [
        (
            str((by if np.isscalar(by) else getattr(by, "name", None)) or "group"),
            table.iloc[:, 0].array.repeat(kept),
        )
    ]


def _stored_column(fit: Fit, columns: Columns, name: str) -> pd.Index:
    if name in fit.encoder.variables:
        return fit.encoder.variables[name].to_labels(columns[name])
    if (response := fit.dataset.sample.response).label == name and response.levels is not None:
        codes = response.values[:, 0].astype(int)
        return pd.CategoricalIndex(pd.Categorical.from_codes(codes, response.levels))
    raise ArgumentError(
        f"by={name!r} is not a predictor, and the model keeps no other columns."
        f"{suggest(name, fit.encoder.variables)} Pass the table as data, or one label per row as by."
    )
