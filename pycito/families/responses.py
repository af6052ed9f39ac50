"""Reading a response as numbers or as classes, and refusing one that does not fit the loss."""

import math
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from pycito.errors import DataError
from pycito.formula.response import Response


@dataclass(frozen=True)
class Support:
    """The numbers that a loss takes, in words and as limits, and what to do about others."""

    words: str = "finite numbers"
    advice: str = "Drop or correct those rows."
    low: float = -math.inf
    high: float = math.inf
    closed: bool = False
    whole: bool = False

    def excludes(self, values: np.ndarray) -> np.ndarray:
        if self.closed:
            outside = (values < self.low) | (values > self.high) | np.isinf(values)
        else:
            outside = (values <= self.low) | (values >= self.high)
        return outside | (np.floor(values) < values) if self.whole else outside


def are_whole(values: np.ndarray) -> bool:
    return not (np.floor(values) < values).any()


def is_boolean(levels: tuple[Hashable, ...]) -> bool:
    return all(isinstance(level, bool | np.bool_) for level in levels)


def numbers(response: Response, loss: str, support: Support) -> np.ndarray:
    """The response's columns, with False and True as 0 and 1. Missing values stay NaN."""
    values = response.values
    if response.levels is not None:
        if not is_boolean(response.levels):
            raise DataError(
                f"The loss {loss!r} needs numbers, but {response.label!r} holds classes such as "
                f"{response.levels[0]!r}. Use loss='cross-entropy', or convert the column to numbers."
            )
        values = _look_up(np.array(response.levels, dtype=float), values)
    outside = support.excludes(values)
    if outside.any():
        row, column = np.argwhere(outside)[0]
        raise DataError(
            f"The loss {loss!r} needs {support.words}, but {response.names[column]!r} has the value "
            f"{values[row, column]:.12g}. {support.advice}"
        )
    return values


def check_columns(response: Response, expected: int) -> None:
    if len(response.names) != expected:
        raise DataError(
            f"The model was fitted to a response with {expected} column(s), but {response.label!r} has "
            f"{len(response.names)}. Give the response in the form that it had in training."
        )


def find_classes(response: Response, loss: str) -> tuple[Hashable, ...]:
    """A factor's levels, or the distinct values of a column of whole numbers."""
    classes = response.levels
    if classes is None:
        labels = Support("class labels", "Use loss='mse' for measurements.", whole=True)
        classes = tuple(int(label) for label in np.unique(numbers(response, loss, labels)))
    if len(classes) < 2:
        raise DataError(
            f"The loss {loss!r} needs two or more classes, but {response.label!r} has only "
            f"{list(classes)}. Add rows of another class."
        )
    return classes


def encode_classes(response: Response, classes: tuple[Hashable, ...]) -> np.ndarray:
    """Positions in `classes`, matched by label and shaped (row, 1). Missing values stay NaN."""
    check_columns(response, 1)
    labels, codes = response.levels, response.values
    if labels is None:
        distinct = np.unique(codes[~np.isnan(codes)])
        labels = tuple(int(value) if value.is_integer() else value for value in distinct.tolist())
        codes = np.where(np.isnan(codes), np.nan, np.searchsorted(distinct, codes))
    positions = {label: position for position, label in enumerate(classes)}
    by_text = {str(label): position for label, position in positions.items()}
    encoded = _look_up(np.array([positions.get(x, by_text.get(str(x), -1)) for x in labels], float), codes)
    if (encoded < 0).any():
        raise DataError(
            f"{response.label!r} has the class {labels[int(codes[encoded < 0][0])]!r}, which is not among "
            f"the model's classes {list(classes[:10])}. Drop those rows, or refit with data that has them."
        )
    return encoded


def one_hot(codes: np.ndarray, n_classes: int) -> np.ndarray:
    """Indicator columns for codes shaped (..., 1)."""
    return np.where(np.isnan(codes), np.nan, codes == np.arange(n_classes))


def _look_up(table: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return np.append(table, np.nan)[np.where(np.isnan(codes), len(table), codes).astype(np.intp)]
