"""The converter of format 1, which release 0.2.0 wrote. Nothing else knows that format.

Its document listed that release's objects with all their fields. Here they become `_Old` records, from which
the sections of format 2 are put together.
"""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from pycito.storage.decoding import Decoding
from pycito.storage.fields import Entries, pick

_TYPES = {
    "recipe's schedule": "schedule warm cosine",
    "conv": "layer conv",
    "max pool": "layer max_pool",
    "average pool": "layer avg_pool",
}
_LOSSES = {"loss custom": "function", "loss quantile": "quantile", "loss objectives": "objectives"}
_LEARNT = {"_cdf_names": "cdf_columns", "_portions": "weight_shares", "_start": "first_values"}
_NAMES = {"link_names": "outputs", "response_names": "responses", "sample_names": "columns"}
_NORM = ("weight", "bias", "running_mean", "running_var")


class _Old(SimpleNamespace):
    """An object of format 1, with the name of its class as `type_`."""

    def entries(self, *left_out: str) -> Entries:
        return {name: value for name, value in vars(self).items() if name not in ("type_", *left_out)}


class Converter(Decoding):
    """A reader of format 1. There every dict was a tagged value, and its tag had no "@"."""

    def tree(self) -> Entries:
        for encoded in self.document["objects"]:
            self.shared.append(self.value(encoded))
        root = self.value(self.document["root"])
        match root.type_:
            case "fit":  # in a pickle
                return {"model": _model(root)}
            case "saved model":
                return {"epoch": root.epoch, "model": _model(root.fit)}
            case "snapshot":
                pilot = {"folds": [_members(rivals, root.fit.net) for rivals in root.pilot.rivals]}
                return root.entries() | {
                    "model": _model(root.fit),
                    "pilot": pilot | pick(root.pilot, "reused"),
                }
        rows = {"data": _data(root.task), "rows": root.census.entries()}
        return root.entries() | pick(root.interval, "every=epochs seconds keep") | rows

    def from_dict(self, encoded: Entries) -> Any:
        ((tag, content),) = encoded.items()
        if tag == "records":
            return list(map(tuple, self.value(content).tolist()))
        if tag == "patched":
            base, positions, values = self.value(content)
            changed = base.astype(values.dtype)
            changed[positions] = values
            return changed
        return self.tagged("shared" if tag == "ref" else tag, content)

    def object(self, name: str, options: Entries) -> Any:
        name = _TYPES.get(name, name)
        return (
            super().object(name, options)
            if name in self.types or "store" in name
            else _Old(type_=name, **options)
        )


def _model(fit: _Old) -> Entries:
    net, scaling, options, tuning = fit.net, fit.scaling, fit.options, fit.tuning
    towers, layers = [_tower(tower) for tower in getattr(net, "towers", ())], _layers(net)
    kind = "dnn" if not towers else "mmn" if towers[0]["name"] else "cnn"
    if kind == "dnn":
        whole = {"embeddings": list(range(len(net.embeddings))), "first_column": 0, "n_columns": net.n_design}
        towers = [{"type": "table", "layers": []} | whole]
    elif kind == "cnn":
        layers, towers[0]["layers"] = towers[0]["layers"] + layers, []
    if tuning is not None:
        tuning = {"table": tuning}
        if "models" in fit.tuning:
            tuning["models"] = [list(map(_model, fits)) for fits in fit.tuning["models"]]
    groups = (options.network, options.rows, options.steps, options.run)
    terms = [{"type": "network", "towers": towers, "layers": layers}]
    return {
        "type": kind,
        "formula": _formula(fit.encoder),
        "family": _family(fit.family),
        "scaling": pick(scaling, "center spread constant=silent")
        | pick(scaling.waves, "basis_columns=columns basis_knots=knots")
        | pick(scaling.units, "output_shift=shift output_scale=scale target_shift target_scale"),
        "terms": [*terms, {"type": "linear"}] if net.has_linear_path else terms,
        "baseline": fit.baseline.entries(),
        "given_weights": fit.levels.given,
        **_members(fit.members, net),
        **({"data": _data(fit.data)} if fit.data.type_ == "task" else {"rows": fit.data.entries()}),
        "options": pick(options, "standardize ce=keeps_effects seed")
        | {name: value for group in groups for name, value in group.entries().items()},
        "tuning": tuning,
        "call": fit.call,
    }


