"""The recipe's last step: a linear path from the design to the output fits what the network left over.

Weight decay and stopping at the best epoch shrink effects towards zero and spread them over correlated
predictors. After this step no linear trend is left in a member's residuals, which removes that bias.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import torch

from pycito.threads import available_threads, run_all
from pycito.training import recipe
from pycito.training.lbfgs import LBFGS, Point, inverse_gram
from pycito.training.member import Member
from pycito.training.problem import Problem

_ITERATIONS = 25
_TOLERANCE = 1e-3  # over the number of rows, which makes it a small part of a standard error
_NUDGE = 0.1
_ROWS_AT_ONCE = 4096
_ROWS_FOR_THREADS = 5000


def fit_linear_paths(problem: Problem, members: Sequence[Member], best: bool, threads: int | None) -> None:
    def complete(member: Member) -> None:
        with np.errstate(all="ignore"), torch.inference_mode():
            member.completed[best] = _with_linear_path(problem, member, member.network_weights(best))

    many_rows = len(members[0].split.train) >= _ROWS_FOR_THREADS
    run_all(complete, members, (threads or available_threads()) if many_rows else 1)


def _with_linear_path(problem: Problem, member: Member, flat: np.ndarray) -> np.ndarray:
    """`flat` with the linear path, and the output's bias, fitted to the member's training rows."""
    net, family, flat = problem.net, problem.family, flat.copy()
    assert net.linear_path is not None
    path = net.linear_path.of(flat)
    path[...] = 0
    rows = torch.from_numpy(problem.first_rows[member.part] + member.split.train.astype(np.int64))
    x, codes, targets = (t.cpu() for t in (problem.x[rows], problem.codes[rows], problem.targets[:, rows]))

    weights, n_targets = torch.from_numpy(flat)[None], len(problem.user_targets)
    parts = zip(x.split(_ROWS_AT_ONCE), codes.split(_ROWS_AT_ONCE), strict=True)
    output = torch.cat([net.forward(weights, some[:, :-1], own) for some, own in parts], 1).double()
    y, offset = targets.double().T[None].tensor_split([n_targets], -1)
    network = (output + offset if offset.numel() else output)[0].T.contiguous().numpy()
    share = y.new_ones(1, len(rows), 1) if problem.row_weights is None else problem.row_weights.T[None, rows]
    share = share / share.mean(-1).sum()
    raw = weights[:, net.loss_parameters].double()
    parameters, unused = family.parameters(raw), torch.empty_like(raw)

    inputs = x.numpy()[:, [*range(path.shape[1]), -1]].astype(float)

    def slope_at(eta: np.ndarray) -> np.ndarray:
        slope = np.empty_like(eta)
        family.backward(torch.from_numpy(eta).T[None], y, share, raw, torch.from_numpy(slope).T[None], unused)
        return slope

    dispersion = len(rows) * family.n_terms * _spread_over_curvature(slope_at, network)
    ridge = np.r_[np.full(path.shape[1], recipe.linear_path_ridge(len(rows), path.shape[1], dispersion)), 0]
    inverse = inverse_gram(inputs, ridge)

    def evaluate(position: np.ndarray) -> Point:
        matrix = position.reshape(len(path), -1)
        eta = network + matrix @ inputs.T
        # A row's loss is the mean over its responses, and the ridge must weigh the same against each.
        pull = matrix * ridge / family.n_terms
        loss = (
            float(family.loss(torch.from_numpy(eta).T[None], y, share, parameters))
            + np.vdot(pull, matrix) / 2
        )
        return Point(position, loss, (slope_at(eta) @ inputs + pull).ravel())

    def precondition(vector: np.ndarray) -> np.ndarray:
        return (vector.reshape(len(path), -1) @ inverse).ravel()

    search = LBFGS(evaluate, precondition, np.zeros(len(path) * len(ridge)), _TOLERANCE / len(rows))
    for _ in range(_ITERATIONS):
        if search.iterate():
            break
    matrix = search.point.position.reshape(len(path), -1)
    path[...] = matrix[:, :-1]
    net.maps[-1].bias_of(flat)[...] += matrix[:, -1]
    return flat


def _spread_over_curvature(slope_at: Callable[[np.ndarray], np.ndarray], eta: np.ndarray) -> float:
    """How much noisier the rows are than the loss assumes, as with overdispersed counts, per row."""
    nudge = _NUDGE * np.random.default_rng(0).choice([-1.0, 1.0], eta.shape)
    curvature = np.vdot(slope_at(eta + nudge) - slope_at(eta - nudge), nudge) / (2 * _NUDGE**2)
    ratio = np.square(slope_at(eta)).sum() / curvature
    return float(ratio) if np.isfinite(ratio) else 0.0
