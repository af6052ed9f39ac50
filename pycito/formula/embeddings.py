"""The e() terms of a formula."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pycito.checks import check_count, check_number, suggest
from pycito.errors import DataError, FormulaError
from pycito.formula.functions.args import flag, scalar
from pycito.formula.functions.evaluate import Evaluator
from pycito.formula.functions.registry import bind
from pycito.formula.layout import TermFactor
from pycito.formula.limits import MAX_COLUMNS, MAX_DESIGN_SIZE
from pycito.formula.syntax.nodes import Call, Literal, Name, Node, Operation
from pycito.formula.syntax.terms import Expansion
from pycito.formula.tables.levels import Levels, level_key, level_positions, sample_of
from pycito.formula.tables.values import CallError


@dataclass(frozen=True, eq=False)
class Embedding:
    """A factor whose levels get learnt vectors.

    Attributes
    ----------
    weights
        Initial vectors, shaped (level, dim), or None.
    lambda_
        The penalty on these vectors; None leaves the model's in force.
    """

    column: str
    levels: Levels
    dim: int = 1
    weights: np.ndarray | None = None
    train: bool = True
    lambda_: float | None = None
    alpha: float = 1.0


def _parameters(group, dim=1, weights=None, train=True, lambda_=None, alpha=1):  # type: ignore[no-untyped-def]
    """The signature of e()."""


def embedding_arguments(node: Call) -> dict[str, Node]:
    try:
        return bind(node, _parameters)[1]
    except CallError as error:
        raise FormulaError(f"In {node.label}, {error}") from None


def embedded_node(node: Call) -> Node:
    group = embedding_arguments(node)["group"]
    if isinstance(group, Operation) and group.function == ":":  # it would be read as a sequence of numbers
        raise _not_one_column(node)
    return group


def _not_one_column(node: Call) -> FormulaError:
    return FormulaError(f"{node.label} must embed exactly one column. Combine several in the data first.")


def evaluated_nodes(expansion: Expansion) -> list[Node]:
    """The expressions that are computed for each row."""
    return [*expansion.pieces, *map(embedded_node, expansion.embeddings), *expansion.offsets]


def learn_embedding(
    node: Call, piece: TermFactor, constants: Evaluator, context: Mapping[str, Any]
) -> Embedding:
    if len(piece.variables) != 1:
        raise _not_one_column(node)
    if piece.coding == "number":
        raise DataError(
            f"{node.label} needs a categorical column, but {piece.node.label} is numeric. "
            f"Write e(factor({piece.node.label})) or give the column the category dtype."
        )
    arguments = embedding_arguments(node)
    given = {name: constants(arg) for name, arg in arguments.items() if name not in ("group", "weights")}
    try:
        weights = _weights(arguments["weights"], piece.levels, context) if "weights" in arguments else None
        dim = scalar(given.get("dim"), "dim", 1 if weights is None else weights.shape[1])
        widest = min(MAX_COLUMNS, MAX_DESIGN_SIZE // len(piece.levels))
        dim = check_count(f"dim in {node.label}", dim, 1, widest)
        if weights is not None and weights.shape[1] != dim:
            raise CallError(f"dim is {dim}, but the weights have {weights.shape[1]} columns.")
        penalty = scalar(given.get("lambda_"), "lambda")
        return Embedding(
            column=piece.variables[0],
            levels=piece.levels,
            dim=dim,
            weights=weights,
            train=flag(given.get("train"), "train", True),
            lambda_=None if penalty is None else check_number(f"lambda in {node.label}", penalty, 0),
            alpha=check_number(f"alpha in {node.label}", scalar(given.get("alpha"), "alpha", 1.0), 0, 1),
        )
    except CallError as error:
        raise FormulaError(f"In {node.label}, {error}") from None


def _weights(node: Node, levels: Levels, context: Mapping[str, Any]) -> np.ndarray:
    name = node.name if isinstance(node, Name) else node.value if isinstance(node, Literal) else None
    if not isinstance(name, str) or name not in context:
        raise CallError(
            f"weights must name an entry of context.{suggest(name, context)} "
            'Write weights = w and pass context={"w": array}.'
        )
    given = context[name]
    if isinstance(given, pd.DataFrame | pd.Series):
        rows = level_positions(given.index.tolist())
        if len(rows) < len(given):
            raise CallError("the index of the weights repeats a level.")
        if absent := [level for level in levels if level_key(level) not in rows]:
            raise CallError(
                f"the index of the weights lacks the levels {sample_of(absent)}. "
                "Label the rows by level, or pass an array in the order of the levels."
            )
        given = given.iloc[[rows[level_key(level)] for level in levels]]
    try:
        weights = np.asarray(given.detach().cpu() if hasattr(given, "detach") else given).astype(float)
    except (TypeError, ValueError):
        raise CallError("the weights must be numbers.") from None
    if weights.ndim not in (1, 2) or len(weights) != len(levels):
        n_levels = len(levels)
        raise CallError(f"the weights need one row for each of the {n_levels:,} levels, not {weights.shape}.")
    if not np.isfinite(weights).all():
        raise CallError("the weights have missing or infinite values.")
    return weights.reshape(len(levels), -1)
