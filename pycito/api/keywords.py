"""Unknown keywords get the closest name, while help() and editors still see the real signature."""

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from pycito.checks import check_names
from pycito.errors import ArgumentTypeError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def checked_keywords(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    parameters = inspect.signature(function).parameters
    positional = [name for name, each in parameters.items() if each.kind is not each.KEYWORD_ONLY]
    owner = f"{function.__name__}()"

    @functools.wraps(function)
    def checked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        check_names(owner, kwargs, [name for name in parameters if name != "self"])
        if len(args) > len(positional):
            raise ArgumentTypeError(f"{owner} takes the arguments after {positional[-1]} by name only.")
        for name in positional[: len(args)]:
            if name in kwargs:
                raise ArgumentTypeError(f"{owner} got {name} twice: by position and by name.")
        return function(*args, **kwargs)

    return checked
