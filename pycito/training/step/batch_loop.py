"""One pass of a stack over its members' rows: batches in, gradients and the loss out."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pycito.families import Parameters
from pycito.memory import CACHE_CELLS, RUN_CELLS
from pycito.nets.kernels import Op, copy, gather, padded
from pycito.training.member import Member
from pycito.training.objectives.balance import Balance
from pycito.training.step.batches import Batches
from pycito.training.tensors import TrainingTensors

_WINDOW_STEPS = 64

# Takes the step, its losses and their means so far, and says whether to end.
LossHook = Callable[[int, np.ndarray, np.ndarray], bool]


class Predicted(NamedTuple):
    """One member's predictions for its rows, with their targets, in the user's units."""

    eta: Tensor  # (1, row, output)
    parameters: Parameters
    y: np.ndarray
    weights: np.ndarray | None


class BatchLoop:
    """A loop over the batches of each member's `rows`. With `gradients` it trains, and else it only predicts.

    Steps run in windows: the targets of a window are gathered at once, and its losses computed at once from
    the outputs that its steps left. On a GPU those outputs wait there until the last step, so that no step
    waits for a read.

    Parameters
    ----------
    stepwise
        Make each step a window of its own.
    keep
        Keep the outputs for `predicted`.
    balance
        Takes over the backward pass, for objectives whose weights move.
    """

    def __init__(
        self,
        tensors: TrainingTensors,
        members: Sequence[Member],
        rows: Sequence[np.ndarray],
        batchsize: int,
        by_rows: bool,
        weights: Tensor,
        gradients: Tensor | None = None,
        *,
        stepwise: bool = False,
        keep: bool = False,
        balance: Balance | None = None,
    ) -> None:
        parts, trains = [member.part for member in members], gradients is not None
        rows = [at + tensors.first_rows[part] if part else at for part, at in zip(parts, rows, strict=True)]
        self.tensors, self.rows, self._parts = tensors, rows, parts
        self._from_backward = trains and tensors.family.costly  # its `backward` returns the loss too
        self._etas: list[Tensor] | None = [] if keep else None
        sizes = np.array([member.rows_per_epoch for member in members] if trains else list(map(len, rows)))
        self._widths = np.minimum(sizes, batchsize)
        width = int(self._widths.max())
        self._pass = tensors.make_pass(weights, gradients, padded(width))

        cells = len(rows) * width * (len(tensors.targets) + tensors.net.n_outputs + self._pass.noise.shape[1])
        room = CACHE_CELLS // 2 if weights.is_cpu else 4 * RUN_CELLS
        longest = 1 if stepwise else min(max(room // cells, 1), _WINDOW_STEPS)
        row_weights = None if tensors.row_weights is None else tensors.row_weights.numpy()
        self._batches = batches = Batches(rows, sizes, width, longest, by_rows, row_weights)
        self.steps, self._length = batches.steps, batches.per_window
        self.first_losses = np.full(len(rows), np.nan)
        self._allocate(weights, gradients, balance)
        counts = {self._length, batches.in_last_window}
        self._results = {n: (self._outputs[:n].flatten(0, 1), self._raws[:n].flatten(0, 1)) for n in counts}
        self._losses = {count: self._bind_losses(count) for count in counts}
        self._loaded = self._shared = -1  # the first step of the window whose rows, and shares, are loaded

    def _allocate(self, weights: Tensor, gradients: Tensor | None, balance: Balance | None) -> None:
        tensors, network = self.tensors, self._pass
        members, width = network.x.shape[:2]
        shape = (self._length, members, width)
        terms = 1 if tensors.row_weights is None else len(tensors.row_weights)
        self._window_rows = torch.from_numpy(np.full(shape, self._batches.order[:, :1, 0], np.int64))
        self._user_targets = tensors.user_targets.new_zeros(len(tensors.user_targets), *shape)
        self._user_shares = tensors.user_targets.new_zeros(terms, *shape)
        self._targets = weights.new_zeros(len(tensors.targets), *shape)
        self._shares = weights.new_zeros(terms, *shape)
        per_step = (members,) if self._from_backward else network.output.shape
        self._outputs = weights.new_zeros(self._length, *per_step)
        raw = weights[:, tensors.net.loss_parameters]
        self._raws = weights.new_zeros(self._length, *raw.shape)
        self._noise = torch.zeros(self._length, *network.noise.shape, dtype=torch.int16, device="cpu")

        rows, self._placed_noise = self._window_rows.to(tensors.device), self._noise.to(tensors.device)
        self._load = [gather(tensors.user_targets, 1, self._window_rows, self._user_targets)]
        if not rows.is_cpu:
            self._load.append(partial(rows.copy_, self._window_rows))
        self._load.append(gather(tensors.targets, 1, rows, self._targets))

        n_targets = len(tensors.user_targets)
        targets, shares = self._targets.permute(1, 2, 3, 0), self._shares.permute(1, 2, 3, 0)
        output, slope = network.output.mT, network.output_gradient.mT
        self._steps: list[list[Op]] = []
        for k, (batch, y, kept) in enumerate(zip(rows, targets[..., :n_targets], self._outputs, strict=True)):
            step = [gather(tensors.x, 0, batch, network.x)]
            if tensors.net.tables:
                step.append(gather(tensors.codes, 0, batch, network.codes))
            if network.noise.numel():
                step.append(partial(network.noise.copy_, self._placed_noise[k]))
            step += network.forward
            if len(tensors.targets) > n_targets:
                step.append(partial(output.add_, targets[k, ..., n_targets:]))
            if not self._from_backward:
                step.append(copy(network.output, kept))
                if raw.numel():
                    step.append(copy(raw, self._raws[k]))
            if gradients is not None:
                arguments = output, y, shares[k], raw, slope, gradients[:, tensors.net.loss_parameters]
                if balance:
                    step.append(partial(balance.backward, network, *arguments))
                else:
                    backward = tensors.family.bound_backward(*arguments)
                    step += [partial(_keep, backward, kept) if self._from_backward else backward]
                    step += network.backward
            self._steps.append(step)

    @property
    def draws(self) -> bool:
        """Whether a run may take random numbers."""
        return bool(self._noise.numel() or self.tensors.running_bodies)

    def reorder(self, orders: Iterable[np.ndarray]) -> None:
        """Each member's `rows` in a new order."""
        self._batches.reorder(orders)
        self._loaded = -1

    def run(
        self,
        after_step: Callable[[int], None] | None = None,
        rngs: Sequence[np.random.Generator] = (),
        after_loss: LossHook | None = None,
    ) -> np.ndarray:
        """Each member's loss over its rows, in the user's units."""
        if self._etas:
            self._etas.clear()
        total, all_portions = np.zeros(len(self._parts)), self._batches.portions
        with self._pass.feed.epoch(self._batches.order[:, : self.steps], self._batches.filled, rngs):
            windows: Iterable[tuple[int, Tensor, Tensor]] = self._windows(after_step, rngs)
            if not self._outputs.is_cpu:
                if not after_loss:
                    windows = [(start, outputs.clone(), raws.clone()) for start, outputs, raws in windows]
                windows = ((start, outputs.cpu(), raws.cpu()) for start, outputs, raws in windows)
            for start, outputs, raws in windows:
                if self._loaded != start:
                    self._load_window(start)
                count = min(self._length, self.steps - start)
                losses, portions = self._losses[count](outputs, raws), all_portions[start : start + count]
                total += np.add.reduce(losses * portions, where=portions > 0)
                if start == 0:
                    self.first_losses = losses[0]
                if after_loss and after_loss(start, losses[0], total / all_portions[: start + 1].sum(0)):
                    break
        return total

    def _windows(
        self, after_step: Callable[[int], None] | None, rngs: Sequence[np.random.Generator]
    ) -> Iterator[tuple[int, Tensor, Tensor]]:
        """Run each window. Gives its first step, and the outputs and loss parameters that it left.

        In those, the steps are folded into the member axis.
        """
        for start in range(0, self.steps, self._length):
            count = min(self._length, self.steps - start)
            if self._loaded != start:
                self._load_window(start)
            if self._noise.numel():
                self._draw_noise(count, rngs)
            for k in range(count):
                for op in self._steps[k]:
                    op()
                if after_step:
                    after_step(start + k)
            yield start, *self._results[count]

    def predicted(self) -> list[Predicted]:
        """From the latest run, which must not have been shuffled."""
        tensors, width, results = self.tensors, self._batches.width, []
        etas = torch.cat(self._etas or [])[:, :, :width].transpose(0, 1).flatten(1, 2)
        parameters = tensors.family.parameters(self._raws[0].cpu().double(), tensors.units(self._parts))
        for k, rows in enumerate(self.rows):
            values = {name: value[k : k + 1] for name, value in parameters.items()}
            y = tensors.user_targets.numpy().T[rows]
            weights = None if tensors.row_weights is None else tensors.row_weights.numpy().T[rows]
            results.append(Predicted(etas[k : k + 1, : len(rows)], values, y, weights))
        return results

    def _load_window(self, start: int) -> None:
        rows = self._batches.order[:, start : start + self._length].swapaxes(0, 1)
        self._window_rows.numpy()[..., : rows.shape[2]] = rows
        for op in self._load:
            op()
        if self.tensors.row_weights is not None or start != self._shared:
            self._user_shares.numpy()[...] = self._batches.shares(start, self._window_rows.numpy())
            self._shares.copy_(self._user_shares.to(self._shares.dtype))
        self._loaded = self._shared = start

    def _draw_noise(self, count: int, rngs: Sequence[np.random.Generator]) -> None:
        """Each member draws for its own batch width, so its neighbours' padding does not move its stream."""
        noise = self._noise.numpy()
        units = noise.shape[2]
        for member, (rng, width) in enumerate(zip(rngs, self._widths, strict=True)):
            bits = rng.bit_generator.random_raw((count, math.ceil(units * width / 4))).view(np.int16)
            noise[:count, member, :, :width] = bits[:, : units * width].reshape(count, units, width)
        if not self._placed_noise.is_cpu:
            self._placed_noise.copy_(self._noise)

    def _bind_losses(self, count: int) -> Callable[[Tensor, Tensor], np.ndarray]:
        """Gives the loss of each (step, member) in a window of `count` steps."""
        if self._from_backward:
            return lambda outputs, raws: outputs.numpy().astype(float).reshape(count, -1)
        family, units, etas = self.tensors.family, self.tensors.units([*self._parts] * count), self._etas
        shift, scale = (torch.from_numpy(values[:, None]) for values in (units.shift, units.scale))
        y, shares = (
            t[:, :count].flatten(1, 2).permute(1, 2, 0) for t in (self._user_targets, self._user_shares)
        )

        def losses(outputs: Tensor, raws: Tensor) -> np.ndarray:
            eta = torch.addcmul(shift, outputs.mT, scale)
            if etas is not None:
                etas.append(eta.unflatten(0, (count, -1)))
            values = family.parameters(raws.double(), units) if family.n_parameters else {}
            return family.loss(eta, y, shares, values).numpy().reshape(count, -1)

        return losses


def _keep(backward: Callable[[], Any], loss: Tensor) -> None:
    loss.copy_(backward())
