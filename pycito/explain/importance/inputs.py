"""How much each term of a multi-modal model matters: the loss that its input adds when it is shuffled."""

import math

import numpy as np
import pandas as pd
import torch

from pycito.errors import DataError
from pycito.explain.explainer import Explainer
from pycito.explain.importance.permutation import term_names
from pycito.formula import Design
from pycito.memory import RUN_CELLS
from pycito.nets.predictor import Predictor
from pycito.nets.towers import TableTower, Tower
from pycito.training.dataset import Dataset

Arrays = list[torch.Tensor]  # the outputs of the array towers

_FEWEST_ROWS = 64


def by_input(
    explainer: Explainer, dataset: Dataset, wanted: np.ndarray, counts: np.ndarray, repeats: int, seed: int
) -> pd.DataFrame:
    """Each member swaps inputs among its rows `wanted` (member, row), which it drew `counts` times."""
    predictor, net, columns = explainer.predictor, explainer.predictor.net, dataset.sample.columns
    # Resampling new rows gives the spread, but would only add noise to the estimate.
    rises = np.zeros((2, len(predictor), len(net.towers), predictor.family.n_terms))
    mass = np.zeros((2, len(predictor)))
    step = max(_FEWEST_ROWS, RUN_CELLS // (len(predictor) * max(net.array_units, net.widest)))
    order = np.random.default_rng(seed).permutation(np.flatnonzero(wanted.any(0)))
    for rows in np.array_split(order, math.ceil(len(order) / step)):
        design = predictor.encoder.design(columns.take(rows))
        array_outputs = predictor.array_outputs(design)
        for member, at in enumerate(map(np.flatnonzero, wanted[:, rows])):
            if len(at) > 1:
                alone = predictor.select(slice(member, member + 1))
                shares = np.stack([np.ones(len(at)), counts[member, rows[at]]])
                of_arrays = [outputs[member, at][None] for outputs in array_outputs]
                by_tower = _rises(alone, design.take(at), of_arrays, dataset, rows[at], repeats)
                rises[:, member] += np.stack([shares @ rise for rise in by_tower], 1)
                mass[:, member] += shares.sum(1)
    if not (counted := mass.all(0)).any():
        raise DataError("Shuffling an input takes at least two rows to compare. Pass more rows as data.")
    centers, draws = rises[:, counted] / mass[:, counted, None, None]
    names = [tower.name for tower in net.towers]
    return explainer.uncertainty.table(names, term_names(explainer, dataset), draws, centers.mean(0))


def _rises(
    predictor: Predictor, design: Design, arrays: Arrays, dataset: Dataset, rows: np.ndarray, repeats: int
) -> list[np.ndarray]:
    """For each tower, the rise of one member's loss on `rows`, which are in random order: (row, term).

    Each row gets the inputs of the rows before it, one by one. Array towers have run already, so only their
    outputs move.
    """
    net, y, x = predictor.net, torch.from_numpy(dataset.y[rows])[None], predictor.inputs(design.x)
    weights = 1.0 if dataset.weights is None else dataset.weights[rows]

    def losses(tower: Tower | None = None, shift: int = 0) -> np.ndarray:
        moved, codes = x.clone(), torch.from_numpy(design.codes.copy())
        if isinstance(tower, TableTower):
            moved[:, tower.columns] = x[:, tower.columns].roll(shift, 0)
            codes[:, list(tower.embedded)] = codes[:, list(tower.embedded)].roll(shift, 0)
        outputs = [a.roll(shift, 1) if net.on_arrays[k][0] is tower else a for k, a in enumerate(arrays)]
        eta = predictor.to_link(net.forward(predictor.weights, moved, codes, outputs), design.offset)
        return predictor.family.nll(eta, y, predictor.parameters)[0].detach().numpy() * weights

    unmoved, shifts = losses(), range(1, min(repeats + 1, len(x)))
    return [np.mean([losses(tower, shift) for shift in shifts], 0) - unmoved for tower in net.towers]
