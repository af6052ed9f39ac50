"""A mistake, the advice that it gets, and the ways of following that advice."""

import re
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from plotly.graph_objects import Figure

from pycito import CitoError, CitoWarning, cnn, dnn, mmn
from pycito.models.base import Model
from tests.vision.examples import FORMULA, QUICK, SMALL, inputs

INPUTS = inputs()
IMAGES, N = INPUTS["images"], 42
TABLE = INPUTS["table"].assign(
    y=INPUTS["y"],
    label=INPUTS["label"],
    hit=np.arange(N) % 2,
    miss=1 - np.arange(N) % 2,
    k=np.arange(N) % 5,
    m=np.arange(N) % 3 + 1,
)
X, Y = TABLE[["a", "b"]], TABLE["y"]
BRIEF = QUICK | {"epochs": 1, "optimizer": "adam", "lr": 0.01}

fit = partial(dnn, formula="y ~ a + b + g", data=TABLE, hidden=4, **BRIEF)
fit_xy = partial(dnn, X=X, Y=Y, hidden=4, **BRIEF)
fit_cnn = partial(cnn, X=IMAGES, Y=Y, architecture=SMALL, **BRIEF)
fit_mmn = partial(mmn, formula=FORMULA, dataList=INPUTS, fusion_hidden=4, **BRIEF)


def table(**columns):
    return TABLE.assign(**columns)


def gaps(column, count=3):
    return table(**{column: TABLE[column].mask(TABLE.index < count)})


def of(fitting=fit, **arguments):
    """Gives the methods of a model by name. It is fitted when the first one is called."""
    model = cache(partial(fitting, **arguments))
    return lambda method: lambda **keywords: getattr(model(), method)(**keywords)


def case(says, call, mistake, *fixes):
    """Each fix holds the arguments that change in the mistaken call, or is another call."""
    return pytest.param(says, partial(call, **mistake), fixes, id=re.sub(r"\W+", "_", says)[:60])


def follow(says, mistaken, fixes):
    with pytest.raises((CitoError, CitoWarning), match=re.escape(says)):
        mistaken()
    assert fixes
    for fix in fixes:
        assert is_usable(fix() if callable(fix) else mistaken(**fix)), fix


def is_usable(result):
    if isinstance(result, Figure):
        return len(result.data) > 0
    if isinstance(result, Model):
        return np.isfinite(result.predict().to_numpy()).all()
    if not isinstance(result, pd.Series | pd.DataFrame | np.ndarray):
        result = result.to_frame()
    frame = pd.DataFrame(result)
    return frame.get("estimate", frame).notna().any(axis=None)
