"""Predictions as users get them: reduced over members, labelled, and NaN where a row is incomplete."""

from typing import Any

import numpy as np
import pandas as pd

from pycito.checks import check_count
from pycito.errors import ArgumentError, warn
from pycito.explain.population import held_out
from pycito.families import Family, heads_of
from pycito.fitting.fit import Fit
from pycito.formula import Columns
from pycito.nets.predictor import Predictor


def predict_outputs(predictor: Predictor, columns: Columns, kind: str, reduce: str) -> Any:
    scale = "link" if kind == "link" else "response"
    family, names = predictor.family, predictor.names(scale)
    if kind == "class":  # refuses a model without classes before any work
        _classes(family, np.zeros((1, 0, len(names))), columns.index[:0], reduce)
    values = np.empty((len(predictor) if reduce == "none" else 1, len(columns), len(names)))
    overflowed = 0
    for rows, design in predictor.chunks(columns):
        by_member = predictor.on_scale(predictor.eta(design), scale).numpy()
        with np.errstate(invalid="ignore", over="ignore"):
            reduced = by_member if reduce == "none" else getattr(np, reduce)(by_member, axis=0, keepdims=True)
        overflowed += int((design.complete & ~np.isfinite(reduced).all((0, 2))).sum())
        reduced[:, ~design.complete] = np.nan
        values[:, rows] = reduced
    if overflowed:
        warn(
            f"The predictions of {overflowed} rows overflowed. "
            "Their inputs lie far outside the training data."
        )

    if kind == "class":
        return _classes(family, values, columns.index, reduce)
    if reduce == "none":
        return values
    return pd.DataFrame(values[0], columns.index, pd.Index(names, name=scale), copy=False)


def _classes(family: Family, means: np.ndarray, index: pd.Index, reduce: str) -> Any:
    """With several responses, a column for each that has classes."""
    heads = heads_of(family)
    found = {
        head.name: (head.family.predict_class(means[..., head.responses]), list(head.family.classes or ()))
        for head in [head for head in heads if head.family.classes is not None] or heads
    }
    if reduce == "none":
        named = [np.array([*classes, np.nan], object)[codes] for codes, classes in found.values()]
        return np.stack(named, -1)
    labels = {name: pd.Categorical.from_codes(codes[0], classes) for name, (codes, classes) in found.items()}
    if len(heads) == 1:
        return pd.Series(labels[heads[0].name], index, name="class")
    return pd.DataFrame(labels, index).rename_axis(columns="class")


def predict_features(
    predictor: Predictor, columns: Columns, every_member: bool, layer: Any, flattened: bool
) -> Any:
    """By default the last hidden layer, or with `flattened` what the first of them reads."""
    hidden = len(predictor.net.layers) - 1
    if layer is not None and not hidden:
        raise ArgumentError("layer chooses among hidden layers, and this model has none. Leave it out.")
    usual = 0 if flattened else hidden
    depth = usual if layer is None else check_count("layer", layer, -hidden, hidden - 1) % hidden + 1
    predictor = predictor if every_member else predictor.select(slice(1))
    width = predictor.net.dense.widths[depth]
    values = np.empty((len(predictor), len(columns), width))
    for rows, design in predictor.chunks(columns, width):
        features = predictor.features(design, depth).numpy()
        values[:, rows] = np.where(design.complete[:, None], features, np.nan)
    names = pd.Index([f"unit_{k + 1}" for k in range(width)], name="embedding")
    return values if every_member else pd.DataFrame(values[0], columns.index, names, copy=False)


def require_held_out(fit: Fit, purpose: str, shared: bool) -> np.ndarray:
    """The rows that each member predicts without having trained on them, shaped (member, row)."""
    if not (held := held_out(fit, shared)).any():
        raise ArgumentError(
            f"{purpose} needs rows that a member was not trained on, and this fit has none. "
            "Fit with bootstrap=30, or with validation=0.2."
        )
    return held
