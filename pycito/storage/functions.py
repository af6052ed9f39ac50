"""The user's functions and modules. A file has a slot for each, which `load` and `resume` fill again."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pycito.arrays.functions import name_of
from pycito.errors import ArgumentError, ArgumentTypeError

_TRANSFORMS = "image_transformation_functions"

# The argument that a function came by, for each entry that can hold one.
ARGUMENT_OF_ENTRY = {
    **dict.fromkeys(["function", "loss", "arguments"], "loss"),
    "metrics": "metrics",
    "context": "context",
    "lr_lambda": "lr_scheduler",
    "augmentation": "data_augmentation",
    "transform": _TRANSFORMS,
    "functions": _TRANSFORMS,
    "source": "architecture",
}
FUNCTION_ARGUMENTS = tuple(dict.fromkeys(ARGUMENT_OF_ENTRY.values()))
NEEDED_TO_PREDICT = ("context", _TRANSFORMS, "architecture")


class Slot(NamedTuple):
    """The place of one function in a file."""

    argument: str
    name: str  # of the function
    labels: list[str]  # the keys under which a dict may give it: a name in the formula, a metric, an input


class Absent:
    """A stand-in for a function that was not passed again, until something needs it."""

    def __init__(self, name: str, how: str) -> None:
        self.__name__, self._how = name, how

    def __repr__(self) -> str:
        return f"<{self.__name__}, not passed to load>"

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        # No ValueError, which a loss would take for a sign of divergence.
        raise ArgumentTypeError(
            f"This needs your function {self.__name__}, and files hold no code. "
            f"Pass it again: pycito.load(path, {self._how})."
        )


def fill_slots(
    slots: Sequence[Slot], given: Mapping[str, Any], needed: Sequence[str], call: str
) -> list[Any]:
    """What goes in each slot. `call` begins the call that a message recommends."""
    filled: dict[int, Any] = {}
    lacking = []
    for argument in dict.fromkeys(slot.argument for slot in slots):
        of_argument = {at: slot for at, slot in enumerate(slots) if slot.argument == argument}
        found, how = (
            _match(of_argument, given.get(argument)),
            _how_to_pass(argument, list(of_argument.values())),
        )
        if len(found) < len(of_argument) and (argument in needed or given.get(argument) is not None):
            lacking.append(how)
        filled |= {at: found.get(at, Absent(slot.name, how)) for at, slot in of_argument.items()}
    if lacking:
        raise ArgumentError(
            "This model was fitted with functions or modules of yours, and files hold no code. "
            f"Pass them again: {call}, {', '.join(lacking)})."
        )
    return [filled[at] for at in range(len(slots))]


def _match(slots: Mapping[int, Slot], given: Any) -> dict[int, Any]:
    """By a dict's keys, then by the functions' names, then by their order."""
    found: dict[int, Any] = {}
    for key, value in given.items() if isinstance(given, Mapping) else ():
        if labelled := {at: slot for at, slot in slots.items() if key in slot.labels}:
            found |= _match(labelled, value)
    if found:
        return found
    functions = list({id(function): function for function in _functions_in(given)}.values())
    by_name, names = (
        {name_of(function): function for function in functions},
        [slot.name for slot in slots.values()],
    )
    if len(by_name) == len(functions) and len(set(names)) == len(names) and set(names) <= set(by_name):
        return {at: by_name[slot.name] for at, slot in slots.items()}
    keyed_otherwise = isinstance(given, Mapping) and any(
        slot.argument == "context" for slot in slots.values()
    )
    return (
        dict(zip(slots, functions, strict=True))
        if len(functions) == len(slots) and not keyed_otherwise
        else {}
    )


def _functions_in(value: Any) -> Iterator[Callable[..., Any]]:
    """Also those inside what the fit was given: a metric, a schedule, an architecture."""
    if isinstance(value, Mapping):
        value = list(value.values())
    elif is_ours(value) and dataclasses.is_dataclass(value):
        value = [getattr(value, field.name) for field in dataclasses.fields(value)]
    if isinstance(value, list | tuple):
        for entry in value:
            yield from _functions_in(entry)
    elif callable(value):
        yield value


def is_ours(value: Any) -> bool:
    return type(value).__module__.partition(".")[0] == "pycito"


def _how_to_pass(argument: str, slots: Sequence[Slot]) -> str:
    if argument == "context":
        return f"context={{{', '.join(f'{label!r}: ...' for slot in slots for label in slot.labels)}}}"
    names = ", ".join(slot.name for slot in slots)
    return f"{argument}={names}" if len(slots) == 1 else f"{argument}=[{names}]"
