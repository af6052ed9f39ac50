"""The numerical search for intercept-only fits that have no closed form."""

import copy
import math
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch

from pycito.errors import warn
from pycito.families.numerics import one_member
from pycito.families.parameters import Parameters
from pycito.lbfgs import LBFGS, Point
from pycito.threads import with_own_threads

if TYPE_CHECKING:
    from pycito.families.base import Family, Guess

_MERGE_FROM_ROWS = 1000
_MOST_EVALUATIONS = 200
_FLAT = 1e-7  # a gradient that ends the search where the optimum is infinite, as for counts of only 0
_UNBOUNDED = 1e9  # a loss that sinks this many times as far below 0 as its start has no minimum


@with_own_threads  # the pools of torch and NumPy would take turns, each spinning while the other works
def search(
    family: "Family", guess: "Guess", y: np.ndarray, share: np.ndarray, offset: np.ndarray | None
) -> tuple[np.ndarray, Parameters]:
    """The best intercept and loss parameters, by L-BFGS in standardised units; without any, the guess."""
    family, n_outputs = copy.copy(family), len(family.link_names)
    family.as_cito = False  # cito's parametrisations have limits and are badly conditioned
    offset = np.zeros((len(y), n_outputs)) if offset is None else offset
    units, evaluations = family.units(y, offset, standardize=True, center=True), 0
    if len(y) >= _MERGE_FROM_ROWS and not family.runs_user_code:  # a user's function may compare rows
        y, share, offset = _fewer_rows(y, share, offset, family.baseline_rows)
    targets, shares, offsets = one_member(
        (y - units.target_shift) / units.target_scale, share, offset / units.scale
    )

    def evaluate(position: np.ndarray) -> Point:
        nonlocal evaluations
        evaluations += 1
        intercept, raw = one_member(*np.split(position, [n_outputs]))
        eta, by_eta, by_raw = offsets + intercept, torch.empty_like(offsets), torch.empty_like(raw)
        known = family.backward(eta, targets, shares, raw, by_eta, by_raw)
        if family.costly:
            loss = float(known) / family.loss_unit(units).item()
        else:
            loss = float(family.loss(eta, targets, shares, family.parameters(raw)))
        gradient = torch.cat([by_eta[0].sum(0), by_raw[0]]).numpy()
        return Point(position, loss if math.isfinite(loss) else math.inf, gradient)

    first_raw = family.raw_from(guess.values, np.zeros(family.n_parameters), units)
    start = np.concatenate([(guess.intercept - units.shift) / units.scale, first_raw])
    with np.errstate(all="ignore"):  # a user's function may be unbounded below
        # The loss is a mean over its terms, which divides its curvature by their number.
        lbfgs = LBFGS(evaluate, lambda gradient: gradient * family.n_terms, start, family.tolerance)
        lowest = -_UNBOUNDED * max(abs(lbfgs.point.loss), 1)
        while evaluations < _MOST_EVALUATIONS and lbfgs.point.loss > lowest:
            if np.abs(lbfgs.point.gradient).max() < _FLAT or lbfgs.iterate():
                break
    unbounded = lbfgs.point.loss <= lowest  # in a built-in loss, only by rounding at a perfect fit
    if unbounded and family.runs_user_code:
        warn(f"The loss {family.name!r} falls without end, even for a constant prediction. Check its sign.")
    intercept, raw = np.split(start if unbounded else lbfgs.point.position, [n_outputs])
    return intercept * units.scale + units.shift, family.parameters(one_member(raw)[0], units)


def _fewer_rows(y: np.ndarray, share: np.ndarray, offset: np.ndarray, limit: float) -> tuple[np.ndarray, ...]:
    """Merge equal rows by adding their shares. If more than `limit` remain, take a fixed sample instead."""
    table = pd.DataFrame(np.hstack([y, offset[:, np.ptp(offset, axis=0) > 0]]))
    groups = table.groupby(list(table.columns), sort=False).ngroup().to_numpy()
    n_groups = groups.max() + 1
    if n_groups > limit:
        rows = np.random.default_rng(0).choice(len(y), int(limit), replace=False)
        return y[rows], share[rows] * (len(y) / limit), offset[rows]
    rows = np.empty(n_groups, dtype=np.intp)
    rows[groups] = np.arange(len(y))
    return y[rows], np.column_stack([np.bincount(groups, column) for column in share.T]), offset[rows]
