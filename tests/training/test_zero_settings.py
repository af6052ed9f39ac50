"""A setting of zero is not one that was left unnamed."""

import numpy as np
import pytest

from pycito import config_optimizer, config_tuning, tune
from pycito.training.optimizers import OPTIMIZERS
from tests.fitting import quick


@pytest.mark.parametrize("name", sorted(set(OPTIMIZERS) - {"rprop"}))  # whose steps have a floor of their own
def test_a_rate_of_zero_leaves_the_weights_as_they_start(rows, name):
    start = quick("y ~ a + g", rows, optimizer=name, epochs=0)
    model = quick("y ~ a + g", rows, optimizer=config_optimizer(name, lr=0), lr=0.1)
    assert (model.losses["lr"] == 0).all()
    np.testing.assert_array_equal(model.predict(type="link"), start.predict(type="link"))


@pytest.mark.parametrize(("final", "members"), [(0, 1), (False, 1), (None, 3)])
def test_the_final_fit_of_a_tuning_can_go_without_a_bootstrap(rows, final, members):
    tuning = config_tuning(CV=2, steps=2, bootstrap_final=final)
    model = quick("y ~ a", rows, optimizer="adam", lr=tune(), bootstrap=3, tuning=tuning)
    assert len(model.status) == members
