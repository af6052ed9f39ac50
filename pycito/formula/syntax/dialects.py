"""Rewrites the calls of patsy and formulaic that are syntax, not functions of values: Q() and contrasts."""

from pycito.errors import FormulaError
from pycito.formula.syntax.nodes import Call, Literal, Name, Node

_TREATMENT = ("Treatment", "TreatmentContrasts", "contr.treatment", "treatment")
_OTHER_CONTRASTS = ("Sum", "Helmert", "Diff", "Poly", "sum", "helmert", "poly")


def in_r_dialect(node: Call) -> Node:
    """`Q("a b")` as the name `a b`, and `C(g, Treatment("v"))` as `C(g, reference = "v")`."""
    match node:
        case Call("Q", (Literal(str() as name),)):
            return Name(name)
        case Call("C", (column, *others), (first, *keywords)):
            rest = [new for old in zip(keywords, others, strict=True) for new in _as_arguments(*old, node)]
            args, keys = (column, *(arg for _, arg in rest)), (first, *(key for key, _ in rest))
            return Call("C", args, keys)
    return node


def _as_arguments(keyword: str | None, arg: Node, whole: Call) -> list[tuple[str | None, Node]]:
    """What a contrast says of the reference level. Any other argument stays as it is."""
    name = arg.name if isinstance(arg, Name) else arg.spelling if isinstance(arg, Call) else ""
    name = name.removeprefix("patsy.").removeprefix("contrasts.")
    if keyword not in (None, "contr", "contrast", "contrasts"):
        return [(keyword, arg)]
    if name in _TREATMENT:
        given = list(zip(arg.keywords, arg.args, strict=True)) if isinstance(arg, Call) else []
        match given:
            case []:
                return []
            case [(None | "reference" | "base", level)]:
                return [("reference", level)]
            case [(None | "n", _), (None | "base", position)] if name == "contr.treatment":  # as R writes it
                return [("base", position)]
    elif keyword is None and name not in _OTHER_CONTRASTS and not name.startswith("contr."):
        return [(keyword, arg)]
    column = whole.args[0].label
    raise FormulaError(
        f"In {whole.label}, the contrast {arg.label} is not offered: levels are compared with one reference "
        f'level. Write C({column}), or choose that level with C({column}, Treatment("level")).'
    )
