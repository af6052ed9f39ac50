"""A sample as a loss sees it: targets, weights and the offset."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from pycito.data.options import RowOptions
from pycito.data.resampling import Split, hold_out
from pycito.data.sample import Sample, take_sample
from pycito.data.weights import weights_of_classes
from pycito.errors import ArgumentError, DataError, MissingResponseError
from pycito.families import Baseline, Family, Parameters
from pycito.formula import Columns, Encoder


@dataclass(frozen=True, eq=False)
class Dataset:
    """A sample with its encoded targets `y`, its weights and its offset.

    `weights` joins row and class weights, with mean 1. A loss that wants weights has them in `y`.
    Splits number the rows of a separate `validation` set on from the last of these.
    """

    sample: Sample
    y: np.ndarray
    weights: np.ndarray | None
    offset: np.ndarray | None  # (row, output)
    validation: Dataset | None = None

    @classmethod
    def of(cls, sample: Sample, family: Family, offset: np.ndarray | None, class_weights: Any) -> Dataset:
        y, weights = family.encode(sample.response), sample.weights
        if weights is not None and family.wants_weights:
            y, weights = np.hstack([y, weights]), None
        if weights is not None and weights.shape[1] not in (1, family.n_terms):
            several = f", or {family.n_terms}: one per response" if family.n_terms > 1 else ""
            raise DataError(f"weights has {weights.shape[1]} columns, but this loss takes one{several}.")
        if class_weights is not None:
            codes = family.class_codes(y)
            if codes is None or family.classes is None:
                raise ArgumentError(
                    f"class_weights needs one class per row, which {sample.response.label} with the loss "
                    f"{family.name!r} does not have. Use weights instead."
                )
            by_class = weights_of_classes(class_weights, family.classes, codes)[:, None]
            weights = by_class if weights is None else weights * by_class
        if weights is not None:
            family.check_weights()
            if not weights.any():
                raise DataError("Every row has weight 0. Give some rows a positive weight.")
            weights = weights / weights.mean()
        return cls(sample, y, weights, None if offset is None else np.outer(offset, family.offset_mask))

    @classmethod
    def of_new_rows(
        cls,
        encoder: Encoder,
        family: Family,
        options: RowOptions,
        data: Any,
        Y: Any,
        weights: Any,
        unseen: str,
    ) -> Dataset:
        """Rows that are only scored."""
        columns, frame = encoder.read(data, unseen=unseen, response=True, Y=Y), encoder.lookup_frame(data, Y)
        sample, design = take_sample(encoder, columns, frame, options.for_scoring(frame, weights))
        return cls.of(sample, family, design.offset, options.class_weights)

    def validated_on(
        self, rows: tuple[Any, Any], encoder: Encoder, family: Family, options: RowOptions
    ) -> Dataset:
        """With these inputs and their `Y` as the validation set. New levels there get the average effect."""
        try:
            apart = self.of_new_rows(encoder, family, options, *rows, None, "average")
        except MissingResponseError:
            raise DataError("validation has no response. Pass a pair: validation=(X, Y).") from None
        except DataError as error:
            raise DataError(f"In validation: {error}") from None
        unweighted = ((0, 0), (0, self.y.shape[1] - apart.y.shape[1]))  # for a loss that wants weights
        return replace(self, validation=replace(apart, y=np.pad(apart.y, unweighted, constant_values=1)))

    def with_columns(self, columns: Columns) -> Dataset:
        return replace(self, sample=replace(self.sample, columns=columns))

    def shared_split(self, options: RowOptions, seed: int) -> Split:
        """The user's validation rows and the rest. Rows of weight 0 are in neither."""
        counted = np.arange(len(self.y)) if self.weights is None else np.flatnonzero(self.weights.any(1))
        split = hold_out(counted, self.sample.blocks, self.sample.validation_rows(options.validation), seed)
        if self.validation is None:
            return split
        return Split(split.train, len(self.y) + np.arange(len(self.validation.y), dtype=np.int32))

    def loss(self, family: Family, eta: np.ndarray, parameters: Parameters, rows: Any = slice(None)) -> float:
        """The mean loss over `rows`, where `eta` is shaped (those rows, output) and includes any offset."""
        y = self.y[rows]
        weights = np.ones((len(y), 1)) if self.weights is None else self.weights[rows]
        arrays = (eta, y, weights / weights.mean(1).sum())
        outputs, targets, shares = (torch.from_numpy(array)[None] for array in arrays)
        return float(family.loss(outputs, targets, shares, parameters))

    def baseline_loss(self, family: Family, baseline: Baseline, rows: Any = slice(None)) -> float:
        offset = np.zeros((len(self.y[rows]), 1)) if self.offset is None else self.offset[rows]
        return self.loss(family, baseline.intercept + offset, baseline.parameters, rows)
