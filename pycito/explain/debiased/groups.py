"""What a working model needs to give an effect within each of some groups."""

import numpy as np
import scipy

from pycito.explain.debiased.averages import GROUP
from pycito.explain.debiased.corrections import linear_prediction
from pycito.explain.debiased.sample import Sample
from pycito.explain.debiased.terms import Term, Values, product_term
from pycito.inference.estimates import LEVEL


def widening_by_group(sample: Sample, groups: np.ndarray, count: int) -> np.ndarray:
    """A group's own effect has only that group's blocks as its sample. With one block it has no error."""
    if sample.clusters is None:
        return np.ones(count)
    blocks = np.bincount(np.unique([groups + 1, sample.clusters], axis=1)[0], minlength=count + 1)[1:]
    quantiles = scipy.special.stdtrit(np.r_[blocks - 1, sample.clusters.max()], (1 + LEVEL) / 2)
    return quantiles[:-1] / quantiles[-1] * np.sqrt(blocks / (blocks - 1).clip(1))


def terms_by_group(sample: Sample, effect: Term, values: Values, count: int) -> list[Term]:
    """Within each group: a level, the effect, and what the other variables predict of it."""
    groups, x = values[GROUP][0], effect.columns(values)[0]
    first = np.unique(groups, return_index=True, return_inverse=True)
    if np.array_equal(x[first[1]][first[2]], x):  # the groups are the variable's own levels
        return []
    indicators = Term(
        (GROUP,), lambda at: (at[GROUP][..., None] == np.arange(count)) * 1.0, np.ones((1, count))
    )
    crossed = [effect, predicted] if (predicted := linear_prediction(sample, effect)) else [effect]
    return [indicators, *(product_term(indicators, term) for term in crossed)]
