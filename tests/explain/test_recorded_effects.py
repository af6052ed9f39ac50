"""cito's recorded explanations of networks with fixed weights."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from pycito import dnn
from pycito.data.resampling import Split
from pycito.explain.importance.permutation import by_permutation
from pycito.explain.population import training_rows
from tests.recordings import as_coef, assert_close, load, table

RECORDING = load("effects")
DATA, NEWDATA = table(RECORDING["data"]), table(RECORDING["newdata"])
CASES = {case["id"]: case for case in RECORDING["cases"] + RECORDING["bootstrap_cases"]}
SINGLE, BOOTSTRAPPED = ([case["id"] for case in RECORDING[key]] for key in ("cases", "bootstrap_cases"))


@cache
def model_of(name):
    case = CASES[name]
    arguments = case["arguments"] | {"epochs": 0, "optimizer": "sgd", "verbose": False, "seed": 1}
    if name in SINGLE:
        return dnn(case["formula"], DATA, start=as_coef(case["weights"], arguments["loss"]), **arguments)
    each = [as_coef(member["weights"])["net_parameters"] for member in case["members"]]
    start = {"net_parameters": {key: np.stack([own[key] for own in each]) for key in each[0]}}
    model = dnn(case["formula"], DATA, start=start, bootstrap=len(each), **arguments)
    members = [
        replace(member, split=Split(np.array(recorded["rows"]), member.split.valid))
        for member, recorded in zip(model._fit.members, case["members"], strict=True)
    ]
    return type(model)(replace(model._fit, members=members))


def by_variable(frame, variables, column="estimate"):
    """Shaped (variable, response)."""
    return np.array([frame.loc[frame["variable"] == name, column] for name in variables])


def curve(frame, recorded):
    response = frame["response"].unique()[recorded["output"]]
    return frame[(frame["variable"] == recorded["variable"]) & (frame["response"] == response)]


def assert_same_curve(frame, recorded):
    found = curve(frame, recorded)
    # cito repeats the points of tied rows.
    _, distinct = np.unique(recorded["x"], return_index=True)
    if isinstance(recorded["x"][0], str):
        assert found["x"].tolist() == recorded["x"]
    else:
        assert_close(found["x"], np.array(recorded["x"])[distinct], 1e-9)
    assert_close(found["estimate"], np.array(recorded["y"])[distinct])
    assert_close(
        1.96 * found["se"], np.array(recorded["half_width"])[distinct] if "half_width" in recorded else np.nan
    )


def assert_same_bins(frame, recorded):
    """cito draws the height at a bin's end in its middle, and leaves out the start of the first."""
    found = curve(frame, recorded)
    assert_close(found["x"].rolling(2).mean()[1:], recorded["x"], 1e-9)
    assert_close(found["estimate"][1:] - found["estimate"][1:].mean(), recorded["y"])


@pytest.mark.parametrize("name", SINGLE)
def test_predictions(name):
    model, case = model_of(name), CASES[name]
    for scale in ("link", "response"):
        assert_close(model.predict(type=scale), case["predict"][scale])
        assert_close(model.predict(NEWDATA, type=scale), case["predict_newdata"][scale])
    assert_close(model.predict(NEWDATA, return_embeddings=True), case["last_hidden_newdata"])


@pytest.mark.parametrize("name", BOOTSTRAPPED)
def test_predictions_of_a_bootstrap(name):
    for reduce, expected in CASES[name]["predict_newdata"].items():
        for scale in ("link", "response"):
            assert_close(model_of(name).predict(NEWDATA, type=scale, reduce=reduce), expected[scale])


@pytest.mark.parametrize("name", SINGLE)
def test_conditional_effects(name):
    for recorded in CASES[name]["conditional_effects"]:
        arguments, variables = recorded["arguments"], recorded["expected"]["variables"]
        result = model_of(name).conditional_effects(**arguments)
        frame, values = result.to_frame(), result.values
        for response, expected in zip(
            frame["response"].unique(), recorded["expected"]["outputs"], strict=True
        ):
            rows = values[response] if values.columns.nlevels > 1 else values
            averages = frame[frame["response"] == response].set_index("variable")["estimate"]
            for i, j in zip(*np.triu_indices(len(variables)), strict=True):
                label, factor = variables[i], 1
                if i != j and not arguments["interactions"]:
                    continue
                if i != j:
                    # cito halves the mixed derivative, and divides the four corners by one step twice.
                    label = f"{variables[i]}:{variables[j]}"
                    steps = DATA[variables[j]].std() / DATA[variables[i]].std()
                    factor = steps if arguments["method"] == "finite" else 0.5
                own = rows[label] * factor
                assert_close(averages[label] * factor, expected["mean"][i][j], 5e-4)
                assert_close(
                    [own.abs().sum(), own.std()], [expected["abs"][i][j], expected["sd"][i][j]], 5e-4
                )
                if "rows" in expected:
                    assert_close(own, np.array(expected["rows"])[:, i, j], 5e-4)


