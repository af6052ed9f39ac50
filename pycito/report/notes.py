"""The sentences under a table that say how to read it."""

import math
from collections.abc import Collection, Sequence

import pandas as pd

from pycito.explain.debiased.estimator import Debiased
from pycito.explain.effects.secants import Secants
from pycito.explain.estimability.estimable import Estimability
from pycito.explain.explainer import Explainer
from pycito.explain.grids import rows_to_average
from pycito.inference.uncertainty import Uncertainty
from pycito.report.tables import shorten

IMPORTANCE_TITLES = {
    "ale": "Importance: variance of the ALE curve",
    "ce": "Importance: mean squared effect times variance",
    "permutation": "Importance: relative rise of the loss when shuffled",
    "conditional": "Importance: rise of the held-out loss when shuffled given the others",
}
ONE_SIDED = (
    "The importance's test is one-sided, so a significant one may have an interval that includes zero."
)
SEPARATED_CURVES = (
    "Classes that are fully apart have probabilities that do not change near any row, so their curves are "
    "partial dependence."
)
OUT_OF_RANGE = "An ALE is a sum of average changes, so unlike pdp() it can leave the range of the response."
NO_BAND = "There is no interval where the data cannot give the effect. See conditional_effects() for why."
SEEN_ROWS = (
    "The inputs were shuffled on training rows, where one that is only memorised looks important. "
    "Fit with validation=0.2, or pass new rows to input_importance()."
)
_INFINITE = (
    "There is no finite estimate on the link scale for {}: each singles out rows whose responses all lie at "
    "a bound, such as counts that are all 0 (separation)."
)
_ALIASED = (
    "Not estimable (aliased): {}. These do not vary, or only with each other, so the data cannot tell their "
    "effects apart. Leave out the redundant variables."
)
_MAYBE_CURVED = " If their relation is curved, hidden=None can part them."
_SEPARATED_LINKS = (
    "For the classes that are separated, the data sets no finite limit to the log odds, so those effects "
    "have no interval. See type='response'."
)
_SECANTS = (
    "The effects of {} are changes per unit between observed values, which their slopes would miss.",
    "For separated classes, the effects of {} are slopes of lines through their whole curves.",
)
_COMPLETE = "Only the {:,} rows without a gap in {{}} count, as filled gaps would leave confounding behind."
_FILLED = "Too few rows are complete, so the gaps in {} stay filled. That can bias related effects."
_BETWEEN = "The errors for {} count the levels of an embedded factor, since nothing varies within those."
_NOT_DEBIASED = "What the networks do is shown for {}, which may be shrunk."
_OVERDISPERSED = (
    " The responses vary {:.1f} times as much as the loss assumes, so these errors are too small: use "
    "bootstrap=200, or for counts loss='nbinom'."
)
OPEN_COEFFICIENTS = "A coefficient is NaN if it is aliased with others, or has no finite estimate."
_GROUPS_WITHOUT_ERRORS = "A group within one block has no standard error, nor has any of too many groups."
AGAINST_FIRST_CLASS = "Each class is given as its log odds against the first."
DEBIASED = "Debiased estimates on held-out predictions, with robust standard errors and 95% intervals."
DEBIASED_BANDS = "The 95% bands allow for the networks' shrinkage, so a curve need not lie in their middle."
IMPORTANCE_ERRORS = "Importances get standard errors with bootstrap=30 or more."
_MOST_LISTED = 10


def uncertainty_note(uncertainty: Uncertainty) -> str:
    if uncertainty.df is None:
        return "For standard errors and intervals, fit with bootstrap=30 or more."
    if uncertainty.kind != "Bootstrap":
        t = f", by t with {uncertainty.df:g} degrees of freedom" if math.isfinite(uncertainty.df) else ""
        note = f"{uncertainty.kind} standard errors, with 95% intervals and tests{t}."
        return note + _OVERDISPERSED.format(uncertainty.dispersion) if uncertainty.dispersion > 1.5 else note
    return (
        f"Bootstrap standard errors. 95% intervals and tests: t with {round(uncertainty.df, 1):g} degrees of "
        f"freedom, widened by {uncertainty.widening - 1:.0%}."
    )


def _about(names: Collection[str], note: str) -> list[str]:
    """The note with the names in place of its braces, or none without names."""
    listed = ", ".join(map(shorten, list(names)[:_MOST_LISTED]))
    return [note.format(f"{listed}, ..." if len(names) > _MOST_LISTED else listed)] if names else []


def infinite_note(labels: Sequence[str]) -> list[str]:
    return _about(labels, _INFINITE)


def estimability_notes(explainer: Explainer, estimability: Estimability, scale: str) -> list[str]:
    """Why some effects have no estimate, or no interval."""
    notes = infinite_note(estimability.labels(estimability.infinite))
    curved = "" if explainer.predictor.net.is_linear else _MAYBE_CURVED
    notes += _about(estimability.labels(estimability.aliased), _ALIASED + curved)
    return [*notes, _SEPARATED_LINKS] if scale == "link" and explainer.separated_links.any() else notes


def secant_notes(secants: Sequence[Secants]) -> list[str]:
    return [note for names, text in zip(secants, _SECANTS, strict=False) for note in _about(names, text)]


def method_notes(
    explainer: Explainer, debiased: Debiased | None, names: Sequence[str], left: Sequence[str]
) -> list[str]:
    """Where the estimates for the variables `names` come from. Those `left` are not debiased."""
    if not debiased or len(left) == len(names):
        return [uncertainty_note(explainer.uncertainty)]
    sample = debiased.sample
    filled = [name for name, c in explainer.covariates.items() if not c.observed(sample.columns[name]).all()]
    return [
        *_about(sample.complete, _COMPLETE.format(len(sample))),
        *_about(filled, _FILLED),
        *_about([name for name in names if sample.fixing_factor(name)], _BETWEEN),
        DEBIASED,
        *_about(left, f"{_NOT_DEBIASED} {uncertainty_note(explainer.uncertainty)}"),
    ]


def group_notes(table: pd.DataFrame) -> list[str]:
    return [_GROUPS_WITHOUT_ERRORS] if (table["estimate"].notna() & table["se"].isna()).any() else []


def effect_notes(explainer: Explainer, rows: int) -> list[str]:
    references, two_valued, sampled = [], [], []
    for name in explainer.levels():
        covariate, short = explainer.covariates[name], shorten(name)
        labels, size = covariate.labels, rows_to_average(covariate, rows)
        if covariate.has_two_values:
            two_valued.append(f"{short} from {shorten(labels[0])} to {shorten(labels[1])}")
        elif labels:
            references.append(f"{short}[{shorten(labels[covariate.reference])}]")
        if size < rows:
            sampled += [f"The {len(labels):,} levels of {short} are compared on a sample of {size:,} rows."]
    times = [name for name in explainer.smooth() if explainer.covariates[name].variable.kind != "number"]
    return [
        *_about(references, "Levels are compared with {}."),
        *_about(two_valued, "The whole change is given for {}."),
        *sampled,
        *_about(times, "Effects of dates and durations are per day."),
    ]
