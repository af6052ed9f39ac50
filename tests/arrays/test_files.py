import pickle
import struct
import tracemalloc
import zlib

import numpy as np
import pandas as pd
import pytest
import torch

from pycito.arrays import read_source
from pycito.errors import DataError

Image = pytest.importorskip("PIL.Image")
ImageOps = pytest.importorskip("PIL.ImageOps")
tifffile = pytest.importorskip("tifffile")

RGB = np.random.default_rng(0).integers(0, 256, (9, 7, 3), dtype=np.uint8)
DEEP = np.random.default_rng(1).integers(0, 65536, (5, 9, 7), dtype=np.uint16)


def everything(source):
    return source.read(np.arange(len(source)))


def assert_reads_as(path, expected, atol=1e-6):
    (found,) = everything(read_source(path, "X"))
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, atol=atol)


def planes(image):
    return np.atleast_3d(image).transpose(2, 0, 1) / 255


def grey_files(folder, names, size=(7, 9)):
    folder.mkdir(exist_ok=True)
    for shade, name in enumerate(names):
        Image.new("L", size, shade % 256).save(folder / name)
    return folder


def write_png(path, width, height, depth, colour, rows):
    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(b"".join(b"\0" + row for row in rows)), b"IEND"]
    framed = [struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks]
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [(suffix, mode) for suffix in ("png", "tif") for mode in ("1", "L", "LA", "P", "RGB", "RGBA")]
    + [("tif", "CMYK"), ("jpg", "L"), ("jpg", "RGB"), ("jpg", "CMYK")],
)
def test_every_mode_reads_as_pillow_shows_it(tmp_path, suffix, mode):
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(RGB).convert(mode).save(path)
    with Image.open(path) as image:
        assert_reads_as(path, planes(image.convert("L" if mode in ("1", "L", "LA") else "RGB")))


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_images_are_turned_upright(tmp_path, suffix, orientation):
    path, exif = tmp_path / f"a.{suffix}", Image.Exif()
    exif[274] = orientation
    Image.fromarray(RGB).save(path, exif=exif)
    with Image.open(path) as image:
        expected = planes(ImageOps.exif_transpose(image))
    assert_reads_as(path, expected)
    np.testing.assert_allclose(everything(read_source(path, "X", transform=abs))[0], expected, atol=1e-6)


@pytest.mark.parametrize(("colour", "stored", "kept"), [(0, 1, 1), (4, 2, 1), (2, 3, 3), (6, 4, 3)])
def test_png_keeps_16_bits(tmp_path, colour, stored, kept):
    if colour:
        pytest.importorskip("imagecodecs")
    rows = [row.tobytes() for row in DEEP[:stored].transpose(1, 2, 0).astype(">u2")]
    write_png(tmp_path / "a.png", 7, 9, 16, colour, rows)
    assert_reads_as(tmp_path / "a.png", DEEP[:kept] / 65535)


@pytest.mark.parametrize(
    ("stored", "options", "expected"),
    [
        (DEEP[0], {}, DEEP[:1] / 65535),
        (DEEP[0], {"photometric": "miniswhite", "byteorder": ">"}, 1 - DEEP[:1] / 65535),
        (DEEP, {"compression": "zlib"}, DEEP[None] / 65535),
        (DEEP, {"metadata": None, "bigtiff": True}, DEEP[None] / 65535),
        (DEEP, {"planarconfig": "separate"}, DEEP / 65535),
        (DEEP.transpose(1, 2, 0), {"planarconfig": "contig", "tile": (16, 16)}, DEEP / 65535),
        (DEEP, {"imagej": True, "metadata": {"axes": "CYX"}}, DEEP / 65535),
        (np.stack([DEEP, ~DEEP], 1), {"imagej": True}, np.stack([DEEP, ~DEEP]) / 65535),
        (np.stack([RGB, ~RGB]), {"photometric": "rgb"}, np.stack([planes(RGB), planes(~RGB)], 1)),
        (DEEP[0].astype("i2"), {}, DEEP[:1].astype("i2")),
        (DEEP[0] / 4, {}, DEEP[:1] / 4),
        (np.uint8([[[255, 0, 51, 51]]]), {"photometric": "separated"}, np.reshape([0, 0.8, 0.64], (3, 1, 1))),
    ],
)
def test_tiff_layouts(tmp_path, stored, options, expected):
    tifffile.imwrite(tmp_path / "a.tif", stored, **options)
    assert_reads_as(tmp_path / "a.tif", expected)


