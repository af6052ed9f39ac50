"""The recipe's last step: a linear path from the design to the output fits what the network left over.

Weight decay and stopping at the best epoch shrink effects towards zero and spread them over correlated
predictors. After this step no linear trend is left in a member's residuals, which removes that bias.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pycito.families import Head, heads_of, trades_off
from pycito.fitting.recipe import choices
from pycito.lbfgs import LBFGS, Point, inverse_gram
from pycito.nets.network import Network
from pycito.threads import available_threads, run_all
from pycito.training.member import Member
from pycito.training.tensors import TrainingTensors

_ITERATIONS = 25
_TOLERANCE = 1e-3  # over the number of rows, which makes it a small part of a standard error
_NUDGE = 0.1
_ROWS_AT_ONCE = 4096
_ROWS_FOR_THREADS = 5000


def fit_linear_paths(
    tensors: TrainingTensors, members: Sequence[Member], best: bool, threads: int | None
) -> None:
    def complete(member: Member) -> None:
        with np.errstate(all="ignore"), torch.inference_mode():
            flat = member.network_weights(best).copy()
            if not trades_off(tensors.family):
                rows = _Rows.of(tensors, member, flat)
                for head in heads_of(tensors.family):
                    _Completion(tensors.net, head, rows, member.earlier_rows).write_into(flat)
            member.with_linear_path[best] = flat

    many_rows = len(members[0].split.train) >= _ROWS_FOR_THREADS
    run_all(complete, members, (threads or available_threads()) if many_rows else 1)


class _Rows(NamedTuple):
    """One member's training rows, with its network held fixed."""

    inputs: np.ndarray  # (row, design column + 1)
    output: np.ndarray  # (output, row)
    y: Tensor
    weights: Tensor

    @classmethod
    def of(cls, tensors: TrainingTensors, member: Member, flat: np.ndarray) -> _Rows:
        net = tensors.net
        rows = torch.from_numpy(tensors.first_rows[member.part] + member.split.train.astype(np.int64))
        weights, outputs = torch.from_numpy(flat)[None], []
        inputs = np.ones((len(rows), net.n_design + 1))
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            some = slice(start, start + _ROWS_AT_ONCE)
            x, codes = tensors.x[rows[some], : net.n_inputs].cpu(), tensors.codes[rows[some]].cpu()
            inputs[some, :-1] = x[:, : net.n_design].numpy()
            outputs.append(net.forward(weights, x, codes, tensors.array_outputs(weights, rows[some])))
        output, targets = torch.cat(outputs, 1).double(), tensors.targets[:, rows].cpu()
        y, offset = targets.double().T[None].tensor_split([len(tensors.user_targets)], -1)
        return cls(
            inputs,
            (output + offset if offset.numel() else output)[0].T.contiguous().numpy(),
            y,
            output.new_ones(1, len(rows), 1)
            if tensors.row_weights is None
            else tensors.row_weights.T[None, rows],
        )


class _Completion:
    """The path to one head's outputs. Heads share none of it, so their weights do not matter."""

    def __init__(self, net: Network, head: Head, rows: _Rows, earlier_rows: int) -> None:
        self._net, self._head, self._family, self._earlier_rows = net, head, head.family, earlier_rows
        self._inputs, self._output = rows.inputs, rows.output[head.outputs]
        self._y, share = rows.y[..., head.targets], head.weights(rows.weights)
        self._share = share / share.mean(-1).sum().clamp(min=1e-300)

    def write_into(self, flat: np.ndarray) -> None:
        net, head = self._net, self._head
        assert net.linear_path is not None
        own_raw = flat[net.loss_parameters][head.raw]
        raw = own_raw.astype(float)
        change = self._path(raw)
        eta = self._output + change @ self._inputs.T
        if np.isclose(self._loss(eta + 1, raw), self._loss(eta, raw), rtol=1e-9, atol=0):
            change[:, -1] -= (
                eta.mean()
            )  # a loss such as Cox's leaves the level open, and members would differ
        net.linear_path.of(flat)[head.outputs] += change[:, :-1]
        net.maps[-1].bias_of(flat)[head.outputs] += change[:, -1]
        if raw.size:  # sigma and its like must describe the residuals that are left now
            own_raw[...] = self._loss_parameters(eta, raw)

    def _path(self, raw: np.ndarray) -> np.ndarray:
        """The change of the path and of the output's bias, shaped (output, design column + 1)."""
        inputs, terms = self._inputs, self._family.n_terms
        rows, columns = len(inputs), inputs.shape[1] - 1
        ridge = np.r_[
            np.full(columns, choices.linear_path_ridge(rows, columns, rows * terms * self._noise(raw))), 0
        ]
        ridge += max(0, self._earlier_rows / rows - 1)  # few new rows must not outvote those behind the path
        inverse = inverse_gram(inputs, ridge)

        def evaluate(position: np.ndarray) -> Point:
            change = position.reshape(-1, columns + 1)
            eta = self._output + change @ inputs.T
            pull = change * ridge / terms  # a row's loss is the mean over its responses
            gradient = self._slopes(eta, raw)[0] @ inputs + pull
            return Point(position, self._loss(eta, raw) + np.vdot(pull, change) / 2, gradient.ravel())

        def precondition(vector: np.ndarray) -> np.ndarray:
            return (vector.reshape(-1, columns + 1) @ inverse).ravel()

        return self._minimize(evaluate, precondition, np.zeros(len(self._output) * len(ridge))).reshape(
            -1, columns + 1
        )

    def _loss_parameters(self, eta: np.ndarray, raw: np.ndarray) -> np.ndarray:
        best = self._minimize(
            lambda at: Point(at, self._loss(eta, at), self._slopes(eta, at)[1]), np.copy, raw
        )
        return raw + (best - raw) * min(1, len(self._inputs) / max(self._earlier_rows, 1))

    def _minimize(self, evaluate: Callable, precondition: Callable, start: np.ndarray) -> np.ndarray:
        search = LBFGS(evaluate, precondition, start, _TOLERANCE / len(self._inputs))
        for _ in range(_ITERATIONS):
            if search.iterate():
                break
        return search.point.position

    def _loss(self, eta: np.ndarray, raw: np.ndarray) -> float:
        parameters = self._family.parameters(torch.from_numpy(raw[None]))
        return float(self._family.loss(_as_member(eta), self._y, self._share, parameters))

    def _slopes(self, eta: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        by_eta, by_raw = np.empty_like(eta), np.empty_like(raw)
        raws = torch.from_numpy(raw[None]), torch.from_numpy(by_raw[None])
        self._family.backward(_as_member(eta), self._y, self._share, raws[0], _as_member(by_eta), raws[1])
        return by_eta, by_raw

    def _noise(self, raw: np.ndarray) -> float:
        """How much noisier the rows are than the loss assumes, as with overdispersed counts, per row."""
        nudge = _NUDGE * np.random.default_rng(0).choice([-1.0, 1.0], self._output.shape)
        below, at, above = (self._slopes(self._output + side * nudge, raw)[0] for side in (-1, 0, 1))
        ratio = np.square(at).sum() / (np.vdot(above - below, nudge) / (2 * _NUDGE**2))
        return float(ratio) if np.isfinite(ratio) else 0.0


def _as_member(outputs: np.ndarray) -> Tensor:
    return torch.from_numpy(outputs).T[None]
