"""Names and order of factor levels."""

import numbers
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from functools import cache
from typing import Any

from pycito.formula.syntax.nodes import format_number

Levels = tuple[Hashable, ...]

_STAND_IN = "<unused level "

# The order of the Unicode root collation, which R uses in an English locale.
_PUNCTUATION = (
    "\t\n\r _-\u2010\u2013\u2014,;:!¡?¿.·'\u2018\u2019\"“”«»()[]{}§¶@*/\\&#%‰`^°©®+±÷\u00d7<=>¬|~≤≥¤¢$£¥€"
)
_ACCENTS = "\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303\u0307\u0338\u0327\u0328\u0304\u0335\u036f"
_VARIANTS = {
    "ø": "o\u0338",
    "ł": "l\u0335",
    "đ": "d\u0335",
    "ð": "d\u036f",
    "æ": "a\u036fe",
    "œ": "o\u036fe",
    "ß": "s\u036fs",
}


def level_label(level: Hashable) -> str:
    """A level as R prints it in a column name."""
    if isinstance(level, bool):
        return "TRUE" if level else "FALSE"
    return format_number(level) if isinstance(level, float) else str(level)


def level_key(level: Hashable) -> str:
    """What levels are matched by, so that 1, 1.0 and "1" are one level."""
    return level if isinstance(level, str) else level_label(as_written(level))


def as_written(value: Any) -> Any:
    """A formula's numbers are all floats. This gives 2 for 2.0, and any other value as it is."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def stand_in(number: int) -> str:
    """What a saved model calls a level that none of its rows had."""
    return f"{_STAND_IN}{number}>"


def is_stand_in(level: Hashable) -> bool:
    return isinstance(level, str) and level.startswith(_STAND_IN)


def level_positions(levels: Sequence[Hashable]) -> dict[str, int]:
    return {level_key(level): position for position, level in enumerate(levels)}


def is_number(level: object) -> bool:
    return isinstance(level, numbers.Number) and not isinstance(level, bool | complex)


def sample_of(levels: Sequence[Hashable], count: int = 5) -> str:
    """The first few levels, for a message."""
    shown = ", ".join(repr(level)[:40] for level in levels[:count])
    return shown + (f" and {len(levels) - count:,} more" if len(levels) > count else "")


def distinct(names: Iterable[str]) -> tuple[str, ...]:
    """The names, with ".1", ".2" and so on after a repeat."""
    taken: dict[str, None] = {}
    for name in names:
        candidate, copies = name, 0
        while candidate in taken:
            copies += 1
            candidate = f"{name}.{copies}"
        taken[candidate] = None
    return tuple(taken)


@cache
def _weights(character: str) -> tuple[str, str, str]:
    """One character's weights by letter, by accent and by case."""
    letters = accents = ""
    plain = character if character in _PUNCTUATION else unicodedata.normalize("NFKD", character).lower()
    for part in "".join(_VARIANTS.get(part, part) for part in plain):
        if unicodedata.combining(part):
            accents += chr(2 + _ACCENTS.index(part)) if part in _ACCENTS else part
            continue
        accents += "\x01"
        if part in _PUNCTUATION:
            letters += "\x01" + chr(_PUNCTUATION.index(part))
        else:
            letters += part if part.isalnum() else "\x02" + part
    return letters, accents, "1" if character.isupper() else "0"


def collation_key(level: Hashable) -> tuple[str, ...]:
    """Sorts text as R does in English: punctuation, digits, letters; accents and then case break ties."""
    text = level_label(level)
    return (*map("".join, zip(*map(_weights, text), strict=True)), text)


def collation_order(levels: Sequence[Hashable]) -> list[int]:
    return sorted(range(len(levels)), key=lambda position: collation_key(levels[position]))
