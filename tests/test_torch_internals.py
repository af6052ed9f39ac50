"""If one of these fails, torch has changed a private operator: mend pycito/torch_internals.py."""

import re
from pathlib import Path

import pytest
import torch

import pycito
from pycito.torch_internals import adam_step, onednn_linear

CHANGED = (
    f"A private operator behaves differently in torch {torch.__version__}. Mend pycito/torch_internals.py."
)


@pytest.mark.parametrize("amsgrad", [False, True])
def test_the_fused_adam_step_is_that_of_torch_optim(amsgrad):
    generator = torch.Generator().manual_seed(0)
    ours = torch.randn(3, 20, generator=generator)
    theirs, moments = ours.clone().requires_grad_(), [torch.zeros(3, 20) for _ in range(2 + amsgrad)]
    optimizer = torch.optim.Adam([theirs], 0.1, (0.8, 0.9), 1e-3, amsgrad=amsgrad, foreach=False)
    for step in range(1, 6):
        theirs.grad = torch.randn(3, 20, generator=generator)
        adam_step(ours, theirs.grad, moments, torch.tensor(float(step)), 0.1, (0.8, 0.9), 1e-3)
        optimizer.step()
    assert torch.allclose(ours, theirs, atol=1e-6), CHANGED


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="no oneDNN")
@pytest.mark.parametrize("transposed", [False, True])
def test_the_onednn_product_is_the_matrix_product(transposed):
    x, weight = torch.randn(2, 8, 8, generator=torch.Generator().manual_seed(0))
    weight = weight.T if transposed else weight
    assert torch.allclose(onednn_linear(x, weight), x @ weight.T, atol=1e-5), CHANGED


def test_no_other_module_calls_a_private_part_of_torch():
    private = re.compile(r"\b(torch|aten)(\.\w+)*\._[A-Za-z]")
    files = Path(pycito.__file__).parent.rglob("*.py")
    assert [file.name for file in files if private.search(file.read_text("utf-8"))] == ["torch_internals.py"]
