"""`config_tuning()`: how the candidates are compared, and how the winner is refitted."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from pycito.checks import check_count, check_flag
from pycito.fitting.options import check_parallel
from pycito.option import OptionGroup, option, optional, takes_options

MOST_STEPS = 10_000


@dataclass(frozen=True, kw_only=True, eq=False)
class Tuning(OptionGroup):
    """The options of a search, as `config_tuning` returns them."""

    CV: int = option(5, partial(check_count, low=2), "The number of folds.")
    steps: int = option(10, partial(check_count, low=1, high=MOST_STEPS), "The number of candidates.")
    parallel: int | None = option(
        None, check_parallel, "As the call's ``bootstrap_parallel``, which is the default, for candidates."
    )
    NGPU: int = option(1, check_count, "How many GPUs, from ``device`` on, share candidates and final fit.")
    cancel: bool = option(True, check_flag, "Stop candidates that cannot catch up with the best.")
    bootstrap_final: int | None = option(
        None,
        optional(lambda name, value: 0 if value is False else check_count(name, value)),
        "The bootstrap replicates of the final fit, 0 for none; by default the call's ``bootstrap``.",
    )
    bootstrap_parallel: int | None = option(None, check_parallel, "As ``parallel``, for the final fit.")
    blocking: Any = option(
        None,
        None,
        "A column name or one label per row; rows with the same label share a fold. By default the "
        "``bootstrap_blocking_variable`` of the call.",
    )
    return_models: bool = option(
        False, check_flag, "Keep each candidate's model of each fold, in ``model.tuning['models']``."
    )


@takes_options(Tuning.declared(), positional=True)
def config_tuning(**options: Any) -> Tuning:
    """Options for ``dnn(tuning=...)``, where some settings are given as ``tune()``.

    Parameters
    ----------
    **options
    """
    return Tuning(**options)
