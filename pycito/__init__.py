"""Neural networks as statistical models, compatible with the R package cito."""

import importlib
from types import ModuleType

from pycito.api.cnn import cnn
from pycito.api.dnn import dnn
from pycito.api.functions import (
    ALE,
    PDP,
    analyze_training,
    avgPool,
    coef,
    conditional_effects,
    conditionalEffects,
    continue_training,
    maxPool,
    plot,
    predict,
    residuals,
    summary,
)
from pycito.api.mmn import mmn
from pycito.api.storage import load, resume
from pycito.arrays import simulate_shapes
from pycito.control.callbacks import Callback, TrainingState, each_batch, log_csv, stop_and_save, stop_at
from pycito.control.checkpoints import config_checkpoint
from pycito.errors import CitoError, CitoWarning
from pycito.families import anneal, objective, objectives, quantile
from pycito.models.cnn import CitoCNN
from pycito.models.dnn import CitoDNN
from pycito.models.mmn import CitoMMN
from pycito.nets.vision import avg_pool, conv, create_architecture, linear, max_pool, transfer
from pycito.storage.pickled_results import add_stand_ins
from pycito.training.metrics import metric
from pycito.training.optimizers import config_optimizer
from pycito.training.schedules import config_lr_scheduler
from pycito.tuning.config import config_tuning
from pycito.tuning.space import tune

add_stand_ins()

__all__ = [
    "ALE",
    "PDP",
    "Callback",
    "CitoCNN",
    "CitoDNN",
    "CitoError",
    "CitoMMN",
    "CitoWarning",
    "TrainingState",
    "analyze_training",
    "anneal",
    "avgPool",
    "avg_pool",
    "cnn",
    "coef",
    "conditionalEffects",
    "conditional_effects",
    "config_checkpoint",
    "config_lr_scheduler",
    "config_optimizer",
    "config_tuning",
    "continue_training",
    "conv",
    "create_architecture",
    "dnn",
    "each_batch",
    "linear",
    "load",
    "log_csv",
    "maxPool",
    "max_pool",
    "metric",
    "mmn",
    "objective",
    "objectives",
    "plot",
    "predict",
    "quantile",
    "residuals",
    "resume",
    "simulate_shapes",
    "stop_and_save",
    "stop_at",
    "summary",
    "transfer",
    "tune",
]


def __getattr__(name: str) -> ModuleType:
    """`pycito.sklearn` loads on first use, as scikit-learn is optional."""
    if name == "sklearn":
        return importlib.import_module("pycito.sklearn")
    raise AttributeError(f"module 'pycito' has no attribute {name!r}")
