"""Taking a fit's rows out of it, and putting them back."""

from __future__ import annotations

import hashlib
import numbers
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pycito.data.options import separate_rows
from pycito.data.sample import take_sample
from pycito.data.training_rows import prepared
from pycito.errors import ArgumentError, DataError, StorageError
from pycito.fitting.fit import Fit
from pycito.fitting.plain_arguments import PER_ROW, is_per_row, plain_row_options
from pycito.fitting.row_counts import Withheld
from pycito.formula.tables.values import Value
from pycito.storage.encoding import Encoding
from pycito.storage.unused_levels import without_unused_levels
from pycito.training.dataset import Dataset
from pycito.training.member import Member


def with_candidates(fit: Fit, change: Callable[[Fit], Fit]) -> Fit:
    """`change` applied to the fit, and to those that its tuning kept."""
    if fit.tuning is not None and "models" in fit.tuning:
        models = [list(map(change, fits)) for fits in fit.tuning["models"]]
        fit = replace(fit, tuning=fit.tuning.assign(models=pd.Series(models, fit.tuning.index, object)))
    return change(fit)


class Packing:
    """A preparer of fits for writing. `lost` gathers the hooks whose results could not all be kept."""

    def __init__(self) -> None:
        self._done: dict[Any, Any] = {}  # a tuning's fits share their rows
        self.lost: set[str] = set()

    def as_it_is(self, fit: Fit) -> Fit:
        """With samples where they are, which may be in other files."""
        options = replace(fit.options, rows=plain_row_options(fit.options.rows))
        return replace(fit, options=options, members=[self._member(member, _plain) for member in fit.members])

    def named_by_rows(self, fit: Fit) -> Fit:
        """Without the names of unused levels. Fits with the same rows and encoder go on sharing them."""
        if not isinstance(fit.data, Dataset):  # nothing tells which levels its rows had
            return fit
        if (key := (fit.encoder, fit.data)) not in self._done:
            self._done[key] = without_unused_levels(fit)
        encoder, dataset = self._done[key]
        net = fit.net if encoder is fit.encoder else replace(fit.net, embeddings=encoder.embeddings)
        levels = replace(fit.levels, encoder=encoder, net=net)
        return replace(fit, encoder=encoder, net=net, levels=levels, data=dataset)

    def with_rows(self, fit: Fit) -> Fit:
        fit = self.named_by_rows(fit)
        return replace(self.as_it_is(fit), data=self._once(self._in_memory, fit.dataset))

    def without_rows(self, fit: Fit) -> Fit:
        fit = self.named_by_rows(fit)
        rows, row_counts = fit.options.rows, fit.row_counts
        withheld: dict[str, Any] = {name: Withheld() for name in PER_ROW if is_per_row(getattr(rows, name))}
        if isinstance(fit.data, Dataset):
            row_counts = replace(row_counts, fingerprints=self._once(fingerprints, fit.data))
        return replace(
            fit,
            data=row_counts,
            options=replace(fit.options, rows=plain_row_options(replace(rows, **withheld))),
            members=[self._member(member, _number) for member in fit.members],
            call=_withheld_from(fit.call),
        )

    def _once(self, function: Callable[[Any], Any], value: Any) -> Any:
        if (function, value) not in self._done:
            self._done[function, value] = function(value)
        return self._done[function, value]

    def _in_memory(self, dataset: Dataset) -> Dataset:
        columns = dataset.sample.columns
        arrays = {name: self._once(type(source).in_memory, source) for name, source in columns.arrays.items()}
        dataset = dataset.with_columns(replace(columns, arrays=arrays))
        return replace(dataset, validation=dataset.validation and self._in_memory(dataset.validation))

    def _member(self, member: Member, keep: Callable[[Any], Any]) -> Member:
        if not member.hook_results:
            return member
        kept = []
        for epoch, results in member.hook_results:
            kept.append((epoch, {name: keep(result) for name, result in results.items()}))
            self.lost.update(name for name, result in results.items() if kept[-1][1][name] is not result)
        return replace(member, hook_results=kept)


def _withheld_from(call: dict[str, Any]) -> dict[str, Any]:
    hidden = {name: Withheld() for name in (*PER_ROW, "blocking") if is_per_row(call.get(name))}
    return call | hidden | ({"tuning": _withheld_from(call["tuning"])} if call.get("tuning") else {})


def _number(result: Any) -> Any:
    is_number = isinstance(result, numbers.Real | np.bool_) or getattr(result, "shape", None) == ()
    return _plain(result) if is_number else None


def _plain(result: Any) -> Any:
    with suppress(StorageError, TypeError, RecursionError):
        trial = Encoding({})
        trial.contents({"result": result})
        if not trial.as_text:
            return result
    return repr(result)


