"""Checks of arguments, with messages that name the argument and the fix."""

import difflib
import math
import numbers
import os
import secrets
from collections.abc import Callable, Collection, Iterable, Mapping
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np

from pycito.errors import ArgumentError, ArgumentTypeError


def suggest(name: object, known: Iterable[object]) -> str:
    """A sentence with the closest known name, led by a space; empty if none is close."""
    folded = {str(candidate).casefold(): candidate for candidate in known}
    close = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    return f" Did you mean {folded[close[0]]!r}?" if close else ""


def check_choice(argument: str, value: Any, choices: Collection[str]) -> str:
    if isinstance(value, str) and value in choices:
        return value
    raise ArgumentError(
        f"{argument}={value!r} is not offered.{suggest(value, choices)} Choose from: {', '.join(choices)}."
    )


def check_names(owner: str, given: Iterable[str], known: Collection[str]) -> None:
    """Refuse keywords that `owner` does not take."""
    for name in given:
        if name not in known:
            valid = f"It takes: {', '.join(known)}." if known else "It takes none."
            raise ArgumentTypeError(f"{owner} has no argument {name!r}.{suggest(name, known)} {valid}")


def call_with_dict(function: Callable[..., Any], options: Any) -> Any:
    """Call a function such as `tune` with the dict that stands for that call in a file of settings."""
    if not isinstance(options, Mapping):
        raise ArgumentTypeError(f"{function.__name__} takes its options in a dict, not {options!r}.")
    check_names(f"{function.__name__}()", options, signature(function).parameters)
    return function(**options)


def check_flag(argument: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ArgumentTypeError(f"{argument} must be True or False, not {value!r}.")
    return bool(value)


def check_number(
    argument: str, value: Any, low: float = -math.inf, high: float = math.inf, *, ends: str = "[]"
) -> float:
    """A finite number from `low` to `high`; `ends` is "[]", "[)", "(]" or "()"."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise ArgumentTypeError(f"{argument} must be a number, not {value!r}.")
    number = float(value)
    above = number >= low if ends[0] == "[" else number > low
    below = number <= high if ends[1] == "]" else number < high
    if above and below and math.isfinite(number):
        return number
    limits = [f"{'at least' if ends[0] == '[' else 'above'} {low:,.12g}"] if low > -math.inf else []
    limits += [f"{'at most' if ends[1] == ']' else 'below'} {high:,.12g}"] if high < math.inf else []
    wanted = " and ".join(limits if math.isfinite(number) else ["finite", *limits])
    raise ArgumentError(f"{argument} must be {wanted}, not {value}.")


def check_count(argument: str, value: Any, low: float = 0, high: float = math.inf) -> int:
    """A whole number from `low` to `high`; 100.0 passes, as R users write it."""
    if not check_number(argument, value, low, high).is_integer():
        raise ArgumentError(f"{argument} must be a whole number, not {value}.")
    return int(value)


def check_seed(seed: Any) -> int:
    """The seed given, or a fresh one that leaves the global random state alone."""
    return secrets.randbits(32) if seed is None else check_count("seed", seed)


def read_path(argument: str, value: Any) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise ArgumentTypeError(f"{argument} must be a path, not {value!r}.")
    if not os.fspath(value) or "\0" in str(value):
        raise ArgumentError(f"{argument} must be a path, not {value!r}.")
    return Path(value).expanduser().absolute()


def check_path(argument: str, value: Any) -> Path:
    """A file that may be written: its folder exists."""
    path = read_path(argument, value)
    if path.is_dir() or not path.parent.is_dir():
        cause = "is a folder" if path.is_dir() else "lies in a folder that does not exist"
        raise ArgumentError(f"{argument}={str(value)!r} {cause}. Name a file in an existing folder.")
    return path
