"""Several objectives for one network."""

from typing import Any


def default_response(loss: Any) -> tuple[str, ...]:
    """The columns that a loss names as its responses, for a formula without a left side."""
    return ()


def mixes_responses(loss: Any) -> bool:
    """Whether the response may join numbers and factors."""
    return False
