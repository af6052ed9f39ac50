"""The user's variables as explanations see them: with a slope, or with levels to compare."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pycito.formula import Columns, Encoder, Variable
from pycito.memory import RUN_CELLS
from pycito.nets.predictor import Predictor

_PROBED_ROWS = 3


@dataclass(frozen=True, eq=False)
class Covariate:
    """A variable of the user's table, with what the model does with it.

    Attributes
    ----------
    related
        The variables that share a design column with it, itself included.
    is_transformed
        Whether the formula does more with it than take it as it is.
    levels
        Without a slope: a value for each level that has rows, ascending and in the form of `Columns`. The
        levels of a number that enters only through steps are the runs of values that the formula cannot
        tell apart.
    has_two_values
        Whether it is a number whose levels are its only two values, between which the data shows no slope.
    embedding_codes
        The row of the embedding table for each level, and then for a missing value.
    """

    variable: Variable
    related: tuple[str, ...]
    in_offset: bool
    is_transformed: bool
    levels: np.ndarray | None = None
    has_two_values: bool = False
    labels: tuple[object, ...] = ()
    reference: int = 0
    embedding_codes: np.ndarray | None = None

    @property
    def name(self) -> str:
        return self.variable.name

    @property
    def is_ordered(self) -> bool:
        """Whether the model takes its levels as points on a scale."""
        return self.variable.embedding is None and (self.variable.smooth or self.variable.kind == "ordered")

    @property
    def missing(self) -> float:
        """What stands for a missing value in `Columns`."""
        return np.nan if self.variable.levels is None else -1

    @property
    def has_contrasts(self) -> bool:
        """Whether each level beside the reference has an effect. Any other variable has just one."""
        return self.levels is not None and not self.has_two_values

    @property
    def effect_labels(self) -> list[str]:
        """Its name, or a label for each level beside the reference."""
        if not self.has_contrasts:
            return [self.name]
        return [f"{self.name}[{label}]" for k, label in enumerate(self.labels) if k != self.reference]

    def observed(self, values: np.ndarray) -> np.ndarray:
        """A level that no training row has counts as missing."""
        if self.variable.levels is None:
            return ~np.isnan(values)
        return values >= 0 if self.levels is None else np.isin(values, self.levels)

    def positions(self, values: np.ndarray) -> np.ndarray:
        """Each value's position among `levels`, and -1 where it is missing."""
        assert self.levels is not None
        below = np.searchsorted(self.levels, values, "right") - 1
        return np.where(self.observed(values), below.clip(0), -1)

    def show(self, values: np.ndarray) -> np.ndarray:
        """Values as the user knows them."""
        if self.levels is not None:
            return np.fromiter(self.labels, object, len(self.labels))[self.positions(values)]
        return values if self.variable.kind == "number" else self.variable.to_labels(values).to_numpy(object)


def describe_covariates(predictor: Predictor, columns: Columns, all_levels: bool) -> dict[str, Covariate]:
    """`columns` are the training rows, so that levels and references are the same for any other rows.

    With `all_levels`, a factor keeps those that these rows lack, since earlier ones may have had them.
    """
    variables, users = predictor.encoder.variables, defaultdict(list)
    for name, variable in variables.items():
        for column in variable.columns:
            users[column].append(name)
    in_offset, covariates = _offset_variables(predictor, columns), {}
    for name, variable in variables.items():
        related = tuple(dict.fromkeys([name, *(other for at in variable.columns for other in users[at])]))
        as_it_is = [predictor.encoder.column_names[at] for at in variable.columns] == [name]
        plain = Covariate(variable, related, name in in_offset, not as_it_is or name in in_offset)
        if variable.smooth and variable.levels is None and variable.embedding is None:
            covariates[name] = _as_number(plain, columns[name])
        else:
            covariates[name] = _with_levels(predictor, plain, columns, all_levels)
    return covariates


def varied(
    columns: Columns, names: Collection[str], rows: np.ndarray, values: Mapping[str, np.ndarray]
) -> Columns:
    """The variables `names` at `rows`, with other `values` for some of them."""
    kept = {name: columns.predictors[name] for name in names}
    for name, value in kept.items():
        if name not in values:
            kept[name] = value._replace(data=value.data[rows])
    result = Columns(pd.RangeIndex(len(rows)), kept, {})
    for name, new in values.items():
        result = result.assign(name, new)
    return result


