"""What optimisers and schedules share: a name, and options that are checked and shown."""

from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, ClassVar, Self

from pycito.checks import check_flag, check_names
from pycito.errors import ArgumentTypeError


def option(default: Any, check: Callable[..., Any], *limits: Any, **keywords: Any) -> Any:
    """A field whose value passes through `check(name, value, *limits, **keywords)`. MISSING is no default."""
    return field(
        default=default, metadata={"check": lambda name, value: check(name, value, *limits, **keywords)}
    )


@dataclass(frozen=True, kw_only=True, repr=False)
class Config:
    """A named set of options. One whose default is None may stay None."""

    name: ClassVar[str]
    of_what: ClassVar[str] = ""  # follows an option's name in messages

    def __post_init__(self) -> None:
        for entry in fields(self):
            if (value := getattr(self, entry.name)) is not None or entry.default is not None:
                object.__setattr__(
                    self, entry.name, entry.metadata["check"](entry.name + self.of_what, value)
                )

    @classmethod
    def build(cls, owner: str, options: dict[str, Any], verbose: bool) -> Self:
        check_names(owner, options, [entry.name for entry in fields(cls)])
        for entry in fields(cls):
            if entry.default is MISSING and entry.name not in options:
                raise ArgumentTypeError(f"{owner} needs the option {entry.name}.")
        config = cls(**options)
        if check_flag("verbose", verbose):
            print(config.describe(defaults=True))
        return config

    def options(self, defaults: bool) -> dict[str, Any]:
        values = {entry: getattr(self, entry.name) for entry in fields(self)}
        return {entry.name: value for entry, value in values.items() if defaults or value != entry.default}

    def to_dict(self) -> dict[str, Any]:
        """The type and the options that differ from their defaults, ready for JSON or YAML.

        ``config_optimizer(**d)`` or ``config_lr_scheduler(**d)`` builds an equal object from it.

        Examples
        --------
        >>> from pycito import config_optimizer
        >>> config_optimizer("adam", betas=(0.8, 0.9)).to_dict()
        {'type': 'adam', 'betas': [0.8, 0.9]}
        """
        options = self.options(defaults=False)
        return {"type": self.name} | {name: self._plain(name, value) for name, value in options.items()}

    def _plain(self, name: str, value: Any) -> Any:
        if callable(value):
            raise ArgumentTypeError(
                f"The option {name} of {self.name!r} is a function, which a plain dict cannot hold. "
                "Pass this setting from Python, or list its rates in learning_rates."
            )
        if isinstance(value, dict):
            return {str(key): entry for key, entry in value.items()}
        return list(value) if isinstance(value, tuple) else value

    def describe(self, defaults: bool) -> str:
        options = self.options(defaults)
        shown = [f"{name}={getattr(value, '__name__', repr(value))}" for name, value in options.items()]
        return f"{self.name}({', '.join(shown)})" if shown else self.name

    def __repr__(self) -> str:
        return self.describe(defaults=False)
