"""Methods as functions that also know the keywords of cito's that the methods lack."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from pycito.errors import ArgumentTypeError
from pycito.models.fitted import Fitted

Method = TypeVar("Method", bound=Callable[..., Any])


def as_function(name: str, method: Method, *ignored: str, **refused: str) -> Method:
    """`ignored` keywords change no result. Those `refused` would, and come with what to write instead."""

    @functools.wraps(method)
    def function(model: Any = None, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(model, Fitted):
            own = f" Call its own .{method.__name__}()." * hasattr(type(model), method.__name__)
            raise ArgumentTypeError(
                f"{name}() takes a model from dnn(), cnn() or mmn() first, not {type(model).__name__}.{own}"
            )
        for keyword in kwargs:
            if keyword in refused:
                raise ArgumentTypeError(f"{name}() does not take cito's {keyword}. {refused[keyword]}")
        kept = {keyword: value for keyword, value in kwargs.items() if keyword not in ignored}
        return getattr(model, method.__name__)(*args, **kept)

    signature = inspect.signature(method)
    first, *others = signature.parameters.values()
    signature = signature.replace(parameters=[first.replace(name="model"), *others])
    function.__signature__ = signature  # type: ignore[attr-defined]
    function.__module__, function.__name__, function.__qualname__ = "pycito", name, name
    return cast(Method, function)
