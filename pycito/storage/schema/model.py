"""A whole model: its sections, its options and its tuning."""

from __future__ import annotations

from typing import Any

import pandas as pd
import torch

from pycito.data.options import RowOptions
from pycito.errors import ArgumentError
from pycito.families import Baseline
from pycito.fitting.fit import Fit
from pycito.fitting.options import NetworkOptions, Options, RunOptions, StepOptions
from pycito.nets.levels import LevelAverager
from pycito.storage.fields import Entries, build, pick
from pycito.storage.objects import option_names
from pycito.storage.schema.data import read_counts, read_data, write_counts, write_data
from pycito.storage.schema.family import read_family, write_family
from pycito.storage.schema.formula import read_formula, write_formula
from pycito.storage.schema.members import read_members, write_members
from pycito.storage.schema.network import read_scaling, read_terms, write_scaling, write_terms
from pycito.training.dataset import Dataset

KINDS = ("dnn", "cnn", "mmn")
_GROUPS: dict[str, type] = {
    "network": NetworkOptions,
    "rows": RowOptions,
    "steps": StepOptions,
    "run": RunOptions,
}
_OPTIONS = "standardize ce seed"
_BASELINE = "intercept parameters loss"


def write_model(fit: Fit) -> Entries:
    rows = (
        {"data": write_data(fit.data)} if isinstance(fit.data, Dataset) else {"rows": write_counts(fit.data)}
    )
    return {
        "type": fit.kind,
        "formula": write_formula(fit.encoder),
        "family": write_family(fit.family),
        "scaling": write_scaling(fit.scaling),
        "terms": write_terms(fit.net),
        "baseline": pick(fit.baseline, _BASELINE),
        "given_weights": list(fit.levels.given),
        **write_members(fit.members, fit.net),
        **rows,
        "options": _write_options(fit.options),
        "tuning": None if fit.tuning is None else _write_tuning(fit.tuning),
        "call": fit.call,  # last, as it refers to the functions that the other sections hold
    }


def read_model(model: Entries) -> Fit:
    encoder, family = read_formula(model["formula"]), read_family(model["family"])
    scaling = read_scaling(model["scaling"])
    net = read_terms(model["terms"], encoder, scaling, family.n_parameters)
    if not (members := read_members(model, net)):
        raise ValueError("it has no members")
    return build(
        Fit,
        model,
        "call",
        kind=KINDS[KINDS.index(model["type"])],
        encoder=encoder,
        family=family,
        scaling=scaling,
        net=net,
        baseline=build(Baseline, model["baseline"], _BASELINE),
        levels=build(LevelAverager, model, "given_weights=given", encoder=encoder, net=net, scaling=scaling),
        members=members,
        data=read_data(model["data"]) if "data" in model else read_counts(model["rows"]),
        options=_read_options(model["options"]),
        tuning=model["tuning"] and _read_tuning(model["tuning"]),
    )


def _write_options(options: Options) -> Entries:
    entries = pick(options, _OPTIONS)
    for group, kind in _GROUPS.items():
        entries |= pick(getattr(options, group), option_names(kind))
    return entries


def _read_options(entries: Entries) -> Options:
    def groups(entries: Entries) -> dict[str, Any]:
        return {group: build(kind, entries, option_names(kind)) for group, kind in _GROUPS.items()}

    try:
        return build(Options, entries, _OPTIONS, **groups(entries))
    except ArgumentError:  # this machine lacks the GPUs that trained the model
        return build(
            Options, entries, _OPTIONS, **groups(entries | {"device": torch.device("cpu"), "NGPU": 1})
        )


def _write_tuning(table: pd.DataFrame) -> Entries:
    if "models" not in table:
        return {"table": table}
    return {
        "table": table.assign(models=None),
        "models": [list(map(write_model, fits)) for fits in table["models"]],
    }


def _read_tuning(section: Entries) -> pd.DataFrame:
    table = section["table"]
    if "models" not in section:
        return table
    return table.assign(
        models=pd.Series([list(map(read_model, m)) for m in section["models"]], table.index, object)
    )
