"""The loss and the metrics of a stack on rows that it does not train on."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pycito.families import Joint
from pycito.training.metrics import measures
from pycito.training.objectives.balance import Balance
from pycito.training.parallel.chunks import VALIDATED_ROWS, Stack
from pycito.training.step.batch_loop import BatchLoop, Predicted


class Validator:
    """An evaluator of each member's loss on its `rows`, for what `weights` holds at the time of a call.

    Without `by_rows` it is the mean of batch means, as in cito, so the batches must be those of training.
    """

    def __init__(
        self, stack: Stack, rows: Sequence[np.ndarray], weights: Tensor, by_rows: bool, keep: bool = False
    ) -> None:
        tensors, members = self._stack = stack
        settings = members[0].settings
        self._lacking = [
            k
            for k, member in enumerate(members)
            if tensors.has_new_levels or not all(count.all() for count in member.level_rows)
        ]
        self._weights, self._predicting = weights, weights.clone() if self._lacking else weights
        wide = by_rows and not tensors.running_bodies  # images may be large
        batchsize = settings.validation_batchsize or (VALIDATED_ROWS if wide else settings.batchsize)
        self.loop = BatchLoop(tensors, members, rows, batchsize, by_rows, self._predicting, keep=keep)

    def __call__(self) -> np.ndarray:
        if self._lacking:
            tensors, members = self._stack
            current = self._weights.cpu().numpy().copy()
            for k in self._lacking:
                current[k] = tensors.levels[members[k].part].averaged(current[k], members[k].level_rows)
            self._predicting.copy_(torch.from_numpy(current))
        return self.loop.run()


class Scorer:
    """Computes what an epoch records besides its training loss and rate.

    Objectives and metrics are taken on the validation rows or, without those, on the training rows.
    """

    def __init__(self, stack: Stack, weights: Tensor, balance: Balance | None = None) -> None:
        tensors, members = stack
        settings = members[0].settings
        self._family, self._balance, self._count = tensors.family, balance, len(members)
        self._measures = measures(settings.metrics, tensors.family)
        self._further = bool(self._measures) or isinstance(tensors.family, Joint)
        self._validated, self._evaluate = bool(len(members[0].split.valid)), None
        if self._validated or self._further:
            rows = [member.split.valid if self._validated else member.split.train for member in members]
            self._evaluate = Validator(stack, rows, weights, settings.automatic, keep=self._further)

    def __call__(self) -> list[list[float]]:
        """For each member, the validation loss and then the further columns."""
        if not self._evaluate:
            return [[math.nan]] * self._count
        losses = self._evaluate()
        scores = [[loss if self._validated else math.nan] for loss in losses.tolist()]
        if self._further:
            for k, predicted in enumerate(self._evaluate.loop.predicted()):
                scores[k] += self._objectives(k, predicted) + self._measure(predicted)
        return scores

    def _objectives(self, k: int, predicted: Predicted) -> list[float]:
        family = self._family
        if not isinstance(family, Joint):
            return []
        weights = self._balance.weights[k].tolist() if self._balance else family.weights(None)
        return family.scores(predicted.eta, predicted.y, predicted.weights, predicted.parameters) + weights

    def _measure(self, predicted: Predicted) -> list[float]:
        if not self._measures:
            return []
        mean = self._family.mean(predicted.eta, predicted.parameters)[0].numpy()
        if not np.isfinite(mean).all():
            return [math.nan] * len(self._measures)
        return [measure(mean, predicted.y, predicted.weights) for measure in self._measures]
