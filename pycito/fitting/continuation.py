"""More epochs for a fit, with changed settings or new rows."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pycito.checks import check_names
from pycito.data.options import separate_rows
from pycito.data.sample import take_sample
from pycito.data.training_rows import prepared, steps_for, warn_of_far_values
from pycito.errors import ArgumentError, warn
from pycito.fitting.fit import Fit
from pycito.fitting.job import Job
from pycito.fitting.options import NetworkOptions, Options, RunOptions, StepOptions, per_layer
from pycito.fitting.recipe import choices
from pycito.fitting.row_counts import RowCounts
from pycito.fitting.terms import with_augmentation
from pycito.formula import Columns, Design
from pycito.nets.network import Network
from pycito.training.dataset import Dataset
from pycito.training.member import DIVERGED, FINISHED, Member, Settings
from pycito.training.recorded import check_validation_needs

CHANGEABLE = [
    name for name in (*StepOptions.declared(), *RunOptions.declared()) if name not in ("metrics", "monitor")
]
_OF_NETWORK = {
    "dnn": ["dropout"],
    "cnn": ["data_augmentation"],
    "mmn": ["fusion_dropout", "data_augmentation"],
}
_WITH_DATA = ["validation", "weights", "weight_type", "class_weights", "bootstrap_blocking_variable"]
_VALIDATED_SHARE = 0.2  # of the new rows, in place of a validation set that a file does not hold


def continue_fit(
    old: Fit, changes: dict[str, Any], new_rows: tuple[Columns, pd.DataFrame] | None, restart: bool
) -> Job:
    """A new fit that goes on from the last weights. `restart` sets back the optimiser and the schedule."""
    options = _changed_options(old, changes, None if new_rows is None else len(new_rows[1]))
    net = old.net
    if changes.keys() & {"dropout", "fusion_dropout"}:
        net = _with_dropout(net, options.network)
    if "data_augmentation" in changes:
        net = replace(net, towers=with_augmentation(net.towers, old.encoder, changes["data_augmentation"]))
    members = [member.copy() for member in old.members]
    levels = replace(old.levels, net=net, given=() if options.steps.epochs else old.levels.given)
    fit = replace(old, options=options, net=net, levels=levels, members=members)
    design = None
    if new_rows is not None:
        old.complete([member for member in old.members if member.status != DIVERGED], best=False)
        for member, earlier in zip(members, old.members, strict=True):
            # The linear path holds what the earlier rows taught, so training goes on with it in place.
            member.weights = earlier.predicting_weights(best=False)
        fit, design = _with_rows(fit, *new_rows, separate_rows(changes.get("validation")))

    settings = choices.choose_settings(options, net, len(fit.dataset.y), fit.recorded)
    for member in members:
        member.baseloss = fit.member_baseloss(member.split.train)
        _reopen(member, settings, restart, net.size)
    check_validation_needs(members, needs_rows=new_rows is None)
    return Job(fit, design=design)


def _changed_options(fit: Fit, changes: dict[str, Any], n_new_rows: int | None) -> Options:
    of_network = _OF_NETWORK[fit.kind]
    if "dropout" in changes and "dropout" not in of_network:
        fix = " That of the fusion network is fusion_dropout." if "fusion_dropout" in of_network else ""
        raise ArgumentError(f"The dropout of an architecture or a term cannot change once it is fitted.{fix}")
    check_names("continue_training", changes, [*CHANGEABLE, *of_network, *_WITH_DATA])
    options = fit.options
    rows = [name for name in _WITH_DATA if name in changes]
    if rows and n_new_rows is None:
        raise ArgumentError(f"{rows[0]} can change only with new rows. Pass data as well.")
    if n_new_rows is not None:
        for name in ("weights", "bootstrap_blocking_variable", "validation"):
            value = getattr(options.rows, name)
            still_fits = name == "validation" and n_new_rows == fit.row_counts.given
            if name not in rows and value is not None and not np.isscalar(value) and not still_fits:
                raise ArgumentError(
                    f"{name} was given for the rows of the earlier data. Pass {name} for the new rows."
                )
        if "validation" not in rows and isinstance(fit.data, RowCounts) and fit.data.separate_rows:
            warn(
                "The model was saved without its validation set, so it now validates on "
                f"{_VALIDATED_SHARE:.0%} of the new rows. Pass that set as validation= to train on them all."
            )
            changes = changes | {"validation": _VALIDATED_SHARE}
    return options.with_settings({name.removeprefix("fusion_"): value for name, value in changes.items()})


def _with_dropout(net: Network, network: NetworkOptions) -> Network:
    rates = (*per_layer(f"{network.prefix}dropout", network.dropout, len(net.layers) - 1), 0.0)
    layers = [replace(layer, dropout=rate) for layer, rate in zip(net.layers, rates, strict=True)]
    return replace(net, layers=layers)


def _with_rows(
    fit: Fit, columns: Columns, frame: pd.DataFrame, validation: tuple[Any, Any] | None
) -> tuple[Fit, Design]:
    """Splits follow from the seed and the number of rows, so the same table gets the same splits again."""
    options, family = fit.options, fit.family
    sample, design = take_sample(fit.encoder, columns, frame, options.rows)
    is_robust = not family.smooth or family.runs_user_code
    steps = steps_for(options.rows, options.automatic, fit.net.is_linear, family.wants_weights, is_robust)
    if options.automatic:
        warn_of_far_values(sample, steps)
    sample, design = prepared(sample, design, options.rows, steps)
    dataset = Dataset.of(sample, family, design.offset, options.rows.class_weights)
    if validation:
        dataset = dataset.validated_on(validation, fit.encoder, family, options.rows)
    elif isinstance(options.rows.validation, str):
        dataset = replace(dataset, validation=fit.dataset.validation)
    shared = dataset.shared_split(options.rows, options.seed)
    count = max(member.index for member in fit.members) + 1
    splits = choices.choose_splits(options, fit.net, shared, sample.blocks, count, options.seed)
    level_codes = fit.levels.codes(sample.columns, design)
    for member in fit.members:
        if (design.codes < 0).any():  # new levels start from the average vector, which only predictions fill
            member.weights = fit.levels.averaged(member.weights, member.level_rows)
        member.earlier_rows = max(member.earlier_rows, len(member.split.train))
        member.split = splits[member.index]
        added = fit.levels.count(level_codes, member.split.train)
        member.level_rows = [earlier + rows for earlier, rows in zip(member.level_rows, added, strict=True)]
        # Losses on other rows do not compare, so the best epoch is sought anew.
        member.best_weights, member.best_epoch = member.weights, len(member.history)
        member.best_loss, member.first_loss, member.stalled = math.inf, math.nan, 0
        member.position, member.recovery = member.position.forget_scores(), None
    baseline = family.baseline(dataset.y, dataset.weights, dataset.offset)
    return replace(fit, data=dataset, baseline=baseline), design


def _reopen(member: Member, settings: Settings, restart: bool, size: int) -> None:
    old = member.settings
    shrinkage = settings.shrinkage and (old.shrinkage or settings.shrinkage)
    member.settings = replace(
        settings, shrinkage=shrinkage, shrinks_levels=settings.shrinks_levels and old.shrinks_levels
    )
    if member.status == DIVERGED:
        return
    if member.status != FINISHED:
        member.status, member.stalled = FINISHED, 0
    member.epochs_left = settings.epochs
    moments = settings.initial_moments(size)
    is_same = type(old.optimizer) is type(settings.optimizer) and moments.shape == member.moments.shape
    if restart or not is_same:
        member.moments, member.steps, member.recovery = moments, 0, None
    if restart or _schedule_inputs(old) != _schedule_inputs(settings):
        member.position, member.recovery = settings.first_position(), None
    else:
        member.position = settings.schedule.resume(member.position, settings.epochs)


def _schedule_inputs(settings: Settings) -> tuple:
    """All that a position in the schedule follows from."""
    return settings.lr, settings.schedule, settings.schedule.reference_batchsize and settings.batchsize
