"""GeoTIFFs, laid out as GDAL writes them: cells without data are gaps, and every band of data is read."""

import numpy as np
import pytest
import torch

import pycito
from pycito.arrays import files, read_source
from pycito.errors import ArgumentError, DataError

tifffile = pytest.importorskip("tifffile")

GEOREFERENCED = (34735, "H", 4, (1, 1, 0, 0))
CELLS = np.random.default_rng(0).integers(1, 120, (4, 32, 16))
RGBN = CELLS.astype(np.uint8)
HOLE = np.zeros((32, 16), bool)
HOLE[:3, :5] = True
RGBA = np.concatenate([RGBN[:3], np.where(HOLE, 0, 255)[None].astype(np.uint8)])
QUICK = {"epochs": 2, "ensemble": 1, "seed": 1, "verbose": False}


def write(path, bands, nodata=None, mask=None, overviews=False, planar=False, geo=True, **options):
    """As by GDAL's defaults, three or four bands of bytes are labelled RGB or RGBA, and others grey."""
    tags = [GEOREFERENCED] * geo + [(42113, "s", 0, str(nodata))] * (nodata is not None)
    is_picture = bands.dtype == np.uint8 and len(bands) in (3, 4)
    options = {"photometric": "rgb" if is_picture else "minisblack", "metadata": None} | options
    options["planarconfig"] = "separate" if planar else "contig"
    with tifffile.TiffWriter(path) as writer:
        for reduced, step in enumerate((1, 2)[: 1 + overviews]):
            level = bands[:, ::step, ::step]
            level = level if planar else level.transpose(1, 2, 0)
            writer.write(level, subfiletype=reduced, extratags=tags, **options)
            if mask is not None:
                writer.write(
                    ~mask[::step, ::step], subfiletype=4 + reduced, photometric="mask", metadata=None
                )
    return path


def read(path, *arguments, **options):
    return read_source(path, "X", *arguments, **options).read(np.arange(1))[0]


def assert_reads_as(path, expected):
    np.testing.assert_allclose(read(path), expected, rtol=1e-6)
    assert read(path).shape == expected.shape
    assert read_source(path, "X").complete()[0] == np.isfinite(expected).all()


@pytest.mark.parametrize(
    ("dtype", "nodata", "top"),
    [
        ("u1", 0, 255),
        ("u2", 65535, 65535),
        ("i1", -128, 1),
        ("i2", -9999, 1),
        ("u4", 2**32 - 1, 1),
        ("f4", -9999, 1),
    ],
)
def test_nodata_is_a_gap_in_its_own_band_whatever_the_type(tmp_path, dtype, nodata, top):
    cells, expected = CELLS[:3].astype(dtype), CELLS[:3] / top
    assert_reads_as(write(tmp_path / "whole.tif", cells, nodata), expected)
    cells[1, HOLE], expected[1, HOLE] = nodata, np.nan
    assert_reads_as(write(tmp_path / "holed.tif", cells, nodata), expected)
    filled = read_source(tmp_path / "holed.tif", "X", transform=torch.nan_to_num)
    assert filled.complete().all()


def test_a_large_integer_beside_nodata_is_data(tmp_path):
    cells = np.full((2, 32, 16), 2**31 - 2, np.int32)
    assert_reads_as(write(tmp_path / "a.tif", cells, 2**31 - 1), cells)


def test_nodata_in_a_palette(tmp_path):
    colours = np.tile(np.arange(256, dtype=np.uint16) * 257, (3, 1))
    cells = np.where(HOLE, 0, RGBN[0])
    tifffile.imwrite(tmp_path / "a.tif", cells, colormap=colours, extratags=[(42113, "s", 0, "0")])
    assert_reads_as(tmp_path / "a.tif", np.where(HOLE, np.nan, RGBN[[0, 0, 0]] / 255))


@pytest.mark.parametrize(
    "layout", [{}, {"planar": True}, {"overviews": True, "tile": (16, 16), "compression": "zlib"}]
)
@pytest.mark.parametrize(("bands", "top"), [(RGBN[:3], 255), (RGBN, 255), (CELLS.astype("i2"), 1)])
def test_masked_cells_are_gaps(tmp_path, layout, bands, top):
    assert_reads_as(
        write(tmp_path / "a.tif", bands, mask=HOLE, **layout), np.where(HOLE, np.nan, bands / top)
    )
    assert_reads_as(write(tmp_path / "b.tif", bands, mask=HOLE & False, **layout), bands / top)


def test_cells_that_lerc_leaves_out_are_gaps(tmp_path):
    codecs = pytest.importorskip("imagecodecs")
    cells, hole = CELLS[0].astype(np.float32), HOLE[::-1]
    blocks = (codecs.lerc_encode(cells[rows], masks=~hole[rows]) for rows in (slice(16), slice(16, 32)))
    layout = {"shape": cells.shape, "dtype": cells.dtype, "tile": (16, 16), "compression": "lerc"}
    tifffile.imwrite(tmp_path / "a.tif", blocks, **layout)
    assert_reads_as(tmp_path, np.where(hole, np.nan, cells)[None])


