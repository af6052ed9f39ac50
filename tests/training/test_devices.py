"""Training on GPUs: on real ones where there are any, and on stand-ins everywhere."""

import threading
from collections import Counter
from functools import partial

import numpy as np
import pytest
import torch

import pycito
from pycito import CitoError, config_tuning, tune
from pycito.families.objectives.specs import objectives
from pycito.training import loop, runs
from pycito.training.engine import Engine
from pycito.training.optimizers import OPTIMIZERS
from pycito.training.parallel import chunks
from pycito.training.parallel.chunks import Stack
from pycito.training.progress import Progress
from pycito.training.step import batch_loop
from tests.fake_gpus import FakeGPUs
from tests.fitting import quick
from tests.recordings import assert_close


@pytest.fixture
def counts(monkeypatch):
    """Two GPUs of each kind, with 1 GB free, in this thread and in those that train."""
    counts, advance, main = Counter(), runs.ChunkRunner.advance, threading.current_thread()

    def on_fake_gpus(run, epochs):
        if threading.current_thread() is main:
            return advance(run, epochs)
        with FakeGPUs(counts):
            return advance(run, epochs)

    monkeypatch.setattr(runs.ChunkRunner, "advance", on_fake_gpus)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(chunks, "free_bytes", lambda gpu: 2**30)
    return counts


@pytest.fixture
def engines(monkeypatch):
    """The GPU, the thread and the number of members of each engine that starts."""
    started = []

    def engine(stack, *arguments):
        started.append((stack.tensors.x.device, threading.get_ident(), len(stack.members)))
        return Engine(stack, *arguments)

    monkeypatch.setattr(runs, "Engine", engine)
    return started


def assert_placed(counts, fit, device, tolerance=1e-3):
    with FakeGPUs(counts):
        on_gpu = fit(device)
    assert counts["uploads", 0]
    assert_close(on_gpu.predict(type="link"), fit("cpu").predict(type="link"), tolerance)
    return on_gpu


@pytest.fixture(params=["stand-in", "cuda", "mps"])
def assert_as_on_cpu(request):
    """Compares `fit(device)` with the CPU's model. The stand-in plays "mps", whose rules are stricter."""
    if request.param == "stand-in":
        return partial(assert_placed, request.getfixturevalue("counts"), device="mps")
    if not torch.get_device_module(request.param).is_available():
        pytest.skip(f"no {request.param}")
    return lambda fit, tolerance=1e-3: assert_close(
        fit(request.param).predict(), fit("cpu").predict(), tolerance
    )


def test_the_stand_in_keeps_the_rules_of_a_gpu(counts):
    with FakeGPUs(counts):
        on_gpu = torch.ones(3).to(torch.device("mps", 0))[1:]
        for breach in (on_gpu.numpy, on_gpu.double, lambda: on_gpu + torch.ones(2)):
            with pytest.raises((TypeError, RuntimeError), match="mps"):
                breach()
        assert (on_gpu * 2).sum().item() == 4
    assert counts == {("uploads", 0): 1, "reads": 1}


LOSSES = [
    *(("y", loss) for loss in ("mse", "mae", "gaussian", "gamma", "inverse-gaussian", "heteroscedastic")),
    *(("count", loss) for loss in ("poisson", "nbinom", "tweedie", "zip", "zinb")),
    ("y", pycito.quantile([0.1, 0.9])),
    ("y", lambda pred, true: (pred - true).abs()),
    ("hit", "binomial"),
    ("cbind(hit, count)", "multinomial"),
    ("cbind(hit, 1 - hit)", "clogit"),
    ("cbind(hit, I(a > 0))", "mvp"),
    ("I(w / 4)", "beta"),
    ("label", "cross-entropy"),
]


@pytest.mark.parametrize(("response", "loss"), LOSSES)
def test_every_loss_gives_the_model_of_the_cpu(rows, assert_as_on_cpu, response, loss):
    settings = {"loss": loss, "optimizer": "adam", "epochs": 1, "batchsize": 60, "ensemble": 2}
    assert_as_on_cpu(lambda device: quick(f"{response} ~ b", rows, **settings, device=device))


@pytest.mark.parametrize(
    "settings",
    [
        *({"optimizer": name} for name in OPTIMIZERS),
        {"epochs": None, "batchsize": None, "bootstrap": 2},
        {"hidden": None, "batchsize": None, "epochs": None},
        {"loss": "gaussian", "bootstrap": 3, "weights": "w"},
        {
            "optimizer": "sgd",
            "dropout": 0.2,
            "lambda_": 0.01,
            "weights": "w",
            "activation": ["rrelu", "prelu"],
        },
        {"optimizer": "adam", "validation": 0.3, "metrics": "r2", "validation_every": 1, "bootstrap": 3},
        {"optimizer": "adam", "callbacks": pycito.each_batch(lambda state: state.step == 3), "ensemble": 2},
    ],
)
def test_every_way_to_train_gives_the_model_of_the_cpu(rows, assert_as_on_cpu, settings):
    settings = {"epochs": 2, "batchsize": 60} | settings
    assert_as_on_cpu(
        lambda device: quick("y ~ a + g + e(site)", rows, **settings, device=device), tolerance=2e-2
    )


