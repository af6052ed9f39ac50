"""Pickles open in later releases, and lose nothing."""

import enum
import pickle

import pytest

from pycito import CitoError
from tests.fitting import quick
from tests.storage.examples import fit_mmn, table


class Side(enum.Enum):
    low, high = 0, 1


def test_a_pickle_names_none_of_the_classes_that_may_change():
    pickled = pickle.dumps(fit_mmn(optimizer="adam", lr_scheduler="newbob", metrics="rmse"))
    assert pickled.count(b"pycito.") == pickled.count(b"pycito.models.") == 1


def test_a_newer_pickle_is_refused():
    model = quick("y ~ a", table(), epochs=1)
    state = model.__getstate__()
    state["_fit"]["version"] += 1
    with pytest.raises(CitoError, match="This pickle has the format version"):
        model.__setstate__(state)


def test_a_pickle_keeps_the_objects_that_a_file_cannot():
    rows = table().assign(side=lambda rows: [Side[label] for label in rows["label"]])
    model = quick("side ~ a", rows, epochs=1, hooks=lambda: {Side.low})
    model.note = "mine"
    twin = pickle.loads(pickle.dumps(model))
    assert twin.predict(type="class").equals(model.predict(type="class"))
    assert (twin.hooks_result["hook_1"][0], twin.note) == ({Side.low}, "mine")


def test_models_that_share_rows_are_pickled_with_one_copy():
    model = quick("y ~ a + b", table(3000), epochs=1, hidden=2, ensemble=4)
    assert len(pickle.dumps(model.models)) < 1.3 * len(pickle.dumps(model))
