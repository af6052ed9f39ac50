"""Explanations against brute force through predict."""

import numpy as np
import pytest

import pycito
from pycito import CitoError, avg_pool, conv, create_architecture, linear, max_pool, transfer
from tests.recordings import assert_close
from tests.vision.examples import inputs, quick_cnn, quick_mmn, rows_of

FORMULA = (
    "y ~ cnn(images, arch) + dnn(~ a + e(g, dim=2), table, hidden=4) + cnn(spectra)"
    " + dnn(~ log(b) + offset(exposure), other, hidden=NULL)"
)


@pytest.fixture(scope="module")
def joined():
    data = inputs(24)
    data["spectra"] = np.random.default_rng(1).normal(size=(24, 1, 9))
    data["other"] = data["table"][["b"]].assign(exposure=np.linspace(0, 1, 24))
    return quick_mmn(data, FORMULA, epochs=6, bootstrap=3), data


def predicted(model, data, **columns):
    tables = {
        name: data[name].assign(**{column: new for column, new in columns.items() if column in data[name]})
        for name in ("table", "other")
    }
    return model.predict(data | tables, type="response").to_numpy()[:, 0]


def assert_complete(maps, predictions, at_baseline):
    table, change = maps.to_frame(), predictions - at_baseline
    assert_close(table[["prediction", "at_baseline"]].T, [predictions, at_baseline])
    values = maps.values.reshape(len(change), -1)
    assert (abs(values.sum(1) - change) <= 0.011 * abs(change) + 1.1e-4 * abs(values).sum(1) + 1e-5).all()
    assert abs(change).max() > 1e-3


@pytest.mark.parametrize("shape", [(2, 11), (3, 6, 7), (1, 6, 5, 7)])
@pytest.mark.parametrize("scale", ["response", "link"])
def test_a_map_sums_to_the_change_of_the_most_probable_class(shape, scale):
    data = inputs(shape=shape)
    architecture = create_architecture(conv(4, normalization=True), max_pool(), linear(8))
    model, x = quick_cnn(data, architecture, "label", epochs=5), data["images"][:4]
    maps = model.gradient_maps(x, type=scale, baseline=1.5)
    own, flat = (model.predict(each, type=scale) for each in (x, 0 * x + 1.5))
    assert maps.values.shape == x.shape
    assert maps.to_frame()["response"].tolist() == own.idxmax(axis=1).tolist()
    chosen = np.arange(4), own.to_numpy().argmax(1)
    assert_complete(maps, own.to_numpy()[chosen], flat.to_numpy()[chosen])
    assert len(maps.plot().data) >= 8


def test_the_map_of_a_linear_network_is_weight_times_distance_from_the_mean():
    data = inputs(shape=(2, 4, 6))
    model = quick_cnn(data, create_architecture(avg_pool(1)), ensemble=1)
    coef = model.coef()["net_parameters"]
    mean, sd = (coef[name][:, None, None] for name in ("input.mean", "input.sd"))
    expected = coef["l_3.weight"].reshape(2, 4, 6) * (data["images"][[5, 2]] - mean) / sd
    assert_close(model.gradient_maps(samples=[5, 2]).values, expected, 1e-5)
    assert model.gradient_maps(samples=np.arange(42) == 7).to_frame()["sample"].tolist() == [7]
    assert model.gradient_maps().to_frame()["sample"].tolist() == list(range(8))
    assert "more rows" in repr(model.gradient_maps(np.tile(data["images"], (2, 1, 1, 1))))


@pytest.mark.parametrize("freeze", [True, False])
def test_maps_pass_through_a_backbone(freeze):
    data = inputs()
    architecture = create_architecture(transfer(quick_cnn(data), freeze=freeze), linear(3))
    model, x = quick_cnn(data, architecture, "label"), data["images"]
    maps = model.gradient_maps(samples=[1, 2], response="top", baseline=x[0])
    top = model.predict(type="response")["top"].to_numpy()
    assert_complete(maps, top[[1, 2]], top[[0, 0]])


@pytest.mark.parametrize("name", ["images", "spectra"])
def test_in_an_mmn_the_other_inputs_stay(joined, name):
    model, data = joined
    maps = model.gradient_maps(data, [0, 9], input=name, baseline=0)
    assert_complete(
        maps, predicted(model, data)[[0, 9]], predicted(model, data | {name: 0 * data[name]})[[0, 9]]
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"samples": 24}, "samples"),
        ({"samples": []}, "takes 1 to"),
        ({"input": "image"}, "images"),
        ({"response": "z"}, "response"),
        ({"baseline": [1, 2, 3]}, "each of 2 channels"),
        ({"baseline": "black"}, "a number or an array"),
    ],
)
def test_bad_requests_for_maps_are_named(joined, arguments, message):
    with pytest.raises(CitoError, match=message):
        joined[0].gradient_maps(**arguments)


def test_an_incomplete_sample_has_no_map(joined):
    model, data = joined
    with pytest.raises(CitoError, match="sample 3 has missing"):
        model.gradient_maps(
            data | {"spectra": np.where(np.arange(24)[:, None, None] == 3, np.nan, data["spectra"])}
        )


