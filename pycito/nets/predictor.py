"""Fitted members as a function from a design to the link and the response scale."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
import torch
from torch import Tensor

from pycito.families import Family, Parameters
from pycito.formula import Columns, Design, Encoder
from pycito.memory import CACHE_CELLS, RUN_CELLS, runs
from pycito.nets.network import ArrayOutputs, Network
from pycito.nets.scaling import Scaling
from pycito.threads import on_all_cores


@dataclass(frozen=True, eq=False)
class Predictor:
    """Some members' weights, ready to predict. It runs on the CPU, wherever the members were trained."""

    encoder: Encoder
    scaling: Scaling
    net: Network
    family: Family
    weights: Tensor  # (member, size), for standardised inputs and outputs
    parameters: Parameters  # in the user's units

    @classmethod
    def of(
        cls, encoder: Encoder, scaling: Scaling, net: Network, family: Family, flat: np.ndarray
    ) -> Predictor:
        with torch.inference_mode(False):
            weights = torch.from_numpy(flat)
            parameters = family.parameters(weights[:, net.loss_parameters].double(), scaling.units)
        return cls(encoder, scaling, net, family, weights, parameters)

    def __len__(self) -> int:
        return len(self.weights)

    def select(self, members: slice) -> Predictor:
        parameters = {name: value[members] for name, value in self.parameters.items()}
        return replace(self, weights=self.weights[members], parameters=parameters)

    def chunks(self, columns: Columns, outputs: int | None = None) -> Iterator[tuple[slice, Design]]:
        """The design, in runs of rows that keep memory bounded for any number of rows and members."""
        widest = max(outputs or self.net.n_outputs, self.net.array_units)
        step = RUN_CELLS // max(self.net.n_inputs, len(self) * widest)
        for rows in runs(len(columns), step):
            yield rows, self.encoder.design(columns.take(rows) if len(columns) > step else columns)

    def _tiles(self, n_rows: int) -> list[tuple[slice, slice]]:
        """Rows and members to evaluate at once, so that a layer's activations stay in the cache."""
        widest = self.net.widest
        step = min(max(n_rows, 1), max(256, CACHE_CELLS // widest))
        return list(product(runs(n_rows, step), runs(len(self), CACHE_CELLS // (widest * step))))

    def inputs(self, x: np.ndarray) -> Tensor:
        """Design columns as the network takes them."""
        return torch.from_numpy(self.scaling.inputs(x)).to(self.weights.dtype)

    def array_outputs(self, design: Design) -> ArrayOutputs:
        """Bodies run in float32, also for members in float64."""
        outputs = self.net.array_outputs(self.weights.float(), design.arrays) if design.arrays else ()
        return [output.to(self.weights.dtype) for output in outputs]

    def to_link(self, output: Tensor, offset: np.ndarray | None) -> Tensor:
        """`eta` in the user's units and in float64, from the network's output."""
        units = self.scaling.units
        shift = units.shift if offset is None else units.shift + np.outer(offset, self.family.offset_mask)
        return torch.addcmul(torch.from_numpy(shift), output, torch.from_numpy(units.scale))

    def eta(self, design: Design, inputs: Tensor | None = None) -> Tensor:
        """Shaped (member, row, output). `inputs` are those of `design`, if the caller has them already."""
        x = self.inputs(design.x) if inputs is None else inputs
        return self.to_link(self._tiled(self.net.output, x, design, self.net.n_outputs), design.offset)

    def features(self, design: Design, depth: int) -> Tensor:
        """What the first `depth` of `net.layers` give, shaped (member, row, unit)."""
        function = partial(self.net.features, depth=depth)
        return self._tiled(function, self.inputs(design.x), design, self.net.dense.widths[depth])

    def on_scale(self, eta: Tensor, scale: str) -> Tensor:
        """`eta` as the "link" or the "response" scale shows it."""
        return self.family.link_scale(eta) if scale == "link" else self.family.mean(eta, self.parameters)

    def names(self, scale: str) -> tuple[str, ...]:
        return self.family.link_names if scale == "link" else self.family.response_names

    def _tiled(self, function: Callable[..., Tensor], x: Tensor, design: Design, width: int) -> Tensor:
        codes = torch.from_numpy(np.ascontiguousarray(design.codes))
        result = self.weights.new_empty(len(self), len(x), width)
        array_outputs = self.array_outputs(design)

        def evaluate(tile: tuple[slice, slice]) -> None:
            rows, members = tile
            with torch.inference_mode():
                weights = self.weights[members]
                embedded = self.net.embedded(weights, x[rows], codes[rows])
                of_arrays = [output[members, rows] for output in array_outputs]
                result[members, rows] = function(weights, embedded, of_arrays)

        on_all_cores(evaluate, self._tiles(len(x)))
        return result
