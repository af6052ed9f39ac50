import gc
import json
import pickle
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from pycito.arrays import channel_statistics, join, read_source
from pycito.errors import ArgumentError, ArgumentTypeError, DataError

VALUES = np.random.default_rng(0).integers(0, 100, (12, 2, 6, 5))


def everything(source):
    return source.read(np.arange(len(source)))


def mapped(tmp_path, values, mode="r"):
    np.save(tmp_path / "values.npy", values)
    return np.load(tmp_path / "values.npy", mmap_mode=mode)


@pytest.mark.parametrize(
    "convert",
    [
        *[lambda x, kind=kind: x.astype(kind) for kind in ("u1", "i8", ">i2", "f2", "f4", "f8")],
        np.asfortranarray,
        list,
        np.ndarray.tolist,
        lambda x: pd.Series(list(x)),
        lambda x: pd.Series(list(x)).to_numpy(),
        lambda x: torch.tensor(x, dtype=torch.bfloat16),
        lambda x: torch.tensor(x).to_sparse(),
        lambda x: torch.tensor(x, dtype=torch.float32, requires_grad=True),
        lambda x: list(torch.tensor(x, dtype=torch.float32, requires_grad=True)),
    ],
)
def test_every_container_keeps_its_values(convert):
    source = read_source(convert(VALUES), "X")
    batch = source.read(np.array([3, 3, 0]))
    assert (source.shape, len(source), batch.dtype) == ((2, 6, 5), 12, np.float32)
    assert batch.flags.c_contiguous
    np.testing.assert_array_equal(batch, VALUES[[3, 3, 0]])
    assert source.fingerprint() == read_source(VALUES, "X").fingerprint()


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_later_changes_reach_nothing(convert):
    values = VALUES.astype(np.float32)
    source = read_source(convert(values), "X")
    values[:] = 0
    everything(source)[:] = 0
    np.testing.assert_array_equal(everything(source), VALUES)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x,
        np.asarray,
        lambda x: x[3:9:2, 1:],
        lambda x: x[::-1, :, ::-1],
        lambda x: np.moveaxis(x, 2, 1)[:, :2],
    ],
)
def test_a_memory_map_is_pickled_as_its_place_in_the_file(tmp_path, view):
    values = np.random.default_rng(0).normal(size=(12, 5, 30, 30))
    source = read_source(view(mapped(tmp_path, values)), "X")
    pickled = pickle.dumps(source)
    assert len(pickled) < 2000
    for each in (source, pickle.loads(pickled), source.in_memory()):
        np.testing.assert_array_equal(everything(each), view(values).astype(np.float32))
    (tmp_path / "values.npy").unlink()
    with pytest.raises(DataError, match=r"values\.npy.*moved"):
        everything(pickle.loads(pickled))


def test_a_copy_on_write_map_keeps_its_changes(tmp_path):
    values = mapped(tmp_path, VALUES, "c")
    values[0] = 7
    assert (everything(pickle.loads(pickle.dumps(read_source(values, "X"))))[0] == 7).all()


def test_a_memory_map_is_never_loaded_whole(tmp_path):
    values = np.memmap(tmp_path / "big", np.float32, "w+", shape=(1500, 1, 128, 128))
    tracemalloc.start()
    source = read_source(values, "X")
    assert source.complete().all()
    assert sum(map(len, source.batches(np.split(np.arange(1500), 50)))) == 1500
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 4


def test_views_and_joins_agree_with_indexing():
    rng = np.random.default_rng(1)
    values = VALUES.astype(float)
    values[[2, 7], 0, 0, 0] = np.nan
    labels = np.array(list("abcdefghijkl"))
    source, other = (read_source(pd.Series(list(x), labels), "X") for x in (values, -values))
    for _ in range(10):
        first, second, rows = rng.integers(12, size=5), rng.integers(12, size=4), rng.integers(9, size=7)
        view = join(source.take(first), other.take(second)).take(rows).take(slice(1, None))
        expected = np.concatenate([values[first], -values[second]])[rows[1:]]
        for each in (view, view.in_memory(), pickle.loads(pickle.dumps(view))):
            np.testing.assert_array_equal(everything(each), expected)
            np.testing.assert_array_equal(each.complete(), ~np.isnan(expected).any(axis=(1, 2, 3)))
            assert list(each.index) == list(labels[np.r_[first, second]][rows[1:]])
    assert source.take(first).key == source.key != other.key
    assert source.fingerprint() not in (other.fingerprint(), source.take(slice(None, None, -1)).fingerprint())
    with pytest.raises(DataError, match="must be the same"):
        join(source, read_source(VALUES[:, :1], "validation"))


def test_masked_values_are_missing():
    mask = np.zeros(VALUES.shape, bool)
    mask[4, 1, 2, 3] = True
    assert list(np.flatnonzero(~read_source(np.ma.array(VALUES, mask=mask), "X").complete())) == [4]


@pytest.mark.parametrize("bad", [np.inf, -1e300])
def test_infinite_values_are_refused(bad):
    values = VALUES.astype(float)
    values[5, 0, 0, :2] = bad, np.nan
    with pytest.raises(DataError, match=r"Sample 5 of X .* infinite"):
        read_source(values, "X").complete()


def test_channel_statistics_survive_a_large_mean():
    values = np.random.default_rng(0).normal([[1e5], [0]], [[1], [1e-6]], (70, 2, 30_000)).astype(np.float32)
    values[40:] *= 1.5
    mean, sd = channel_statistics(read_source(values, "X"), np.arange(5, 65))
    np.testing.assert_allclose(mean, values[5:65].mean(axis=(0, 2), dtype=float))
    np.testing.assert_allclose(sd, values[5:65].std(axis=(0, 2), dtype=float))


