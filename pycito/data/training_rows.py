"""What a fit does with its rows before it trains: far responses, tables of counts, and copies."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import numpy as np

from pycito.data.copies import copies_in
from pycito.data.far_values import far_codes, far_responses
from pycito.data.options import RowOptions
from pycito.data.sample import CASES, COPIES, FAR, Sample
from pycito.errors import ArgumentError, warn
from pycito.formula import Design
from pycito.formula.tables.values import Value

MOST_CASES = 1_000_000
_MOST_DISCRETE_VALUES = 30
_FEW_ROWS, _ROWS_PER_CELL = 200, 2


def steps_for(
    options: RowOptions, automatic: bool, is_linear: bool, wants_weights: bool, is_robust: bool
) -> list[str]:
    """Those that may apply to a fit. A loss `is_robust` if far responses may do it no harm."""
    is_adapted = automatic and not is_linear
    may_count = options.weight_type == "frequency" or (
        options.weight_type == "auto" and automatic and not wants_weights
    )
    applies = {
        FAR: is_adapted and options.na_action == "auto" and not is_robust,
        CASES: may_count,
        COPIES: is_adapted,
    }
    return [step for step in applies if applies[step]]


def prepared(
    sample: Sample, design: Design, options: RowOptions, steps: Collection[str]
) -> tuple[Sample, Design]:
    if FAR in steps and (is_far := _has_far_response(sample)).any():
        kept = sample.kept.copy()
        kept[kept] = ~is_far
        rows = np.flatnonzero(~is_far)
        sample, design = replace(sample.take(rows), kept=kept, steps=(FAR,)), design.take(rows)
    if CASES in steps and (counts := _counts(sample, options.weight_type == "frequency")) is not None:
        if options.weight_type == "auto":
            _warn_of_survey_weights(sample, counts)
        rows, weights = cases_of(counts)
        sample = replace(sample.take(rows), weights=weights, counts=counts, steps=(*sample.steps, CASES))
        return sample, design.take(rows)
    if COPIES in steps and sample.blocks is None and (copies := copies_in(sample.columns)) is not None:
        sample = replace(sample, blocks=copies, steps=(*sample.steps, COPIES))
    return sample, design


def warn_of_far_values(sample: Sample, steps: Collection[str]) -> None:
    predictors, responses, drops = sample.columns.predictors, sample.columns.responses, FAR in steps
    kept = {
        n: y
        for n, y in responses.items()
        if not (drops and y.kind == "number" and len(far_responses(y.data)))
    }
    if found := _listed(predictors | kept, far_codes):
        warn(
            f"These values lie far from all others, and look like codes for no data: {found}. If they are, "
            "make them gaps with .replace(code, np.nan)."
        )
    if drops and (found := _listed(responses, far_responses)):
        warn(
            f"Left out rows whose response lies far from all others, as a code for no data does: {found}. To "
            "fit them as they are, name an na_action other than 'auto'."
        )


def _listed(columns: Mapping[str, Value], far: Callable[[np.ndarray], np.ndarray]) -> str:
    found = []
    for name, value in columns.items():
        if value.kind == "number" and len(values := far(value.data)):
            shown, rows = ", ".join(f"{x:.10g}" for x in values[:5]), np.isin(value.data, values).sum()
            found.append(f"{shown} in {rows:,} of {len(value.data):,} rows of {name!r}")
    return "; ".join(found[:10])


def _has_far_response(sample: Sample) -> np.ndarray:
    numbers = [value.data for value in sample.columns.responses.values() if value.kind == "number"]
    return np.any([np.zeros(len(sample), bool), *(np.isin(y, far_responses(y)) for y in numbers)], 0)


def _warn_of_survey_weights(sample: Sample, counts: np.ndarray) -> None:
    """A table of counts has few rows for each combination of values, or else some with a single case."""
    values = [value.data for value in (sample.columns.predictors | sample.columns.responses).values()]
    cells = len(np.unique(np.nan_to_num(np.column_stack(values)), axis=0))
    if counts.min() > 1 and len(counts) > max(_FEW_ROWS, _ROWS_PER_CELL * cells):
        warn(
            f"The weights are taken as counts of {counts.sum():,} cases, as they are whole numbers and all "
            "variables are discrete. If they are survey weights, that makes intervals far too narrow: pass "
            "weight_type='sampling'. Else pass weight_type='frequency'."
        )


def cases_of(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The row of each case, and weights if some rows have none. Those stay once, with weight 0."""
    rows = np.arange(len(counts)).repeat(counts.clip(1))
    return rows, None if counts.all() else (counts[rows, None] > 0) * 1.0


def are_counts(weights: np.ndarray) -> bool:
    return weights.shape[1] == 1 and np.array_equal(weights, weights.round()) and weights.sum() <= MOST_CASES


def _counts(sample: Sample, is_forced: bool) -> np.ndarray | None:
    """How many cases each row stands for, if its weight says that."""
    weights, columns = sample.weights, sample.columns
    if weights is not None and are_counts(weights):
        values = [*columns.predictors.values(), *columns.responses.values()]
        is_table = (
            not columns.arrays and sample.response.values.shape[1] == 1 and all(map(_is_discrete, values))
        )
        return weights[:, 0].astype(np.int64) if (is_forced or is_table) and weights.max() > 1 else None
    if is_forced:
        raise ArgumentError(
            f"weight_type='frequency' needs weights that are one whole number per row, and add up to at most "
            f"{MOST_CASES:,}. Pass such weights, or weight_type='sampling'."
        )
    return None


def _is_discrete(value: Value) -> bool:
    if value.is_categorical:
        return True
    distinct = np.unique(value.data[~value.missing()])
    is_repeated = 2 * len(distinct) <= len(value.data) or np.array_equal(distinct, distinct.round())
    return is_repeated and len(distinct) <= _MOST_DISCRETE_VALUES
