"""The arguments that steer one call. A fitted model does not keep them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from pycito.control.callbacks import Callback, Function
from pycito.control.checkpoints import Checkpoint, read_checkpoint
from pycito.errors import ArgumentTypeError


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


CONTROL_ARGUMENTS = tuple(field.name for field in fields(Control))


def _listed(value: Any) -> list:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _read_callback(value: Any) -> Callback:
    if isinstance(value, Callback):
        return value
    if isinstance(value, type) or not callable(value):
        raise ArgumentTypeError(
            f"callbacks takes functions of the training state and pycito.Callback objects, not {value!r}."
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
        if not callable(hook):
            raise ArgumentTypeError(f"hooks takes functions, in a list or in a dict by name, not {hook!r}.")
        taken = name in ("", "<lambda>", "member", "epoch", *hooks)
        hooks[f"hook_{position}" if taken else str(name)] = hook
    return hooks
