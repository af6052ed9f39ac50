"""Functions that read the calendar of a date: its weekday, hour and season, and the day itself."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from pycito.formula.functions.args import Option, scalar
from pycito.formula.functions.factors import factor
from pycito.formula.tables.values import MISSING, CallError, State, Value, days_to_times

WEEK, YEAR = 7, 365.25
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_HARMONICS = (1, 2)
_CYCLES = 2  # of days or weeks, before they can be told from a trend


def local_times(x: Value, zone: Any) -> pd.DatetimeIndex:
    if x.kind != "date":
        raise CallError("it needs a column of dates. Convert it with pd.to_datetime.")
    times = days_to_times(x.data)
    if zone is None:
        return times
    try:
        if "dateutil/" in zone:  # which pandas would read as a path
            raise KeyError(zone)
        return times.tz_localize("UTC").tz_convert(zone).tz_localize(None)
    except (KeyError, TypeError, ValueError):
        raise CallError(f'tz must name a time zone such as "Europe/Paris", not {zone!r}.') from None


def cycles(times: pd.DatetimeIndex) -> dict[str, list[int]]:
    """The weekdays, hours and harmonics of the year that these times can tell apart."""
    times = times.dropna()
    days = (times.max() - times.min()) / pd.Timedelta(days=1) if len(times) else 0
    return {
        "weekdays": np.unique(times.day_of_week)[1:].tolist() if days >= _CYCLES * WEEK else [],
        "hours": np.unique(times.hour)[1:].tolist() if days >= _CYCLES else [],
        "harmonics": list(_HARMONICS) if days >= 0.9 * YEAR and times.month.nunique() > 4 else [],
    }


def calendar(x: Value, tz: Option = None, *, state: State) -> Value:
    """Dummies of the weekday and the hour, and waves of the day of the year."""
    times = local_times(x, scalar(tz, "tz"))
    state.update(state or cycles(times))
    weekday, hour, angle = times.day_of_week, times.hour, 2 * np.pi * times.day_of_year.to_numpy() / YEAR
    columns = {_WEEKDAYS[day]: weekday == day for day in state["weekdays"]}
    columns |= {f"{at:02}h": hour == at for at in state["hours"]}
    for k in state["harmonics"]:
        columns |= {f"sin{k}": np.sin(k * angle), f"cos{k}": np.cos(k * angle)}
    if not columns:
        raise CallError("the dates show no cycle of hours, weekdays or seasons. Leave it out.")
    data = np.where(np.isnan(x.data)[:, None], np.nan, np.column_stack(list(columns.values())))
    return Value(data, names=tuple(columns))


def day(x: Value, tz: Option = None, *, state: State) -> Value:
    """The date without its time, as a factor."""
    dates = local_times(x, scalar(tz, "tz")).normalize()
    return factor(Value(((dates - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy(), "date"), state=state)


def day_of_year(x: Value, tz: Option = None, *, state: State) -> Value:
    """The month and the day, such as "12-25", as a factor."""
    times = local_times(x, scalar(tz, "tz"))
    codes, known = pd.factorize(100 * times.month + times.day, sort=True)
    levels = tuple(f"{int(at) // 100:02}-{int(at) % 100:02}" for at in known)
    return factor(Value(np.where(codes < 0, MISSING, codes), "factor", levels=levels), state=state)


DAYS = ("day", "day_of_year")
FUNCTIONS: dict[str, Callable[..., Value]] = {"calendar": calendar, "day": day, "day_of_year": day_of_year}
