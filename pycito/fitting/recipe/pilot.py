"""The recipe's pilot: on a few folds, a flexible and a sparse network compete for the members."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from pycito.families import Family
from pycito.training.member import DIVERGED, Member

_AVERAGED_OUT = 0.2
_LATE = 0.7  # of the epochs
_LENGTHENINGS = ((0.03, 4), (0.1, 2))  # by the share of the baseline's loss that is left


@dataclass(frozen=True, eq=False)
class Pilot:
    """Trial networks that choose the members' shrinkage.

    Per fold, `rivals` differ only in their shrinkage. Members follow the folds' winners in turn.
    With `reused`, the rivals have the rows and the random numbers of the first members, and the winners
    take their places.
    """

    rivals: Sequence[Sequence[Member]] = ()
    reused: bool = False

    @property
    def members(self) -> list[Member]:
        return [member for fold in self.rivals for member in fold]

    def still_to_train(self, members: list[Member]) -> list[Member]:
        return members[len(self.rivals) :] if self.reused else members

    @property
    def leaders(self) -> list[Member]:
        return [min(fold, key=_held_out_loss) for fold in self.rivals]

    def hand_over(self, members: list[Member], lengthening: int = 1) -> None:
        winners = self.leaders
        for k, member in enumerate(members if winners else []):
            winner = winners[k % len(winners)]
            if self.reused and k < len(winners) and lengthening == 1:
                members[k] = winner
                continue
            epochs = member.settings.epochs * lengthening
            member.settings = replace(member.settings, shrinkage=winner.settings.shrinkage, epochs=epochs)
            member.position, member.epochs_left = member.settings.first_position(), epochs

    def lengthening(self, family: Family, baseloss: float) -> int:
        """How many times as long the members train. That pays where there is little noise."""
        winners = [member for member in self.leaders if member.best_epoch and not member.settings.monitor]
        if not winners or fmean(m.best_epoch / m.settings.epochs for m in winners) < _LATE:
            return 1
        loss = fmean(member.best_loss for member in winners)
        if family.n_parameters and not family.discrete:  # the log of a density, and so of a deviation
            unexplained = math.exp(2 * min(loss - baseloss, 0))
        else:
            unexplained = loss / baseloss if min(loss, baseloss) > 0 else 1
        return next((times for share, times in _LENGTHENINGS if unexplained < share), 1)


def _held_out_loss(member: Member) -> float:
    """As an ensemble of such networks would have it, which averages out a part of their overfitting."""
    if member.status == DIVERGED:
        return math.inf
    if member.settings.monitor or not 0 < member.best_epoch <= len(member.history):
        return member.best_loss
    return member.best_loss - _AVERAGED_OUT * (member.best_loss - member.history[member.best_epoch - 1][0])
