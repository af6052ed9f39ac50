"""Effects that the data cannot give: aliased ones, and those without a finite estimate."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

from pycito import CitoWarning, objectives
from tests.explain.examples import estimates, fit, sample

RNG = np.random.default_rng(7)
DATA = sample(280).assign(weekday=np.arange(280) % 7)
DATA["day"] = np.array(["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"])[DATA.weekday]
DATA["weekend"] = DATA.weekday >= 5
DATA["count"] = RNG.poisson(np.exp(1 + DATA.a / 3)) * (DATA.f != "w")
DATA["hit"] = RNG.binomial(1, 0.5, 280) * (DATA.f != "w")
DATA["label"] = np.where(DATA.hit == 1, "x", RNG.choice(["y", "z"], 280))
MODELS = {"linear": {"hidden": None}, "network": {"epochs": 2, "hidden": 4}}


def without_estimate(result):
    table = result.to_frame()
    assert table.loc[table["estimate"].isna(), ["se", "lower", "upper", "p_value"]].isna().all(axis=None)
    return set(table["variable"][table["estimate"].isna()])


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize(
    ("terms", "columns", "aliased"),
    [
        ("day + weekend", {}, {"day[Sat]", "day[Sun]", "weekend[True]"}),
        ("b + c", {"c": 2 * DATA.b}, {"b", "c"}),
        ("b + c", {"c": (1e9 - 1e6 * DATA.b)}, {"b", "c"}),
        ("b + p + c", {"c": DATA.b - DATA.p}, {"b", "p", "c"}),
        ("f + c", {"c": DATA.f.map({"u": 0, "v": 0, "w": 1})}, {"f[w]", "c"}),
        ("b + I(2 * b)", {}, set()),
        ("b + c", {"c": DATA.b + RNG.normal(0, 0.1, 280)}, set()),
        ("b + p", {"b": DATA.b.mask(DATA.index == 0, 1e6), "p": DATA.p.mask(DATA.index == 0, 1e6)}, set()),
        ("f * year + I(year^2)", {"year": 2000 + DATA.weekday}, set()),
    ],
)
def test_linear_relations_leave_effects_open(kind, terms, columns, aliased):
    effects = fit(
        f"y ~ a + {terms}", DATA.assign(**columns), bootstrap=3, **MODELS[kind]
    ).conditional_effects()
    assert without_estimate(effects) == aliased
    assert all(label in effects.notes[0] for label in aliased)


def test_the_other_effects_are_those_of_the_model_without_the_copy():
    expected = smf.ols("y ~ a + C(day, Treatment('Fri'))", DATA).fit().params
    found = estimates(fit("y ~ a + day + weekend", DATA, hidden=None).conditional_effects())
    assert_allclose(found[["day[Mon]", "a"]], expected.iloc[[1, -1]], 1e-4)


@pytest.mark.parametrize(
    ("terms", "columns"),
    [
        ("p + c", {"c": np.log(DATA.p)}),
        ("b + c", {"c": DATA.b**2}),
        ("b + p + c", {"c": DATA.b * DATA.p}),
        ("b + c", {"b": (5 * DATA.b).round(1), "c": (9 * DATA.b + 32).round(1)}),
        ("weekday + c", {"c": DATA.weekend.astype(int)}),
    ],
)
def test_a_network_cannot_tell_a_variable_from_its_curve_but_a_linear_model_can(terms, columns):
    linear, network = (
        fit(f"y ~ a + {terms}", DATA.assign(**columns), **own).conditional_effects()
        for own in MODELS.values()
    )
    assert without_estimate(network) == set(terms.split(" + "))
    assert not without_estimate(linear)


def test_more_columns_than_rows_leave_a_network_only_its_copies_open():
    data = pd.DataFrame(RNG.normal(size=(30, 40))).add_prefix("x").assign(y=DATA.y[:30])
    model = fit("y ~ .", data.assign(x1=-data.x0), **MODELS["network"])
    assert without_estimate(model.conditional_effects()) == {"x0", "x1"}
    assert len(without_estimate(fit("y ~ .", data, hidden=None).conditional_effects())) == 40


def test_aliased_variables_keep_the_models_curves_but_get_no_band():
    model = fit("y ~ a + b + c", DATA.assign(c=2 * DATA.b), hidden=None, bootstrap=3)
    for table in (model.ale().to_frame(), model.pdp().to_frame()):
        assert table["estimate"].notna().all()
        assert table["se"].isna().equals(table["variable"] != "a")
    assert without_estimate(model.conditional_effects(interactions=True, by=DATA.f)) == {
        "b",
        "c",
        "a:b",
        "a:c",
        "b:c",
    }


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize(
    ("response", "loss"),
    [
        *(("count", loss) for loss in ("poisson", "nbinom", "zip", "zinb", "tweedie")),
        ("hit", "binomial"),
        ("I(1 - hit)", sm.families.Binomial(sm.families.links.Probit())),
        ("cbind(count, weekday + 1)", "binomial"),
        ("cbind(count, weekday + 1, weekday)", "multinomial"),
        ("label", "cross-entropy"),
    ],
)
def test_a_level_at_a_bound_has_no_finite_estimate(kind, response, loss):
    model = fit(f"{response} ~ a + f", DATA, loss=loss, **MODELS[kind])
    assert without_estimate(model.conditional_effects(type="link")) == {"f[w]"}
    assert not without_estimate(model.conditional_effects())
    assert "no finite estimate on the link scale for f[w]" in repr(model.summary())


def test_only_the_response_at_its_bound_lacks_an_estimate():
    model = fit("cbind(y, count) ~ f", DATA, loss=objectives({"y": "gaussian", "count": "poisson"}), epochs=2)
    table = model.conditional_effects(type="link").to_frame()
    assert table.loc[table["estimate"].isna(), ["variable", "response"]].to_numpy().tolist() == [
        ["f[w]", "count"]
    ]


def test_a_linear_model_finds_any_direction_without_an_end():
    data = DATA.assign(dose=DATA.p * (DATA.f == "w"), sure=DATA.a + DATA.b > 1)
    counts = fit("count ~ a + dose", data, loss="poisson", hidden=None)
    assert without_estimate(counts.conditional_effects(type="link")) == {"dose"}
    expected = smf.poisson("count ~ a", data[data.dose == 0]).fit(disp=0).params["a"]
    assert_allclose(estimates(counts.conditional_effects(type="link"))["a"], expected, 1e-3)
    with pytest.warns(CitoWarning, match="separate the classes"):
        classes = fit("sure ~ a + b", data, loss="binomial", hidden=None)
    assert without_estimate(classes.conditional_effects(type="link")) == {"a", "b"}


def test_zeros_that_a_finite_output_reaches_have_an_estimate():
    for loss in ("mse", sm.families.Poisson(sm.families.links.Sqrt())):
        assert not without_estimate(
            fit("count ~ f", DATA, loss=loss, hidden=None).conditional_effects(type="link")
        )


def test_a_few_zeros_are_no_proof_of_a_lower_rate():
    data = DATA.assign(count=RNG.poisson(0.3, 280) * (DATA.index > 3), f=np.where(DATA.index > 3, "u", "v"))
    row = (
        fit("count ~ f", data, loss="poisson", hidden=None, bootstrap=20)
        .conditional_effects()
        .to_frame()
        .iloc[0]
    )
    assert row.estimate == pytest.approx(-data["count"][4:].mean(), abs=0.05)
    assert row.lower < 0 < row.upper


@pytest.mark.parametrize("rows", [280, 25_000])
def test_a_linear_model_without_an_optimum_does_not_call_itself_converged(rows):
    data = sample(rows).assign(hit=RNG.integers(0, 2, rows), dose=0.0)
    data.loc[[1, 3, 5], ["hit", "dose"]] = [[0, 1], [0, 2], [0, 3]]
    sound, endless = (
        fit(f"hit ~ {terms}", data, loss="binomial", hidden=None) for terms in ("a", "a + dose")
    )
    assert (sound.status.item(), endless.status.item()) == ("converged", "no_finite_estimate")
    assert "converged" not in repr(endless)
    assert "no finite estimate on the link scale for dose" in repr(endless)


def test_properties_of_a_few_sites_are_not_aliased():
    sites = np.random.default_rng(1).normal(size=(10, 2))[np.arange(280) % 10]
    data = DATA.assign(heat=sites[:, 0], rain=sites[:, 1], fenced=np.arange(280) % 2)
    assert not without_estimate(
        fit("y ~ heat + rain + fenced", data, **MODELS["network"]).conditional_effects()
    )


def test_intervals_of_small_groups_are_near_the_exact_binomial_ones():
    events, trials = {"most": 14, "none": 0, "half": 10}, {"most": 16, "none": 11, "half": 20}
    data = pd.DataFrame(
        [(g, int(k < events[g])) for g in trials for k in range(trials[g])], columns=["g", "y"]
    )
    model = fit("y ~ g", data, loss="binomial", hidden=None, bootstrap=100)
    exact = [stats.binomtest(events[g], trials[g]).proportion_ci() for g in trials]
    predicted = model.predict_interval(pd.DataFrame({"g": list(trials)}))
    assert_allclose(predicted[["lower", "upper"]], exact, atol=0.07)
    assert_allclose(
        model.pdp().to_frame().set_index("x").loc[list(trials), ["lower", "upper"]], exact, atol=0.07
    )
