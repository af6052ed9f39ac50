"""New rows whose numbers lie outside the training range: the warning, and the wider intervals."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pycito.errors import DataError, warn
from pycito.families import heads_of
from pycito.formula import Columns, Design
from pycito.inference.ranges import response_range
from pycito.nets.extents import FAR
from pycito.nets.predictor import Predictor

OUTSIDE = ("warn", "extend", "error")
_MOST_NAMED, _MOST_OF_ROOM = 10, 0.99


def report_far_values(predictor: Predictor, columns: Columns, refuses: bool) -> None:
    encoder, extents = predictor.encoder, predictor.scaling.extents
    is_checked = np.isfinite(extents.low) & (refuses | (extents.reach > 0))  # forecasts are no surprise
    found = []
    for name, variable in encoder.variables.items():
        used = [at for at in variable.columns if is_checked[at]]
        if variable.levels is not None or not used or not len(columns):
            continue
        is_plain = [encoder.column_names[at] for at in used] == [name]
        x = columns[name][:, None] if is_plain else encoder.design_columns(columns, used)
        ends = np.stack([np.fmin.reduce(x), np.fmax.reduce(x)])
        if (extents.distances(ends, used) > FAR).any():
            found.append(f"{name!r} in {(extents.distances(x, used) > FAR).any(1).sum():,}")
    if not found:
        return
    listed = ", ".join(found[:_MOST_NAMED]) + (", ..." if len(found) > _MOST_NAMED else "")
    complaint = (
        f"Values lie far outside the training range: {listed} of {len(columns):,} rows. Check their units."
    )
    if refuses:
        raise DataError(f'{complaint} To predict them all the same, pass outside="warn".')
    what = "level off there" if extents.levels_off else "extrapolate"
    warn(f'{complaint} Predictions {what}. To extrapolate without a warning, pass outside="extend".')


def widened_outside(predictor: Predictor, columns: Columns, table: pd.DataFrame) -> pd.DataFrame:
    """The further outside a row, the more its interval doubles and reaches to what a usual value gives.

    A trend in time may also go on, or turn back, by as much as it has changed over the same time before.
    """
    scaling, names = predictor.scaling, list(predictor.names("response"))
    if not scaling.extents.levels_off or table.empty:
        return table
    shares, (shifts, drifts) = np.zeros(len(columns)), np.zeros((2, len(names), len(columns)))
    for run, design in predictor.chunks(columns):
        distances = scaling.extents.distances(design.x).clip(max=FAR) / FAR
        if len(rows := np.flatnonzero(distances.any(1) & design.complete)):
            outside, distances, at = design.take(rows), distances[rows], run.start + rows
            x = outside.x
            usual = np.where(distances > 0, scaling.center, x)
            mirrored = np.where(scaling.extents.reach == 0, 2 * scaling.extents.held(x) - x, x)
            own, *others = (_means(predictor, replace(outside, x=each)) for each in (x, usual, mirrored))
            shares[at], shifts[:, at], drifts[:, at] = (
                distances.max(1),
                others[0] - own,
                np.abs(others[1] - own),
            )
    if not shares.any():
        return table
    # The intervals of a quantile loss go by the response's own name, and take the mean of its quantiles.
    shown = table["response"].to_numpy()[:: len(columns)]
    shift, drift = (
        np.concatenate([values[names.index(name)] if name in names else values.mean(0) for name in shown])
        for values in (shifts, drifts)
    )
    share, ends = np.tile(shares, len(shown)), table[["lower", "upper"]].to_numpy().T
    moves = (ends - table["estimate"].to_numpy() + [shift.clip(max=0), shift.clip(min=0)]) * share + [
        -drift,
        drift,
    ]
    room = _bounds(predictor, shown, len(columns)) - ends
    are_whole = (ends == ends.round()).all(0)  # counts stay so, and may reach their bounds
    moves, room = np.where(are_whole, moves.round(), moves), np.where(are_whole, room, _MOST_OF_ROOM * room)
    lower, upper = ends[0] + np.maximum(moves[0], room[0]), ends[1] + np.minimum(moves[1], room[1])
    return table.assign(lower=lower, upper=upper)


def _means(predictor: Predictor, design: Design) -> np.ndarray:
    """Shaped (response, row)."""
    return predictor.on_scale(predictor.eta(design), "response").mean(0).numpy().T


def _bounds(predictor: Predictor, shown: np.ndarray, n_rows: int) -> np.ndarray:
    ranges = {
        name: response_range(head.family)
        for head in heads_of(predictor.family)
        for name in predictor.names("response")[head.responses]
    }
    return np.array([ranges.get(name, (-np.inf, np.inf)) for name in shown]).repeat(n_rows, 0).T
