"""From what the user gives as an array input to a `Source`."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import torch

from pycito.arrays.mapped import mapped_store
from pycito.arrays.shapes import Shape, arranged
from pycito.arrays.source import Source
from pycito.arrays.stores import ArrayStore


def read_source(value: Any, name: str, shape: Shape | None = None, transform: Any = None) -> Source:
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu().numpy()
    array = arranged(np.asarray(value), name, shape)
    store = mapped_store(array, name) or ArrayStore(name=name, shape=array.shape[1:], values=array.copy())
    return Source(store, np.arange(len(store)), pd.RangeIndex(len(store)))
