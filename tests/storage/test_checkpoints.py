"""A fit that is resumed from any checkpoint ends as one that had none."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

import pycito
from pycito import CitoError, CitoWarning, config_checkpoint, tune
from pycito.families.objectives.specs import objectives
from pycito.storage import container
from pycito.storage.folder import Folder
from tests.fitting import quick
from tests.storage.examples import QUIET, assert_same, fit_cnn, fit_mmn, table

ROOT = Path(__file__).parents[2]
KILLS = int(os.environ.get("PYCITO_KILLS", "3"))


def dense(formula="y ~ a + b + e(site)", **settings):
    return lambda **more: quick(formula, table(120), **{"epochs": 3} | settings | more)


FITS = {
    "recipe": dense(),
    "bootstrap": dense(bootstrap=4, dropout=0.1),
    "stopping": dense(
        bootstrap=4,
        optimizer="adam",
        lr=0.3,
        epochs=6,
        early_stopping=2,
        lr_scheduler="divide_and_recover",
        validation=table(20),
        validation_every=4,
    ),
    "glm": dense("count ~ a + g", loss="poisson", hidden=None, epochs=None, bootstrap=3),
    "tuned": dense(lr=tune(), optimizer="sgd", tuning={"CV": 2, "steps": 2, "return_models": True}),
    "objectives": dense("~ a + b", loss=objectives({"y": "mse", "count": "poisson"}, "min_norm")),
    "continued": lambda **more: dense(bootstrap=2)().continue_training(2, **more),
    "cnn": lambda **more: fit_cnn(data_augmentation="flip", bootstrap=2, **more),
    "mmn": fit_mmn,
}


def as_if_ended_at(snapshot, target):
    target.mkdir()
    for file in (snapshot, snapshot.with_name("data.checkpoint")):
        shutil.copy(file, target)
    return target


def names_in(folder):
    return [file.stem for file in Folder(folder).snapshots()]


@pytest.mark.parametrize("name", FITS)
def test_every_checkpoint_leads_to_the_same_model(tmp_path, name):
    expected = FITS[name]()
    assert_same(FITS[name](checkpoint=config_checkpoint(tmp_path, every=1, keep=100)), expected)
    snapshots = Folder(tmp_path).snapshots()
    assert len(snapshots) > 3
    for snapshot in snapshots:
        assert_same(pycito.resume(as_if_ended_at(snapshot, tmp_path / snapshot.stem)), expected)


@pytest.mark.parametrize("bootstrap", [0, 2])
def test_the_pilot_of_a_default_fit_is_resumed_too(tmp_path, bootstrap):
    fit = dense(epochs=None, bootstrap=bootstrap)
    expected = fit()
    assert_same(fit(checkpoint=config_checkpoint(tmp_path, every=10, keep=100)), expected)
    folder = as_if_ended_at(tmp_path / "pilot-000020.checkpoint", tmp_path / "again")
    assert pycito.load(folder).predict().notna().all(axis=None)
    assert_same(pycito.resume(folder), expected)


def test_a_watched_linear_model_is_not_resumed_between_iterations(tmp_path):
    checkpoint, watch = config_checkpoint(tmp_path, every=1, keep=100), {"callbacks": lambda state: None}
    expected = FITS["glm"](checkpoint=checkpoint, **watch)
    unfinished = Folder(tmp_path).snapshots()[-2]
    assert_same(pycito.resume(as_if_ended_at(unfinished, tmp_path / "again"), **watch), expected)


def test_the_interval_and_what_is_kept(tmp_path):
    checkpoint = {"folder": tmp_path, "every": 2, "keep": 3}
    model = dense(optimizer="sgd", epochs=7, validation=0.2)(checkpoint=checkpoint)
    assert names_in(tmp_path) == ["epoch-000004", "epoch-000006", "final"]
    assert_same(pycito.load(tmp_path), model)
    earlier = pycito.load(tmp_path / "epoch-000004.checkpoint")
    assert earlier.predict().equals(dense(optimizer="sgd", epochs=4, validation=0.2)().predict())


def test_callbacks_hooks_and_functions_are_passed_again(tmp_path):
    def absolute(pred, true):
        return (pred - true).abs()

    own = {
        "loss": absolute,
        "callbacks": lambda state: state.epoch > state.member + 1,
        "hooks": {"seen": lambda state: [state.train_l]},
    }
    checkpoint = config_checkpoint(tmp_path, every=1, keep=100)
    model = dense(bootstrap=3, epochs=5, optimizer="adam")(checkpoint=checkpoint, **own)
    folder = as_if_ended_at(tmp_path / "epoch-000002.checkpoint", tmp_path / "again")
    for name in own:
        with pytest.raises(CitoError, match=rf"pycito.resume\(folder, {name}="):
            pycito.resume(folder, **own | {name: None})
    resumed = pycito.resume(folder, **own)
    assert_same(resumed, model)
    pd.testing.assert_frame_equal(resumed.hooks_result, model.hooks_result)


def test_a_callback_stops_and_saves(tmp_path, path):
    model = dense()(callbacks=lambda state: pycito.stop_and_save(path))
    assert_same(pycito.load(path), model, table())
    model = dense()(callbacks=lambda state: "stop_and_save", checkpoint=tmp_path)
    assert_same(pycito.load(tmp_path), model)
    assert set(model.status) == {"callback"}


def test_a_checkpoint_refers_to_image_files_and_notices_a_change(tmp_path):
    image = pytest.importorskip("PIL.Image")
    files = [tmp_path / f"{k}.png" for k in range(12)]
    for k, file in enumerate(files):
        image.new("L", (8, 8), 20 * k).save(file)
    own = {"image_transformation_functions": lambda x: x[:, :6]}
    checkpoint = config_checkpoint(tmp_path / "run", every=1, keep=9)
    model = pycito.cnn(files, range(12), optimizer="sgd", epochs=2, checkpoint=checkpoint, **own, **QUIET)
    folder = as_if_ended_at(tmp_path / "run" / "epoch-000001.checkpoint", tmp_path / "again")
    assert_same(pycito.resume(folder, **own), model)
    image.new("L", (8, 8), 255).save(files[3])
    with pytest.raises(CitoError, match="the samples of X"):
        pycito.resume(folder, **own)


def test_a_folder_is_checked_before_tuning_and_never_overwritten(tmp_path, monkeypatch):
    model = dense()(checkpoint=tmp_path / "used")
    (tmp_path / "file").touch()
    monkeypatch.setattr("pycito.api.fitting.tuned_job", lambda *_: pytest.fail("tuned"))
    with Folder(tmp_path / "busy").claimed():
        for name, message in {
            "used": "another run",
            "busy": "Another run",
            "file": "cannot be written",
        }.items():
            with pytest.raises(CitoError, match=message):
                dense(lr=tune())(checkpoint=tmp_path / name)
    with pytest.raises(CitoError, match="another run"):
        model.continue_training(checkpoint=tmp_path / "used")
    assert_same(pycito.resume(tmp_path / "used"), model)
    for name, message in {"busy": "no checkpoint in", "missing": "no folder"}.items():
        with pytest.raises(CitoError, match=message):
            pycito.resume(tmp_path / name)


@pytest.mark.parametrize("value", [True, 3, "", {"every": 2}, {"folder": "x", "keep": 0}, {"path": "x"}])
def test_a_bad_checkpoint_argument(value):
    with pytest.raises(CitoError, match=r"checkpoint|keep"):
        dense()(checkpoint=value)


def test_a_full_disk_leaves_the_last_checkpoint_whole_and_the_fit_running(tmp_path, monkeypatch):
    def disk_full(arrays, path, metadata):
        path.write_bytes(b"half a file")
        raise OSError(28, "No space left on device")

    def fill_the_disk(state):
        if state.epoch == 3:
            monkeypatch.setattr(container, "save_file", disk_full)

    fit = dense(optimizer="adam", epochs=5)
    with pytest.warns(CitoWarning, match="skipped.*No space left") as caught:
        model = fit(checkpoint=config_checkpoint(tmp_path, every=1, keep=1), callbacks=fill_the_disk)
    assert (len(caught), names_in(tmp_path)) == (1, ["epoch-000002"])
    with pytest.raises(CitoError, match="No space left"):
        fit(checkpoint=tmp_path / "other")
    monkeypatch.undo()
    assert_same(pycito.resume(tmp_path, callbacks=[]), model)


def test_a_damaged_snapshot_gives_way_to_the_one_before(tmp_path):
    model = dense()(checkpoint=tmp_path)
    os.truncate(tmp_path / "final.checkpoint", 5000)
    with pytest.warns(CitoWarning, match="final.checkpoint cannot be read"):
        assert_same(pycito.resume(tmp_path), model)


def killed_fit(**more):
    return dense(bootstrap=6, epochs=None, early_stopping=4)(**more)


# Each line of input starts one fit, in a fork, which saves the time of the imports.
STARTER = """
import os, sys, pycito
from tests.storage.test_checkpoints import killed_fit
for line in sys.stdin:
    folder = line.strip()
    if not (child := os.fork()):
        print(os.getpid(), flush=True)
        if os.path.exists(folder):
            pycito.resume(folder)
        else:
            killed_fit(checkpoint=pycito.config_checkpoint(folder, every=1, keep=1))
        sys.stdin.read()
        os._exit(0)
    print(os.waitpid(child, 0)[1], flush=True)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_killed_fit_ends_as_if_it_had_not_been(tmp_path):
    began = time.monotonic()
    killed_fit(checkpoint=config_checkpoint(tmp_path / "timed", every=1))
    duration, expected = time.monotonic() - began, killed_fit()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", STARTER], cwd=ROOT, **pipes) as starter:
        for kill in range(KILLS):
            folder = tmp_path / str(kill)
            for delay in (kill / KILLS, 0.1)[: 1 + kill % 2]:  # every other one again while it is resumed
                print(folder, file=starter.stdin, flush=True)
                child, deadline = int(starter.stdout.readline()), time.monotonic() + 60
                while not names_in(folder) and time.monotonic() < deadline:
                    time.sleep(0.001)
                time.sleep(delay * duration)
                os.kill(child, signal.SIGKILL)
                assert int(starter.stdout.readline()) == signal.SIGKILL
            print(names_in(folder), "partial" * any(folder.glob(f"{container.PARTIAL}*")))
            assert_same(pycito.resume(folder), expected)
            assert {file.name for file in folder.iterdir()} - {".lock"} == {
                "data.checkpoint",
                "final.checkpoint",
            }
