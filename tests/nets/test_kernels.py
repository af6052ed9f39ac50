"""Bound operations against NumPy's plain ones."""

import numpy as np
import pytest
import torch

from pycito.nets import kernels
from pycito.nets.kernels import copy_rows, product
from tests.fitting import quick
from tests.recordings import assert_close


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("rows", "gaps"), [(300, 0), (299, 0), (200, 0), (300, 3)])
def test_large_products_equal_numpys(transposed, rows, gaps):
    rng = np.random.default_rng(0)
    left, right = (
        torch.from_numpy(rng.normal(size=(2, 300, n + gaps)).astype("f"))[..., :n] for n in (300, 90)
    )
    left, out = left.mT if transposed else left, torch.empty(2, rows, 90)
    product(left, right, out, large=True)()
    np.testing.assert_allclose(out, (left.double() @ right.double())[:, :rows], atol=1e-3)


@pytest.mark.parametrize("seed", range(30))
def test_weight_gradients_in_slabs_equal_numpys(seed, monkeypatch):
    monkeypatch.setattr(kernels, "blas_kernels", lambda: {"SkylakeX"})
    rng = np.random.default_rng(seed)
    members, units, inputs, rows = rng.integers([1, 1, 1, 100], [4, 100, 100, 1200])
    gradient, hidden = (torch.from_numpy(rng.normal(size=(members, n, rows))) for n in (units, inputs))
    flat = torch.zeros(members, units * inputs + 10, dtype=torch.float64)
    out = flat[:, 5:-5].unflatten(1, (units, inputs))
    product(gradient, hidden.mT, out)()
    np.testing.assert_allclose(out, np.einsum("mur,mir->mui", gradient, hidden), atol=1e-9)
    assert flat.count_nonzero() == out.numel()


@pytest.mark.parametrize("settings", [{}, {"optimizer": "adam", "dropout": 0.2, "activation": "tanh"}])
def test_the_kind_of_blas_changes_a_fit_by_rounding_only(rows, settings, monkeypatch):
    def predictions(kind):
        monkeypatch.setattr(kernels, "blas_kernels", lambda: {kind})
        model = quick("y ~ a + b + g", rows, hidden=(50, 50), batchsize=107, bootstrap=3, **settings)
        return model.predict()

    assert_close(predictions("SkylakeX"), predictions("Haswell"), 1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_only_the_chosen_rows_are_copied(dtype):
    source, out = torch.arange(12, dtype=dtype).view(4, 3), torch.full((4, 3), -1, dtype=dtype)
    copy_rows(source, np.array([True, False, False, True]), out)
    assert out.tolist() == [[0, 1, 2], [-1, -1, -1], [-1, -1, -1], [9, 10, 11]]


def test_a_layer_without_inputs_has_no_slabs(rows, monkeypatch):
    monkeypatch.setattr(kernels, "blas_kernels", lambda: {"SkylakeX"})
    model = quick("y ~ 0 + offset(a)", rows, hidden=None, bias=False)
    np.testing.assert_allclose(np.ravel(model.predict()), rows["a"], atol=1e-6)


def test_predictions_do_not_depend_on_numpys_handling_of_underflow(rows):
    start = {"l_1.weight": 1e-30, "l_1.bias": 1e-30, "l_3.weight": 1e-30}
    model = quick("y ~ a", rows, optimizer="adam", epochs=0, standardize=False, start=start)
    usual = model.predict(rows)
    with np.errstate(all="raise"):
        assert_close(model.predict(rows), usual, 0)
