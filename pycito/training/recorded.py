"""The columns that each epoch records, and which of them may be monitored."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pycito.checks import check_choice
from pycito.errors import ArgumentError
from pycito.families import Family
from pycito.training.member import LOSS_COLUMNS, Member, Monitor
from pycito.training.metrics import Metric


@dataclass(frozen=True)
class Recorded:
    metrics: tuple[Metric, ...]
    family: Family

    @property
    def names(self) -> tuple[str, ...]:
        return (*LOSS_COLUMNS, *(metric.name for metric in self.metrics))

    def monitor(self, name: str | None) -> Monitor | None:
        if name is None:
            return None
        metric = next((each for each in self.metrics if each.name.casefold() == str(name).casefold()), None)
        name = check_choice("monitor", metric.name if metric else name, [n for n in self.names if n != "lr"])
        return Monitor(self.names.index(name), bool(metric and metric.direction()))


def check_validation_needs(members: Sequence[Member]) -> None:
    """Refuse settings that speak of validation rows where there are none."""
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
            raise ArgumentError(f"{argument} needs validation rows. Pass validation=0.2, or leave it out.")
