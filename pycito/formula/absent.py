"""Gives factor levels without training rows the average effect in a network's first layer.

A term's weights form an array with one axis per piece. An absent level's slice is set to the average of
the others. A reference level has no slice, so the average is taken out of the other levels and added to
the columns that remain when the factor is removed from the term: the bias, or a marginal term.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pycito.formula.layout import Term, TermFactor

_Coding = dict[int, bool]  # piece -> whether its reference level has no slice; in the order of the axes


def _coding(term: Term) -> _Coding:
    return dict(zip(reversed(term.pieces), reversed(term.drop_first), strict=True))


def _without(coding: _Coding, piece: int) -> _Coding:
    return {other: dropped for other, dropped in coding.items() if other != piece}


def _weights_of(term: Term, weight: np.ndarray) -> np.ndarray:
    """A view shaped (*pieces, out)."""
    return weight.T[term.start : term.stop].reshape(*reversed(term.widths), len(weight))


@dataclass(frozen=True)
class _Route:
    """A way to add an array over some pieces to the weights of `host`, or to the bias."""

    host: Term | None
    changes: tuple[tuple[int, _Route | None], ...] = ()  # an axis that gains or passes on its reference slice
    new_axes: tuple[int, ...] = ()

    def add(self, amount: np.ndarray, weight: np.ndarray, bias: np.ndarray | None) -> None:
        if self.host is None:
            bias += amount
            return
        for axis, onward in self.changes:
            if onward is None:
                amount = np.insert(amount, 0, 0, axis)
            else:
                reference, others = np.split(amount, [1], axis)
                onward.add(reference.squeeze(axis), weight, bias)
                amount = others - reference
        _weights_of(self.host, weight)[...] += np.expand_dims(amount, self.new_axes)


class AbsentLevels:
    """A plan, made once per design, of which weights to change when a factor's level is absent."""

    def __init__(self, pieces: Sequence[TermFactor], terms: Sequence[Term], has_bias: bool) -> None:
        self._has_bias = has_bias
        self._hosts: dict[frozenset[int], list[Term]] = {}
        for term in terms:
            # The dummies of a factor that keeps all its levels sum to one, so such a term can do without it.
            spare = [at for at, drop in _coding(term).items() if pieces[at].coding == "dummy" and not drop]
            for mask in range(2 ** len(spare)):
                left_out = {at for bit, at in enumerate(spare) if mask >> bit & 1}
                self._hosts.setdefault(frozenset(term.pieces) - left_out, []).append(term)
        self._uses: dict[int, list[tuple[Term, int, bool, _Route | None]]] = {
            at: [] for at, piece in enumerate(pieces) if piece.coding == "dummy"
        }
        for term in terms:
            coding = _coding(term)
            for axis, (at, dropped) in enumerate(coding.items()):
                if at in self._uses:
                    route = self._route(_without(coding, at)) if dropped else None
                    self._uses[at].append((term, axis, dropped, route))

    def _route(self, coding: _Coding) -> _Route | None:
        """None if the design has no columns that could take the amount."""
        if not coding and self._has_bias:
            return _Route(None)
        for host in self._hosts.get(frozenset(coding), ()):
            target, current = _coding(host), dict(coding)
            changes: list[tuple[int, _Route | None]] = []
            for axis, at in enumerate(coding):
                if current[at] == target[at]:
                    continue
                onward = self._route(_without(current, at)) if target[at] else None
                if target[at] and onward is None:
                    break
                changes.append((axis, onward))
                current[at] = target[at]
            else:
                new_axes = tuple(axis for axis, at in enumerate(target) if at not in coding)
                return _Route(host, tuple(changes), new_axes)
        return None

    def average(
        self, weight: np.ndarray, bias: np.ndarray | None, shares: Sequence[np.ndarray | None]
    ) -> None:
        for uses, given in zip(self._uses.values(), shares, strict=True):
            if given is None or np.all(given) or not np.any(given):
                continue
            share = np.asarray(given) / np.sum(given)
            for term, axis, dropped, route in uses:
                slices = np.moveaxis(_weights_of(term, weight), axis, -1)
                mean = slices @ share[dropped:]
                slices[..., share[dropped:] == 0] = mean[..., None]
                if route is not None and share[0] == 0:
                    slices -= mean[..., None]
                    route.add(mean, weight, bias)
