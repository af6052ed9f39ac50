"""The user's functions are passed again, and never read from a file."""

import numpy as np
import pytest
import torch
from statsmodels.genmod import families as sm

import pycito
from pycito import CitoError, config_lr_scheduler, metric
from pycito.families.objectives.specs import anneal, objective, objectives
from pycito.nets.vision import transfer
from tests.fitting import quick
from tests.storage.examples import QUIET, assert_same, fit_cnn, images, inputs, small_architecture, table


def test_functions_for_training_are_missed_only_when_needed(rows, reloaded, path):
    calls = []

    def laplace(pred, true, scale):
        calls.append(1)
        return (pred - true).abs() / scale + scale.log()

    def worst(true, pred):
        return abs(true - pred).max()

    functions = {
        "loss": laplace,
        "metrics": ["rmse", metric(worst, name="largest"), lambda true, pred: pred.mean()],
        "lr_scheduler": config_lr_scheduler("lambda", lr_lambda=lambda epoch: 0.9**epoch),
    }
    model = quick("y ~ a", rows, custom_parameters={"scale": 1.0}, **functions)
    loaded = reloaded(model, keep_data=True)
    calls.clear()
    whole = pycito.load(path, **functions)
    assert not calls
    assert_same(loaded, model, rows)
    assert_same(whole.continue_training(2), model.continue_training(2))
    assert_same(reloaded(loaded, True, **functions).continue_training(1), model.continue_training(1))
    with pytest.raises(CitoError, match=r"pycito.load\(path, loss=laplace\)"):
        loaded.score()
    for name in functions:
        with pytest.raises(CitoError, match=rf"pycito.load\(path, {name}="):
            pycito.load(path, **functions | {name: None}).continue_training(2)


def test_the_formulas_functions_are_needed_at_once(rows, reloaded, path):
    context = {"up": lambda x, by: x + by, "down": lambda x: x**2, "shift": 3}
    model = quick("y ~ up(a, shift) + down(b)", rows, context=context)
    with pytest.raises(CitoError, match=r"pycito.load\(path, context=\{'up': ..., 'down': ...\}\)"):
        reloaded(model)
    with pytest.raises(CitoError, match="'down'"):
        pycito.load(path, context={"up": context["up"], "other": context["down"]})
    assert_same(pycito.load(path, context=dict(reversed(context.items()))), model, rows)


def test_each_input_gets_its_own_transform_again(reloaded):
    data = inputs() | {"others": images()[::-1].copy()}
    transforms = {"images": [lambda x: x + 1, lambda x: x**2], "others": lambda x: -x}
    formula = "y ~ cnn(X=images, architecture=small) + cnn(X=others, architecture=small)"
    model = pycito.mmn(
        formula, data, image_transformation_functions=transforms, epochs=1, optimizer="sgd", **QUIET
    )
    loaded = reloaded(model, data=data, image_transformation_functions=dict(reversed(transforms.items())))
    assert_same(loaded, model, data)


def test_a_transferred_module_gets_its_weights_from_the_file(reloaded, path):
    def module(*more):
        return torch.nn.Sequential(torch.nn.Conv2d(1, 2, 3), torch.nn.BatchNorm2d(2), *more)

    architecture = pycito.create_architecture(transfer(module(), freeze=False))
    model = pycito.cnn(images(), table()["y"], architecture, epochs=1, **QUIET)
    with pytest.raises(CitoError, match="architecture=Sequential"):
        reloaded(model)
    for given in (module(), architecture):
        assert_same(pycito.load(path, architecture=given), model, images())
    with pytest.raises(CitoError, match=r"differs in \['2.bias'"):
        pycito.load(path, architecture=module(torch.nn.Conv2d(2, 2, 1)))


def test_a_transferred_model_needs_nothing_passed(reloaded):
    architecture = pycito.create_architecture(transfer(fit_cnn()), pycito.linear(2))
    model = pycito.cnn(images(), table()["y"], architecture, epochs=1, **QUIET)
    loaded = reloaded(model)
    assert_same(loaded, model, images())
    assert_same(pycito.cnn(images(), table()["y"], **loaded.settings), model, images())


def test_a_published_network_is_rebuilt_from_its_name(reloaded):
    pytest.importorskip("timm")
    pixels = np.random.default_rng(0).random((12, 3, 32, 32), np.float32)
    architecture = pycito.create_architecture(transfer("test_resnet", pretrained=False))
    model = pycito.cnn(pixels, np.arange(12.0), architecture, epochs=1, **QUIET)
    assert_same(reloaded(model), model, pixels)


def test_augmentation_is_needed_only_to_train(reloaded, path):
    def darker(batch):
        return batch * 0.9

    model = pycito.cnn(
        images(), table()["y"], small_architecture(), data_augmentation=darker, epochs=1, **QUIET
    )
    with pytest.raises(CitoError, match="data_augmentation=darker"):
        reloaded(model, keep_data=True).continue_training(1)
    assert_same(pycito.load(path, data_augmentation=darker).continue_training(1), model.continue_training(1))


def test_objectives_and_their_functions(rows, reloaded, path):
    def gap(pred, true, hit, power):
        return ((pred * (hit - hit.mean())).mean().abs() + 1) ** power

    fair = objective(gap, on="y", extra="hit", weight=anneal(0, 0.1, 1), arguments={"power": anneal(1, 1, 2)})
    loss = objectives({"y": "gaussian", "label": "cross-entropy", "count": sm.Poisson(), "fair": fair})
    model = quick("~ a + b", rows, loss=loss, ensemble=2)
    assert_same(reloaded(model), model, rows)
    for given in (loss, gap, {"fair": gap}):
        loaded = pycito.load(path, data=rows, loss=given)
        assert_same(loaded.continue_training(2), model.continue_training(2))
    np.testing.assert_equal(loaded._fit.members[1].front, model._fit.members[1].front)
    assert_same(pycito.dnn(data=rows, **loaded.settings), model)
