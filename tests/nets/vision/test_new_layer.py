"""A kind of layer that only describes its torch module is summarised, trained and exported."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch import nn

import pycito
from pycito.errors import ArgumentError
from pycito.nets.vision import conv, create_architecture, linear, max_pool, read_architecture
from pycito.nets.vision.layers import KINDS, LayerSpec
from tests.nets.vision.test_convolutional import assert_trains_like_its_module, built


@pytest.fixture
def kinds():
    @dataclass(frozen=True, repr=False)
    class GroupNorm(LayerSpec):
        kind = "group_norm"
        groups: int = 2

        def to_torch(self, shape):
            return nn.GroupNorm(self.groups, shape[0])

    @dataclass(frozen=True, repr=False)
    class GlobalPool(LayerSpec):
        kind = "global_pool"

        def to_torch(self, shape):
            return getattr(nn, f"AdaptiveAvgPool{len(shape) - 1}d")(1)

    yield GroupNorm, GlobalPool
    del KINDS["group_norm"], KINDS["global_pool"]


@pytest.mark.parametrize("shape", [(2, 11), (2, 7, 6), (1, 6, 6, 6)])
def test_it_trains_like_its_module(kinds, shape):
    norm, pool = kinds
    assert_trains_like_its_module(*built(shape, conv(4), norm(), max_pool(), pool()))


def test_it_is_summarised_read_and_checked(kinds):
    norm, pool = kinds
    architecture = create_architecture(conv(4), norm(), pool())
    table = architecture.summary((1, 8, 8)).to_frame()
    assert table.loc[3].tolist() == ["group_norm", "groups 2", (4, 6, 6), 8]
    assert table.loc[4].tolist() == ["global_pool", "", (4, 1, 1), 0]
    assert read_architecture(architecture.to_dict()) == architecture
    with pytest.raises(ArgumentError, match=r"Layer 2, group_norm\(groups=3\), cannot take 4 x 6 x 6"):
        create_architecture(conv(4), norm(3)).summary((1, 8, 8))


def test_it_is_fitted_and_exported(kinds):
    norm, pool = kinds
    x = np.random.default_rng(0).normal(size=(40, 1, 8, 8)).astype(np.float32)
    architecture = create_architecture(conv(4), norm(), pool(), linear(3))
    model = pycito.cnn(x, x.mean((1, 2, 3)), architecture, epochs=3, lr=0.01, seed=1, verbose=False)
    exported = model.net(torch.from_numpy(x)).detach().numpy()
    np.testing.assert_allclose(exported.ravel(), np.ravel(model.predict(x)), atol=1e-5)
