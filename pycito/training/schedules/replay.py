"""Running a schedule over recorded scores."""

import math
from typing import Any

import numpy as np
import pandas as pd

from pycito.checks import check_choice, check_count, check_flag, check_number
from pycito.errors import ArgumentError, ArgumentTypeError
from pycito.training.metrics import direction_of_column
from pycito.training.schedules.base import Schedule


def replay(
    schedule: Schedule,
    history: Any,
    lr: float,
    epochs: int | None,
    higher_is_better: bool | None,
    rows: int | None,
    batchsize: int | None,
) -> pd.DataFrame:
    lr = check_number("lr", lr, 0, ends="(]")
    table, column = _read_history(getattr(history, "losses", history), schedule.monitor)
    higher = _direction(schedule, column, higher_is_better)
    rows, batchsize = _sizes(schedule, rows, batchsize)
    steps = math.ceil(rows / batchsize)
    members = table.groupby("member")
    longest = max(members.size(), default=0)
    epochs = longest if epochs is None else check_count("epochs", epochs, longest)
    records = []
    for member, scores in members:
        position = schedule.start(lr, epochs, batchsize)
        for epoch, score in zip(scores["epoch"], scores["score"], strict=True):
            rate = schedule.rates(position, steps, rows, batchsize)[steps // 2]
            position = schedule.advance(position, score, higher, steps, rows)
            records.append((member, epoch, score, rate, position.action))
            if position.stops:
                break
    return pd.DataFrame(records, columns=["member", "epoch", "score", "lr", "action"])


def _read_history(history: Any, monitor: str | None) -> tuple[pd.DataFrame, str | None]:
    """The columns member, epoch and score, and the name that the scores had."""
    if not isinstance(history, pd.DataFrame):
        scores = _numbers(history)
        return pd.DataFrame({"member": 0, "epoch": np.arange(len(scores)) + 1, "score": scores}), monitor
    validated = "valid_l" in history and history["valid_l"].notna().any()
    column = monitor or ("valid_l" if validated else "train_l")
    check_choice("monitor", column, [str(name) for name in history.columns])
    table = history.filter(["member", "epoch"]).assign(score=_numbers(history[column]))
    if len(table) and table["score"].isna().all():
        raise ArgumentError(f"The column {column!r} of the history is empty. Choose another monitor.")
    table["member"] = table.get("member", 0)
    if "epoch" not in table:
        table["epoch"] = table.groupby("member").cumcount() + 1
    return table.sort_values("epoch", kind="stable"), column


def _numbers(values: Any) -> np.ndarray:
    complaint = "history must be one number per epoch, a losses table, or a model."
    try:
        scores = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ArgumentTypeError(complaint) from error
    if scores.ndim != 1:
        raise ArgumentTypeError(complaint)
    return scores


def _direction(schedule: Schedule, column: str | None, given: bool | None) -> bool:
    if given is not None:
        return check_flag("higher_is_better", given)
    known = direction_of_column(column) if column else False
    if known is None and schedule.watches_scores:
        raise ArgumentError(
            f"It is not known whether a higher {column!r} is better. Pass higher_is_better=True or False."
        )
    return bool(known)


def _sizes(schedule: Schedule, rows: int | None, batchsize: int | None) -> tuple[int, int]:
    if schedule.counts_batches and (rows is None or batchsize is None):
        raise ArgumentError(
            f"{schedule!r} moves with every batch. Pass the number of training rows as rows, and batchsize."
        )
    if schedule.reference_batchsize and batchsize is None:
        raise ArgumentError(f"{schedule!r} scales the rate by the batch size. Pass batchsize.")
    batchsize = 1 if batchsize is None else check_count("batchsize", batchsize, 1)
    if rows is None:
        return batchsize, batchsize
    rows = check_count("rows", rows, 1)
    return rows, min(batchsize, rows)
