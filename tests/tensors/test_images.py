"""`image`, against Pillow."""

import struct
import subprocess
import sys
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageOps

import tfxio_lite as tl
from tfxio_lite import ops
from tfxio_lite.tensors.images import jpeg

from support.features import make, open_columns, read_all
from support.images import decode, encode, make_picture
from support.records import SEQUENCE, example, schema_of, sequence_example, write_tfrecord

PICTURE = make_picture()
PNG, JPEG = encode(PICTURE), encode(PICTURE, "JPEG", quality=90)
TRANSLUCENT = Image.merge("RGBA", [*PICTURE.split(), make_picture(seed=1).split()[0]])
FILES = {
    "png": PNG,
    "jpeg": JPEG,
    "progressive": encode(PICTURE, "JPEG", progressive=True, subsampling=0),
    "grey jpeg": encode(PICTURE.convert("L"), "JPEG"),
    "cmyk jpeg": encode(PICTURE.convert("CMYK"), "JPEG"),
    "stray bytes": JPEG[:-2] + bytes(40) + JPEG[-2:] + b"trailer",
    "progressive, stray bytes": encode(PICTURE, "JPEG", progressive=True)[:-2]
    + bytes(40)
    + JPEG[-2:],
    "odd scan header": JPEG.replace(b"\x03\x11\x00\x3f\x00", b"\x03\x11\x00\x00\x00", 1),
    "palette": encode(PICTURE.quantize(50), transparency=3),
    "one bit": encode(PICTURE.convert("1")),
    "alpha": encode(TRANSLUCENT),
    "grey alpha": encode(TRANSLUCENT.convert("LA")),
    "webp": encode(PICTURE, "WEBP"),
    "gif": encode(PICTURE, "GIF"),
    "bmp": encode(PICTURE, "BMP"),
}
MODES = {1: "L", 3: "RGB", 4: "RGBA"}


def to_array(picture):
    return np.atleast_3d(picture).astype(int)


def convert(data, channels=3):
    return decode(data).convert("RGBA").convert(MODES[channels])


@pytest.mark.parametrize("channels", MODES)
@pytest.mark.parametrize("name", FILES)
def test_decoded_pixels_are_pillows(name, channels):
    (found,) = make(tl.image("x", channels=channels), x=[FILES[name]])
    assert found.dtype == np.uint8
    differences = abs(found - to_array(convert(FILES[name], channels)))
    # A JPEG stores its grey, which Pillow makes again of the clipped colours.
    assert differences.mean() < 0.2 if channels == 1 else not differences.any()


def test_sixteen_bits_keep_their_high_byte():
    levels = np.arange(0, 2**16, 16, np.uint16).reshape(64, 64)
    (found,) = make(tl.image("x", channels=1), x=[encode(Image.fromarray(levels))])
    np.testing.assert_array_equal(found[..., 0], levels >> 8)


@pytest.mark.parametrize("size", [(60, 80), (17, 31), (100, 90), (1, 1)])
@pytest.mark.parametrize("name", ["png", "jpeg"])
def test_resizing_and_the_center_crop_are_pillows(name, size):
    picture = decode(FILES[name])
    for crop, expected in [
        (None, picture.resize(size[::-1], Image.BILINEAR)),
        ("center", ImageOps.fit(picture, size[::-1], Image.BILINEAR)),
    ]:
        (found,) = make(tl.image("x", size, crop=crop), x=[FILES[name]])
        differences = abs(found - to_array(expected))
        assert differences.mean() < 2
        assert crop or name == "jpeg" or differences.max() <= 1


@pytest.mark.parametrize("side", [40, 80, 160, 330])
def test_a_large_jpeg_at_a_lower_scale_stays_close(side):
    data = encode(make_picture(1003, 1501), "JPEG", quality=90)
    (found,) = make(tl.image("x", (side, side), crop="center"), x=[data])
    expected = ImageOps.fit(decode(data), (side, side), Image.BILINEAR)
    assert abs(found - to_array(expected)).mean() < 1


