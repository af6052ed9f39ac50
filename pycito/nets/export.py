"""Fitted members as one module of plain torch layers, which runs without pycito."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx, nn

from pycito.nets.blocks import Block
from pycito.nets.network import side_by_side
from pycito.nets.predictor import Predictor
from pycito.nets.sequential import Sequential
from pycito.nets.towers import ArrayTower, TableTower

Value = Any  # stands for a tensor, and records what is done to it


def as_module(predictor: Predictor) -> nn.Module:
    """From `x`, `codes`, `offset` and the arrays, as far as the model has them, to the link scale."""
    with torch.inference_mode(False):
        return _Export(predictor).module()


class _Stack(fx.Proxy):
    """Stands for outputs shaped (member, row, output), of which families ask the length and the dtype."""

    dtype = torch.float64
    tracer: _StackTracer

    def __len__(self) -> int:
        return self.tracer.members


class _StackTracer(fx.proxy.GraphAppendingTracer):
    """Records what a family does to a `_Stack`. `as_buffer` keeps the tensors that it brings in."""

    def __init__(self, graph: fx.Graph, members: int, as_buffer: Callable[[Tensor], Value]) -> None:
        super().__init__(graph)
        self.members, self._as_buffer = members, as_buffer

    def proxy(self, node: fx.Node) -> _Stack:
        return _Stack(node, self)

    def create_arg(self, a: Any) -> Any:
        return self._as_buffer(a).node if isinstance(a, Tensor) else super().create_arg(a)


class _Export:
    """Records the forward pass as a graph, so that the module needs no class of ours."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self._net = predictor, predictor.net
        self._graph = fx.Graph()
        self._tracer = fx.proxy.GraphAppendingTracer(self._graph)
        self._parts: dict[str, Any] = {}
        self._fixed_features: dict[int, Value] = {}

    def module(self) -> nn.Module:
        predictor, net, units = self._predictor, self._net, self._predictor.scaling.units
        x = self._argument("x") if net.on_tables else None
        codes = self._argument("codes") if net.embeddings else None
        offset = self._argument("offset") if predictor.encoder._inputs.offsets else None
        arrays = [self._argument(f"array_{k}") for k in range(len(predictor.encoder.arrays))]

        # Scaling is in float64, which keeps the digits of timestamps and coordinates.
        inputs = None if x is None else self._inputs(x)
        levels = [
            torch.where(codes[:, j] == -1, table.rows - 1, codes[:, j])  # type: ignore[index]
            for j, table in enumerate(net.tables)
        ]
        outputs = [
            self._member(f"member_{k}", weights, inputs, levels, arrays)
            for k, weights in enumerate(predictor.weights)
        ]
        scale, shift = self._buffer("output_scale", units.scale), self._buffer("output_shift", units.shift)
        eta = torch.stack(outputs) * scale + shift
        if offset is not None:
            eta = eta + offset.reshape(-1, 1) * self._buffer("offset_mask", predictor.family.offset_mask)
        self._graph.output(self._pooled(eta).node)
        return fx.GraphModule(self._parts, self._graph, "Net").eval()

    def _pooled(self, eta: Value) -> Value:
        """The output whose inverse link is the members' mean response, shaped (row, output)."""
        predictor, family = self._predictor, self._predictor.family
        tracer = _StackTracer(
            self._graph, len(predictor), lambda t: self._buffer(f"constant_{len(self._parts)}", t.numpy())
        )
        stack: Value = tracer.proxy(eta.node)
        return family.link_scale(family.pool(stack, predictor.parameters))[0]

    def _inputs(self, x: Value) -> Value:
        scaling, basis = self._predictor.scaling, self._predictor.scaling.basis
        if scaling.extents.levels_off:
            x = torch.clamp(x, *map(self._buffer, ("lowest", "highest"), scaling.extents.limits))
        inputs = (x - self._buffer("center", scaling.center)) / self._buffer("spread", scaling.spread)
        if basis.size:
            distances = x[:, self._buffer("expanded", basis.columns), None] - self._buffer(
                "knots", basis.knots
            )
            ranks = (distances * self._buffer("steepness", basis._steepness)).tanh().mean(-1, keepdim=True)
            legendre = [ranks * 0 + 1, ranks]
            for k in range(1, len(basis.polynomials) - 1):
                legendre.append(((2 * k + 1) * ranks * legendre[k] - k * legendre[k - 1]) / (k + 1))
            features = torch.cat(legendre, -1) @ self._buffer("series", basis.polynomials)
            inputs = torch.cat([inputs, features.flatten(1)], 1)
        return self._like_weights(inputs)

    def _member(self, name: str, weights: Tensor, inputs: Value, levels: list, arrays: list) -> Value:
        net = self._net
        vectors = [
            self._layer(f"{name}.e_{j + 1}", _embedding(table.of(weights), embedding.train))(levels[j])
            for j, (table, embedding) in enumerate(zip(net.tables, net.embeddings, strict=True))
        ]
        joined = []
        for k, (tower, columns, cells, dense, _) in enumerate(net.placed):
            if isinstance(tower, TableTower):
                embedded = side_by_side([*(vectors[j] for j in tower.embedded), inputs[:, columns]])
            else:
                assert isinstance(tower, ArrayTower)
                embedded = self._features(f"{name}.body_{k}", tower, weights[cells], arrays[tower.array])
            layers = self._layer(f"{name}.tower_{k}", _sequence(dense, weights)) if tower.layers else None
            joined.append(layers(embedded) if layers else embedded)
        output = self._layer(f"{name}.layers", _sequence(net.dense, weights))(side_by_side(joined))
        if net.linear_path:
            path = self._layer(f"{name}.linear_path", _linear(net.linear_path, weights))
            output = output + path(inputs[:, : net.n_design])
        return output

    def _features(self, name: str, tower: ArrayTower, weights: Tensor, array: Value) -> Value:
        """A body in which nothing trains is the same for all members, and runs once."""
        if id(tower) in self._fixed_features:
            return self._fixed_features[id(tower)]
        shape = (-1, *[1] * (len(tower.body.input_shape) - 1))
        center, spread = (
            self._buffer(f"{name}_{label}", values.reshape(shape).astype(np.float32))
            for label, values in (("center", tower.center), ("spread", tower.spread))
        )
        body = self._layer(name, _without_our_class(tower.body.as_module(weights.float())))
        features = self._like_weights(body((array.type_as(center) - center) / spread))
        if tower.body.fixed:
            self._fixed_features[id(tower)] = features
        return features

    def _like_weights(self, value: Value) -> Value:
        """Also after `net.float()` or `net.double()`."""
        return value.type_as(self._buffer("precision", self._predictor.weights.new_zeros(()).numpy()))

    def _argument(self, name: str) -> Value:
        return self._tracer.create_proxy("placeholder", name, (), {})

    def _buffer(self, name: str, values: np.ndarray) -> Value:
        self._parts[name] = torch.from_numpy(np.array(values))
        return self._tracer.create_proxy("get_attr", name, (), {})

    def _layer(self, name: str, layer: nn.Module) -> Callable[[Value], Value]:
        self._parts[name] = layer
        return lambda value: self._tracer.create_proxy("call_module", name, (value,), {})


