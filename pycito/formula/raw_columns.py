"""What the recipe adds to a formula for the columns of a raw table, and which it leaves out."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from pycito.errors import warn
from pycito.formula.embeddings import evaluated_nodes
from pycito.formula.functions.calendar import YEAR, cycles, local_times
from pycito.formula.syntax.nodes import Call, Literal, Name, Node, call, names_in
from pycito.formula.syntax.terms import Expansion
from pycito.formula.tables import guards
from pycito.formula.tables.frames import Table
from pycito.formula.tables.levels import sample_of
from pycito.formula.tables.reading import read_column
from pycito.formula.tables.values import MISSING, Value

MOST_DUMMIES = 20
_DISTINCT_SHARE, _FEWEST_ROWS = 0.9, 10  # of an ID
_WIDEST = 8
_ROWS_PER_CALENDAR_COLUMN, _ROWS_PER_DAY, _FEWEST_DAYS = 10, 3, 20


def adapted(expansion: Expansion, table: Table, context: Collection[str]) -> Expansion:
    """Only a column that is a term by itself, and in no other, is touched."""
    pieces, embeddings = list(expansion.pieces), list(expansion.embeddings)
    removed, left_out = set(), defaultdict(list)
    for at, node in _lone_columns(expansion, table):
        column, in_dot = table.column(node.name), node.name in expansion.only_in_dot
        value, timezone = read_column(column, node.name, False)
        levels = len(np.unique(value.data[value.data != MISSING])) if value.is_coded else 0
        cause = _why_left_out(value, levels, table) if in_dot else ""
        if value.kind == "text" and levels > (1 if cause else MOST_DUMMIES):
            guards.check_text(node.name, value, from_dot=in_dot, may_be_wide=True)
        if cause:
            left_out[cause].append(node.name)
            removed.add(at)
        elif len(value.levels) == 1:  # its gaps are all that it tells
            pieces[at] = call("is.na", node) if value.missing().any() else node
        elif value.kind == "date":
            of_calendar, of_days = _calendar_terms(node, value, timezone, context)
            pieces, embeddings = pieces + of_calendar, embeddings + of_days
        elif value.kind != "ordered" and levels > MOST_DUMMIES:
            embeddings.append(_embedded(node, levels))
            removed.add(at)
    for cause, names in left_out.items():
        warn(f"Left out the columns that {cause}: {sample_of(names)}. To say so yourself, drop them.")
    kept = {at: new for new, at in enumerate(at for at in range(len(pieces)) if at not in removed)}
    terms = [*expansion.terms, *((at,) for at in range(len(expansion.pieces), len(pieces)))]
    terms = [tuple(kept[at] for at in term) for term in terms if term[0] in kept]
    return replace(expansion, pieces=[pieces[at] for at in kept], terms=terms, embeddings=embeddings)


def _lone_columns(expansion: Expansion, table: Table) -> list[tuple[int, Name]]:
    """Those that are not plain numbers, with their positions among the pieces."""
    uses = Counter(name for node in evaluated_nodes(expansion) for name in names_in(node))
    crossed = {at for term in expansion.terms if len(term) > 1 for at in term}
    frame = table.frame
    are_numbers = (
        frame.dtypes.map(pd.api.types.is_numeric_dtype).to_numpy(bool) & frame.notna().any().to_numpy()
    )
    others = {name for name in uses if name in table.positions and not are_numbers[table.position(name)]}
    bare = [(at, node) for at, node in enumerate(expansion.pieces) if isinstance(node, Name)]
    return [(at, n) for at, n in bare if at not in crossed and uses[n.name] == 1 and n.name in others]


def _why_left_out(value: Value, levels: int, table: Table) -> str:
    gaps = value.missing()
    if gaps.all() or (len(value.levels) == 1 and not gaps.any()):
        return "hold one value or none"
    rows = _distinct_rows(table.frame) if levels > MOST_DUMMIES else len(gaps)
    is_id = value.kind != "ordered" and rows >= _FEWEST_ROWS and levels >= _DISTINCT_SHARE * rows
    return "differ in nearly every row, as an ID does" if is_id else ""


def _distinct_rows(frame: pd.DataFrame) -> int:
    """Copies of a row share its ID. They are told by the numbers, if those differ in most other rows."""
    numbers = frame.select_dtypes("number")
    if numbers.shape[1] < 2:
        return len(frame)
    distinct = pd.util.hash_pandas_object(numbers, index=False).nunique()
    if distinct > _DISTINCT_SHARE * len(frame):
        return len(frame)
    labels = frame.select_dtypes(exclude="number").astype(str)
    whole = pd.util.hash_pandas_object(pd.concat([numbers, labels], axis=1), index=False).nunique()
    return whole if distinct > _DISTINCT_SHARE * whole else len(frame)


def _embedded(node: Node, levels: int) -> Call:
    dim = min(_WIDEST, math.ceil(math.log2(levels)))
    return Call("e", (node, Literal(float(dim), str(dim))), (None, "dim"))


def _calendar_terms(
    node: Name, value: Value, timezone: str | None, context: Collection[str]
) -> tuple[list[Node], list[Call]]:
    """A date's cycles and an embedding of its days, as far as there are rows for them."""
    zone = (Literal(timezone, f'"{timezone}"'),) if timezone not in (None, "UTC") else ()

    def of_date(function: str) -> Call:
        # The package keeps a function in the user's context from taking the built-in one's place.
        return Call(
            f"base::{function}" if function in context else function,
            (node, *zone),
            (None, "tz")[: 1 + len(zone)],
        )

    times = local_times(value, timezone).dropna()
    width, days = sum(map(len, cycles(times).values())), times.normalize().unique()
    pieces: list[Node] = [of_date("calendar")] if 0 < width <= len(times) / _ROWS_PER_CALENDAR_COLUMN else []
    if not pieces or len(days) < _FEWEST_DAYS:
        return pieces, []
    if len(times) >= _ROWS_PER_DAY * len(days):
        return pieces, [_embedded(of_date("day"), len(days))]
    return pieces, [_embedded(of_date("day_of_year"), 366)] if len(days) >= _ROWS_PER_DAY * YEAR else []
