import pytest
import torch

from tests.fitting import quick
from tests.recordings import assert_close

AVAILABLE = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}


@pytest.mark.parametrize(
    "device",
    [
        pytest.param(name, marks=pytest.mark.skipif(not found, reason=f"no {name}"))
        for name, found in AVAILABLE.items()
    ],
)
@pytest.mark.parametrize(
    "settings", [{}, {"optimizer": "sgd", "dropout": 0.2, "lambda_": 0.01}, {"hidden": None}]
)
def test_a_card_gives_the_model_of_the_cpu(rows, device, settings):
    settings = settings | {"loss": "gaussian", "bootstrap": 3, "weights": "w"}
    on_card, on_cpu = (
        quick("y ~ a + g + e(site)", rows, **settings, device=name) for name in (device, "cpu")
    )
    assert_close(on_card.predict(), on_cpu.predict(), 1e-3)
