"""The losses so far as a small SVG, whose cost and size do not grow with the members or the epochs."""

import math
from collections.abc import Sequence
from html import escape

import numpy as np

from pycito.report.panels import color
from pycito.report.tables import shorten
from pycito.training.member import DIVERGED, Member
from pycito.training.progress import MembersInTraining

WIDTH, HEIGHT = 600, 240
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, WIDTH - 20, 30, HEIGHT - 40
_INK = "#858585"  # legible on light and on dark themes
_CURVES = ("training", "validation")
_MOST_MEMBERS, _MOST_POINTS = 30, 120


def curve_svg(scene: MembersInTraining) -> str:
    """The members' median, a band around it, and the baseline. Other threads may go on training meanwhile."""
    started = [member for member in scene.members if member.history and member.status != DIVERGED]
    drawn = started[:: math.ceil(len(started) / _MOST_MEMBERS) or 1]
    epochs, bands = _bands(drawn) if drawn else (np.zeros(0), np.zeros((0, 3, 0)))
    # L-BFGS stops long before its limit, so its axis grows with it.
    shown = drawn or scene.members[:1]
    planned = (len(m.history) + (m.epochs_left if m.settings.optimizer else 0) for m in shown)
    axes = _Axes(max(2, *planned), np.append(bands[:, 1], scene.baseloss))

    parts, legend = [axes.grid()], _LEFT
    for k, (low, middle, high) in enumerate(bands):
        if (known := np.isfinite(middle)).any():
            x = epochs[known]
            outline = axes.points(np.r_[x, x[::-1]], np.r_[low[known], high[known][::-1]])
            parts += [f'<polygon points="{outline}" fill="{color(k, 0.2)}"/>'] if len(drawn) > 1 else []
            line = f'stroke="{color(k)}" stroke-width="{2 if len(x) > 1 else 6}" stroke-linecap="round"'
            parts += [_line(axes.points(np.r_[x[0], x], middle[known][np.r_[0, : len(x)]]), line)]
            parts += [_text(legend, 16, f"{_CURVES[k]} {middle[known][-1]:.4g}", "start", color(k))]
            legend += 150
    if math.isfinite(scene.baseloss):
        ends = axes.points(np.array([1, axes.epochs]), np.full(2, scene.baseloss))
        parts += [_line(ends, f'stroke="{_INK}" stroke-width="1.5" stroke-dasharray="6 4"')]
        parts += [_text(_RIGHT, 16, f"- - baseline {scene.baseloss:.4g}", "end")]
    note = f"{shorten(scene.loss, 28)} by epoch"
    if len(drawn) > 1:
        some = f"{len(drawn)} of " if len(drawn) < len(scene.members) else ""
        note += f"; median of {some}{len(scene.members):,} {scene.noun}, with the middle 80%"
    parts += [_text(_LEFT, HEIGHT - 6, note, "start")]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}" '
        f'height="{HEIGHT}" font-family="sans-serif" font-size="12" style="max-width: 100%">'
        f"{''.join(parts)}</svg>"
    )


def _bands(members: Sequence[Member]) -> tuple[np.ndarray, np.ndarray]:
    """Some epochs, and their losses shaped (curve, low or middle or high, epoch)."""
    lengths = [len(member.history) for member in members]
    longest = max(lengths)
    positions = np.r_[0 : longest - 1 : math.ceil(longest / _MOST_POINTS), longest - 1]
    losses = np.full((len(members), len(_CURVES), len(positions)), np.nan)
    for curves, member, length in zip(losses, members, lengths, strict=True):
        # One that stopped keeps its last loss, so the median does not jump.
        reached = positions[positions < length] if member.epochs_left else positions.clip(max=length - 1)
        curves[:, : len(reached)] = np.array([member.history[at][:2] for at in reached.tolist()]).T
    losses[np.isinf(losses)] = np.nan
    losses.sort(0)  # NaN goes last; nanquantile would take a hundred times as long
    top = (np.isfinite(losses).sum(0) - 1).clip(0)
    ranks = np.multiply.outer([0.1, 0.5, 0.9], top)
    below, above = (np.take_along_axis(losses, side(ranks).astype(int), 0) for side in (np.floor, np.ceil))
    return positions + 1, (below + (above - below) * (ranks % 1)).swapaxes(0, 1)


class _Axes:
    """The map from epochs and losses to pixels. It is logarithmic in losses that span over a decade."""

    def __init__(self, epochs: int, losses: np.ndarray) -> None:
        losses = losses[np.isfinite(losses)]
        low, high = (losses.min(), losses.max()) if len(losses) else (0.0, 1.0)
        self.epochs, self._logarithmic = epochs, low > 0 and high > 10 * low
        low, high = np.log10([low, high]) if self._logarithmic else (low, high)
        margin = 0.06 * (high - low if high - low > 1e-6 * abs(high) else abs(high) or 1)
        self._low, self._high = low - margin, high + margin

    def _x(self, epochs: np.ndarray) -> np.ndarray:
        return np.interp(epochs, [1, self.epochs], [_LEFT, _RIGHT])

    def _y(self, losses: np.ndarray) -> np.ndarray:
        values = np.log10(losses.clip(np.finfo(float).tiny)) if self._logarithmic else losses
        return np.interp(values, [self._low, self._high], [_BOTTOM, _TOP])

    def points(self, epochs: np.ndarray, losses: np.ndarray) -> str:
        pairs = zip(self._x(epochs).tolist(), self._y(losses).tolist(), strict=True)
        return " ".join(f"{x:.1f},{y:.1f}" for x, y in pairs)

    def grid(self) -> str:
        losses = _round_numbers(self._low, self._high, 1 if self._logarithmic else 0)
        if self._logarithmic:
            losses = 10**losses
            if len(losses) < 3:
                between = np.outer(10 ** np.arange(np.floor(self._low), self._high), [1, 2, 5]).ravel()
                losses = between[(between >= 10**self._low) & (between <= 10**self._high)]
        epochs, parts = _round_numbers(1, self.epochs, 1), []
        for loss, y in zip(losses, self._y(losses), strict=True):
            parts.append(_line(f"{_LEFT},{y:.1f} {_RIGHT},{y:.1f}", f'stroke="{_INK}" opacity="0.25"'))
            parts.append(_text(_LEFT - 6, y + 4, f"{loss:g}", "end"))
        for epoch, x in zip(epochs, self._x(epochs), strict=True):
            parts.append(_text(x, _BOTTOM + 16, f"{epoch:,.0f}", "middle"))
        return "".join(parts)


def _round_numbers(low: float, high: float, smallest_step: float) -> np.ndarray:
    rough = max((high - low) / 6, smallest_step)
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    return np.arange(math.ceil(low / step), math.floor(high / step) + 1) * step


def _line(points: str, style: str) -> str:
    return f'<polyline points="{points}" fill="none" stroke-linejoin="round" {style}/>'


def _text(x: float, y: float, text: str, anchor: str, fill: str = _INK) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{fill}">{escape(text)}</text>'
