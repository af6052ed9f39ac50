"""The coefficients of a model without hidden layers, in the user's units and under R's names."""

import numpy as np
import pandas as pd

from pycito.explain.estimability.estimable import Estimability
from pycito.explain.explainer import Explainer
from pycito.families import heads_of
from pycito.families.categorical import Softmax


def coefficient_table(explainer: Explainer, estimability: Estimability | None) -> pd.DataFrame:
    """Of several classes, each is given against the first. What the rows cannot give is NaN."""
    predictor, net = explainer.predictor, explainer.predictor.net
    draws = predictor.scaling.to_user(net, predictor.weights.numpy())[:, net.linear_term]
    is_open = np.zeros(draws.shape[1:], bool) if estimability is None else estimability.open_coefficients
    shown = np.ones(net.n_outputs, bool)
    for head in heads_of(predictor.family):
        if isinstance(head.family, Softmax):
            draws[:, head.outputs] -= draws[:, head.outputs][:, :1].copy()
            shown[head.outputs][0] = False
    draws, names = np.where(is_open, np.nan, draws)[:, shown], list(predictor.encoder.column_names)
    if net.maps[0].bias:
        draws, names = np.roll(draws, 1, -1), ["(Intercept)", *names]
    responses = np.array(predictor.names("link"), object)[shown]
    return explainer.uncertainty.table(names, list(responses), draws.mT, test="two-sided")
