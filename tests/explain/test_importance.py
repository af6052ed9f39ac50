import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pycito import dnn
from pycito.explain.importance.conditional import ConditionalShuffle
from pycito.explain.population import training_rows
from tests.explain.examples import estimates, fit, linear, sample, untrained

DATA = sample(400)


def shuffled(data, name, formula="y ~ .", blocks=None):
    model = untrained(formula, data)
    rows = training_rows(model._fit)
    return rows.columns[name], ConditionalShuffle(model._explainer, rows, blocks, 3, seed=1)(name)


def test_variances_of_an_additive_model():
    model = linear("y ~ a + b + f", DATA, [2, 0, 1, 3])
    of_factor = DATA.f.map({"u": 0, "v": 1, "w": 3}).var(ddof=0)
    assert_allclose(estimates(model.importance("ce")), [4 * DATA.a.var(), 0, of_factor], 1e-5)
    assert_allclose(estimates(model.importance("ale"))[["b", "f"]], [0, of_factor], 1e-5)
    # Distinct values weighted by their density: a normal with about half the variance.
    assert_allclose(estimates(model.importance("ale"))["a"], 2 * DATA.a.var(), 0.15)


def test_shuffling_a_linear_term_adds_twice_its_variance():
    model = linear("y ~ a + b + p", DATA, [1, 0.5, 0])
    loss = model.score()["loss"]
    found = estimates(model.importance("permutation", n_permute=50))
    assert_allclose(found, [2 * DATA.a.var() / loss, DATA.b.var() / 2 / loss, 0], 0.15)


def test_a_negative_loss_keeps_the_sign_of_importance():
    model = fit("y ~ a + b", DATA.assign(y=DATA.y / 1000), loss="gaussian", hidden=None)
    assert model.score()["loss"] < 0
    assert (estimates(model.importance("permutation")) > 0).all()


def test_a_loss_of_whole_batches_scores_each_shuffle_apart():
    def per_batch(pred, true):
        return (pred - true).square().mean()

    custom, plain = (linear("y ~ a + b", DATA, [1, 0.5], loss=loss) for loss in (per_batch, "mse"))
    assert_allclose(
        estimates(custom.importance("permutation")), estimates(plain.importance("permutation")), 1e-5
    )


def test_only_the_conditional_importance_is_tested():
    rng = np.random.default_rng(1)
    data = DATA.assign(twin=DATA.a + rng.normal(0, 0.4, 400), y=DATA.y + 2 * (DATA.g == "B"))
    model = fit("y ~ a + b + p + twin + f + e(g)", data, bootstrap=15, epochs=30)
    p = model.summary().importance.set_index("variable")["p_value"]
    assert (p[["a", "b", "f", "g"]] < 0.05).all()
    assert (p[["p", "twin"]] > 0.05).all()
    assert estimates(model.importance(), "p_value").equals(p)
    assert not estimates(model.importance(seed=2), "p_value").equals(p)
    on_new_rows = estimates(model.importance(data=data[:300]), "p_value")
    assert on_new_rows["b"] < 0.05
    for method in ("ale", "ce", "permutation"):
        table = model.importance(method).to_frame()
        assert table["p_value"].isna().all()
        assert (table["se"] > 0).all()


def test_memorised_noise_is_not_important_out_of_bag():
    data = DATA[:60].assign(y=np.random.default_rng(3).normal(size=60))
    model = fit(
        "y ~ a + b + p", data, optimizer="adam", epochs=300, batchsize=60, activation="relu", bootstrap=10
    )
    assert (estimates(model.importance("permutation")) > 3).all()
    assert (estimates(model.importance("conditional"), "p_value") > 0.05).all()


def test_an_ensemble_is_scored_on_its_folds_without_a_test():
    table = (
        dnn(X=DATA[["a", "p"]], Y=DATA.y, epochs=20, seed=1, verbose=False)
        .importance("conditional")
        .to_frame()
    )
    assert table["estimate"][0] > 1 > 0.1 > table["estimate"][1]
    assert table[["se", "p_value"]].isna().all(axis=None)


@pytest.mark.parametrize(
    "relation", [lambda d: d.a, lambda d: d.a**2, lambda d: d.a * d.b, lambda d: 2.0 * (d.f == "v")]
)
def test_a_shuffled_number_keeps_its_relation_to_the_others(relation):
    data = DATA.assign(x=relation(DATA) + np.random.default_rng(2).normal(0, 0.2, 400))
    x, moved = shuffled(data, "x")
    noise = moved - relation(DATA).to_numpy()
    assert_allclose(noise.std(1), 0.2, 0.15)
    assert abs(np.corrcoef(noise[0], x - relation(DATA))[0, 1]) < 0.2


def test_a_shuffled_factor_keeps_its_relation_to_the_others():
    data = DATA.assign(f=pd.cut(DATA.a, [-9, -0.5, 0.5, 9], labels=list("uvw")))
    x, moved = shuffled(data, "f")
    assert (moved == x).mean() > 0.9
    assert (np.sort(moved) == np.sort(x)).all()
    x, moved = shuffled(data, "g")
    assert (moved == x).mean() < 0.3


def test_a_number_that_an_embedded_factor_determines_stays():
    site = np.arange(400) % 80
    data = DATA.assign(site=site.astype(str), height=np.sin(site * 7.0))
    x, moved = shuffled(data, "height", "y ~ a + height + e(factor(site))")
    assert_allclose(moved[0], x, atol=1e-6)


def test_few_blocks_do_not_pass_for_a_relation():
    blocks = np.arange(400) // 40
    data = pd.DataFrame(np.random.default_rng(4).normal(size=(10, 6))[blocks], columns=list("abcdey"))
    x, moved = shuffled(data, "a", blocks=blocks)
    assert (moved - x).std() > 0.7 * x.std()
