"""Integrated gradients: how much each value of a sample moves its prediction away from a baseline's."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pycito.formula import Design
from pycito.memory import CACHE_CELLS, runs
from pycito.nets.predictor import Predictor
from pycito.threads import on_all_cores

TOLERANCE = 0.01  # of the change of the prediction
_FIRST_STEPS, _MOST_STEPS = 32, 2048
_NEGLIGIBLE = 0.01  # a smaller change, as a part of the map's absolute sum, is held to that instead


class Maps(NamedTuple):
    """The gradient maps of some samples, with the predictions that they explain."""

    samples: np.ndarray  # (sample, channel, *spatial)
    values: np.ndarray  # likewise
    at_baseline: np.ndarray  # each sample's prediction, with the baseline in its place
    predictions: np.ndarray
    settled: np.ndarray  # whether a map sums to the change within the tolerance


def integrated_gradients(
    predictor: Predictor, design: Design, tower: int, baseline: np.ndarray, scale: str, responses: np.ndarray
) -> Maps:
    """For the members' mean prediction of each row's response. `tower` counts the array towers."""
    samples = design.arrays[predictor.net.on_arrays[tower][0].array].read(np.arange(len(responses)))
    values, ends = np.empty_like(samples), np.empty((2, len(samples)))
    settled = np.zeros(len(samples), bool)

    def integrate(row: int) -> None:
        with torch.inference_mode(False), torch.enable_grad():
            of_row = design.take(slice(row, row + 1))
            path = _Path(predictor, of_row, tower, baseline, samples[row], scale, int(responses[row]))
            values[row], ends[:, row], settled[row] = path.integral()

    on_all_cores(integrate, range(len(samples)))
    return Maps(samples, values, ends[0], ends[1], settled)


@dataclass(eq=False)
class _Path:
    """The straight line from the baseline to one sample. The row's other inputs stay as they are."""

    predictor: Predictor
    design: Design
    tower: int
    baseline: np.ndarray
    sample: np.ndarray
    scale: str
    response: int

    def __post_init__(self) -> None:
        predictor, net = self.predictor, self.predictor.net
        self._tower, self._placed = net.on_arrays[self.tower]
        self._array_outputs = predictor.array_outputs(self.design) if len(net.on_arrays) > 1 else ()
        codes = torch.from_numpy(self.design.codes.copy())
        self._embedded = net.embedded(predictor.weights, predictor.inputs(self.design.x), codes)
        # Members share one pass through a fixed body, and otherwise take turns.
        body, weights = self._tower.body, predictor.weights[:, self._placed.body]
        groups = runs(len(predictor), len(predictor) if body.fixed else 1)
        self._bodies = [(members, body.bind(weights[members.start])) for members in groups]

    def integral(self) -> tuple[np.ndarray, np.ndarray, bool]:
        """By the trapezoid rule, whose steps are halved until the map sums to the change."""
        ends, total = self._along(np.array([0.0, 1.0]))
        steps, change = _FIRST_STEPS, ends[1] - ends[0]
        total = total / 2 + self._along(np.arange(1, steps) / steps)[1]
        while True:
            values = (self.sample - self.baseline) * total / steps
            allowed = TOLERANCE * max(abs(change), _NEGLIGIBLE * np.abs(values).sum())
            settled = abs(values.sum() - change) <= allowed + np.finfo(np.float32).eps * 8 * abs(ends).max()
            if settled or steps >= _MOST_STEPS:
                return values, ends, settled
            total += self._along((np.arange(steps) + 0.5) / steps)[1]
            steps *= 2

    def _along(self, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The predictions at these shares of the way, and the sum of their gradients."""
        predictions, total = np.zeros(len(shares)), np.zeros(self.sample.shape)
        for run in runs(len(shares), CACHE_CELLS // self._tower.body.widest):
            points = self.baseline + np.multiply.outer(shares[run], self.sample - self.baseline)
            batch = torch.from_numpy(points).to(self.predictor.weights.dtype).requires_grad_()
            for members, body in self._bodies:
                part = self._predict(members, body(self._tower.standardized(batch))) / len(self.predictor)
                predictions[run] += part.detach().numpy()
                total += torch.autograd.grad(part.sum(), batch)[0].sum(0).numpy()
        return predictions, total

    def _predict(self, members: slice, features: Tensor) -> Tensor:
        """Summed over these members."""
        predictor, shape = self.predictor.select(members), (-1, len(features), -1)
        weights, arrays = predictor.weights, [fixed[members].expand(shape) for fixed in self._array_outputs]
        moved = self._placed.dense.run(weights, features.expand(len(predictor), -1, -1))
        arrays[self.tower : self.tower + 1] = [moved]
        output = predictor.net.output(weights, self._embedded[members].expand(shape), arrays)
        eta = predictor.to_link(output, self.design.offset)
        return predictor.on_scale(eta, self.scale)[..., self.response].sum(0)
