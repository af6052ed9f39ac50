"""Neural networks as statistical models, compatible with the R package cito."""

from pycito.api.dnn import dnn
from pycito.api.functions import analyze_training, coef, continue_training, predict, residuals
from pycito.errors import CitoError, CitoWarning
from pycito.families import quantile
from pycito.models.dnn import CitoDNN
from pycito.training.optimizers import config_optimizer
from pycito.training.schedules import config_lr_scheduler

__all__ = [
    "CitoDNN",
    "CitoError",
    "CitoWarning",
    "analyze_training",
    "coef",
    "config_lr_scheduler",
    "config_optimizer",
    "continue_training",
    "dnn",
    "predict",
    "quantile",
    "residuals",
]
