"""Advice on the settings of a fit, of its continuation, and of tuning."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from pycito import config_lr_scheduler, config_optimizer, config_tuning, each_batch, stop_at, tune
from tests.advice.following import (
    TABLE,
    N,
    X,
    Y,
    case,
    fit,
    fit_mmn,
    fit_xy,
    follow,
    gaps,
    of,
    table,
)

ONE_SITE = table(site=0)
BLOCKED = {"bootstrap": 3, "bootstrap_blocking_variable": "site"}
LINEAR = {"hidden": None, "optimizer": "auto", "epochs": None, "lr": None}
WILD = {"optimizer": "sgd", "lr": 1e6, "epochs": 3}
FEW = config_tuning(CV=2, steps=2)


def scheduled(type, call=fit, epochs=2, **options):
    return call(lr_scheduler=config_lr_scheduler(type, **options), epochs=epochs)


def tuned(name, **arguments):
    return fit(**{name: tune(**arguments)}, tuning=FEW)


def on_workers(**arguments):
    with pytest.importorskip("joblib").parallel_config(backend="loky"):
        return fit(bootstrap=2, callbacks=each_batch(lambda state: None), **arguments)


def started(member=None):
    return fit(bootstrap=3, start=fit(bootstrap=2).coef(member))


ROWS = [
    case("Leave out ensemble", fit, {"bootstrap": 2, "ensemble": 2}, {"ensemble": None}),
    case(
        "a table, or a pair (X, Y)",
        fit,
        {"validation": "a"},
        *({"validation": v} for v in (0.2, [0, 1], Y > 1, TABLE)),
    ),
    case("a table, or a pair (X, Y)", fit_xy, {"validation": X.to_numpy()}, {"validation": (X, Y)}),
    case("validation=(X, Y)", fit_xy, {"validation": X}, {"validation": (X, Y)}),
    case("Hold out fewer rows", fit, {"validation": range(N)}, {"validation": range(5)}),
    case(
        "bootstrap_blocking_variable=None",
        fit,
        BLOCKED | {"data": ONE_SITE},
        {"bootstrap_blocking_variable": None},
    ),
    case(
        ".reindex(data.index)",
        fit,
        {"weights": TABLE["m"][::-1]},
        {"weights": TABLE["m"][::-1].reindex(TABLE.index)},
    ),
    case("or one value per row", fit_xy, {"weights": "m"}, {"weights": TABLE["m"]}),
    case("na_action='impute'", fit, {"data": gaps("a"), "na_action": "raise"}, {"na_action": "impute"}),
    case(
        "na_action='impute'",
        fit,
        {"data": gaps("g"), "formula": "y ~ e(g)", "na_action": "raise"},
        {"na_action": "impute"},
    ),
    case(
        "To keep more, supply the missing values.",
        fit,
        {"data": gaps("a", 30), "formula": "y ~ b + offset(a)"},
        {"data": TABLE},
    ),
    case("To keep more, supply the missing values.", fit, {"data": gaps("y", 30)}, {"data": TABLE}),
    case(
        "Labels repeat",
        fit,
        {"data": TABLE.set_index("k"), "weights": TABLE.set_index("k")["m"][::-1]},
        {"weights": TABLE["m"].to_numpy()},
    ),
    case(
        "na_action='impute'", fit, {"data": gaps("a", 30)}, {"na_action": "impute"}, {"formula": "y ~ b + g"}
    ),
]

SETTINGS = [
    case(
        "Pass validation=0.2", fit, {"validation_every": 1}, {"validation": 0.2}, {"validation_every": None}
    ),
    case("Pass validation=0.2", fit, {"monitor": "valid_l"}, {"validation": 0.2}),
    case("one per", fit, {"hidden": [3, 3], "dropout": [0.1] * 3}, {"dropout": 0.1}, {"dropout": [0.1, 0.1]}),
    case("one per", fit, {"hidden": [3, 3], "bias": [True] * 5}, {"bias": [True] * 3}),
    case(
        "optimizer='auto'",
        fit,
        WILD | {"lr": None, "standardize": False, "data": table(b=X["b"] * 1e6)},
        {"standardize": True},
        {"optimizer": "auto"},
    ),
    case("a larger burnin", fit, {"burnin": 1, "epochs": 3, "lr": 1e-9, "formula": "a ~ k"}, {"burnin": 5}),
    case(
        "Add a penalty with lambda_",
        fit,
        LINEAR | {"formula": "I(a > 0) ~ a", "loss": "binomial"},
        {"lambda_": 0.01},
    ),
    case("bootstrap_parallel=False", on_workers, {"bootstrap_parallel": 2}, {"bootstrap_parallel": False}),
    case("device='cpu'", fit, {"device": "cuda:99"}, {"device": "cpu"}),
    case("model.coef(member=0)", started, {}, {"member": 0}),
    case("stop_at(seconds=60)", fit, {"callbacks": stop_at}, {"callbacks": stop_at(seconds=60)}),
    case(
        "Give the peak as lr",
        scheduled,
        {"type": "one_cycle", "max_lr": 0.1, "reference_batchsize": 8},
        {"max_lr": None},
    ),
    case(
        "Raise total_steps, or leave it out",
        scheduled,
        {"type": "one_cycle", "total_steps": 3, "epochs": 4},
        {"total_steps": 4},
        {"total_steps": None},
    ),
    case(
        "Lower min_lr",
        scheduled,
        {"type": "reduce_on_plateau", "min_lr": 1e-3, "stop_lr": 1e-4},
        {"min_lr": 1e-5},
    ),
    case(
        "lambda epoch: 0.9", scheduled, {"type": "lambda", "lr_lambda": 0.9}, {"lr_lambda": lambda epoch: 0.9}
    ),
    case(
        "a momentum above 0",
        lambda **o: fit(optimizer=config_optimizer("sgd", **o)),
        {"nesterov": True},
        {"momentum": 0.5},
    ),
]

TUNING = [
    case("lr=tune()", fit, {"tuning": FEW}, {"lr": tune()}),
    case(
        "Give or tune lambda_", fit, {"alpha": tune(), "tuning": FEW}, {"lambda_": 0.1}, {"lambda_": tune()}
    ),
    case("Choose a smaller CV", fit, {"lr": tune(), "tuning": config_tuning(CV=50)}, {"tuning": FEW}),
    case("Swap them", tuned, {"name": "lr", "lower": 0.1, "upper": 0.01}, {"lower": 0.01, "upper": 0.1}),
    case(
        "tune(values=[...])",
        tuned,
        {"name": "activation", "lower": 1, "upper": 2},
        partial(tuned, "activation"),
        partial(tuned, "activation", values=["relu"]),
    ),
    case(
        "tune(10, 50, fixed='depth', additional=2)",
        tuned,
        {"name": "hidden", "lower": 10, "upper": 50},
        {"fixed": "depth", "additional": 2},
    ),
    case(
        "name a smaller lr",
        fit,
        WILD | {"dropout": tune(), "tuning": FEW},
        {"lr": 0.01},
        {"lr": tune(0.001, 0.01)},
    ),
]


def more(fitting=fit, **arguments):
    return partial(of(fitting, **arguments)("continue_training"), epochs=2)


HALF = TABLE[:21]
ON_MAE = config_lr_scheduler("reduce_on_plateau", monitor="mae")
CONTINUING = [
    case("Pass data as well", more(), {"weights": "m"}, {"data": TABLE}),
    case(
        "Pass weights for the new rows",
        more(weights=TABLE["m"]),
        {"data": HALF},
        {"weights": HALF["m"]},
        {"weights": None},
    ),
    case("Pass validation for the new rows", more(validation=[0, 30]), {"data": HALF}, {"validation": [0]}),
    case(
        "Pass bootstrap_blocking_variable for",
        more(bootstrap=2, bootstrap_blocking_variable=TABLE["site"]),
        {"data": HALF},
        {"bootstrap_blocking_variable": HALF["site"]},
    ),
    case(
        "bootstrap_blocking_variable=None",
        more(**BLOCKED),
        {"data": ONE_SITE},
        {"bootstrap_blocking_variable": None},
    ),
    case(
        "validation=0.2 together with data",
        more(),
        {"validation_every": 1},
        {"validation": 0.2, "data": TABLE},
    ),
    case(
        "Fit with metrics='mae'",
        more(),
        {"lr_scheduler": ON_MAE},
        partial(more(metrics="mae"), lr_scheduler=ON_MAE),
    ),
    case("optimizer='auto' with lr=None", more(), WILD, {"optimizer": "auto", "lr": None}, {"lr": 0.01}),
    case(
        "Raise total_steps",
        more(lr_scheduler=config_lr_scheduler("one_cycle", total_steps=2)),
        {},
        {"lr_scheduler": config_lr_scheduler("one_cycle", total_steps=9)},
        {"lr_scheduler": "one_cycle"},
    ),
    case("fusion_dropout", more(fit_mmn), {"dropout": 0.1}, partial(more(fit_mmn), fusion_dropout=0.1)),
    case("{'lr': 0.001}", more(), {"changed_params": 0.001}, {"changed_params": {"lr": 0.001}}),
    case("Drop those rows", more(na_action="raise"), {"data": gaps("a")}, {"data": gaps("a").dropna()}),
]


def replayed(type, options=None, **arguments):
    return config_lr_scheduler(type, **options or {}).replay(**{"history": [3, 2, 1], "lr": 0.1} | arguments)


REPLAYS = [
    case(
        "Choose another monitor",
        replayed,
        {
            "type": "reduce_on_plateau",
            "options": {"monitor": "valid_l"},
            "history": pd.DataFrame({"valid_l": [np.nan], "train_l": [1]}),
        },
        {"options": {"monitor": "train_l"}},
    ),
    case(
        "Pass higher_is_better=True",
        replayed,
        {"type": "reduce_on_plateau", "options": {"monitor": "own"}},
        {"higher_is_better": True},
    ),
    case(
        "Pass batchsize",
        replayed,
        {"type": "step", "options": {"step_size": 1, "reference_batchsize": 8}},
        {"batchsize": 4},
    ),
]


@pytest.mark.parametrize(("says", "mistaken", "fixes"), ROWS + SETTINGS + TUNING + CONTINUING + REPLAYS)
def test_the_advice_works(says, mistaken, fixes):
    follow(says, mistaken, fixes)
