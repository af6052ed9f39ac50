"""The epochs of one stack: train, validate, record, and keep the best weights."""

import math
import time

import numpy as np
import torch

from pycito.families import Joint
from pycito.nets.kernels import copy_rows
from pycito.training.member import DIVERGED, LOSS_COLUMNS, STOPPED, Member, Recovery
from pycito.training.objectives.pareto import with_epoch
from pycito.training.parallel.chunks import Stack
from pycito.training.progress import Progress
from pycito.training.step.glm import GLMTrainer
from pycito.training.step.minibatch import MinibatchTrainer
from pycito.training.tensors import TrainingTensors
from pycito.training.validation import Scorer
from pycito.training.within_epoch import StepHook, WithinEpoch

_EXPLOSION = 100
_BRIEF = 1.0  # seconds; Ctrl-C waits for the end of a shorter epoch, which then needs no way back


class Engine:
    """The trainer of a stack of members that take the same steps. It holds their state in shared tensors."""

    def __init__(self, stack: Stack, progress: Progress, after_step: StepHook | None) -> None:
        tensors, members = self._stack = stack
        settings, self._progress = members[0].settings, progress
        with torch.inference_mode(False):  # autograd, where a loss needs it, takes only ordinary tensors
            self._weights = weights = tensors.tensor(np.stack([member.weights for member in members]))
            self._best = tensors.tensor(np.stack([member.best_weights for member in members]))
            self._trainer = (
                MinibatchTrainer(tensors, members, weights, settings.optimizer, bool(after_step))
                if settings.optimizer
                else GLMTrainer(tensors, members[0], weights, progress.check)
            )
            balance = self._trainer.balance if isinstance(self._trainer, MinibatchTrainer) else None
            self._scorer = Scorer(stack, weights, balance)
        self._joint = tensors.family if isinstance(tensors.family, Joint) else None
        self._within = None
        if isinstance(self._trainer, MinibatchTrainer) and (after_step or settings.validation_every):
            self._within = WithinEpoch(stack, self._trainer, self._scorer, self._keep_best, after_step)
        # A user's function may raise at any step.
        self._may_break_off = bool(after_step or settings.metrics or tensors.runs_user_code)
        self._brief = self._unstored = self._recovered = False
        for member in members:
            if member.recovery is None and member.settings.schedule.goes_back:
                member.recovery = Recovery(member.weights, member.moments, member.steps)

    @property
    def can_go_on(self) -> bool:
        return not self._recovered and all(member.epochs_left for member in self._stack.members)

    def epoch(self) -> None:
        """Train, validate, record, keep the best, and go back if a schedule says so."""
        (tensors, members), began = self._stack, time.perf_counter()
        self._progress.check()
        with torch.inference_mode():
            train_losses, rates, scores = self._whole_epoch() if self._brief else self._epoch_or_nothing()
            self._unstored = True
            if math.isnan(members[0].first_loss):
                for member, loss in zip(members, self._trainer.first_losses.tolist(), strict=True):
                    member.first_loss, member.front = loss, None  # scores on other rows do not compare
            before, steps = self._stack.epochs_left, self._trainer.steps
            stopped = self._within.stopped if self._within else {}
            improved = []
            for k, (member, loss, score) in enumerate(zip(members, train_losses, scores, strict=True)):
                failed = bool(member.recovery) and _is_absurd(tensors, member, loss)  # never to be kept
                batches = stopped[k].batches if k in stopped else steps
                improved.append(member.end_epoch((loss, score[0], rates[k], *score[1:]), batches, failed))
            self._keep_best(improved)
            if self._joint:
                self._keep_fronts(self._joint)
        for k in stopped:
            if members[k].status != DIVERGED:
                members[k].stop(STOPPED)
        if members[0].recovery:
            self._keep_or_recover()
        self._progress.advance(before - self._stack.epochs_left)
        self._brief = not self._may_break_off and time.perf_counter() - began < _BRIEF

    def _whole_epoch(self, interruptible: bool = False) -> tuple[list[float], list[float], list[list[float]]]:
        check = self._progress.check if interruptible else None
        losses, rates = self._within.epoch(check) if self._within else self._trainer.epoch(check)
        return losses.tolist(), rates, self._scorer()

    def _epoch_or_nothing(self) -> tuple[list[float], list[float], list[list[float]]]:
        """If the epoch breaks off, the members stay as the last one left them."""
        self.store()
        members = self._stack.members
        before = [(vars(m) | {"checks": m.checks.copy()}, m.rng.bit_generator.state) for m in members]
        try:
            return self._whole_epoch(interruptible=True)
        except BaseException:
            for member, (earlier, random_state) in zip(members, before, strict=True):
                vars(member).update(earlier)
                member.rng.bit_generator.state = random_state
            raise

    def _keep_best(self, improved: list[bool]) -> None:
        if all(improved):
            self._best.copy_(self._weights)
        elif any(improved):
            copy_rows(self._weights, np.array(improved), self._best)

    def _keep_fronts(self, family: Joint) -> None:
        for member, weights in zip(self._stack.members, self._weights, strict=True):
            scores = np.array(member.history[-1][len(LOSS_COLUMNS) :][: family.n_terms])
            member.front = with_epoch(member.front, len(member.history), scores, weights, family.given.keep)

    def _keep_or_recover(self) -> None:
        self.store()
        tensors, members = self._stack
        for member, at_start in zip(members, self._trainer.first_losses.tolist(), strict=True):
            if member.position.keeps:
                member.recovery = Recovery(member.weights, member.moments, member.steps)
            elif member.position.recovers and member.recovery:
                member.weights, member.moments, member.steps = member.recovery
                self._recovered = True
                # The kept epoch may have exploded in its last step, which its training loss does not show.
                valid_l = member.history[member.best_epoch - 1][1]
                if all(_is_absurd(tensors, member, loss, _EXPLOSION**2) for loss in (at_start, valid_l)):
                    member.stop(DIVERGED)

    def store(self) -> None:
        """Bring the members' arrays up to date."""
        tensors, members = self._stack
        if self._unstored:
            self._trainer.store()
            lasts, bests = self._weights.cpu().numpy(), self._best.cpu().numpy()
            for member, last, best, same in zip(members, lasts, bests, (lasts == bests).all(1), strict=True):
                member.weights = last.copy()
                member.best_weights = member.weights if same else best.copy()
            self._unstored = False
        for member in members:
            if not member.epochs_left and _has_exploded(tensors, member):
                member.stop(DIVERGED)


def _has_exploded(tensors: TrainingTensors, member: Member) -> bool:
    """Whether the weights overflowed in the last step, or the loss ended finite but absurd."""
    if member.position.recovers:
        return not member.best_epoch
    return not np.isfinite(member.weights).all() or _is_absurd(tensors, member, member.history[-1][0])


def _is_absurd(tensors: TrainingTensors, member: Member, loss: float, times: float = _EXPLOSION) -> bool:
    if loss <= member.baseloss:
        return False
    one_unit = min(1.0, float(np.mean(tensors.levels[member.part].scaling.units.scale)) ** 2)
    usual = max(abs(member.baseloss), abs(member.first_loss - member.baseloss), one_unit)
    return math.isnan(loss) or loss - member.baseloss > times * usual
