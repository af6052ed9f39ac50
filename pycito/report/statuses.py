"""How each member's training ended, with what the optimiser cannot know: whether there was an optimum."""

from __future__ import annotations

from pycito.explain.estimability import Estimability
from pycito.explain.population import subject_of
from pycito.training.census import Census
from pycito.training.fit import Fit
from pycito.training.member import CONVERGED

NO_OPTIMUM = "no_finite_estimate"


def infinite_effects(fit: Fit) -> list[str]:
    """Of a linear model that was run until its loss stopped falling. It takes the fit's rows to tell."""
    if isinstance(fit.data, Census) or not fit.with_status(CONVERGED):
        return []
    estimability = Estimability(fit, subject_of(fit, fit.predictor(False, fit.with_status(CONVERGED)[:1])))
    return estimability.labels(estimability.infinite)


def statuses(fit: Fit, infinite: bool) -> list[str]:
    return [
        NO_OPTIMUM if infinite and member.status == CONVERGED else member.status for member in fit.members
    ]
