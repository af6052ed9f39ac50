"""The two private operators of torch that pycito calls, for speed. No other module may call one.

torch may change them in any release. `tests/test_torch_internals.py` compares them with public functions.
"""

from collections.abc import Sequence

import torch
from torch import Tensor


def adam_step(
    weights: Tensor,
    gradients: Tensor,
    moments: Sequence[Tensor],
    step: Tensor,
    lr: float,
    betas: tuple[float, float],
    eps: float,
) -> None:
    """One step of Adam in one call, in place. A third moment makes it AMSGrad. `step` counts from 1."""
    torch._fused_adam_(
        (weights,),
        (gradients,),
        tuple(moments[:1]),
        tuple(moments[1:2]),
        tuple(moments[2:]),
        (step,),
        lr=lr,
        beta1=betas[0],
        beta2=betas[1],
        weight_decay=0.0,
        eps=eps,
        amsgrad=len(moments) > 2,
        maximize=False,
    )


def onednn_linear(x: Tensor, weight: Tensor) -> Tensor:
    """`x @ weight.T` by oneDNN, which copies `x` unless it is contiguous."""
    return torch.ops.mkldnn._linear_pointwise(x, weight, None, "none", [], "")
