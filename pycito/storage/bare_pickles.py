"""Pickles from before the file format, which hold a fit's objects as they were then.

They name each class by its module, so a class that moves must stay importable from there. Fields that were
added with a plain default need nothing here: the class supplies it.
"""

from __future__ import annotations

from typing import Any

from pycito.families.custom import Custom
from pycito.formula import Encoder
from pycito.formula.nodes import Name
from pycito.nets.dense import DenseNet
from pycito.training.fit import Fit
from pycito.training.member import Member
from pycito.training.task import Task

_STEPS = {"drop_last": False, "validation_every": None, "validation_batchsize": None, "metrics": ()}


def upgrade_bare(fit: Fit) -> None:
    """In place. The models of one pickle share objects, so each step may meet one that it has done."""
    if "task" not in vars(fit):
        return
    _add(fit, data=vars(fit).pop("task"), call={})
    _add(fit.options.steps, **_STEPS, monitor=None)
    if isinstance(fit.family, Custom):
        _add(fit.family, _extra=(), arguments={})
    _upgrade_task(fit.task)
    _upgrade_encoder(fit.encoder)
    _upgrade_net(fit.net)
    for member in fit.members:
        _upgrade_member(member)
    for fits in () if fit.tuning is None else fit.tuning.get("models", ()):
        for candidate in fits:
            upgrade_bare(candidate)


def _add(instance: Any, **fields: Any) -> None:
    vars(instance).update(fields | vars(instance))


def _upgrade_task(task: Task) -> None:
    _add(task.sample.columns, arrays={})
    response = task.sample.response
    _add(response, column_levels=(response.levels,) * len(response.names))


def _upgrade_encoder(encoder: Encoder) -> None:
    inputs, outcome = encoder._inputs, encoder._outcome
    _add(encoder, arrays={})
    _add(inputs, group_ends=((len(inputs.terms), len(inputs.embeddings)),))
    if outcome and (piece := vars(outcome).pop("piece", None)):
        label = (isinstance(piece.node, Name) and piece.node.name) or piece.node.label
        _add(outcome, label=label, pieces=(piece,), names=(label,))


def _upgrade_net(net: DenseNet) -> None:
    """The weights have the same layout, which is now described by other objects."""
    n_loss_parameters = net.loss_parameters.stop - net.loss_parameters.start
    built = DenseNet(
        net.n_design, net.layers, net.embeddings, n_loss_parameters, net.n_waves, bool(net.linear_path)
    )
    net.__dict__ = vars(built)


def _upgrade_member(member: Member) -> None:
    if "checks" in vars(member):
        return
    _add(member, batches=member.steps, checks=[], hook_results=[])
    _add(member.settings, **_STEPS, monitor=None, schedule_monitor=None)
    position = member.position
    if getattr(member.settings.schedule, "mode", None) == "max" and position.best is not None:
        member.position = position._replace(best=-position.best)  # scores are now kept as losses
