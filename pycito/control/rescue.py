"""Handing the model to the exception that ends a fit, so that no training is lost with it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps
from typing import Any, Self, cast

from pycito.option import Decorated


@dataclass
class Rescue:
    """A block that Ctrl-C leaves with a `model`: that of the training within it, or else this one."""

    model: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, KeyboardInterrupt) and not hasattr(error, "model"):
            attach_model(error, lambda: self.model)


def rescued(function: Decorated) -> Decorated:
    """Give Ctrl-C a `model` anywhere in the function: None, until something is trained."""

    @wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        with Rescue():
            return function(*args, **keywords)

    return cast(Decorated, call)


def attach_model(error: Any, make_model: Callable[[], Any]) -> None:
    """Ctrl-C stays a plain KeyboardInterrupt, for which alone Python ends a script as the shell expects."""
    while True:
        with suppress(KeyboardInterrupt):  # a further Ctrl-C must not cost what the first was to keep
            model = error.model = make_model()
            break
    how = (
        "The model as of the last whole epoch is this exception's .model: in a notebook, "
        f"`import sys; model = sys.last_value.model`; in a script, `except {type(error).__name__} as stop: "
        "model = stop.model`. Go on with model.continue_training()."
    )
    if isinstance(error, KeyboardInterrupt):
        when = " before its first epoch ended." if model is None else f". {how}"
        error.args = (f"Training was interrupted{when}",)
    elif model is not None:
        error.add_note(how)
