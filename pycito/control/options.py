"""The options that steer one call. A fitted model does not keep them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pycito.control.callbacks import Callback, StopAt, read_callback, takes
from pycito.control.checkpoints import Checkpoint, read_checkpoint
from pycito.errors import ArgumentTypeError
from pycito.option import OptionGroup, option


def _listed(value: Any) -> list:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _read_hooks(_: str, value: Any) -> dict[str, Callable[..., Any]]:
    """By the name of their column: the one given, the function's own, or else one from its position."""
    listed = [(getattr(hook, "__name__", ""), hook) for hook in _listed(value)]
    hooks: dict[str, Callable[..., Any]] = {}
    for position, (name, hook) in enumerate(value.items() if isinstance(value, Mapping) else listed, 1):
        if not (takes(hook, 0) or takes(hook, 1)):
            raise ArgumentTypeError(
                "hooks takes functions of the training state or of nothing, in a list or in a dict by name, "
                f"not {hook!r}."
            )
        taken = name in ("", "<lambda>", "member", "epoch", *hooks)
        hooks[f"hook_{position}" if taken else str(name)] = hook
    return hooks


@dataclass(frozen=True, eq=False)
class Control(OptionGroup):
    """What watches a call's training, and where its checkpoints go."""

    callbacks: tuple[Callback, ...] = option(
        None,
        lambda _, value: tuple(map(read_callback, _listed(value))),
        "Functions of a ``TrainingState``, called after each epoch of each member, or ``Callback`` objects "
        'such as ``stop_at(...)`` and ``log_csv(...)``. One that returns "stop" stops the member.',
    )
    hooks: dict[str, Callable[..., Any]] = option(
        None, _read_hooks, "Functions that are called likewise. Their results go to ``model.hooks_result``."
    )
    checkpoint: Checkpoint | None = option(
        None,
        read_checkpoint,
        "A folder, or ``config_checkpoint(...)``, from which ``pycito.resume`` finishes an interrupted fit. "
        "It holds the data too.",
    )

    @property
    def seconds(self) -> float:
        """The time that training may take."""
        return min((stop.seconds for stop in self.callbacks if isinstance(stop, StopAt)), default=math.inf)

    @property
    def watchers(self) -> list[Callback]:
        """The callbacks that must see the members. A limit on time alone need not."""
        return [call for call in self.callbacks if not (isinstance(call, StopAt) and call.only_times)]