def test_an_inputs_importance_is_the_loss_with_every_other_rows_input(joined):
    model, data = joined
    few = rows_of(data, slice(6))

    def loss(rows):
        return np.mean((model.predict(rows, reduce="none")[..., 0] - few["y"]) ** 2)

    def shifted(name, by):
        order = np.roll(np.arange(6), by)
        if name == "other":
            return few[name].assign(b=few[name]["b"].to_numpy()[order])
        return few[name].iloc[order].reset_index(drop=True) if name == "table" else few[name][order]

    table = model.input_importance(few).to_frame()
    assert table["variable"].tolist() == ["images", "table", "spectra", "other"]
    rises = [
        np.mean([loss(few | {name: shifted(name, by)}) for by in range(1, 6)]) - loss(few)
        for name in table["variable"]
    ]
    assert_close(table["estimate"], rises)
    assert (table["se"] > 0).all()


def test_a_memorised_input_is_not_important():
    data = inputs(80)
    data["images"] = np.random.default_rng(1).normal(size=data["images"].shape)
    data["arch"] = create_architecture(conv(8), linear(16))
    settings = {"optimizer": "adam", "epochs": 25, "batchsize": 80}
    model = quick_mmn(data, validation=0.5, **settings)
    model.use_model_epoch = "last"
    unseen, seen = (
        model.input_importance(rows).to_frame()["estimate"][1]
        for rows in (None, rows_of(data, model._fit.members[0].split.train))
    )
    assert seen > 1
    assert unseen < seen / 3
    assert "training rows" in repr(quick_mmn(data, optimizer="adam").input_importance())


def test_effects_of_table_variables(joined):
    model, data = joined
    effects, (a, b) = model.conditional_effects().values, data["table"][["a", "b"]].to_numpy().T
    for name, x, step in (("a", a, 0.02), ("b", b, 0.2)):
        slopes = (
            (predicted(model, data, **{name: x + step}) - predicted(model, data, **{name: x - step}))
            / step
            / 2
        )
        assert_close(effects[name], slopes)
        assert_close(model.conditional_effects(method="finite", epsilon=1e-4).values[name], slopes)
    assert_close(effects["g[w]"], predicted(model, data, g="w") - predicted(model, data, g="u"))


def test_curves_of_table_variables(joined):
    model, data = joined
    other = data | {"images": data["images"][::-1]}
    for name in ("a", "g"):
        curve = model.pdp(name, data=other).to_frame().iloc[::2]
        assert_close(curve["estimate"], [predicted(model, other, **{name: x}).mean() for x in curve["x"]])
    curve, a = model.ale("a", data=other, analytical=False, K=3).to_frame(), data["table"]["a"].to_numpy()
    edges = np.quantile(a, np.linspace(0, 1, 4))
    bins = (np.searchsorted(edges, a) - 1).clip(0)
    changes = predicted(model, other, a=edges[bins + 1]) - predicted(model, other, a=edges[bins])
    assert_close(np.diff(curve["estimate"]), np.bincount(bins, changes) / np.bincount(bins))


def test_the_summary_of_an_mmn_has_inputs_and_variables(joined):
    model, _ = joined
    summary = model.summary()
    assert summary.inputs.equals(model.input_importance().to_frame())
    assert summary.importance["variable"].tolist() == ["a", "g", "b"]
    assert summary.to_frame()["table"].unique().tolist() == ["inputs", "importance", "effects"]
    assert all("spectra" in shown and "g[w]" in shown for shown in (repr(summary), summary._repr_html_()))
    boxes = [box.text for box in model.plot("arch").layout.annotations]
    assert all(any(name in box for box in boxes) for name in summary.inputs["variable"])
    assert "Accumulated" in model.plot().layout.title.text


def test_models_without_a_table_show_their_layers_and_refuse_the_rest():
    data = inputs()
    alone, joined = quick_cnn(data), quick_mmn(data, "y ~ cnn(images, arch)")
    assert all("max_pool2d" in shown for shown in (repr(alone.summary()), alone.summary()._repr_html_()))
    assert repr(pycito.summary(alone)) == repr(alone.summary())
    assert pycito.summary(joined).inputs["variable"].tolist() == ["images"]
    for model in (alone, joined):
        assert "Architecture" in model.plot().layout.title.text
        assert model.summary().plot().data
        for method in (model.ale, model.pdp, model.importance, model.conditional_effects):
            with pytest.raises(CitoError, match="only array inputs"):
                method()
        with pytest.raises(CitoError, match="gradient_maps"):
            model.summary().effects  # noqa: B018


def test_the_printed_number_of_weights_leaves_out_the_statistics_of_batch_norm():
    rng = np.random.default_rng(0)
    layers = pycito.create_architecture(
        pycito.conv(4, normalization=True), pycito.linear(5, normalization=True)
    )
    model = pycito.cnn(rng.random((20, 1, 8, 8)), rng.random(20), layers, epochs=1, ensemble=1, verbose=False)
    assert f"({sum(each.numel() for each in model.net.parameters())} weights)" in " ".join(
        repr(model).split()
    )
