"""Losses and likelihoods: one small class each, behind the interface of `Family`."""

from pycito.families.base import Baseline, Family, Units
from pycito.families.custom import wants_weights
from pycito.families.location import QuantileLoss, quantile
from pycito.families.objectives import default_response, mixes_responses
from pycito.families.parameters import Parameters
from pycito.families.registry import make_family

__all__ = [
    "Baseline",
    "Family",
    "Parameters",
    "QuantileLoss",
    "Units",
    "default_response",
    "make_family",
    "mixes_responses",
    "quantile",
    "wants_weights",
]