def _layers(owner: _Old) -> list[Entries]:
    return [layer.entries() for layer in owner.layers]


def _tower(tower: _Old) -> Entries:
    entries = tower.entries() | {"type": tower.type_.split()[0], "layers": _layers(tower)}
    return entries | {"embeddings": entries.get("embedded")}


def _formula(encoder: _Old) -> Entries:
    inputs, outcome, catalogue = encoder._inputs, encoder._outcome, encoder._catalogue
    embeddings = zip(inputs.embeddings, inputs.embedded, strict=True)
    tables = catalogue and catalogue.entries()
    for side in ("predictors", "responses") if tables else ():
        tables[side] = {name: [[o.entry, o.column] for o in found] for name, found in tables[side].items()}
    return {
        **pick(encoder, "text=formula from_xy=_from_xy"),
        "predictors": _side(inputs),
        "explained": list(encoder.variables),
        "terms": [pick(term, "factors=pieces drop_first") for term in inputs.terms],
        "offsets": list(map(_factor, inputs.offsets)),
        "embeddings": [embedding.entries() | {"factor": _factor(factor)} for embedding, factor in embeddings],
        "towers": inputs.group_ends,
        "response": outcome and _side(outcome) | pick(outcome, "label names"),
        "arrays": [{"name": name} | array.entries() for name, array in encoder.arrays.items()],
        "tables": tables,
    }


def _side(owner: _Old) -> Entries:
    variables = [variable.entries() for variable in owner.side.variables.values()]
    factors = list(map(_factor, owner.pieces))
    return {"variables": variables, "factors": factors} | pick(owner.side.memory, "context learnt=states")


def _factor(piece: _Old) -> Entries:
    return piece.entries() | {"expression": _node(piece.node)}


def _node(node: _Old) -> str | Entries:
    if node.type_ in ("name", "literal"):
        return node.name if node.type_ == "name" else pick(node, "value text=label")
    names = {"sum": "signs", "operation": "operator=function", "call": "call=spelling keywords"}[node.type_]
    return pick(node, names) | {"args": list(map(_node, node.args))}


def _family(family: _Old) -> Entries:
    learnt = family.entries("name", "link_name", "link", "estimated", "aims", *_NAMES)
    objectives = [
        aim.entries() | {"loss_parameters": aim.raw, "family": _family(aim.family)}
        for aim in getattr(family, "aims", ())
    ]
    section = {
        "type": _LOSSES.get(family.type_, "built in"),
        "name": getattr(family, "name", "objectives"),
        "link": family.link_name,
        "link_floor": getattr(getattr(family, "link", None), "floor", None),
        **{entry: getattr(family, attribute) for attribute, entry in _NAMES.items()},
        "objectives": objectives,
        "learnt": {_LEARNT.get(name, name.removeprefix("_")): value for name, value in learnt.items()},
    }
    return section | ({"parameters": family.estimated} if hasattr(family, "estimated") else {})


def _data(task: _Old) -> Entries:
    sample, columns = task.sample, task.sample.columns
    section = {
        side: [{"name": name, "values": value.data} | value.entries() for name, value in values.items()]
        for side, values in (("predictors", columns.predictors), ("responses", columns.responses))
    }
    return section | {
        "index": columns.index,
        "arrays": [{"name": name} | source.entries() for name, source in columns.arrays.items()],
        "response": sample.response.entries(),
        **pick(sample, "weights blocks kept"),
        **pick(task, "targets=y loss_weights=weights offset"),
        "validation": task.validation and _data(task.validation),
    }