def test_shrinking_does_not_alias():
    stripes = Image.fromarray(np.tile(np.array([0, 255], np.uint8), (99, 50)))
    (found,) = make(tl.image("x", (33, 33), channels=1), x=[encode(stripes)])
    assert np.ptp(found[:, 1:-1]) < 30


def test_random_crops_have_imagenets_areas_and_sides():
    rows, columns = np.mgrid[:200, :250].astype(np.uint8)
    data = encode(Image.fromarray(np.dstack([rows, columns, rows])))
    found = make(tl.image("x", (250, 250), crop="random", flip=True), x=[data] * 400).astype(int)
    heights = found[:, -1, 0, 0] - found[:, 0, 0, 0] + 1
    widths = found[:, 0, -1, 1] - found[:, 0, 0, 1]
    areas, sides = heights * (abs(widths) + 1) / 50_000, (abs(widths) + 1) / heights
    assert (0.075 < areas.min() < 0.1, 0.85 < areas.max() <= 1) == (True, True)
    assert (0.73 < sides.min() < 0.78, 1.29 < sides.max() < 1.36) == (True, True)
    assert 160 < (widths < 0).sum() < 240


def test_flips_channels_first_and_ops_work_together():
    scale = ops.normalize([100, 110, 120], [50, 60, 70])
    found = make(tl.image("x", flip=True, channels_first=True, ops=[scale]), x=[PNG] * 20)
    expected = ((to_array(PICTURE) - [100, 110, 120]) / [50, 60, 70]).astype(np.float32)
    expected = expected.transpose(2, 0, 1)
    same, mirrored = (
        (found == each).all(axis=(1, 2, 3)) for each in (expected, expected[..., ::-1])
    )
    assert (same ^ mirrored).all()
    assert 0 < same.sum() < 20
    assert make(tl.image("x", dtype="float16"), x=[PNG]).max() == np.asarray(PICTURE).max()


def test_fit_finds_each_channels_mean_and_deviation():
    images = [encode(make_picture(seed=seed)) for seed in range(5)]
    tensors = {
        "s": tl.dense("s", ops=[ops.vocabulary()]),
        "t": tl.image("x", (20, 20), ops=[ops.clip(9, 200), ops.normalize()]),
    }
    found = read_all(open_columns(tensors, x=images, s=[*"abcde"]).Fit())["t"].reshape(-1, 3)
    np.testing.assert_allclose(
        [found.mean(axis=0), found.std(axis=0)], [[0] * 3, [1] * 3], atol=1e-4
    )


def test_tensors_of_one_view_share_their_crop():
    options = {"size": (9, 9), "crop": "random", "flip": True}
    tensors = {"a": tl.image("x", **options), "b": tl.image("y", **options)}
    tensors["c"] = tl.image("x", view=1, **options)
    found = read_all(open_columns(tensors, x=[PNG] * 4, y=[PNG] * 4))
    assert (found["a"] == found["b"]).all()
    assert (found["a"] != found["c"]).any(axis=(1, 2, 3)).all()


def test_hugging_faces_structs_are_images():
    io = tl.open(pa.table({"image": [{"bytes": PNG, "path": "a.png"}]}))
    (found,) = read_all(io.WithTensors({"image": tl.image("image")})).values()
    np.testing.assert_array_equal(found[0], PICTURE)


