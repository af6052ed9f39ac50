"""What users try first either works, or gets a message with the fix."""

import numpy as np
import pytest
from torch import nn

import pycito
from pycito import CitoError, CitoWarning, conv, create_architecture, max_pool, simulate_shapes, transfer
from tests.recordings import assert_close
from tests.vision.examples import inputs, quick_cnn, quick_mmn

Image = pytest.importorskip("PIL.Image")


@pytest.fixture
def pixels():
    return (255 * simulate_shapes(42, 8, seed=1)[0].clip(0, 1)).astype(np.uint8)


@pytest.fixture
def folder(pixels, tmp_path):
    for k, image in enumerate(pixels):
        Image.fromarray(image[0]).save(tmp_path / f"{k}.png")
    return tmp_path


def test_bytes_for_a_model_of_files_are_noticed_wherever_new_samples_enter(pixels, folder):
    data = inputs() | {"images": folder}
    model, y = quick_cnn(data), data["y"]
    for use in (
        lambda: model.predict(pixels[0]),
        lambda: model.score(pixels, Y=y),
        lambda: model.gradient_maps(pixels[:1]),
        lambda: model.continue_training(1, X=pixels, Y=y),
        lambda: quick_cnn(data, validation=(pixels, y)),
        lambda: quick_mmn(data).predict(data | {"images": pixels}),
    ):
        with pytest.warns(CitoWarning, match="Divide arrays of 8-bit pixels by 255"):
            use()
    assert_close(model.predict(pixels / 255).to_numpy(), model.predict(folder).to_numpy())


def test_files_for_a_saved_model_of_bytes_are_noticed(pixels, folder):
    model = quick_cnn(inputs() | {"images": pixels})
    model.save(folder / "model.pycito")
    for each in (
        pycito.load(folder / "model.pycito"),
        quick_cnn(inputs() | {"images": pixels}, transfer(model)),
    ):
        with pytest.warns(CitoWarning, match="Image files are read from 0 to 1"):
            each.predict(folder)


def test_blank_missing_and_unscaled_samples_raise_no_alarm(pixels):
    data = inputs() | {"images": pixels}
    assert quick_cnn(data).predict([0 * pixels[0], np.nan * pixels[0]]).isna()["Y"].tolist() == [False, True]
    for model in (quick_cnn(data, standardize=False), quick_cnn(data, transfer(nn.Flatten()))):
        assert np.isfinite(model.predict(pixels)).all(axis=None)


def test_layers_stand_for_their_architecture():
    data = inputs()
    for layers in ([conv(2), max_pool()], conv(2)):
        whole = create_architecture(*np.ravel(layers))
        assert quick_cnn(data, layers).predict().equals(quick_cnn(data, whole).predict())
    with pytest.raises(CitoError, match=r"give transfer\('resnet18'\)"):
        quick_cnn(data, "resnet18")


def test_messages_name_the_fix(pixels, tmp_path):
    data = inputs() | {"images": pixels[:, 0]}
    model = quick_cnn(data)
    (tmp_path / "oak").mkdir()
    for use, fix in (
        (lambda: model.predict(pixels), r"fit again with X\[:, None\]"),
        (lambda: model.score((data["images"], data["y"])), "Give the responses as Y="),
        (lambda: model.predict(tmp_path.glob("*.png")), r"sorted\(\)"),
        (lambda: model.predict(data["table"]), "column of files"),
        (lambda: pycito.cnn(tmp_path), "subfolder per class"),
        (lambda: pycito.cnn(tmp_path, data["y"]), "subfolder per class"),
    ):
        with pytest.raises(CitoError, match=fix):
            use()


def test_axes_may_be_left_out_when_samples_are_transformed(pixels):
    model = quick_cnn(inputs() | {"images": pixels}, image_transformation_functions=lambda x: x[:, ::2, ::2])
    expected = model.predict(pixels[:3]).to_numpy()
    for short, n_rows in ((pixels[0], 1), (pixels[0, 0], 1), (pixels[:3, 0], 3)):
        assert_close(model.predict(short).to_numpy(), expected[:n_rows])
    with pytest.raises(CitoError, match=r"the model takes \(1, 4, 4\)"):
        model.predict(pixels[:3, :, :6])


def test_a_transform_for_pillow_images_is_pointed_out():
    to_tensor = pytest.importorskip("torchvision.transforms").ToTensor()
    with pytest.raises(CitoError, match=r"leave out ToTensor\(\)"):
        quick_cnn(inputs(), image_transformation_functions=to_tensor)
