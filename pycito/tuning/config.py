"""`config_tuning()`: how the candidates are compared, and how the winner is refitted."""

from dataclasses import dataclass
from typing import Any

from pycito.checks import check_count, check_flag
from pycito.fitting.options import check_parallel

MOST_STEPS = 10_000


@dataclass(frozen=True, kw_only=True, eq=False)
class Tuning:
    CV: int
    steps: int
    parallel: int | None
    NGPU: int
    cancel: bool
    bootstrap_final: int | None
    bootstrap_parallel: int | None
    blocking: Any
    return_models: bool


def config_tuning(
    CV: int = 5,
    steps: int = 10,
    parallel: bool | int | None = None,
    NGPU: int = 1,
    cancel: bool = True,
    bootstrap_final: int | None = None,
    bootstrap_parallel: bool | int | None = None,
    blocking: Any = None,
    return_models: bool = False,
) -> Tuning:
    """Options for ``dnn(tuning=...)``, where some settings are given as ``tune()``.

    Parameters
    ----------
    CV, steps
        The number of folds, and of candidates.
    parallel, bootstrap_parallel
        The number of threads for the candidates, and for the final fit; inside
        ``joblib.parallel_config(...)``, of that backend's workers. By default the
        ``bootstrap_parallel`` of the call.
    NGPU
        How many cards, from the call's ``device`` on, share the candidates and the final fit.
    cancel
        Stop candidates that cannot catch up with the best.
    bootstrap_final
        The number of bootstrap replicates of the final fit, 0 for none; by default the ``bootstrap`` of the
        call.
    blocking
        A column name or one label per row; rows with the same label share a fold. By default the
        ``bootstrap_blocking_variable`` of the call.
    return_models
        Keep each candidate's model of each fold, in the column ``models`` of ``model.tuning``.
    """
    final = 0 if bootstrap_final is False else bootstrap_final
    return Tuning(
        CV=check_count("CV", CV, 2),
        steps=check_count("steps", steps, 1, MOST_STEPS),
        parallel=check_parallel("parallel", parallel),
        NGPU=check_count("NGPU", NGPU),
        cancel=check_flag("cancel", cancel),
        bootstrap_final=None if final is None else check_count("bootstrap_final", final),
        bootstrap_parallel=check_parallel("bootstrap_parallel", bootstrap_parallel),
        blocking=blocking,
        return_models=check_flag("return_models", return_models),
    )
