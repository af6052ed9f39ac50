"""The sentences under a table that say how to read it."""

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
_MOST_REFERENCES = 10


def uncertainty_note(uncertainty: Uncertainty) -> str:
    if uncertainty.df is None:
        return "For standard errors and intervals, fit with bootstrap=30 or more."
    return (
        f"Bootstrap standard errors. 95% intervals and tests: t with {round(uncertainty.df, 1):g} degrees of "
        f"freedom, widened by {uncertainty.widening - 1:.0%}."
    )


def effect_notes(subject: Subject, rows: int) -> list[str]:
    references = [
        f"{shorten(name)}[{shorten(each.labels[each.reference])}]"
        for name, each in subject.inputs.items()
        if each.labels
    ]
    listed = ", ".join(references[:_MOST_REFERENCES]) + ", ..." * (len(references) > _MOST_REFERENCES)
    has_times = any(
        subject.inputs[name].variable.kind != "number" for name in subject.smooth(list(subject.inputs))
    )
    return [
        *[f"Levels are compared with {listed}."] * bool(references),
        *(
            f"The {len(each.labels):,} levels of {shorten(name)} are compared on a sample of {size:,} rows."
            for name, each in subject.inputs.items()
            if (size := rows_to_average(each, rows)) < rows
        ),
        *["Effects of dates and durations are per day."] * has_times,
        uncertainty_note(subject.uncertainty),
    ]
