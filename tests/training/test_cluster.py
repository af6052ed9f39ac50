"""Members that train on joblib's workers are those that train here."""

import _thread
import itertools
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from joblib.parallel import LokyBackend

import pycito
from pycito import CitoError, CitoWarning, config_tuning, each_batch, tune
from pycito.training.parallel import chunks, cluster
from pycito.training.progress import Progress
from tests.fitting import members_of, quick
from tests.recordings import assert_close

distributed = pytest.importorskip("distributed")

FORMULA = "y ~ a + b + g + e(site)"
PLAIN = {"optimizer": "adam", "dropout": 0.2, "bootstrap": 6, "validation": 0.2}


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            scheduler_port=0,
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=50,
        ) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        client.run(exec, f"import sys; sys.path.insert(0, {str(Path(pycito.__file__).parents[1])!r})", {})
        yield client


@pytest.fixture
def dask(client):
    return lambda: joblib.parallel_config(backend="dask", client=client)


@pytest.fixture
def sent(monkeypatch):
    """The number of members in each task that goes to a worker."""
    sizes, pickled = [], cluster._pickled

    def counted(value):
        if isinstance(value, list):
            sizes.append(len(value))
        return pickled(value)

    monkeypatch.setattr(cluster, "_pickled", counted)
    return sizes


@pytest.fixture
def one_per_chunk(monkeypatch):
    monkeypatch.setattr(chunks, "_CPU_BYTES", 0)


def assert_identical(model, expected):
    pd.testing.assert_frame_equal(model.losses, expected.losses, rtol=1e-13, atol=0)
    for member, other in zip(members_of(model), members_of(expected), strict=True):
        for name in ("weights", "best_weights", "moments", "steps", "position", "status", "best_epoch"):
            np.testing.assert_equal(getattr(member, name), getattr(other, name))
        assert member.rng.bit_generator.state == other.rng.bit_generator.state


@pytest.mark.usefixtures("one_per_chunk")
def test_the_same_chunks_give_the_same_members(rows, dask, sent, monkeypatch):
    settings = PLAIN | {"loss": lambda pred, true: (pred - true).abs(), "metrics": lambda true, pred: 1.0}
    expected, advances = quick(FORMULA, rows, **settings), []
    monkeypatch.setattr(Progress, "advance", lambda _, epochs: advances.append(epochs))
    with dask():
        model = quick(FORMULA, rows, **settings)
    assert_identical(model, expected)
    assert sent == [1] * 6
    assert advances == [5] * 6
    assert_identical(model.continue_training(2), expected.continue_training(2))


@pytest.mark.parametrize("settings", [{"epochs": None}, {"hidden": None, "epochs": None}])
def test_the_recipe_and_a_linear_model_agree_to_rounding(rows, dask, sent, settings):
    with dask():
        model = quick("count ~ a + g", rows, loss="poisson", bootstrap=6, **settings)
    assert sum(sent) >= 6
    expected = quick("count ~ a + g", rows, loss="poisson", bootstrap=6, **settings)
    assert_close(model.predict(type="link"), expected.predict(type="link"), 1e-2)


def test_tuning_sends_each_stage_to_the_workers(rows, dask, sent):
    settings = {"optimizer": "adam", "epochs": 10, "hidden": tune(values=[(4, 1), (6, 2)])}
    expected = quick("y ~ a + b", rows, **settings, tuning=config_tuning(CV=2, steps=2))
    with dask():
        model = quick("y ~ a + b", rows, **settings, tuning=config_tuning(CV=2, steps=2, parallel=True))
    assert len(sent) >= 8
    assert_close(model.tuning["test"], expected.tuning["test"], 1e-4)


def test_networks_on_arrays(rows, dask, sent):
    images = np.random.default_rng(0).normal(size=(len(rows), 1, 6, 6)).astype(np.float32)
    body = pycito.create_architecture(pycito.conv(2), pycito.linear(4))
    settings = {"epochs": 2, "bootstrap": 2, "optimizer": "adam", "seed": 1, "verbose": False}
    fits = [
        lambda: pycito.cnn(images, rows["y"], body, **settings),
        lambda: pycito.mmn(
            "y ~ dnn(~ a) + cnn(X=images, architecture=body)",
            {"y": rows["y"], "a": rows["a"], "images": images, "body": body},
            **settings,
        ),
    ]
    for fit in fits:
        with dask():
            model = fit()
        assert_close(model.predict(), fit().predict(), 1e-4)
    assert len(sent) == 4


@pytest.mark.usefixtures("one_per_chunk")
def test_callbacks_run_here_after_each_epoch_and_can_stop_a_member(rows, dask, sent):
    def fit(seen):
        def watch(state):
            seen.append((os.getpid(), state.member, state.epoch, state.train_l))
            return state.member == 1 and state.epoch == 2

        return quick(FORMULA, rows, **PLAIN, epochs=3, callbacks=watch, hooks={"e": lambda at: at.epoch})

    seen, seen_here = [], []
    with dask():
        model = fit(seen)
    assert_identical(model, fit(seen_here))
    assert seen == seen_here
    assert [member.hook_results[-1][0] for member in members_of(model)] == [3, 2, 3, 3, 3, 3]
    assert sent == [1] * 17


