"""The recipe's safeguard for tiny or lopsided data: it shrinks members as far as held-out rows ask."""

import math

import numpy as np
import torch

from pycito.data.resampling import FOLDS
from pycito.families import Joint
from pycito.families.location import Location
from pycito.fitting.fit import Fit
from pycito.formula import Design
from pycito.nets.predictor import Predictor

# In units of the log-likelihood. Each fold has chosen its best epoch, and so looks better than it is.
_OPTIMISM = 4.5
_CLEAR_GAIN = 10  # over the baseline, beyond which the members are left as they are
_FACTORS = np.linspace(1, 0, 21)
_MOST_ROWS = 20_000  # of each member


def shrink_to_baseline(fit: Fit, design: Design) -> None:
    """Multiply what the members add to the baseline by the factor that suits their held-out rows best."""
    members, family, net = [fit.members[k] for k in fit.used], fit.family, fit.net
    applies = (
        fit.holds_out_its_own and net.linear_path and net.takes_design and not fit.members[0].earlier_rows
    )
    if (
        not applies
        or isinstance(family, Joint)
        or family.runs_user_code
        or not all(m.history for m in members)
    ):
        return
    if not fit.options.rows.bootstrap and (factor := _best_factor(fit, design)) < 1:
        for member in members:
            member.with_linear_path[True] = _shrunk(fit, member.with_linear_path[True], factor)


def _shrunk(fit: Fit, flat: np.ndarray, factor: float) -> np.ndarray:
    net, units, flat = fit.net, fit.scaling.units, flat.copy()
    for block in filter(None, [net.maps[-1], net.linear_path]):
        block.of(flat)[...] *= factor
    net.maps[-1].bias_of(flat)[...] += (1 - factor) * (fit.baseline.intercept - units.shift) / units.scale
    raw = fit.family.initial_raw(fit.baseline, units, np.random.default_rng(0))
    flat[net.loss_parameters] += (1 - factor) * (raw - flat[net.loss_parameters])
    return flat


def _best_factor(fit: Fit, design: Design) -> float:
    dataset, family, folds = fit.dataset, fit.family, []
    for k in [k for k in fit.used if len(fit.members[k].split.valid)][: 2 * FOLDS]:
        predictor, rows = fit.predictor(True, [k]), np.sort(fit.members[k].split.valid)[:_MOST_ROWS]
        baseline = fit.baseline.intercept + (0 if dataset.offset is None else dataset.offset[rows])
        folds.append((predictor, rows, baseline, predictor.eta(design.take(rows))[0].numpy() - baseline))
    if not folds:
        return 1.0
    sizes = [len(rows) for _, rows, *_ in folds]
    count = min(sum(sizes), len(dataset.y)) * family.n_terms

    def cost(factor: float) -> float:
        losses = []
        for predictor, rows, baseline, added in folds:
            flat = _shrunk(fit, predictor.weights[0].numpy(), factor)[None]
            parameters = Predictor.of(fit.encoder, fit.scaling, fit.net, family, flat).parameters
            losses.append(dataset.loss(family, baseline + factor * added, parameters, rows))
        loss = float(np.average(losses, weights=sizes))
        if isinstance(family, Location) and not family.smooth:  # in units that far responses leave alone
            loss /= float(fit.scaling.units.target_scale.mean())
        elif isinstance(family, Location) and not family.n_parameters:  # with the variance at its best value
            loss = math.log(max(loss, 1e-300)) / 2
        return count * loss + _OPTIMISM * factor

    with np.errstate(all="ignore"), torch.inference_mode():
        best, lowest = 1.0, cost(1)
        if lowest < cost(0) - _CLEAR_GAIN:
            return 1.0
        for factor in _FACTORS[1:]:
            if (found := cost(factor)) >= lowest and math.isfinite(lowest):
                break
            best, lowest = factor, found
    return float(best)
