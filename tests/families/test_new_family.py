"""One small class and a line in the registry are all that a new loss needs."""

import numpy as np
import pandas as pd
import pytest
import scipy

from pycito import dnn
from pycito.families.location import Location
from pycito.families.parameters import Parameter
from pycito.families.registry import FAMILIES


class Laplace(Location):
    name = "laplace"
    estimated = (Parameter("scale", dimension=1),)
    smooth = False

    def terms(self, eta, y, scale):
        return (y - eta).abs() / scale + (2 * scale).log()

    def distribution(self, eta, y, parameters):
        return scipy.stats.laplace(*self.arrays(eta, parameters))


def test_a_laplace_likelihood(monkeypatch):
    monkeypatch.setitem(FAMILIES, "laplace", Laplace)
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    y = 1000 + 50 * x + rng.laplace(0, 20, 300)
    data = pd.DataFrame({"x": x, "y": y})
    model = dnn("y ~ x", data=data, loss="laplace", ensemble=2, epochs=40, seed=1, verbose=False)

    assert model.baseloss == pytest.approx(scipy.stats.laplace.nnlf(scipy.stats.laplace.fit(y), y) / len(y))
    assert model.coef(member=0)["loss_parameters"]["scale"] == pytest.approx(20, rel=0.2)
    assert model.residuals("quantile")["y"].std() == pytest.approx(1, abs=0.1)
    assert model.simulate(5, seed=1).std().mean() == pytest.approx(y.std(), rel=0.1)
    interval = model.predict_interval(kind="prediction")
    assert data["y"].between(interval["lower"], interval["upper"]).mean() == pytest.approx(0.95, abs=0.04)
    assert model.conditional_effects().to_frame()["estimate"].item() == pytest.approx(50, rel=0.1)
