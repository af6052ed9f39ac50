"""The untrained members of a fit: their settings, their rows and their first weights."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pycito.data.resampling import TRAINING, stream
from pycito.fitting.fit import Fit
from pycito.fitting.recipe import choices
from pycito.fitting.start import Start
from pycito.training.member import Member

if TYPE_CHECKING:
    from pycito.fitting.encoded_data import EncodedData


def new_members(data: EncodedData, fit: Fit, start: Start, count: int, first_index: int = 0) -> list[Member]:
    options, net, sample = fit.options, fit.net, data.dataset.sample
    settings = choices.choose_settings(options, net, len(data.dataset.y), fit.recorded)
    level_codes, members = fit.levels.codes(sample.columns, data.design), []
    splits = choices.choose_splits(options, net, data.shared, sample.blocks, count, options.seed)
    for index, split in enumerate(splits, first_index):
        rng = stream(options.seed, TRAINING, index)
        weights = start.put_into(_random_weights(fit, rng), index, net, fit.family, fit.scaling)
        weights = weights.astype(np.float64 if settings.precise else np.float32)
        member = Member(
            index=index,
            settings=settings,
            split=split,
            rng=rng,
            weights=weights,
            best_weights=weights,
            moments=settings.initial_moments(net.size),
            position=settings.first_position(),
            level_rows=fit.levels.count(level_codes, split.train),
            baseloss=fit.member_baseloss(split.train),
            epochs_left=settings.epochs,
        )
        members.append(member)
    return members


def _random_weights(fit: Fit, rng: np.random.Generator) -> np.ndarray:
    net, units = fit.net, fit.scaling.units
    weights = net.initial(rng)
    weights[net.loss_parameters] = fit.family.initial_raw(fit.baseline, units, rng)
    if fit.options.automatic:
        choices.start_at_baseline(net, weights, (fit.baseline.intercept - units.shift) / units.scale)
    # No gradient reaches these weights, so a new value of a constant column would meet random ones.
    for weight, _, columns, _ in net.design_paths(weights):
        weight[:, fit.scaling.silent[columns]] = 0
    return weights
