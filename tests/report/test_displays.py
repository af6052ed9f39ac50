"""Results as text, as HTML and as figures."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from plotly.io import from_json
from scipy.stats import probplot

from pycito import CitoError, config_tuning, quantile, tune
from tests.explain.examples import fit, linear, sample, untrained
from tests.fitting import quick

DATA = sample()
PLOTS = ["ALE", "PDP", "effects", "importance", "residuals", "arch"]


def test_the_summary_has_a_header_both_tables_and_marks():
    summary = fit("y ~ a + p + f", DATA, hidden=None, bootstrap=20).summary()
    for shown in (repr(summary), summary._repr_html_()):
        for part in ("y ~ a + p + f", "baseline", "120", "20 bootstrap replicates", "f[v]", "f[u]", "***"):
            assert part in shown
    assert [line.endswith("***") for line in repr(summary).splitlines() if line[:2] in ("a ", "p ")][2:] == [
        True,
        False,
    ]
    assert summary.to_frame()["table"].tolist() == ["importance"] * 3 + ["effects"] * 4


def test_without_a_bootstrap_the_display_says_how_to_get_uncertainty():
    text = repr(untrained("y ~ a + f", DATA).summary())
    assert "bootstrap=30" in text
    assert "nan" not in text.lower()
    assert "p_value" not in text


def test_a_model_without_predictors_has_an_empty_summary():
    model = fit("y ~ 1", DATA, hidden=None, bootstrap=3)
    assert model.summary().to_frame().empty
    assert "Average effects" in repr(model.summary())
    assert all(model.importance(method).to_frame().empty for method in ("ale", "ce", "permutation"))
    assert model.plot("arch").layout.title.text == "Network"


def test_names_and_levels_stay_text():
    data = pd.DataFrame(
        {
            "<script>": DATA.a,
            "$<b>$": DATA.f.map({"u": "<b>", "v": "<a href='x'>", "w": "%{x}"}),
            "y": DATA.g.map("<b>{}".format),
        }
    )
    model = untrained("y ~ .", data, bootstrap=3)
    results = [
        model.summary(),
        model.conditional_effects(by="$<b>$"),
        model.importance(),
        model.pdp(ice=True),
    ]
    results.append(model.ale(("<script>", "$<b>$")))
    shown = [result._repr_html_() for result in results]
    figures = [*(result.plot() for result in results), *map(model.plot, PLOTS)]
    for text in [*shown, *(str(figure.to_dict()) for figure in figures)]:
        assert not any(tag in text for tag in ("<script", "<b>", "<a "))
    assert all("&lt;" in text for text in [*shown, str(figures[0].to_dict())])
    assert not any("$" in str(figure.to_dict()) for figure in figures)


def test_curves_share_a_range_and_have_ribbons_and_rugs():
    result = untrained("y ~ a + b + f", DATA, bootstrap=4).ale()
    figure, table = result.plot(), result.to_frame()
    ((low, high),) = {axis.range for axis in figure.select_yaxes()}
    assert low < table["lower"].min() < table["upper"].max() < high
    ribbon, line, rug = (trace for trace in figure.data if trace.xaxis == "x")
    assert ribbon.fill == "toself"
    assert_allclose(line.y, table["estimate"][:120])
    assert_allclose(rug.x, np.sort(DATA.a))
    assert figure.layout.xaxis3.ticktext == ("u", "v", "w")
    assert figure.layout.yaxis.minexponent == 5  # 20,000 rather than 2e+4


def test_plot_selects_variables_and_responses():
    result = untrained("g ~ a + f", DATA).conditional_effects()
    figure = result.plot(variable="f", response=["B"])
    assert figure.layout.yaxis.ticktext == ("f[v]", "f[w]")
    assert_allclose(figure.data[0].x, result.to_frame().query("response == 'B'")["estimate"][1:])
    with pytest.raises(CitoError, match="response='Z'"):
        result.plot(response="Z")


def test_many_variables_and_classes_are_cut_with_a_note():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(60, 70))).add_prefix("x").assign(y=[f"c{k % 15}" for k in range(60)])
    model = untrained("y ~ .", data)
    assert "24 of 70 variables" in model.plot("ALE").layout.title.subtitle.text
    assert "12 of 15 responses" in model.plot("effects").layout.title.subtitle.text
    assert len(repr(model.summary()).splitlines()) < 150


@pytest.mark.parametrize("kind", PLOTS)
def test_figures_do_not_grow_with_the_rows(kind):
    model = linear("y ~ a + f", sample(60_000), [1, 2, 3])
    figure = model.plot(kind, ice=True) if kind == "PDP" else model.plot(kind)
    assert len(figure.to_json()) < 120_000


@pytest.mark.parametrize(
    "values", [pd.date_range("2020", periods=120, tz="UTC"), pd.to_timedelta(range(120), "h")]
)
def test_times_can_be_drawn(values):
    model = untrained("y ~ t + a", DATA.assign(t=values), bootstrap=2)
    for result in (model.ale("t"), model.pdp("t", ice=True), model.ale("t:a")):
        figure = result.plot()
        assert pd.Series(figure.data[-1].x).is_monotonic_increasing
        assert from_json(figure.to_json()).layout.xaxis.title.text == "t"


def test_the_qq_plot_is_that_of_scipy():
    model = linear("y ~ a + b + f", sample(2000), [1, 0.5, 1, 0])
    points = model.plot("residuals").data[-2]
    normal, ordered = probplot(model.residuals("pearson")["y"], fit=False)
    assert_allclose(np.interp(points.y, ordered, normal), points.x, atol=0.1)
    assert_allclose(points.y[[0, -1]], ordered[[0, -1]])


def test_heavy_libraries_load_on_first_use():
    code = (
        "import sys, pycito\n"
        "table = {'y': [1., 2, 4, 3, 5], 'x': [1., 2, 3, 4, 5]}\n"
        "repr(pycito.dnn('y ~ x', table, epochs=1, verbose=False).summary())\n"
        "print([name for name in ('plotly', 'statsmodels') if name in sys.modules])"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
        == "[]\n"
    )


def test_the_recipes_network_is_drawn_without_its_basis_features():
    figure = fit("y ~ a + f + e(g)", sample(200), epochs=1).plot("arch")
    assert "the 6 basis features and the linear path" in figure.layout.title.subtitle.text
    assert next(trace.text for trace in figure.data if trace.text) == ("g[1]", "a", "fv", "fw")


def test_the_summary_says_which_test_is_one_sided():
    model = fit("y ~ a + f", DATA, hidden=None, bootstrap=5)
    assert "one-sided" in repr(model.summary())
    assert "one-sided" not in repr(model.summary("permutation"))


def test_responses_in_other_units_have_their_own_axes():
    data = DATA.assign(big=1e6 * DATA.y)
    model = untrained("cbind(y, big) ~ a + b", data)
    table, axes = model.ale().to_frame(), list(model.ale().plot().select_yaxes())
    assert [axis.title.text for axis in axes] == ["y", None, "big", None]
    for axis, response in zip(axes, ["y", "y", "big", "big"], strict=True):
        own = table["estimate"][table["response"] == response]
        assert axis.range[0] < own.min() < own.max() < axis.range[1]
        assert np.ptp(axis.range) < 1.2 * np.ptp(own)
    assert [trace.coloraxis for trace in model.ale("a:b").plot().data] == ["coloraxis", "coloraxis2"]
    assert model.plot("effects").layout.xaxis2.title.text == "effect on big"


@pytest.mark.parametrize(
    ("formula", "loss", "title"), [("g ~ a", None, "probability"), ("y ~ a", quantile([0.1, 0.9]), "y")]
)
def test_classes_and_quantiles_share_a_panel(formula, loss, title):
    figure = untrained(formula, DATA, loss=loss).plot("PDP", ice=True)
    assert [axis.title.text for axis in figure.select_yaxes()] == [title]
    assert sum(trace.showlegend for trace in figure.data) > 1


def test_the_legend_of_groups_has_room():
    figure = untrained("y ~ a", DATA).conditional_effects(by=np.arange(120) % 10).plot()
    assert figure.layout.height - figure.layout.margin.t - figure.layout.margin.b > 11 * 29


def test_the_tuning_figure_names_each_status_and_keeps_text():
    def loss(pred, true):
        return (pred - true) ** 2

    loss.__name__ = "<script>"
    search = {"lr": tune(values=[1e-7, 0.03, 0.05]), "tuning": config_tuning(CV=2, steps=3)}
    model = quick("y ~ a + b", DATA, loss=loss, optimizer="sgd", epochs=40, **search)
    figure = model.plot("tuning")
    (cancelled,) = figure.select_traces({"name": "cancelled"})
    assert len(cancelled.x) == (model.tuning["status"] == "cancelled").sum() > 0
    assert "<script" not in str(figure.to_dict())
