import numpy as np
import pytest
from scipy import stats

from pycito.arrays import simulate_shapes
from pycito.errors import CitoError


def test_shapes_types_and_seed():
    images, labels = simulate_shapes(20, 16, channels=3, seed=1)
    assert (images.shape, images.dtype) == ((20, 3, 16, 16), np.float32)
    assert labels.value_counts().to_dict() == {"rectangle": 10, "ellipse": 10}
    np.testing.assert_array_equal(images, simulate_shapes(20, 16, channels=3, seed=1)[0])
    assert not np.array_equal(images, simulate_shapes(20, 16, channels=3, seed=2)[0])


def test_the_outline_tells_the_class_and_area_and_position_do_not():
    images, labels = simulate_shapes(2000, 32, seed=0)
    inside, is_ellipse = images[:, 0] > 0, (labels == "ellipse").to_numpy()
    area = inside.sum(axis=(1, 2))
    filled = area / (inside.any(axis=1).sum(axis=1) * inside.any(axis=2).sum(axis=1))
    assert (filled[~is_ellipse] == 1).all()
    assert filled[is_ellipse].max() < 0.9
    assert filled[is_ellipse].mean() == pytest.approx(np.pi / 4, abs=0.03)
    for cue in (area, inside.sum(axis=1) @ np.arange(32) / area):
        auc = stats.mannwhitneyu(cue[is_ellipse], cue[~is_ellipse]).statistic / 1000**2
        assert auc == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("arguments", [(0, 16), (5, 4), (5, 16.5), (5, 16, 0), (5, 100_000)])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(CitoError):
        simulate_shapes(*arguments)
