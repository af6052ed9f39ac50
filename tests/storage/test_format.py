"""What any release saved opens in this one, and the format is the documented one."""

import inspect
import json
import pickle
import re
import shutil

import numpy as np
import pytest

import pycito
from pycito.arrays.stores import Store
from pycito.families import parameters
from pycito.nets.vision import Body
from pycito.storage.container import VERSION, Contents, read_file, write_file
from pycito.storage.objects import CHECKPOINT_TYPES
from pycito.training.optimizers import Optimizer
from pycito.training.schedules import Schedule
from tests.storage.examples import table
from tests.storage.released import HERE, MODELS, PICKLED, results_of

each_version = pytest.mark.parametrize(
    "folder",
    [HERE / f"version_{version}" for version in range(1, VERSION + 1)],
    ids=lambda folder: folder.name,
)


def assert_results(model, folder, name, tolerance, continued=False):
    expected = json.loads((folder / "expected.json").read_text())[name]
    for key, values in results_of(model, name).items():
        wanted = expected["continued"][key] if continued else expected[key]
        np.testing.assert_allclose(values, wanted, rtol=tolerance, atol=tolerance)


@each_version
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.filterwarnings("ignore:The settings lack validation")
def test_a_released_file_predicts_explains_and_trains_on(folder, name):
    passed = MODELS[name][2]
    assert_results(pycito.load(folder / f"{name}.pycito", context=passed.get("context")), folder, name, 1e-5)
    model = pycito.load(folder / f"{name}.pycito", **passed)
    assert model.settings["seed"] == 1
    assert len(model.summary().to_frame())
    more = model.continue_training(2)
    assert len(more.losses) > len(model.losses)
    if "continued" in json.loads((folder / "expected.json").read_text())[name] and name != "glm":
        assert_results(more, folder, name, 2e-3, continued=True)  # so the optimiser's state came through


@each_version
def test_released_pickles_open(folder):
    models = pickle.loads((folder / "models.pickle").read_bytes())
    for name in PICKLED:
        assert_results(models[name], folder, name, 1e-5)
    assert len(models["objectives"].pareto_front.to_frame())
    candidates = [model for folds in models["tuned"].tuning["models"] for model in folds]
    assert len(candidates) == 4
    assert all(np.isfinite(model.score()["loss"]) for model in candidates)


@each_version
def test_released_pickles_of_results_arguments_and_estimators_open(folder):
    pytest.importorskip("sklearn")
    others = pickle.loads((folder / "others.pickle").read_bytes())
    for name, result in others["results"].items():
        assert result.to_frame().to_json() == others["tables"][name]
        assert repr(result)
        assert result._repr_html_()
        assert result.plot().layout.title.text
    np.testing.assert_allclose(others["estimator"].predict(table(20)[["a", "b"]]), others["predicted"], 1e-5)
    model = pycito.dnn("~ a", table(), loss=others["loss"], optimizer="adam", epochs=2, verbose=False)
    assert pickle.loads(pickle.dumps(model.pareto_front)).to_frame().equals(model.pareto_front.to_frame())


@each_version
def test_a_released_checkpoint_is_finished(folder, tmp_path):
    resumed = pycito.resume(shutil.copytree(folder / "checkpoint", tmp_path / "run"))
    assert_results(resumed, folder, "dnn", 1e-3)


def entries_in(value, path=""):
    """The paths of all entries, without those below a user's names."""
    if isinstance(value, list):
        return {entry for item in value for entry in entries_in(item, path)}
    if not isinstance(value, dict) or path.endswith(("call", "learnt", "context", "fingerprints", "shared")):
        return {path}
    return {entry for key, item in value.items() for entry in entries_in(item, f"{path}/{key}")}


@pytest.mark.parametrize("name", ["dnn", "mmn", "objectives"])
def test_the_entries_are_those_of_the_current_version(name, path):
    released = HERE / f"version_{VERSION}" / f"{name}.pycito"
    pycito.load(released).save(path, keep_data=not MODELS[name][2])
    assert entries_in(read_file(path).document) >= entries_in(read_file(released).document), (
        "An entry is gone, so released files would not open. See docs/file-format.md."
    )


def test_the_docs_name_every_section():
    documented = set(re.findall(r"`(\w+)`", (HERE.parents[1] / "docs" / "file-format.md").read_text("utf-8")))
    model = read_file(HERE / f"version_{VERSION}" / "objectives.pycito").document["model"]
    sections = [
        model,
        model["formula"],
        model["family"],
        model["members"][0],
        model["training"],
        model["data"],
    ]
    assert {entry for section in sections for entry in section} <= documented


def test_the_training_state_is_optional(path):
    released = HERE / f"version_{VERSION}"
    document, arrays, _ = read_file(released / "tuned.pycito")
    del document["model"]["training"]
    write_file(path, Contents(document, arrays))
    model = pycito.load(path)
    assert_results(model, released, "tuned", 1e-5)
    assert np.isfinite(model.continue_training(2).losses["train_l"]).all()


def descendants(kind):
    return {kind}.union(*map(descendants, kind.__subclasses__()))


def test_every_small_object_that_a_fit_can_hold_is_listed():
    kinds = set().union(*map(descendants, (Optimizer, Schedule, Body, Store)))
    kinds |= {
        kind
        for _, kind in inspect.getmembers(parameters, inspect.isclass)
        if kind.__module__ == parameters.__name__
    }
    unlisted = {
        kind.__name__
        for kind in kinds - set(CHECKPOINT_TYPES.values())
        if kind.__module__.startswith("pycito.") and not inspect.isabstract(kind)
    }
    assert unlisted == {"Optimizer", "Cycle", "Transform"}, "Add the class to pycito/storage/objects.py."
