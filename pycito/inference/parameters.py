"""The loss parameters, pooled over the members."""

import math

import numpy as np
import pandas as pd

from pycito.families import Family, heads_of
from pycito.families.mvp import MultivariateProbit
from pycito.families.parameters import Between
from pycito.inference.ranges import Range
from pycito.inference.uncertainty import Uncertainty
from pycito.nets.predictor import Predictor


def parameter_table(predictor: Predictor, uncertainty: Uncertainty) -> pd.DataFrame:
    """Intervals are on the logit scale between two bounds, and on the log scale where all are above 0."""
    family, members = predictor.family, len(predictor)
    labels, pooled = family.parameter_labels(), family.pool_parameters(predictor.parameters)
    draws, estimate = (
        np.hstack([np.zeros((n, 0)), *(values[name].numpy().reshape(n, -1) for name in labels)])
        for values, n in ((predictor.parameters, members), (pooled, 1))
    )
    low, high = np.array([_bounds(family, name) for name in labels for _ in labels[name]]).reshape(-1, 2).T
    low[np.isinf(low) & (draws > 0).all(0) & (estimate[0] > 0)] = 0
    numbers = uncertainty.interval(draws, estimate[0], bounds=Range(low, high))
    names = [label for name in labels for label in labels[name]]
    return pd.DataFrame(names, columns=["variable", "response"]).assign(**numbers, p_value=np.nan)


def _bounds(family: Family, name: str) -> tuple[float, float]:
    for head in heads_of(family):
        short_name = name.removeprefix(f"{head.name}.")
        if isinstance(head.family, MultivariateProbit) and short_name == "correlation":
            return -1, 1
        for parameter in head.family.estimated:
            if parameter.name == short_name and isinstance(parameter.transform, Between):
                return parameter.transform.low, parameter.transform.high
    return -math.inf, math.inf
