"""Whatever ends a call, and in whichever phase, the exception has the model of all that was trained."""

import errno
import io
import os
import pkgutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pycito
from pycito import CitoError, CitoWarning
from tests.fitting import quick
from tests.storage.examples import fit_cnn, fit_mmn, table

FULL = OSError(errno.ENOSPC, "No space left on device")
FITS = {
    "dnn": lambda **more: quick("y ~ a + b", table(60), **{"epochs": 2, "ensemble": 2} | more),
    "cnn": fit_cnn,
    "mmn": fit_mmn,
}


@pytest.fixture
def fail(monkeypatch):
    """Makes a function raise, whenever `when` holds for its arguments."""

    def make_fail(name, error=KeyboardInterrupt, when=lambda *_: True):
        original = pkgutil.resolve_name(name)

        def failing(*arguments, **keywords):
            if when(*arguments):
                raise error
            return original(*arguments, **keywords)

        monkeypatch.setattr(name, failing)

    return make_fail


def model_of(call, kind=KeyboardInterrupt):
    with pytest.raises(kind) as caught:
        call()
    return caught.value.model


def is_final(path, *_):
    return path.name == "final.checkpoint"


@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize(
    "phase",
    [
        "pycito.fitting.encoded_data.take_sample",
        "pycito.fitting.encoded_data.EncodedData.job",
        "pycito.storage.folder.Folder.write_run",
        "pycito.fitting.fit.TrainingTensors",
    ],
)
def test_ctrl_c_during_set_up(fail, tmp_path, name, phase):
    fail(phase)
    assert model_of(lambda: FITS[name](checkpoint=tmp_path)) is None


@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError, SystemExit])
def test_the_last_checkpoint_does_not_cost_the_model(fail, tmp_path, name, error):
    fail("pycito.storage.folder.write_record", error, is_final)
    model = model_of(lambda: FITS[name](checkpoint=tmp_path), error)
    assert set(model.status) == {"finished"}
    for each in (FITS[name](), model_of(lambda: pycito.resume(tmp_path), error)):
        assert model.predict().equals(each.predict())


@pytest.mark.parametrize(
    "phase",
    ["pycito.fitting.fit.fit_linear_paths", "pycito.models.base.save_model", "filelock.FileLock.release"],
)
def test_ctrl_c_after_the_last_epoch(fail, monkeypatch, tmp_path, phase):
    answer = pycito.stop_and_save(tmp_path / "model.pycito")
    expected, calls = FITS["dnn"](callbacks=lambda _: answer), iter([True])
    fail(phase, when=lambda *_: next(calls, False))
    model = model_of(lambda: FITS["dnn"](callbacks=lambda _: answer, checkpoint=tmp_path / "run"))
    assert model.predict().equals(expected.predict())


def test_ctrl_c_while_a_checkpoint_is_read(fail, tmp_path):
    fail("pycito.storage.folder.Folder.read")
    assert model_of(lambda: pycito.resume(tmp_path)) is None


def test_continuing_has_the_earlier_epochs(fail, tmp_path):
    earlier = FITS["dnn"]()
    fail("pycito.storage.folder.Folder.write_run")
    assert (
        model_of(lambda: earlier.continue_training(checkpoint=tmp_path)).predict().equals(earlier.predict())
    )


def test_a_finished_pilot_stands_in_until_members_have_trained(rows):
    def interrupt(state):
        raise KeyboardInterrupt

    settings = {"epochs": None, "ensemble": 1}
    model = model_of(lambda: quick("y ~ a", rows, callbacks=pycito.each_batch(interrupt), **settings))
    np.testing.assert_allclose(model.predict(), quick("y ~ a", rows, **settings).predict(), atol=1e-4)


def test_a_finished_tuning_is_kept(fail):
    settings = {"lr": pycito.tune(), "tuning": {"CV": 2, "steps": 2}}
    expected = FITS["dnn"](**settings)
    fail("pycito.fitting.job.Job.run")
    model = model_of(lambda: FITS["dnn"](**settings))
    assert model.tuning.equals(expected.tuning)
    assert "CitoDNN" in repr(model)


def test_ctrl_c_while_the_inputs_are_read(fail):
    earlier = FITS["dnn"]()
    fail("pycito.models.base.continue_fit")
    assert model_of(earlier.continue_training) is earlier
    fail("pycito.api.dnn.as_frame")
    assert model_of(FITS["dnn"]) is None


def test_ctrl_c_during_tuning_gives_the_leader(fail):
    fail("pycito.tuning.race.Race._score")
    settings = {"lr": pycito.tune(values=[1e-6, 0.05]), "tuning": {"CV": 2, "steps": 6}, "optimizer": "adam"}
    model = model_of(lambda: FITS["dnn"](epochs=10, **settings))
    assert set(model.losses["lr"]) == {0.05}
    assert len(model.continue_training(2).losses) == 12


def test_a_further_ctrl_c_does_not_cost_the_model(fail):
    presses = iter([True, True])
    fail("pycito.fitting.job.report_failures")
    fail("pycito.fitting.job.Job.standing", when=lambda _: next(presses, False))
    assert len(model_of(FITS["dnn"]).losses) == 4


def test_a_full_disk_at_the_last_checkpoint(fail, tmp_path):
    fail("pycito.storage.container.save_file", FULL, lambda *_: any(tmp_path.glob("epoch-*")))
    with pytest.warns(CitoWarning, match=r"model\.save.*No space left"):
        assert FITS["dnn"](checkpoint=tmp_path).predict().equals(FITS["dnn"]().predict())


def test_a_full_disk_under_the_log(fail, tmp_path):
    log, rows = pycito.log_csv(tmp_path / "log.csv"), iter(range(9))
    fail("pathlib.Path.open", FULL, lambda _, mode="r": mode == "a" and next(rows) == 2)
    with pytest.raises(CitoError, match=r"log\.csv.*No space left.*Free some") as caught:
        FITS["dnn"](epochs=5, ensemble=1, callbacks=log)
    assert caught.value.model.losses["epoch"].tolist() == [1, 2, 3]
    fail("pandas.DataFrame.to_csv", FULL)
    assert model_of(lambda: FITS["dnn"](callbacks=log), CitoError) is None


def test_a_full_disk_under_the_progress_bar(monkeypatch):
    class Full(io.StringIO):
        def write(self, text):
            raise FULL

    monkeypatch.setattr(sys, "stderr", Full())
    assert set(FITS["dnn"](verbose=True).status) == {"finished"}


SIGNALLED = """
import signal, sys
from pycito.storage import container
from tests.control.test_rescue import FITS

signal.signal(signal.SIGINT, signal.default_int_handler)
trained, save_file = [], container.save_file

def wait_for_the_signal(*arguments):
    if trained:
        print("writing", flush=True)
        sys.stdin.read()
    save_file(*arguments)

container.save_file = wait_for_the_signal
try:
    FITS["dnn"](checkpoint={"folder": sys.argv[1], "every": 9}, callbacks=lambda state: trained.append(1))
except KeyboardInterrupt as stop:
    print(len(stop.model.losses), flush=True)
    raise
"""


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_a_real_signal_during_the_last_write(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    command = [sys.executable, "-c", SIGNALLED, str(tmp_path)]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], **pipes) as child:
        assert child.stdout.readline() == "writing\n"
        child.send_signal(signal.SIGINT)
        assert child.communicate()[0] == "4\n"
    assert child.returncode == -signal.SIGINT
    assert {file.name for file in tmp_path.glob("*.checkpoint")} == {
        "data.checkpoint",
        "epoch-000000.checkpoint",
    }
