"""What training recorded, as tables."""

import numpy as np
import pandas as pd

from pycito.fitting.fit import Fit


def history_table(fit: Fit) -> pd.DataFrame:
    lengths, names = [len(member.history) for member in fit.members], fit.recorded.names
    values = np.array([record for member in fit.members for record in member.history], float)
    table = {"member": np.repeat(np.arange(len(lengths)), lengths)}
    table["epoch"] = np.concatenate([np.arange(1, length + 1) for length in lengths])
    return pd.DataFrame(table | dict(zip(names, values.reshape(-1, len(names)).T, strict=True)))


def checks_table(fit: Fit) -> pd.DataFrame:
    rows = [
        (number, epoch, step, *record[1:])
        for number, member in enumerate(fit.members)
        for epoch, step, record in member.checks
    ]
    return pd.DataFrame(rows, columns=["member", "epoch", "step", *fit.recorded.names[1:]])


def hooks_table(fit: Fit) -> pd.DataFrame:
    rows = [
        {"member": number, "epoch": epoch} | results
        for number, member in enumerate(fit.members)
        for epoch, results in member.hook_results
    ]
    return pd.DataFrame(rows, columns=None if rows else ["member", "epoch"])
