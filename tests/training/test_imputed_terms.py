"""Only gaps in training rows get an indicator, so the widths of terms depend on the split."""

import numpy as np
import pytest

from pycito import config_tuning, dnn, mmn, tune

FORMULA = "y ~ dnn(~ a, data=table, hidden=4) + dnn(~ b + g, data=table, hidden=3)"
SETTINGS = {"na_action": "impute", "epochs": 3, "seed": 1, "verbose": False}


@pytest.mark.parametrize("optimizer", ["auto", "adam"])
@pytest.mark.parametrize("column", ["a", "b", "g"])
def test_gaps_only_in_validation_rows_are_as_if_filled(rows, column, optimizer):
    held = np.arange(20)
    fill = rows[column][20:].mode()[0] if column == "g" else rows[column][20:].median()
    gappy, filled = rows.copy(), rows.copy()
    gappy.loc[:2, column], filled.loc[:2, column] = None, fill
    for fit in (
        lambda table: mmn(FORMULA, {"table": table}, validation=held, optimizer=optimizer, **SETTINGS),
        lambda table: dnn("y ~ a + b + g", table, validation=held, optimizer=optimizer, **SETTINGS),
    ):
        np.testing.assert_allclose(fit(gappy).predict(type="link"), fit(filled).predict(type="link"))


@pytest.mark.parametrize("optimizer", ["auto", "adam"])
def test_folds_may_differ_in_which_term_has_gaps(rows, optimizer):
    """Each fold trains on one half, and so has the same number of inputs in other terms."""
    rows.loc[0, "a"] = rows.loc[119, "b"] = np.nan
    half = np.arange(120) // 60
    tuning = config_tuning(CV=2, steps=2, blocking=half, cancel=False, return_models=True)
    model = mmn(
        FORMULA, {"table": rows}, lr=tune(0.001, 0.01), tuning=tuning, optimizer=optimizer, **SETTINGS
    )
    for loss, folds in zip(model.tuning["test"], model.tuning["models"], strict=True):
        errors = []
        for fold in folds:
            tested = rows[half == ("is.na(a)TRUE" in fold.model_matrix())]
            errors.append(np.mean((fold.predict({"table": tested}, type="link")["y"] - tested["y"]) ** 2))
        assert loss == pytest.approx(np.mean(errors), rel=1e-4)
