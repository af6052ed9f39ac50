"""The section "formula": the expanded formula, and what it learnt from the training rows."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from pycito.formula import Embedding, Encoder
from pycito.formula.functions.evaluate import TransformState
from pycito.formula.inputs import RightHandSide
from pycito.formula.layout import Term, TermFactor, embedded_variables
from pycito.formula.learning import FormulaSide
from pycito.formula.limits import MAX_COLUMNS
from pycito.formula.multimodal.entries import ArrayInput, Origin, VariableOrigins
from pycito.formula.outcome import LeftHandSide
from pycito.formula.syntax.nodes import Call, Literal, Name, Node, Operation, Sum, names_in
from pycito.formula.variables import Variable
from pycito.storage.fields import Entries, build, pick

_VARIABLE = "name kind levels timezone smooth fill spread"
_FACTOR = "coding suffixes levels shares"
_EMBEDDING = "column levels dim weights train lambda_ alpha"
_ARRAY = "entry shape transform"
_LEARNT = "context learnt=states"
_NODES: dict[type, str] = {
    Literal: "value text=label",
    Sum: "signs",
    Operation: "operator=function",
    Call: "call=spelling keywords",
}


def write_formula(encoder: Encoder) -> Entries:
    inputs, outcome, catalogue = encoder._inputs, encoder._outcome, encoder._catalogue
    embeddings = zip(inputs.embeddings, inputs.embedded, strict=True)
    return {
        "text": encoder.formula,
        "from_xy": encoder._from_xy,
        "predictors": _write_side(inputs.side, inputs.pieces),
        "explained": list(encoder.variables),
        "terms": [pick(term, "factors=pieces drop_first") for term in inputs.terms],
        "offsets": list(map(_write_factor, inputs.offsets)),
        "embeddings": [pick(e, _EMBEDDING) | {"factor": _write_factor(factor)} for e, factor in embeddings],
        "towers": [list(ends) for ends in inputs.group_ends],
        "response": outcome and _write_side(outcome.side, outcome.pieces) | pick(outcome, "label names"),
        "arrays": [{"name": name} | pick(array, _ARRAY) for name, array in encoder.arrays.items()],
        "tables": catalogue
        and {
            side: {
                name: [list(origin) for origin in origins]
                for name, origins in getattr(catalogue, side).items()
            }
            for side in ("predictors", "responses")
        }
        | pick(catalogue, "headers"),
    }


def read_formula(section: Entries) -> Encoder:
    inputs, response, tables = _read_inputs(section), section["response"], section["tables"]
    outcome = catalogue = None
    if response:
        factors = _read_factors(response["factors"], response)
        outcome = build(
            LeftHandSide, response, "label names", side=_read_side(response, {}, {}), pieces=factors
        )
    if tables:
        origins = {
            side: {name: tuple(Origin(*origin) for origin in found) for name, found in tables[side].items()}
            for side in ("predictors", "responses")
        }
        catalogue = build(VariableOrigins, tables, "headers", **origins)
    return build(
        Encoder,
        section,
        "text=formula from_xy=_from_xy",
        variables={name: inputs.side.variables[name] for name in section["explained"]},
        arrays={array["name"]: build(ArrayInput, array, _ARRAY) for array in section["arrays"]},
        _inputs=inputs,
        _outcome=outcome,
        _catalogue=catalogue,
    )


def _read_inputs(section: Entries) -> RightHandSide:
    predictors = section["predictors"]
    factors = _read_factors(predictors["factors"], predictors)
    terms: list[Term] = []
    columns: dict[str, list[int]] = {}
    for term in section["terms"]:
        used, start = [factors[at] for at in term["factors"]], terms[-1].stop if terms else 0
        widths = [factor.width - drop for factor, drop in zip(used, term["drop_first"], strict=True)]
        stop = start + math.prod(widths)
        if stop > MAX_COLUMNS:
            raise ValueError("its formula has too many columns")
        terms.append(build(Term, term, "factors=pieces drop_first", widths=widths, start=start, stop=stop))
        for name in {name for factor in used for name in factor.variables}:
            columns.setdefault(name, []).extend(range(start, stop))
    embeddings = tuple(build(Embedding, embedding, _EMBEDDING) for embedding in section["embeddings"])
    embedded = _read_factors([embedding["factor"] for embedding in section["embeddings"]], predictors)
    return RightHandSide(
        _read_side(predictors, columns, embedded_variables(embedded, factors)),
        factors,
        tuple(terms),
        _read_factors(section["offsets"], predictors),
        embedded,
        embeddings,
        tuple((int(n_terms), int(n_embeddings)) for n_terms, n_embeddings in section["towers"]),
    )


def _write_side(side: FormulaSide, factors: Sequence[TermFactor]) -> Entries:
    variables = [pick(variable, _VARIABLE) for variable in side.variables.values()]
    return {"variables": variables, "factors": list(map(_write_factor, factors))} | pick(side.memory, _LEARNT)


def _read_side(side: Entries, columns: Mapping[str, list[int]], embedded: Mapping[str, int]) -> FormulaSide:
    variables = {}
    for variable in side["variables"]:
        name = variable["name"]
        variables[name] = build(
            Variable, variable, _VARIABLE, columns=columns.get(name, ()), embedding=embedded.get(name)
        )
        if "dateutil/" in (variable["timezone"] or ""):
            raise ValueError("a time zone is a path")  # which pandas would read
    return FormulaSide(variables, build(TransformState, side, _LEARNT))


def _write_factor(factor: TermFactor) -> Entries:
    return {"expression": _write_node(factor.node)} | pick(factor, _FACTOR)


def _read_factors(factors: list[Entries], side: Entries) -> tuple[TermFactor, ...]:
    known, nodes = (
        {variable["name"] for variable in side["variables"]},
        [_read_node(f["expression"]) for f in factors],
    )
    return tuple(
        build(
            TermFactor,
            factor,
            _FACTOR,
            node=node,
            variables=[name for name in names_in(node) if name in known],
        )
        for factor, node in zip(factors, nodes, strict=True)
    )


def _write_node(node: Node) -> str | Entries:
    if isinstance(node, Name):
        return node.name
    entries = pick(node, _NODES[type(node)])
    return entries if isinstance(node, Literal) else entries | {"args": list(map(_write_node, node.args))}


def _read_node(node: str | Entries) -> Node:
    if isinstance(node, str):
        return Name(node)
    kind = (
        Sum if "signs" in node else Operation if "operator" in node else Call if "call" in node else Literal
    )
    arguments = {} if kind is Literal else {"args": list(map(_read_node, node["args"]))}
    return build(kind, node, _NODES[kind], **arguments)  # type: ignore[return-value]
