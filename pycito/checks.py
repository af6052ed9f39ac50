"""Checks of arguments, with messages that name the argument and the fix."""

import difflib
import functools
import inspect
import math
import numbers
import os
import secrets
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np

from pycito.errors import ArgumentError, ArgumentTypeError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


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


def checked_keywords(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A call that does not fit gets a CitoError, while help() and editors still see the real signature."""
    parameters = inspect.signature(function).parameters.values()
    is_open = any(each.kind is each.VAR_KEYWORD for each in parameters)
    takes_any_number = any(each.kind is each.VAR_POSITIONAL for each in parameters)
    named = [each for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
    known = [each.name for each in named if each.name != "self"]
    positional = [each.name for each in named if each.kind is not each.KEYWORD_ONLY]
    required = [each.name for each in named if each.default is each.empty]
    owner = f"{function.__name__}()"

    @functools.wraps(function)
    def checked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if not is_open:
            check_names(owner, kwargs, known)
        if len(args) > len(positional) and not takes_any_number:
            by_name = f"the arguments after {positional[-1]}" if positional else "its arguments"
            all_of_them = f"only {', '.join(known)}" if known else "no arguments"
            raise ArgumentTypeError(
                f"{owner} takes {by_name + ' by name only' if len(named) > len(positional) else all_of_them}."
            )
        given = positional[: len(args)]
        for name in given:
            if name in kwargs:
                raise ArgumentTypeError(f"{owner} got {name} twice: by position and by name.")
        for name in required:
            if name not in given and name not in kwargs:
                raise ArgumentTypeError(f"{owner} needs the argument {name}.")
        return function(*args, **kwargs)

    return checked


class CheckedMethods:
    """Gives `checked_keywords` to all public methods of pycito's subclasses, inherited ones included."""

    def __init_subclass__(cls) -> None:
        for name, method in inspect.getmembers(cls, inspect.isfunction):
            is_ours = method.__module__.startswith("pycito.")
            if is_ours and not name.startswith("_") and not hasattr(method, "is_checked"):
                checked = checked_keywords(method)
                checked.is_checked = True  # type: ignore[attr-defined]
                setattr(cls, name, checked)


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
    if seed is None:
        return secrets.randbits(32)
    check_count("seed", seed)
    return int(seed)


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


def check_threads(argument: str, value: Any) -> int | None:
    """A number of threads. None, and cito's True and False, leave the choice to pycito."""
    return None if value is None or isinstance(value, bool) else check_count(argument, value, 1)