def _members(members: list[_Old], net: _Old) -> Entries:
    def stacked(arrays: Any) -> Entries:
        return dict(_by_name(net, np.asarray(arrays)))

    distinct, listed, states = {id(member.settings): member.settings for member in members}, [], []
    for member in members:
        front, back = member.front, member.recovery
        kept = (
            [epoch.entries() | {"weights": stacked(epoch.weights)} for epoch in front.kept] if front else []
        )
        listed.append(
            pick(member, "index status best_epoch baseloss earlier_rows level_rows checks hook_results")
            | pick(member.split, "train_rows=train valid_rows=valid")
            | {"settings": list(distinct).index(id(member.settings)), "history": np.array(member.history)}
            | {"linear_term": ["best" if best else "last" for best in member.completed]}
            | {"front": front and {"scores": front.scores, "kept": kept}}
        )
        recovery = back and {
            "weights": stacked(back.weights),
            "moments": stacked(back.moments),
            "steps": back.steps,
        }
        states.append(
            pick(member, "rng epochs_left part chunk steps batches first_loss best_loss stalled")
            | {"schedule": member.position.entries(), "recovery": recovery}
        )
    return {
        "settings": list(map(_settings, distinct.values())),
        "members": listed,
        "weights": {
            "last": stacked([member.completed.get(False, member.weights) for member in members]),
            "best": stacked([member.completed.get(True, member.best_weights) for member in members]),
        },
        "training": {
            "members": states,
            "last": stacked([member.weights for member in members]),
            "best": stacked([member.best_weights for member in members]),
            "moments": stacked([member.moments for member in members]),
        },
    }


def _settings(settings: _Old) -> Entries:
    monitors = {name: getattr(settings, name) for name in ("monitor", "schedule_monitor")}
    return settings.entries() | {
        "lr_scheduler": settings.schedule,
        "shrinkage": settings.shrinkage
        and pick(settings.shrinkage, "on_design on_basis=on_waves keeps_norm"),
        **{name: monitor and monitor.entries() for name, monitor in monitors.items()},
    }


def _by_name(net: _Old, flat: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Format 1 had flat vectors: embeddings, towers, joining layers, linear path, loss parameters."""
    position = 0

    def take(*shape: int) -> np.ndarray:
        nonlocal position
        return flat[..., position : (position := position + math.prod(shape))].reshape(
            *flat.shape[:-1], *shape
        )

    def dense(prefix: str, number: int, width: int, layers: list[_Old]) -> Generator[Any, None, int]:
        """All linear maps came first, then the slopes of PReLUs, then the batch norms."""
        numbers = number + np.cumsum(
            [0, *(2 + layer.normalization + (layer.dropout > 0) for layer in layers)]
        )
        for layer, k in zip(layers, numbers, strict=False):
            matrix, n_plain = take(layer.width, width + layer.bias), width - (net.n_waves if k == 1 else 0)
            yield f"{prefix}l_{k}.weight", matrix[..., :n_plain]
            if n_plain < width:
                yield "waves.weight", matrix[..., n_plain:width]
            if layer.bias:
                yield f"{prefix}l_{k}.bias", matrix[..., width]
            width = layer.width
        for layer, k in zip(layers, numbers, strict=False):
            if layer.activation == "prelu":
                yield f"{prefix}l_{k + 1 + layer.normalization}.weight", take(1)
        for layer, k in zip(layers, numbers, strict=False):
            for entry in _NORM if layer.normalization else ():
                yield f"{prefix}l_{k + 1}.{entry}", take(layer.width)
        return int(numbers[-1])

    for j, embedding in enumerate(net.embeddings, 1):
        yield f"e_{j}.weight", take(len(embedding.levels), embedding.dim)
        yield f"e_{j}.average", take(embedding.dim)
    towers, number = getattr(net, "towers", ()), 1
    joined = 0 if towers else sum(embedding.dim for embedding in net.embeddings) + net.n_design + net.n_waves
    for tower in towers:
        prefix, first = f"{tower.name}." if tower.name else "", 1
        if tower.type_ == "array tower":
            width, first = tower.body.n_features, 1 + tower.body.n_modules
            yield from (
                (prefix + name, view) for name, view in tower.body.named(take(tower.body.size)).items()
            )
        else:
            width = sum(net.embeddings[j].dim for j in tower.embedded) + tower.n_columns
        following = yield from dense(prefix, first, width, tower.layers)
        number, joined = (
            1 if tower.name else following,
            joined + (tower.layers[-1].width if tower.layers else width),
        )
    yield from dense("", number, joined, net.layers)
    if net.has_linear_path:
        yield "linear.weight", take(net.layers[-1].width, net.n_design)
    yield "loss_parameters", take(net.n_loss_parameters)
