"""The loss parameters, pooled over the members."""

import numpy as np
import pandas as pd

from pycito.explain.uncertainty import Uncertainty
from pycito.nets.predictor import Predictor


def parameter_table(predictor: Predictor, uncertainty: Uncertainty) -> pd.DataFrame:
    """A parameter that is positive in every member gets its interval on the log scale."""
    family, members = predictor.family, len(predictor)
    labels, pooled = family.parameter_labels(), family.pool_parameters(predictor.parameters)
    draws, estimate = (
        np.hstack([np.zeros((n, 0)), *(values[name].numpy().reshape(n, -1) for name in labels)])
        for values, n in ((predictor.parameters, members), (pooled, 1))
    )
    numbers, positive = uncertainty.interval(draws, estimate[0]), (draws > 0).all(0) & (estimate[0] > 0)
    logarithmic = uncertainty.interval(np.log(draws[:, positive]), np.log(estimate[0, positive]))
    with np.errstate(over="ignore"):
        for end in ("lower", "upper"):
            numbers[end][positive] = np.exp(logarithmic[end])
    names = pd.DataFrame(
        [label for own in labels.values() for label in own], columns=["variable", "response"]
    )
    return names.assign(**numbers, p_value=np.nan)
