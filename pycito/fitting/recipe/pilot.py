"""The recipe's pilot: on a few folds, a flexible and a sparse network compete for the members."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pycito.training.member import DIVERGED, Member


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

    def hand_over(self, members: list[Member]) -> None:
        winners = self.leaders
        for k, member in enumerate(members if winners else []):
            winner = winners[k % len(winners)]
            if self.reused and k < len(winners):
                members[k] = winner
            else:
                member.settings = replace(member.settings, shrinkage=winner.settings.shrinkage)


def _held_out_loss(member: Member) -> float:
    return math.inf if member.status == DIVERGED else member.best_loss
