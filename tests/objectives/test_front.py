import numpy as np
import pytest
import torch

from pycito.errors import ArgumentError
from pycito.families import anneal, objective, objectives
from pycito.training.objectives.pareto import with_epoch
from tests.fitting import quick
from tests.objectives.examples import animals, parity, wages


def undominated(scores):
    return {k for k, row in enumerate(scores) if not ((scores <= row).all(1) & (scores < row).any(1)).any()}


@pytest.fixture(scope="module")
def model():
    fairness = objective(parity, on="wage", extra="group", weight=anneal(0, 0.2, 4))
    loss = objectives({"wage": "mse", "<b>fair": fairness})
    return quick("~ .", wages(), loss=loss, validation=np.arange(100), ensemble=2, epochs=25)


def test_the_front_holds_the_undominated_epochs(model):
    table = model.pareto_front.to_frame()
    for member, losses in model.losses.groupby("member"):
        expected = undominated(losses[["wage_l", "<b>fair_l"]].to_numpy())
        assert set(table.epoch[table.member == member] - 1) == expected
        assert len(expected) > 2


@pytest.mark.parametrize("loss", [None, objectives({"mass": "gaussian", "count": "poisson"})])
def test_each_entry_is_the_model_with_those_scores(model, loss):
    data = wages()
    if loss:
        data = animals(200)
        model = quick("~ a + b", data, loss=loss, validation=np.arange(100), ensemble=1)
    table = model.pareto_front.to_frame().drop(columns=["member", "epoch"])
    scores = [entry.score(data[:100])[table.columns] for entry in model.pareto_front]
    np.testing.assert_allclose(scores, table, rtol=1e-3, atol=1e-3)


def test_the_archive_is_bounded_and_keeps_its_ends():
    rng, front = np.random.default_rng(0), None
    x = rng.random(300)
    scores = np.c_[x, 1 - x + 0.05 * rng.random(300)]
    for epoch, row in enumerate(scores):
        front = with_epoch(front, epoch, row, torch.full((3,), epoch), keep=8)
        assert len(front.kept) <= 8
    epochs = {kept.epoch for kept in front.kept}
    assert set(scores.argmin(0)) <= epochs <= undominated(scores)
    assert np.diff(np.sort(x[list(epochs)])).max() < 0.3
    assert all(kept.weights[0] == kept.epoch for kept in front.kept)


def test_new_rows_start_a_new_front(model):
    assert model.continue_training(2, wages(seed=1)).pareto_front.to_frame().epoch.min() > 25
    assert len(model.continue_training(0, wages(seed=1)).pareto_front) == 0


def test_displays(model):
    front = model.pareto_front
    assert "<b>" not in front._repr_html_()
    assert "validation rows" in repr(front)
    assert sum(len(trace.x) for trace in front.plot().data) == len(front)
    assert sum(len(trace.x) for trace in front.plot(member=1).data) == 25
    with pytest.raises(ArgumentError, match="two or more"):
        front.plot(["wage", "other"])


def test_one_loss_has_no_front():
    model = quick("mass ~ a", animals(), epochs=1)
    with pytest.raises(ArgumentError, match="needs several objectives"):
        _ = model.pareto_front
    assert not hasattr(model, "pareto_front")
