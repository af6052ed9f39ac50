"""What can happen between the steps of an epoch: a validation, a callback, and a member's stop."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from torch import Tensor

from pycito.training.member import Member
from pycito.training.parallel.chunks import Stack
from pycito.training.step.minibatch import MinibatchTrainer
from pycito.training.validation import Scorer


class BatchResult(NamedTuple):
    """What a callback learns of one member after one batch."""

    member: Member
    number: int  # counted over all epochs, from 1
    loss: float
    lr: float
    current: Callable[[], Member]  # a copy with the weights of this moment


StepHook = Callable[[BatchResult], bool]  # returns whether the member is to stop


class StoppedMember(NamedTuple):
    """The state in which a callback stopped a member."""

    batches: int  # of this epoch
    loss: float
    state: list[Tensor]


class WithinEpoch:
    """Runs an epoch with validations or a callback between its steps.

    A member that stops has its state set aside, while its stack goes on to the end of the epoch.
    """

    def __init__(
        self,
        stack: Stack,
        trainer: MinibatchTrainer,
        scorer: Scorer,
        keep_best: Callable[[list[bool]], None],
        hook: StepHook | None,
    ) -> None:
        self._members, self._trainer, self._scorer = stack.members, trainer, scorer
        self._keep_best, self._hook = keep_best, hook
        self._every = stack.members[0].settings.validation_every
        self.stopped: dict[int, StoppedMember] = {}

    def epoch(self, check: Callable[[], None] | None) -> tuple[np.ndarray, list[float]]:
        def after_step(step: int) -> None:
            if check:
                check()
            if self._every:
                self._validate(step)

        losses, rates = self._trainer.epoch_with(after_step, self._after_loss if self._hook else None)
        for k, stop in self.stopped.items():
            losses[k] = stop.loss
            self._trainer.put_back(k, stop.state, stop.batches)
        return losses, rates

    def _validate(self, step: int) -> None:
        numbers = [member.batches + step + 1 for member in self._members]
        due = [k not in self.stopped and not n % (self._every or 1) for k, n in enumerate(numbers)]
        if any(due):
            scores, rates = self._scorer(), self._trainer.rates_at(step)
            records = [(math.nan, loss, lr, *more) for (loss, *more), lr in zip(scores, rates, strict=True)]
            self._keep_best([due[k] and m.check(numbers[k], records[k]) for k, m in enumerate(self._members)])

    def _after_loss(self, step: int, losses: np.ndarray, means: np.ndarray) -> bool:
        assert self._hook
        for k, (member, rate) in enumerate(zip(self._members, self._trainer.rates_at(step), strict=True)):
            now = BatchResult(
                member, member.batches + step + 1, float(losses[k]), rate, partial(self._current, k)
            )
            if k not in self.stopped and self._hook(now):
                self.stopped[k] = StoppedMember(step + 1, float(means[k]), self._trainer.set_aside(k))
        return len(self.stopped) == len(self._members)

    def _current(self, k: int) -> Member:
        member = self._members[k].copy()
        member.weights = member.best_weights = self._trainer.set_aside(k)[0].cpu().numpy()
        return member
