"""Catches columns that would be modelled, silently, as something their owner did not mean."""

import re
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from pycito.errors import DataError, warn
from pycito.formula.syntax.nodes import format_name
from pycito.formula.tables import spellings
from pycito.formula.tables.levels import sample_of
from pycito.formula.tables.values import MISSING, Value

MANY_LEVELS = 20
_FEW_LEVELS = 5
_TOO_MANY_FOR_DOT = 500
_THIN_FROM_LEVELS, _THIN_BELOW_ROWS = 50, 5
_STRAY_SHARE = 0.02
_GAP_MARKS = {"", "-", "--", ".", "?", "n/a", "#n/a", "n.a.", "na", "nan", "none", "null", "missing"}
_ID_NAME = re.compile(r"Unnamed: \d+|(?i:index|row[._ ]?names?|(.*[._ ])?id)|.*[a-z]I[Dd]")


def check_text(
    name: str, value: Value, *, from_dot: bool = False, is_response: bool = False, may_be_wide: bool = False
) -> None:
    """Check a text column that is about to become a factor without the user having said so."""
    tallies = np.bincount(value.data[value.data != MISSING], minlength=len(value.levels))
    counts, rows = dict(zip(map(str, value.levels), tallies.tolist(), strict=True)), int(tallies.sum())
    label, first = format_name(name), next(iter(counts))
    explicit = f". - {label} + factor({label})" if from_dot else f"factor({label})"
    as_factor = f"If it really is a factor, give it the category dtype or write {explicit}."
    meaningful = [level for level in counts if level.strip().lower() not in _GAP_MARKS]

    def are_most(found: Collection[str]) -> bool:
        return len(found) >= 0.8 * len(meaningful)

    def are_many(found: Collection[str]) -> bool:
        return are_most(found) and (len(found) > MANY_LEVELS or len(found) > max(_FEW_LEVELS, rows / 2))

    if are_many(dates := list(filter(spellings.DATE.fullmatch, meaningful))):
        raise DataError(
            f"Column {name!r} holds dates as text, such as {dates[0]!r}, and would become a factor with "
            f"{len(counts):,} levels. Convert it with pd.to_datetime. {as_factor}"
        )
    units = spellings.units_of_numbers(meaningful)
    odd = [level for level in counts if not spellings.PLAIN_NUMBER.fullmatch(level)]
    has_gap_marks = len(meaningful) < len(counts)
    has_strays = len(counts) - len(odd) > 1 and 0 < sum(counts[level] for level in odd) <= _STRAY_SHARE * rows
    is_measure = len(units) > _FEW_LEVELS and len(set(units.values())) == 1 and bool(odd)
    is_doubtful = has_gap_marks or is_measure or any(map(spellings.DECIMAL.search, units))
    doubt = None
    if are_many(units) or has_strays or (len(units) > 1 and are_most(units) and is_doubtful):
        culprit = f"because of values such as {odd[0]!r}" if odd else f"such as {first!r}"
        doubt = (
            f"Column {name!r} holds numbers as text, {culprit}, which makes it a factor with {len(counts):,} "
            "levels. Remove any units and convert it with pd.to_numeric, or read the file with decimal=, "
            f"thousands= or na_values=. {as_factor}"
        )
        # Labels among numbers, such as T for a trace of rain, have no conversion that would lose nothing.
        if are_many(units) and not (may_be_wide and from_dot and len(units) < len(meaningful)):
            raise DataError(doubt)
    elif are_many(times := list(filter(spellings.MONTH_OR_CLOCK.fullmatch, meaningful))):
        doubt = (
            f"Column {name!r} holds times as text, such as {times[0]!r}, which makes it a factor with "
            f"{len(counts):,} levels. Convert it with pd.to_datetime or pd.to_timedelta. {as_factor}"
        )
    looks_like_id = _looks_like_id(name, len(counts), rows)
    if (
        from_dot
        and not may_be_wide
        and (_are_mostly_distinct(len(counts), rows) or len(counts) > _TOO_MANY_FOR_DOT)
    ):
        raise DataError(
            doubt
            or f"{looks_like_id}, such as {first!r}, and each would become a dummy. Drop it, leave it out "
            f"(. - {label}), or embed it with e({label}). {as_factor}"
        )
    if is_response and len(counts) == rows > MANY_LEVELS:
        raise DataError(
            f"{looks_like_id}, such as {first!r}, and each would become a class. Choose another response, "
            f"or convert it to numbers. {as_factor}"
        )
    if doubt:
        warn(doubt)
    elif blanks := [level for level in counts if not level.strip()]:
        warn(
            f"Column {name!r} has the blank value {blanks[0]!r}, which is modelled as a level. To make it a "
            f"gap, use .replace({blanks[0]!r}, None) or read the file with skipinitialspace=True. {as_factor}"
        )


