"""Levels without training rows get the average effect in place of their random initial weights."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from pycito.formula import Columns, Design, Encoder
from pycito.nets.network import Network
from pycito.nets.scaling import Scaling


@dataclass(frozen=True, eq=False)
class LevelAverager:
    """Counts the rows of each factor level, and gives levels without any the average effect.

    Embedded factors come first. `given` names the weights that the user supplied as finished; those stay.
    """

    encoder: Encoder
    net: Network
    scaling: Scaling
    given: Collection[str]

    def codes(self, columns: Columns, design: Design) -> list[np.ndarray]:
        return [*design.codes.T, *self.encoder.level_codes(columns)]

    def count(self, codes: list[np.ndarray], rows: np.ndarray) -> list[np.ndarray]:
        """For each factor, how many of `rows` each level has."""
        sizes = [*(len(embedding.levels) for embedding in self.net.embeddings), *self.encoder.level_counts]
        used = [factor[rows] for factor in codes]
        return [np.bincount(factor[factor >= 0], minlength=n) for factor, n in zip(used, sizes, strict=True)]

    def averaged(self, flat: np.ndarray, level_rows: list[np.ndarray]) -> np.ndarray:
        """One member's weights for prediction."""
        net, result = self.net, flat.astype(np.float64)
        shares = [rows / max(rows.sum(), 1) for rows in level_rows]
        for j, (block, embedding) in enumerate(zip(net.tables, net.embeddings, strict=True)):
            table = block.of(result)
            table[-1] = shares[j] @ table[:-1]
            if embedding.weights is None and f"e_{j + 1}.weight" not in self.given:
                table[:-1][shares[j] == 0] = table[-1]
        lacking = [None if share.all() else share for share in shares[len(net.tables) :]]
        is_given = any(name.endswith("l_1.weight") for name in self.given)
        if not is_given and any(share is not None for share in lacking):
            self.scaling.unscale_inputs(net, result)
            for weight, bias, _, group in net.design_paths(result):
                self.encoder.average_absent(weight, bias, lacking, group)
            self.scaling.scale_inputs(net, result)
        return result.astype(flat.dtype)
