"""Which labels of a response become the model's classes."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from pycito.data.sample import Sample
from pycito.formula import Response

_PLAIN_FACTOR = re.compile(r"(?:as\.)?factor\(`?([^,()`]+)`?\)")


def without_dropped_classes(sample: Sample, frame: pd.DataFrame) -> Response:
    """The response without labels that only dropped rows had. Declared categories stay."""
    response = sample.response
    if sample.kept.all():
        return response
    values, levels = response.values.copy(), list(response.column_levels)
    for k, (name, labels) in enumerate(zip(response.names, response.column_levels, strict=True)):
        if labels is not None and _found_in_rows(name, sample, frame):
            used, values[:, k] = np.unique(values[:, k], return_inverse=True)
            levels[k] = tuple(labels[int(code)] for code in used)
    lone = levels[0] if len(levels) == 1 else None
    return replace(response, values=values, levels=lone, column_levels=tuple(levels))


def _found_in_rows(name: str, sample: Sample, frame: pd.DataFrame) -> bool:
    """Whether the levels are just the values that a column has."""
    match = _PLAIN_FACTOR.fullmatch(name)
    column = match[1] if match else name
    value = sample.columns.responses.get(column)
    if value is None or value.kind == "logical":
        return False
    if column in frame:  # the formula may have read it as a factor
        return not isinstance(frame[column].dtype, pd.CategoricalDtype)
    return value.kind not in ("factor", "ordered")
