"""New rows whose numbers lie outside the training range: the warning, and the wider intervals."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pycito.errors import DataError, warn
from pycito.families import heads_of
from pycito.formula import Columns
from pycito.inference.ranges import response_range
from pycito.nets.extents import FAR
from pycito.nets.predictor import Predictor

OUTSIDE = ("warn", "extend", "error")
_MOST_NAMED = 10


def report_far_values(predictor: Predictor, columns: Columns, refuses: bool) -> None:
    encoder, extents = predictor.encoder, predictor.scaling.extents
    is_checked = np.isfinite(extents.low) & (refuses | (extents.reach > 0))  # forecasts are no surprise
    counts = dict.fromkeys((name for name, v in encoder.variables.items() if v.levels is None), 0)
    for _, design in predictor.chunks(columns) if is_checked.any() else ():
        is_far = (extents.distances(design.x) > FAR) & is_checked
        for name in counts if is_far.any() else ():
            counts[name] += int(is_far[:, encoder.variables[name].columns].any(1).sum())
    if not (found := [f"{name!r} in {count:,}" for name, count in counts.items() if count]):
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
    """The further outside a row, the more its interval doubles and reaches to what a usual value gives."""
    scaling, names = predictor.scaling, list(predictor.names("response"))
    if not scaling.extents.levels_off or table.empty:
        return table
    shares, shifts = np.zeros(len(columns)), np.zeros((len(names), len(columns)))
    for run, design in predictor.chunks(columns):
        distances = scaling.extents.distances(design.x).clip(max=FAR) / FAR
        if len(rows := np.flatnonzero(distances.any(1) & design.complete)):
            outside, distances = design.take(rows), distances[rows]
            usual = replace(outside, x=np.where(distances > 0, scaling.center, outside.x))
            means = [
                predictor.on_scale(predictor.eta(d), "response").mean(0).numpy() for d in (outside, usual)
            ]
            shares[run.start + rows], shifts[:, run.start + rows] = distances.max(1), (means[1] - means[0]).T
    if not shares.any():
        return table
    # The intervals of a quantile loss go by the response's own name, and take the shift of its quantiles.
    by_name = dict(zip(names, shifts, strict=True))
    shown = table["response"].to_numpy()[:: len(columns)]
    shift = np.concatenate([by_name.get(name, shifts.mean(0)) for name in shown])
    share, ends = np.tile(shares, len(shown)), table[["lower", "upper"]].to_numpy().T
    moves = (ends - table["estimate"].to_numpy() + [shift.clip(max=0), shift.clip(min=0)]) * share
    moves = np.where((ends == ends.round()).all(0), moves.round(), moves)  # counts stay whole
    low, high = _bounds(predictor, shown, len(columns))
    return table.assign(lower=(ends[0] + moves[0]).clip(low), upper=(ends[1] + moves[1]).clip(max=high))


def _bounds(predictor: Predictor, shown: np.ndarray, n_rows: int) -> np.ndarray:
    ranges = {
        name: response_range(head.family)
        for head in heads_of(predictor.family)
        for name in predictor.names("response")[head.responses]
    }
    return np.array([ranges.get(name, (-np.inf, np.inf)) for name in shown]).repeat(n_rows, 0).T
