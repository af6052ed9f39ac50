"""What the stand-in for a GPU cannot play: pretrained networks, noise drawn on the device, and files."""

import pickle

import numpy as np
import pytest
import torch

import pycito
from pycito import create_architecture, linear, transfer
from tests.fitting import quick
from tests.recordings import assert_close
from tests.vision.examples import inputs, quick_cnn, quick_mmn


@pytest.fixture(params=["cuda", "mps"])
def gpu(request):
    if not torch.get_device_module(request.param).is_available():
        pytest.skip(f"no {request.param}")
    return request.param


@pytest.mark.parametrize("settings", [{}, {"bootstrap": 3}, {"optimizer": "sgd", "validation": 0.2}])
def test_an_mmn_is_that_of_the_cpu(gpu, settings):
    on_gpu, on_cpu = (quick_mmn(inputs(), **settings, device=name) for name in (gpu, "cpu"))
    assert_close(on_gpu.predict(), on_cpu.predict(), 1e-2)


@pytest.mark.parametrize("freeze", [True, False])
def test_a_backbone_gives_the_model_of_the_cpu(gpu, freeze):
    pytest.importorskip("timm")
    data = inputs(shape=(3, 32, 32))
    body = create_architecture(transfer("test_resnet", pretrained=False, freeze=freeze), linear(4))
    on_gpu, on_cpu = (quick_cnn(data, body, optimizer="sgd", lr=1e-3, device=name) for name in (gpu, "cpu"))
    assert_close(on_gpu.predict(), on_cpu.predict(), 1e-2)


def test_noise_follows_the_seed_and_leaves_the_global_generator_alone(gpu):
    backend, data = torch.get_device_module(gpu), inputs()
    before = backend.get_rng_state()
    steps = ["noise", lambda batch: batch + torch.randn_like(batch)]
    first, second = (quick_cnn(data, data_augmentation=steps, device=gpu).predict() for _ in range(2))
    assert_close(first, second, 1e-4)
    assert not np.allclose(first, quick_cnn(data, device=gpu).predict(), 1e-4)
    assert backend.get_rng_state().equal(before)


def test_a_model_is_saved_continued_and_resumed(gpu, rows, tmp_path):
    settings = {"optimizer": "adam", "bootstrap": 3}
    whole = quick("y ~ a + e(site)", rows, **settings, epochs=6, device=gpu, checkpoint=tmp_path / "run")
    half = quick("y ~ a + e(site)", rows, **settings, epochs=3, device=gpu)
    half.save(tmp_path / "model.pycito", keep_data=True)
    for opened in (pycito.load(tmp_path / "model.pycito"), pickle.loads(pickle.dumps(half))):
        assert_close(opened.continue_training(3).predict(), whole.predict(), 1e-4)
    assert_close(pycito.resume(tmp_path / "run").predict(), whole.predict(), 1e-6)


def test_tuning_scores_its_candidates_as_the_cpu_does(gpu, rows):
    settings = {"optimizer": "adam", "lr": pycito.tune(1e-3, 1e-2), "tuning": {"CV": 2, "steps": 3}}
    on_gpu, on_cpu = (quick("y ~ a + g", rows, **settings, device=name) for name in (gpu, "cpu"))
    assert_close(on_gpu.tuning["test"], on_cpu.tuning["test"], 1e-3)
