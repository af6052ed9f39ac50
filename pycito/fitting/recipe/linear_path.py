"""The recipe's last step: a linear path from the design to the output fits what the network left over.

Weight decay and stopping at the best epoch shrink effects towards zero and spread them over correlated
predictors. After this step no linear trend is left in a member's residuals, which removes that bias.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pycito.families import heads_of, trades_off
from pycito.fitting.recipe import choices
from pycito.memory import CACHE_CELLS, runs
from pycito.threads import available_threads, run_all
from pycito.training.linear_solver import LinearSolver, LinearTerm, MeanLoss
from pycito.training.member import Member
from pycito.training.tensors import TrainingTensors

_ITERATIONS = 25
_TOLERANCE = 1e-3  # over the number of rows, which makes it a small part of a standard error
_NUDGE = 0.1
_ROWS_FOR_THREADS = 5000


def fit_linear_paths(
    tensors: TrainingTensors, members: Sequence[Member], best: bool, threads: int | None
) -> None:
    """Give each member its best or last weights with a fitted linear path. This runs on the CPU."""

    def complete(member: Member) -> None:
        with np.errstate(all="ignore"), torch.inference_mode():
            flat = member.network_weights(best).copy()
            if not trades_off(tensors.family):
                _fit_path(tensors, member, flat)
            member.with_linear_path[best] = flat

    many_rows = len(members[0].split.train) >= _ROWS_FOR_THREADS
    run_all(complete, members, (threads or available_threads()) if many_rows else 1)


def _fit_path(tensors: TrainingTensors, member: Member, flat: np.ndarray) -> None:
    """Update the linear term and the loss parameters in `flat`, one objective at a time."""
    net, rows = tensors.net, tensors.rows_in(member.part, member.split.train)
    x, output = _design_and_output(tensors, rows, torch.from_numpy(flat)[None])
    y, offset, row_weights = (tensor.cpu().double() for tensor in tensors.responses(rows))
    output += offset
    (n_rows, n_columns), linear = (len(rows), net.n_design), net.linear_term
    tolerance, earlier = _TOLERANCE / n_rows, max(1, member.earlier_rows / n_rows)
    for head in heads_of(tensors.family):
        loss = MeanLoss(head.family, y[head.targets], head.weights(row_weights.T).T)
        cells, raw = linear[head.outputs], np.arange(net.size)[net.loss_parameters][head.raw]
        solved = np.zeros(net.size)  # the change of the linear term, and the loss parameters themselves
        solved[raw] = flat[raw]

        ridge = np.full(x.shape[1], earlier - 1.0)  # few new rows must not outvote those behind the path
        dispersion = _dispersion(loss, output[..., head.outputs], solved[raw])
        ridge[:n_columns] += choices.linear_path_ridge(n_rows, n_columns, dispersion)
        terms = [LinearTerm(x, cells, ridge)]
        solver = LinearSolver(loss, output[..., head.outputs], terms, solved, raw, tolerance, fit_raw=False)
        solver.solve(_ITERATIONS)
        eta = solver.eta
        if np.isclose(loss(eta + 1, solved[raw]), loss(eta, solved[raw]), rtol=1e-9, atol=0):
            # A loss such as Cox's leaves the level open, and members would differ in it.
            solved[cells[:, n_columns:]] -= float(eta.mean())
        flat[cells] += solved[cells]
        if raw.size:  # sigma and its like must describe the residuals that are left now
            LinearSolver(loss, eta, [], solved, raw, tolerance).solve(_ITERATIONS)
            flat[raw] += (solved[raw] - flat[raw]) / earlier


def _design_and_output(tensors: TrainingTensors, rows: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """In float64, the linear term's columns (row, column) and the network's output (1, row, output)."""
    net, outputs = tensors.net, []
    design = np.ones((len(rows), net.n_design + net.maps[-1].bias))
    for some in runs(len(rows), max(256, CACHE_CELLS // net.widest)):
        batch = rows[some]
        x, codes = (t.index_select(0, batch.to(t.device)).cpu() for t in (tensors.x, tensors.codes))
        design[some, : net.n_design] = x.numpy()[:, : net.n_design]
        outputs.append(
            net.forward(weights, x[:, : net.n_inputs], codes, tensors.array_outputs(weights, batch))
        )
    return torch.from_numpy(design), torch.cat(outputs, 1).double()


def _dispersion(loss: MeanLoss, eta: Tensor, raw: np.ndarray) -> float:
    """How much noisier the rows are than the loss assumes, as with overdispersed counts."""
    nudge = _NUDGE * np.random.default_rng(0).choice([-1.0, 1.0], eta.shape[::-1]).T
    moved = (torch.from_numpy(eta.numpy() + side * nudge) for side in (-1, 0, 1))
    below, at, above = (loss.slopes(point, raw)[0].numpy() for point in moved)
    ratio = np.square(at).sum() / (np.vdot(above - below, nudge) / (2 * _NUDGE**2))
    return float(ratio) * eta.shape[1] * loss.family.n_terms if np.isfinite(ratio) else 0.0
