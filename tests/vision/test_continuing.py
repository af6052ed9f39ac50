"""The settings that only a cnn or an mmn can change when it trains on."""

import pytest

import pycito
from pycito import CitoError
from tests.vision.examples import inputs, quick_cnn, quick_mmn, rows_of

PLAIN = {"optimizer": "sgd", "epochs": 0}


@pytest.mark.parametrize(
    ("fit", "setting"),
    [
        (quick_cnn, {"data_augmentation": "flip"}),
        (quick_mmn, {"data_augmentation": {"images": ["noise", "flip"]}}),
        (quick_mmn, {"fusion_dropout": 0.3}),
    ],
)
def test_a_new_setting_acts_as_in_a_first_fit_and_is_saved(fit, setting, tmp_path):
    untrained, expected = fit(inputs(), **PLAIN), fit(inputs(), optimizer="sgd", **setting).predict()
    untrained.continue_training(1, **setting).save(tmp_path / "model", keep_data=True)
    assert pycito.load(tmp_path / "model").continue_training(1).predict().equals(expected)
    assert not untrained.continue_training(2).predict().equals(expected)


def test_augmentation_can_be_turned_off():
    more = quick_cnn(inputs(), data_augmentation="flip", **PLAIN).continue_training(2, data_augmentation=None)
    assert more.predict().equals(quick_cnn(inputs(), optimizer="sgd").predict())


def test_new_rows_go_by_the_names_of_the_first_fit():
    model, new = quick_mmn(inputs()), rows_of(inputs(), slice(30))
    assert (
        model.continue_training(1, dataList=new).predict().equals(model.continue_training(1, new).predict())
    )


def test_a_cnn_scores_samples_and_responses_by_position():
    model = quick_cnn(data := inputs())
    assert model.score(data["images"], data["y"]).equals(model.score())


@pytest.mark.parametrize(
    ("fit", "setting", "message"),
    [
        (quick_cnn, {"dropout": 0.2}, "cannot change"),
        (quick_cnn, {"fusion_dropout": 0.2}, "no argument 'fusion_dropout'"),
        (quick_mmn, {"dropout": 0.2}, "is fusion_dropout"),
        (quick_mmn, {"fusion_dropout": [0.2, 0.1]}, "fusion_dropout has 2 values"),
        (quick_mmn, {"data_augmentation": {"table": "flip"}}, "which no cnn"),
    ],
)
def test_what_cannot_change_is_refused(fit, setting, message):
    with pytest.raises(CitoError, match=message):
        fit(inputs(), **PLAIN).continue_training(1, **setting)


def test_the_function_form_takes_datalist():
    model, new = quick_mmn(inputs()), inputs()
    expected = model.continue_training(1, new).predict()
    assert pycito.continue_training(model, 1, dataList=new).predict().equals(expected)
