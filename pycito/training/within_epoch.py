"""What can happen between the steps of an epoch: a validation, a callback, and a member's stop."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from torch import Tensor

from pycito.training.member import Member
from pycito.training.parallel.chunks import Stack
from pycito.training.step.descent import Descent
from pycito.training.validation import Scorer


class Step(NamedTuple):
    """One member after one step."""

    member: Member
    number: int  # counted over all epochs, from 1
    loss: float
    lr: float
    current: Callable[[], Member]  # a copy with the weights of this moment


StepHook = Callable[[Step], bool]  # returns whether the member is to stop


class Stop(NamedTuple):
    batches: int  # of this epoch
    loss: float
    state: list[Tensor]


class WithinEpoch:
    """A member that stops has its state set aside, while its stack goes on to the end of the epoch."""

    def __init__(
        self,
        stack: Stack,
        descent: Descent,
        scorer: Scorer,
        keep_best: Callable[[list[bool]], None],
        hook: StepHook | None,
    ) -> None:
        self._members, self._descent, self._scorer = stack.members, descent, scorer
        self._keep_best, self._hook = keep_best, hook
        self._every = stack.members[0].settings.validation_every
        self.stopped: dict[int, Stop] = {}

    def epoch(self, check: Callable[[], None] | None) -> tuple[np.ndarray, list[float]]:
        def after_step(step: int) -> None:
            if check:
                check()
            if self._every:
                self._validate(step)

        losses, rates = self._descent.epoch_with(after_step, self._after_loss if self._hook else None)
        for k, stop in self.stopped.items():
            losses[k] = stop.loss
            self._descent.put_back(k, stop.state, stop.batches)
        return losses, rates

    def _validate(self, step: int) -> None:
        numbers = [member.batches + step + 1 for member in self._members]
        due = [k not in self.stopped and not n % (self._every or 1) for k, n in enumerate(numbers)]
        if any(due):
            each = zip(due, self._members, numbers, self._scorer(), self._descent.rates_at(step), strict=True)
            self._keep_best(
                [
                    now and member.check(number, (math.nan, score[0], rate, *score[1:]))
                    for now, member, number, score, rate in each
                ]
            )

    def _after_loss(self, step: int, losses: np.ndarray, means: np.ndarray) -> bool:
        assert self._hook
        for k, (member, rate) in enumerate(zip(self._members, self._descent.rates_at(step), strict=True)):
            now = Step(member, member.batches + step + 1, float(losses[k]), rate, partial(self._current, k))
            if k not in self.stopped and self._hook(now):
                self.stopped[k] = Stop(step + 1, float(means[k]), self._descent.set_aside(k))
        return len(self.stopped) == len(self._members)

    def _current(self, k: int) -> Member:
        member = self._members[k].copy()
        member.weights = member.best_weights = self._descent.set_aside(k)[0].cpu().numpy()
        return member
