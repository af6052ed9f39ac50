"""The loss of a stack on rows that it does not train on."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from pycito.training.chunks import Stack
from pycito.training.sweep import Sweep

_WIDE_BATCH = 512


def evaluator(
    stack: Stack, rows: Sequence[np.ndarray], weights: Tensor, by_rows: bool
) -> Callable[[], np.ndarray]:
    """A call that gives each member's loss on its `rows`, for what `weights` holds at that time.

    Without `by_rows` it is the mean of batch means, as in cito, so the batches must be those of training.
    """
    problem, members = stack
    lacking = [k for k, member in enumerate(members) if not all(count.all() for count in member.level_rows)]
    predicting = weights.clone() if lacking else weights
    parts = [member.part for member in members]
    sweep = Sweep(
        problem, parts, rows, _WIDE_BATCH if by_rows else members[0].settings.batchsize, by_rows, predicting
    )

    def evaluate() -> np.ndarray:
        if lacking:
            current = weights.cpu().numpy().copy()
            for k in lacking:
                current[k] = problem.levels[parts[k]].averaged(current[k], members[k].level_rows)
            predicting.copy_(torch.from_numpy(current))
        return sweep.run()

    return evaluate