def test_a_mask_beside_the_file(tmp_path):
    write(tmp_path / "a.tif", RGBN[:3])
    tifffile.imwrite(tmp_path / "a.tif.msk", RGBA[3])
    assert_reads_as(tmp_path, np.where(HOLE, np.nan, RGBN[:3] / 255))


@pytest.mark.parametrize("geo", [True, False])
def test_a_fourth_band_is_left_out_only_if_it_is_alpha(tmp_path, geo):
    assert_reads_as(write(tmp_path / "infrared.tif", RGBN, geo=geo), RGBN / 255)
    assert_reads_as(
        write(tmp_path / "alpha.tif", RGBA, geo=geo), np.where(HOLE & geo, np.nan, RGBN[:3] / 255)
    )
    assert_reads_as(
        write(tmp_path / "declared.tif", RGBN, geo=geo, extrasamples=["assocalpha"]), RGBN[:3] / 255
    )


def test_one_saturated_tile_is_read_like_the_others(tmp_path):
    paths = [write(tmp_path / f"{k}.tif", bands) for k, bands in enumerate((RGBA, RGBN, RGBN))]
    np.testing.assert_allclose(read(paths), RGBA / 255, rtol=1e-6)
    np.testing.assert_allclose(read(paths[0], (4, 32, 16)), RGBA / 255, rtol=1e-6)
    with pytest.raises(DataError, match="the same channels"):
        read([*paths, write(tmp_path / "three.tif", RGBN[:3])])


def test_a_model_of_three_channels_gets_the_first_three(tmp_path):
    bands = RGBN.copy()
    bands[3, HOLE] = 0  # dark water, not transparency
    np.testing.assert_allclose(read(write(tmp_path / "a.tif", bands), (3, 32, 16)), RGBN[:3] / 255, rtol=1e-6)


@pytest.mark.parametrize(
    ("functions", "expected"),
    [
        (abs, RGBN),
        (lambda x: x[:3], RGBN[:3]),
        (lambda x: x[[3]], RGBN[3:]),
        (lambda x: x * torch.ones(3, 1, 1), RGBN[:3]),
        ([lambda x: x[[0, 1, 2, 3]], lambda x: x[-1:]], RGBN[3:]),
        ([lambda x: x[:3], lambda x: x[-1:]], RGBN[2:3]),
    ],
)
def test_functions_get_the_same_bands_in_training_and_prediction(tmp_path, functions, expected):
    path = write(tmp_path / "a.tif", RGBN)
    for shape in (None, expected.shape):
        np.testing.assert_allclose(read(path, shape, functions), expected / 255, rtol=1e-6)


def test_functions_that_leave_the_bands_open_are_refused(tmp_path):
    with pytest.raises(ArgumentError, match=r"x\[\[0, 1, 2, 3\]\]"):
        read(write(tmp_path / "a.tif", RGBN), None, lambda x: x[-1:])


def tiles(folder, dtype):
    cells = np.random.default_rng(1).integers(200, 800, (24, 2, 8, 8))
    y = cells.mean((1, 2, 3))
    cells[::4, :, :3] = -9999
    return [write(folder / f"{dtype}-{k}.tif", each.astype(dtype), -9999) for k, each in enumerate(cells)], y


def test_a_cnn_is_the_same_for_integers_and_floats(tmp_path):
    predictions = []
    for dtype in ("i2", "f4"):
        paths, y = tiles(tmp_path, dtype)
        with pytest.warns(pycito.CitoWarning, match="Dropped 6 of 24"):
            model = pycito.cnn(paths, y, **QUICK)
        model.save(tmp_path / "model.pycito")
        assert len(pycito.load(tmp_path / "model.pycito", X=paths, Y=y).residuals()) == 18
        predictions.append(model.predict(paths, type="response").to_numpy())
    np.testing.assert_array_equal(*predictions)
    assert np.isnan(predictions[0]).sum() == 6


def test_a_fit_that_took_nodata_as_values_keeps_its_rows(tmp_path):
    paths, y = tiles(tmp_path, "i2")
    with files.integers_without_gaps():
        model = pycito.cnn(paths, y, checkpoint=tmp_path / "run", **QUICK)
    model.save(path := tmp_path / "model.pycito")
    for again in (pycito.load(path, X=paths, Y=y), pycito.resume(tmp_path / "run")):
        assert again.residuals().equals(model.residuals())
    with pytest.raises(DataError, match="not the data"):
        pycito.load(path, X=paths[::-1], Y=y)
