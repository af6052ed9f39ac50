"""cito's recorded fits, epoch by epoch, through the public interface."""

import contextlib
import math

import pytest

from pycito import CitoWarning, config_lr_scheduler, config_optimizer, dnn
from tests.recordings import as_coef, assert_close, assert_same_coef, load, table

RECORDING = load("training")
DATA = table(RECORDING["data"])
CASES = {case["id"]: case for case in RECORDING["cases"]}
RATE_FUNCTIONS = {"1 / (1 + epoch)": lambda epoch: 1 / (1 + epoch), "0.8": lambda epoch: 0.8}
# These baselines are the true intercept-only fits here; tests/families checks them against SciPy.
OTHER_BASELINE = {"mae", "gaussian", "nbinom"}


def fit(case, **changes):
    arguments = {key: math.inf if value == "Infinity" else value for key, value in case["arguments"].items()}
    arguments |= {"lambda_": arguments.pop("lambda"), "validation": arguments.pop("validation_rows")}
    if isinstance(arguments["optimizer"], dict):
        arguments["optimizer"] = config_optimizer(**arguments["optimizer"])
    if schedule := arguments["lr_scheduler"]:
        arguments["lr_scheduler"] = config_lr_scheduler(
            **{key: RATE_FUNCTIONS[value] if key == "lr_lambda" else value for key, value in schedule.items()}
        )
    start = as_coef(case["initial"], arguments["loss"])
    return dnn(case["formula"], DATA, **arguments | changes, start=start, standardize=False, verbose=False)


def assert_matches(model, case):
    expected, loss = case["expected"], case["arguments"]["loss"]
    losses = model.losses
    assert losses["epoch"].tolist() == list(range(1, expected["epochs_run"] + 1))
    assert_close(losses["train_l"], expected["train_loss"])
    assert_close(losses["valid_l"], expected["valid_loss"] or math.nan)
    assert_close(losses["lr"][: len(expected["lr"])], expected["lr"], 1e-9)
    assert (model.status[0] != "burnin") == expected["successful"]
    if loss not in OTHER_BASELINE:
        assert_close(model.baseloss, expected["baseline_loss"])
    for epoch, key in (("last", "final"), ("best", "best")):
        if key in expected:
            model.use_model_epoch = epoch
            assert_same_coef(model.coef(), as_coef(expected[key], loss))


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "known_issue" not in case])
def test_matches_cito(name):
    case = CASES[name]
    with (
        contextlib.nullcontext()
        if case["expected"]["successful"]
        else pytest.warns(CitoWarning, match="gave up")
    ):
        model = fit(case)
    if "continue_training" in case:
        model = model.continue_training(**case["continue_training"])
    assert_matches(model, case)


@pytest.mark.parametrize("name", ["continue_adam", "continue_scheduler"])
def test_init_optimizer_restarts_as_cito_does(name):
    assert_matches(fit(CASES[name]).continue_training(epochs=3, init_optimizer=True), CASES[name])


@pytest.mark.parametrize("name", ["continue_adam", "continue_scheduler"])
def test_continuing_goes_on_where_cito_restarts(name):
    continued, whole = fit(CASES[name]).continue_training(epochs=3), fit(CASES[name], epochs=6)
    assert_same_coef(continued.coef(), whole.coef(), 0)
    assert continued.losses.equals(whole.losses)
