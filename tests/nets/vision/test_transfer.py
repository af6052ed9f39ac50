import copy
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from pycito import CitoError, CitoWarning
from pycito.nets.vision import conv, create_architecture, linear, max_pool, read_architecture, transfer, zoo
from tests.recordings import assert_close

X = torch.tensor(np.random.default_rng(0).random((4, 3, 32, 32)), dtype=torch.float32)
TINY = "test_resnet"


@pytest.fixture
def timm():
    return pytest.importorskip("timm")


def built(layer, shape=(3, 32, 32), seed=0):
    body, _ = create_architecture(layer).build(shape, np.random.default_rng(seed))
    return body, torch.from_numpy(body.initial(np.random.default_rng(seed)))


def features(layer, x=X, seed=0):
    body, flat = built(layer, x.shape[1:], seed)
    return body.bind(flat)(x)


def own_module(dropout=0.0):
    return nn.Sequential(nn.Conv2d(3, 4, 32, bias=False), nn.BatchNorm2d(4), nn.Tanh(), nn.Dropout(dropout))


def test_a_module_trains_as_in_torch_and_is_left_alone():
    module = own_module()
    twin, (body, flat) = copy.deepcopy(module), built(transfer(module, freeze=False))
    gradient = torch.full_like(flat, torch.nan)
    with torch.inference_mode():
        bound = body.bind(flat, gradient)
        bound.backward(bound(X.clone()))
    (twin(X).square().sum() / 2).backward()
    for name, parameter in twin.named_parameters():
        assert_close(body.named(gradient)[name], parameter.grad, 2e-3)
    assert_close(body.named(flat)["1.running_mean"], twin[1].running_mean)
    assert not any(gradient[place].any() for place in body.statistics)
    assert not module[1].running_mean.any()
    assert bound(X[:1]).isfinite().all()
    exported = torch.export.export(body.as_module(flat), (X,)).module()
    assert_close(exported(X).detach(), twin.eval()(X).detach().flatten(1))


def test_a_frozen_module_is_fixed_even_in_training():
    module = own_module(0.5)
    body, flat = built(transfer(module))
    assert body.fixed
    assert_close(body.bind(flat, flat.clone())(X), module.eval()(X).detach().flatten(1))


def test_random_weights_and_layers_follow_the_seed_alone(timm):
    module, state = own_module(0.5), torch.get_rng_state()
    body, flat = built(transfer(module, pretrained=False, freeze=False))
    bound = body.bind(flat, flat.clone())
    for draw in (
        lambda seed: bound(X, np.random.default_rng(seed)),
        lambda seed: torch.from_numpy(body.initial(np.random.default_rng(seed))),
        lambda seed: features(transfer(TINY, pretrained=False), seed=seed),
    ):
        assert torch.equal(draw(1), draw(1))
        assert not torch.equal(draw(1), draw(2))
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("n_channels", [1, 5])
def test_other_channel_counts_see_what_a_grey_image_gives(n_channels):
    layer, grey = transfer(own_module()), X[:, :1]
    assert_close(features(layer, grey.repeat(1, n_channels, 1, 1)), features(layer, grey.repeat(1, 3, 1, 1)))


def test_without_rgb_the_order_of_channels_is_immaterial(timm):
    layer = transfer(TINY, pretrained=False, rgb=False)
    assert_close(features(layer), features(layer, X.flip(1)))


def test_a_fitted_cnn_passes_on_its_features():
    inner, _ = create_architecture(conv(normalization=True), max_pool()).build((3, 32, 32))
    flat, mean, sd = inner.initial(np.random.default_rng(5)), np.full(3, 0.5), np.full(3, 0.25)
    layer = transfer(SimpleNamespace(_backbone=lambda: (inner, flat, mean, sd)))
    expected = inner.bind(torch.from_numpy(flat))((X - 0.5) / 0.25)
    assert_close(features(layer), expected)
    assert features(layer, X[:, :1, :10, :10]).shape == (4, 160)
    body, flat = built(layer)
    assert_close(features(transfer(SimpleNamespace(_backbone=lambda: (body, flat.numpy(), 0, 1)))), expected)
    with pytest.warns(CitoWarning, match="trained on values near 0.5"):
        body.check_input(255 * mean, 255 * sd)


def test_weights_come_from_files_and_inputs_are_rescaled(timm, tmp_path):
    network = timm.create_model(TINY).eval()
    save_file(network.state_dict(), tmp_path / "model.safetensors")
    torch.save(network.state_dict(), tmp_path / "weights.pt")
    network.reset_classifier(0)
    mean, sd = (torch.tensor(network.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    expected = network((X - mean) / sd).detach()
    assert_close(features(transfer(TINY, tmp_path / "weights.pt")), expected)
    body, flat = built(transfer(TINY, tmp_path))
    statistics = np.full(3, 0.5), np.full(3, 0.29)
    assert body.check_input(*statistics) is body
    for_bytes = pickle.loads(pickle.dumps(body.check_input(*(255 * each for each in statistics))))
    assert_close(for_bytes.bind(flat)(255 * X), expected)
    with pytest.warns(CitoWarning, match="trained on values from 0 to 1"):
        body.check_input(np.zeros(3), np.ones(3))
    with pytest.raises(CitoError, match="another network"):
        built(transfer(own_module(), tmp_path))


def test_the_real_resnet18_gives_timms_features(timm):
    try:
        network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    except OSError:
        pytest.skip("Hugging Face cannot be reached")
    mean, sd = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 3, 1, 1)
    assert_close(features(transfer("resnet18")), network((X - mean) / sd).detach())


def test_citos_twenty_names_exist(timm):
    assert len(zoo.CITO_NAMES) == 19
    for name in ["alexnet", *zoo.CITO_NAMES]:
        with torch.device("meta"):
            assert next(zoo.create(name, (96, 96)).parameters()).shape[1] == 3
        assert name == "alexnet" or zoo.configuration(name)["hf_hub_id"] == f"timm/{zoo.CITO_NAMES[name]}"


def test_a_transfer_has_a_summary_and_a_plain_form(timm):
    architecture = create_architecture(transfer("resnet18", freeze=False), linear(5))
    assert read_architecture(architecture.to_dict()) == architecture
    assert architecture.summary((3, 32, 32), 2).n_parameters == 11_176_512 + 513 * 5 + 12


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: transfer("resnet_18"), "Did you mean 'resnet18'"),
        (lambda: transfer("resnet18.a9"), "resnet18.a1_in1k"),
        (lambda: transfer(3), "takes a network's name"),
        (lambda: transfer(nn.LazyLinear(3)), "lazy layers"),
        (lambda: built(transfer("resnet18"), (3, 50)), "takes 2-D images"),
        (lambda: built(transfer(own_module()), (3, 8, 8)), "too small"),
        (lambda: built(transfer(own_module(), "no/such/folder")), "neither a file nor a folder"),
        (lambda: create_architecture(conv(), transfer("vgg11")), "only be the first"),
        (lambda: create_architecture(transfer("vgg11"), conv()), "Only linear"),
    ],
)
def test_bad_input_names_the_cause(timm, call, message):
    with pytest.raises(CitoError, match=message):
        call()
