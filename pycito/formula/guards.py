"""Catches text columns that would be modelled, silently, as something their owner did not mean."""

from __future__ import annotations

import re

import numpy as np

from pycito.errors import DataError, warn
from pycito.formula.levels import sample_of
from pycito.formula.nodes import format_name
from pycito.formula.values import Value

_PLAIN_NUMBER = re.compile(r"\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*")
_DRESSED_NUMBER = re.compile(r"[\s$€£¥<>=~(+\u2212-]*\.?\d[\d.,'\s]*+([eE][+-]?\d+)?\s*[^\d]{0,10}[23]?")
_DATE = re.compile(r"\s*\d{1,4}([-/.])\d{1,2}\1\d{1,4}([ T].*)?")
_DECIMAL = re.compile(r"\s*[+-]?\d*[.,]\d+\s*")
_GAP_MARKS = {"", "-", "--", ".", "?", "n/a", "#n/a", "n.a.", "na", "nan", "none", "null", "missing"}
MANY_LEVELS = 20
_TOO_MANY_FOR_DOT = 500


def check_text(name: str, value: Value, *, from_dot: bool = False) -> None:
    """Check a text column that is about to become a factor without the user having said so."""
    levels = [str(level) for level in value.levels]
    rows = int(np.count_nonzero(~value.missing()))
    label = format_name(name)
    explicit = f". - {label} + factor({label})" if from_dot else f"factor({label})"
    as_factor = f"If it really is a factor, give it the category dtype or write {explicit}."
    meaningful = [level for level in levels if level.strip().lower() not in _GAP_MARKS]

    def matching(pattern: re.Pattern[str]) -> list[str]:
        found = [level for level in meaningful if pattern.fullmatch(level)]
        return found if len(found) >= 0.8 * len(meaningful) else []

    def are_many(found: list[str]) -> bool:
        return len(found) > MANY_LEVELS or len(found) > max(5, rows / 2)

    if are_many(dates := matching(_DATE)):
        raise DataError(
            f"Column {name!r} holds dates as text, such as {dates[0]!r}, and would become a factor with "
            f"{len(levels):,} levels. Convert it with pd.to_datetime. {as_factor}"
        )
    if len(numeric := matching(_DRESSED_NUMBER)) > 1:
        odd = [level for level in levels if not _PLAIN_NUMBER.fullmatch(level)]
        culprit = f"because of values such as {odd[0]!r}" if odd else f"such as {numeric[0]!r}"
        message = (
            f"Column {name!r} holds numbers as text, {culprit}, which makes it a factor with {len(levels):,} "
            "levels. Remove any units and convert it with pd.to_numeric, or read the file with decimal=, "
            f"thousands= or na_values=. {as_factor}"
        )
        if are_many(numeric):
            raise DataError(message)
        if len(meaningful) < len(levels) or any(map(_DECIMAL.fullmatch, numeric)):
            warn(message)
    mostly_distinct = len(levels) == rows >= 10 or len(levels) > max(MANY_LEVELS, rows / 2)
    if from_dot and (mostly_distinct or len(levels) > _TOO_MANY_FOR_DOT):
        raise DataError(
            f"Column {name!r} looks like an ID: it has {len(levels):,} different values in {rows:,} rows, "
            f"such as {levels[0]!r}, and each would become a dummy. Drop it, leave it out (. - {label}), "
            f"or embed it with e({label}). {as_factor}"
        )


def warn_of_near_twins(name: str, value: Value) -> None:
    spellings: dict[str, list[str]] = {}
    for level in value.levels:
        if isinstance(level, str):
            spellings.setdefault(level.strip().casefold(), []).append(level)
    if twins := [group for group in spellings.values() if len(group) > 1]:
        warn(
            f"Column {name!r} has levels that differ only in case or outer spaces: {sample_of(twins[0])}. "
            "They are modelled as different levels. To merge them, use .str.strip().str.lower()."
        )
