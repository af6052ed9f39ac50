"""An epoch of mini-batch steps for a stack."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from pycito.training.member import Member
from pycito.training.optimizers import Buffers, Optimizer, Rate
from pycito.training.penalty import penalty_ops
from pycito.training.problem import Problem
from pycito.training.shrinkage import EVERY, Shrinker
from pycito.training.sweep import Sweep


class Descent:
    """`check` runs after every step, and may raise to end training."""

    def __init__(
        self,
        problem: Problem,
        members: Sequence[Member],
        weights: Tensor,
        optimizer: Optimizer,
        check: Callable,
    ) -> None:
        self._problem, self._members, self._check = problem, members, check
        self._settings, self._optimizer = members[0].settings, optimizer
        self._rngs = [member.rng for member in members]
        gradients = torch.zeros_like(weights)
        moments = problem.tensor(np.stack([member.moments for member in members], 1))
        decays = problem.tensor(_decayed_weights(problem, self._settings.automatic))
        self._buffers = Buffers(weights, gradients, moments, decays, members[0].steps)
        parts, rows = [member.part for member in members], [member.split.train for member in members]
        self.sweep = Sweep(
            problem, parts, rows, self._settings.batchsize, self._settings.automatic, weights, gradients
        )
        self._penalty = penalty_ops(problem, [member.settings for member in members], weights, gradients)
        shrinkages = [member.settings.shrinkage for member in members if member.settings.shrinkage]
        self._shrink = Shrinker(problem, shrinkages, weights, self.sweep.steps) if shrinkages else None

    def epoch(self) -> tuple[np.ndarray, list[float]]:
        """Each member's training loss and its rate, taken in the middle of the epoch."""
        schedule, steps = self._settings.schedule, self.sweep.steps
        positions = [member.position for member in self._members]
        planned = {position: schedule.rates(position, steps) for position in set(positions)}
        rates: Sequence[Rate] = planned[positions[0]]
        if any(own != rates for own in planned.values()):
            rates = self._problem.tensor([planned[position] for position in positions]).T[..., None].unbind()
        momentum = schedule.momentum(positions[0])
        optimizer = self._optimizer if momentum is None else self._optimizer.with_momentum(momentum)

        def update(step: int) -> None:
            for op in self._penalty:
                op()
            optimizer.step(self._buffers, rates[step])
            if self._shrink and self._buffers.steps % EVERY == 0:
                self._shrink(rates[step])
            self._check()

        if self._settings.shuffle:
            self.sweep.shuffle(self._rngs)
        return self.sweep.run(update, self._rngs), [planned[position][steps // 2] for position in positions]

    def store(self) -> None:
        moments = torch.stack(self._buffers.moments, 1).cpu().numpy()
        for member, own in zip(self._members, moments, strict=True):
            member.moments, member.steps = own.copy(), self._buffers.steps


def _decayed_weights(problem: Problem, automatic: bool) -> np.ndarray:
    """As in torch, decay acts on all that is trained. The recipe spares what must stay unbiased."""
    net = problem.net
    decays = np.ones(net.size)
    for block, embedding in zip(net.tables, net.embeddings, strict=True):
        block.of(decays)[...] = embedding.train
    if automatic:
        decays[net.maps[-1].stop :] = 0  # prelu slopes and the loss parameters
        net.maps[-1].of(decays)[:, net.maps[-1].columns :] = 0
    return decays
