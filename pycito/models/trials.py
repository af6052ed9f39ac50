"""Each row's number of trials, which simulations and prediction intervals of successes need."""

from typing import Any

import numpy as np
import torch

from pycito.data.weights import read_weights
from pycito.errors import ArgumentError, DataError
from pycito.families import Parameters, heads_of
from pycito.families.responses import are_whole
from pycito.families.trials import TRIALS
from pycito.fitting.fit import Fit


def observed_counts(fit: Fit, newdata: Any, Y: Any) -> np.ndarray | None:
    """The targets of these rows if the loss takes their numbers of trials from them, else None."""
    if newdata is None and Y is not None:
        raise ArgumentError("Y is the response of the rows of newdata. Pass newdata as well.")
    if not fit.family.needs_trials:
        return None
    if newdata is None:
        return fit.dataset.y[fit.dataset.sample.originals]
    response = fit.encoder.response(fit.encoder.read(newdata, unseen="average", response=True, Y=Y))
    return None if response is None else fit.family.encode(response)


def trials_of_shares(fit: Fit, newdata: Any = None, Y: Any = None, weights: Any = None) -> Parameters:
    """The trials of these rows, for the responses that are shares and were fitted with theirs as weights."""
    y = fit.dataset.y
    given: Any = fit.dataset.sample.weights
    heads = [] if given is None else heads_of(fit.family)
    shares = [h for h in heads if h.family.weights_are_trials(y[:, h.targets], h.weights(given))]
    if newdata is not None and shares:
        given = _new_trials(fit, newdata, Y, weights)
    elif weights is not None:
        raise ArgumentError(
            "weights gives the trials of the rows of newdata, for shares that were fitted with their "
            "trials as weights. Leave it out."
        )
    found: Parameters = {}
    for head in shares:
        if not are_whole(trials := np.nan_to_num(head.weights(given))):
            raise DataError("The response is a share, so weights must be whole numbers of trials.")
        found |= head.qualified({TRIALS: torch.from_numpy(trials.round())[None]})
    return found


def _new_trials(fit: Fit, newdata: Any, Y: Any, weights: Any) -> np.ndarray:
    frame = fit.encoder.lookup_frame(newdata, Y)
    weights = fit.options.rows.for_scoring(frame, weights).weights
    if weights is None:
        raise DataError(
            "The response is a share of the trials in the fit's weights, and newdata has no such "
            "column. Pass each row's number of trials as weights."
        )
    trials = read_weights(weights, frame)
    if trials.shape[1] not in (1, fit.family.n_terms):
        raise DataError(f"weights has {trials.shape[1]} columns. Give one, with each row's trials.")
    return trials
