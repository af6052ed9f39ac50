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
from pycito.training.member import Member

# In units of the log-likelihood.
_OPTIMISM = 4.5  # by which the folds look better than they are, as each has chosen its best epoch
_CLEAR_GAIN = 10  # over the baseline, beyond which the members are left as they are
_OBVIOUS_GAIN = 200  # which their recorded losses show without a second look
_FACTORS = np.linspace(1, 0, 21)


def shrink_to_baseline(fit: Fit, design: Design) -> None:
    """Multiply what the members add to the baseline by the factor that suits their held-out rows best."""
    members, family, net = [fit.members[k] for k in fit.used], fit.family, fit.net
    is_own_ensemble = fit.holds_out_its_own and not fit.options.rows.bootstrap
    has_plain_loss = not isinstance(family, Joint) and not family.runs_user_code
    is_first_fit = all(member.history and not member.earlier_rows for member in members)
    if not (is_own_ensemble and has_plain_loss and is_first_fit and net.linear_path and net.takes_design):
        return
    folds = [k for k in fit.used if len(fit.members[k].split.valid)][: 2 * FOLDS]
    with np.errstate(all="ignore"), torch.inference_mode():
        factor = _best_factor(fit, design, folds) if folds else 1
    for member in members if factor < 1 else ():
        member.with_linear_path[True] = _shrunk(fit, member.with_linear_path[True], factor)


def _shrunk(fit: Fit, flat: np.ndarray, factor: float) -> np.ndarray:
    net, units, flat = fit.net, fit.scaling.units, flat.copy()
    for block in filter(None, [net.maps[-1], net.linear_path]):
        block.of(flat)[...] *= factor
    net.maps[-1].bias_of(flat)[...] += (1 - factor) * (fit.baseline.intercept - units.shift) / units.scale
    raw = fit.family.initial_raw(fit.baseline, units, np.random.default_rng(0))
    flat[net.loss_parameters] += (1 - factor) * (raw - flat[net.loss_parameters])
    return flat


def _minus_log_likelihood(fit: Fit, members: list[Member], losses: list[float]) -> float:
    """Of the members' held-out rows, from each one's mean loss and up to a constant."""
    family, y, sizes = fit.family, fit.dataset.y, [len(member.split.valid) for member in members]
    loss = float(np.average(losses, weights=sizes))
    lacks_scale = isinstance(family, Location) and not family.n_parameters
    if lacks_scale and not family.smooth:  # in a unit that far responses leave alone
        deviations = np.abs(y - np.median(y, 0))
        loss /= float(np.median(deviations) or deviations.mean() or 1)
    elif lacks_scale:  # with the variance at its best value
        loss = math.log(max(loss, 1e-300)) / 2
    return min(sum(sizes), len(y)) * family.n_terms * loss


def _best_factor(fit: Fit, design: Design, used: list[int]) -> float:
    dataset, members, folds = fit.dataset, [fit.members[k] for k in used], []
    recorded = [member.best_loss for member in members]
    plain = [dataset.baseline_loss(fit.family, fit.baseline, member.split.valid) for member in members]
    at_baseline = _minus_log_likelihood(fit, members, plain)
    if (
        not fit.settings.monitor
        and _minus_log_likelihood(fit, members, recorded) < at_baseline - _OBVIOUS_GAIN
    ):
        return 1
    for k, member in zip(used, members, strict=True):
        predictor, rows = fit.predictor(True, [k]), member.split.valid
        baseline = fit.baseline.intercept + (0 if dataset.offset is None else dataset.offset[rows])
        added = predictor.eta(design.take(rows))[0].numpy() - baseline
        folds.append((predictor.weights[0].numpy(), rows, baseline, added))

    def cost(factor: float) -> float:
        losses = []
        for flat, rows, baseline, added in folds:
            shrunk = Predictor.of(
                fit.encoder, fit.scaling, fit.net, fit.family, _shrunk(fit, flat, factor)[None]
            )
            losses.append(dataset.loss(fit.family, baseline + factor * added, shrunk.parameters, rows))
        return _minus_log_likelihood(fit, members, losses) + _OPTIMISM * factor

    best, lowest = 1.0, cost(1)
    for factor in () if lowest < at_baseline - _CLEAR_GAIN else _FACTORS[1:]:
        if (found := cost(factor)) >= lowest and math.isfinite(lowest):
            break
        best, lowest = float(factor), found
    return best
