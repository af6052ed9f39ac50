"""torch's optimisers, for a stack whose members may differ in their learning rate."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from pycito.checks import check_choice, check_flag, check_number
from pycito.errors import ArgumentError, ArgumentTypeError
from pycito.torch_internals import adam_step
from pycito.training.config import Config, option

Rate = float | Tensor  # one for all members, or shaped (member, 1)

# A dead unit's moments fade into subnormal numbers, on which processors are slow. At a memory of 0.9, a
# moment takes longer than this many steps from negligible to subnormal.
_FLUSH_EVERY, _NEGLIGIBLE = 128, 1e-32


class OptimizerBuffers:
    """What an optimiser works on: flat (member, size) tensors, and the number of steps taken.

    With `cuts`, a step updates the `pieces` between them, one after the other.
    """

    def __init__(
        self,
        weights: Tensor,
        gradients: Tensor,
        moments: Tensor,
        decays: Tensor,
        steps: int,
        cuts: Sequence[int] = (),
    ) -> None:
        self.weights, self.gradients, self.moments = weights, gradients, moments.unbind()
        self.decays = decays  # 1 where weight decay applies, else 0
        self.steps = steps
        self.scratch = torch.empty_like(weights)
        self._counter = weights.new_zeros((), dtype=torch.float32)
        self._count = self._counter.numpy().fill if weights.is_cpu else self._counter.fill_
        parts = (tensor.tensor_split(list(cuts), -1) for tensor in (weights, gradients, moments, decays))
        self.pieces = (
            [OptimizerBuffers(w, g, m, d, steps) for w, g, m, d in zip(*parts, strict=True)] if cuts else []
        )

    def counter(self) -> Tensor:
        """`steps` as a tensor."""
        self._count(self.steps)
        return self._counter

    def descend(self, direction: Tensor, lr: Rate) -> None:
        if isinstance(lr, Tensor):
            self.weights.addcmul_(direction, lr, value=-1)
        else:
            self.weights.add_(direction, alpha=-lr)


@dataclass(frozen=True, kw_only=True, repr=False)
class Optimizer(Config):
    """An optimiser's options. Its state is `n_moments` vectors per member."""

    of_what = " of the optimizer"
    n_moments: ClassVar[int]
    lr: float | None = option(None, check_number, 0)
    weight_decay: float = option(0.0, check_number, 0)

    def initial_moments(self, size: int, lr: float) -> np.ndarray:
        return np.zeros((self.n_moments, size), np.float32)

    def with_momentum(self, momentum: float) -> Optimizer:
        """The same with a schedule's momentum, if it has one to set."""
        return self

    def step(self, buffers: OptimizerBuffers, lr: Rate) -> None:
        buffers.steps += 1
        for piece in buffers.pieces or (buffers,):
            piece.steps = buffers.steps
            if self.weight_decay:
                self.decay(piece, lr)
            self.update(piece, lr)
        if buffers.steps % _FLUSH_EVERY == 0:
            for moment in buffers.moments:
                torch.hardshrink(moment, _NEGLIGIBLE, out=moment)

    def decay(self, buffers: OptimizerBuffers, lr: Rate) -> None:
        buffers.gradients.addcmul_(buffers.weights, buffers.decays, value=self.weight_decay)

    def update(self, buffers: OptimizerBuffers, lr: Rate) -> None:
        raise NotImplementedError


def _check_pair(argument: str, value: Any, *limits: float, ends: str = "[]") -> tuple[float, ...]:
    if np.shape(value) != (2,):
        raise ArgumentTypeError(f"{argument} must be two numbers, not {value!r}.")
    return tuple(check_number(argument, number, *limits, ends=ends) for number in value)


