"""The sections "settings", "members", "weights" and "training": a model's members and their state."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pycito.data.resampling import TRAINING, Split, stream
from pycito.nets.network import Network
from pycito.storage.fields import Entries, build, pick
from pycito.training.member import Member, Monitor, Recovery, Settings
from pycito.training.objectives.pareto import Front, Kept
from pycito.training.schedules import Position
from pycito.training.step.shrinkage import Shrinkage

_SETTINGS = (
    "automatic optimizer lr lr_scheduler=schedule epochs batchsize shuffle drop_last lambda_ alpha "
    "early_stopping burnin validation_every validation_batchsize metrics shrinks_levels"
)
_PARTS_OF_SETTINGS: dict[str, tuple[type, str]] = {
    "shrinkage": (Shrinkage, "on_design on_basis keeps_norm is_smooth"),
    "monitor": (Monitor, "column higher_is_better"),
    "schedule_monitor": (Monitor, "column higher_is_better"),
}
_MEMBER = "index status best_epoch baseloss earlier_rows level_rows checks hook_results"
_STATE = "rng epochs_left part chunk steps batches first_loss best_loss stalled"
_POSITION = "base lr epoch length best stalled cooldown last changes seen elapsed held action"
_EPOCHS = {"last": False, "best": True}


def write_members(members: Sequence[Member], net: Network) -> Entries:
    distinct = list({id(member.settings): member.settings for member in members}.values())
    places = {id(settings): at for at, settings in enumerate(distinct)}
    last, best = (_by_name(net, [m.predicting_weights(epoch) for m in members]) for epoch in _EPOCHS.values())
    return {
        "settings": list(map(_write_settings, distinct)),
        "members": [
            _write_member(member, net) | {"settings": places[id(member.settings)]} for member in members
        ],
        "weights": {"last": last, "best": differing(best, last)},
        "training": {
            "members": [_write_state(member, net) for member in members],
            "last": differing(_by_name(net, [member.weights for member in members]), last),
            "best": differing(_by_name(net, [member.best_weights for member in members]), best),
            "moments": _by_name(net, [member.moments for member in members]),
        },
    }


def read_members(model: Entries, net: Network) -> list[Member]:
    """Without the section "training", each member's optimiser and schedule start anew."""
    settings, training = list(map(_read_settings, model["settings"])), model.get("training") or {}
    named = {"last": model["weights"]["last"], "best": model["weights"]["last"] | model["weights"]["best"]}
    predicting = {epoch: _flat(net, weights) for epoch, weights in named.items()}
    trained = {
        epoch: _flat(net, weights | training[epoch]) if training.get(epoch) else predicting[epoch]
        for epoch, weights in named.items()
    }
    moments, members = _flat(net, training["moments"]) if training else None, []
    for k, member in enumerate(model["members"]):
        chosen, front = settings[member["settings"]], member["front"]
        if moments is None:
            state = {"rng": stream(0, TRAINING, member["index"]), "epochs_left": 0}
            further = {"moments": chosen.initial_moments(net.size), "position": chosen.first_position()}
        else:
            state = training["members"][k]
            further = {"moments": moments[k], **_read_state(state, net)}
        members.append(
            build(
                Member,
                member | state,
                f"{_MEMBER} {_STATE}",
                settings=chosen,
                split=build(Split, member, "train_rows=train valid_rows=valid"),
                history=list(map(tuple, member["history"].astype(float).tolist())),
                front=front and _read_front(front, net),
                weights=trained["last"][k],
                best_weights=trained["best"][k],
                with_linear_path={_EPOCHS[epoch]: predicting[epoch][k] for epoch in member["linear_term"]},
                **further,
            )
        )
    return members


def _write_settings(settings: Settings) -> Entries:
    parts = {name: getattr(settings, name) for name in _PARTS_OF_SETTINGS}
    return pick(settings, _SETTINGS) | {
        name: part and pick(part, _PARTS_OF_SETTINGS[name][1]) for name, part in parts.items()
    }


def _read_settings(entries: Entries) -> Settings:
    parts = {
        name: entries[name] and build(kind, entries[name], names)
        for name, (kind, names) in _PARTS_OF_SETTINGS.items()
    }
    return build(Settings, entries, _SETTINGS, **parts)


def _write_member(member: Member, net: Network) -> Entries:
    front = member.front
    return pick(member, _MEMBER) | {
        **pick(member.split, "train_rows=train valid_rows=valid"),
        "history": np.array(member.history, float),
        "linear_term": [epoch for epoch, best in _EPOCHS.items() if best in member.with_linear_path],
        "front": front
        and {
            "scores": front.scores,
            "kept": [
                pick(kept, "epoch scores") | {"weights": _by_name(net, kept.weights)} for kept in front.kept
            ],
        },
    }


def _read_front(front: Entries, net: Network) -> Front:
    kept = [
        build(Kept, epoch, "epoch scores", weights=_flat(net, epoch["weights"])) for epoch in front["kept"]
    ]
    return build(Front, front, "scores", kept=kept)


def _write_state(member: Member, net: Network) -> Entries:
    state, back = pick(member, _STATE) | {"schedule": pick(member.position, _POSITION)}, member.recovery
    if back:
        state["recovery"] = {
            "weights": _by_name(net, back.weights),
            "moments": _by_name(net, back.moments),
            "steps": back.steps,
        }
    return state


def _read_state(state: Entries, net: Network) -> Entries:
    fields: Entries = {"position": build(Position, state["schedule"], _POSITION)}
    if back := state.get("recovery"):
        fields["recovery"] = Recovery(
            _flat(net, back["weights"]), _flat(net, back["moments"]), int(back["steps"])
        )
    return fields


def differing(named: Entries, base: Entries) -> Entries:
    """The arrays that are not those of `base`."""
    return {
        name: array for name, array in named.items() if not np.array_equal(array, base[name], equal_nan=True)
    }


def _by_name(net: Network, flat: np.ndarray | list[np.ndarray]) -> Entries:
    """Views of flat vectors (..., size): the names of `coef()`, and those of what it leaves out."""
    flat = np.asarray(flat)
    averages = {f"e_{j}.average": table.of(flat)[..., -1, :] for j, table in enumerate(net.tables, 1)}
    return net.named(flat) | averages | {"loss_parameters": flat[..., net.loss_parameters]}


def _flat(net: Network, named: Entries) -> np.ndarray:
    leading, dtype = named["loss_parameters"].shape[:-1], named["loss_parameters"].dtype
    expected = _by_name(net, np.broadcast_to(0.0, (*leading, net.size)))
    if dtype.kind != "f" or {k: x.shape for k, x in expected.items()} != {
        k: x.shape for k, x in named.items()
    }:
        raise ValueError("its weights do not fit its network")
    flat = np.zeros((*leading, net.size), dtype)
    for name, view in _by_name(net, flat).items():
        view[...] = named[name]
    return flat