@pytest.mark.usefixtures("one_per_chunk")
@pytest.mark.parametrize("settings", [PLAIN, {"hidden": None, "bootstrap": 6, "epochs": None}])
def test_a_checkpoint_is_written_here_and_resumes_anywhere(rows, dask, sent, monkeypatch, tmp_path, settings):
    expected, chunks_back = quick("y ~ a + g", rows, **settings), itertools.count(1)

    def break_off(progress, epochs):
        if next(chunks_back) == (15 if "optimizer" in settings else 4):
            raise OSError("power cut")

    with monkeypatch.context() as patch, dask():
        patch.setattr(Progress, "advance", break_off)
        with pytest.raises(OSError, match="power cut"):
            quick("y ~ a + g", rows, **settings, checkpoint=pycito.config_checkpoint(tmp_path / "a", every=1))
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    assert_identical(pycito.resume(tmp_path / "a"), expected)
    sent.clear()
    with dask():
        assert_identical(pycito.resume(tmp_path / "b"), expected)
    assert len(sent) == (18 if "optimizer" in settings else 3)


def test_what_stays_in_this_process(rows, dask, sent):
    with dask():
        quick("y ~ a", rows, **PLAIN, bootstrap_parallel=False)
        quick("y ~ a", rows, **PLAIN, bootstrap_parallel=1)
        quick("y ~ a", rows, optimizer="adam")
        with pytest.warns(CitoWarning, match="after each batch"):
            quick("y ~ a", rows, **PLAIN, callbacks=each_batch(lambda state: None))
    quick("y ~ a", rows, **PLAIN, bootstrap_parallel=2)
    assert not sent


@pytest.mark.parametrize(
    ("config", "wanted", "workers"),
    [
        ({}, 3, 0),
        ({"verbose": 1}, None, 0),
        ({"n_jobs": 3}, None, 3),
        ({"n_jobs": 3}, 2, 2),
        ({"backend": "loky", "n_jobs": 1}, None, 0),
        ({"backend": "loky"}, None, joblib.cpu_count()),
        ({"backend": "threading", "n_jobs": 3}, None, 0),
    ],
)
def test_the_number_of_workers(config, wanted, workers):
    with joblib.parallel_config(**config):
        assert cluster.cluster_workers(wanted) == workers


def test_a_fit_inside_a_worker_starts_no_further_tasks(dask):
    with dask():
        assert joblib.Parallel()(joblib.delayed(cluster.cluster_workers)(n) for n in (None, 2)) == [0, 0]


def test_errors_reach_the_caller(rows, dask):
    here, lock = os.getpid(), threading.Lock()

    def fails_there(pred, true):
        if os.getpid() != here:
            raise ZeroDivisionError("on a worker")
        return (pred - true) ** 2

    with dask():
        with pytest.raises(Exception, match="on a worker"):
            quick("y ~ a", rows, **PLAIN, loss=fails_there)
        with pytest.raises(CitoError, match=r"cannot be sent.*lock.*bootstrap_parallel=False"):
            quick("y ~ a", rows, **PLAIN, loss=lambda pred, true: (pred - true) ** 2 + lock.locked())


@pytest.mark.usefixtures("one_per_chunk")
def test_ctrl_c_keeps_the_finished_chunks_and_waits_for_no_other(rows, dask, monkeypatch, tmp_path):
    here, hold = os.getpid(), tmp_path / "hold"

    def loss(pred, true):
        while os.getpid() != here and hold.exists():
            time.sleep(0.01)
        return (pred - true) ** 2

    def hold_the_workers(progress, epochs):
        if not hold.exists():
            hold.touch()
            threading.Timer(0.2, _thread.interrupt_main).start()

    settings = PLAIN | {"loss": loss, "epochs": 20}
    expected = quick("y ~ a", rows, **settings)
    monkeypatch.setattr(Progress, "advance", hold_the_workers)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with dask(), pytest.raises(KeyboardInterrupt) as caught:
            quick("y ~ a", rows, **settings)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
        hold.unlink(missing_ok=True)
    model = caught.value.model
    assert set(model.status) == {"finished", "interrupted"}
    for member, other in zip(members_of(model), members_of(expected), strict=True):
        if member.history:
            np.testing.assert_array_equal(member.weights, other.weights)


@pytest.mark.usefixtures("one_per_chunk")
def test_a_worker_that_is_killed_midway_changes_nothing(rows, dask, tmp_path):
    here, calls, killed = os.getpid(), [], tmp_path / "killed"

    def loss(pred, true):
        calls.append(None)
        if os.getpid() != here and len(calls) == 20:
            with suppress(FileExistsError):  # only the first worker to get here
                killed.touch(exist_ok=False)
                os._exit(1)
        return (pred - true) ** 2

    with dask():
        model = quick(FORMULA, rows, **PLAIN, loss=loss)
    assert killed.exists()
    assert_identical(model, quick(FORMULA, rows, **PLAIN, loss=loss))


class AllAtOnce(LokyBackend):
    supports_return_generator = False  # like the backends of Ray and multiprocessing


@pytest.mark.usefixtures("one_per_chunk")
def test_loky(rows, sent):
    settings = PLAIN | {"loss": lambda pred, true: (pred - true) ** 2}
    expected = quick(FORMULA, rows, **settings)
    for backend in ("loky", AllAtOnce()):
        with joblib.parallel_config(backend, n_jobs=2):
            assert_identical(quick(FORMULA, rows, **settings), expected)
    assert sent == [1] * 12
    with joblib.parallel_config(n_jobs=2):
        assert joblib.Parallel()(joblib.delayed(cluster.cluster_workers)(n) for n in (None, 2)) == [0, 0]


def test_without_a_backend_joblib_is_not_imported():
    script = "import sys, numpy, pycito; x = numpy.arange(20.0)"
    script += "; pycito.dnn('y ~ x', {'x': x, 'y': x}, epochs=2, bootstrap=2, bootstrap_parallel=2)"
    script += "; print('joblib' in sys.modules)"
    root = Path(pycito.__file__).parents[1]
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, cwd=root).stdout.strip()
        == b"False"
    )
