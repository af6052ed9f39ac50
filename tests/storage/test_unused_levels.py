"""What is written names only the levels that the model needs."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pycito import config_tuning, load, mmn, resume, tune
from pycito.errors import CitoWarning, DataError
from tests.fitting import quick

NAMES = [f"person{k:03}" for k in range(200)]
ROWS = slice(100, 120)

pytestmark = pytest.mark.filterwarnings("ignore:Dropped")


@pytest.fixture
def people():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(1, 2, (200, 3)), columns=["x", "w", "y"])
    return table.assign(name=pd.Categorical(NAMES), g=["p", "q"] * 100)


def names_in(content):
    return [name for name in NAMES if name.encode() in content]


def assert_same_predictions(first, second, data=None):
    np.testing.assert_array_equal(first.predict(data, type="link"), second.predict(data, type="link"))


@pytest.mark.parametrize("keep_data", [False, True])
@pytest.mark.parametrize(
    "term",
    [
        "name",
        "name * x",
        "e(name, dim=2)",
        "factor(name)",
        "C(name, Treatment('person105'))",
        "interaction(name, g)",
        "I(name == 'person105')",
    ],
)
def test_a_file_names_only_the_levels_of_its_rows(people, tmp_path, term, keep_data):
    model, path = quick(f"y ~ x + {term}", people[ROWS], ensemble=2), tmp_path / "model"
    model.save(path, keep_data=keep_data)
    assert names_in(path.read_bytes()) == NAMES[ROWS]
    loaded = load(path) if keep_data else load(path, data=people[ROWS])
    assert_same_predictions(loaded, model)
    assert_same_predictions(loaded.continue_training(2), model.continue_training(2))
    loaded.save(path)
    assert_same_predictions(load(path), model, people[ROWS])


def test_blocks_weights_row_labels_and_candidates_name_none(people, tmp_path):
    part, path = people.set_index("name", drop=False)[ROWS], tmp_path / "model"
    model = quick(
        "y ~ x + e(name)",
        part,
        weights=part["w"],
        bootstrap=2,
        bootstrap_blocking_variable=part["name"],
        lr=tune(),
        tuning=config_tuning(CV=2, steps=2, blocking=part["name"], return_models=True),
        validation=people.set_index(["name", "g"], drop=False)[120:125],
    )
    model.save(path, keep_data=True)
    assert names_in(path.read_bytes()) == NAMES[100:125]


def test_pickles_and_checkpoints_name_none(people, tmp_path):
    part = people.set_index("name", drop=False)[ROWS]
    rows = {"weights": part["w"], "bootstrap_blocking_variable": part["name"], "bootstrap": 2}
    checkpoint = {"folder": tmp_path, "every": 1, "keep": 10}
    model = quick("y ~ name + e(factor(g))", part, validation=0.2, checkpoint=checkpoint, **rows)
    files = sorted(tmp_path.glob("*.checkpoint"))
    assert names_in(pickle.dumps(model)) == names_in(b"".join(map(Path.read_bytes, files))) == NAMES[ROWS]
    assert_same_predictions(pickle.loads(pickle.dumps(model)), model)
    for later in files[3:]:
        later.unlink()
    assert_same_predictions(resume(tmp_path), model)


def test_an_mmn_names_none(people, tmp_path):
    formula, inputs = "y ~ dnn(~ name, data=table) + dnn(~ e(name), data=table)", {"table": people[ROWS]}
    model = mmn(formula, inputs, epochs=2, ensemble=1, seed=1, verbose=False)
    model.save(tmp_path / "model")
    assert names_in((tmp_path / "model").read_bytes()) == NAMES[ROWS]
    assert_same_predictions(load(tmp_path / "model", dataList=inputs), model)


@pytest.mark.parametrize("formula", ["y ~ x + factor(name)", "factor(name) ~ x"])
def test_levels_of_dropped_rows_are_not_named(people, tmp_path, formula):
    people = people.astype({"name": str})
    people["x"] = people["x"][ROWS]
    model = quick(formula, people, optimizer="adam")
    model.save(tmp_path / "model")
    assert names_in((tmp_path / "model").read_bytes()) == NAMES[ROWS]
    loaded = load(tmp_path / "model", data=people)
    assert_same_predictions(loaded, model)
    if formula.startswith("factor"):
        with pytest.raises(DataError, match="person000"):
            loaded.score(people.assign(x=1.0))


@pytest.mark.parametrize("term", ["name", "e(name)"])
def test_an_unused_level_keeps_the_average_effect(people, tmp_path, term):
    model = quick(f"y ~ x + {term}", people[ROWS], optimizer="adam")
    model.save(tmp_path / "model")
    with pytest.warns(CitoWarning, match="average effect.*'person000'"):
        predicted = load(tmp_path / "model").predict(people, type="link")
    np.testing.assert_allclose(predicted, model.predict(people, type="link"), rtol=1e-5)


def test_validation_rows_with_a_new_level_are_recognised(people, tmp_path):
    apart = people[ROWS].assign(name=pd.Categorical(["zed"] * 20, [*NAMES, "zed"]))
    model = quick("y ~ name", people[ROWS], optimizer="adam", validation=apart)
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model", data=people[ROWS], validation=apart)
    assert loaded.continue_training(1).losses.equals(model.continue_training(1).losses)


def test_levels_of_earlier_rows_stay(people, tmp_path):
    model = quick("y ~ name", people[ROWS], optimizer="adam").continue_training(2, people[120:130])
    model.save(tmp_path / "model")
    assert names_in((tmp_path / "model").read_bytes()) == NAMES[100:130]
    assert_same_predictions(load(tmp_path / "model"), model, people[100:130])


@pytest.mark.parametrize(
    "formula", ["name ~ x", "y ~ e(name, weights=vectors)", "y ~ as.numeric(name)", "y ~ ranked"]
)
def test_levels_that_mean_something_without_rows_stay(people, tmp_path, formula):
    people["ranked"] = people["name"].cat.as_ordered()
    model = quick(formula, people[ROWS], optimizer="adam", context={"vectors": np.arange(200) / 200})
    model.save(tmp_path / "model")
    assert names_in((tmp_path / "model").read_bytes()) == NAMES
    assert_same_predictions(load(tmp_path / "model"), model, people)
