"""The columns that each epoch records, and which of them may be monitored."""

from collections.abc import Sequence
from dataclasses import dataclass

from pycito.checks import check_choice
from pycito.errors import ArgumentError
from pycito.families import Family, Joint
from pycito.training.member import LOSS_COLUMNS, Member, Monitor
from pycito.training.metrics import Metric, is_metric_name, measures, objective_columns


@dataclass(frozen=True)
class Recorded:
    """The columns of `model.losses`, for these metrics and this loss."""

    metrics: tuple[Metric, ...]
    family: Family

    @property
    def names(self) -> tuple[str, ...]:
        scores, weights = objective_columns(self.family)
        metrics = [measure.name for measure in measures(self.metrics, self.family)]
        return (*LOSS_COLUMNS, *scores, *weights, *metrics)

    @property
    def needs_steps(self) -> bool:
        """Whether the loss that training follows changes, which L-BFGS cannot take."""
        return isinstance(self.family, Joint) and self.family.moves

    def monitor(self, name: str | None) -> Monitor | None:
        if name is None:
            return None
        known, settings = measures(self.metrics, self.family), ("lr", *objective_columns(self.family)[1])
        found = next((measure for measure in known if measure.name.casefold() == str(name).casefold()), None)
        if not found and is_metric_name(name):
            raise ArgumentError(
                f"monitor={name!r} is none of the recorded columns, {', '.join(self.names)}. "
                f"Fit with metrics={name!r} to record it; with several responses, name one of its columns."
            )
        choices = [column for column in self.names if column not in settings]
        name = check_choice("monitor", found.name if found else name, choices)
        return Monitor(self.names.index(name), bool(found and found.metric.direction()))


def check_validation_needs(members: Sequence[Member], needs_rows: bool = False) -> None:
    """Refuse settings that speak of validation rows where there are none.

    With `needs_rows`, the call takes `validation` only together with rows.
    """
    if any(len(member.split.valid) for member in members):
        return
    settings = members[0].settings
    monitors = [monitor.column for monitor in (settings.monitor, settings.schedule_monitor) if monitor]
    needs = {
        "monitor='valid_l'": LOSS_COLUMNS.index("valid_l") in monitors,
        "validation_every": settings.validation_every,
    }
    for argument, given in needs.items():
        if given:
            rows = " together with data" if needs_rows else ""
            raise ArgumentError(
                f"{argument} needs validation rows. Pass validation=0.2{rows}, or leave it out."
            )
