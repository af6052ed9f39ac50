"""The only classes that a file can hold. Their names here are part of the format, and never change."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any, get_type_hints

import numpy as np
from torch import Tensor

from pycito.arrays import augmentation, files, mapped, source, stores, transforms
from pycito.data.options import RowOptions
from pycito.data.resampling import Split
from pycito.data.sample import Sample
from pycito.errors import ArgumentError
from pycito.families import (
    base,
    binary,
    categorical,
    counts,
    custom,
    links,
    location,
    mvp,
    parameters,
    registry,
)
from pycito.families.heads import BoundObjective
from pycito.families.loss_spec import NamedLoss, read_loss
from pycito.families.objectives.joint import Joint
from pycito.families.objectives.specs import Annealed, Objective, Objectives
from pycito.fitting import options, row_counts
from pycito.fitting.fit import Fit
from pycito.fitting.recipe.pilot import Pilot
from pycito.formula import Columns, Embedding, Encoder, Response, inputs, layout, learning
from pycito.formula.functions import evaluate
from pycito.formula.multimodal import entries
from pycito.formula.outcome import Outcome
from pycito.formula.syntax import nodes as syntax
from pycito.formula.tables.values import Value
from pycito.formula.variables import Variable
from pycito.nets import basis, layers, levels, network, scaling, towers
from pycito.nets.vision import backbone, convolutional, reuse
from pycito.nets.vision import layers as specs
from pycito.storage import records
from pycito.training import member, metrics, optimizers, schedules
from pycito.training.dataset import Dataset
from pycito.training.objectives import pareto
from pycito.training.step.shrinkage import Shrinkage

CLASSES: dict[str, type] = {
    "saved model": records.SavedModel,
    "snapshot": records.Snapshot,
    "run": records.Run,
    "interval": records.Interval,
    "fit": Fit,
    "pilot": Pilot,
    # Options
    "options": options.Options,
    "network options": options.NetworkOptions,
    "row options": RowOptions,
    "step options": options.StepOptions,
    "run options": options.RunOptions,
    "metric": metrics.Metric,
    "augmentation": augmentation.Augmentation,
    **{f"optimizer {kind.name}": kind for kind in optimizers.OPTIMIZERS.values()},
    **{f"schedule {kind.name}": kind for kind in schedules.SCHEDULES.values()},
    "recipe's schedule": schedules.WarmCosine,
    # Members
    "member": member.Member,
    "member settings": member.Settings,
    "monitor": member.Monitor,
    "recovery": member.Recovery,
    "position": schedules.Position,
    "shrinkage": Shrinkage,
    "split": Split,
    "front": pareto.Front,
    "kept epoch": pareto.Kept,
    # The formula
    "encoder": Encoder,
    "variable": Variable,
    "inputs": inputs.Inputs,
    "outcome": Outcome,
    "side": learning.Side,
    "memory": evaluate.Memory,
    "piece": layout.Piece,
    "term": layout.Term,
    "embedding": Embedding,
    "catalogue": entries.Catalogue,
    "origin": entries.Origin,
    "array input": entries.ArrayInput,
    "literal": syntax.Literal,
    "name": syntax.Name,
    "sum": syntax.Sum,
    "operation": syntax.Operation,
    "call": syntax.Call,
    # The loss
    **{f"loss {name}": kind for name, kind in registry.FAMILIES.items()},
    "loss of one class": categorical.CrossEntropy,
    "loss of one event": binary.Bernoulli,
    "loss quantile": location.Quantiles,
    "quantile levels": location.QuantileLoss,
    "loss custom": custom.Custom,
    "loss objectives": Joint,
    "aim": BoundObjective,
    "objectives": Objectives,
    "objective": Objective,
    "annealed": Annealed,
    "named loss": NamedLoss,
    "baseline": base.Baseline,
    "units": base.Units,
    "link identity": links.Link,
    "link log": links.Log,
    "link finite log": counts._FiniteLog,
    "link power": links.Power,
    "link logit": links.Logit,
    "link probit": links.Probit,
    "link cauchit": links.Cauchit,
    "link cloglog": links.CLogLog,
    "link log probability": links.LogProbability,
    "link mirrored": links.Mirrored,
    "link logistic probit": mvp._LogisticProbit,
    "parameter": parameters.Parameter,
    "parameter positive": parameters.Positive,
    "parameter folded": parameters.Folded,
    "parameter concentration": parameters.Concentration,
    "parameter inverse softplus": parameters.InverseSoftplus,
    "parameter between": parameters.Between,
    "parameter fixed": parameters.Fixed,
    # The network
    "network": network.Network,
    "layer": layers.Layer,
    "level averager": levels.LevelAverager,
    "scaling": scaling.Scaling,
    "waves": basis.BasisFeatures,
    "table tower": towers.TableTower,
    "array tower": towers.ArrayTower,
    "convolutional body": convolutional.ConvBody,
    "backbone": backbone.Backbone,
    "fitted backbone": reuse.Fitted,
    "conv": specs.Conv,
    "max pool": specs.MaxPool,
    "average pool": specs.AvgPool,
    # The rows
    "census": row_counts.RowCounts,
    "withheld": row_counts.Withheld,
    "task": Dataset,
    "sample": Sample,
    "columns": Columns,
    "value": Value,
    "response": Response,
    "source": source.Source,
    "array store": stores.ArrayStore,
}

# A checkpoint may name files to read samples from. A model file never does.
CHECKPOINT_CLASSES = CLASSES | {
    "file store": files.FileStore,
    "mapped store": mapped.MappedStore,
    "joined store": stores.JoinedStore,
    "transformed store": transforms.TransformedStore,
}

# Families are ordinary classes. Each has some of these attributes.
_FAMILY_ATTRIBUTES: dict[str, Any] = {
    **dict.fromkeys(["name", "link_name"], str),
    **dict.fromkeys(
        ["link_names", "response_names", "sample_names", "_cdf_names", "term_names"], tuple[str, ...]
    ),
    **dict.fromkeys(["n_terms", "n_parameters", "n_factors", "_n_factors"], int),
    **dict.fromkeys(["as_cito", "sample_is_class", "wants_weights", "runs_user_code", "needs_trials"], bool),
    **dict.fromkeys(["_labelled", "_proportions", "_one_choice", "_marginal", "_per_row"], bool),
    **dict.fromkeys(["_passed", "_on_log_scale", "_from_baseline", "_extra"], tuple[str, ...]),
    "link": links.Link,
    "estimated": tuple[parameters.Parameter, ...],
    "classes": tuple[Hashable, ...] | None,
    "levels": tuple[float, ...],
    "draws": np.ndarray | Tensor,
    "function": Callable,
    "_start": dict[str, np.ndarray],
    "_dtype": Any,
    **dict.fromkeys(["_loss_size", "tolerance", "total_weight"], float),
    "arguments": dict[str, Any],
    "given": Objectives,
    "aims": tuple[BoundObjective, ...],
    "_factors": tuple[np.ndarray, ...],
    "_portions": tuple[float, ...],
}


def is_record(kind: type) -> bool:
    """Whether its constructor takes its fields."""
    return dataclasses.is_dataclass(kind) or issubclass(kind, tuple)


@cache
def declared_fields(kind: type) -> dict[str, Any]:
    """The annotation of each field that is stored."""
    if not is_record(kind):
        return _FAMILY_ATTRIBUTES if issubclass(kind, base.Family) else {}
    hints = get_type_hints(kind)
    if dataclasses.is_dataclass(kind):
        return {field.name: hints[field.name] for field in dataclasses.fields(kind) if field.init}
    return hints


def fields_of(value: Any) -> dict[str, Any]:
    kind: type = type(value)
    if isinstance(value, Objective):  # without any object of statsmodels
        value = dataclasses.replace(value, loss=read_loss(value.loss))
    return {name: getattr(value, name) for name in declared_fields(kind)} if is_record(kind) else vars(value)


def assemble(kind: type, fields: dict[str, Any]) -> Any:
    if kind is mapped.MappedStore and np.dtype(fields["dtype"]).kind not in "biuf":
        raise ValueError("a memory map holds no numbers")
    if kind is options.RunOptions:
        try:
            return kind(**fields)
        except ArgumentError:  # this machine lacks the cards that trained the model
            fields |= {"device": "cpu", "NGPU": 1}
    if is_record(kind):
        return kind(**fields)
    value: Any = object.__new__(kind)  # a family's constructor needs the response, and tries a custom loss
    vars(value).update(fields)
    return value
