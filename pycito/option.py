"""Options, each declared once as a dataclass field with its default, its check and its help."""

import functools
import inspect
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import Field, dataclass, field, fields
from typing import Any, Self, TypeVar, cast

from pycito.checks import check_names

Check = Callable[[str, Any], Any]  # from an argument's name and value to the value that is kept
Decorated = TypeVar("Decorated", bound=Callable[..., Any])


def option(default: Any, check: Check | None, help: str) -> Any:
    """A field of an `OptionGroup`. Users pass it by the field's name."""
    return field(default=default, metadata={"check": check, "help": help})


def optional(check: Callable[..., Any], *limits: Any, **keywords: Any) -> Check:
    """A check that lets None pass."""
    return lambda name, value: None if value is None else check(name, value, *limits, **keywords)


@dataclass(frozen=True, eq=False)
class OptionGroup:
    """Options that are checked when the group is made. `replace` checks again, so kept values must pass."""

    prefix = ""  # leads the options' names in messages

    def __post_init__(self) -> None:
        for name, declared in self.declared().items():
            if check := declared.metadata["check"]:
                object.__setattr__(self, name, check(self.prefix + name, getattr(self, name)))

    @classmethod
    @functools.cache
    def declared(cls) -> Mapping[str, Field]:
        """The fields that are options, by name."""
        return {item.name: item for item in fields(cls) if item.metadata}

    @classmethod
    def pick(cls, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """This group's options among the arguments of a call."""
        return {name: arguments[name] for name in cls.declared() if name in arguments}

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        return cls(**cls.pick(arguments))


def takes_options(options: Mapping[str, Field], positional: bool = False) -> Callable[[Decorated], Decorated]:
    """Spell out a function's `**options` in its signature, and in place of that line of its docstring.

    The function gets every option, given or not. A keyword that it does not know is refused.
    """
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD if positional else inspect.Parameter.KEYWORD_ONLY
    added = [inspect.Parameter(name, kind, default=item.default) for name, item in options.items()]
    described = "".join(
        f"{name}\n{textwrap.indent(textwrap.fill(item.metadata['help'], 100), '    ')}\n"
        for name, item in options.items()
    )

    def decorate(function: Decorated) -> Decorated:
        written = inspect.signature(function)
        signature = written.replace(parameters=[*list(written.parameters.values())[:-1], *added])
        # These go on the function itself, as the docs' tools look through wrappers.
        function.__signature__ = signature  # type: ignore[attr-defined]
        function.__doc__ = f"{inspect.getdoc(function)}\n".replace("**options\n", described)

        @functools.wraps(function)
        def checked(*args: Any, **keywords: Any) -> Any:
            check_names(f"{function.__name__}()", keywords, signature.parameters)
            bound = signature.bind(*args, **keywords)
            bound.apply_defaults()
            return function(**bound.arguments)

        return cast(Decorated, checked)

    return decorate
