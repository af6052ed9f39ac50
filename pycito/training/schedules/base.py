"""A member's place in a schedule, and the options that every schedule has."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from pycito.checks import check_count, check_number
from pycito.errors import ArgumentError, ArgumentTypeError
from pycito.training.config import Config, option

if TYPE_CHECKING:
    import pandas as pd

KEEP, RECOVER, STOP = "keep", "recover", "stop"
_ROUNDING = 1 + 1e-9  # 0.1 * 0.1 is a little above 0.01


class Position(NamedTuple):
    """Where one member stands in its schedule. Scores are kept with the sign that makes lower better."""

    base: float  # the rate that the user asked for, scaled to the batch size
    lr: float  # the rate of the coming epoch
    epoch: int = 0
    length: int = 0  # of a cycle, in epochs
    best: float | None = None
    stalled: int = 0
    cooldown: int = 0
    last: float | None = None  # the latest finite score
    changes: tuple[float, ...] = ()  # the latest ones, from one score to the next
    seen: int = 0  # batches or examples, in a schedule that counts them
    elapsed: int = 0  # epochs over all cycles; this and `held` are counted only for the options that ask
    held: int = 0  # epochs that have run at `lr`
    action: str = ""  # what the loop must do now; "stop" may follow another word

    @property
    def keeps(self) -> bool:
        """Remember the weights and the optimiser's state."""
        return KEEP in self.action

    @property
    def recovers(self) -> bool:
        """Go back to what was last kept, or to the start if nothing was."""
        return RECOVER in self.action

    @property
    def stops(self) -> bool:
        return STOP in self.action

    def forget_scores(self) -> Position:
        """For training that goes on with other rows, whose scores do not compare with the old ones."""
        return self._replace(best=None, stalled=0, last=None, changes=())


def _check_column(argument: str, value: Any) -> str:
    if not isinstance(value, str) or not value:
        raise ArgumentTypeError(f"{argument} must name a column of losses, such as 'train_l', not {value!r}.")
    return value


def _read_rates(argument: str, given: Any) -> tuple[tuple[int, float], ...] | None:
    """From a dict by epoch, its pairs, or a list from epoch 1 on in which None leaves an epoch free."""
    if isinstance(given, str | bytes | set) or not isinstance(given, Iterable):
        raise ArgumentTypeError(
            f"{argument} must be a list of rates from epoch 1 on, or a dict such as {{10: 0.001}}, "
            f"not {given!r}."
        )
    rates: dict[int, float] = {}
    for place, entry in enumerate(given.items() if isinstance(given, Mapping) else given, 1):
        key, rate = entry if isinstance(entry, tuple | list) and len(entry) == 2 else (place, entry)
        from_json = isinstance(key, str) and key.isdecimal()
        epoch = check_count(f"An epoch in {argument}", int(key) if from_json else key, 1)
        if epoch in rates:
            raise ArgumentError(f"{argument} has epoch {epoch} twice. Keep one of the two rates.")
        if rate is not None:
            rates[epoch] = check_number(f"The rate of epoch {epoch} in {argument}", rate, 0, ends="(]")
    return tuple(sorted(rates.items())) or None


