"""Advice on losses, objectives and metrics."""

from functools import partial

import pytest

from pycito import metric, objective, objectives, quantile
from tests.advice.following import TABLE, case, fit, follow, of, table

SHARES = table(share=TABLE["k"] / (TABLE["k"] + TABLE["m"]), n=TABLE["k"] + TABLE["m"])


def loss(says, response, wrong, *right, data=SHARES):
    fixes = [each if isinstance(each, dict) else {"loss": each} for each in right]
    return case(says, fit, {"formula": f"{response} ~ a", "data": data, "loss": wrong}, *fixes)


def joint(formula="cbind(y, k) ~ a", combine="weights", **losses):
    return fit(formula=formula, loss=objectives(losses, combine=combine))


def squares(pred, true):
    return (pred - true) ** 2


def total(pred, true):
    return squares(pred, true).mean()


def scaled(pred, true, scale):
    return squares(pred, true) / scale.exp() + scale


def error(true, pred):
    return float(abs(true - pred).mean())


COUNTS = {"formula": "cbind(k, m) ~ a", "loss": "binomial"}
RESPONSES = [
    loss("Use loss='cross-entropy'", "label", "mse", "cross-entropy"),
    loss("Use loss='cross-entropy'", "label", "binomial", "cross-entropy"),
    loss("Use loss='mse' for measurements", "y", "cross-entropy", "mse"),
    *[
        loss("Use loss='mse' for negative values", "y", name, "mse")
        for name in ("poisson", "nbinom", "tweedie")
    ],
    loss("Use loss='tweedie' with zeros", "k", "gamma", "tweedie", "mse"),
    loss("Use loss='binomial' for proportions", "share", "beta", "binomial"),
    loss("cbind(successes, failures)", "k", "binomial", COUNTS),
    loss(
        "make the column a category",
        "z",
        "binomial",
        {"data": table(z=(TABLE["hit"] + 1).astype("category"))},
        data=table(z=TABLE["hit"] + 1),
    ),
    loss(
        "Use loss='bernoulli' for several", "cbind(hit, miss, k > 1)", "binomial", "bernoulli", "multinomial"
    ),
    loss(
        "Use loss='multinomial' for counts", "cbind(hit, k > 1)", "cross-entropy", "bernoulli", "multinomial"
    ),
    loss("Use loss='multinomial' for counts", "cbind(k, m)", "clogit", "multinomial"),
    loss("Use loss='binomial'", "hit", "mvp", "binomial"),
    loss("presence and absence", "cbind(k, m)", "mvp", {"formula": "cbind(k > 0, m > 1) ~ a"}),
    loss("loss=quantile([0.05, 0.5, 0.95])", "y", "quantile", quantile([0.05, 0.5, 0.95])),
    loss(
        "write objectives({...})",
        "cbind(y, k)",
        {"y": "mse", "k": "poisson"},
        objectives({"y": "mse", "k": "poisson"}),
    ),
    loss(
        "Use the identity link",
        "I(y - 9)",
        {"type": "gaussian", "link": "log"},
        {"loss": {"type": "gaussian", "link": "identity"}},
    ),
    case("Use weights instead", fit, {"class_weights": "balanced"}, {"class_weights": None, "weights": "m"}),
    case(
        "start={'loss_parameters': {...}}",
        fit,
        {"loss": "gaussian", "custom_parameters": {"sigma": 2.0}},
        {"custom_parameters": None, "start": {"loss_parameters": {"sigma": 2.0}}},
    ),
]

FUNCTIONS = [
    case("go in custom_parameters", fit, {"loss": scaled}, {"custom_parameters": {"scale": 1.0}}),
    case(
        "{'scale': 1.0}", fit, {"loss": scaled, "custom_parameters": 1}, {"custom_parameters": {"scale": 1.0}}
    ),
    case(
        "an argument named weights",
        fit,
        {"loss": total, "weights": "m"},
        {"loss": squares},
        {"loss": lambda pred, true, weights: (squares(pred, true) * weights).mean()},
    ),
    case(
        "a value per row",
        of(loss=total)("score"),
        {"per_row": True},
        partial(of(loss=squares)("score"), per_row=True),
    ),
    case(
        "into each function's objective(...)",
        fit,
        {
            "formula": "cbind(y, k) ~ a",
            "loss": objectives({"y": scaled, "k": "mse"}),
            "custom_parameters": {"scale": 1.0},
        },
        {
            "loss": objectives({"y": objective(scaled, custom_parameters={"scale": 1.0}), "k": "mse"}),
            "custom_parameters": None,
        },
    ),
    case(
        "Give the response as cbind(y, k)",
        joint,
        {"formula": "y ~ a", "y": "mse", "k": "mse"},
        {"formula": "cbind(y, k) ~ a"},
        {"formula": "~ a"},
    ),
    case("Give it a loss", joint, {"formula": "cbind(y, k, m) ~ a", "y": "mse", "k": "mse"}, {"m": "mse"}),
    case(
        "with columns=, or write it as a function",
        joint,
        {"formula": "k ~ a", "k": "mse", "rate": objective("poisson", on="k")},
        {"rate": objective("poisson", columns="k")},
        {"rate": objective(squares, on="k")},
    ),
    case(
        "combine='weights'",
        joint,
        {"y": objective("mse", weight=2), "k": "mse", "combine": "min_norm"},
        {"combine": "weights"},
        {"y": "mse"},
    ),
    case(
        "a loss of its own",
        joint,
        {"formula": "~ a", "y": "mse", "k": objective("mse", ["k", "g"])},
        {"k": "mse", "g": "cross-entropy"},
    ),
    case(
        "{'name': objective(loss, column)}",
        joint,
        {"formula": "~ a", "y": "mse", "train": objective("mse", "k")},
        partial(joint, y="mse", name=objective("mse", "k")),
    ),
]

