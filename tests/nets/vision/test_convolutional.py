import pickle

import numpy as np
import pytest
import torch
from torch import nn

from pycito import CitoError
from pycito.nets.activations import ACTIVATIONS
from pycito.nets.vision import avg_pool, conv, create_architecture, max_pool, pooled_norm, read_architecture
from tests import recordings


def built(shape, *layers, dtype=torch.float64):
    body, _ = create_architecture(*layers).build(shape)
    flat = torch.tensor(body.initial(np.random.default_rng(0)), dtype=dtype)
    return body, flat, torch.full_like(flat, torch.nan)


def normal(*shape, dtype=torch.float64):
    return torch.tensor(np.random.default_rng(1).normal(size=shape), dtype=dtype)


def assert_trains_like_its_module(body, flat, gradient):
    module = body.as_module(flat).train()
    x, upstream = (normal(3, *shape, dtype=flat.dtype) for shape in (body.input_shape, [body.n_features]))
    tolerance = 1e-9 if flat.dtype == torch.float64 else 2e-3
    with torch.inference_mode():
        bound = body.bind(flat, gradient)
        features = bound(x.clone())
        bound.backward(upstream.clone())
    expected = module(x)
    expected.backward(upstream)
    recordings.assert_close(features, expected.detach(), tolerance)
    own = dict(module.named_parameters())
    scale = gradient.abs().max().clamp(min=1)  # a bias before batch norm has only rounding for a gradient
    for name, values in body.named(gradient / scale).items():
        recordings.assert_close(values, own[name].grad / scale if name in own else 0 * values, tolerance)
        recordings.assert_close(body.named(flat)[name], module.state_dict()[name], tolerance)
    recordings.assert_close(body.bind(flat)(x), module.eval()(x).detach(), tolerance)


@pytest.mark.parametrize("case", recordings.load("architectures")["cnn_cases"], ids=lambda case: case["id"])
def test_features_are_citos(case):
    x = torch.tensor(case["input"])
    body, _ = read_architecture({"layers": case["layers"]}).build(x.shape[1:])
    flat = torch.zeros(body.size)
    for name, view in body.named(flat).items():
        step, entry = name.removeprefix("l_").split(".")
        view[:] = torch.tensor(case["steps"][int(step) - 1][entry])
    recordings.assert_close(body.bind(flat)(x), case["expected"]["embeddings"])
    recordings.assert_close(body.as_module(flat)(x).detach(), case["expected"]["embeddings"])


@pytest.mark.parametrize("activation", sorted(ACTIVATIONS.keys() - {"rrelu"}))
def test_every_activation_trains_as_in_torch_when_pooled(activation):
    assert_trains_like_its_module(*built((2, 7, 6), conv(3, activation=activation), max_pool()))


@pytest.mark.parametrize("shape", [(2, 11), (2, 7, 6), (1, 4, 4)])
@pytest.mark.parametrize("lowest", [0.5, -1])
def test_a_norm_that_is_pooled_in_one_step_trains_as_in_torch(shape, lowest, monkeypatch):
    monkeypatch.setattr(pooled_norm, "FEWEST_VALUES", 1)
    body, flat, gradient = built(shape, conv(3, normalization=True), max_pool(3, 2, 1))
    body.named(flat)["l_2.weight"][:] = torch.linspace(lowest, 2, 3)
    assert_trains_like_its_module(body, flat, gradient)


@pytest.mark.parametrize("seed", range(60))
def test_a_random_stack_is_refused_or_trains_as_in_torch(seed):
    rng = np.random.default_rng(seed)
    n_axes = seed % 3 + 1

    def sizes(low, high):
        return rng.integers(low, high + 1, n_axes)

    def convolution():
        flags = {"bias": rng.random() < 0.7, "normalization": rng.random() < 0.5}
        return conv(rng.integers(1, 5), sizes(1, 3), sizes(1, 2), sizes(0, 2), sizes(1, 2), **flags)

    pool = [
        max_pool(sizes(2, 3), sizes(1, 2), sizes(0, 1), sizes(1, 2)),
        avg_pool(sizes(2, 3), 2, sizes(0, 1)),
    ]
    layers = convolution(), pool[seed % 2], convolution()
    shape = (rng.integers(1, 4), *sizes(8, 14))
    try:
        parts = built(shape, *layers)
    except CitoError as error:
        assert "to nothing" in str(error)  # noqa: PT017
    else:
        assert_trains_like_its_module(*parts)
        assert_trains_like_its_module(*built(shape, *layers, dtype=torch.float32))  # other kernels run


