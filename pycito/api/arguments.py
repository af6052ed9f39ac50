"""The arguments that `dnn`, `cnn` and `mmn` share, declared once for editors, `help()` and the checks."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ParamSpec, TypedDict, TypeVar, get_args

from pycito.control.rescue import Rescue
from pycito.training.optimizers import Optimizer
from pycito.training.schedules import Schedule
from pycito.tuning.config import Tuning
from pycito.tuning.space import Tune

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Training(TypedDict, total=False):
    """Each entry is annotated with its default."""

    loss: Annotated[Any, None]
    custom_parameters: Annotated[Mapping[str, Any] | None, None]
    weights: Annotated[Any, None]
    class_weights: Annotated[Any, None]
    optimizer: Annotated[str | Optimizer | Mapping[str, Any], "auto"]
    lr: Annotated[float | Tune | None, None]
    lr_scheduler: Annotated[str | Schedule | Mapping[str, Any] | None, None]
    epochs: Annotated[int | Tune | None, None]
    batchsize: Annotated[int | Tune | None, None]
    shuffle: Annotated[bool, True]
    drop_last: Annotated[bool, False]
    lambda_: Annotated[float | Tune, 0.0]
    alpha: Annotated[float | Tune, 0.5]
    validation: Annotated[Any, None]
    validation_every: Annotated[int | None, None]
    validation_batchsize: Annotated[int | None, None]
    metrics: Annotated[Any, None]
    monitor: Annotated[str | None, None]
    early_stopping: Annotated[int | None, None]
    burnin: Annotated[int | None, None]
    baseloss: Annotated[float | None, None]
    bootstrap: Annotated[int | None, None]
    bootstrap_blocking_variable: Annotated[Any, None]
    bootstrap_parallel: Annotated[bool | int | None, None]
    ensemble: Annotated[int | None, None]
    tuning: Annotated[Tuning | Mapping[str, Any] | None, None]
    standardize: Annotated[bool, True]
    na_action: Annotated[str, "drop"]
    start: Annotated[Mapping[str, Any] | None, None]
    callbacks: Annotated[Any, None]
    hooks: Annotated[Any, None]
    checkpoint: Annotated[Any, None]
    seed: Annotated[int | None, None]
    device: Annotated[str, "cpu"]
    NGPU: Annotated[int, 1]
    verbose: Annotated[bool, True]
    plot: Annotated[bool | None, None]
    ce: Annotated[bool, True]


_DOCUMENTATION = """\
    loss
        A name such as "mse", "binomial", "poisson" or "cross-entropy", a statsmodels family,
        ``quantile([...])``, ``objectives({...})``, or a function ``loss(pred, true)`` of torch tensors shaped
        (row, output). By default cross-entropy for text, categories and booleans, and mse for numbers.
    custom_parameters
        Initial values of the trainable parameters that a custom loss takes by keyword.
    weights
        A column name, one weight per row, or one per row and response.
    class_weights
        "balanced", a dict by class, or one weight per class.
    optimizer, lr, lr_scheduler
        A name or ``config_optimizer(...)``; the learning rate [0.01], which is the recipe's peak rate; and a
        name or ``config_lr_scheduler(...)``.
    epochs, batchsize, shuffle, drop_last
        Passes over the rows [100], rows per step [a tenth of all], whether each pass reorders them, and
        whether it leaves out a short last batch.
    lambda_, alpha
        The penalty ``lambda_ * ((1 - alpha) * sum(abs(W)) + alpha * norm(W))`` on each weight matrix.
    validation
        Rows that no member trains on: a fraction, positions from 0, a flag per row, or other data in the
        form of the fit's own, with ``(X, Y)`` as a pair [0]. Left unnamed, the recipe holds out other rows
        for each member.
    validation_every, validation_batchsize
        Also validate after every so many steps, and the rows to validate at once.
    metrics
        Names such as "accuracy", "auc", "rmse", "r2" or "recall@5", or functions ``f(true, pred)``. They are
        recorded in ``model.losses``, for the validation rows or else the training rows.
    monitor
        The column of ``model.losses`` that decides the best epoch, early stopping and the schedule.
    early_stopping
        Stop after this many epochs without a new best validation loss (training loss, if there is none).
    burnin, baseloss
        From epoch ``burnin`` on, give up if the training loss is above ``baseloss``, by default the loss of
        the intercept-only model.
    bootstrap
        The number of bootstrap replicates, which give effects and predictions their standard errors.
    bootstrap_blocking_variable
        A column name or one label per row. Rows with the same label are resampled and held out together.
    bootstrap_parallel
        The number of threads that train members, by default as many as torch uses. Inside
        ``joblib.parallel_config(...)`` it counts that backend's workers, and False keeps the fit here.
    ensemble
        The number of networks to average without a bootstrap [1].
    tuning
        ``config_tuning(...)``, for the settings that are given as ``tune(...)``.
    standardize
        Scale numeric inputs and a continuous response inside the model. Results are in the user's units.
    na_action
        For incomplete rows: "drop" with a warning, "impute" the predictors, or "raise".
    start
        Initial values for any entries of ``model.coef()``. With ``epochs=0`` they are the model.
    callbacks
        Functions of a ``TrainingState``, called after each epoch of each member, or ``Callback`` objects such
        as ``stop_at(...)`` and ``log_csv(...)``. One that returns "stop" stops the member.
    hooks
        Functions that are called likewise, and whose results are kept in ``model.hooks_result``.
    checkpoint
        A folder, or ``config_checkpoint(...)``, from which ``pycito.resume`` finishes an interrupted fit. It
        holds the data too.
    seed
        Makes the fit repeatable. Global random state is neither read nor changed.
    device, NGPU
        "cpu", "cuda", "cuda:<number>" or "mps"; and how many cards, from that one on, share the members.
    verbose, plot
        Show the progress, and in a notebook the live loss curve. Left unnamed, ``plot`` follows ``verbose``.
    ce
        Keep the conditional effects once they have been computed.
"""

_SHARED = [
    inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, annotation=get_args(entry)[0], default=get_args(entry)[1]
    )
    for name, entry in Training.__annotations__.items()
]


def with_training_arguments(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Spell out `**training` in the signature and in the docstring, and give Ctrl-C its `model`."""
    signature = inspect.signature(function, eval_str=True)
    own = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
    function.__signature__ = signature.replace(parameters=[*own, *_SHARED])  # type: ignore[attr-defined]
    function.__doc__ = (inspect.getdoc(function) or "").replace(
        "**training\n", inspect.cleandoc("\n" + _DOCUMENTATION) + "\n"
    )

    @functools.wraps(function)
    def rescued(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with Rescue():
            return function(*args, **kwargs)

    return rescued


def defaults_of(function: Callable[..., Any]) -> dict[str, Any]:
    return {name: each.default for name, each in inspect.signature(function).parameters.items()}