METRICS = [
    case(
        "metric(function, higher_is_better=True)",
        fit,
        {"metrics": error, "monitor": "error"},
        {"metrics": metric(error, higher_is_better=True)},
    ),
    case("Fit with metrics='mae'", fit, {"monitor": "mae"}, {"metrics": "mae"}),
    case(
        "name one of its columns",
        fit,
        {
            "formula": "cbind(y, k) ~ a",
            "loss": objectives({"y": "mse", "k": "poisson"}),
            "monitor": "mae",
            "metrics": "mae",
        },
        {"monitor": "y_mae"},
    ),
    case(
        "metrics={'name': function}",
        fit,
        {"metrics": [error, error]},
        {"metrics": {"one": error, "two": error}},
    ),
    case("Pass it in a list", fit, {"metrics": {"own": "mae"}}, {"metrics": ["mae"]}),
    case(
        "Use type='response'",
        fit,
        {"metrics": metric(error, type="class")},
        {"metrics": metric(error, type="response")},
    ),
    case("does not suit this response", fit, {"metrics": "auc"}, {"metrics": "rmse"}, {"metrics": error}),
]

shares = partial(of, formula="share ~ a", data=SHARES, loss="binomial")
choices = partial(of, formula="cbind(hit, miss, k > 1) ~ a")
DISTRIBUTIONS = [
    case(
        "fit with loss='cross-entropy'",
        of(formula="k ~ a")("predict"),
        {"type": "class"},
        {"type": "response"},
        partial(of(formula="k ~ a", loss="cross-entropy")("predict"), type="class"),
    ),
    case("such as 'gaussian'", of(loss=squares)("simulate"), {}, of(loss="gaussian")("simulate")),
    case(
        "Use type='pearson'",
        of(formula="I(k / 2) ~ a", loss="poisson")("residuals"),
        {"type": "quantile"},
        {"type": "pearson"},
    ),
    case(
        "loss='beta' if none is 0 or 1",
        shares(data=SHARES.query("k > 0"))("simulate"),
        {},
        shares(weights="n")("simulate"),
        of(**COUNTS)("simulate"),
        shares(data=SHARES.query("k > 0"), loss="beta")("simulate"),
    ),
    case(
        "Round them",
        of(formula="cbind(k / 2, m) ~ a", loss="binomial")("simulate"),
        {},
        of(formula="cbind(round(k / 2), m) ~ a", loss="binomial")("simulate"),
    ),
    case(
        "loss='bernoulli' or loss='mvp'",
        choices(loss="clogit")("simulate"),
        {},
        choices(loss="bernoulli")("simulate"),
        choices(loss="mvp")("simulate"),
    ),
    case(
        "trials as weights",
        shares(weights="n")("simulate"),
        {"newdata": TABLE},
        {"weights": SHARES["n"]},
        {"weights": "m"},
    ),
    case("Leave it out", of()("simulate"), {"weights": TABLE["m"]}, {"weights": None}),
]

DEFINITIONS = [
    case(
        "without detach()", fit, {"loss": lambda pred, true: squares(pred.detach(), true)}, {"loss": squares}
    ),
    case(
        "one entry, 'name': objective(loss, columns)",
        lambda losses: fit(formula="~ a", loss=objectives(losses)),
        {"losses": ["mse", "mse"]},
        {"losses": {"y": "mse", "name": objective("mse", ["k", "m"])}},
        {"losses": {"y": "mse", "k": "mse"}},
    ),
    case("goes to loss= itself", joint, {"k": "poisson"}, partial(fit, formula="k ~ a", loss="poisson")),
    case(
        "List them all in one",
        joint,
        {"y": "mse", "k": objectives({"k": "mse", "m": "mse"})},
        {"formula": "~ a", "k": "mse", "m": "mse"},
    ),
    case("Give one a positive weight", joint, dict.fromkeys("yk", objective("mse", weight=0)), {"y": "mse"}),
    case(
        "Lower its k",
        fit,
        {"formula": "label ~ a", "loss": "cross-entropy", "metrics": "precision@5"},
        {"metrics": "precision@2"},
    ),
    case(
        "Give only 'loadings', shaped (2, 1)",
        fit,
        {
            "formula": "cbind(hit, k > 1) ~ a",
            "loss": "mvp",
            "start": {"loss_parameters": {"correlation": [[1, 0.5], [0.5, 1]]}},
        },
        {"start": {"loss_parameters": {"loadings": [[0.5], [0.1]]}}},
    ),
]


@pytest.mark.parametrize(
    ("says", "mistaken", "fixes"), RESPONSES + FUNCTIONS + METRICS + DISTRIBUTIONS + DEFINITIONS
)
def test_the_advice_works(says, mistaken, fixes):
    follow(says, mistaken, fixes)
