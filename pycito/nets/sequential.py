"""Dense layers in sequence, with their places in a member's flat vector."""

from collections.abc import Iterator, Sequence

import numpy as np
from torch import Tensor

from pycito.nets.blocks import Allocator, Array, Block
from pycito.nets.layers import Layer, Module


class Sequential:
    """Dense layers, one after another.

    Attributes
    ----------
    widths
        The number of inputs, and then each layer's number of units.
    maps
        Each layer's linear map.
    modules
        Each layer's modules, with the block of their weights: a row per entry.
    """

    def __init__(self, n_inputs: int, layers: Sequence[Layer], allocator: Allocator) -> None:
        self.layers = tuple(layers)
        self.widths = [n_inputs, *(layer.width for layer in layers)]
        self.maps = [
            allocator.place(layer.width, n, layer.bias) for layer, n in zip(layers, self.widths, strict=False)
        ]
        self.modules = [
            [
                (module, allocator.place(len(module.entries), layer.width if module.per_unit else 1))
                for module in layer.modules
            ]
            for layer in layers
        ]

    def _entries(self, flat: Array) -> Iterator[tuple[Module, str, Array]]:
        for modules in self.modules:
            for module, block in modules:
                for row, name in enumerate(module.entries):
                    yield module, name, block.of(flat)[..., row, :]

    def initialize(self, flat: np.ndarray, rng: np.random.Generator) -> None:
        """Draw from the distributions that torch.nn uses."""
        for block in self.maps:
            bound = max(block.columns, 1) ** -0.5
            flat[block.cells] = rng.uniform(-bound, bound, block.size)
        for module, name, view in self._entries(flat):
            view[...] = module.entries[name]

    def spare(self, decayed: np.ndarray, only_maps: bool) -> None:
        """Set to 0 what weight decay must not touch."""
        for module, name, view in self._entries(decayed):
            if only_maps or name in module.statistics:
                view[...] = 0

    def named(self, flat: Array, number: int = 1) -> dict[str, Array]:
        """Views under cito's names, which count every module from `number` on."""
        views = {}
        for linear, modules in zip(self.maps, self.modules, strict=True):
            views[f"l_{number}.weight"] = linear.weight_of(flat)
            if linear.bias:
                views[f"l_{number}.bias"] = linear.bias_of(flat)
            for k, (module, block) in enumerate(modules, number + 1):
                for row, name in enumerate(module.entries):
                    views[f"l_{k}.{name}"] = block.of(flat)[..., row, :]
            number += 1 + len(modules)
        return views

    def run(self, weights: Tensor, x: Tensor, depth: int | None = None, mapped: bool = False) -> Tensor:
        """The first `depth` layers on (member, ..., row, input), as in prediction. Differentiable.

        With `mapped`, `x` has been through the first linear map already.
        """
        for k, modules in enumerate(self.modules[:depth]):
            x = x if mapped and not k else self.maps[k].apply(weights, x)
            for module, block in modules:
                x = module.predict(x, *_split_entries(block, weights))
        return x


def _split_entries(block: Block, weights: Tensor) -> Sequence[Tensor]:
    return block.of(weights).split(1, -2) if block.rows else ()
