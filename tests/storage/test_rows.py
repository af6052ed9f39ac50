"""What a file holds of the data, and how the data is recognised again."""

import io

import numpy as np
import pandas as pd
import pytest

import pycito
from pycito import CitoError, CitoWarning, config_tuning, tune
from tests.fitting import quick
from tests.storage.examples import QUIET, assert_same, fit_cnn, images, small_architecture, table


def found_in(path, values):
    """How many of these numbers are in the file, in either precision or as text."""
    content = path.read_bytes()
    forms = [(np.float64(x).tobytes(), np.float32(x).tobytes(), repr(float(x)).encode()) for x in values]
    return sum(any(form in content for form in own) for own in forms)


def test_without_keep_data_no_training_value_is_in_the_file(rows, path):
    rows.index = [f"patient-{k}" for k in range(len(rows))]
    secrets = [*rows["a"], *rows["y"], *rows["w"][:100]]
    model = quick(
        "y ~ twice(a)",
        rows[:100],
        context={"twice": lambda x: 2 * x, "rows": rows, "a": rows["a"]},
        weights=rows["w"][:100],
        bootstrap_blocking_variable=("clinic-" + rows["site"][:100]).tolist(),
        validation=rows[100:],
        hooks={"values": lambda: rows["y"], "epoch_twice": lambda state: 2 * state.epoch},
        lr=tune(),
        tuning=config_tuning(CV=2, steps=2, return_models=True, blocking=rows["w"][:100]),
        optimizer="adam",
    )
    with pytest.warns(CitoWarning, match=r"hooks \['values'\] may hold data"):
        model.save(path)
    assert found_in(path, secrets) == 0
    assert b"patient-" not in path.read_bytes()
    assert b"clinic-" not in path.read_bytes()
    results = pycito.load(path, context={"twice": lambda x: 2 * x}).hooks_result
    assert results["epoch_twice"].tolist() == [2, 4, 6, 8, 10]

    model.save(path, keep_data=True)
    assert found_in(path, secrets) == len(secrets)
    results = pycito.load(path, context={"twice": lambda x: 2 * x}).hooks_result
    pd.testing.assert_series_equal(results["values"][0], rows["y"])


def test_a_model_file_names_no_other_file(tmp_path, path):
    pixels = np.random.default_rng(0).random((60, 1, 6, 6), np.float32)
    np.save(tmp_path / "secret.npy", pixels)
    mapped = np.load(tmp_path / "secret.npy", mmap_mode="r")
    model = pycito.cnn(mapped, table()["y"], small_architecture(), epochs=1, **QUIET)
    for keep_data in (False, True):
        model.save(path, keep_data)
        assert b"secret" not in path.read_bytes()
        assert found_in(path, pixels[0].ravel()) == 36 * keep_data
    assert_same(pycito.load(path), model)


def test_hook_results_that_no_file_can_hold_become_text(rows, reloaded):
    model = quick("y ~ a", rows, optimizer="sgd", epochs=1, hooks={"model": lambda state: state.model})
    with pytest.warns(CitoWarning, match="saved as text"):
        assert reloaded(model, keep_data=True).hooks_result["model"][0].startswith("CitoDNN")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[:-1], "119 rows, and the fit had 120"),
        (lambda rows: rows[::-1], "column 'a'"),
        (lambda rows: rows.assign(y=rows["y"].mask(rows.index == 7, 0)), "differ in: response 'y'"),
        (lambda rows: rows.assign(w=1), "weights"),
        (lambda rows: rows.drop(columns="g"), "'g'"),
    ],
)
def test_other_rows_are_refused(rows, reloaded, change, message):
    with pytest.raises(CitoError, match=message):
        reloaded(quick("y ~ a + g", rows, weights="w", epochs=1), data=change(rows))


def test_other_images_are_refused(reloaded):
    with pytest.raises(CitoError, match="the samples of X"):
        reloaded(fit_cnn(), X=images()[::-1], Y=table()["label"])


def test_the_rows_may_have_been_through_a_text_file(rows, reloaded):
    model = quick("y ~ a + g", rows)
    again = pd.read_csv(io.StringIO(rows.to_csv()))
    np.testing.assert_allclose(reloaded(model, data=again).predict(), model.predict(), rtol=1e-6)


def test_data_beside_the_table_is_asked_for(rows, reloaded, path):
    own = rows[:100]
    further = {"weights": own["w"], "bootstrap_blocking_variable": own["site"], "validation": rows[100:]}
    model = quick("y ~ a", own, bootstrap=2, **further)
    with pytest.raises(CitoError, match="Pass weights=, bootstrap_blocking_variable=, validation="):
        reloaded(model, data=own)
    with pytest.raises(CitoError, match="in validation"):
        pycito.load(path, data=own, **further | {"validation": rows[80:100]})
    for loaded in (pycito.load(path, data=own, **further), reloaded(model, keep_data=True)):
        assert_same(loaded.continue_training(2), model.continue_training(2))
