"""The sentences under a table that say how to read it."""

from collections.abc import Sequence

from pycito.explain.grids import rows_to_average
from pycito.explain.subject import Subject
from pycito.explain.uncertainty import Uncertainty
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
SATURATED = (
    "Nearly all probabilities are 0 or 1, so slopes understate what decides the class. "
    "See pdp(), or type='link'."
)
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
    return ", ".join(names[:_MOST_LISTED]) + ", ..." * (len(names) > _MOST_LISTED)


def effect_notes(
    subject: Subject, rows: int, determined: Sequence[str], beside_arrays: Sequence[str]
) -> list[str]:
    references = [
        f"{shorten(name)}[{shorten(each.labels[each.reference])}]"
        for name, each in subject.inputs.items()
        if each.labels
    ]
    has_times = any(
        subject.inputs[name].variable.kind != "number" for name in subject.smooth(list(subject.inputs))
    )
    return [
        *[f"Levels are compared with {_listed(references)}."] * bool(references),
        *[
            f"Other variables determine {_listed([*map(shorten, determined)])}. The data cannot separate "
            "their effects, so the intervals are too narrow. Leave out redundant variables."
        ]
        * bool(determined),
        *(
            f"The {len(each.labels):,} levels of {shorten(name)} are compared on a sample of {size:,} rows."
            for name, each in subject.inputs.items()
            if (size := rows_to_average(each, rows)) < rows
        ),
        *["Effects of dates and durations are per day."] * has_times,
        *[
            f"Array inputs predict {_listed([*map(shorten, beside_arrays)])}. Such a variable is credited "
            "with what the network misses in them, so its interval may be off, and it has no p-value. "
            "The conditional importance tests whether it matters."
        ]
        * bool(beside_arrays),
        uncertainty_note(subject.uncertainty),
    ]
