"""Where weight decay acts, and how the recipe shrinks the vectors of rare levels with it."""

import math
from collections.abc import Sequence

import numpy as np

from pycito.nets.network import Network
from pycito.training.member import Member

LEVEL_ROWS = 24  # of a level whose vector can grow to about 1
_MOST_PER_STEP = 0.5


def decays_of(net: Network, members: Sequence[Member]) -> np.ndarray:
    """The factor on the optimiser's decay for each weight, shaped (size,) or (member, size)."""
    decays = net.decayed(members[0].settings.automatic)
    if not (net.embeddings and members[0].settings.automatic):
        return decays
    decays = np.tile(decays, (len(members), 1))
    for member, own in zip(members, decays, strict=True):
        settings = member.settings
        assert settings.optimizer is not None
        steps = math.ceil(len(member.split.train) / settings.batchsize)
        for block, embedding, rows in zip(net.tables, net.embeddings, member.level_rows, strict=False):
            if embedding.train and embedding.weights is None and not (embedding.lambda_ or settings.lambda_):
                # Adam moves a vector by the root of how often it is drawn. Against this decay it settles at
                # a length in proportion to its rows, as a random effect's does.
                rates = (LEVEL_ROWS / np.sqrt(steps * rows.clip(1))).clip(
                    max=_MOST_PER_STEP / (settings.lr or 1)
                )
                block.of(own)[:-1] = np.maximum(rates / settings.optimizer.weight_decay, 1)[:, None]
    return decays
