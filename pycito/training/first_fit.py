"""From a table and checked options to a trained fit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pycito.data.resampling import TRAINING, Split, stream
from pycito.data.sample import take_sample
from pycito.errors import ArgumentError
from pycito.families import Baseline, Family, make_family, wants_weights
from pycito.formula import Columns, Design, Encoder
from pycito.nets.dense import DenseNet, Layer
from pycito.nets.levels import LevelAverager
from pycito.nets.scaling import Scaling
from pycito.nets.waves import NO_WAVES
from pycito.training import recipe
from pycito.training.fit import Fit
from pycito.training.member import Member
from pycito.training.options import Options
from pycito.training.pilot import Pilot
from pycito.training.start import Start, flatten_start, started_waves
from pycito.training.task import Task

MOST_WEIGHTS = 10**9

FitEncoder = Callable[..., tuple[Encoder, Columns]]  # takes `impute` and `learn_rows`


@dataclass(frozen=True, kw_only=True, eq=False)
class Table:
    """The encoded rows and their loss: all that does not depend on the network or on how it trains."""

    fit_encoder: FitEncoder
    imputes: bool
    encoder: Encoder
    design: Design
    family: Family
    task: Task
    baseline: Baseline
    shared: Split
    start: dict[str, Any]

    @classmethod
    def read(
        cls,
        fit_encoder: FitEncoder,
        frame: pd.DataFrame,
        options: Options,
        loss: Any,
        custom: Any,
        start: Any,
    ) -> Table:
        rows, imputes = options.rows, options.rows.na_action == "impute"
        encoder, columns = fit_encoder(impute=imputes)
        sample, design = take_sample(encoder, columns, frame, rows)
        n_weights = sample.weights.shape[1] if sample.weights is not None and wants_weights(loss) else 0
        as_cito = not options.automatic
        family = make_family(
            loss, sample.response, custom_parameters=custom, as_cito=as_cito, n_weights=n_weights
        )
        task = Task.of(sample, family, design.offset, rows.class_weights)
        table = cls(
            fit_encoder=fit_encoder,
            imputes=imputes,
            encoder=encoder,
            design=design,
            family=family,
            task=task,
            baseline=family.baseline(task.y, task.weights, task.offset),
            shared=task.shared_split(rows, options.seed),
            start={} if start is None else flatten_start(start),
        )
        return table.split_as(table.shared)

    def split_as(self, shared: Split) -> Table:
        """The table for members that train within `shared.train`. No other row shapes the imputed values."""
        kept = self.task.sample.kept
        if not self.imputes or len(shared.train) == len(kept):
            return replace(self, shared=shared)
        learn_rows = np.isin(np.arange(len(kept)), np.flatnonzero(kept)[shared.train])
        encoder, columns = self.fit_encoder(impute=True, learn_rows=learn_rows)
        task = self.task.with_columns(columns.take(np.flatnonzero(kept)))
        return replace(
            self, shared=shared, encoder=encoder, task=task, design=encoder.design(task.sample.columns)
        )

    def scaling_kind(self, options: Options) -> tuple[bool, bool, bool]:
        """Whether inputs and outputs are centred, which only a bias can undo, and whether there are waves."""
        layers = self.layers(options)
        return layers[0].bias, layers[-1].bias, recipe.extends_network(options, layers)

    def scaling(self, options: Options) -> Scaling:
        (inputs_centered, outputs_centered, waved), task = self.scaling_kind(options), self.task
        rows = slice(None) if len(self.shared.train) == len(task.y) else self.shared.train
        x, offset = self.design.x[rows], None if task.offset is None else task.offset[rows]
        units = self.family.units(task.y[rows], offset, options.standardize, outputs_centered)
        waves = NO_WAVES
        if waved:
            waves = started_waves(self.start, x.shape[1]) or recipe.choose_waves(self.encoder, x)
        return Scaling.learn(x, self.encoder.is_numeric & options.standardize, inputs_centered, waves, units)

    def layers(self, options: Options) -> list[Layer]:
        return recipe.choose_layers(options, len(self.family.link_names))

    def untrained_fit(self, options: Options, scaling: Scaling, first_index: int = 0) -> Fit:
        layers, shape = self.layers(options), self.design.x.shape
        linear_path = recipe.wants_linear_path(options, layers, *shape) or "linear.weight" in self.start
        net = DenseNet(
            shape[1],
            layers,
            self.encoder.embeddings,
            self.family.n_parameters,
            scaling.waves.size,
            linear_path,
        )
        start = Start.read(self.start, net, self.family)
        count = recipe.count_members(options, net, shape[0], start.members if start.weights else None)
        _check_size(net, count, start)
        fit = Fit(
            options=options,
            encoder=self.encoder,
            family=self.family,
            scaling=scaling,
            net=net,
            levels=LevelAverager(self.encoder, net, scaling, tuple(self.start) * (options.steps.epochs == 0)),
            task=self.task,
            baseline=self.baseline,
            members=[],
        )
        settings = recipe.choose_settings(options, net, len(self.task.y))
        level_codes = fit.levels.codes(self.task.sample.columns, self.design)
        splits = recipe.choose_splits(options, net, self.shared, self.task.sample.blocks, count, options.seed)
        for index, split in enumerate(splits, first_index):
            rng = stream(options.seed, TRAINING, index)
            weights = _initial_weights(fit, start, index, rng).astype(
                np.float64 if settings.precise else np.float32
            )
            member = Member(
                index=index,
                settings=settings,
                split=split,
                rng=rng,
                weights=weights,
                best_weights=weights,
                moments=settings.initial_moments(net.size),
                position=settings.schedule.start(settings.lr, settings.epochs),
                level_rows=fit.levels.count(level_codes, split.train),
                baseloss=fit.member_baseloss(split.train),
                epochs_left=settings.epochs,
            )
            fit.members.append(member)
        return fit

    def fit(self, options: Options) -> Fit:
        fit = self.untrained_fit(options, self.scaling(options))
        fit.train(self.design, self._pilot(fit))
        return fit

    def _pilot(self, fit: Fit) -> Pilot:
        options = fit.options
        count = 0 if self.start else recipe.count_pilot_folds(options, fit.settings, self.shared)
        if not count:
            return Pilot()
        on_folds = self.untrained_fit(options.with_settings({"bootstrap": 0, "ensemble": count}), fit.scaling)
        styles = [replace(fit.settings, shrinkage=style) for style in (recipe.FLEXIBLE, recipe.SPARSE)]
        folds = [member for member in on_folds.members if len(member.split.valid)]
        reused = not options.rows.bootstrap
        folds = folds[: len(fit.members)] if reused else folds
        return Pilot([[replace(member.copy(), settings=own) for own in styles] for member in folds], reused)


def _check_size(net: DenseNet, members: int, start: Start) -> None:
    if net.size * members > MOST_WEIGHTS:
        raise ArgumentError(
            f"{members:,} networks of {net.size:,} weights exceed the limit of {MOST_WEIGHTS:,} weights in a "
            "model. Choose a smaller hidden, embedding dim, bootstrap or ensemble."
        )
    if start.members not in (1, members):
        raise ArgumentError(
            f"start holds {start.members} members, but this fit has {members}. Pass model.coef(member=0) to "
            "start them all from one network."
        )


def _initial_weights(fit: Fit, start: Start, index: int, rng: np.random.Generator) -> np.ndarray:
    net, units = fit.net, fit.scaling.units
    weights = net.initial(rng)
    weights[net.loss_parameters] = fit.family.initial_raw(fit.baseline, units, rng)
    if fit.options.automatic:
        recipe.start_at_baseline(net, weights, (fit.baseline.intercept - units.shift) / units.scale)
    # No gradient reaches these weights, so a new value of a constant column would meet random ones.
    net.design_paths(weights)[0][0][:, fit.scaling.silent] = 0
    return start.put_into(weights, index, net, fit.family, fit.scaling)
