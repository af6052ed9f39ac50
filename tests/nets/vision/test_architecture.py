import json

import numpy as np
import pytest

from pycito import CitoError
from pycito.nets.layers import Layer
from pycito.nets.vision import avg_pool, conv, create_architecture, linear, max_pool, read_architecture
from tests import recordings

CASES = recordings.load("architectures")["shape_cases"]
SMALL = create_architecture(
    conv(4, (3, 5), padding=1, normalization=True, dropout=0.1),
    max_pool(),
    avg_pool(),
    linear(7, dropout=0.5),
)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_shapes_and_counts_are_citos(case):
    written, expected = {"layers": case["layers"]} | (case["defaults"] or {}), case["expected"]
    if expected == "error":
        with pytest.raises(CitoError, match=r"Layer \d, conv\("):
            read_architecture(written).build(case["input_shape"])
        return
    architecture = read_architecture(written)
    summary = architecture.summary(case["input_shape"], case["n_outputs"])
    table = summary.to_frame().drop(columns="settings")
    assert table.assign(output_shape=table["output_shape"].map(list)).to_dict("records") == expected["steps"]
    assert summary.n_parameters == expected["n_parameters"]
    for own, recorded in zip(architecture.to_dict()["layers"], expected["resolved_layers"], strict=True):
        assert own.pop("type").replace("_p", "P") == recorded["type"]
        assert own.keys() == recorded.keys() - {"type"}
        assert all(np.all(np.array(value) == recorded[name]) for name, value in own.items())
    body, _ = architecture.build(case["input_shape"])
    flatten = expected["steps"][body.n_modules - 1]
    assert (flatten["operation"], flatten["output_shape"]) == ("flatten", [body.n_features])


def test_linear_layers_come_back_as_dense_layers():
    assert SMALL.build((1, 12, 12))[1] == [Layer(7, "relu", True, 0.5, False)]


def test_an_architecture_survives_json_and_its_repr():
    assert read_architecture(json.loads(json.dumps(SMALL.to_dict()))) == SMALL
    assert read_architecture(SMALL) is SMALL
    assert eval(repr(SMALL)) == SMALL


def test_defaults_take_both_spellings_and_yield_to_the_layer():
    def sizes(default):
        stack = create_architecture(max_pool(), max_pool(4), conv(), default_kernel_size=default)
        return [(layer.kernel_size, layer.stride) for layer in stack.layers]

    assert sizes({"maxPool": 3}) == sizes({"max_pool": 3.0}) == [(3, 3), (4, 4), (3, 1)]


def test_displays_show_shapes_and_counts(capsys):
    SMALL.print((1, 12, 12), 3)
    summary = SMALL.summary((1, 12, 12), 3)
    for text in (capsys.readouterr().out, summary._repr_html_(), SMALL.plot((1, 12, 12), 3).to_json()):
        assert "4 x 12 x 10" in text
        assert "kernel 3 x 5, padding 1" in text
        assert str(64 + 8 + 25 * 7 + 24) in text
    assert SMALL.summary((1, 12, 12)).to_frame()["operation"].iloc[-1] == "dropout"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SMALL.build((1, 3, 9)), r"Layer 3, avg_pool\(kernel_size=2\), shrinks .* 4 x 1 x 3"),
        (lambda: SMALL.build((1, 30)), "Layer 1, .* 2 values for kernel_size, but its input is 1-D"),
        (lambda: SMALL.build((30,)), "input_shape must be"),
        (lambda: SMALL.summary(30), "input_shape must be"),
        (lambda: SMALL.summary((1, 12, 12), 0), "n_outputs must be at least 1"),
        (lambda: create_architecture(conv(10**9)).build((3, 9, 9)), "Layer 1, .* the limit"),
        (lambda: create_architecture(conv(padding=10**6)).build((3, 9, 9)), "Layer 1, .* the limit"),
        (lambda: create_architecture(conv(), linear(10**5)).build((3, 99, 99)), "Layer 2, .* the limit"),
        (lambda: create_architecture(max_pool(padding=2)).build((3, 9)), "more than half"),
        (lambda: create_architecture(conv), r"call it, as conv\(\)"),
        (lambda: create_architecture([conv()]), "Unpack"),
        (lambda: create_architecture(default_stride={"linear": 2}), "default_stride: layer kind='linear'"),
        (lambda: create_architecture(default_dropout=1), "default_dropout must be"),
        (lambda: conv(activation="Relu"), "Did you mean 'relu'"),
        (lambda: conv(kernel_size=(3, 0)), "kernel_size must be at least 1"),
        (lambda: linear(2.5), "whole number"),
        (lambda: read_architecture(3), "must come from create_architecture"),
        (lambda: read_architecture({"layers": [{"type": "convv"}]}), "Did you mean 'conv'"),
        (lambda: read_architecture({"layers": [{"type": "conv", "kernels": 3}]}), "mean 'n_kernels'"),
        (lambda: read_architecture({"layers": ["conv"]}), "Layer 1 must be a dict"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises(CitoError, match=message):
        call()
