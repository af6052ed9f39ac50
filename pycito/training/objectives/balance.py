"""A stack's gradients, where the weights or arguments of its objectives move during training."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pycito.families import Joint
from pycito.nets.dense_pass import DensePass
from pycito.training.member import Member
from pycito.training.objectives.min_norm import min_norm_weights


class Balance:
    """The backward pass under annealed or min-norm weights. It keeps nothing from one epoch to the next."""

    def __init__(self, family: Joint, members: Sequence[Member], gradients: Tensor) -> None:
        self._family, self._members, self._gradients = family, members, gradients
        self._finds_weights = family.given.combine == "min_norm"
        self._alone = np.eye(family.n_terms).tolist()
        objectives = family.n_terms if self._finds_weights else 0
        self._separate = gradients.new_zeros(len(members), objectives, gradients.shape[1])
        self.begin_epoch()

    def begin_epoch(self) -> None:
        done = [len(member.history) for member in self._members]
        places = [slice(k, k + 1) for k in range(len(done))] if len(set(done)) > 1 else [slice(None)]
        self._now = [(place, self._family.after(done[place][0])) for place in places]
        self._given = np.array([self._family.weights(epochs) for epochs in done])
        self._found, self._steps = np.zeros_like(self._given), 0

    @property
    def weights(self) -> np.ndarray:
        """Of this epoch, shaped (member, objective); those that were found as their mean over its steps."""
        return self._found / max(self._steps, 1) if self._finds_weights else self._given

    def backward(self, network: DensePass, *tensors: Tensor) -> None:
        """Leave a step's gradients. `tensors` are the arguments of `Family.backward`."""
        if not self._finds_weights:
            self._through(network, tensors, None)
            return
        network.feed.repeats_backward = True
        for k, alone in enumerate(self._alone):
            self._through(network, tensors, alone)
            self._separate[:, k] = self._gradients
        weights = min_norm_weights(torch.bmm(self._separate, self._separate.mT).cpu().double().numpy())
        self._found += weights
        self._steps += 1
        torch.bmm(self._separate.new_tensor(weights[:, None]), self._separate, out=self._gradients[:, None])

    def _through(self, network: DensePass, tensors: Sequence[Tensor], portions: list[float] | None) -> None:
        for place, family in self._now:
            arguments = [tensor[place] for tensor in tensors]
            if portions is None:
                family.backward(*arguments)
            else:
                family.backward_with(portions, *arguments)
        for op in network.backward:
            op()