def _looks_like_id(name: str, levels: int, rows: int) -> str:
    return f"Column {name!r} looks like an ID: it has {levels:,} different values in {rows:,} rows"


def _are_mostly_distinct(levels: int, rows: int) -> bool:
    return levels == rows >= 10 or levels > max(MANY_LEVELS, rows / 2)


def warn_of_thin_levels(name: str, value: Value) -> None:
    """For a factor that only a dot brings in. The category dtype is trusted, unless the name is an ID's."""
    if value.kind != "text" and not _ID_NAME.fullmatch(name):
        return
    codes = value.data[value.data != MISSING]
    levels, rows = int(np.count_nonzero(np.bincount(codes))), len(codes)
    if _are_mostly_distinct(levels, rows) or levels > max(_THIN_FROM_LEVELS, rows / _THIN_BELOW_ROWS):
        label = format_name(name)
        # A fit to X and Y has no formula to name it in.
        fixes = {"the category dtype": value.kind == "text", "another name": _ID_NAME.fullmatch(name)}
        trusted = [fix for fix, is_needed in fixes.items() if is_needed]
        warn(
            f"{_looks_like_id(name, levels, rows)}, such as {value.levels[codes[0]]!r}, and each becomes a "
            f"dummy. Drop it, leave it out (. - {label}), or embed it with e({label}). If it really is a "
            f"factor, name it in the formula, or give it {' and '.join(trusted)}."
        )


def warn_of_near_twins(name: str, value: Value) -> None:
    groups: dict[str, list[str]] = {}
    for level in value.levels:
        if isinstance(level, str):
            groups.setdefault(spellings.plain_spelling(level), []).append(level)
    twins = next((group for group in groups.values() if len(group) > 1), None)
    if twins is None:
        return
    if len({level.strip().casefold() for level in twins}) == 1:
        cause, shown, fix = "case or outer spaces", sample_of(twins), ".str.strip().str.lower()"
    else:
        cause, shown = "spacing, a period or their Unicode form", ", ".join(map(ascii, twins[:5]))
        fix = f".replace({twins[1]!a}, {twins[0]!a})"
    warn(
        f"Column {name!r} has levels that differ only in {cause}: {shown}. "
        f"They are modelled as different levels. To merge them, use {fix}."
    )


def warn_of_row_number(name: str, value: Value) -> None:
    """For a numeric column that only a dot brings in. In sorted data, it would predict the response."""
    if _ID_NAME.fullmatch(name):
        x = value.data[~value.missing()]
        if len(x) >= 10 and (x == x.round()).all() and len(np.unique(x)) == len(x):
            warn(
                f"Column {name!r} looks like an ID or a row number, but is used as a numeric predictor. Drop "
                f"it, leave it out (. - {format_name(name)}), or read the file with index_col=. If it really "
                "is a predictor, name it in the formula or rename it."
            )


def warn_of_copied_response(responses: Mapping[str, Value], from_dot: Mapping[str, Value]) -> None:
    """read_csv turns a second column `y` into `y.1`, which a dot then brings in."""
    for response, y in responses.items():
        for name in (name for name in from_dot if name.rpartition(".")[0] == response):
            x = from_dot[name]
            if x.levels == y.levels and np.array_equal(x.data, y.data, equal_nan=True):
                warn(
                    f"Column {name!r} is a copy of the response {response!r}, but is used as a predictor. "
                    f"Drop it, or leave it out (. - {format_name(name)})."
                )


def warn_of_totals_row(columns: Iterable[tuple[str, Value]]) -> None:
    totalled = [name for name, value in columns if value.kind == "number" and _ends_in_total(value.data)]
    if len(set(totalled)) > 1:
        warn(
            f"The last row holds the sums of the other rows in {sample_of(totalled)}, but is used as an "
            "observation. If it is a totals row, drop it: data.iloc[:-1]."
        )


def _ends_in_total(x: np.ndarray) -> bool:
    if not x[-1] > 0 or x[-1] < x[:100].max(initial=0, where=x[:100] > 0):  # settles most columns at once
        return False
    parts = x[:-1][~np.isnan(x[:-1])]
    if np.count_nonzero(parts) < 5 or parts.min() < 0 or parts.max() >= x[-1]:
        return False
    return bool(abs((parts / x[-1]).sum() - 1) < 1e-3)  # the total may be rounded
