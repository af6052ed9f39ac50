"""From the terms that the user described to the towers of a network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pycito.arrays import Augmentation, Source, channel_statistics, read_augmentation
from pycito.data.resampling import BACKBONES, stream
from pycito.errors import ArgumentError
from pycito.fitting.options import NetworkOptions, Options
from pycito.fitting.recipe import array_choices, choices
from pycito.formula import Design, Encoder
from pycito.nets.layers import Layer
from pycito.nets.towers import ArrayTower, TableTower, Tower
from pycito.nets.vision import Architecture

_CHANNEL_ENTRIES = ("input.mean", "input.sd")


@dataclass(frozen=True)
class TableTerm:
    """A dnn() term of a formula."""

    name: str
    network: NetworkOptions


@dataclass(frozen=True)
class ArrayTerm:
    """A cnn() term of a formula."""

    name: str
    input: str
    architecture: Architecture | None  # None leaves it to the recipe
    augmentation: Augmentation | None


Term = TableTerm | ArrayTerm
WHOLE_TABLE = TableTerm("", NetworkOptions(hidden=(), activation=None, bias=(True,), dropout=(0.0,)))


def by_input(argument: str, given: Any, entries: Mapping[str, str | None]) -> dict[str, Any]:
    """By the name of each cnn term. A dict may also name the entry that several terms read."""
    if given is not None and not entries:
        raise ArgumentError(f"{argument} is for the arrays of cnn() terms, and the formula has none.")
    if not isinstance(given, Mapping):
        return dict.fromkeys(entries, given)
    names = list(dict.fromkeys(str(name) for pair in entries.items() for name in pair))
    if unknown := [name for name in given if name not in names]:
        raise ArgumentError(
            f"{argument} names {unknown[0]!r}, which no cnn() term reads. Those read {names}."
        )
    return {name: given.get(name, given.get(entry)) for name, entry in entries.items()}


def with_augmentation(towers: Sequence[Tower], encoder: Encoder, given: Any) -> tuple[Tower, ...]:
    """`given` replaces that of every array input."""
    entries = {name: array.entry for name, array in encoder.arrays.items()}
    augmentations = list(map(read_augmentation, by_input("data_augmentation", given, entries).values()))

    def changed(tower: ArrayTower) -> ArrayTower:
        if augmentation := augmentations[tower.array]:
            augmentation.check(tower.body.input_shape)
        return replace(tower, augmentation=augmentation)

    return tuple(changed(tower) if isinstance(tower, ArrayTower) else tower for tower in towers)


def build_towers(
    terms: Sequence[Term],
    encoder: Encoder,
    design: Design,
    rows: np.ndarray,
    options: Options,
    start: Mapping[str, Any],
) -> tuple[tuple[Tower, ...], tuple[Layer, ...]]:
    """The towers, and the dense layers of an unnamed term, which become the network's own.

    Channels are standardised by `rows`.
    """
    towers: list[Tower] = []
    groups = iter(encoder.groups)
    for position, term in enumerate(terms):
        if isinstance(term, ArrayTerm):
            array = list(encoder.arrays).index(term.input)
            rng = stream(options.seed, BACKBONES, position)
            towers.append(_array_tower(term, array, design.arrays[array], rows, options, start, rng))
        else:
            columns, embedded = next(groups)
            layers = tuple(choices.choose_layers(term.network, options.automatic, 1)[:-1])
            towers.append(
                TableTower(name=term.name, layers=layers, embedded=tuple(embedded), **_span(columns))
            )
    first, *others = towers
    return ((first, *others), ()) if first.name else ((replace(first, layers=()),), first.layers)


def with_columns_of(encoder: Encoder, towers: Sequence[Tower]) -> tuple[Tower, ...]:
    """The towers for another encoder of the same formula, whose terms may have other widths."""
    spans = (_span(group.columns) for group in encoder.groups)
    return tuple(
        replace(tower, **next(spans)) if isinstance(tower, TableTower) else tower for tower in towers
    )


def _span(columns: slice) -> dict[str, Any]:
    return {"first_column": columns.start, "n_columns": columns.stop - columns.start}


def _array_tower(
    term: ArrayTerm,
    array: int,
    source: Source,
    rows: np.ndarray,
    options: Options,
    start: Mapping[str, Any],
    rng: np.random.Generator,
) -> ArrayTower:
    if term.augmentation:
        term.augmentation.check(source.shape)
    architecture = term.architecture or array_choices.choose_architecture(source.shape)
    body, layers = architecture.build(source.shape, rng)
    mean, sd = channel_statistics(source, rows)
    body = body.check_input(mean, sd)
    prefix = Tower(name=term.name).prefix
    given = {name.removeprefix(prefix): value for name, value in start.items() if name.startswith(prefix)}
    # Given weights without the statistics that they were trained with take the values as they are.
    if not (options.standardize and body.standardizes) or any(name.startswith("l_") for name in given):
        mean, sd = np.zeros_like(mean), np.ones_like(sd)
    center, spread = (
        _per_channel(name, given.get(name, learnt), len(learnt))
        for name, learnt in zip(_CHANNEL_ENTRIES, (mean, np.where(sd > 0, sd, 1)), strict=True)
    )
    return ArrayTower(
        name=term.name,
        layers=tuple(layers),
        array=array,
        body=body,
        center=center,
        spread=spread,
        augmentation=term.augmentation,
    )


def _per_channel(name: str, value: Any, channels: int) -> np.ndarray:
    values = np.array(value, float)
    usable = values.shape[-1:] == (channels,) and np.isfinite(values).all()
    if not usable or (name == "input.sd" and values.min() <= 0):
        raise ArgumentError(
            f"start[{name!r}] needs a finite value for each of {channels} channels, as coef() gives it."
        )
    return values.reshape(-1, channels)[0]


def channel_entries(towers: Sequence[Tower]) -> dict[str, np.ndarray]:
    """What `coef()` lists so that `start` can restore it. With padding, no weights can undo a shift."""
    return {
        tower.prefix + name: values
        for tower in towers
        if isinstance(tower, ArrayTower)
        for name, values in zip(_CHANNEL_ENTRIES, (tower.center, tower.spread), strict=True)
    }
