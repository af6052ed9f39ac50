"""Calling the user's functions of a tensor."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pycito.errors import ArgumentError, ArgumentTypeError


def name_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", type(function).__name__)


def call_on_tensor(function: Callable[[Tensor], Any], values: Tensor, argument: str) -> Tensor:
    """The result of `function`, with the type and device of `values`."""
    try:
        with torch.no_grad():
            result = function(values)
    except Exception as error:
        fix = ". Samples are tensors already, so leave out ToTensor()." if "PIL Image" in str(error) else ""
        raise ArgumentError(
            f"The function {name_of(function)} in {argument} failed on a float tensor of the shape "
            f"{tuple(values.shape)}: {type(error).__name__}: {error}{fix}"
        ) from error
    if isinstance(result, np.ndarray):
        result = torch.from_numpy(result.copy())  # torch takes no negative strides
    if not isinstance(result, Tensor):
        raise ArgumentTypeError(
            f"The function {name_of(function)} in {argument} must return a tensor, "
            f"not {type(result).__name__}."
        )
    return result.detach().to(values)
