"""From the terms that the user described to the towers of a network."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pycito.arrays import Augmentation, Source, channel_statistics
from pycito.data.resampling import BACKBONES, stream
from pycito.errors import ArgumentError
from pycito.formula import Design, Encoder
from pycito.nets.towers import ArrayTower, TableTower, Tower
from pycito.nets.vision import Architecture
from pycito.training import array_recipe, recipe
from pycito.training.options import NetworkOptions, Options

_CHANNEL_ENTRIES = ("input.mean", "input.sd")


@dataclass(frozen=True)
class TableTerm:
    name: str
    network: NetworkOptions


@dataclass(frozen=True)
class ArrayTerm:
    name: str
    input: str
    architecture: Architecture | None  # None leaves it to the recipe
    augmentation: Augmentation | None


Term = TableTerm | ArrayTerm


def build_towers(
    terms: Sequence[Term],
    encoder: Encoder,
    design: Design,
    rows: np.ndarray,
    options: Options,
    start: Mapping[str, Any],
) -> tuple[Tower, ...]:
    """Channels are standardised by `rows`."""
    towers: list[Tower] = []
    groups = iter(encoder.groups)
    for position, term in enumerate(terms):
        if isinstance(term, ArrayTerm):
            array = list(encoder.arrays).index(term.input)
            rng = stream(options.seed, BACKBONES, position)
            towers.append(_array_tower(term, array, design.arrays[array], rows, options, start, rng))
        else:
            columns, embedded = next(groups)
            layers = recipe.choose_layers(term.network, options.automatic, 1)[:-1]
            towers.append(
                TableTower(
                    name=term.name,
                    layers=tuple(layers),
                    embedded=tuple(embedded),
                    first_column=columns.start,
                    n_columns=columns.stop - columns.start,
                )
            )
    return tuple(towers)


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
    body, layers = (term.architecture or array_recipe.choose_architecture(source.shape)).build(
        source.shape, rng
    )
    mean, sd = channel_statistics(source, rows)
    body = body.check_input(mean, sd)
    own = {
        name.removeprefix(_prefix(term.name)): value
        for name, value in start.items()
        if name.startswith(_prefix(term.name))
    }
    # Given weights without the statistics that they were trained with take the values as they are.
    if not (options.standardize and body.standardizes) or any(name.startswith("l_") for name in own):
        mean, sd = np.zeros_like(mean), np.ones_like(sd)
    center, spread = (
        _per_channel(name, own.get(name, learnt), len(learnt))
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


def _prefix(name: str) -> str:
    return f"{name}." if name else ""


def _per_channel(name: str, value: Any, channels: int) -> np.ndarray:
    values = np.array(value, float)
    if (
        values.shape[-1:] != (channels,)
        or not np.isfinite(values).all()
        or (name == "input.sd" and values.min() <= 0)
    ):
        raise ArgumentError(
            f"start[{name!r}] needs a finite value for each of {channels} channels, as coef() gives it."
        )
    return values.reshape(-1, channels)[0]


def channel_entries(towers: Sequence[Tower]) -> dict[str, np.ndarray]:
    """What `coef()` lists so that `start` can restore it. With padding, no weights can undo a shift."""
    return {
        _prefix(tower.name) + name: values
        for tower in towers
        if isinstance(tower, ArrayTower)
        for name, values in zip(_CHANNEL_ENTRIES, (tower.center, tower.spread), strict=True)
    }
