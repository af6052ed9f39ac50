"""Opening saved models and checkpoints."""

from __future__ import annotations

import os
import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pycito.arrays.files import integers_without_gaps
from pycito.checks import read_path
from pycito.control.checkpoints import Checkpoint, Checkpointer
from pycito.control.options import Control
from pycito.control.rescue import Rescue
from pycito.control.running import finish
from pycito.errors import ArgumentError, CitoWarning, DataError, StorageError
from pycito.fitting.fit import Fit
from pycito.models.cnn import CitoCNN
from pycito.models.dnn import CitoDNN
from pycito.models.fitted import FittedModel
from pycito.models.mmn import CitoMMN
from pycito.storage.container import as_damage
from pycito.storage.documents import Passed, read_record
from pycito.storage.folder import SUFFIX, Folder
from pycito.storage.functions import FUNCTION_ARGUMENTS, NEEDED_TO_PREDICT
from pycito.storage.records import Run, SavedModel
from pycito.storage.rows import attach_rows

_MODELS: dict[str, type[FittedModel]] = {"dnn": CitoDNN, "cnn": CitoCNN, "mmn": CitoMMN}


def load(
    path: str | os.PathLike,
    data: Any = None,
    *,
    X: Any = None,
    Y: Any = None,
    dataList: Any = None,
    validation: Any = None,
    weights: Any = None,
    bootstrap_blocking_variable: Any = None,
    context: Any = None,
    image_transformation_functions: Any = None,
    architecture: Any = None,
    loss: Any = None,
    metrics: Any = None,
    lr_scheduler: Any = None,
    data_augmentation: Any = None,
) -> Any:
    """Read a model that ``model.save`` wrote. No code from the file is run.

    Parameters
    ----------
    path
        The file. A checkpoint folder, or one snapshot in it, gives the model as it stood then.
    data, X, Y, dataList
        The rows that the model was fitted to, as the fit was given them. They are checked against the file.
        Explanations, residuals and further training need them, unless the file has them.
    validation, weights, bootstrap_blocking_variable
        With those rows, if the fit had a separate validation set, or one of the others as a value per row.
    context, image_transformation_functions, architecture
        The formula's own functions, those that samples go through, and a module given to ``transfer``. A
        model that has any needs them to predict.
    loss, metrics, lr_scheduler, data_augmentation
        Functions of yours, alone or as the fit was given them. They are missed only once they are needed.

    Returns
    -------
    A ``CitoDNN``, ``CitoCNN`` or ``CitoMMN``.

    Examples
    --------
    >>> import tempfile, plotly.data, pycito
    >>> tips = plotly.data.tips()
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     pycito.dnn("tip ~ .", tips, epochs=2, verbose=False).save(f"{folder}/tips.pycito")
    ...     load(f"{folder}/tips.pycito", data=tips).residuals().shape
    (244, 1)
    """
    arguments = dict(locals())
    file, passed = read_path("path", path), Passed(arguments, NEEDED_TO_PREDICT, "pycito.load(path")
    tables = [table for table in (data, X, dataList) if table is not None]
    if len(tables) > 1 or (Y is not None and not tables):
        raise ArgumentError("Give the fit's rows in one way: as data, as X and Y, or as dataList.")
    if os.path.isdir(file):
        saved = _standing(Folder(file), passed, None)
    elif file.suffix == SUFFIX and file in Folder(file.parent).snapshots():
        saved = _standing(Folder(file.parent), passed, file)
    else:
        saved = read_record(file, SavedModel, passed)
    fit = _with_rows(saved.fit, tables[0], Y, arguments) if tables else saved.fit
    return _MODELS[fit.kind](fit, saved.epoch)


def _with_rows(fit: Fit, data: Any, Y: Any, arguments: dict[str, Any]) -> Fit:
    """0.2.0 took the no-data cells of integer rasters as values. Only a fit's fingerprints tell if it did."""
    if not fit.encoder.arrays:
        return attach_rows(fit, data, Y, arguments)
    with warnings.catch_warnings(action="ignore", category=CitoWarning):  # the fit has told of dropped rows
        try:
            return attach_rows(fit, data, Y, arguments)
        except DataError:
            with suppress(DataError), integers_without_gaps():
                return attach_rows(fit, data, Y, arguments)
            raise


def _standing(folder: Folder, passed: Passed, snapshot: Any) -> SavedModel:
    run, job, _ = folder.read(passed, snapshot)
    with as_damage(folder.path):
        return SavedModel(job.standing() if job.epochs_left else job.fit, run.epoch)


def resume(
    folder: str | os.PathLike,
    *,
    context: Any = None,
    image_transformation_functions: Any = None,
    architecture: Any = None,
    loss: Any = None,
    metrics: Any = None,
    lr_scheduler: Any = None,
    data_augmentation: Any = None,
    callbacks: Any = None,
    hooks: Any = None,
    device: str | None = None,
    verbose: bool | None = None,
) -> Any:
    """Finish a fit that had ``checkpoint=folder``, and return the model that it would have returned.

    It goes on from the latest checkpoint and writes further ones. A fit that had ended gives its model.

    Parameters
    ----------
    context, image_transformation_functions, architecture, loss, metrics, lr_scheduler, data_augmentation
        Those that held functions or modules of yours, as for ``load``. Here all are needed.
    callbacks, hooks
        As the fit was given them, or ``[]`` to go on without.
    device, verbose
        By default the fit's own; the CPU if this machine lacks the fit's GPU.

    Examples
    --------
    >>> import tempfile, plotly.data, pycito
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model = pycito.dnn("tip ~ .", plotly.data.tips(), epochs=2, checkpoint=folder, verbose=False)
    ...     resume(folder).predict().equals(model.predict())
    True
    """
    arguments = dict(locals())
    place = Folder(read_path("folder", folder))
    if not os.path.isdir(place.path):
        raise StorageError(
            f"There is no folder {str(place.path)!r}. Name the one that the fit had as checkpoint=."
        )
    with Rescue() as rescue, place.claimed():
        run, job, rounds = place.read(Passed(arguments, FUNCTION_ARGUMENTS, "pycito.resume(folder"))
        if job.epochs_left:
            _check_watchers(run, arguments)
        changes = {name: arguments[name] for name in ("device", "verbose") if arguments[name] is not None}
        job.fit = replace(job.fit, options=job.fit.options.with_settings(changes))
        control = Control.from_arguments(arguments | {"checkpoint": Checkpoint(place, run.interval)})
        rescue.model = finish(
            job, control, _MODELS[job.fit.kind], run.epoch, Checkpointer(place, run, job, rounds)
        )
    return rescue.model


def _check_watchers(run: Run, arguments: dict[str, Any]) -> None:
    had = {"callbacks": run.callbacks, "hooks": run.hooks}
    if lacking := [
        f"{name}=[{', '.join(own)}]" for name, own in had.items() if own and arguments[name] is None
    ]:
        raise ArgumentError(
            "The fit was watched by functions, and files hold no code. Pass them again: "
            f"pycito.resume(folder, {', '.join(lacking)}). An empty list goes on without them."
        )