@dataclass(frozen=True, kw_only=True, repr=False)
class SGD(Optimizer):
    """Stochastic gradient descent, with optional momentum."""

    name = "sgd"
    n_moments = 1
    momentum: float = option(0.0, check_number, 0, 1, ends="[)")
    dampening: float = option(0.0, check_number, 0)
    nesterov: bool = option(False, check_flag)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nesterov and (self.dampening or not self.momentum):
            raise ArgumentError("nesterov=True needs a momentum above 0 and dampening=0.")

    def with_momentum(self, momentum: float) -> Optimizer:
        return replace(self, momentum=momentum)

    def update(self, buffers: OptimizerBuffers, lr: Rate) -> None:
        direction = buffers.gradients
        if self.momentum:
            (velocity,) = buffers.moments
            velocity.mul_(self.momentum).add_(direction, alpha=1 - self.dampening * (buffers.steps > 1))
            direction = direction.add_(velocity, alpha=self.momentum) if self.nesterov else velocity
        buffers.descend(direction, lr)


@dataclass(frozen=True, kw_only=True, repr=False)
class Adam(Optimizer):
    """Steps along the gradient's running mean over its running root mean square."""

    name = "adam"
    n_moments = 2
    betas: tuple[float, float] = option((0.9, 0.999), _check_pair, 0, 1, ends="[)")
    eps: float = option(1e-8, check_number, 0, ends="(]")
    amsgrad: bool = option(False, check_flag)

    def initial_moments(self, size: int, lr: float) -> np.ndarray:
        return np.zeros((self.n_moments + self.amsgrad, size), np.float32)

    def with_momentum(self, momentum: float) -> Optimizer:
        return replace(self, betas=(momentum, self.betas[1]))

    def update(self, buffers: OptimizerBuffers, lr: Rate) -> None:
        # The fused kernel takes one rate. For several it writes the step at rate -1, to be scaled after.
        target, rate = (buffers.scratch.zero_(), -1.0) if isinstance(lr, Tensor) else (buffers.weights, lr)
        adam_step(target, buffers.gradients, buffers.moments, buffers.counter(), rate, self.betas, self.eps)
        if target is buffers.scratch:
            buffers.descend(target, lr)


@dataclass(frozen=True, kw_only=True, repr=False)
class AdamW(Adam):
    """Adam whose weight decay acts on the weights, not on the gradient."""

    name = "adamw"
    weight_decay: float = option(0.01, check_number, 0)

    def decay(self, buffers: OptimizerBuffers, lr: Rate) -> None:
        if isinstance(lr, Tensor):
            buffers.descend(buffers.weights * buffers.decays, lr * self.weight_decay)
        else:
            buffers.weights.addcmul_(buffers.weights, buffers.decays, value=-lr * self.weight_decay)


@dataclass(frozen=True, kw_only=True, repr=False)
class Adadelta(Optimizer):
    """Steps scaled by the ratio of recent steps to recent gradients."""

    name = "adadelta"
    n_moments = 2
    rho: float = option(0.9, check_number, 0, 1, ends="[)")
    eps: float = option(1e-6, check_number, 0, ends="(]")

    def update(self, buffers: OptimizerBuffers, lr: Rate) -> None:
        gradients, (squares, squared_steps) = buffers.gradients, buffers.moments
        _average_squares(squares, gradients, self.rho, buffers.scratch)
        ratio = torch.add(squares, self.eps, out=buffers.scratch).div_(squared_steps + self.eps)
        gradients.mul_(ratio.rsqrt_())
        _average_squares(squared_steps, gradients, self.rho, buffers.scratch)
        buffers.descend(gradients, lr)


@dataclass(frozen=True, kw_only=True, repr=False)
class Adagrad(Optimizer):
    """Steps divided by the root of all squared gradients so far."""

    name = "adagrad"
    n_moments = 1
    lr_decay: float = option(0.0, check_number, 0)
    initial_accumulator_value: float = option(0.0, check_number, 0)
    eps: float = option(1e-10, check_number, 0, ends="(]")

    def initial_moments(self, size: int, lr: float) -> np.ndarray:
        return np.full((1, size), self.initial_accumulator_value)

    def update(self, buffers: OptimizerBuffers, lr: Rate) -> None:
        gradients, (squares,) = buffers.gradients, buffers.moments
        squares.addcmul_(gradients, gradients)
        gradients.div_(_root(squares, buffers.scratch).add_(self.eps))
        buffers.descend(gradients, lr / (1 + (buffers.steps - 1) * self.lr_decay))