@pytest.mark.parametrize("settings", [{}, {"optimizer": "sgd", "data_augmentation": ["flip", "rotate90"]}])
def test_a_convolutional_network_gives_the_model_of_the_cpu(rows, assert_as_on_cpu, settings):
    images = np.random.default_rng(0).normal(size=(len(rows), 1, 6, 6)).astype(np.float32)
    layers = pycito.conv(2, normalization=True, dropout=0.1), pycito.max_pool(), pycito.linear(4, dropout=0.1)
    body = pycito.create_architecture(*layers)
    settings = settings | {"epochs": 1, "batchsize": 50, "validation": 0.2, "seed": 1, "verbose": False}
    assert_as_on_cpu(lambda device: pycito.cnn(images, rows["y"], body, **settings, device=device))


@pytest.mark.parametrize("window", [2**24, 2000])
def test_no_step_of_an_epoch_waits_for_a_read(rows, counts, monkeypatch, window):
    reads, run = [], batch_loop.BatchLoop.run

    def watched(batches, after_step=None, *arguments):
        def count(step):
            after_step(step)
            reads.append(counts["reads"] - before)

        before = counts["reads"]
        return run(batches, after_step and count, *arguments)

    monkeypatch.setattr(batch_loop, "RUN_CELLS", window // 4)
    monkeypatch.setattr(batch_loop.BatchLoop, "run", watched)
    settings = {"loss": "gaussian", "bootstrap": 3, "dropout": 0.2, "weights": "w", "lambda_": 0.01}
    settings |= {"optimizer": "adam", "batchsize": 17, "epochs": 2}
    with FakeGPUs(counts):
        on_gpu = quick("y ~ a + e(site)", rows, **settings, device="cuda")
    assert reads == [0] * 16
    assert_close(on_gpu.losses, quick("y ~ a + e(site)", rows, **settings).losses, 1e-4)


@pytest.mark.parametrize("combine", ["weights", "min_norm"])
def test_several_objectives_give_the_model_of_the_cpu(rows, assert_as_on_cpu, combine):
    loss = objectives({"y": "gaussian", "count": "poisson"}, combine=combine)
    settings = {"loss": loss, "optimizer": "adam", "epochs": 2, "batchsize": 60}
    assert_as_on_cpu(lambda device: quick("cbind(y, count) ~ a", rows, **settings, device=device))


def test_chunks_are_sized_to_the_free_memory(rows, counts, engines, monkeypatch):
    def sizes(free):
        engines.clear()
        monkeypatch.setattr(chunks, "free_bytes", lambda gpu: free)
        with FakeGPUs(counts):
            quick("y ~ a", rows, optimizer="adam", bootstrap=12, epochs=1, batchsize=60, device="cuda")
        return [members for _, _, members in engines]

    assert sizes(2**30) == [12]
    assert sizes(2**20) == [6, 6]
    assert sizes(0) == [1] * 12


def test_a_bootstrap_spreads_over_gpus(rows, counts, engines):
    settings = {"optimizer": "adam", "epochs": 2, "bootstrap": 4, "NGPU": 2}
    assert_placed(counts, lambda device: quick("y ~ a", rows, **settings, device=device), "cuda")
    assert sorted((gpu.index, members) for gpu, _, members in engines[:2]) == [(0, 2), (1, 2)]


def test_tuning_spreads_over_gpus(rows, counts, engines):
    def fit(device):
        tuning = config_tuning(CV=2, steps=2, NGPU=2, cancel=False)
        return quick("y ~ a", rows, optimizer="adam", epochs=2, lr=tune(), tuning=tuning, device=device)

    assert_placed(counts, fit, "cuda")
    assert sorted((gpu.index, members) for gpu, _, members in engines[:2]) == [(0, 2), (1, 2)]


def test_each_gpu_has_its_own_thread_and_one_copy_of_the_rows(rows, counts, engines, monkeypatch):
    fit = quick("y ~ a", rows, optimizer="adam", bootstrap=6, epochs=1, batchsize=60)._fit
    both_run, start = threading.Barrier(2, timeout=20), runs.ChunkRunner._start
    monkeypatch.setattr(runs.ChunkRunner, "_start", lambda run: both_run.wait() >= 0 and start(run))
    monkeypatch.setattr(chunks, "free_bytes", lambda gpu: 0)
    engines.clear()
    for member in fit.members:
        member.epochs_left = 1
    with FakeGPUs(counts):
        tensors = fit.tensors(torch.device("cuda", 0))
        tensors.devices = [torch.device("cuda", 0), torch.device("cuda", 1)]
        loop.train([Stack(tensors, fit.members)], None, Progress(0, "", verbose=False))
        assert (
            tensors.on(tensors.devices[1]).x is tensors.with_networks(tensors.levels).on(tensors.devices[1]).x
        )
    assert sorted(Counter(engines).values()) == [3, 3]
    assert len({gpu for gpu, _, _ in engines}) == len({thread for _, thread, _ in engines}) == 2


@pytest.mark.parametrize("settings", [{"NGPU": 3, "device": "cuda"}, {"NGPU": 2, "device": "cuda:1"}])
def test_too_many_gpus_are_refused(rows, counts, settings):
    with pytest.raises(CitoError, match=r"NGPU=\d needs .* smaller NGPU"):
        quick("y ~ a", rows, **settings)
