"""What the recipe does with columns that dummies cannot stand for: it embeds them, or leaves them out."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from pycito.errors import warn
from pycito.formula.embeddings import evaluated_nodes
from pycito.formula.syntax.nodes import Call, Literal, Name, names_in
from pycito.formula.syntax.terms import Expansion
from pycito.formula.tables import guards
from pycito.formula.tables.frames import Table
from pycito.formula.tables.levels import sample_of
from pycito.formula.tables.reading import read_column
from pycito.formula.tables.values import MISSING

_DISTINCT_SHARE, _FEWEST_ROWS = 0.9, 10  # of an ID
_WIDEST = 8


def adapted(expansion: Expansion, table: Table) -> Expansion:
    """Only a column that is a term by itself, and in no other, is touched."""
    uses = Counter(name for node in evaluated_nodes(expansion) for name in names_in(node))
    crossed = {at for term in expansion.terms if len(term) > 1 for at in term}
    embeddings, removed, left_out = list(expansion.embeddings), set(), dict[str, list[str]]()
    for at, node in enumerate(expansion.pieces):
        if (
            not isinstance(node, Name)
            or at in crossed
            or uses[node.name] > 1
            or node.name not in table.positions
        ):
            continue
        column, in_dot = table.column(node.name), node.name in expansion.only_in_dot
        if pd.api.types.is_numeric_dtype(column) and column.notna().any():
            continue
        value, _ = read_column(column, node.name, False)
        if value.kind not in ("text", "factor") and not value.missing().all():
            continue
        codes = value.data[value.data != MISSING] if value.is_coded else np.zeros(0, int)
        levels = len(np.unique(codes))
        is_id = len(column) >= _FEWEST_ROWS and levels >= _DISTINCT_SHARE * len(column)
        if value.kind == "text" and (levels > guards.MANY_LEVELS or (is_id and in_dot)):
            guards.check_text(node.name, value, from_dot=in_dot, may_be_wide=True)
        if in_dot and (is_id or (levels < 2 and len(codes) in (0, len(column)) and len(value.levels) < 2)):
            cause = "differ in nearly every row, as an ID does" if is_id else "hold one value or none"
            left_out.setdefault(cause, []).append(node.name)
        elif levels > guards.MANY_LEVELS:
            dim = min(_WIDEST, math.ceil(math.log2(levels)))
            embeddings.append(Call("e", (node, Literal(float(dim), str(dim))), (None, "dim")))
        else:
            continue
        removed.add(at)
    for cause, names in left_out.items():
        warn(f"Left out the columns that {cause}: {sample_of(names)}. To say so yourself, drop them.")
    kept = [at for at in range(len(expansion.pieces)) if at not in removed]
    position = {at: new for new, at in enumerate(kept)}
    return replace(
        expansion,
        pieces=[expansion.pieces[at] for at in kept],
        terms=[tuple(position[at] for at in term) for term in expansion.terms if term[0] not in removed],
        embeddings=embeddings,
    )
