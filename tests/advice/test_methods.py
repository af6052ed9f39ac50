"""Advice from the methods of a fitted model."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import pycito
from pycito import objectives
from tests.advice.following import (
    IMAGES,
    INPUTS,
    TABLE,
    N,
    X,
    Y,
    case,
    fit,
    fit_cnn,
    fit_mmn,
    fit_xy,
    follow,
    gaps,
    of,
    table,
)

plain, booted, of_xy, of_cnn, of_mmn = of(), of(bootstrap=8), of(fit_xy), of(fit_cnn), of(fit_mmn)
classes = partial(of, formula="label ~ a", loss="cross-entropy")
DAYS = pd.Series(pd.date_range("2021-03-01", periods=N))
IN_UTC = DAYS.dt.tz_localize("UTC")
COUNTS = TABLE[["k", "m"]].to_numpy()
WITH_ROWS = {
    "predict": "newdata",
    "model_matrix": "newdata",
    "simulate": "newdata",
    "predict_interval": "newdata",
}
WITH_ROWS |= dict.fromkeys(["score", "ale", "pdp", "importance", "conditional_effects"], "data")
NEW_LEVEL = table(g=TABLE["g"].mask(TABLE.index < 3, "new"))


def converted(says, trained, wrong, convert):
    predict = of(formula="y ~ z", data=table(z=trained))("predict")
    return case(says, predict, {"newdata": {"z": wrong}}, {"newdata": {"z": convert(wrong)}})


NEW_ROWS = [
    *[
        case(
            'unseen="average"',
            booted(method),
            {rows: NEW_LEVEL},
            {"unseen": "average"},
            {rows: NEW_LEVEL[3:]},
        )
        for method, rows in WITH_ROWS.items()
    ],
    converted("pd.to_numeric", X["a"], X["a"].astype(str), pd.to_numeric),
    converted("pd.to_datetime", DAYS, DAYS.dt.strftime("%d %b %Y"), pd.to_datetime),
    converted("pd.to_timedelta", DAYS - DAYS[0], (DAYS - DAYS[0]).astype(str), pd.to_timedelta),
    converted('.astype("boolean")', Y > 0, TABLE["hit"], lambda z: z.astype("boolean")),
    converted("== 'yes'", Y > 0, (Y > 0).map({True: "yes", False: "no"}), lambda z: z == "yes"),
    converted("column > 0", Y > 0, TABLE["k"], lambda z: z > 0),
    converted(".astype(float)", TABLE["hit"], Y > 0, lambda z: z.astype(float)),
    converted(".dt.tz_localize('UTC')", IN_UTC, DAYS, lambda z: z.dt.tz_localize("UTC")),
    converted(".dt.tz_localize(None)", DAYS, IN_UTC, lambda z: z.dt.tz_localize(None)),
    case(
        "a dict with the columns",
        of(formula="y ~ a")("predict"),
        {"newdata": np.ones((3, 1))},
        {"newdata": {"a": [1]}},
    ),
    case("also for a single row", of_xy("predict"), {"newdata": np.ones(2)}, {"newdata": np.ones((1, 2))}),
    case("Pass data as well", of_xy("score"), {"Y": Y}, {"data": X}),
    case("Pass data as well", of_xy("importance"), {"Y": Y, "method": "permutation"}, {"data": X}),
    case("Pass newdata as well", of_xy("simulate"), {"Y": Y}, {"newdata": X}),
    case(
        "Drop those rows",
        classes()("score"),
        {"data": table(label=TABLE["label"].mask(Y > 1, "new"))},
        {"data": TABLE[Y <= 1]},
    ),
]

strict = of(na_action="raise")
GAPS = [
    *[
        case(
            "Drop those rows or supply the values",
            strict("score"),
            {"data": gaps(name)},
            {"data": gaps(name).dropna()},
        )
        for name in "ay"
    ],
    case(
        "Drop those rows",
        strict("importance"),
        {"data": gaps("y"), "method": "permutation"},
        {"data": gaps("y").dropna()},
    ),
    case(
        "To keep more, supply the missing values.",
        plain("score"),
        {"data": gaps("a", 30)},
        {"data": gaps("a", 30).fillna(0)},
    ),
    case("To get some, supply the missing values.", plain("score"), {"data": gaps("y", N)}, {"data": TABLE}),
]

RESPONSE_AS_Y = [
    case("Y=", of_xy("score"), {"data": X}, {"Y": Y}),
    case("Y=", of_xy("score"), {"data": X.to_numpy()}, {"Y": Y}),
    case("Y=", of_xy("importance"), {"data": X, "method": "permutation"}, {"Y": Y}),
    case("Y=", of_xy("continue_training"), {"X": X, "epochs": 1}, {"Y": Y}),
    case("Y=", of(fit_xy, Y=X)("score"), {"data": X}, {"Y": X}),
    case("Y=", of_cnn("score"), {"data": IMAGES}, {"Y": Y}),
    case("Y=", of_cnn("score"), {"data": (IMAGES, Y)}, {"data": IMAGES, "Y": Y}),
    case("Y=", of(fit_xy, Y=COUNTS, loss="binomial")("simulate"), {"newdata": X}, {"Y": COUNTS}),
    case("Y=", of(fit_cnn, Y=COUNTS, loss="binomial")("simulate"), {"newdata": IMAGES}, {"Y": COUNTS}),
    case(
        "Y=",
        of(fit_cnn, Y=COUNTS, loss="binomial", bootstrap=8)("predict_interval"),
        {"newdata": IMAGES, "kind": "prediction"},
        {"Y": COUNTS},
    ),
]

effects = plain("conditional_effects")
validated = of(validation=0.2)
joint = partial(fit, formula="~ a", loss=objectives({"y": "mse", "k": "poisson"}))
EXPLAINING = [
    case("return_embeddings=True", plain("predict"), {"layer": 0}, {"return_embeddings": True}),
    case(
        "Leave it out", of(hidden=None)("predict"), {"layer": 0, "return_embeddings": True}, {"layer": None}
    ),
    case(
        "Embed a factor with e()",
        plain("embeddings"),
        {"column": "g"},
        partial(of(formula="y ~ e(g)")("embeddings"), column="g"),
    ),
    case("bootstrap=30 or more", plain("predict_interval"), {}, booted("predict_interval")),
    case(
        "with validation=0.2",
        plain("predict_interval"),
        {"kind": "prediction", "level": 0.5},
        *(partial(m("predict_interval"), kind="prediction", level=0.5) for m in (booted, validated)),
    ),
    case(
        "with validation=0.2",
        plain("importance"),
        {"method": "conditional"},
        *(partial(m("importance"), method="conditional") for m in (booted, validated)),
    ),
    case(
        "Lower the level",
        validated("predict_interval"),
        {"kind": "prediction"},
        {"level": 0.5},
        partial(of(bootstrap=30)("predict_interval"), kind="prediction"),
    ),
    case(
        "kind='confidence'",
        classes(bootstrap=3)("predict_interval"),
        {"kind": "prediction"},
        {"kind": "confidence"},
    ),
    case("Pass other rows as data", of(na_action="impute")("ale"), {"data": gaps("a", N)}, {"data": TABLE}),
    case(
        "Choose a smaller K or another variable",
        plain("ale"),
        {"variable": "a:b", "data": table(a=1)},
        {"variable": "b:g"},
    ),
    case(
        "kind='confidence'",
        of(formula="~ a", loss=objectives(dict.fromkeys(["g", "label"], "cross-entropy")), bootstrap=8)(
            "predict_interval"
        ),
        {"kind": "prediction"},
        {"kind": "confidence"},
    ),
    case("as in 'a:b'", plain("ale"), {"variable": "a:a"}, {"variable": "a:b"}),
    case("Pass the table as data", effects, {"by": "site"}, {"data": TABLE}, {"by": TABLE["site"]}),
    case(
        "pd.qcut",
        effects,
        {"data": (BIG := pd.concat([TABLE] * 30).assign(a=range(30 * N))), "by": "a"},
        {"by": pd.qcut(BIG["a"], 3)},
    ),
    case("loss=objectives({...})", lambda: fit().pareto_front, {}, lambda: joint().pareto_front),
    case(
        "lr=tune()",
        plain("plot"),
        {"plot_type": "tuning"},
        partial(of(lr=pycito.tune(), tuning={"CV": 2, "steps": 2})("plot"), plot_type="tuning"),
    ),
    *[
        case("See gradient_maps()", of_cnn(method), {}, of_cnn("gradient_maps"))
        for method in ("ale", "pdp", "importance", "conditional_effects")
    ],
    case(
        "See conditional_effects()",
        (TABULAR := of(fit_mmn, formula="y ~ dnn(~ a, data=table)"))("gradient_maps"),
        {},
        TABULAR("conditional_effects"),
    ),
    case(
        "Pass more rows as data",
        of_mmn("input_importance"),
        {"data": {k: v if k == "arch" else v[:1] for k, v in INPUTS.items()}},
        {"data": INPUTS},
    ),
]


def in_r(function, **keywords):
    return function(fit(bootstrap=2), **keywords)


AS_IN_CITO = [
    case(
        "bootstrap_parallel=",
        partial(in_r, pycito.continue_training),
        {"parallel": False},
        partial(in_r, pycito.continue_training, epochs=1, bootstrap_parallel=False),
    ),
    case(
        "model.models[k].plot('arch')",
        partial(in_r, pycito.plot),
        {"which_model": 2},
        lambda: fit(bootstrap=2).models[1].plot("arch"),
    ),
    case(
        "data=table.sample(frac=0.1)",
        partial(in_r, pycito.conditionalEffects),
        {"subsample": 0.1},
        partial(in_r, pycito.conditionalEffects, data=TABLE.sample(frac=0.1, random_state=1)),
    ),
    case(
        "the result's values",
        partial(in_r, pycito.conditionalEffects),
        {"return_vars": True},
        lambda: effects().values,
    ),
]


def estimated(kind="DNNRegressor", X=X, y=Y, new=None, **parameters):
    pytest.importorskip("sklearn")
    return (
        getattr(pycito.sklearn, kind)(hidden=4, epochs=1, ensemble=1, random_state=1, **parameters)
        .fit(X, y)
        .predict(X if new is None else new)
    )


ESTIMATORS = [
    case(
        "na_action='impute'",
        estimated,
        {"X": gaps("g")[["a", "g"]], "na_action": "raise"},
        {"na_action": "impute"},
    ),
    case(
        'set_params(unseen="average")',
        estimated,
        {"X": TABLE[["g"]], "new": NEW_LEVEL[["g"]], "unseen": "error"},
        {"unseen": "average"},
    ),
    case(
        "Use 'cross-entropy' or 'binomial'",
        estimated,
        {"kind": "DNNClassifier", "y": Y > 0, "loss": "mse"},
        {"loss": "cross-entropy"},
        {"loss": "binomial"},
    ),
]


@pytest.mark.parametrize(
    ("says", "mistaken", "fixes"), NEW_ROWS + GAPS + RESPONSE_AS_Y + EXPLAINING + AS_IN_CITO + ESTIMATORS
)
def test_the_advice_works(says, mistaken, fixes):
    follow(says, mistaken, fixes)
