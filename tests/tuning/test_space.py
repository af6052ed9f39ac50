import numpy as np
import pytest

from pycito import CitoError, tune
from pycito.tuning.space import TUNABLE, draw_candidates


def draw(name, spec, count=40, seed=0):
    return [each[name] for each in draw_candidates({name: spec}, count, 1000, np.random.default_rng(seed))]


@pytest.mark.parametrize("seed", range(5))
def test_rates_cover_each_decade_evenly(seed):
    decades = np.floor(np.log10(draw("lr", tune(1e-5, 1e-1), seed=seed)))
    assert np.unique(decades, return_counts=True)[1].tolist() == [10] * 4


@pytest.mark.parametrize(
    ("name", "lower", "upper"),
    [("lambda_", 0, 0.1), ("alpha", 0.2, 0.3), ("dropout", 0, 0.2), ("batchsize", 10, 12), ("epochs", 5, 5)],
)
def test_bounds_hold(name, lower, upper):
    values = draw(name, tune(lower, upper))
    assert lower <= min(values) <= max(values) <= upper
    if isinstance(upper, int):
        assert set(values) == set(range(lower, upper + 1))


@pytest.mark.parametrize("name", TUNABLE)
def test_every_setting_has_a_usual_range(name):
    assert len(set(draw(name, tune()))) > 1


def test_one_bound_moves_the_other_out_of_its_way():
    assert min(draw("lr", tune(lower=0.5))) >= 0.5
    assert max(draw("lr", tune(upper=1e-5))) <= 1e-5


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (tune((3, 1), (4, 2)), {(3,), (4,), (3, 3), (4, 4)}),
        (tune(3, 4, fixed="depth", additional=3), {(3, 3, 3), (4, 4, 4)}),
        (tune((3, 1), (9, 2), fixed="width", additional=7), {(7,), (7, 7)}),
        (tune(values=[(5, 2), (8, 1)]), {(5, 5), (8,)}),
        (tune(values=np.array([1, 2]), fixed="width", additional=6), {(6,), (6, 6)}),
    ],
)
def test_hidden_is_width_and_depth(spec, expected):
    assert set(draw("hidden", spec)) == expected


def test_listed_values_are_tried_in_every_combination():
    drawn = draw_candidates({"lr": tune(values=[1, 2, 3]), "bias": tune()}, 6, 100, np.random.default_rng(0))
    assert len({tuple(each.values()) for each in drawn}) == 6


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("lr", {"lower": 1, "upper": 0.1}, "Swap them"),
        ("lr", {"lower": 0.1, "values": [1]}, "either values"),
        ("lr", {"values": []}, "at least one"),
        ("hidden", {"lower": 10, "upper": 20}, r"pairs of \(width, depth\)"),
        ("hidden", {"fixed": "depth"}, "together"),
        ("epochs", {"fixed": "depth", "additional": 2}, "not of epochs"),
        ("activation", {"lower": 1}, "no range"),
    ],
)
def test_refused(name, arguments, message):
    with pytest.raises(CitoError, match=message):
        draw(name, tune(**arguments))


def test_a_lower_bound_alone_stays_below_the_settings_ceiling():
    assert max(draw("dropout", tune(0.6))) < 1
    assert set(draw("alpha", tune(1))) == {1}
