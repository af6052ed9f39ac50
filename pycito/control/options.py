"""The arguments that steer one call. A fitted model does not keep them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from pycito.control.callbacks import (
    Callback,
    Function,
    StopAndSave,
    StopAt,
    log_csv,
    stop_and_save,
    stop_at,
    takes,
)
from pycito.control.checkpoints import Checkpoint, read_checkpoint
from pycito.errors import ArgumentTypeError

_METHODS = ("on_start", "on_batch", "on_epoch")


@dataclass(frozen=True, eq=False)
class Control:
    callbacks: tuple[Callback, ...]
    hooks: dict[str, Callable[..., Any]]
    checkpoint: Checkpoint | None

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Control:
        callbacks = tuple(map(_read_callback, _listed(arguments.get("callbacks"))))
        return cls(
            callbacks, _read_hooks(arguments.get("hooks")), read_checkpoint(arguments.get("checkpoint"))
        )

    @property
    def seconds(self) -> float:
        """The time that training may take."""
        return min((each.seconds for each in self.callbacks if isinstance(each, StopAt)), default=math.inf)

    @property
    def watchers(self) -> list[Callback]:
        """The callbacks that must see the members. A limit on time alone need not."""
        return [each for each in self.callbacks if not (isinstance(each, StopAt) and each.only_times)]


CONTROL_ARGUMENTS = tuple(field.name for field in fields(Control))


def _listed(value: Any) -> list:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _read_callback(value: Any) -> Callback:
    if isinstance(value, Callback):
        if not any(map(value.calls, _METHODS)):
            raise ArgumentTypeError(
                f"The callback {type(value).__name__} would never be called. Give it one of the methods "
                f"{', '.join(_METHODS)}."
            )
        return value
    if value is stop_at or value is log_csv:
        raise ArgumentTypeError(
            f"{value.__name__} makes a callback. Call it, as in stop_at(seconds=60) or log_csv('log.csv')."
        )
    if value is stop_and_save or isinstance(value, StopAndSave):
        raise ArgumentTypeError("stop_and_save(path) is a callback's answer. Return it from a function.")
    if isinstance(value, type) or not takes(value, 1):
        raise ArgumentTypeError(
            "callbacks takes pycito.Callback objects, and functions whose one argument is the training "
            f"state, not {value!r}."
        )
    return Function(value)


def _read_hooks(value: Any) -> dict[str, Callable[..., Any]]:
    """By the name of their column: the one given, the function's own, or else one from its position."""
    named = (
        value.items()
        if isinstance(value, Mapping)
        else [(getattr(f, "__name__", ""), f) for f in _listed(value)]
    )
    hooks: dict[str, Callable[..., Any]] = {}
    for position, (name, hook) in enumerate(named, 1):
        if not (takes(hook, 0) or takes(hook, 1)):
            raise ArgumentTypeError(
                "hooks takes functions of the training state or of nothing, in a list or in a dict by name, "
                f"not {hook!r}."
            )
        taken = name in ("", "<lambda>", "member", "epoch", *hooks)
        hooks[f"hook_{position}" if taken else str(name)] = hook
    return hooks
