"""Averages of working models' predictions over rows in which some variables take other values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy
import torch
from torch import Tensor

from pycito.explain.debiased.sample import Sample, linear_predictors, values_of
from pycito.explain.debiased.terms import Term
from pycito.explain.debiased.working_model import MOST_MEMBERS, WorkingModel
from pycito.explain.explainer import Explainer
from pycito.explain.perturbed_rows import PerturbedRows, Setting, changed_columns
from pycito.explain.rows import Means, Rows
from pycito.inference.estimates import Estimates
from pycito.memory import RUN_CELLS, runs

GROUP = "\0group"  # among a row's values; no column can have this name
_BUCKETS = 256  # into which rows are pooled for the error of sampling them


class Stencil(NamedTuple):
    """Variants of each row. With `weights` (variant, row or 1) they add up to one item; else each is one."""

    setting: Setting
    weights: np.ndarray | None = None
    is_slope: bool = False

    @property
    def variants(self) -> int:
        return max((len(values) for values in self.setting.values()), default=1)

    def part(self, variants: slice) -> Setting:
        return {name: values[variants] for name, values in self.setting.items()}


class Evaluation:
    """Some rows, ready for working models to predict at other values of their variables.

    Where the rows stand for a population, drawing them is a further source of error. It counts `sampling`
    times. `with_networks` evaluates all members, as `network_means` needs.
    """

    def __init__(
        self, explainer: Explainer, rows: Rows, sampling: float = 1, with_networks: bool = False
    ) -> None:
        predictor = explainer.predictor if with_networks else explainer.predictor.select(slice(MOST_MEMBERS))
        self._explainer, self.rows, self._sampling = (
            replace(explainer, predictor=predictor).precise,
            rows,
            sampling,
        )
        self._design = predictor.encoder.design(rows.columns)
        self._groups = np.zeros(len(rows), int) if rows.groups is None else rows.groups
        self._values = values_of(explainer, rows.columns) | {GROUP: self._groups[None]}
        self._by_term: dict[object, np.ndarray] = {}

    @cached_property
    def _perturbed(self) -> list[PerturbedRows]:
        return list(PerturbedRows.in_runs(self._explainer, self.rows.columns))

    def outputs(self, setting: Setting) -> Tensor:
        """The members' outputs, shaped (member, variant, row, output)."""
        parts = (
            p.eta({n: x[:, p.run] if x.shape[1] > 1 else x for n, x in setting.items()})
            for p in self._perturbed
        )
        return torch.cat(list(parts), 2)

    def network_means(self, stencil: Stencil, scale: str) -> np.ndarray:
        """What `means` gives for the networks themselves."""
        predictor, weights = self._explainer.predictor, stencil.weights
        means = Means(
            1, stencil.variants if weights is None else 1, self.rows.n_groups, len(predictor.names(scale))
        )
        for variants in self._runs(stencil, len(predictor) * predictor.net.n_outputs):
            eta = self.outputs(stencil.part(variants))
            values = predictor.on_scale(eta.flatten(1, 2), scale).mean(0).unflatten(0, eta.shape[1:3]).numpy()
            values = values if weights is None else (values * weights[..., None]).sum(0, keepdims=True)
            means.add(
                values[None], self.rows.weights[None], self._groups, variants if weights is None else slice(1)
            )
        return means.result()[0]

    def _runs(self, stencil: Stencil, cells: int) -> list[slice]:
        step = stencil.variants if stencil.weights is not None else RUN_CELLS // (cells * len(self.rows))
        return runs(stencil.variants, step)

    def means(self, models: Sequence[WorkingModel | None], stencil: Stencil, scale: str) -> Estimates:
        """Shaped (item, group, response), and NaN for a response without a model."""
        sample = next(model.sample for model in models if model)
        found: list[list[tuple[np.ndarray, np.ndarray]]] = [[] for _ in models]
        for variants in self._runs(stencil, 3 * MOST_MEMBERS * len(models)):
            moved = _Moved(self, sample, stencil.part(variants))
            for parts, model in zip(found, models, strict=True):
                if model:
                    parts.append(self._average(model, moved, stencil, scale))
        items = stencil.variants if stencil.weights is None else 1
        values = np.full((items, self.rows.n_groups, len(models)), np.nan)
        errors = np.zeros((*values.shape, max(parts[0][1].shape[-1] for parts in found if parts)))
        for k, parts in enumerate(found):
            if parts:
                values[..., k], of_response = map(np.concatenate, zip(*parts, strict=True))
                errors[:, :, k, : of_response.shape[-1]] = of_response
        errors[np.isnan(values)] = np.nan
        return Estimates(
            values, errors, np.array([model.regression.errors[1] if model else 1 for model in models])
        )

    @np.errstate(invalid="ignore", over="ignore", divide="ignore")
    def _average(
        self, model: WorkingModel, moved: _Moved, stencil: Stencil, scale: str
    ) -> tuple[np.ndarray, np.ndarray]:
        """The means (item, group), and their errors: from the coefficients, the members and the rows."""
        fit, weights, blocks = model.regression, stencil.weights, self._blocks(model, moved, stencil.is_slope)
        eta = moved.offsets[..., model.response] + sum(x @ fit.coefficients[at] for at, x in blocks)
        eta = np.broadcast_to(eta, (moved.variants, len(self.rows))).copy()
        values, slopes = fit.score.mean(eta) if scale == "response" else (eta, np.ones_like(eta))
        if weights is not None:
            values, slopes = ((values - values[:1]) * weights).sum(0, keepdims=True), slopes * weights
        known = np.isfinite(values).all(0) & (self._groups >= 0)
        groups, shares = self._groups.clip(0), self.rows.weights * known
        shares = shares / np.bincount(groups, shares, self.rows.n_groups)[groups]
        shares, values, slopes = (np.where(known & (shares > 0), x, 0) for x in (shares, values, slopes))
        shape, rows = (self.rows.n_groups, len(groups)), np.arange(len(groups))
        by_group = scipy.sparse.csr_array((shares, (groups, rows)), shape)
        means = np.where(by_group.sum(1) > 0, (by_group @ values.T).T, np.nan)

        def gradient(x: np.ndarray) -> np.ndarray:
            """Of the means, by the coefficients of the columns `x`; shaped (item, group, column)."""
            if x.shape[1] == 1 < len(rows):
                each = (by_group @ slopes.T).T[..., None] * x
            elif len(x) == 1 and (shape[0] == 1 or weights is not None):
                total = slopes if weights is None else slopes.sum(0, keepdims=True)
                return (
                    ((total * shares) @ x[0])[:, None]
                    if shape[0] == 1
                    else (by_group @ (total.T * x[0]))[None]
                )
            else:
                x = np.broadcast_to(x, (len(slopes), *x.shape[1:]))
                each = np.stack(
                    [by_group @ np.nan_to_num(a[:, None] * b) for a, b in zip(slopes, x, strict=True)]
                )
            return each if weights is None else each.sum(0, keepdims=True)

        gradients = np.zeros((*means.shape, fit.x.shape[1]))
        for at, x in blocks:
            gradients[..., at] += gradient(x)
        errors = [gradients @ fit.errors[0]]
        if model.network_fit is not None and len(outputs := moved.outputs[..., model.response]) > 1:
            # What members differ in beyond the working model's reach is error that it cannot correct.
            differences = (
                gradient(np.moveaxis(outputs - outputs.mean(0), 0, -1)) - gradients @ model.member_fits
            )
            errors.append(differences * fit.coefficients[model.n_moving - 1] / (len(outputs) - 1) ** 0.5)
        if self._sampling:
            buckets = (rows if self.rows.clusters is None else self.rows.clusters) % _BUCKETS
            by_bucket = scipy.sparse.csr_array(
                (shares, (groups * _BUCKETS + buckets, rows)), (shape[0] * _BUCKETS, shape[1])
            )
            deviations = np.nan_to_num(values - means[:, groups]) * self._sampling
            errors.append((by_bucket @ deviations.T).T.reshape(*means.shape, _BUCKETS))
        return means, np.concatenate(errors, -1)

    def _unchanged(self, term: Term) -> np.ndarray:
        if term.columns not in self._by_term:
            self._by_term[term.columns] = term.columns(self._values)
        return self._by_term[term.columns]

    def _blocks(
        self, model: WorkingModel, moved: _Moved, is_slope: bool
    ) -> list[tuple[np.ndarray | slice, np.ndarray]]:
        """The model's columns with their positions, each shaped (variant or 1, row or 1, column)."""
        width, values = moved.unchanged.shape[2], self._values | dict(moved.setting)
        blocks: list[tuple[np.ndarray | slice, np.ndarray]] = [
            (slice(width), moved.unchanged),
            (moved.positions, moved.x),
        ]
        for term in model.terms:
            if not moved.setting.keys() & term.variables:
                x = self._unchanged(term)
            elif is_slope and term.damping is not None:
                x = term.columns(values) * term.damping + self._unchanged(term) * (1 - term.damping)
            else:
                x = term.columns(values)
            blocks.append((slice(width, width := width + x.shape[2]), x))
        if (linear := model.network_fit) is not None:
            column = moved.outputs[..., model.response].mean(0) - moved.offsets[..., model.response]
            column = column - moved.unchanged @ linear - moved.x @ linear[moved.positions]
            blocks.append((slice(width, width + 1), column[..., None]))
        return blocks


class _Moved:
    """The linear columns, offsets and networks' outputs of an evaluation's rows under one setting."""

    def __init__(self, evaluation: Evaluation, sample: Sample, setting: Setting) -> None:
        self._evaluation, self.setting = evaluation, setting
        explainer, columns, design = sample.explainer, evaluation.rows.columns, evaluation._design
        covariates = [explainer.covariates[name] for name in setting]
        positions = sorted({at for covariate in covariates for at in covariate.variable.columns})
        x, offset = changed_columns(explainer, columns, covariates, positions, setting)
        self.positions, self.x = np.array(positions, int), sample.standardized(x, positions)
        self.variants, self.offsets = len(x), sample.offsets(design.offset if offset is None else offset)
        self.unchanged = np.column_stack([sample.standardized(design.x), np.ones(len(columns))])[None]
        self.unchanged[..., positions] = 0

    @cached_property
    def outputs(self) -> np.ndarray:
        """Shaped (member, variant, row, response)."""
        family = self._evaluation._explainer.predictor.family
        return linear_predictors(family, self._evaluation.outputs(self.setting)[:MOST_MEMBERS])
