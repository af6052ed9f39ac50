"""Methods as functions that also know the keywords of cito's that the methods lack."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

from pycito.errors import ArgumentTypeError
from pycito.models.fitted import Fitted

Method = TypeVar("Method", bound=Callable[..., Any])


def as_function(
    name: str, method: Method, *ignored: str, defaults: Mapping[str, Any] | None = None, **refused: str
) -> Method:
    """The method as a function of the model, with cito's `defaults` where they differ from the method's.

    `ignored` keywords change no result. Those `refused` would, and come with what to write instead.
    """
    signature, changed = inspect.signature(method), defaults or {}
    first, *others = signature.parameters.values()
    others = [each.replace(default=changed.get(each.name, each.default)) for each in others]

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
        unnamed = {each.name: each.default for each in others[len(args) :] if each.name in changed}
        return getattr(model, method.__name__)(*args, **unnamed | kept)

    signature = signature.replace(parameters=[first.replace(name="model"), *others])
    function.__signature__ = signature  # type: ignore[attr-defined]
    function.__module__, function.__name__, function.__qualname__ = "pycito", name, name
    return cast(Method, function)