@pytest.mark.parametrize("compression", ["tiff_lzw", "jpeg", "packbits"])
def test_compressed_tiff(tmp_path, compression):
    pytest.importorskip("imagecodecs")
    Image.fromarray(RGB).save(tmp_path / "a.tif", compression=compression)
    with Image.open(tmp_path / "a.tif") as image:
        assert_reads_as(tmp_path / "a.tif", planes(image), atol=0.01)


def test_pages_written_one_by_one_are_a_volume_without_the_thumbnail(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        for page in DEEP:
            writer.write(page)
        writer.write(RGB[:2, :2], subfiletype=1)
    assert_reads_as(tmp_path / "a.tif", DEEP[None] / 65535)
    tifffile.imwrite(tmp_path / "a.tif", DEEP[0, :3], append=True)
    with pytest.raises(DataError, match="same size"):
        read_source(tmp_path, "X")


def test_only_float_files_are_opened_to_find_missing_values(tmp_path):
    grey_files(tmp_path, ["0.png"])
    values = np.ones((9, 7), np.float32)
    tifffile.imwrite(tmp_path / "1.tif", values)
    tifffile.imwrite(tmp_path / "2.tif", values * np.nan)
    tifffile.imwrite(tmp_path / "3.tif", values * -9999, extratags=[(42113, "s", 0, "-9999")])
    sources = [read_source(tmp_path, "X", transform=transform) for transform in (None, abs)]
    (tmp_path / "0.png").unlink()
    for source in sources:
        assert list(source.complete()) == [True, True, False, False]


def test_a_folder_is_read_in_natural_order(tmp_path, monkeypatch):
    names = ["2.png", "10.png", "a.png", "A1.PNG", "a2.tif", "a010.png", "a11_2.png", "a11_10.png", "é.png"]
    grey_files(tmp_path, names)
    for ignored in ("._2.png", "notes.txt", "Thumbs.db"):
        (tmp_path / ignored).write_text("no image")
    (tmp_path / "folder.png").mkdir()
    monkeypatch.chdir(tmp_path)
    source = pickle.loads(pickle.dumps(read_source(".", "X")))
    monkeypatch.chdir(tmp_path.parent)
    assert list(source.index) == names
    values = np.concatenate(list(source.batches(np.arange(9)[:, None])))
    np.testing.assert_allclose(values[:, 0, 0, 0] * 255, np.arange(9), atol=1e-5)


@pytest.mark.parametrize("transform", [None, abs])
def test_a_list_keeps_its_order_and_its_gaps(tmp_path, transform):
    grey_files(tmp_path, ["a.png", "b.png"])
    files = [None, tmp_path / "b.png", np.nan, str(tmp_path / "a.png"), ""]
    source = read_source(files, "X", transform=transform)
    np.testing.assert_allclose(everything(source)[:, 0, 0, 0] * 255, [np.nan, 1, np.nan, 0, np.nan])
    assert list(source.complete()) == [False, True, False, True, False]
    assert list(source.index[[1, 3]]) == ["b.png", "a.png"]
    assert list(read_source(pd.Series(files, index=list("vwxyz")), "X").index) == list("vwxyz")


def test_grey_joins_rgb(tmp_path):
    Image.fromarray(RGB[..., 0]).save(tmp_path / "1.png")
    Image.fromarray(RGB).save(tmp_path / "2.png")
    expected = np.stack([planes(RGB[..., [0, 0, 0]]), planes(RGB)])
    np.testing.assert_allclose(everything(read_source(tmp_path, "X")), expected, atol=1e-6)
    for transform in (None, abs, lambda x: x[[0, 1, 2]], lambda x: x.repeat(3, 1, 1)):
        new = read_source(tmp_path / "1.png", "newdata", (3, 9, 7), transform)
        np.testing.assert_allclose(everything(new), expected[:1], atol=1e-6)
    with pytest.raises(DataError, match=r"2\.png.* the model takes \(1, 9, 7\)"):
        read_source(tmp_path / "2.png", "newdata", (1, 9, 7))


def test_sizes_may_differ_only_with_a_transform(tmp_path):
    grey_files(grey_files(tmp_path, ["a.png"]), ["b.png"], (20, 30))
    with pytest.raises(DataError, match=r"b\.png.*\(1, 30, 20\).*a\.png.*resize"):
        read_source(tmp_path, "X")
    assert everything(read_source(tmp_path, "X", transform=torch.nn.AdaptiveAvgPool2d(4))).shape == (
        2,
        1,
        4,
        4,
    )
    with pytest.raises(DataError, match=r"a\.png.*NaN or infinite"):
        everything(read_source(tmp_path, "X", transform=torch.log))


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
@pytest.mark.parametrize("share", [0, 0.002, 0.6])
def test_a_file_cut_short_is_named_at_once(tmp_path, suffix, share):
    path = tmp_path / f"broken.{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (60, 60), dtype=np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(DataError, match=rf"broken\.{suffix}' of X cannot be read"):
        read_source(tmp_path, "X")


def test_bytes_after_the_image_do_no_harm(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.png")
    (tmp_path / "a.png").write_bytes((tmp_path / "a.png").read_bytes() + b"trailer")
    assert_reads_as(tmp_path, planes(RGB))


def test_a_file_that_changes_later_is_named_by_the_reader(tmp_path):
    source = read_source(grey_files(tmp_path, ["a.png", "b.png"]), "X")
    grey_files(tmp_path, ["b.png"], (1, 1))
    with pytest.raises(DataError, match=r"b\.png.*\(1, 1, 1\)"):
        list(source.batches(np.arange(2)[:, None]))


def test_wrong_places_are_explained(tmp_path):
    grey_files(tmp_path / "cats", ["a.png"])
    with pytest.raises(DataError, match="subfolders are not searched"):
        read_source(tmp_path, "X")
    with pytest.raises(DataError, match="no such folder"):
        read_source(tmp_path / "dogs", "X")
    with pytest.raises(DataError, match=r"b\.png' of X does not exist"):
        read_source([tmp_path / "b.png"], "X")
    with pytest.raises(DataError, match="Every entry"):
        read_source([None, None], "X")


@pytest.mark.parametrize("side", [8_000, 100_000])
def test_oversized_images_are_refused_from_the_header(tmp_path, side):
    write_png(tmp_path / "a.png", side, side, 8, 2, [b""])
    tifffile.imwrite(tmp_path / "a.tif", RGB, metadata=None, compression="zlib")
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            tiff.pages[0].tags[tag].overwrite(side, dtype="I")
    for name in ("a.png", "a.tif"):
        with pytest.raises(DataError, match=rf"{name}.*limit for one sample is 134,217,728"):
            read_source(tmp_path / name, "X")


def test_memory_does_not_grow_with_the_files(tmp_path):
    def peak(count):
        folder = grey_files(tmp_path / str(count), [f"{i}.png" for i in range(count)], (128, 128))
        tracemalloc.start()
        source = read_source(folder, "X")
        assert source.complete().all()
        assert sum(map(len, source.batches(np.arange(count).reshape(-1, 4)))) == count
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    one_batch = 4 * 128 * 128 * 4
    assert peak(20) + 3 * one_batch > peak(200)
