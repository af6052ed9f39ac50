"""How each member's training ended, with what the optimiser cannot know: whether there was an optimum."""

from weakref import WeakKeyDictionary

from pycito.explain.estimability.estimable import Estimability
from pycito.explain.population import explainer_of
from pycito.fitting.fit import Fit
from pycito.fitting.row_counts import RowCounts
from pycito.training.member import CONVERGED

NO_OPTIMUM = "no_finite_estimate"

_known: WeakKeyDictionary[Fit, list[str]] = WeakKeyDictionary()


def infinite_effects(fit: Fit) -> list[str]:
    """Of a linear model that was run until its loss stopped falling. It takes the fit's rows to tell."""
    converged = fit.with_status(CONVERGED)
    if isinstance(fit.data, RowCounts) or not converged:
        return []
    if fit not in _known:
        estimability = Estimability(fit, explainer_of(fit, fit.predictor(False, converged[:1])))
        _known[fit] = estimability.labels(estimability.infinite)
    return _known[fit]


def statuses(fit: Fit) -> list[str]:
    ending = NO_OPTIMUM if infinite_effects(fit) else CONVERGED
    return [ending if member.status == CONVERGED else member.status for member in fit.members]
