"""Telling the user about members whose training failed, and what to change."""

from collections import Counter
from collections.abc import Sequence

from pycito.errors import TrainingError, warn
from pycito.fitting.options import Options
from pycito.training.member import BURNIN, DIVERGED, FINISHED, Member

_PERFECT = 1e-8


def report_failures(members: Sequence[Member], options: Options, has_classes: bool) -> None:
    stops, total, settings = Counter(member.status for member in members), len(members), members[0].settings
    if stops[DIVERGED] == total:
        where = f" in all {total} members" if total > 1 else ""
        raise TrainingError(
            f"Training diverged{where} by epoch {max(len(member.history) for member in members)}: the loss "
            f"became infinite, NaN or far larger than at the start. {_remedies(members[0], options)}"
        )
    if stops[DIVERGED]:
        warn(
            f"{stops[DIVERGED]} of {total} members diverged and are left out of all predictions and "
            f"averages; model.status lists them. {_remedies(members[0], options)}"
        )
    if stops[BURNIN]:
        who = f"{stops[BURNIN]} of {total} members were" if total > 1 else "The loss was"
        others_remain = stops[BURNIN] + stops[DIVERGED] < total
        left_out = " They are left out of all predictions and averages." if others_remain else ""
        warn(
            f"{who} still above the baseline after burnin={settings.burnin} epochs, so training gave up."
            f"{left_out} Try another lr, or a larger burnin."
        )
    if not settings.optimizer and options.steps.epochs is None and stops[FINISHED]:
        warn(
            f"The fit did not converge in {settings.epochs} iterations. If predictors separate the classes "
            "or outnumber the rows, add a penalty with lambda_; otherwise call continue_training()."
        )
    if not settings.optimizer and has_classes and any(map(_fits_perfectly, members)):
        warn(
            "The predictors separate the classes perfectly, so the coefficients have no finite optimum and "
            "their size means nothing. Add a penalty with lambda_."
        )


def _fits_perfectly(member: Member) -> bool:
    return bool(member.history) and member.history[-1][0] < _PERFECT * member.baseloss


def _remedies(member: Member, options: Options) -> str:
    settings = member.settings
    remedies = [f"a smaller lr, such as {settings.lr / 10:.3g}"] if settings.optimizer else []
    if not options.standardize:
        remedies.append("a new fit with standardize=True")
    if not settings.automatic:
        remedies.append("optimizer='auto' with lr=None" if options.steps.lr else "optimizer='auto'")
    remedies.append("checking that the loss is finite for every row and output")
    return f"Try {'; or '.join(remedies)}."
