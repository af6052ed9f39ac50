"""Tells the two meanings of `|` apart: R's logical or, and lme4's random effect."""

from typing import TypeGuard

import numpy as np

from pycito.errors import FormulaError
from pycito.formula.functions.evaluate import Evaluator
from pycito.formula.syntax.nodes import Call, Literal, Node, Operation, Sum, format_name, names_in

_CROSSING = ("(", "+", "-", ":", "*", "/", "^", "%in%")
_CONDITIONS = ("==", "!=", "<", "<=", ">", ">=", "!", "&", "%in%", "is.na")
_COVARIANCES = ("us", "diag", "homdiag", "cs", "homcs", "ar1", "toep", "ou", "exp", "gau", "mat", "rr")


def refuse_random_effects(node: Node, bracketed: bool = False) -> None:
    """Search a right-hand side. As in lme4, a bar in brackets is a random effect."""
    if _is_bar(node):
        left, right = node.args
        is_or = _is_condition(right) or (node.function == "|" and not bracketed)
        if not is_or or _names_intercept(left):
            raise FormulaError(_refusal(node))
        refuse_random_effects(left)
        refuse_random_effects(right)
    elif isinstance(node, Sum) or (isinstance(node, Operation) and node.function in _CROSSING):
        for arg in node.args:
            refuse_random_effects(arg, bracketed=True)
    elif isinstance(node, Call) and node.function != "I":  # such as glmmTMB's ar1(time + 0 | site)
        for arg in filter(_is_bar, node.args):
            if node.function in _COVARIANCES or _names_intercept(arg):
                raise FormulaError(_refusal(arg))


def check_logical_or(node: Node, evaluator: Evaluator) -> None:
    """Other packages separate the parts of a formula with a bar, which as an or is mostly constant."""
    if not _is_bar(node):
        return
    if any(evaluator(arg).is_coded for arg in node.args):
        complaint = "labels are neither true nor false"
    elif len(np.unique((value := evaluator(node)).data[~value.missing()])) < 2:
        complaint = "it is the same in every row"
    else:
        return
    raise FormulaError(
        f"As in R's lm, {node.label} is one term, a logical or, but {complaint}. Join predictors with +, or "
        "write conditions, as in x > 0 | z > 0."
    )


def _refusal(bar: Operation) -> str:
    left, right = bar.args
    embeddings = " + ".join(f"e(factor({format_name(name)}))" for name in names_in(right) or ["group"])
    as_or = "" if _names_intercept(left) else f" For a logical or, write I({left.label} | {right.label})."
    return f"Random effects such as ({bar.label}) are not offered. Embed the groups with {embeddings}.{as_or}"


def _is_bar(node: Node) -> TypeGuard[Operation]:
    return isinstance(node, Operation) and node.function in ("|", "||")


def _is_condition(node: Node) -> bool:
    if isinstance(node, Operation) and node.function == "(":
        return _is_condition(node.args[0])
    if isinstance(node, Operation) and node.function == "%in%":  # between two columns, it nests them
        return not names_in(node.args[1])
    return isinstance(node, Operation | Call) and node.function in _CONDITIONS


def _names_intercept(node: Node) -> bool:
    if isinstance(node, Sum) or (isinstance(node, Operation) and node.function in ("(", "+", "-", "|")):
        return any(map(_names_intercept, node.args))
    return isinstance(node, Literal) and node.value in (0, 1)
