"""Classes that a model tells apart almost surely, so that their probabilities change only between rows."""

import numpy as np

from pycito.explain.explainer import Explainer
from pycito.explain.perturbed_rows import PerturbedRows
from pycito.explain.rows import Rows
from pycito.families import heads_of
from pycito.families.categorical import Softmax
from pycito.inference.ranges import response_range

_SAMPLE = 2000
_EXPLAINED = 0.95  # of a class's variance; for a class that is merely rare, it is near 0
_LARGE_SHARE = 0.2  # of the rows


def separated_responses(explainer: Explainer, rows: Rows) -> np.ndarray:
    """A flag per response. What a large class gains the others lose, so those are then flagged alike."""
    family = explainer.predictor.family
    separated = np.zeros(len(family.response_names), bool)
    heads = [head for head in heads_of(family) if response_range(head.family) == (0, 1)]
    if not heads or not explainer.smooth():
        return separated
    sample = PerturbedRows.in_runs(explainer, rows.thinned(_SAMPLE, explainer.seed).columns)
    chances = np.concatenate([part.predict({}, "response")[:, 0] for part in sample], 1)
    share = chances.mean((0, 1))
    certain = chances.var(1).mean(0) > _EXPLAINED * share * (1 - share)
    for head in heads:
        apart = certain[head.responses]
        shared = isinstance(head.family, Softmax) and share[head.responses][apart].sum() > _LARGE_SHARE
        separated[head.responses] = apart | shared
    return separated