def _copied(values: Tensor) -> nn.Parameter:
    return nn.Parameter(values.clone(memory_format=torch.contiguous_format))


def _embedding(table: Tensor, train: bool) -> nn.Module:
    return nn.Embedding.from_pretrained(table.clone(), freeze=not train)


def _linear(block: Block, weights: Tensor) -> nn.Module:
    """Made on the meta device, where it draws no random weights, and not empty, of which torch warns."""
    layer = nn.Linear(1, block.rows, block.bias, device="meta")
    layer.in_features, layer.weight = block.columns, _copied(block.weight_of(weights))
    if block.bias:
        layer.bias = _copied(block.bias_of(weights))
    return layer


def _sequence(dense: Sequential, weights: Tensor) -> nn.Module:
    exported = []
    for linear, modules in zip(dense.maps, dense.modules, strict=True):
        exported.append(_linear(linear, weights))
        for module, block in modules:
            exported.append(module.to_torch(linear.rows).to(weights.dtype))
            entries = dict(zip(module.entries, block.of(weights), strict=True))
            exported[-1].load_state_dict(entries, strict=False)
    return nn.Sequential(*exported)


def _without_our_class(body: nn.Module) -> nn.Module:
    """A backbone comes in a wrapper of ours. Its forward pass is recorded, and the backbone left whole."""

    class Outermost(fx.Tracer):
        """A tracer that enters no submodule. It is local, as a pickle would else refer to it."""

        def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
            return True

    if isinstance(body, nn.Sequential):
        return body
    graph = Outermost().trace(body)
    for node in graph.nodes:
        node.type = None  # annotations that are text would keep the module from being pickled
    return fx.GraphModule(body, graph, "Backbone")
