"""The sections "terms" and "scaling": what adds up to the model's output, and the units that it works in."""

from __future__ import annotations

from collections.abc import Sequence

from torch import nn

from pycito.errors import ArgumentError
from pycito.families import Units
from pycito.formula import Encoder
from pycito.nets.basis import BasisFeatures
from pycito.nets.extents import Extents
from pycito.nets.layers import Layer
from pycito.nets.network import Network
from pycito.nets.scaling import Scaling
from pycito.nets.towers import ArrayTower, TableTower, Tower
from pycito.nets.vision.backbone import Backbone, tensors_of
from pycito.storage.fields import Entries, build, pick
from pycito.storage.objects import option_names

_TOWERS: dict[str, tuple[type[Tower], str]] = {
    "table": (TableTower, "name embeddings=embedded first_column n_columns"),
    "array": (ArrayTower, "name array body center spread augmentation"),
}
_SCALING = "center spread constant=silent"
_UNITS = "output_shift=shift output_scale=scale target_shift target_scale"
_EXTENTS = "low high reach"
_BASIS = "basis_columns=columns basis_knots=knots basis_per_column=per_column"


def write_terms(net: Network) -> list[Entries]:
    towers = [
        {"type": name, **pick(tower, entries), "layers": _write_layers(tower.layers)}
        for tower in net.towers
        for name, (kind, entries) in _TOWERS.items()
        if isinstance(tower, kind)
    ]
    network = {"type": "network", "towers": towers, "layers": _write_layers(net.layers)}
    return [network, {"type": "linear"}] if net.linear_path else [network]


def read_terms(terms: list[Entries], encoder: Encoder, scaling: Scaling, n_loss_parameters: int) -> Network:
    by_type = {term["type"]: term for term in terms}
    if unknown := by_type.keys() - {"network", "linear"}:
        raise ValueError(f"it has a term of the type {unknown.pop()!r}")
    towers = []
    for tower in by_type["network"]["towers"]:
        kind, entries = _TOWERS[tower["type"]]
        towers.append(build(kind, tower, entries, layers=_read_layers(tower["layers"])))
    layers, n_design = _read_layers(by_type["network"]["layers"]), len(scaling.center)
    return Network(
        n_design,
        towers,
        layers,
        encoder.embeddings,
        n_loss_parameters,
        scaling.basis.size,
        "linear" in by_type,
    )


def _write_layers(layers: Sequence[Layer]) -> list[Entries]:
    return [pick(layer, option_names(Layer)) for layer in layers]


def _read_layers(layers: list[Entries]) -> list[Layer]:
    return [build(Layer, layer, option_names(Layer)) for layer in layers]


def write_scaling(scaling: Scaling) -> Entries:
    return (
        pick(scaling, _SCALING)
        | pick(scaling.basis, _BASIS)
        | pick(scaling.units, _UNITS)
        | pick(scaling.extents, _EXTENTS)
    )


def read_scaling(section: Entries) -> Scaling:
    basis, units = build(BasisFeatures, section, _BASIS), build(Units, section, _UNITS)
    extents = (
        build(Extents, section, _EXTENTS) if "reach" in section else Extents.unknown(len(section["center"]))
    )
    return build(Scaling, section, _SCALING, basis=basis, units=units, extents=extents)


def check_modules(net: Network) -> None:
    """Refuse a module passed to `load` that is unlike the one that the file has weights for."""
    for tower, _ in net.on_arrays:
        if isinstance(body := tower.body, Backbone) and callable(body.source):
            names = set(tensors_of(body.source)) if isinstance(body.source, nn.Module) else set()
            if differing := sorted(set(body.weights) ^ names)[:3]:
                raise ArgumentError(
                    f"architecture must be a {body.label} like the one given to transfer(), but this one "
                    f"differs in {differing}. Its weights do not matter: they come from the file."
                )
