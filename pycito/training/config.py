"""What optimisers and schedules share: a name, and options that are checked and shown."""

from collections.abc import Callable
from dataclasses import MISSING, dataclass, fields
from typing import Any, ClassVar, Self

from pycito.checks import check_flag, check_names
from pycito.errors import ArgumentTypeError


@dataclass(frozen=True, kw_only=True, repr=False)
class Config:
    name: ClassVar[str]

    @classmethod
    def build(cls, owner: str, options: dict[str, Any], verbose: bool) -> Self:
        check_names(owner, options, [field.name for field in fields(cls)])
        for field in fields(cls):
            if field.default is MISSING and field.name not in options:
                raise ArgumentTypeError(f"{owner} needs the option {field.name}.")
        config = cls(**options)
        if check_flag("verbose", verbose):
            print(config.describe(defaults=True))
        return config

    def check(self, option: str, checker: Callable[..., Any], *limits: Any, **keywords: Any) -> None:
        """Replace an option by its checked, plain value. One whose default is None may stay None."""
        value = getattr(self, option)
        if value is not None or getattr(type(self), option, MISSING) is not None:
            object.__setattr__(self, option, checker(option, value, *limits, **keywords))

    def options(self, defaults: bool) -> dict[str, Any]:
        values = {field: getattr(self, field.name) for field in fields(self)}
        return {field.name: value for field, value in values.items() if defaults or value != field.default}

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
        return {"type": self.name} | {option: self._plain(option, value) for option, value in options.items()}

    def _plain(self, option: str, value: Any) -> Any:
        if callable(value):
            raise ArgumentTypeError(
                f"The option {option} of {self.name!r} is a function, which a plain dict cannot hold. "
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