@pytest.mark.parametrize("name", SINGLE)
def test_summary(name):
    for recorded in CASES[name]["summary"]:
        summary, expected = model_of(name).summary(**recorded["arguments"]), recorded["expected"]
        for frame, key in ((summary.importance, "importance"), (summary.effects, "ace")):
            found = by_variable(frame, expected[key]["variables"])
            assert found.shape == np.shape(expected[key]["values"])
            assert_close(found, expected[key]["values"], 1e-3)
            assert frame[["se", "lower", "upper", "p_value"]].isna().all(axis=None)


@pytest.mark.parametrize("name", SINGLE)
def test_permutation_importance(name):
    model, expected = model_of(name), CASES[name]["permutation_importance"]["expected"]
    rows = training_rows(model._fit)
    for output, permutations in enumerate(np.array(expected["permutations"])):
        orders = dict(zip(expected["variables"], permutations, strict=True))

        def shuffle(variable, orders=orders):
            return rows.columns[variable][orders.get(variable, np.tile(np.arange(len(rows)), (2, 1)))]

        frame = by_permutation(model._explainer, rows, model._fit.dataset, shuffle, 2)
        assert_close(
            by_variable(frame, expected["variables"])[:, output], np.array(expected["values"])[:, output]
        )


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name]["pdp"] != "error"])
def test_pdp(name):
    for recorded in CASES[name]["pdp"]:
        scale = "link" if isinstance(recorded["x"][0], str) else "response"  # as cito has it for factors
        assert_same_curve(model_of(name).pdp(recorded["variable"], type=scale).to_frame(), recorded)


@pytest.mark.parametrize("name", [name for name in SINGLE if CASES[name]["ice"]["expected"] != "error"])
def test_ice(name):
    arguments = CASES[name]["ice"]["arguments"]
    ice = model_of(name).pdp(arguments["variable"], ice=True, resolution_ice=arguments["resolution.ice"]).ice
    for recorded in CASES[name]["ice"]["expected"]:
        found = curve(ice, recorded).pivot(index="row", columns="x", values="estimate")
        assert_close(found.columns, recorded["x"], 1e-9)
        assert_close(found, recorded["y"])


@pytest.mark.parametrize("name", CASES)
def test_ale(name):
    for recorded in CASES[name]["ale"]:
        if name in SINGLE or not recorded["arguments"]["analytical"]:
            frame = model_of(name).ale(**recorded["arguments"]).to_frame()
            for expected in recorded["expected"]:
                (assert_same_curve if recorded["arguments"]["analytical"] else assert_same_bins)(
                    frame, expected
                )


@pytest.mark.parametrize("name", BOOTSTRAPPED)
def test_analytical_ale_of_a_bootstrap_pools_the_curves_on_the_original_rows(name):
    model = model_of(name)
    each = np.array([member.ale().to_frame()["estimate"] for member in model.models])
    assert_close(model.ale().to_frame()[["estimate", "se"]].T, [each.mean(0), each.std(0, ddof=1)], 1e-6)


@pytest.mark.parametrize("name", BOOTSTRAPPED)
def test_summary_of_a_bootstrap(name):
    for recorded in CASES[name]["summary"]:
        arguments = dict(recorded["arguments"])
        shrunk = np.sqrt(3) if arguments.pop("adjust_se") else 1
        summary = model_of(name).summary(**arguments)
        for frame, key, factor in ((summary.importance, "importance", shrunk), (summary.effects, "ace", 1)):
            expected = recorded["expected"][key]
            found = frame[frame["variable"].isin(expected["variable"])]
            assert found["variable"].tolist() == expected["variable"]
            assert_close(found["estimate"], expected["estimate"], 5e-4)
            assert_close(found["se"] / factor, expected["se"], 5e-4)
        assert summary.importance["p_value"].isna().all()


@pytest.mark.parametrize("name", BOOTSTRAPPED)
def test_interactions_of_a_bootstrap(name):
    recorded = CASES[name]["conditional_effects"]
    frame = model_of(name).conditional_effects(**recorded["arguments"]).to_frame()
    for column, key in (("estimate", "mean"), ("se", "se")):
        expected = np.array(recorded["expected"][key])
        found = by_variable(frame, ["x1", "x2", "x1:x2"], column)
        assert_close(found, [expected[:, 0, 0], expected[:, 1, 1], 2 * expected[:, 0, 1]], 5e-4)
