"""An epoch of mini-batch steps for a stack."""

from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor

from pycito.families import Joint
from pycito.nets.kernels import is_large
from pycito.nets.network import ALIGNMENT, Network
from pycito.training.member import Member
from pycito.training.objectives.balance import Balance
from pycito.training.optimizers import Optimizer, OptimizerBuffers, Rate
from pycito.training.step.batch_loop import BatchLoop, LossHook
from pycito.training.step.decay import decays_of
from pycito.training.step.penalty import penalty_ops
from pycito.training.step.shrinkage import EVERY, Shrinker
from pycito.training.step.shuffling import Shuffler
from pycito.training.tensors import TrainingTensors


class MinibatchTrainer:
    """The trainer of a stack with an optimiser. With `stepwise`, a step's loss is known as it ends."""

    def __init__(
        self,
        tensors: TrainingTensors,
        members: Sequence[Member],
        weights: Tensor,
        optimizer: Optimizer,
        stepwise: bool,
    ) -> None:
        self._tensors, self._members = tensors, members
        self._settings = settings = members[0].settings
        self._optimizer = optimizer
        self._rngs = [member.rng for member in members]
        self._rows = [member.rows_per_epoch for member in members]
        gradients = tensors.tensor(np.zeros(weights.shape, tensors.dtype))  # NumPy asks for huge pages
        self._moments = moments = tensors.tensor(np.stack([member.moments for member in members], 1))
        decays = tensors.tensor(decays_of(tensors, members) if optimizer.weight_decay else [])
        cuts, family = _cuts(tensors.net, weights), tensors.family
        self._buffers = OptimizerBuffers(weights, gradients, moments, decays, members[0].steps, cuts)
        self.balance = None
        if isinstance(family, Joint) and family.moves:
            self.balance = Balance(family, members, gradients)
        self._loop = BatchLoop(
            tensors,
            members,
            [member.split.train for member in members],
            settings.batchsize,
            settings.automatic,
            weights,
            gradients,
            stepwise=stepwise,
            balance=self.balance,
        )
        self.steps = self._loop.steps  # per epoch
        ahead = 0 if self._loop.draws else min(member.epochs_left for member in members)
        self._orders = [
            Shuffler(rows, member.rng, ahead) for rows, member in zip(self._loop.rows, members, strict=True)
        ]
        self._penalty = penalty_ops(tensors, [member.settings for member in members], weights, gradients)
        shrinkages = [member.settings.shrinkage for member in members if member.settings.shrinkage]
        self._shrink = Shrinker(tensors, shrinkages, weights, self.steps) if shrinkages else None
        self._rates: list[list[float]] = []
        self._steps_before = members[0].steps
        self._stopped_at: dict[int, int] = {}  # of members that stopped within the epoch

    @property
    def first_losses(self) -> np.ndarray:
        """Of the latest epoch's first batch."""
        return self._loop.first_losses

    def epoch(self, check: Callable[[], None] | None) -> tuple[np.ndarray, list[float]]:
        """Each member's training loss and its rate, taken in the middle of the epoch."""
        return self.epoch_with(check and (lambda _: check()), None)

    def epoch_with(
        self, after_step: Callable[[int], None] | None, after_loss: LossHook | None
    ) -> tuple[np.ndarray, list[float]]:
        schedule, steps, buffers = self._settings.schedule, self.steps, self._buffers
        places = [(member.position, rows) for member, rows in zip(self._members, self._rows, strict=True)]
        planned = {at: schedule.rates(at[0], steps, at[1], self._settings.batchsize) for at in set(places)}
        self._rates, self._steps_before = [planned[at] for at in places], buffers.steps
        rates: Sequence[Rate] = self._rates[0]
        if any(other != rates for other in planned.values()):
            rates = self._tensors.tensor(self._rates).T[..., None].unbind()
        momentum = schedule.momentum(places[0][0])
        optimizer = self._optimizer if momentum is None else self._optimizer.with_momentum(momentum)

        def update(step: int) -> None:
            for op in self._penalty:
                op()
            optimizer.step(buffers, rates[step])
            if self._shrink and buffers.steps % EVERY == 0:
                self._shrink(rates[step])
            if after_step:
                after_step(step)

        if self.balance:
            self.balance.begin_epoch()
        if self._settings.shuffle:
            self._loop.reorder(map(next, self._orders))
        return self._loop.run(update, self._rngs, after_loss), self.rates_at(steps // 2)

    def rates_at(self, step: int) -> list[float]:
        return [rates[step] for rates in self._rates]

    def set_aside(self, k: int) -> list[Tensor]:
        """Copies of one member's weights and moments."""
        return [tensor[k].clone() for tensor in (self._buffers.weights, *self._buffers.moments)]

    def put_back(self, k: int, state: list[Tensor], steps_in_epoch: int) -> None:
        for tensor, saved in zip((self._buffers.weights, *self._buffers.moments), state, strict=True):
            tensor[k] = saved
        self._stopped_at[k] = self._steps_before + steps_in_epoch

    def store(self) -> None:
        moments = self._moments.cpu().numpy()
        for k, member in enumerate(self._members):
            member.moments, member.steps = moments[:, k].copy(), self._stopped_at.get(k, self._buffers.steps)
            self._orders[k].rewind()


def _cuts(net: Network, weights: Tensor) -> list[int]:
    """Updated one by one, large layers split between threads as in their products, and stay in one cache."""
    if len(weights) > 1 or not weights.is_cpu:
        return []
    starts = [block.start for block in net.matrices if is_large(block.size, 1)]
    return [start - start % ALIGNMENT for start in starts[1:]]
