"""A pickled result names no class of pycito but the results, so that later releases can read it."""

import io
import pickle

import numpy as np
import pytest

from pycito import CitoError, cnn, conv, create_architecture, mmn, objectives
from tests.explain.examples import fit, sample, untrained

DATA = sample()
IMAGES = np.random.default_rng(0).normal(size=(len(DATA), 1, 5, 5))
QUICK = {"epochs": 1, "seed": 1, "verbose": False}
RESULT_MODULES = {"pycito.report.results", "pycito.report.summary", "pycito.report.maps"}


class OnlyResults(pickle.Unpickler):
    def find_class(self, module, name):
        assert module in RESULT_MODULES or module.split(".")[0] in ("builtins", "numpy", "pandas", "pyarrow")
        return super().find_class(module, name)


def reopened(result):
    return OnlyResults(io.BytesIO(pickle.dumps(result))).load()


def assert_survives(result):
    copy = reopened(reopened(result))
    assert copy.to_frame().equals(result.to_frame())
    assert (repr(copy), copy._repr_html_()) == (repr(result), result._repr_html_())
    assert copy.plot() == result.plot()


def test_results_of_a_table():
    model = untrained("y ~ a + b + f", DATA, bootstrap=3)
    effects, curves = model.conditional_effects(by="f"), model.pdp(ice=True)
    for result in (model.summary(), effects, curves, model.ale(["a", "a:b", "a:f"]), model.loss_parameters):
        assert_survives(result)
    assert reopened(effects).values.equals(effects.values)
    assert reopened(curves).ice.equals(curves.ice)


def test_results_of_arrays():
    architecture = create_architecture(conv(2, 3))
    alone = cnn(IMAGES, DATA.y, architecture, **QUICK)
    data = dict(DATA) | {"images": IMAGES, "layers": architecture}
    joined = mmn("y ~ dnn(~a) + cnn(X=images, architecture=layers)", data, **QUICK)
    maps = alone.gradient_maps(samples=[0, 1])
    for result in (alone.summary(), joined.summary(), maps):
        assert_survives(result)
    assert np.array_equal(reopened(maps).values, maps.values)


def test_effects_with_too_many_values_say_so_when_asked(monkeypatch):
    monkeypatch.setattr("pycito.explain.effects.query.MOST_ROW_EFFECTS", 100)
    effects = untrained("y ~ a + b", DATA).conditional_effects()
    assert_survives(effects)
    with pytest.raises(CitoError, match="more than 100 values"):
        reopened(effects).values  # noqa: B018


def test_a_front_is_pickled_as_its_model():
    loss = objectives({"y": "gaussian", "p": "gaussian"})
    model = fit("cbind(y, p) ~ a", DATA, loss=loss, optimizer="adam", epochs=4)
    pickled = pickle.dumps(model.pareto_front)
    assert b"pycito.fitting" not in pickled
    assert pickle.loads(pickled).to_frame().equals(model.pareto_front.to_frame())


def test_a_pair_from_the_first_release_is_drawn():
    result = untrained("y ~ a + f", DATA).ale("a:f")
    result._pairs = {"a:f": ("a", "f")}
    (drawn,), table = reopened(result).plot().data, result.to_frame()
    assert np.array_equal(drawn.x, table["x"].unique())
    assert np.array_equal(drawn.z.T.ravel(), table["estimate"], equal_nan=True)
