"""What any release saved opens in this one, and no change of a class goes unnoticed."""

import inspect
import json
import shutil

import numpy as np
import pytest

import pycito
from pycito.arrays.stores import Store
from pycito.families import Family, parameters
from pycito.families.links import Link
from pycito.nets.network import Network
from pycito.nets.towers import Tower
from pycito.nets.vision import Body
from pycito.storage.classes import CHECKPOINT_CLASSES
from pycito.storage.migrations import current_version
from pycito.training.optimizers import Optimizer
from pycito.training.schedules import Schedule
from tests.storage.released import FIELDS, HERE, OWN_ROWS, results_of, stored_fields

VERSIONS = [HERE / f"version_{version}" for version in range(1, current_version() + 1)]
ONLY_BASES = {
    *["Family", "Location", "Count", "ZeroInflated", "Softmax", "ProbabilityLink", "Transform"],
    *["Optimizer", "Cycle", "Tower", "FunctionLoss"],
}


def assert_results(model, folder, name, tolerance):
    expected = json.loads((folder / "expected.json").read_text())[name]
    for key, values in results_of(model, name).items():
        np.testing.assert_allclose(values, expected[key], rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
@pytest.mark.parametrize("name", OWN_ROWS)
def test_a_released_file_predicts_and_trains_on(folder, name):
    assert_results(pycito.load(folder / f"{name}.pycito"), folder, name, 1e-5)
    model = pycito.load(folder / f"{name}.pycito", **OWN_ROWS[name])
    assert len(model.continue_training(1).losses) == len(model.losses) + len(model.models)
    assert model.settings["seed"] == 1


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_a_released_checkpoint_is_finished(folder, tmp_path):
    assert_results(
        pycito.resume(shutil.copytree(folder / "checkpoint", tmp_path / "run")), folder, "dnn", 1e-3
    )


def test_the_stored_fields_are_the_listed_ones():
    assert stored_fields() == json.loads(FIELDS.read_text()), (
        "A stored class has changed. docs/file-format.md says whether that needs a migration. "
        "Then run: python -m tests.storage.released fields"
    )


def descendants(kind):
    return {kind}.union(*map(descendants, kind.__subclasses__()))


def test_every_class_that_a_fit_can_hold_is_listed():
    kinds = set().union(*map(descendants, (Family, Link, Optimizer, Schedule, Body, Store, Tower, Network)))
    kinds |= {
        kind
        for kind in vars(parameters).values()
        if getattr(kind, "__module__", "") == parameters.__name__ and inspect.isclass(kind)
    }
    unlisted = {
        kind.__name__
        for kind in kinds - set(CHECKPOINT_CLASSES.values())
        if kind.__module__.startswith("pycito.") and not inspect.isabstract(kind)
    }
    assert unlisted == ONLY_BASES, "Add the class to pycito/storage/classes.py."
