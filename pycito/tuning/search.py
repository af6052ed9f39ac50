"""Cross-validating the candidates, and refitting the winner on all rows."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pycito.data.resampling import CANDIDATES, CROSS_VALIDATION, Blocks, Split, cross_validation, stream
from pycito.data.weights import read_blocks
from pycito.errors import ArgumentError, DataError, TrainingError
from pycito.fitting.encoded_data import MOST_WEIGHTS, EncodedData
from pycito.fitting.fit import Fit
from pycito.fitting.job import Job
from pycito.fitting.options import Options
from pycito.fitting.recipe import choices
from pycito.nets.scaling import Scaling
from pycito.training.progress import MembersInTraining, Meter, Progress
from pycito.tuning.candidate import Candidate, Fold, Trial, trials_of
from pycito.tuning.config import Tuning
from pycito.tuning.race import Race, leader
from pycito.tuning.space import Tune, draw_candidates

OUTCOMES = ["train", "test", "status", "models"]  # the columns of the table that are not settings


def tuned_job(
    data: EncodedData,
    options: Options,
    tuned: Mapping[str, Tune],
    config: Tuning,
    meter: Meter,
    keep: Callable[[Fit], None],
) -> Job:
    """The job that refits the best candidate. Its fit's `tuning` lists them all.

    `options` holds all that is not tuned. After Ctrl-C, `keep` gets the network that leads the race.
    """
    options = options.with_settings({"NGPU": max(config.NGPU, options.run.NGPU)})
    drawn = draw_candidates(tuned, config.steps, len(data.shared.train), stream(options.seed, CANDIDATES))
    final = _with_named(
        options, bootstrap=config.bootstrap_final, bootstrap_parallel=config.bootstrap_parallel
    )
    threads = _with_named(options, bootstrap_parallel=config.parallel).run.bootstrap_parallel
    folds = _folds(data, config, stream(options.seed, CROSS_VALIDATION))
    candidates = _candidates(folds, options, drawn)

    distinct = list(dict.fromkeys(candidates))
    weights = data.dataset.weights
    sizes = np.array([len(fold.test) if weights is None else weights[fold.test].sum() for fold in folds])
    trials = trials_of(distinct)
    first, epochs = trials[0].fit, sum(trial.epochs_to_come for trial in trials)
    progress = Progress(epochs, f"Tuning {len(distinct)} candidates on {config.CV} folds", verbose=False)
    members = [trial.member for trial in trials]
    scene = MembersInTraining(members, "candidates' networks", first.family.name, first.baseloss)
    refit = choices.count_members(final, first.net, len(data.dataset.y), None) * (epochs // len(trials))
    progress.show_on(meter, lambda: scene, later=refit)
    try:
        with progress:
            best = Race(distinct, sizes, threads).run(config.cancel, progress)
            if best.test == math.inf:
                raise TrainingError(
                    f"All {len(distinct)} candidates diverged. Tune over smaller values of lr, or name a "
                    "smaller lr."
                )
    except KeyboardInterrupt:
        if trial := leader(distinct):
            keep(Job(trial.as_single_fit()).standing())
        raise

    tuning = pd.DataFrame(
        {"train": candidate.train, "test": candidate.test, "status": candidate.status} | settings
        for candidate, settings in zip(candidates, drawn, strict=True)
    )
    if config.return_models:
        tuning["models"] = [[trial.as_single_fit() for trial in candidate.trials] for candidate in candidates]
    job = data.job(final.with_settings(drawn[candidates.index(best)]))
    return replace(job, fit=replace(job.fit, tuning=tuning.rename_axis("candidate")))


def _with_named(options: Options, **settings: Any) -> Options:
    return options.with_settings({name: value for name, value in settings.items() if value is not None})


def _folds(data: EncodedData, config: Tuning, rng: np.random.Generator) -> list[Fold]:
    """The user's validation rows are in no fold. They choose the best epoch, which test rows must not."""
    rows, dataset, labels = data.shared.train, data.dataset, data.dataset.sample.blocks
    if config.blocking is not None:
        labels = read_blocks(config.blocking, data.frame, "blocking").repeat(dataset.sample.repeats)
        if missing := (labels < 0).sum():
            raise DataError(f"blocking is missing in {missing} rows. Give each a block, or drop them.")
    blocks, count = Blocks(rows, labels), config.CV
    if count > blocks.count:
        units = "rows" if labels is None else "blocks"
        raise ArgumentError(
            f"CV={count} needs at least {count} {units}, but there are {blocks.count}. Choose a smaller CV."
        )
    data = replace(data, dataset=replace(dataset, sample=replace(dataset.sample, blocks=labels)))
    return [
        Fold(data.split_as(Split(np.sort(split.train), data.shared.valid)), np.sort(split.valid))
        for split in cross_validation(blocks, count, rng, data.family.class_codes(dataset.y[rows]))
    ]


def _candidates(folds: list[Fold], options: Options, drawn: list[dict[str, Any]]) -> list[Candidate]:
    """One per draw; equal draws share theirs. All start a fold from the same random numbers."""
    options = options.with_settings({"bootstrap": 0, "ensemble": 1})
    known: dict[str, Candidate] = {}
    scalings: dict[tuple, Scaling] = {}
    weights = 0
    for key, tried in {repr(settings): options.with_settings(settings) for settings in drawn}.items():
        known[key] = Candidate([])
        for index, fold in enumerate(folds):
            kind = (fold, *fold.data.scaling_kind(tried))
            scalings[kind] = scalings.get(kind) or fold.data.scaling(tried)
            fit = fold.data.untrained_fit(tried, scalings[kind], index)
            known[key].trials.append(Trial(fold, fit))
            if (weights := weights + fit.net.size) > MOST_WEIGHTS:
                raise ArgumentError(
                    f"The candidates exceed the limit of {MOST_WEIGHTS:,} weights. Choose fewer "
                    "steps, a smaller CV or smaller networks."
                )
    return [known[repr(settings)] for settings in drawn]
