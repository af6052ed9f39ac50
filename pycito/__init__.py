"""Neural networks as statistical models, compatible with the R package cito."""

from pycito.api.dnn import dnn
from pycito.api.functions import (
    ALE,
    PDP,
    analyze_training,
    coef,
    conditional_effects,
    conditionalEffects,
    continue_training,
    plot,
    predict,
    residuals,
    summary,
)
from pycito.errors import CitoError, CitoWarning
from pycito.families import quantile
from pycito.models.dnn import CitoDNN
from pycito.training.optimizers import config_optimizer
from pycito.training.schedules import config_lr_scheduler
from pycito.tuning.config import config_tuning
from pycito.tuning.space import tune

__all__ = [
    "ALE",
    "PDP",
    "CitoDNN",
    "CitoError",
    "CitoWarning",
    "analyze_training",
    "coef",
    "conditionalEffects",
    "conditional_effects",
    "config_lr_scheduler",
    "config_optimizer",
    "config_tuning",
    "continue_training",
    "dnn",
    "plot",
    "predict",
    "quantile",
    "residuals",
    "summary",
    "tune",
]
