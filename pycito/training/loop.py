"""The one training loop, for one member or a thousand."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from pycito.threads import available_threads, run_all
from pycito.training.chunks import Stack, plan_chunks
from pycito.training.descent import Descent
from pycito.training.member import DIVERGED, Member
from pycito.training.problem import Problem
from pycito.training.progress import Progress
from pycito.training.quasi_newton import QuasiNewton
from pycito.training.validation import evaluator

_EXPLOSION = 100


def train(stacks: Sequence[Stack], threads: int | None, progress: Progress) -> None:
    """Run each member's remaining epochs, and leave its new state in it."""
    running = [Stack(problem, [each for each in members if each.epochs_left]) for problem, members in stacks]
    plan = plan_chunks(running, threads or available_threads())
    run_all(partial(_train_chunk, progress), plan.chunks, plan.workers, plan.blas_threads, progress.cancel)


def _train_chunk(progress: Progress, chunk: Stack) -> None:
    problem, members = chunk
    # A member that stops leaves the stack, so it is really frozen and costs nothing more.
    while running := [member for member in members if member.epochs_left]:
        with np.errstate(all="ignore"):
            _train_until_one_stops(problem, running, progress)


def _train_until_one_stops(problem: Problem, members: Sequence[Member], progress: Progress) -> None:
    optimizer = members[0].settings.optimizer
    with torch.inference_mode(False):  # autograd, where a loss needs it, takes only ordinary tensors
        weights = problem.tensor(np.stack([member.weights for member in members]))
        best = problem.tensor(np.stack([member.best_weights for member in members]))
        method = (
            Descent(problem, members, weights, optimizer, progress.check)
            if optimizer
            else QuasiNewton(problem, members[0], weights, progress.check)
        )
        held_out, by_rows = [member.split.valid for member in members], members[0].settings.automatic
        validate = (
            evaluator(Stack(problem, members), held_out, weights, by_rows) if len(held_out[0]) else None
        )

    with torch.inference_mode():
        left = [member.epochs_left for member in members]
        while all(left):
            train_losses, rates = method.epoch()
            if math.isnan(members[0].first_loss):
                for member, loss in zip(members, method.sweep.first_losses.tolist(), strict=True):
                    member.first_loss = loss
            valid_losses = validate().tolist() if validate else [math.nan] * len(members)
            epochs = zip(members, train_losses.tolist(), valid_losses, rates, strict=True)
            improved = [member.end_epoch(*epoch) for member, *epoch in epochs]
            if all(improved):
                best.copy_(weights)
            elif any(improved):
                which = torch.tensor(improved, device=best.device)
                best[which] = weights[which]
            before, left = sum(left), [member.epochs_left for member in members]
            progress.advance(before - sum(left))

    method.store()
    for member, last, kept in zip(members, weights.cpu().numpy(), best.cpu().numpy(), strict=True):
        member.weights, member.best_weights = last.copy(), kept.copy()
        if not member.epochs_left and _has_exploded(problem, member):
            member.stop(DIVERGED)


def _has_exploded(problem: Problem, member: Member) -> bool:
    """Whether the weights overflowed in the last step, or the loss ended finite but absurd."""
    if not np.isfinite(member.weights).all():
        return True
    one_unit = min(1.0, float(np.mean(problem.units([member.part]).scale)) ** 2)
    usual = max(abs(member.baseloss), abs(member.first_loss - member.baseloss), one_unit)
    return member.history[-1][0] - member.baseloss > _EXPLOSION * usual
