"""Time and size of saving and loading, and what checkpoints add to a fit: storage.py"""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import pycito


def table(rows: int) -> pd.DataFrame:
    x = np.random.default_rng(0).normal(size=(rows, 11))
    data = pd.DataFrame(x[:, 1:], [f"row {k}" for k in range(rows)]).add_prefix("x")
    return data.assign(y=x[:, 0] + x[:, 1] * x[:, 2])


def seconds(function) -> float:
    """Of the processor, so that other programs count less."""
    began = time.process_time()
    function()
    return time.process_time() - began


def files(label: str, data: pd.DataFrame, path: Path, **settings) -> None:
    model = pycito.dnn("y ~ .", data, seed=1, verbose=False, **settings)
    for keep_data in (False, True):
        saving, loading = seconds(partial(model.save, path, keep_data)), seconds(partial(pycito.load, path))
        size = path.stat().st_size / 1e6
        print(f"{label}, {keep_data=}: save {saving:.2f} s, load {loading:.2f} s, {size:.1f} MB", flush=True)


def checkpoints(label: str, data: pd.DataFrame, folder: Path, **settings) -> None:
    fit = partial(pycito.dnn, "y ~ .", data, seed=1, verbose=False, **settings)
    pairs = [(seconds(fit), seconds(partial(fit, checkpoint=folder / f"{label} {k}"))) for k in range(3)]
    print("{}: {:.2f} s, with checkpoints {:.2f} s".format(label, *np.min(pairs, 0)), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files("default fit, 1,000 rows", table(1000), folder / "model")
        files("1,000 members, 200 rows", table(200), folder / "model", bootstrap=1000, epochs=20)
        files("a million rows", table(10**6), folder / "model", optimizer="adam", epochs=1, batchsize=4096)
        checkpoints("default fit, 200 rows", table(200), folder)
        checkpoints("bootstrap=30, 200 rows", table(200), folder, bootstrap=30)