@dataclass(frozen=True, kw_only=True, repr=False)
class Schedule(Config):
    """A constant rate, and the base of all schedules.

    A type proposes rates in `_begin`, `_extend`, `_move` and `_by_batch`. The public methods apply the
    options below to them.
    """

    name = "constant"
    watches_scores: ClassVar[bool] = False
    goes_back: ClassVar[bool] = False  # whether its positions ever keep or recover

    min_lr: float = option(0.0, check_number, 0)
    stop_lr: float | None = option(None, check_number, 0, ends="(]")
    monitor: str | None = option(None, _check_column)
    min_epochs_per_lr: int = option(0, check_count)
    learning_rates: tuple[tuple[int, float], ...] | None = option(None, _read_rates)  # (epoch, rate)
    reference_batchsize: int | None = option(None, check_count, 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.stop_lr and self.stop_lr < self.min_lr:
            raise ArgumentError(
                f"The rate cannot fall to stop_lr={self.stop_lr}, as min_lr={self.min_lr} holds it above. "
                "Lower min_lr, or leave one of them out."
            )

    def start(self, lr: float, epochs: int, batchsize: int = 1) -> Position:
        scale = math.sqrt(batchsize / self.reference_batchsize) if self.reference_batchsize else 1
        position = self._begin(lr * scale, epochs)
        return self._restrain(position, position, epochs_run=0)

    def resume(self, position: Position, epochs: int) -> Position:
        """The position from which training goes on for `epochs` more."""
        return self._restrain(position, self._extend(position._replace(action=""), epochs), epochs_run=0)

    def advance(
        self, position: Position, score: float, higher_is_better: bool = False, steps: int = 0, rows: int = 0
    ) -> Position:
        """The position after an epoch of `steps` batches and `rows` examples that ended with `score`."""
        if self.watches_scores and self._maximises(higher_is_better):
            score = -score
        moved = self._move(position, score, steps, rows)
        if not self._restrained:
            return moved
        moved = self._restrain(position, moved, epochs_run=1)
        # Only a fall counts, since a warm-up may begin below stop_lr.
        if self.stop_lr and moved.lr < position.lr and moved.lr <= self.stop_lr * _ROUNDING:
            return moved._replace(action=f"{moved.action} {STOP}".lstrip())
        return moved

    def rates(self, position: Position, steps: int, rows: int = 0, batchsize: int = 0) -> list[float]:
        """The rate of each step of the coming epoch, whose batches but the last have `batchsize` rows."""
        if not self.counts_batches or self.min_epochs_per_lr > 0 or position.elapsed + 1 in self._fixed:
            return [position.lr] * steps
        rates = self._by_batch(position, steps, batchsize)
        return [max(rate, self.min_lr) for rate in rates] if self.min_lr else rates

    def momentum(self, position: Position) -> float | None:
        return None

    def replay(
        self,
        history: Any,
        lr: float,
        *,
        epochs: int | None = None,
        higher_is_better: bool | None = None,
        rows: int | None = None,
        batchsize: int | None = None,
    ) -> pd.DataFrame:
        """The rates that this schedule would choose, had training given these scores.

        Parameters
        ----------
        history
            A score per epoch, a ``losses`` table, or a model. Each member of a table is replayed on its own.
        lr
            The initial rate.
        epochs
            The planned length of the fit, for "cosine" and "one_cycle". By default the longest history.
        higher_is_better
            The direction of the scores. It is known for losses and for the named metrics.
        rows, batchsize
            The training rows and the batch size, for a schedule that counts or scales by them.

        Returns
        -------
        A row per member and epoch: ``member``, ``epoch``, ``score``, the ``lr`` in the middle of the epoch,
        and the ``action`` after it ("keep", "recover", "stop" or ""). A member's rows end where it stops.

        Examples
        --------
        >>> from pycito import config_lr_scheduler
        >>> table = config_lr_scheduler("divide", stop_lr=0.025).replay([3, 2, 2.5, 1, 1, 0.5], lr=0.1)
        >>> table["lr"].tolist(), table["action"].iloc[-1]
        ([0.1, 0.1, 0.1, 0.05, 0.05], 'stop')
        """
        from pycito.training.schedules.replay import replay

        return replay(self, history, lr, epochs, higher_is_better, rows, batchsize)

    # What a type defines

    @property
    def counts_batches(self) -> bool:
        """Whether the rate moves within an epoch."""
        return False

    def _begin(self, base: float, epochs: int) -> Position:
        return Position(base, base)

    def _extend(self, position: Position, epochs: int) -> Position:
        return position

    def _move(self, position: Position, loss: float, steps: int, rows: int) -> Position:
        return position

    def _by_batch(self, position: Position, steps: int, batchsize: int) -> list[float]:
        raise NotImplementedError

    def _maximises(self, higher_is_better: bool) -> bool:
        return higher_is_better

    def _floor(self, position: Position) -> float:
        return self.min_lr

    # The shared options

    @cached_property
    def _fixed(self) -> dict[int, float]:
        return dict(self.learning_rates or ())

    @cached_property
    def _restrained(self) -> bool:
        return bool(self.min_lr or self.stop_lr or self.min_epochs_per_lr or self.learning_rates)

    def _restrain(self, old: Position, proposed: Position, epochs_run: int) -> Position:
        elapsed, held = old.elapsed + epochs_run, old.held + epochs_run
        lr = old.lr if 0 < held < self.min_epochs_per_lr else proposed.lr
        lr = self._fixed.get(elapsed + 1, max(lr, self._floor(old)))
        return proposed._replace(lr=lr, elapsed=elapsed, held=held if lr == old.lr else 0)

    def options(self, defaults: bool) -> dict[str, Any]:
        options = super().options(defaults)
        if self.learning_rates:
            options["learning_rates"] = dict(self.learning_rates)
        return dict(sorted(options.items(), key=lambda item: item[0] in _SHARED))


_SHARED = tuple(field.name for field in fields(Schedule))
