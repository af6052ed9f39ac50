"""What all members of a fit share: the network's layout, the loss and the rows, stored once."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from pycito.families import Family
from pycito.formula import Design
from pycito.nets.levels import LevelAverager
from pycito.training.task import Task

_BLOCK_CELLS = 2**18


class Problem:
    """Training reads standardised tensors on the device; losses are reported from float64 on the CPU.

    Attributes
    ----------
    x, codes
        (row, input + 1), ending in a column of ones, and (row, embedding).
    targets
        (target + offset, row): the standardised response, then the offset of each output if there is one.
    user_targets, row_weights
        (target, row) and (1 or term, row), in float64 on the CPU.
    """

    def __init__(
        self,
        family: Family,
        levels: LevelAverager,
        design: Design,
        task: Task,
        device: torch.device,
        dtype: type[np.floating],
    ) -> None:
        net, scaling, y = levels.net, levels.scaling, task.y
        self.net, self.family, self.units, self.levels = net, family, scaling.units, levels
        self.device, self.dtype = device, dtype
        x = np.ones((len(y), net.n_inputs + 1), dtype)
        step = max(1, _BLOCK_CELLS // x.shape[1])
        with np.errstate(over="ignore"):  # too large for float32 without standardising: the fit diverges
            for start in range(0, len(x), step):
                scaling.inputs(design.x[start : start + step], out=x[start : start + step, :-1])
            targets = (y - self.units.target_shift) / self.units.target_scale
            if task.offset is not None:
                targets = np.hstack([targets, task.offset / self.units.scale])
            self.x, self.targets = self.tensor(x), self.tensor(targets.T)
        self.codes = torch.from_numpy(np.ascontiguousarray(design.codes)).to(device)
        self.user_targets = torch.from_numpy(y.T.copy())
        self.row_weights = None if task.weights is None else torch.from_numpy(task.weights.T.copy())

    def tensor(self, values: np.ndarray | list) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(values, self.dtype)).to(self.device)