def _offset_variables(predictor: Predictor, columns: Columns) -> set[str]:
    """Row j lacks variable j, so its offset is missing if it depends on that variable."""
    encoder = predictor.encoder
    if not encoder.variables or encoder.design(columns.take(slice(1))).offset is None:
        return set()
    rows = np.arange(len(encoder.variables))
    gaps = {
        name: np.where(rows == j, np.nan if variable.levels is None else -1, columns[name][0])
        for j, (name, variable) in enumerate(encoder.variables.items())
    }
    designs = predictor.chunks(varied(columns, columns.predictors, rows * 0, gaps))
    offsets = np.concatenate([np.asarray(design.offset) for _, design in designs])
    return {name for name, offset in zip(gaps, offsets, strict=True) if np.isnan(offset)}


def _as_number(plain: Covariate, x: np.ndarray) -> Covariate:
    ends = np.array([np.fmin.reduce(x), np.fmax.reduce(x)])
    if not ends[0] < ends[1] or ((x > ends[0]) & (x < ends[1])).any():
        return plain
    return replace(plain, levels=ends, has_two_values=True, labels=tuple(plain.show(ends).tolist()))


def _with_levels(predictor: Predictor, plain: Covariate, columns: Columns, all_levels: bool) -> Covariate:
    variable, x = plain.variable, columns[plain.name]
    values = np.unique(x[plain.observed(x)])
    if variable.levels is not None and (all_levels or not len(values)):
        values = np.arange(len(variable.levels))
    prints, codes = _fingerprints(predictor.encoder, plain, columns, values), None
    blank = np.abs(prints).sum(1) == 0
    if variable.embedding is not None:
        probed = np.append(values, plain.missing)
        probe = varied(columns, columns.predictors, np.zeros(len(probed), int), {plain.name: probed})
        codes = np.concatenate([design.codes[:, variable.embedding] for _, design in predictor.chunks(probe)])
        prints = np.column_stack([prints, codes[:-1]])
    if variable.levels is None:
        first = np.flatnonzero(np.r_[True, (prints[1:] != prints[:-1]).any(1)])
        labels = _step_labels(variable, values[first], values[np.r_[first[1:], len(values)] - 1])
        is_reference = blank[first] & (blank[first].sum() == 1)  # the one step without a column
    else:
        first, labels = np.arange(len(values)), tuple(variable.levels[code] for code in values)
        is_reference = values == predictor.encoder.reference_level(plain.name)
    codes, reference = None if codes is None else codes[[*first, -1]], int(is_reference.argmax())
    return replace(plain, levels=values[first], labels=labels, reference=reference, embedding_codes=codes)


def _fingerprints(encoder: Encoder, plain: Covariate, columns: Columns, values: np.ndarray) -> np.ndarray:
    """A number per value and probed row that changes when the variable's design columns do."""
    positions = plain.variable.columns
    mixture = np.random.default_rng(0).uniform(1, 2, len(positions))
    rows = np.linspace(0, len(columns) - 1, _PROBED_ROWS if len(plain.related) > 1 else 1).astype(int)
    prints = []
    for part in np.array_split(values, 1 + len(values) * len(rows) * len(positions) // RUN_CELLS):
        probe = varied(columns, plain.related, np.tile(rows, len(part)), {plain.name: part.repeat(len(rows))})
        prints.append(np.nansum(encoder.design_columns(probe, positions) * mixture, 1))
    return np.concatenate(prints).reshape(len(values), -1)


def _step_labels(variable: Variable, lows: np.ndarray, highs: np.ndarray) -> tuple[object, ...]:
    def short(value: object, digits: int) -> str:
        return f"{value:.{digits}g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")

    ends = list(zip(variable.to_labels(lows), variable.to_labels(highs), strict=True))
    for digits in (4, 8, 17):
        labels = [
            short(low, max(digits, 15)) if low == high else f"{short(low, digits)} to {short(high, digits)}"
            for low, high in ends
        ]
        if len(set(labels)) == len(labels):
            break
    return tuple(labels)
