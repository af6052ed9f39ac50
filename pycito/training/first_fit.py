"""From a table and checked options to a trained fit."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from pycito.data.resampling import TRAINING, Split, stream
from pycito.data.sample import take_sample
from pycito.errors import ArgumentError, DataError
from pycito.families import Family, make_family, wants_weights
from pycito.formula import Columns, Design, Encoder
from pycito.nets.dense import DenseNet
from pycito.nets.levels import LevelAverager
from pycito.nets.scaling import Scaling
from pycito.training import recipe
from pycito.training.fit import Fit
from pycito.training.member import Member, Settings
from pycito.training.options import Options
from pycito.training.start import Start, flatten_start
from pycito.training.task import Task

MOST_WEIGHTS = 10**9


def fit_table(
    fit_encoder: Callable[..., tuple[Encoder, Columns]],
    frame: pd.DataFrame,
    options: Options,
    loss: Any,
    custom_parameters: Any,
    start: Any,
) -> Fit:
    """`fit_encoder(impute=, learn_rows=)` reads the formula, or X and Y, from the rows of `frame`."""
    rows = options.rows
    encoder, columns = fit_encoder(impute=rows.na_action == "impute")
    sample, design = take_sample(encoder, columns, frame, rows)
    n_weights = sample.weights.shape[1] if sample.weights is not None and wants_weights(loss) else 0
    family = make_family(
        loss,
        sample.response,
        custom_parameters=custom_parameters,
        as_cito=not options.automatic,
        n_weights=n_weights,
    )
    task = Task.of(sample, family, design.offset, rows.class_weights)
    shared = task.shared_split(rows, options.seed)
    if rows.na_action == "impute" and len(shared.train) < len(frame):
        # Which rows train is known only now, and the others must not shape the filled values.
        learn_rows = np.isin(np.arange(len(frame)), np.flatnonzero(sample.kept)[shared.train])
        encoder, columns = fit_encoder(impute=True, learn_rows=learn_rows)
        task = task.with_columns(columns.take(np.flatnonzero(sample.kept)))
        design = encoder.design(task.sample.columns)

    given = {} if start is None else flatten_start(start)
    layers = recipe.choose_layers(options, len(family.link_names))
    linear_path = recipe.wants_linear_path(options, layers, *design.x.shape) or "linear.weight" in given
    net = DenseNet(design.x.shape[1], layers, encoder.embeddings, family.n_parameters, linear_path)
    check_resampling(task, shared, options)
    first = Start.read(given, net, family) if given else None
    count = recipe.count_members(options, net, first.members if first and first.weights else None)
    _check_size(net, count, first)

    scaling = _learn_scaling(options, encoder, family, net, design, task, shared.train)
    fit = Fit(
        options=options,
        encoder=encoder,
        family=family,
        scaling=scaling,
        net=net,
        levels=LevelAverager(encoder, net, scaling, frozenset(given)),
        task=task,
        baseline=family.baseline(task.y, task.weights, task.offset),
        members=[],
    )
    settings = recipe.choose_settings(options.steps, net, len(sample))
    level_codes = fit.levels.codes(task.sample.columns, design)
    for index, split in enumerate(
        recipe.choose_splits(options, net, shared, sample.blocks, count, options.seed)
    ):
        fit.members.append(_new_member(fit, index, split, settings, first, level_codes))
    fit.train(design)
    return fit


def check_resampling(task: Task, shared: Split, options: Options) -> None:
    blocks = task.sample.blocks
    if options.rows.bootstrap and blocks is not None and np.ptp(blocks[shared.train]) == 0:
        raise DataError(
            "bootstrap_blocking_variable leaves one block to train on, so every resample would be the same. "
            "Choose a variable with more levels, or leave it out to resample rows."
        )


def _check_size(net: DenseNet, members: int, start: Start | None) -> None:
    if net.size * members > MOST_WEIGHTS:
        raise ArgumentError(
            f"{members:,} networks of {net.size:,} weights exceed the limit of {MOST_WEIGHTS:,} weights in a model. "
            "Choose a smaller hidden, embedding dim, bootstrap or ensemble."
        )
    if start and start.members not in (1, members):
        raise ArgumentError(
            f"start holds {start.members} members, but this fit has {members}. Pass model.coef(member=0) to start "
            "them all from one network."
        )


def _learn_scaling(
    options: Options,
    encoder: Encoder,
    family: Family,
    net: DenseNet,
    design: Design,
    task: Task,
    train: np.ndarray,
) -> Scaling:
    """A layer without a bias could not undo a shift, so its side is scaled but not centred."""
    rows = slice(None) if len(train) == len(task.y) else train
    offset = None if task.offset is None else task.offset[rows]
    units = family.units(task.y[rows], offset, options.standardize, net.layers[-1].bias)
    return Scaling.learn(
        design.x[rows], np.asarray(encoder.is_numeric) & options.standardize, net.layers[0].bias, units
    )


def _new_member(
    fit: Fit, index: int, split: Split, settings: Settings, start: Start | None, level_codes: list[np.ndarray]
) -> Member:
    net, units = fit.net, fit.scaling.units
    rng = stream(fit.options.seed, TRAINING, index)
    weights = net.initial(rng)
    weights[net.loss_parameters] = fit.family.initial_raw(fit.baseline, units, rng)
    if settings.automatic:
        recipe.start_at_baseline(net, weights, (fit.baseline.intercept - units.shift) / units.scale)
    # No gradient reaches these weights, so a new value of a constant column would meet random ones.
    net.design_paths(weights)[0][0][:, fit.scaling.silent] = 0
    if start:
        weights = start.put_into(weights, index, net, fit.family, fit.scaling)
    weights = weights.astype(np.float64 if settings.precise else np.float32)
    return Member(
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