@pytest.mark.parametrize("shape", [(28, 28, 3), (8, 8, 1), (64, 48, 4), (16, 16, 16, 1), (500, 1), (128, 3)])
def test_channels_last_is_refused(shape):
    with pytest.raises(DataError, match=r"np.moveaxis\(X, -1, 1\)"):
        read_source(np.zeros((2, *shape)), "X")


def test_legitimate_shapes_pass():
    shapes = [[8, 8], [64, 500], [19, 4], [200, 3, 3], [200, 1, 1], [103, 5, 5], [1, 100, 3], [30, 4, 4, 4]]
    json.loads(
        (Path(__file__).parents[1] / "reference" / "architectures.json").read_text(),
        object_hook=lambda case: shapes.append(case["input_shape"]) if "input_shape" in case else None,
    )
    assert len(shapes) > 20
    for shape in shapes:
        assert read_source(np.zeros((2, *shape), bool), "X").shape == tuple(shape)


@pytest.mark.parametrize(("given", "rows"), [((4, 1, 6, 5), 4), ((4, 6, 5), 4), ((1, 6, 5), 1), ((6, 5), 1)])
def test_new_data_may_lack_an_axis(given, rows):
    assert everything(read_source(np.ones(given), "newdata", (1, 6, 5))).shape == (rows, 1, 6, 5)


@pytest.mark.parametrize(
    ("value", "shape", "message"),
    [
        (np.zeros((5, 9)), None, r"X\[:, None\]"),
        (np.zeros((2,) * 6), None, "1 to 3 spatial axes"),
        (np.zeros((0, 1, 4)), None, "no samples"),
        ([], None, "no samples"),
        (np.zeros((2, 1, 0)), None, "empty"),
        (np.zeros((2, 1, 4), complex), None, "real numbers"),
        ([np.zeros((1, 4)), np.zeros((1, 5))], None, "Entry 1 of X"),
        ([np.zeros((1, 4)), None], None, "only arrays"),
        (np.broadcast_to(0.0, (1000, 3, 10**5, 10**5)), None, "limit for one sample is 134,217,728"),
        (np.zeros((2, 6, 5, 3)), (3, 6, 5), r"moveaxis\(X, -1, 1\)"),
        (np.zeros((6, 5, 3)), (3, 6, 5), r"moveaxis\(X, -1, 0\)"),
        (np.zeros((2, 3, 6, 6)), (3, 6, 5), r"takes \(sample, 3, 6, 5\)"),
    ],
)
def test_bad_arrays_are_explained(value, shape, message):
    with pytest.raises(DataError, match=message):
        read_source(value, "X", shape)


@pytest.mark.parametrize("value", [None, 3, {"a.png"}, iter(["a.png"]), pd.DataFrame({"a": [1]})])
def test_other_types_are_refused(value):
    with pytest.raises(ArgumentTypeError, match="X must be an array"):
        read_source(value, "X")


def test_transforms_run_in_order_on_a_copy():
    source = read_source(VALUES.astype("f4"), "X", (1, 3, 5), [lambda x: x.add_(1), lambda x: 2 * x[:1, ::2]])
    with ThreadPoolExecutor(3) as pool:
        for values in pool.map(everything, [source] * 3):
            np.testing.assert_array_equal(values, 2 * (VALUES[:, :1, ::2] + 1))


def test_completeness_is_judged_after_transforms():
    values = np.ones((3, 1, 4))
    values[0], values[1] = np.nan, -1
    source = read_source(values, "X", transform=[torch.nan_to_num, torch.sqrt])
    assert list(source.complete()) == [True, False, True]


def test_a_transform_that_draws_in_vain_leaves_the_global_state():
    state = torch.get_rng_state()
    source = read_source(VALUES, "X", transform=lambda x: x * torch.empty(1).uniform_(2, 2))
    np.testing.assert_array_equal(next(source.batches([np.arange(12)])), 2 * VALUES)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("transform", "error", "message"),
    [
        ("resize", ArgumentTypeError, "takes a function"),
        (lambda x: None, ArgumentTypeError, "must return a tensor"),
        (lambda x: x.size[0], ArgumentError, r"failed on a float tensor of the shape \(2, 6, 5\)"),
        (torch.flatten, DataError, "1 to 3 spatial axes"),
        (lambda x: x[:, : int(x[0, 0, 0]) % 3 + 1], DataError, r"Sample \d+ of X, after"),
        (lambda x: x.flip(1) if torch.rand(1) < 0.5 else x, ArgumentError, "data_augmentation"),
    ],
)
def test_bad_transforms_are_explained(transform, error, message):
    with pytest.raises(error, match=message):
        everything(read_source(VALUES, "X", transform=transform))


def test_reading_ahead_is_bounded_and_ends_when_abandoned(tmp_path):
    source = read_source(mapped(tmp_path, VALUES), "X")
    wanted = iter(np.arange(12)[:, None])
    batches = source.batches(wanted)
    np.testing.assert_array_equal(next(batches), VALUES[:1])
    assert 1 < next(wanted)[0] <= 4
    readers = [thread for thread in threading.enumerate() if thread.name.startswith("pycito-reader")]
    assert readers
    del batches
    gc.collect()
    for reader in readers:
        reader.join(10)
        assert not reader.is_alive()