def test_frames_share_one_crop(tmp_path):
    tensor = tl.image("x", (8, 9), crop="random", flip=True)
    fixed = make(tensor, x=pa.array([[PNG] * 3] * 2, pa.list_(pa.binary(), 3)))
    assert fixed.shape == (2, 3, 8, 9, 3)
    assert (fixed == fixed[:, :1]).all()
    assert (fixed[0] != fixed[1]).any()
    ragged = make(tensor, x=[[PNG] * 3, [PNG], None])
    assert ragged.row_splits.tolist() == [0, 3, 4, 4]
    np.testing.assert_array_equal(ragged.values, fixed.reshape(6, 8, 9, 3)[:4])

    path = write_tfrecord(tmp_path / "a", [example(x=[PNG] * 3), example(x=PNG)])
    found = read_all(tl.open(path, "infer").WithTensors({"x": tensor}))["x"]
    np.testing.assert_array_equal(found.values, ragged.values)
    with pytest.raises(tl.DataError, match=r'record 0: .* has 3 images, not 1; .*frames="ragged"'):
        read_all(tl.open(path, schema_of({"x": "BYTES"})).WithTensors({"x": tensor}))
    path = write_tfrecord(tmp_path / "b", [sequence_example({}, {"x": [PNG, PNG]})])
    steps = tl.open(path, "infer").WithTensors({"x": tl.image([SEQUENCE, "x"])})
    assert read_all(steps)["x"].values.shape == (2, 60, 80, 3)


@pytest.mark.parametrize("divisor", [1, 2, 4, 8])
@pytest.mark.parametrize("size", [(131, 77), (40, 9), (7, 3), (1, 50)])
@pytest.mark.parametrize(
    "options",
    [{}, {"subsampling": 0}, {"subsampling": 1}, {"progressive": True}, {"restart_marker_rows": 1}],
    ids=str,
)
def test_the_top_of_a_jpeg_has_the_same_pixels_as_in_the_whole(options, size, divisor):
    data = encode(make_picture(*size), "JPEG", exif=b"Exif\0\0" + JPEG, **options)
    whole = jpeg.decode(data, size, 3, divisor, size[0])
    for rows in range(1, len(whole) + 1):
        top = jpeg.decode(data, size, 3, divisor, rows)
        np.testing.assert_array_equal(top[:rows], whole[:rows])
        with pytest.raises(ValueError, match="Premature end"):
            jpeg.decode(data[:-4], size, 3, divisor, rows)


BAD = {
    "cut jpeg": JPEG[:-300],
    "cut jpeg with an end": JPEG[:-300] + b"\xff\xd9",
    "cut header": JPEG[:30],
    "cut png": PNG[:-300],
    "cut webp": FILES["webp"][:-100],
    "text": b"<html>404</html>",
    "empty": b"",
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_image_names_its_record_or_is_skipped(name, tmp_path):
    payloads = [example(x=BAD[name] if id == 2 else JPEG, id=id) for id in range(5)]
    path, tensors = write_tfrecord(tmp_path / "a", payloads), {"x": tl.image("x", (4, 4))}
    with pytest.raises(
        tl.DataError, match=r'/a, record 2: tensor "x": feature "x" is (a cut|not a)'
    ):
        read_all(tl.open(path, "infer").WithTensors(tensors))
    io = tl.open(path, "infer", on_corrupt="skip").WithTensors(tensors)
    with pytest.warns(UserWarning, match="record 2"):
        batches = list(io.Loader(batch_size=2))
    assert sorted(id for batch in batches for id in batch["id"].ravel()) == [0, 1, 3, 4]
    assert (len(batches), io.Skipped().files) == (2, {path: 1})


@pytest.mark.parametrize("in_memory", [False, True])
def test_a_table_skips_bad_images_too(in_memory, tmp_path):
    structs = [{"bytes": data, "path": "a.png"} for data in (PNG, BAD["cut png"], JPEG)]
    table = pa.table({"x": structs, "id": [0, 1, 2]})
    pq.write_table(table, tmp_path / "a.parquet")
    for _ in range(2):  # which rows a test kept may be stored, but these must be told of each time
        io = tl.open(table if in_memory else tmp_path, on_corrupt="skip")
        io = io.WithTensors({"x": tl.image("x", (4, 4))})
        with pytest.warns(UserWarning, match="record 1"):
            assert io.NumRows() == 2
        assert read_all(io)["id"].tolist() == [[0], [2]]
        assert sum(io.Skipped().files.values()) == 1
    with pytest.raises(ValueError, match="no column of bytes"):
        tl.open(table.select(["id"]), on_corrupt="skip")


def with_size(png, side):
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


@pytest.mark.parametrize("data", [with_size(PNG, 9000), with_size(PNG, 2**30)])
def test_too_many_pixels_are_refused_from_the_header(data):
    with pytest.raises(tl.DataError, match=r"record 0: .*max_pixels"):
        make(tl.image("x"), x=[data])
    with pytest.raises(tl.DataError, match="60 x 80 pixels, past the limit of 4799"):
        read_all(open_columns({"t": tl.image("x")}, tl.Limits(max_pixels=4799), x=[JPEG]))


def test_a_missing_image_and_another_size_are_errors():
    with pytest.raises(tl.DataError, match=r"record 1: .* is missing"):
        make(tl.image("x"), x=[PNG, None])
    with pytest.raises(tl.DataError, match=r"record 1: .* is 5 x 6, but .* give the tensor a size"):
        make(tl.image("x"), x=[PNG, encode(make_picture(5, 6))])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tl.image("x", 224), r"\(height, width\)"),
        (lambda: tl.image("x", crop="random"), "needs the size"),
        (lambda: tl.image("x", (2, 2), crop="centre"), 'Did you mean "center"'),
        (lambda: tl.image("x", channels=2), "1 for grey"),
        (lambda: tl.image("x", dtype="int8"), "do not all fit int8"),
        (lambda: tl.image("x", ops=[ops.normalize([1, 2], 1)]), "2 figures for 3 channels"),
        (lambda: tl.image("n"), "image needs strings or bytes"),
        (lambda: tl.dense("n", ops=[ops.normalize([1, 2], 1)]), "only for the channels"),
        (lambda: tl.stack([tl.image("x")]), "'x' is image"),
    ],
)
def test_what_is_not_valid_fails_at_the_call(call, message):
    with pytest.raises(tl.SchemaError, match=message):
        open_columns({"t": call()}, x=[PNG], n=[1])


