"""From encoded data and options to a job that is ready to train: the scaling, the network and the pilot."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from pycito.errors import ArgumentError
from pycito.families import trades_off
from pycito.fitting.fit import Fit
from pycito.fitting.job import Job
from pycito.fitting.new_members import new_members
from pycito.fitting.options import Options
from pycito.fitting.recipe import choices
from pycito.fitting.recipe.pilot import Pilot
from pycito.fitting.start import Start, started_basis
from pycito.nets.basis import NO_BASIS
from pycito.nets.layers import Layer
from pycito.nets.levels import LevelAverager
from pycito.nets.network import Network
from pycito.nets.scaling import Scaling
from pycito.nets.towers import TableTower, is_bare_table
from pycito.training.recorded import check_validation_needs

if TYPE_CHECKING:
    from pycito.fitting.encoded_data import EncodedData

MOST_WEIGHTS = 10**9


def plan_job(data: EncodedData, options: Options) -> Job:
    fit = untrained_fit(data, options, learn_scaling(data, options))
    return Job(fit, _pilot(data, fit), data.design)


def scaling_kind(data: EncodedData, options: Options) -> tuple[bool, bool, bool]:
    """Whether inputs and outputs are centred, which only a bias can undo, and get basis features."""
    layers = _layers(data, options)
    entries = [(*tower.layers, *layers)[0] for tower in data.towers if isinstance(tower, TableTower)]
    expanded = choices.extends_network(options, layers) and is_bare_table(data.towers)
    return all(layer.bias for layer in entries or layers[:1]), layers[-1].bias, expanded


def learn_scaling(data: EncodedData, options: Options) -> Scaling:
    (inputs_centered, outputs_centered, expanded), dataset = scaling_kind(data, options), data.dataset
    rows = slice(None) if len(data.shared.train) == len(dataset.y) else data.shared.train
    x, offset = data.design.x[rows], None if dataset.offset is None else dataset.offset[rows]
    units = data.family.units(dataset.y[rows], offset, options.standardize, outputs_centered)
    extents, basis = (
        choices.choose_extents(data.encoder, x, choices.extends_network(options, _all_layers(data, options))),
        NO_BASIS,
    )
    if expanded:
        basis = started_basis(data.start, x.shape[1]) or choices.choose_basis(
            options, data.encoder, extents.held(x)
        )
    scaled = data.encoder.is_numeric & options.standardize
    return Scaling.learn(x, scaled, inputs_centered, basis, units, extents)


def untrained_fit(data: EncodedData, options: Options, scaling: Scaling, first_index: int = 0) -> Fit:
    net = _network(data, options, scaling.basis.size)
    start = Start.read(data.start, net, data.family)
    count = choices.count_members(options, net, len(data.design.x), start.members if start.weights else None)
    _check_size(net, count, start)
    fit = Fit(
        kind=data.kind,
        options=options,
        encoder=data.encoder,
        family=data.family,
        scaling=scaling,
        net=net,
        levels=LevelAverager(
            data.encoder, net, scaling, tuple(data.start) if options.steps.epochs == 0 else ()
        ),
        data=data.dataset,
        baseline=data.baseline,
        members=[],
    )
    fit.members.extend(new_members(data, fit, start, count, first_index))
    check_validation_needs(fit.members)
    return fit


def _layers(data: EncodedData, options: Options) -> list[Layer]:
    network = options.network if data.intercept else replace(options.network, bias=(False,))
    n_outputs, fusing = len(data.family.link_names), data.kind == "mmn"
    return [*data.first_layers, *choices.choose_layers(network, options.automatic, n_outputs, fusing)]


def _all_layers(data: EncodedData, options: Options) -> list[Layer]:
    return [layer for tower in data.towers for layer in tower.layers] + _layers(data, options)


def _network(data: EncodedData, options: Options, n_basis: int) -> Network:
    layers, (n_rows, n_columns) = _layers(data, options), data.design.x.shape
    path = choices.wants_linear_path(options, _all_layers(data, options), n_rows, n_columns)
    path = path and not (data.reconstructs or trades_off(data.family))
    is_glm = is_bare_table(data.towers) and len(layers) == 1  # its one layer is the linear term
    path = path or ("linear.weight" in data.start and not is_glm)
    return Network(
        n_columns, data.towers, layers, data.encoder.embeddings, data.family.n_parameters, n_basis, path
    )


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


def _pilot(data: EncodedData, fit: Fit) -> Pilot:
    count = 0 if data.start else choices.count_pilot_folds(fit.options, fit.settings, data.shared)
    if not count:
        return Pilot()
    on_folds = replace(fit, options=fit.options.with_settings({"bootstrap": 0}))
    folds = [
        member for member in new_members(data, on_folds, Start({}, {}, 1), count) if len(member.split.valid)
    ]
    reused = not fit.options.rows.bootstrap
    folds = folds[: len(fit.members)] if reused else folds
    shrinkages = [choices.FLEXIBLE, choices.SPARSE, choices.DETAILED][: 2 + fit.scaling.basis.are_high.any()]
    styles = [replace(fit.settings, shrinkage=shrinkage) for shrinkage in shrinkages]
    return Pilot([[replace(member.copy(), settings=style) for style in styles] for member in folds], reused)
