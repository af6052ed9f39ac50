"""From any file, only a model or a CitoError comes out, and no code runs."""

import copy
import json
import os
import pickle
import shutil
import sys
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import save_file

import pycito
from pycito import CitoError
from pycito.storage.container import Contents, read_file, write_file
from pycito.storage.objects import CHECKPOINT_TYPES
from pycito.storage.values import FORMS
from tests.fitting import quick
from tests.storage.examples import fit_mmn, table
from tests.storage.released import HERE

FUZZ = settings(
    max_examples=int(os.environ.get("PYCITO_FUZZ", "60")), deadline=None, derandomize=True, database=None
)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    quick("count ~ poly(a, 2) + e(site)", table(), loss="nbinom", ensemble=1).save(folder / "dnn", True)
    fit_mmn(ensemble=1, checkpoint={"folder": folder / "run", "keep": 1}).save(folder / "mmn")
    return [folder / "dnn", folder / "mmn"]


@FUZZ
@given(st.data())
def test_changed_bytes_are_refused(files, data):
    content = bytearray(data.draw(st.sampled_from(files)).read_bytes())
    at = data.draw(st.integers(0, 400) | st.integers(0, len(content) - 1))
    match data.draw(st.sampled_from(["cut", "flip", "add"])):
        case "cut":
            del content[at:]
        case "flip":
            content[at] ^= 1 << data.draw(st.integers(0, 7))
        case "add":
            content[at:at] = data.draw(st.binary(min_size=1))
    (path := files[0].with_name("changed")).write_bytes(content)
    with pytest.raises(CitoError, match="changed"):
        pycito.load(path)


WORDS = st.sampled_from([*CHECKPOINT_TYPES, "os.system", "__class__", "builtins.eval", "object", "float64"])
NAMES = [*FORMS, "shared", "ref", "tuple", "dict", "array", "records", "object", "function", "absent"]
TAGS = st.sampled_from([*NAMES, *(f"@{name}" for name in NAMES)])
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-2, 80)
    | st.integers()
    | st.just(0.5)
    | st.text(max_size=4)
    | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TAGS, inner, max_size=1),
    max_leaves=5,
)


def places_in(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places_in(value[key])


@FUZZ
@given(st.data())
def test_a_changed_document_with_a_right_checksum_gives_a_model_or_a_cito_error(files, data):
    run = shutil.copytree(files[0].with_name("run"), files[0].with_name("forged"), dirs_exist_ok=True)
    older = [HERE / "version_1" / f"{name}.pycito" for name in ("dnn", "mmn")]
    source = data.draw(st.sampled_from([*files, *older, *sorted(run.glob("*.checkpoint"))]))
    document, arrays, version = read_file(source)
    places = list(places_in(document))
    (holder, key), (other, its_key) = (places[data.draw(st.integers(0, len(places) - 1))] for _ in range(2))
    match data.draw(st.sampled_from(["delete", "copy", "replace"])):
        case "delete":
            del holder[key]
        case "copy":
            holder[key] = copy.deepcopy(other[its_key])
        case "replace":
            holder[key] = data.draw(JSON)
    write_file(run / source.name, Contents(document, arrays, version))
    modules = set(sys.modules)
    with warnings.catch_warnings(action="ignore"):
        try:
            outcome = pycito.load(run if source.parent == run else run / source.name)
        except CitoError as error:
            outcome = error
    assert isinstance(outcome, CitoError | pycito.CitoDNN | pycito.CitoMMN)
    assert set(sys.modules) == modules


def test_a_pickle_is_not_unpickled(path):
    class Planted:
        def __reduce__(self):
            return os.mkdir, (path.with_name("ran"),)

    path.write_bytes(pickle.dumps(Planted()))
    with pytest.raises(CitoError, match="no pycito file"):
        pycito.load(path)
    assert not path.with_name("ran").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"parameter"', '"os.system"', "no place in it"),
        ('"parameter"', '"file store"', "no place in it"),
        ('"as_cito"', '"mean"', "has learnt a method"),
        ('"n_terms": 1', '"n_terms": "1"', "'n_terms' of a loss cannot be a str"),
        ('"type": "network"', '"type": "spline"', "term of the type 'spline'"),
        ('"width": 8', '"width": "8"', "'width' cannot be a str"),
        ('"width": 8', '"width": 800', "do not fit its network"),
        ('"float32"', '"object"', "has the type object"),
        ('"timezone": null', '"timezone": "dateutil/zone"', "time zone is a path"),
    ],
)
def test_only_listed_classes_with_fields_of_the_right_type_are_read(files, path, old, new, message):
    document, arrays, _ = read_file(files[0])
    write_file(path, Contents(json.loads(json.dumps(document).replace(old, new)), arrays))
    with pytest.raises(CitoError, match=message):
        pycito.load(path)


def test_other_files_and_paths(path):
    with pytest.raises(CitoError, match="There is no file"):
        pycito.load(path)
    save_file({"weight": np.zeros(3)}, path)
    with pytest.raises(CitoError, match="not one that pycito wrote"):
        pycito.load(path)
    for wrong in (None, 3, "", "a\0b", "a" * 5000):
        with pytest.raises(CitoError):
            pycito.load(wrong)


def test_a_newer_file_is_refused(files, path):
    contents = read_file(files[0])
    write_file(path, contents._replace(version=contents.version + 1))
    with pytest.raises(CitoError, match="pip install --upgrade pycito"):
        pycito.load(path)


def test_a_failed_save_leaves_the_earlier_file(files, path):
    resource = pytest.importorskip("resource")
    model, limits = pycito.load(files[0]), resource.getrlimit(resource.RLIMIT_FSIZE)
    path.write_bytes(b"earlier")
    path.chmod(0o640)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(CitoError, match="could not be written"):
            model.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [(file, file.read_bytes()) for file in path.parent.iterdir()] == [(path, b"earlier")]
    model.save(path)
    assert path.stat().st_mode & 0o777 == 0o640
