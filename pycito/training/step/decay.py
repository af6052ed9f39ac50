"""Where weight decay acts, and how the recipe shrinks the vectors of levels with it."""

import math
from collections.abc import Sequence

import numpy as np

from pycito.training.member import Member
from pycito.training.tensors import TrainingTensors

_PER_RATIO, _FEWEST_ROWS, _MOST_ROWS = 6, 2, 300  # that a level needs for a vector of about length 1
_MOST_PER_STEP = 0.5


def decays_of(tensors: TrainingTensors, members: Sequence[Member]) -> np.ndarray:
    """The factor on the optimiser's decay for each weight, shaped (size,) or (member, size)."""
    net = tensors.net
    decays = net.decayed(members[0].settings.automatic)
    if not (net.embeddings and any(member.settings.shrinks_levels for member in members)):
        return decays
    decays = np.tile(decays, (len(members), 1))
    for member, own in zip(members, decays, strict=True):
        settings, rows = member.settings, tensors.rows_in(member.part, np.unique(member.split.train))
        assert settings.optimizer is not None
        steps = math.ceil(len(member.split.train) / settings.batchsize)
        codes, y = tensors.codes[rows.to(tensors.device)].cpu().numpy(), tensors.user_targets[:, rows].numpy()
        for j, (block, embedding) in enumerate(zip(net.tables, net.embeddings, strict=True)):
            if (
                settings.shrinks_levels
                and embedding.train
                and embedding.weights is None
                and not embedding.lambda_
            ):
                # Adam moves a vector by the root of how often it is drawn. Against this decay it settles at
                # a length in proportion to its rows, as a random effect does.
                needed = np.clip(_PER_RATIO * _variance_ratio(y, codes[:, j]), _FEWEST_ROWS, _MOST_ROWS)
                rates = needed / np.sqrt(steps * member.level_rows[j].clip(1))
                rates = rates.clip(max=_MOST_PER_STEP / (settings.lr or 1))
                block.of(own)[:-1] = np.maximum(rates / settings.optimizer.weight_decay, 1)[:, None]
    return decays


@np.errstate(all="ignore")
def _variance_ratio(y: np.ndarray, codes: np.ndarray) -> float:
    """The variance of the targets (target, row) within levels over that between them, by a one-way ANOVA."""
    y = np.nan_to_num((y - y.mean(1, keepdims=True)) / y.std(1, keepdims=True))
    _, codes, sizes = np.unique(codes, return_inverse=True, return_counts=True)
    explained = sum(np.bincount(codes, target) ** 2 @ (1 / sizes) for target in y)
    rows, levels = np.array([len(codes), len(sizes)], float)
    within = (np.square(y).sum() - explained) / (rows - levels)
    between = (explained - (levels - 1) * within) / (rows - sizes @ sizes / rows)
    return float(within / between) if 0 < between < math.inf else math.inf