def fingerprints(dataset: Dataset, number_new_levels: bool = False) -> dict[str, str]:
    """A digest of each input as it was given, by what a message calls it.

    New levels share one code, since their own ones depend on which names a file keeps.
    """
    sample, columns = dataset.sample, dataset.sample.columns

    def codes(value: Value) -> np.ndarray:
        is_plain = number_new_levels or not value.new_levels
        return value.data if is_plain else value.data.clip(max=len(value.levels) - value.new_levels)

    arrays = {
        "which rows are complete": sample.kept,
        **{f"column {name!r}": codes(value) for name, value in columns.predictors.items()},
        **{f"response {name!r}": value.data for name, value in columns.responses.items()},
        "weights": sample.weights if sample.counts is None else sample.counts,
        "bootstrap_blocking_variable": sample.blocks,
    }
    found = {label: _digest(values) for label, values in arrays.items() if values is not None}
    for name, source in columns.arrays.items():
        with suppress(DataError):  # a model must be saved even if its images are gone
            found[f"the samples of {name}"] = source.fingerprint()
    apart = fingerprints(dataset.validation, number_new_levels) if dataset.validation else {}
    return found | {f"{label} in validation": digest for label, digest in apart.items()}


def _digest(values: np.ndarray) -> str:
    """Of single precision, so that a table may have been through a text file."""
    with np.errstate(over="ignore"):
        rounded = np.asarray(values, "<f4", order="C") + np.float32(0)  # which makes -0.0 into 0.0
    rounded[np.isnan(rounded)] = np.nan
    return hashlib.sha256(rounded.tobytes()).hexdigest()


def attach_rows(fit: Fit, data: Any, Y: Any, further: Mapping[str, Any]) -> Fit:
    """The fit with these rows, which must be its own. `further` has `validation` and those in PER_ROW."""
    row_counts, encoder, rows = fit.row_counts, fit.encoder, fit.options.rows
    withheld = [name for name in PER_ROW if isinstance(getattr(rows, name), Withheld)]
    lacking = [name for name in withheld if further[name] is None]
    validation = separate_rows(further["validation"]) if row_counts.separate_rows else None
    if lacking := [*lacking, "validation"] if row_counts.separate_rows and not validation else lacking:
        raise ArgumentError(
            f"The fit was also given {' and '.join(lacking)} as data, which the file does not hold. Pass "
            f"{', '.join(f'{name}=' for name in lacking)} to pycito.load as you did to the fit."
        )
    given = {name: further[name] for name in withheld}
    rows = replace(rows, **given)
    frame = encoder.lookup_frame(data, Y)
    if len(frame) != row_counts.given:
        raise _other_rows(f"It has {len(frame):,} rows, and the fit had {row_counts.given:,}")
    # Dropped rows, and those that a fit went on with, may have other levels. The fingerprints decide.
    columns = encoder.read(data, unseen="average", response=True, Y=Y)
    sample, design = take_sample(encoder, columns, frame, rows)
    sample, design = prepared(sample, design, rows, row_counts.steps)
    dataset = Dataset.of(sample, fit.family, design.offset, rows.class_weights)
    if validation:
        dataset = dataset.validated_on(validation, encoder, fit.family, rows)
    check_same_rows(
        dataset, fingerprints(fit.data) if isinstance(fit.data, Dataset) else row_counts.fingerprints
    )

    def attached(model: Fit) -> Fit:
        if model.data is not fit.data and (
            isinstance(model.data, Dataset) or model.data.fingerprints != row_counts.fingerprints
        ):
            return model  # a candidate with other rows, or with its own
        options = replace(model.options, rows=replace(model.options.rows, **given))
        lacks = [name for name in given if isinstance(model.call.get(name), Withheld)]
        call = model.call | {name: getattr(plain_row_options(rows), name) for name in lacks}
        return replace(model, data=dataset, options=options, call=call)

    return with_candidates(fit, attached)


def check_same_rows(dataset: Dataset, expected: Mapping[str, str]) -> None:
    differing = list(expected)
    for number_new_levels in (False, True):  # the files of 0.2.0 number them
        found = fingerprints(dataset, number_new_levels) if differing else {}
        differing = [label for label in differing if found.get(label) != expected[label]]
    if differing:
        listed = ", ".join(differing[:5]) + (", ..." if len(differing) > 5 else "")
        raise _other_rows(f"Its values or their order differ in: {listed}")


def _other_rows(difference: str) -> DataError:
    return DataError(
        f"This is not the data that the model was fitted to. {difference}. The same rows are needed, in "
        "the same order. Other rows go to predict, score or continue_training."
    )
