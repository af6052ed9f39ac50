"""Lets pickle open the summaries and effects of release 0.2.0, which held that release's inner classes.

Their tables are plain data. Of the classes, which served only the row-wise `values`, stand-ins are enough.
"""

import importlib
import sys
from types import ModuleType
from typing import Any, NoReturn

from pycito.errors import ArgumentError

_GONE = {
    "explain.effects": "EffectQuery",
    "explain.subject": "Subject",
    "explain.uncertainty": "Uncertainty",
    "explain.variables": "Input",
    "families.heads": "Aim",
    "families.joint": "Joint",
    "formula.entries": "ArrayInput Catalogue Origin",
    "formula.evaluate": "Memory",
    "formula.inputs": "Inputs",
    "formula.layout": "Piece",
    "formula.learning": "Side",
    "formula.nodes": "Call Literal Name Operation Sum",
    "formula.outcome": "Outcome",
    "formula.values": "Value",
    "nets.dense": "DenseNet",
    "nets.fused": "FusedNet Placed",
    "nets.layers": "Block Trunk",
    "nets.waves": "Waves",
}


class StandIn:
    """An object of a class that no longer exists."""

    def __new__(cls, *fields: Any) -> "StandIn":
        return super().__new__(cls)

    def by_row(self) -> NoReturn:
        raise ArgumentError(
            "These effects were pickled by pycito 0.2.0 before their values were computed. "
            "Call conditional_effects() on the model again."
        )


def add_stand_ins() -> None:
    for path, names in _GONE.items():
        try:
            module = importlib.import_module(f"pycito.{path}")
        except ModuleNotFoundError:
            module = sys.modules[f"pycito.{path}"] = ModuleType(f"pycito.{path}")
        vars(module).update(dict.fromkeys(names.split(), StandIn))
