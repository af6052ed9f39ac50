"""The live display, with a stand-in for a notebook's kernel."""

import base64
import re
import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pycito import config_tuning, tune
from pycito.report import live
from pycito.report.live_curve import curve_svg
from pycito.training.progress import MembersInTraining
from tests.fitting import members_of, quick


@pytest.fixture
def displays(monkeypatch):
    """For each display, the HTML of its frames. Every epoch draws one."""
    shown = []

    class Handle:
        def display(self, bundle, raw):
            shown.append([bundle["text/html"]])
            self.frames = shown[-1]

        def update(self, bundle, raw):
            self.frames.append(bundle["text/html"])

    shell, display = SimpleNamespace(kernel=None), SimpleNamespace(DisplayHandle=Handle)
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell, display=display))
    monkeypatch.setattr(live, "_SHORTEST_PAUSE", 0)
    monkeypatch.setattr(live, "_PAUSE_PER_COST", 0)
    return shown


def last_curve(frames):
    return base64.b64decode(re.search('base64,(.*?)"', frames[-1])[1]).decode()


def lines_of(svg):
    """Each curve's points, and then the baseline's."""
    lines = [each for each in ElementTree.fromstring(svg) if each.get("stroke-width")]
    return [np.array([pair.split(",") for pair in each.get("points").split()], float) for each in lines]


def test_one_display_grows_to_the_models_losses_and_changes_nothing(rows, displays, capsys):
    model = quick("y ~ a", rows, verbose=True, epochs=8)
    (frames,) = displays
    assert capsys.readouterr() == ("", "")
    assert "50%" in frames[4]
    assert "left" in frames[4]
    assert "done in" in frames[-1]
    assert model.predict().equals(quick("y ~ a", rows, epochs=8).predict())

    training, validation, baseline = lines_of(last_curve(frames))
    medians = model.losses.groupby("epoch").median()
    losses = np.r_[medians["train_l"], medians["valid_l"], model.baseloss]
    heights = np.r_[training[1:, 1], validation[1:, 1], baseline[0, 1]]
    slope, intercept = np.polyfit(losses, heights, 1)
    assert slope < 0
    assert_allclose(heights, intercept + slope * losses, atol=0.1)


@pytest.mark.parametrize(
    ("verbose", "plot", "curve"), [(True, False, False), (False, True, True), (False, None, None)]
)
def test_what_verbose_and_plot_choose(rows, displays, verbose, plot, curve):
    quick("y ~ a", rows, verbose=verbose, plot=plot)
    assert ["<img" in frames[-1] for frames in displays] == [curve] * (curve is not None)


def test_the_pilot_and_then_a_bootstrap_share_the_display(rows, displays, monkeypatch):
    monkeypatch.setattr("pycito.fitting.recipe.choices.MOST_EPOCHS", 10)
    quick("y ~ a", rows, verbose=True, epochs=None, bootstrap=4)
    (frames,) = displays
    assert "pilot networks" in frames[2]
    assert "median of 4 networks" in last_curve(frames)
    shares = [int(re.search(r'value="(\d+)"', frame)[1]) for frame in frames]
    assert shares == sorted(shares)


def test_an_interrupted_fit_says_where_it_stopped(rows, displays):
    def interrupt(state):
        if state.epoch == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        quick("y ~ a", rows, verbose=True, epochs=10, callbacks=interrupt)
    assert "stopped at 20%" in displays[0][-1]


@pytest.mark.parametrize("seed", range(20))
def test_any_losses_give_a_small_valid_picture(rows, seed):
    rng, members = np.random.default_rng(seed), members_of(quick("y ~ a", rows, epochs=0, ensemble=3))
    scale = 10.0 ** rng.integers(-30, 30)
    for member in members:
        losses = rng.lognormal(0, rng.choice([0, 0.1, 20]), (rng.choice([0, 1, 2, 3000]), 3)) - seed % 3
        losses[rng.random(losses.shape) < 0.1] = rng.choice([np.nan, np.inf])
        member.history, member.epochs_left = list(map(tuple, losses * scale)), rng.choice([0, 5])
    svg = curve_svg(MembersInTraining(members, "networks", "<script>$", scale * (1 - seed % 3)))
    assert len(svg) < 15_000
    assert "<script" not in svg
    assert all(((points >= 0) & (points <= [600, 240])).all() for points in lines_of(svg))


TUNED = {"lr": tune(0.001, 0.1), "tuning": config_tuning(CV=2, steps=2), "verbose": True}


def test_tuning_and_the_final_fit_share_one_display(rows, displays):
    quick("y ~ a", rows, **TUNED)
    (frames,) = displays
    assert "Tuning" in frames[1]
    assert "<polyline" in frames[1]
    assert ["done in" in frame for frame in frames] == [False] * (len(frames) - 1) + [True]


def test_a_script_shows_one_bar_for_a_tuned_fit(rows, capsys):
    quick("y ~ a", rows, **TUNED)
    printed = capsys.readouterr().err
    assert printed.count("\n") == 1
    assert re.search("Tuning.*Training.*100%.*left", printed, re.DOTALL)
