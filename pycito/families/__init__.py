"""Losses and likelihoods: one small class each, behind the interface of `Family`."""

from pycito.families.base import Baseline, Family, Units
from pycito.families.custom import wants_weights
from pycito.families.heads import Head
from pycito.families.location import QuantileLoss, quantile
from pycito.families.loss_spec import default_response, loss_to_plain, mixes_responses
from pycito.families.objectives.joint import Joint, heads_of, trades_off
from pycito.families.objectives.specs import anneal, objective, objectives
from pycito.families.parameters import Parameters
from pycito.families.registry import make_family

__all__ = [
    "Baseline",
    "Family",
    "Head",
    "Joint",
    "Parameters",
    "QuantileLoss",
    "Units",
    "anneal",
    "default_response",
    "heads_of",
    "loss_to_plain",
    "make_family",
    "mixes_responses",
    "objective",
    "objectives",
    "quantile",
    "trades_off",
    "wants_weights",
]
