"""Recognises numbers, dates and one label in the ways that people write them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_PREFIX = r"(?:[A-Z]{1,2}\$|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|Rs\.?|ca\.|approx\.?|about)?[^\w#]*+"

PLAIN_NUMBER = re.compile(r"\s*+[+-]?([0-9]++\.?[0-9]*+|\.[0-9]++)([eE][+-]?[0-9]++)?\s*+")
DECIMAL = re.compile(r"\d[.,]\d|^\s*+[+-]?\.\d")
DATE = re.compile(
    rf"\s*+(\d{{1,4}}([-/.])\d{{1,2}}\2|\d{{1,2}}\.?[- ]{_MONTH}[-, ]+|{_MONTH} \d{{1,2}},? )"
    r"\d{1,4}([ T].*)?",
    re.IGNORECASE,
)
MONTH_OR_CLOCK = re.compile(r"\s*+((19|20)\d\d[-/][01]\d|\d{1,3}(:[0-5]\d){1,2}(\.\d+)?( ?[apAP][mM])?)\s*+")

_NUMBER_AND_REST = re.compile(rf"\s*+{_PREFIX}\d[\d.,'\s]*+(?:[eE][+-]?\d++)?\s*+(.*)")
_SHORT_UNIT = re.compile(r"\D{0,10}[23]?|(±|°|\+/-)[\W\d]*+\D{0,10}")
_UNSEEN = re.compile(r"[\s\x00-\x1f\xad\u200b\u2060\ufeff]+")


def units_of_numbers(labels: Sequence[str]) -> dict[str, str]:
    """The labels that are numbers, each with what follows it. A long unit counts if most labels have it."""
    matches = ((label, _NUMBER_AND_REST.fullmatch(unicodedata.normalize("NFKC", label))) for label in labels)
    rests = {label: match[1] for label, match in matches if match}
    counts = Counter(rests.values())
    return {
        label: rest
        for label, rest in rests.items()
        if _SHORT_UNIT.fullmatch(rest) or (rest[0].isalpha() and counts[rest] > len(labels) / 2)
    }


def plain_spelling(label: str) -> str:
    """Equal for labels that differ only in case, spacing, a final period or how Unicode encodes them."""
    return _UNSEEN.sub(" ", unicodedata.normalize("NFKC", label)).strip().removesuffix(".").casefold()
