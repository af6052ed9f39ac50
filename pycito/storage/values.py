"""The values of Python, NumPy, pandas and torch that a file can hold, each as a list of simpler ones."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import torch

_DTYPE_NAME = re.compile(r"\w+(\[[\w ,\[\]-]*\])?")  # no time zone, which pandas may take for a path


class Form(NamedTuple):
    """A type, how to take one of its values apart, and how to build it again."""

    kind: Any
    parts: Callable[[Any], list]
    build: Callable[..., Any]


def _zone(time: Any) -> str | float | None:
    """A name from the time zone database, or else the offset in seconds."""
    if time.tzinfo is None:
        return None
    name = getattr(time.tzinfo, "key", None) or getattr(time.tzinfo, "zone", None)
    return name or (time.utcoffset() or dt.timedelta()).total_seconds()


def _tzinfo(zone: str | float | None) -> dt.tzinfo | None:
    if zone is None:
        return None
    return ZoneInfo(zone) if isinstance(zone, str) else dt.timezone(dt.timedelta(seconds=zone))


def _in_zone(utc: Any, zone: str | float | None) -> Any:
    return utc if zone is None else utc.tz_localize("UTC").tz_convert(_tzinfo(zone))


def _clock_parts(time: dt.datetime | dt.time) -> list:
    return [time.replace(tzinfo=None).isoformat(), _zone(time), time.fold]


def _clock(kind: Any) -> Form:
    return Form(
        kind,
        _clock_parts,
        lambda text, zone, fold: kind.fromisoformat(text).replace(tzinfo=_tzinfo(zone), fold=fold),
    )


def _generator(state: dict[str, Any]) -> np.random.Generator:
    bits = np.random.PCG64(0)
    bits.state = state  # type: ignore[assignment]
    return np.random.Generator(bits)


def _column(values: pd.Index | pd.Series) -> Any:
    return values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array


def _series(values: Any, index: pd.Index | None = None, name: Any = None) -> pd.Series:
    return pd.Series(values, index, values.dtype, name)


def _index(values: Any, name: Any, is_regular: bool) -> pd.Index:
    if is_regular:
        kind = pd.TimedeltaIndex if values.dtype.kind == "m" else pd.DatetimeIndex
        return kind(values, freq="infer", name=name)
    return pd.Index(values, values.dtype, name=name, tupleize_cols=False)


def _frame(columns: list, labels: pd.Index, index: pd.Index) -> pd.DataFrame:
    frame = pd.DataFrame(dict(enumerate(map(_series, columns))), pd.RangeIndex(len(index)))
    return frame.set_axis(labels, axis=1).set_axis(index)


def _zoned_parts(times: Any) -> list:
    return [times.tz_convert(None).to_numpy(), _zone(pd.Timestamp(0, tz=times.tz))]


def _extension(entries: np.ndarray, dtype: str) -> Any:
    if dtype == "str" and pd.api.types.pandas_dtype(dtype).kind == "U":  # before pandas 3
        return entries
    return pd.array(entries, dtype) if _DTYPE_NAME.fullmatch(dtype) else entries


def _objects(entries: list, shape: tuple[int, ...]) -> np.ndarray:
    return np.fromiter(entries, object, len(entries)).reshape(shape)


def _times(ticks: np.ndarray, dtype: str) -> np.ndarray:
    if np.dtype(dtype).kind not in "mM":
        raise ValueError(f"{dtype} is no type of time")
    return ticks.view(dtype)


# A subclass comes before its base.
FORMS: dict[str, Form] = {
    "numpy scalar": Form(np.generic, lambda x: [np.asarray(x)], lambda array: array[()]),
    "bytes": Form(bytes, lambda x: [x.hex()], bytes.fromhex),
    "complex": Form(complex, lambda x: [x.real, x.imag], complex),
    "slice": Form(slice, lambda x: [x.start, x.stop, x.step], slice),
    "frozenset": Form(frozenset, lambda x: [list(x)], frozenset),
    "decimal": Form(Decimal, lambda x: [str(x)], Decimal),
    "fraction": Form(Fraction, lambda x: [x.numerator, x.denominator], lambda a, b: Fraction(a, int(b))),
    "uuid": Form(UUID, lambda x: [x.hex], UUID),
    "NA": Form(type(pd.NA), lambda _: [], lambda: pd.NA),
    "NaT": Form(type(pd.NaT), lambda _: [], lambda: pd.NaT),
    "timestamp": Form(
        pd.Timestamp, lambda x: [x.asm8, _zone(x)], lambda utc, zone: _in_zone(pd.Timestamp(utc), zone)
    ),
    "pandas timedelta": Form(pd.Timedelta, lambda x: [x.asm8], pd.Timedelta),
    "period": Form(
        pd.Period, lambda x: [x.ordinal, x.freqstr], lambda at, freq: pd.Period(ordinal=at, freq=freq)
    ),
    "interval": Form(pd.Interval, lambda x: [x.left, x.right, x.closed], pd.Interval),
    "datetime": _clock(dt.datetime),
    "time": _clock(dt.time),
    "date": Form(dt.date, lambda x: [x.isoformat()], dt.date.fromisoformat),
    "timedelta": Form(dt.timedelta, lambda x: [x.days, x.seconds, x.microseconds], dt.timedelta),
    "generator": Form(np.random.Generator, lambda x: [x.bit_generator.state], _generator),
    "tensor": Form(torch.Tensor, lambda x: [x.detach().cpu().numpy()], torch.from_numpy),
    "tensor type": Form(
        torch.dtype, lambda x: [str(x)], {str(x): x for x in (torch.float32, torch.float64)}.__getitem__
    ),
    "device": Form(torch.device, lambda x: [str(x)], torch.device),
    "range index": Form(
        pd.RangeIndex,
        lambda x: [x.start, x.stop, x.step, x.name],
        lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    ),
    "multi-index": Form(
        pd.MultiIndex,
        lambda x: [list(x.levels), list(x.codes), list(x.names)],
        lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    ),
    "index": Form(
        pd.Index,
        lambda x: [_column(x), x.name, x.dtype.kind in "mM" and getattr(x, "freq", None) is not None],
        _index,
    ),
    "series": Form(pd.Series, lambda x: [_column(x), x.index, x.name], _series),
    "frame": Form(
        pd.DataFrame, lambda x: [[_column(series) for _, series in x.items()], x.columns, x.index], _frame
    ),
    "categorical": Form(
        pd.Categorical, lambda x: [x.codes, x.categories, x.ordered], pd.Categorical.from_codes
    ),
    "zoned times": Form(
        pd.arrays.DatetimeArray, _zoned_parts, lambda utc, zone: _in_zone(pd.DatetimeIndex(utc), zone).array
    ),
    "extension array": Form(
        pd.api.extensions.ExtensionArray, lambda x: [x.to_numpy(object), str(x.dtype)], _extension
    ),
    # Arrays of booleans and real numbers are tensors of the file.
    "times": Form((), lambda x: [x.view(np.int64), x.dtype.name], _times),
    "texts": Form((), lambda x: [x.astype(object)], lambda entries: entries.astype(str)),
    "objects": Form((), lambda x: [x.ravel().tolist(), x.shape], _objects),
}
_BY_DTYPE = {"m": "times", "M": "times", "U": "texts"}


def form_of(value: Any) -> str | None:
    if isinstance(value, np.ndarray):
        return _BY_DTYPE.get(value.dtype.kind, "objects")
    return next((name for name, form in FORMS.items() if isinstance(value, form.kind)), None)
