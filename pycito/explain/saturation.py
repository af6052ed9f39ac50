"""Whether classes are so well apart that their probabilities only change where no rows lie."""

from __future__ import annotations

import numpy as np

from pycito.explain.patch import patches
from pycito.explain.rows import Rows
from pycito.explain.subject import Subject

_SAMPLE = 1000
_CERTAIN = 0.01  # the distance from 0 or 1
_FEWEST_UNCERTAIN = 0.02  # of the predictions


def is_saturated(subject: Subject, rows: Rows, scale: str) -> bool:
    """Then derivatives at the rows are near zero, however much a variable decides."""
    if scale != "response" or subject.predictor.family.classes is None:
        return False
    uncertain, certain = [], []
    for patch in patches(subject, rows.thinned(_SAMPLE, subject.seed).columns):
        chances = patch.predict({}, scale)
        ends = np.stack([abs(chances) < _CERTAIN, abs(chances - 1) < _CERTAIN])
        uncertain.append(~ends.any(0).all(-1).ravel())
        certain.append(ends.any((1, 2, 3)))
    switches = np.any(certain, 0).all(0).any()  # a class that is merely rare has sound slopes
    return bool(switches and np.concatenate(uncertain).mean() < _FEWEST_UNCERTAIN)