@pytest.mark.parametrize("channels", MODES)
@pytest.mark.parametrize("crop", [None, "random"])
def test_serving_and_the_adapter_give_the_center_and_no_flip(crop, channels):
    tf = pytest.importorskip("tensorflow")
    names = [name for name in FILES if name != "webp" or hasattr(tf.io, "decode_webp")]
    files = [FILES[name] for name in names]
    options = {"size": (24, 20), "channels": channels, "channels_first": True, "dtype": "float32"}
    expected = make(tl.image("x", crop=crop and "center", **options), x=files)
    io = open_columns({"t": tl.image("x", crop=crop, flip=True, **options)}, x=files)
    np.testing.assert_array_equal(io.TensorAdapter().ToNumpy({"x": files})["t"], expected)
    served = io.DecodeFunction()([example(x=data) for data in files])["t"].numpy()
    means = abs(served - expected).mean(axis=(1, 2, 3))
    assert {name: mean for name, mean in zip(names, means, strict=True) if mean > 2} == {}


def test_frames_and_stored_sizes_are_served():
    pytest.importorskip("tensorflow")
    pairs = pa.array([[PNG, PNG]] * 2, pa.list_(pa.binary(), 2))
    io = open_columns({"a": tl.image("a"), "b": tl.image("b")}, a=pairs, b=[[PNG], []])
    served = io.DecodeFunction()([example(a=[PNG, PNG], b=PNG), example(a=[PNG, PNG])])
    (read,) = io.TFDataset()
    np.testing.assert_array_equal(served["a"], read["a"])
    assert served["b"].to_list() == read["b"].to_list()


def test_it_loads_no_framework():
    program = f"""
import sys, pyarrow, tfxio_lite as tl
next(tl.open(pyarrow.table({{"x": [{JPEG!r}]}})).WithTensors({{"x": tl.image("x")}}).NumpyBatches())
assert not {{"tensorflow", "torch", "jax"}} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
