"""How much each term of a multi-modal model matters: the loss that its input adds when it is shuffled."""

from __future__ import annotations

import math

import numpy as np
import pandas as pd
import torch

from pycito.errors import DataError
from pycito.explain.explainer import Explainer
from pycito.explain.importance.permutation import term_names
from pycito.formula import Design
from pycito.nets.predictor import Predictor
from pycito.nets.towers import TableTower, Tower
from pycito.training.dataset import Dataset

_RUN_CELLS, _FEWEST_ROWS = 2**22, 64


def by_input(
    explainer: Explainer, dataset: Dataset, wanted: np.ndarray, counts: np.ndarray, repeats: int, seed: int
) -> pd.DataFrame:
    """Each member swaps inputs among its rows `wanted` (member, row), which it drew `counts` times."""
    predictor, net, columns = explainer.predictor, explainer.predictor.net, dataset.sample.columns
    # Resampling new rows gives the spread, but would only add noise to the estimate.
    rises = np.zeros((2, len(predictor), len(net.towers), predictor.family.n_terms))
    mass = np.zeros((2, len(predictor)))
    step = max(_FEWEST_ROWS, _RUN_CELLS // (len(predictor) * max(net.array_units, net.widest)))
    order = np.random.default_rng(seed).permutation(np.flatnonzero(wanted.any(0)))
    for rows in np.array_split(order, math.ceil(len(order) / step)):
        design = predictor.encoder.design(columns.take(rows))
        array_outputs = predictor.array_outputs(design)
        for member, own in enumerate(map(np.flatnonzero, wanted[:, rows])):
            if len(own) > 1:
                alone = slice(member, member + 1)
                shares = np.stack([np.ones(len(own)), counts[member, rows[own]]])
                of_arrays = [each[alone, own] for each in array_outputs]
                swaps = _Swaps(predictor.select(alone), design.take(own), of_arrays, dataset, rows[own])
                rises[:, member] += np.stack([shares @ swaps.rise(each, repeats) for each in net.towers], 1)
                mass[:, member] += shares.sum(1)
    if not (counted := mass.all(0)).any():
        raise DataError("Shuffling an input takes at least two rows to compare. Pass more rows as data.")
    centers, draws = rises[:, counted] / mass[:, counted, None, None]
    names = [tower.name for tower in net.towers]
    return explainer.uncertainty.table(names, term_names(explainer, dataset), draws, centers.mean(0))


class _Swaps:
    """One member on rows in random order. Array towers have run already, so only their outputs move."""

    def __init__(
        self,
        predictor: Predictor,
        design: Design,
        array_outputs: list[torch.Tensor],
        dataset: Dataset,
        rows: np.ndarray,
    ) -> None:
        self._predictor, self._design, self._array_outputs = predictor, design, array_outputs
        self._x, self._codes = predictor.inputs(design.x), torch.from_numpy(design.codes.copy())
        self._y = torch.from_numpy(dataset.y[rows])[None]
        self._weights = 1.0 if dataset.weights is None else dataset.weights[rows]
        self._own_losses = self._losses(self._x, self._codes, array_outputs)

    def rise(self, tower: Tower, repeats: int) -> np.ndarray:
        """Shaped (row, term). Each row gets the inputs of the rows that come before it, one by one."""
        shifts = range(1, min(repeats + 1, len(self._x)))
        return np.mean([self._shifted(tower, shift) for shift in shifts], 0) - self._own_losses

    def _shifted(self, tower: Tower, shift: int) -> np.ndarray:
        net, x, codes = self._predictor.net, self._x.clone(), self._codes.clone()
        if isinstance(tower, TableTower):
            x[:, tower.columns] = x[:, tower.columns].roll(shift, 0)
            codes[:, list(tower.embedded)] = codes[:, list(tower.embedded)].roll(shift, 0)
        towers = zip(net.on_arrays, self._array_outputs, strict=True)
        return self._losses(
            x,
            codes,
            [
                array_outputs.roll(shift, 1) if own is tower else array_outputs
                for (own, _), array_outputs in towers
            ],
        )

    def _losses(self, x: torch.Tensor, codes: torch.Tensor, array_outputs: list[torch.Tensor]) -> np.ndarray:
        predictor = self._predictor
        eta = predictor.to_link(
            predictor.net.forward(predictor.weights, x, codes, array_outputs), self._design.offset
        )
        return predictor.family.nll(eta, self._y, predictor.parameters)[0].detach().numpy() * self._weights
