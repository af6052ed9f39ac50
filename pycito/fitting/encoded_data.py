"""From a table and checked options to a fit that is ready to train."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from pycito.data.options import separate_rows
from pycito.data.resampling import TRAINING, Split, stream
from pycito.data.sample import take_sample
from pycito.errors import ArgumentError
from pycito.families import Baseline, Family, make_family, mixes_responses, trades_off, wants_weights
from pycito.fitting.classes import without_dropped_classes
from pycito.fitting.fit import Fit
from pycito.fitting.job import Job
from pycito.fitting.options import NetworkOptions, Options
from pycito.fitting.recipe import choices
from pycito.fitting.recipe.autoencoding import reconstructs_inputs
from pycito.fitting.recipe.pilot import Pilot
from pycito.fitting.start import Start, flatten_start, started_basis
from pycito.fitting.terms import WHOLE_TABLE, TableTerm, Term, build_towers, channel_entries, with_columns_of
from pycito.formula import Columns, Design, Encoder
from pycito.nets.basis import NO_BASIS
from pycito.nets.layers import Layer
from pycito.nets.levels import LevelAverager
from pycito.nets.network import Network
from pycito.nets.scaling import Scaling
from pycito.nets.towers import TableTower, Tower, is_bare_table
from pycito.training.dataset import Dataset
from pycito.training.member import Member
from pycito.training.metrics import check_metrics
from pycito.training.recorded import check_validation_needs

MOST_WEIGHTS = 10**9


@dataclass(frozen=True, eq=False)
class ModelInputs:
    """The inputs of a call. `data` and `Y` are in the form in which the encoder reads new rows."""

    kind: str  # dnn, cnn or mmn
    fit_encoder: Callable[..., tuple[Encoder, Columns]]  # takes `impute`, `learn_rows` and `mixed`
    data: Any
    Y: Any = None
    terms: tuple[Term, ...] = (WHOLE_TABLE,)
    intercept: bool = True  # False if the formula removes it; `fit_encoder` then takes `intercept` too

    def keeps_intercept(self, network: NetworkOptions) -> bool:
        """Only a model without any hidden layer has an intercept to remove."""
        is_linear = all(isinstance(term, TableTerm) and term.network.hidden == () for term in self.terms)
        return self.intercept or not (is_linear and network.hidden == ())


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
        rows, imputes, loss = options.rows, options.rows.na_action == "impute", arguments["loss"]
        fit_encoder = partial(given.fit_encoder, impute=imputes, mixed=mixes_responses(loss))
        if not (intercept := given.keeps_intercept(options.network)):
            fit_encoder = partial(fit_encoder, intercept=False)
        encoder, columns = fit_encoder()
        frame = encoder.lookup_frame(given.data, given.Y)
        sample, design = take_sample(encoder, columns, frame, rows, is_new_fit=True)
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
        table = cls(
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
        return table.split_as(shared)

    def split_as(self, shared: Split) -> EncodedData:
        """The table for members that train within `shared.train`. No other row shapes the imputed values."""
        kept = self.dataset.sample.kept
        if not self.imputes or len(shared.train) == len(kept):
            return replace(self, shared=shared)
        learn_rows = np.isin(np.arange(len(kept)), np.flatnonzero(kept)[shared.train])
        encoder, columns = self.fit_encoder(learn_rows=learn_rows)
        dataset = self.dataset.with_columns(columns.take(np.flatnonzero(kept)))
        design = encoder.design(dataset.sample.columns)
        towers = with_columns_of(encoder, self.towers)  # only gaps in `learn_rows` get an indicator
        return replace(self, shared=shared, encoder=encoder, dataset=dataset, design=design, towers=towers)

    def scaling_kind(self, options: Options) -> tuple[bool, bool, bool]:
        """Whether inputs and outputs are centred, which only a bias can undo, and whether there are waves."""
        layers = self.layers(options)
        entries = [(*tower.layers, *layers)[0] for tower in self.towers if isinstance(tower, TableTower)]
        centered = all(layer.bias for layer in entries or layers[:1])
        return (
            centered,
            layers[-1].bias,
            choices.extends_network(options, layers) and is_bare_table(self.towers),
        )

    def scaling(self, options: Options) -> Scaling:
        (inputs_centered, outputs_centered, expanded), dataset = self.scaling_kind(options), self.dataset
        rows = slice(None) if len(self.shared.train) == len(dataset.y) else self.shared.train
        x, offset = self.design.x[rows], None if dataset.offset is None else dataset.offset[rows]
        units = self.family.units(dataset.y[rows], offset, options.standardize, outputs_centered)
        basis = NO_BASIS
        if expanded:
            basis = started_basis(self.start, x.shape[1]) or choices.choose_basis(self.encoder, x)
        return Scaling.learn(x, self.encoder.is_numeric & options.standardize, inputs_centered, basis, units)

    @cached_property
    def reconstructs(self) -> bool:
        return reconstructs_inputs(self.dataset.sample, self.design.x)

    def layers(self, options: Options) -> list[Layer]:
        network = options.network if self.intercept else replace(options.network, bias=(False,))
        n_outputs, fusing = len(self.family.link_names), self.kind == "mmn"
        return [*self.first_layers, *choices.choose_layers(network, options.automatic, n_outputs, fusing)]

    def untrained_fit(self, options: Options, scaling: Scaling, first_index: int = 0) -> Fit:
        layers, shape = self.layers(options), self.design.x.shape
        all_layers = [layer for tower in self.towers for layer in tower.layers] + layers
        wanted = choices.wants_linear_path(options, all_layers, *shape)
        linear_path = wanted and not (self.reconstructs or trades_off(self.family))
        net = Network(
            shape[1],
            self.towers,
            layers,
            self.encoder.embeddings,
            self.family.n_parameters,
            scaling.basis.size,
            linear_path or "linear.weight" in self.start,
        )
        start = Start.read(self.start, net, self.family)
        count = choices.count_members(options, net, shape[0], start.members if start.weights else None)
        _check_size(net, count, start)
        fit = Fit(
            kind=self.kind,
            options=options,
            encoder=self.encoder,
            family=self.family,
            scaling=scaling,
            net=net,
            levels=LevelAverager(self.encoder, net, scaling, tuple(self.start) * (options.steps.epochs == 0)),
            data=self.dataset,
            baseline=self.baseline,
            members=[],
        )
        settings = choices.choose_settings(options, net, len(self.dataset.y), fit.recorded)
        level_codes = fit.levels.codes(self.dataset.sample.columns, self.design)
        splits = choices.choose_splits(
            options, net, self.shared, self.dataset.sample.blocks, count, options.seed
        )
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
                position=settings.first_position(),
                level_rows=fit.levels.count(level_codes, split.train),
                baseloss=fit.member_baseloss(split.train),
                epochs_left=settings.epochs,
            )
            fit.members.append(member)
        check_validation_needs(fit.members)
        return fit

    def job(self, options: Options) -> Job:
        fit = self.untrained_fit(options, self.scaling(options))
        return Job(fit, self._pilot(fit), self.design)

    def _pilot(self, fit: Fit) -> Pilot:
        options = fit.options
        count = 0 if self.start else choices.count_pilot_folds(options, fit.settings, self.shared)
        if not count:
            return Pilot()
        on_folds = self.untrained_fit(options.with_settings({"bootstrap": 0, "ensemble": count}), fit.scaling)
        styles = [replace(fit.settings, shrinkage=style) for style in (choices.FLEXIBLE, choices.SPARSE)]
        folds = [member for member in on_folds.members if len(member.split.valid)]
        reused = not options.rows.bootstrap
        folds = folds[: len(fit.members)] if reused else folds
        return Pilot([[replace(member.copy(), settings=own) for own in styles] for member in folds], reused)


def _check_size(net: Network, members: int, start: Start) -> None:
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
        choices.start_at_baseline(net, weights, (fit.baseline.intercept - units.shift) / units.scale)
    # No gradient reaches these weights, so a new value of a constant column would meet random ones.
    for weight, _, columns, _ in net.design_paths(weights):
        weight[:, fit.scaling.silent[columns]] = 0
    return start.put_into(weights, index, net, fit.family, fit.scaling)
