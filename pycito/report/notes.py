"""The sentences under a table that say how to read it."""

from collections.abc import Mapping, Sequence

from pycito.explain.effects.secants import Secant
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
_MOST_LISTED = 10


def uncertainty_note(uncertainty: Uncertainty) -> str:
    if uncertainty.df is None:
        return "For standard errors and intervals, fit with bootstrap=30 or more."
    return (
        f"Bootstrap standard errors. 95% intervals and tests: t with {round(uncertainty.df, 1):g} degrees of "
        f"freedom, widened by {uncertainty.widening - 1:.0%}."
    )


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(shorten, names[:_MOST_LISTED])) + ", ..." * (len(names) > _MOST_LISTED)


def infinite_note(labels: Sequence[str]) -> list[str]:
    if not labels:
        return []
    return [
        f"There is no finite estimate on the link scale for {_listed(labels)}: each singles out rows whose "
        "responses all lie at a bound, such as counts that are all 0 (separation)."
    ]


def estimability_notes(explainer: Explainer, estimability: Estimability, scale: str) -> list[str]:
    """Why some effects have no estimate, or no interval."""
    notes = infinite_note(estimability.labels(estimability.infinite))
    if labels := estimability.labels(estimability.aliased):
        notes.append(
            f"Not estimable (aliased): {_listed(labels)}. These do not vary, or only with each other, "
            "so the data cannot tell their effects apart. Leave out the redundant variables."
            + (
                ""
                if explainer.predictor.net.is_linear
                else " If their relation is curved, hidden=None can part them."
            )
        )
    if scale == "link" and explainer.separated_links.any():
        notes.append(
            "For the classes that are separated, the data sets no finite limit to the log odds, so those "
            "effects have no interval. See type='response'."
        )
    return notes


def secant_notes(secants: Sequence[Mapping[str, Secant]]) -> list[str]:
    notes = (
        "The effects of {} are changes per unit between observed values, which their slopes would miss.",
        "For separated classes, the effects of {} are slopes of lines through their whole curves.",
    )
    return [note.format(_listed(list(names))) for note, names in zip(notes, secants, strict=False) if names]


def effect_notes(
    explainer: Explainer, rows: int, determined: Sequence[str], beside_arrays: Sequence[str]
) -> list[str]:
    references = [
        f"{shorten(name)}[{shorten(each.labels[each.reference])}]"
        for name, each in explainer.inputs.items()
        if each.labels and not each.has_two_values
    ]
    two_valued = [
        f"{shorten(name)} from {shorten(each.labels[0])} to {shorten(each.labels[1])}"
        for name, each in explainer.inputs.items()
        if each.has_two_values
    ]
    has_times = any(
        explainer.inputs[name].variable.kind != "number" for name in explainer.smooth(list(explainer.inputs))
    )
    return [
        *[f"Levels are compared with {_listed(references)}."] * bool(references),
        *[f"The whole change is given for {_listed(two_valued)}."] * bool(two_valued),
        *[
            f"Other variables determine {_listed(determined)}. The data cannot separate "
            "their effects, so the intervals are too narrow. Leave out redundant variables."
        ]
        * bool(determined),
        *(
            f"The {len(each.labels):,} levels of {shorten(name)} are compared on a sample of {size:,} rows."
            for name, each in explainer.inputs.items()
            if (size := rows_to_average(each, rows)) < rows
        ),
        *["Effects of dates and durations are per day."] * has_times,
        *[
            f"Array inputs predict {_listed(beside_arrays)}. Such a variable is credited "
            "with what the network misses in them, so its interval may be off, and it has no p-value. "
            "The conditional importance tests whether it matters."
        ]
        * bool(beside_arrays),
        uncertainty_note(explainer.uncertainty),
    ]
