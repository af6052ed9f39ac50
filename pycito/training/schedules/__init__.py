"""Learning-rate schedules: pure functions of one member's state, which moves once an epoch."""

from typing import Any

from pycito.checks import check_choice
from pycito.training.schedules.base import Position, Schedule
from pycito.training.schedules.planned import (
    Cosine,
    InverseTime,
    Lambda,
    Multiplicative,
    OneCycle,
    Step,
    WarmCosine,
)
from pycito.training.schedules.reactive import (
    Divide,
    DivideAndRecover,
    Newbob,
    NewbobAbsolute,
    NewbobMultiEpoch,
    ReduceOnPlateau,
)

__all__ = ["SCHEDULES", "Position", "Schedule", "WarmCosine", "config_lr_scheduler"]

_PLANNED = (Schedule, Lambda, Multiplicative, OneCycle, Step, Cosine, InverseTime)
_REACTIVE = (ReduceOnPlateau, Newbob, NewbobAbsolute, NewbobMultiEpoch, Divide, DivideAndRecover)
SCHEDULES: dict[str, type[Schedule]] = {kind.name: kind for kind in (*_PLANNED, *_REACTIVE)}


def config_lr_scheduler(type: str, verbose: bool = False, **options: Any) -> Schedule:
    """A learning-rate schedule, for ``dnn(lr_scheduler=...)``. Each member follows it on its own.

    Parameters
    ----------
    type
        "lambda", "multiplicative", "reduce_on_plateau", "one_cycle", "step" and "cosine" take the options
        of ``torch.optim.lr_scheduler``, and move once an epoch. "one_cycle" and "cosine" take their length
        from the fit's ``epochs``, and "one_cycle" its ``max_lr`` from ``lr``, unless given here. "step"
        counts batches with ``unit="batch"``.

        "newbob" multiplies the rate by ``decay`` (0.5) when (new - old) / abs(new) is above ``threshold``
        (-0.01); ``relative_to_lr=True`` first divides that change by the current over the initial rate.
        "newbob_abs" uses new - old. "newbob_multi_epoch" looks every ``update_interval`` epochs at the mean
        of the last ``num_epochs`` (5) changes, and multiplies by ``decay`` or else by ``growth`` (1).

        "divide" multiplies by ``factor`` (0.5) after each epoch that is no new best, and
        "divide_and_recover" also goes back to the best weights and optimiser state. "inverse_time" is
        lr / (1 + ``decay`` * examples seen). "constant" has only the options below.
    verbose
        Print every option with its value.
    **options
        Those of the type, and for every type: ``min_lr``; ``stop_lr``, which ends training once the rate
        falls to it; ``monitor``, a column of ``losses``; ``min_epochs_per_lr``; ``learning_rates``, a list
        or a dict by epoch (from 1) of fixed rates; and ``reference_batchsize``, which multiplies ``lr`` by
        sqrt(batchsize / reference_batchsize).

    Examples
    --------
    >>> config_lr_scheduler("step", step_size=20, gamma=0.5)
    step(step_size=20, gamma=0.5)
    >>> config_lr_scheduler("newbob").replay([1.0, 0.8, 0.799, 0.7], lr=0.1)["lr"].tolist()
    [0.1, 0.1, 0.1, 0.05]
    """
    # The recipe's own schedule is not on offer, but its dict must rebuild it.
    is_recipes = isinstance(type, str) and type == WarmCosine.name
    kind = WarmCosine if is_recipes else SCHEDULES[check_choice("lr_scheduler", type, SCHEDULES)]
    return kind.build(f"The scheduler {type!r}", options, verbose)
