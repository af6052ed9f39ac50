"""The first steps of a fit: read the rows, encode them, and split off the validation rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from pycito.data.options import separate_rows
from pycito.data.resampling import Split
from pycito.data.sample import take_sample
from pycito.data.training_rows import prepared, steps_for, warn_of_far_values
from pycito.families import Baseline, Family, make_family, mixes_responses, wants_weights
from pycito.fitting import plan
from pycito.fitting.classes import without_dropped_classes
from pycito.fitting.options import NetworkOptions, Options
from pycito.fitting.recipe.autoencoding import reconstructs_inputs
from pycito.fitting.start import flatten_start
from pycito.fitting.terms import WHOLE_TABLE, TableTerm, Term, build_towers, channel_entries, with_columns_of
from pycito.formula import Columns, Design, Encoder, Response
from pycito.nets.layers import Layer
from pycito.nets.towers import Tower
from pycito.training.dataset import Dataset
from pycito.training.metrics import check_metrics

MOST_WEIGHTS = plan.MOST_WEIGHTS


@dataclass(frozen=True, eq=False)
class ModelInputs:
    """The inputs of a call. `data` and `Y` are in the form in which the encoder reads new rows."""

    kind: str  # dnn, cnn or mmn
    fit_encoder: Callable[..., tuple[Encoder, Columns]]  # takes `LearnOptions`
    data: Any
    Y: Any = None
    terms: tuple[Term, ...] = (WHOLE_TABLE,)
    intercept: bool = True  # False if the formula removes it; `fit_encoder` then takes `intercept` too

    def keeps_intercept(self, network: NetworkOptions) -> bool:
        """Only a model without any hidden layer has an intercept to remove."""
        return self.intercept or not self.is_linear(network)

    def is_linear(self, network: NetworkOptions) -> bool:
        are_linear = all(isinstance(term, TableTerm) and term.network.hidden == () for term in self.terms)
        return are_linear and network.hidden == ()


@dataclass(frozen=True, kw_only=True, eq=False)
class EncodedData:
    """The encoded rows and their loss: all that does not depend on the network or on how it trains."""

    kind: str
    fit_encoder: Callable[..., tuple[Encoder, Columns]]
    frame: pd.DataFrame  # in which arguments are looked up by column name
    imputes: bool
    intercept: bool
    encoder: Encoder
    design: Design
    family: Family
    dataset: Dataset
    baseline: Baseline
    shared: Split
    start: dict[str, Any]
    towers: tuple[Tower, ...]
    first_layers: tuple[Layer, ...]  # that an architecture puts before those of the options

    @classmethod
    def read(cls, given: ModelInputs, options: Options, arguments: Mapping[str, Any]) -> EncodedData:
        """Of the `arguments`, this takes those that no option keeps."""
        rows, loss = options.rows, arguments["loss"]
        adapts = options.automatic and not given.is_linear(options.network)
        imputes = rows.na_action == "impute" or (rows.na_action == "auto" and adapts)
        fit_encoder = partial(given.fit_encoder, impute=imputes, adapt=adapts, mixed=mixes_responses(loss))
        if not (intercept := given.keeps_intercept(options.network)):
            fit_encoder = partial(fit_encoder, intercept=False)
        encoder, columns = fit_encoder()
        frame = encoder.lookup_frame(given.data, given.Y)
        sample, design = take_sample(encoder, columns, frame, rows, is_new_fit=True)
        is_robust = not isinstance(loss, str | None) or loss == "mae"
        steps = steps_for(
            rows, options.automatic, given.is_linear(options.network), wants_weights(loss), is_robust
        )
        if options.automatic:
            warn_of_far_values(sample, steps)
        sample, design = prepared(sample, design, rows, steps)
        if loss is None and options.automatic and _is_zero_or_one(sample.response):
            loss = "binomial"
        family = make_family(
            loss,
            without_dropped_classes(sample, frame),
            custom_parameters=arguments["custom_parameters"],
            as_cito=not options.automatic,
            n_weights=sample.weights.shape[1] if sample.weights is not None and wants_weights(loss) else 0,
        )
        check_metrics(options.steps.metrics, family)
        dataset = Dataset.of(sample, family, design.offset, rows.class_weights)
        if validation := separate_rows(arguments["validation"]):
            dataset = dataset.validated_on(validation, encoder, family, rows)
        shared = dataset.shared_split(rows, options.seed)
        start = {} if arguments["start"] is None else flatten_start(arguments["start"])
        towers, first_layers = build_towers(given.terms, encoder, design, shared.train, options, start)
        data = cls(
            kind=given.kind,
            fit_encoder=fit_encoder,
            frame=frame,
            imputes=imputes,
            intercept=intercept,
            encoder=encoder,
            design=design,
            family=family,
            dataset=dataset,
            baseline=family.baseline(dataset.y, dataset.weights, dataset.offset),
            shared=shared,
            start={name: value for name, value in start.items() if name not in channel_entries(towers)},
            towers=towers,
            first_layers=first_layers,
        )
        return data.split_as(shared)

    def split_as(self, shared: Split) -> EncodedData:
        """The data for members that train within `shared.train`. No other row shapes the imputed values."""
        sample = self.dataset.sample
        has_gaps = self.imputes and any(value.missing().any() for value in sample.columns.predictors.values())
        if not has_gaps or len(shared.train) == len(sample):
            return replace(self, shared=shared)
        given = np.arange(len(sample.kept))
        rows = given.repeat(sample.repeats)
        encoder, columns = self.fit_encoder(learn_rows=np.isin(given, rows[shared.train]))
        dataset = self.dataset.with_columns(columns.take(rows))
        design = encoder.design(dataset.sample.columns)
        towers = with_columns_of(encoder, self.towers)  # only gaps in `learn_rows` get an indicator
        return replace(self, shared=shared, encoder=encoder, dataset=dataset, design=design, towers=towers)

    @cached_property
    def reconstructs(self) -> bool:
        return reconstructs_inputs(self.dataset.sample, self.design.x)

    # The next step of a fit, as methods
    job = plan.plan_job
    scaling_kind = plan.scaling_kind
    scaling = plan.learn_scaling
    untrained_fit = plan.untrained_fit


def _is_zero_or_one(response: Response) -> bool:
    is_number = response.levels is None and response.values.shape[1] == 1
    return is_number and np.array_equal(np.unique(response.values), [0, 1])