@dataclass(frozen=True, kw_only=True, repr=False)
class RMSprop(Optimizer):
    """Steps divided by the gradient's running root mean square."""

    name = "rmsprop"
    n_moments = 3
    alpha: float = option(0.99, check_number, 0, 1, ends="[)")
    eps: float = option(1e-8, check_number, 0, ends="(]")
    momentum: float = option(0.0, check_number, 0, 1, ends="[)")
    centered: bool = option(False, check_flag)

    def with_momentum(self, momentum: float) -> Optimizer:
        return replace(self, momentum=momentum)

    def update(self, buffers: OptimizerBuffers, lr: Rate) -> None:
        gradients, (squares, mean, velocity) = buffers.gradients, buffers.moments
        _average_squares(squares, gradients, self.alpha, buffers.scratch)
        if self.centered:
            mean.lerp_(gradients, 1 - self.alpha)
            squares = torch.addcmul(squares, mean, mean, value=-1, out=buffers.scratch).clamp_min_(0)
        gradients.div_(_root(squares, buffers.scratch).add_(self.eps))
        buffers.descend(velocity.mul_(self.momentum).add_(gradients) if self.momentum else gradients, lr)


@dataclass(frozen=True, kw_only=True, repr=False)
class Rprop(Optimizer):
    """Steps along the gradient's sign. The rate only sets the first step size, as in torch."""

    name = "rprop"
    n_moments = 2
    etas: tuple[float, float] = option((0.5, 1.2), _check_pair, 0, ends="(]")
    step_sizes: tuple[float, float] = option((1e-6, 50.0), _check_pair, 0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.etas[0] < 1 < self.etas[1]:
            raise ArgumentError(f"etas must be one number below 1 and one above it, not {self.etas}.")
        if self.step_sizes[0] > self.step_sizes[1]:
            raise ArgumentError(
                f"step_sizes must be the smallest and then the largest, not {self.step_sizes}."
            )

    def initial_moments(self, size: int, lr: float) -> np.ndarray:
        return np.stack([np.zeros(size), np.full(size, lr)])

    def update(self, buffers: OptimizerBuffers, lr: Rate) -> None:
        signs, (last_signs, sizes) = buffers.gradients.sign_(), buffers.moments
        agreement = last_signs.mul_(signs)
        sizes.addcmul_(sizes, torch.clamp_min(agreement, 0, out=buffers.scratch), value=self.etas[1] - 1)
        flipped = agreement.clamp_max_(0)  # -1 where the sign changed: such a weight rests for a step
        sizes.addcmul_(sizes, flipped, value=1 - self.etas[0]).clamp_(*self.step_sizes)
        torch.addcmul(signs, signs, flipped, out=last_signs)
        buffers.weights.addcmul_(last_signs, sizes, value=-1)


def _average_squares(average: Tensor, values: Tensor, memory: float, scratch: Tensor) -> None:
    average.lerp_(torch.mul(values, values, out=scratch), 1 - memory)


def _root(squares: Tensor, out: Tensor) -> Tensor:
    """The square root. torch.sqrt goes through MKL, which is several times slower on AMD processors."""
    return torch.rsqrt(squares, out=out).reciprocal_()


OPTIMIZERS: dict[str, type[Optimizer]] = {
    **{kind.name: kind for kind in (SGD, Adam, AdamW, Adadelta, Adagrad, RMSprop, Rprop)},
    "ignite_adam": Adam,
}


def config_optimizer(type: str, verbose: bool = False, **options: Any) -> Optimizer:
    """An optimiser with options, for ``dnn(optimizer=...)``.

    Parameters
    ----------
    type
        "sgd", "adam", "adamw", "adadelta", "adagrad", "rmsprop" or "rprop".
    verbose
        Print every option with its value.
    **options
        The options of that optimiser in ``torch.optim``. An ``lr`` here is used instead of ``dnn``'s.

    Examples
    --------
    >>> config_optimizer("sgd", momentum=0.9)
    sgd(momentum=0.9)
    """
    kind = OPTIMIZERS[check_choice("optimizer", type, OPTIMIZERS)]
    return kind.build(f"The optimizer {type!r}", options, verbose)
