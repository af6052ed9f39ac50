"""What an error message advises has to work in the method that raised it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pycito
from pycito import CitoError, CitoWarning, dnn
from tests.fitting import members_of, quick
from tests.vision.examples import inputs, quick_cnn, quick_mmn


def following_the_advice(method, *arguments, **keywords):
    with pytest.raises(CitoError, match='pass unseen="average"'):
        method(*arguments, **keywords, unseen="error")
    return method(*arguments, **keywords, unseen="average")


def with_new_level(table, column="g"):
    return table.assign(**{column: table[column].mask(table.index % 4 == 0, "new")})


def test_a_new_level_in_the_model_matrix_holds_the_shares(rows):
    matrix = following_the_advice(quick("y ~ g", rows).model_matrix, pd.DataFrame({"g": ["new", "v"]}))
    assert_allclose(matrix, [[(rows["g"] == "v").mean(), (rows["g"] == "w").mean()], [1, 0]])


def test_training_on_a_new_level_is_least_squares_with_those_shares(rows):
    model, new = dnn("y ~ a + g", rows, hidden=None, seed=1, verbose=False), with_new_level(rows)
    dummies = [(new["g"] == level).mask(new["g"] == "new", (rows["g"] == level).mean()) for level in "vw"]
    x = np.column_stack([np.ones(len(new)), new["a"], *dummies]).astype(float)
    more = following_the_advice(model.continue_training, 100, new)
    assert_allclose(more.predict()["y"], x @ np.linalg.lstsq(x, new["y"])[0], rtol=1e-4)


def test_training_on_a_new_embedded_level_starts_from_the_average_effect(rows):
    model = quick("y ~ a + e(site, dim=3)", rows, optimizer="adam", lr=0.1)
    new = rows.assign(site="new")
    more = following_the_advice(model.continue_training, 1, new, lr=1e-12, batchsize=len(new))
    errors = model.predict(new, unseen="average")["y"] - new["y"]
    assert more.losses["train_l"].iloc[-1] == pytest.approx((errors**2).mean(), rel=1e-4)


def test_an_mmn_explains_rows_with_a_new_level():
    data = inputs()
    model, new = quick_mmn(data), data | {"table": with_new_level(data["table"])}
    maps = following_the_advice(model.gradient_maps, new, samples=[0, 1]).to_frame()
    assert_allclose(maps["prediction"], model.predict(new, unseen="average")["y"][:2], atol=1e-5)
    assert following_the_advice(model.input_importance, new).to_frame()["estimate"].notna().all()


def test_a_binomial_cnn_takes_its_trials_from_y():
    data = inputs()
    counts = np.column_stack([np.arange(42) % 5, np.arange(42) % 3 + 1])
    model = quick_cnn(data | {"y": counts}, loss="binomial")
    with pytest.raises(CitoError, match="given as Y"):
        model.simulate(1, data["images"])
    draws = model.simulate(1, data["images"], Y=10 * counts)
    assert_allclose(draws.sum(axis=1), 10 * counts.sum(1))


def test_a_cnn_continues_once_the_advised_y_is_added():
    data = inputs()
    model = quick_cnn(data)
    with pytest.raises(CitoError, match="given as Y"):
        model.continue_training(1, data["images"])
    more = model.continue_training(1, data["images"], Y=data["y"])
    assert more.predict().equals(model.continue_training(1, X=data["images"], Y=data["y"]).predict())


@pytest.mark.parametrize("settings", [{}, {"optimizer": "adam", "validation_every": 3}])
def test_a_file_without_its_validation_set_continues_on_new_rows(rows, tmp_path, settings):
    apart, new = rows[:30], rows[30:]
    model = quick("y ~ a + g", rows[60:], validation=apart, **settings)
    model.save(tmp_path / "model")
    loaded = pycito.load(tmp_path / "model")
    with pytest.warns(CitoWarning, match="20% of the new rows. Pass that set as validation="):
        more = loaded.continue_training(2, new)
    assert len(members_of(more)[0].split.valid) == 18
    assert more.predict().equals(model.continue_training(2, new, validation=0.2).predict())
    advised = loaded.continue_training(2, new, validation=apart)
    assert advised.predict().equals(model.continue_training(2, new).predict())
