"""Cross-validating the candidates, and refitting the winner on all rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pycito.data.resampling import CANDIDATES, CROSS_VALIDATION, Split, stream
from pycito.data.weights import read_blocks
from pycito.errors import ArgumentError, DataError, TrainingError
from pycito.fitting.encoded_data import MOST_WEIGHTS, EncodedData
from pycito.fitting.fit import Fit
from pycito.fitting.job import Job
from pycito.fitting.options import Options
from pycito.fitting.recipe import choices
from pycito.nets.scaling import Scaling
from pycito.training.progress import Meter, Progress, Scene
from pycito.tuning.candidate import Candidate, Fold, Trial
from pycito.tuning.config import Tuning
from pycito.tuning.folds import assign_folds
from pycito.tuning.race import Race, leader
from pycito.tuning.space import Tune, draw_candidates

OUTCOMES = ["train", "test", "status", "models"]  # the columns of the table that are not settings


def tuned_job(
    table: EncodedData,
    options: Options,
    tuned: Mapping[str, Tune],
    config: Tuning,
    meter: Meter,
    keep: Callable[[Fit], None],
) -> Job:
    """`options` holds all that is not tuned. The fit's `tuning` lists the candidates.

    After Ctrl-C, `keep` gets the network that leads the race.
    """
    options = options.with_settings({"NGPU": max(config.NGPU, options.run.NGPU)})
    drawn = draw_candidates(tuned, config.steps, len(table.shared.train), stream(options.seed, CANDIDATES))
    final = _final_options(options, config)
    folds = _folds(table, _blocks(table, config), config.CV, stream(options.seed, CROSS_VALIDATION))
    candidates = _candidates(folds, options, drawn)

    distinct = list(dict.fromkeys(candidates))
    weights = table.dataset.weights
    fold_weights = np.array(
        [len(fold.test) if weights is None else weights[fold.test].sum() for fold in folds]
    )
    epochs = sum(trial.epochs_to_come for candidate in distinct for trial in candidate.trials)
    progress = Progress(epochs, f"Tuning {len(distinct)} candidates on {config.CV} folds", verbose=False)
    trials = [trial for candidate in distinct for trial in candidate.trials]
    first = trials[0].fit
    scene = Scene(
        [trial.member for trial in trials], "candidates' networks", first.family.name, first.baseloss
    )
    refit = choices.count_members(final, first.net, len(table.dataset.y), None) * (epochs // len(trials))
    progress.show_on(meter, lambda: scene, later=refit)
    try:
        with progress:
            best = Race(distinct, fold_weights, _parallel(config.parallel, options)).run(
                config.cancel, progress
            )
            if best.test == math.inf:
                raise TrainingError(
                    f"All {len(distinct)} candidates diverged. Tune over smaller values of lr, or name a "
                    "smaller lr."
                )
    except KeyboardInterrupt:
        if trial := leader(distinct):
            keep(Job(trial.on_its_own()).standing())
        raise

    outcomes = [{"train": each.train, "test": each.test, "status": each.status} for each in candidates]
    tuning = pd.DataFrame([outcome | settings for outcome, settings in zip(outcomes, drawn, strict=True)])
    if config.return_models:
        tuning["models"] = [[trial.on_its_own() for trial in each.trials] for each in candidates]
    job = table.job(final.with_settings(drawn[candidates.index(best)]))
    return replace(job, fit=replace(job.fit, tuning=tuning.rename_axis("candidate")))


def _final_options(options: Options, config: Tuning) -> Options:
    final = config.bootstrap_final
    rows = options.rows if final is None else replace(options.rows, bootstrap=final)
    threads = _parallel(config.bootstrap_parallel, options)
    return replace(options, rows=rows, run=replace(options.run, bootstrap_parallel=threads))


def _parallel(named: int | None, options: Options) -> int | None:
    return options.run.bootstrap_parallel if named is None else named


def _blocks(table: EncodedData, config: Tuning) -> np.ndarray | None:
    sample = table.dataset.sample
    if config.blocking is None:
        return sample.blocks
    blocks = read_blocks(config.blocking, table.frame, "blocking")[sample.kept]
    if (blocks < 0).any():
        raise DataError(f"blocking is missing in {(blocks < 0).sum()} rows. Give each a block, or drop them.")
    return blocks


def _folds(table: EncodedData, blocks: np.ndarray | None, count: int, rng: np.random.Generator) -> list[Fold]:
    """The user's validation rows are in no fold. They choose the best epoch, which test rows must not."""
    rows, dataset = table.shared.train, table.dataset
    classes = table.family.class_codes(dataset.y[rows])
    fold_of_row = assign_folds(count, len(rows), None if blocks is None else blocks[rows], classes, rng)
    table = replace(table, dataset=replace(dataset, sample=replace(dataset.sample, blocks=blocks)))
    return [
        Fold(table.split_as(Split(rows[fold_of_row != k], table.shared.valid)), rows[fold_of_row == k])
        for k in range(count)
    ]


def _candidates(folds: list[Fold], options: Options, drawn: list[dict[str, Any]]) -> list[Candidate]:
    """One per draw; equal draws share theirs. All start a fold from the same random numbers."""
    options = replace(options, rows=replace(options.rows, bootstrap=0, ensemble=1))
    known: dict[str, Candidate] = {}
    scalings: dict[tuple, Scaling] = {}
    weights = 0
    for key, own in {repr(settings): options.with_settings(settings) for settings in drawn}.items():
        known[key] = Candidate([])
        for index, fold in enumerate(folds):
            kind = (fold, *fold.table.scaling_kind(own))
            scalings[kind] = scalings.get(kind) or fold.table.scaling(own)
            fit = fold.table.untrained_fit(own, scalings[kind], index)
            known[key].trials.append(Trial(fold, fit))
            if (weights := weights + fit.net.size) > MOST_WEIGHTS:
                raise ArgumentError(
                    f"The candidates exceed the limit of {MOST_WEIGHTS:,} weights. Choose fewer "
                    "steps, a smaller CV or smaller networks."
                )
    return [known[repr(settings)] for settings in drawn]
