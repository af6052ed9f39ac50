"""The small objects that a file holds under a type's name: mostly arguments, with their public options."""

from __future__ import annotations

import inspect
from functools import cache

from pycito.arrays import augmentation, files, mapped, stores, transforms
from pycito.families import location, parameters
from pycito.families.loss_spec import NamedLoss
from pycito.families.objectives.specs import Annealed, Objective, Objectives
from pycito.fitting.row_counts import Withheld
from pycito.nets.vision import backbone, convolutional, layers, reuse
from pycito.training import metrics, optimizers, schedules

# The names are part of the format.
TYPES: dict[str, type] = {
    **{f"optimizer {kind.name}": kind for kind in optimizers.OPTIMIZERS.values()},
    **{f"schedule {kind.name}": kind for kind in schedules.SCHEDULES.values()},
    **{f"layer {name}": kind for name, kind in layers.KINDS.items()},
    "schedule warm cosine": schedules.WarmCosine,
    "metric": metrics.Metric,
    "augmentation": augmentation.Augmentation,
    "withheld": Withheld,
    "named loss": NamedLoss,
    "quantile levels": location.QuantileLoss,
    "objectives": Objectives,
    "objective": Objective,
    "annealed": Annealed,
    "parameter": parameters.Parameter,
    "parameter positive": parameters.Positive,
    "parameter folded": parameters.Folded,
    "parameter concentration": parameters.Concentration,
    "parameter inverse softplus": parameters.InverseSoftplus,
    "parameter between": parameters.Between,
    "parameter fixed": parameters.Fixed,
    "convolutional body": convolutional.ConvBody,
    "backbone": backbone.Backbone,
    "fitted backbone": reuse.Fitted,
    "array store": stores.ArrayStore,
}

# A checkpoint may name files to read samples from. A model file never does.
CHECKPOINT_TYPES = TYPES | {
    "file store": files.FileStore,
    "mapped store": mapped.MappedStore,
    "joined store": stores.JoinedStore,
    "transformed store": transforms.TransformedStore,
}


@cache
def option_names(kind: type) -> str:
    """What its constructor takes, as `pick` and `build` want it."""
    return " ".join(inspect.signature(kind).parameters)