def test_initial_weights_have_torchs_distributions():
    body, flat, _ = built((8, 9, 9), conv(200, normalization=True, activation="prelu"))
    module = nn.Sequential(nn.Conv2d(8, 200, 3), nn.BatchNorm2d(200), nn.PReLU())
    theirs = [value for value in module.state_dict().values() if value.is_floating_point()]
    for own, expected in zip(body.named(flat).values(), theirs, strict=True):
        recordings.assert_close([own.min(), own.max()], [expected.min(), expected.max()], 0.02)
    assert body.matrices == [slice(0, 200 * 72)]
    assert [place.stop - place.start for place in body.statistics] == [200, 200]


@pytest.mark.parametrize("shape", [(1, 6), (1, 4, 4), (1, 4, 4, 4)])
def test_dropout_takes_whole_channels_and_keeps_the_mean(shape):
    body, flat, gradient = built(shape, conv(20, activation="sigmoid", dropout=0.25), max_pool())
    x = normal(100, *shape)
    ratio = body.bind(flat, gradient)(x, np.random.default_rng(0)) / body.bind(flat)(x)
    ratio = ratio.reshape(100, 20, -1)
    recordings.assert_close(ratio, (ratio[..., :1] > 0).expand_as(ratio) / 0.75)
    assert ratio.mean() == pytest.approx(1, abs=0.05)


def test_noise_comes_from_the_generator_alone():
    state = torch.get_rng_state()
    body, flat, gradient = built((1, 8, 8), conv(activation="rrelu"), conv(dropout=0.5))
    bound, x = body.bind(flat, gradient), normal(4, 1, 8, 8)
    first, again, other = (bound(x, np.random.default_rng(seed)) for seed in (0, 0, 1))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    recordings.assert_close(body.as_module(flat)(x).detach(), body.bind(flat)(x))
    assert torch.equal(state, torch.get_rng_state())


def test_a_bound_body_follows_its_weights_and_can_go_back_twice():
    body, flat, gradient = built((2, 3), conv(normalization=True, activation="tanh"))
    bound, x = body.bind(flat, gradient), normal(1, 2, 3)  # one value per channel
    before = bound(x)
    flat *= 2
    assert not torch.equal(bound(x), before)
    bound.backward(torch.ones_like(before), keep_graph=True)
    once = gradient.clone()
    bound.backward(3 * torch.ones_like(before))
    assert once.abs().sum() > 0
    recordings.assert_close(gradient, 3 * once)


def test_evaluation_is_differentiable_by_the_input():
    body, flat, _ = built((2, 6, 5), conv(2, activation="tanh", normalization=True), max_pool())
    with torch.inference_mode():
        bound = body.bind(flat)
    assert torch.autograd.gradcheck(bound, normal(2, 2, 6, 5).requires_grad_())


def test_a_body_pickles_exports_and_names_a_stack():
    body, flat, _ = built((2, 6, 5), conv(3, normalization=True, dropout=0.1), dtype=torch.float32)
    x = normal(2, 2, 6, 5).float()
    exported = torch.export.export(body.as_module(flat), (x,)).module()
    recordings.assert_close(exported(x).detach(), pickle.loads(pickle.dumps(body)).bind(flat)(x))
    stack = np.zeros((4, body.size + 5))
    body.named(stack[:, 5:])["l_2.running_var"][:] = 1
    assert stack.sum() == 4 * 3


def test_pooling_alone_is_fixed():
    body, flat, gradient = built((2, 4, 4), avg_pool(4))
    x, bound = normal(3, 2, 4, 4), body.bind(flat, gradient)
    recordings.assert_close(bound(x), x.mean((2, 3)))
    bound.backward(torch.ones(3, 2))
    assert body.fixed
    assert torch.equal(built((2, 4, 4))[0].bind(flat)(x), x.flatten(1))
