"""What optimisers and schedules share: a name, and options that are checked and shown."""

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

    def describe(self, defaults: bool) -> str:
        values = [(field, getattr(self, field.name)) for field in fields(self)]
        shown = [
            f"{field.name}={getattr(value, '__name__', repr(value))}"
            for field, value in values
            if defaults or value != field.default
        ]
        return f"{self.name}({', '.join(shown)})" if shown else self.name

    def __repr__(self) -> str:
        return self.describe(defaults=False)
