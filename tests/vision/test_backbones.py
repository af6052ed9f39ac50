from typing import ClassVar

import numpy as np
import pytest
import torch
from sklearn.datasets import load_sample_images
from torch import nn

from pycito import cnn, config_tuning, create_architecture, linear, transfer, tune
from pycito.nets.array_feed import ArrayFeed
from tests.recordings import assert_close
from tests.vision.examples import inputs, quick_cnn, quick_mmn


class Counting(nn.Module):
    seen: ClassVar[list[int]] = []

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.linspace(-0.2, 0.3, 54).reshape(3, 2, 3, 3))

    def forward(self, x):
        self.seen.append(int(x.flatten(1).any(1).sum()))  # a trial run on zeros finds the shapes
        return nn.functional.conv2d(x, self.weight, stride=2).tanh()


@pytest.fixture
def frozen():
    Counting.seen.clear()
    return create_architecture(transfer(Counting()), linear(4))


@pytest.mark.parametrize("na_action", ["drop", "impute"])
def test_a_frozen_backbone_sees_each_image_once(frozen, na_action):
    data = inputs() | {"arch": frozen}
    settings = {"lr": tune(), "tuning": config_tuning(CV=2, steps=3), "validation": inputs(9, seed=1)}
    model = quick_mmn(data, bootstrap=3, na_action=na_action, **settings)
    model.continue_training(1).predict(), model.summary()
    assert sum(Counting.seen) == 42 + 9


def test_the_heads_on_a_frozen_backbone_are_one_stack(frozen, monkeypatch):
    sizes, feeding = [], ArrayFeed.epoch
    monkeypatch.setattr(
        ArrayFeed, "epoch", lambda own, *a: sizes.append(len(own.is_real)) or feeding(own, *a)
    )
    quick_cnn(inputs(), frozen, bootstrap=6, bootstrap_parallel=1)
    assert set(sizes) == {6}


def test_stored_features_train_as_computed_ones(frozen):
    data = inputs() | {"arch": frozen}
    stored = quick_mmn(data, shuffle=False)
    computed = quick_mmn(data, shuffle=False, data_augmentation=lambda batch: batch)
    assert sum(Counting.seen) > 4 * 42
    assert_close(stored.predict(), computed.predict(data))


@pytest.mark.parametrize("freeze", [True, False])
def test_a_fitted_cnn_passes_on_its_features(freeze):
    data, other = inputs(), inputs(seed=1)
    first = quick_cnn(data, None)
    features = first.predict(data["images"], return_embeddings=True)
    architecture = create_architecture(transfer(first, freeze=freeze), linear(3))
    for epochs in (0, 2):
        second = quick_cnn(other, architecture, "label", epochs=epochs)
        same = np.allclose(second.predict(data["images"], return_embeddings=True), features, atol=1e-4)
        assert same == (freeze or not epochs)
    assert_close(first.predict(data["images"], return_embeddings=True), features)


def test_a_pretrained_resnet18_beats_an_untrained_one_on_photos(monkeypatch):
    timm = pytest.importorskip("timm")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT", 60)  # whatever the environment says
    try:
        timm.create_model("resnet18.a1_in1k", pretrained=True)
    except OSError:
        pytest.skip("Hugging Face cannot be reached")
    # Grey tiles of full contrast leave only texture to tell the two photos apart.
    photos = np.array(load_sample_images().images)[:, :400, :640].mean(-1)
    tiles = photos.reshape(2, 10, 40, 16, 40).swapaxes(2, 3).reshape(320, 1, 40, 40)
    tiles = (tiles - tiles.min((2, 3), keepdims=True)) / np.ptp(tiles, (2, 3), keepdims=True)
    photo, held = np.repeat(["china", "flower"], 160), np.arange(320) % 2 == 1

    def accuracy(pretrained):
        architecture = create_architecture(transfer("resnet18", pretrained))
        model = cnn(tiles[~held], photo[~held], architecture, seed=1, verbose=False)
        return model.score(tiles[held], Y=photo[held])["accuracy"]

    assert accuracy(True) > accuracy(False) + 0.1
