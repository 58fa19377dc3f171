"""Folders of TensorFlow Datasets. tests/tfds compares each connector with that library."""

import json
import pickle
import struct
import zlib
from io import BytesIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
from PIL import Image

import tfxio_lite as tl
from tfxio_lite.testing import check_tfxio

from support.features import read_all, to_plain_batch
from support.images import encode, make_picture
from support.records import example, flipped, schema_of
from support.tfds import image, label, record, sequence, tensor, write_folder

IDS = record(id=tensor("int64"))


def open_rows(folder, features, *rows, **options):
    return tl.open(write_folder(folder, record(**features), train=[rows]), **options)


def make_shards(*sizes, first=0):
    numbers = iter(range(first, first + sum(sizes)))
    return [[{"id": next(numbers)} for _ in range(size)] for size in sizes]


def list_ids(io):
    return [int(number) for batch in io.NumpyBatches() for number in batch["id"]]


def test_tensors_have_the_declared_types_and_shapes(tmp_path):
    features = {"m": tensor("int16", 2, 3), "u": tensor("uint64"), "i": image(2, 2, 2)}
    picture = encode(Image.new("LA", (2, 2), (7, 9)))
    row = open_rows(tmp_path, features, {"m": range(6), "u": -1, "i": picture}).Rows()[0]
    assert (row["m"].dtype, row["m"].tolist()) == (np.int16, [[0, 1, 2], [3, 4, 5]])
    assert (row["u"].dtype, row["u"].tolist()) == (np.uint64, 2**64 - 1)
    assert row["i"].tolist() == [[[7, 9]] * 2] * 2


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_pngs_with_every_filter_equal_pillows(tmp_path, channels):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    def make_png(rng, most_filter=4):
        rows = rng.integers(0, 256, (40, 1 + 7 * channels), np.uint8)
        rows[:, 0] = rng.integers(0, most_filter + 1, 40)
        data = zlib.compress(rows.tobytes())
        header = struct.pack(">IIBB3x", 7, 40, 8, [0, 4, 2, 6][channels - 1])
        parts = (b"IHDR", header), (b"IDAT", data[:9]), (b"IDAT", data[9:]), (b"IEND", b"")
        return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*part) for part in parts)

    rng, features = np.random.default_rng(0), {"x": image(40, 7, channels)}
    pngs = [make_png(rng) for _ in range(30)]
    found = read_all(open_rows(tmp_path, features, *({"x": png} for png in pngs)))["x"]
    wanted = [np.atleast_3d(Image.open(BytesIO(png))).tolist() for png in pngs]
    assert found.tolist() == wanted
    for bad in make_png(rng, most_filter=5), flipped(pngs[0], 100, 1), pngs[0][:-40]:
        with pytest.raises(tl.DataError, match=r"record 1: .*damaged image"):
            read_all(open_rows(tmp_path, features, {"x": pngs[0]}, {"x": bad}))


def test_resizing_blends_no_labels(tmp_path):
    mask = image(None, None, 1)
    mask["image"]["useColormap"] = True
    io = open_rows(
        tmp_path, {"m": mask}, {"m": encode(Image.fromarray(np.uint8([[0, 5], [5, 0]])))}
    )
    found = read_all(io.WithTensors({"m": tl.image("m", (4, 4), dtype="int64")}))["m"]
    assert (found.dtype, found.shape) == (np.int64, (1, 4, 4, 1))
    assert found[0, 0, :, 0].tolist() == [0, 0, 5, 5]


def test_an_expression_takes_a_bool_for_that_or_for_a_number(tmp_path):
    features = {
        "id": tensor("int64"),
        "ok": tensor("bool"),
        "s": sequence(record(end=tensor("bool"))),
    }
    io = open_rows(tmp_path, features, *({"id": n, "ok": n, "s/end": [0, 1]} for n in range(2)))
    for test in pc.field("ok"), ~~pc.field("ok"), pc.field("ok") == 1:
        assert list_ids(io.Filter(test)) == [1]
        assert list_ids(io.Windows("s", 1).Filter(test)) == [1, 1]
    assert list_ids(io.Windows("s", 1).Filter(~pc.field("s/end"))) == [0, 1]


def test_the_old_form(tmp_path):
    def connector(name, content):
        return {"type": f"tensorflow_datasets.core.features.{name}", "content": content}

    matrix = connector("feature.Tensor", {"shape": [None, 2], "dtype": "int32"})
    objects = connector("features_dict.FeaturesDict", {
        "bbox": connector("bounding_boxes.BBoxFeature", {}),
        "label": connector("class_label_feature.ClassLabel", {"num_classes": 2}),
    })  # fmt: skip
    features = connector("features_dict.FeaturesDict", {
        "features": matrix,
        "name": connector("text_feature.Text", {}),
        "objects": connector("sequence_feature.Sequence", {"feature": objects, "length": None}),
        "image": connector("image_feature.Image", {"shape": [None, None, 3], "dtype": "uint8"}),
    })  # fmt: skip
    stored = {"features": [1, 2], "name": "a", "objects/bbox": [0.0, 0.5, 0.5, 1.0]}
    write_folder(tmp_path, features, train=[[stored | {"objects/label": 1, "image": b"png"}]])
    (tmp_path / "objects-label.labels.txt").write_bytes(b"\xef\xbb\xbfcat\r\nb\xc3\xa4r\r\n")
    io = tl.open(tmp_path)
    assert {name: np.asarray(value).tolist() for name, value in io.Rows()[0].items()} == {
        "features": [[1, 2]],
        "image": b"png",
        "name": b"a",
        "objects/bbox": [[0, 0.5, 0.5, 1]],
        "objects/label": [1],
    }
    assert io.ClassNames("objects/label") == ["cat", "bär"]
    with pytest.raises(tl.SchemaError, match=r'unknown label "name".*"objects/label"'):
        io.ClassNames("name")


def test_a_schema_takes_the_place_of_features_json(tmp_path):
    write_folder(tmp_path, record(u=tensor("uint64")), train=[[{"u": -1}]])
    for schema in schema_of({"u": "INT"}), "infer":
        assert tl.open(tmp_path, schema).ToTable()["u"].to_pylist() == [[-1]]
    for path in tmp_path, tmp_path / "*", tmp_path / "sample-train.tfrecord-00000-of-00001":
        assert tl.open(path).ToTable()["u"].to_pylist() == [[2**64 - 1]]


def test_an_unknown_connector_is_an_error_only_for_its_tensor(tmp_path):
    odd = {"pythonClassName": "lab.Mesh", "jsonFeature": {"json": "{}"}}
    io = open_rows(tmp_path, {"id": tensor("int64"), "mesh": odd}, {"id": 4, "mesh/faces": [1, 2]})
    assert list_ids(io.Project(["id"])) == [4]
    assert io.ToTable()["mesh/faces"].to_pylist() == [[1, 2]]
    for asking in io, io.Project(["mesh"]):
        with pytest.raises(tl.SchemaError, match=r'"mesh".*lab\.Mesh.*Project.*"mesh/faces"'):
            asking.NumpyBatches()
    own = io.WithTensors({"faces": tl.dense("mesh/faces", [2])})
    assert read_all(own).keys() == {"id", "faces"}


FLOATS = np.arange(6, dtype="<f4").tobytes()
NESTED = sequence(sequence(tensor("int64")))
UNKNOWN = tensor("float32", None, None, encoding="bytes")


@pytest.mark.parametrize(
    ("feature", "good", "bad", "message"),
    [
        (tensor("int64", 2), {"x": [1, 2]}, {"x": [1]}, "has 1 values"),
        (tensor("int64"), {"x": 1}, {"y": 1}, "is missing"),
        (tensor("int64"), {"x": 1}, {"x": 1.5}, "float_list"),
        (tensor("uint8"), {"x": 1}, {"x": 256}, "256"),
        (tensor("int64", None, 2), {"x": [1, 2]}, {"x": [1, 2, 3]}, "rows of 2"),
        (tensor("int64", 2, None), {"x": [1, 2]}, {"x": [1, 2, 3]}, "do not fill"),
        (tensor("float32", 6, encoding="bytes"), {"x": FLOATS}, {"x": FLOATS[4:]}, "20 bytes"),
        *(
            (tensor("float32", 6, encoding="zlib"), {"x": zlib.compress(FLOATS)}, {"x": x}, message)
            for x, message in [
                (zlib.compress(bytes(2**24)), "inflates past the 24 bytes"),
                (zlib.compress(FLOATS[4:]), "inflates to 20 bytes"),
                (zlib.compress(FLOATS)[:-2], "cut short"),
                (FLOATS, "not sound zlib"),
            ]
        ),
        *(
            (UNKNOWN, {"x/value": FLOATS, "x/shape": [2, 3]}, bad, message)
            for bad, message in [
                ({"x/value": FLOATS, "x/shape": [2, 4]}, "does not fit its values"),
                ({"x/value": FLOATS, "x/shape": [-2, -3]}, "does not fit its values"),
                ({"x/value": FLOATS, "x/shape": [6]}, "lacks a shape"),
                ({"x/value": b"", "x/shape": [2**40, 0]}, "max_cells"),
                ({"x/shape": [2, 3]}, "is missing"),
            ]
        ),
        *(
            (
                NESTED,
                {"x/ragged_flat_values": [1, 2], "x/ragged_row_lengths_0": [0, 2]},
                {"x/ragged_flat_values": [1, 2], "x/ragged_row_lengths_0": lengths},
                "ragged_row_lengths_0",
            )
            for lengths in ([1], [3, -1], [2**62, 2**62, 2**62, 2**62, 2], [])
        ),
        (
            image(4, 6, 3),
            {"x": encode(make_picture(4, 6))},
            {"x": encode(make_picture(6, 4))},
            "6 x 4",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_value_that_does_not_fit_is_named(tmp_path, feature, good, bad, message):
    io = open_rows(tmp_path, {"x": feature}, good, good, bad, good)
    with pytest.raises(tl.DataError, match=message) as caught:
        list(io.NumpyBatches())
    error = caught.value
    assert (error.file.endswith("00000-of-00001"), error.record, error.feature) == (True, 2, "x")


def test_zlib_of_unknown_size_stops_at_the_limit(tmp_path):
    features, bomb = {"x": tensor("uint8", None, encoding="zlib")}, zlib.compress(bytes(2**24))
    io = open_rows(tmp_path, features, {"x": bomb}, limits=tl.Limits(max_record_bytes=2**20))
    with pytest.raises(tl.DataError, match=r"record 0.*inflates past .*max_record_bytes"):
        io.ToTable()


def test_the_columns_of_a_sequence_have_equal_steps(tmp_path):
    features = {"s": sequence(record(a=tensor("float32", 2), b=tensor("bool")))}
    io = open_rows(
        tmp_path, features, {"s/a": [0.0] * 4, "s/b": [0, 1]}, {"s/a": [0.0] * 4, "s/b": 1}
    )
    with pytest.raises(tl.DataError, match=r'record 1.*"s/b" has 1 steps, but "s/a" has 2'):
        read_all(io)


@pytest.mark.parametrize("text", ["", "{", "[]", '{"pythonClassName": "a"}', "[" * 10**5])
def test_a_damaged_features_json_is_named_but_another_programs_is_left_alone(tmp_path, text):
    write_folder(tmp_path, IDS, train=make_shards(2))
    (tmp_path / "features.json").write_text(text)
    with pytest.raises(tl.SchemaError, match=r"features\.json cannot be read"):
        tl.open(tmp_path)
    (tmp_path / "dataset_info.json").unlink()
    (tmp_path / "sample-train.tfrecord-00000-of-00001").rename(tmp_path / "a.tfrecord")
    assert tl.open(tmp_path).schema is None


def test_folders_of_other_features_are_not_read_as_one(tmp_path):
    write_folder(tmp_path / "a", IDS, train=make_shards(1))
    write_folder(tmp_path / "b", IDS, train=make_shards(1, first=1))
    write_folder(tmp_path / "c", record(id=tensor("uint8")), train=make_shards(1))
    assert list_ids(tl.open([tmp_path / "a", tmp_path / "b"])) == [0, 1]
    with pytest.raises(tl.SchemaError, match="does not describe all"):
        tl.open([tmp_path / "a", tmp_path / "c"])


def test_what_trainers_and_converters_leave_in_the_folder_is_no_data(tmp_path):
    write_folder(tmp_path, IDS, train=make_shards(2))
    (tmp_path / "dataset_statistics_8f3a.json").write_text('{"action": {"mean": [0]}}')
    records = pa.table({"data": [example(id=0), example(id=1)]})
    pq.write_table(records, tmp_path / "sample-train.parquet-00000-of-00001")
    assert list_ids(tl.open(tmp_path, split="train")) == [0, 1]
    (tmp_path / "sample-train.tfrecord-00000-of-00001").unlink()
    assert list_ids(tl.open(tmp_path, split="train")) == [0, 1]
    assert tl.open(tmp_path, format="parquet").ArrowSchema().names == ["data"]
    pq.write_table(records[:1], tmp_path / "sample-train.parquet-00000-of-00001")
    with pytest.raises(tl.DataError, match="lists 2 rows in this shard, but it has 1"):
        tl.open(tmp_path).NumRows()


def test_the_other_tools_take_such_a_source(tmp_path):
    features = {"id": tensor("uint64"), "n": NESTED, "z": tensor("float32", 6, encoding="zlib")}
    stored = {
        "n/ragged_flat_values": [1],
        "n/ragged_row_lengths_0": [1],
        "z": zlib.compress(FLOATS),
    }
    io = open_rows(tmp_path / "in", features, *({"id": -n, **stored} for n in range(9)))
    check_tfxio(io, frameworks=["tensorflow"])
    assert not io.Validate().anomaly_info
    assert io.Statistics().num_rows == 9
    assert list_ids(io.Filter(pc.field("id") == pa.scalar(0, pa.uint64())).Cache()) == [0]
    assert to_plain_batch(io.TensorAdapter().ToNumpy(next(io.RecordBatches()))) == to_plain_batch(
        read_all(io)
    )
    tl.write(io, tmp_path / "out", "parquet")
    assert tl.open(tmp_path / "out").ToTable().to_pylist() == io.ToTable().to_pylist()
    tl.save_tensors(io.TensorRepresentations(), tmp_path / "tensors")
    assert tl.load_tensors(tmp_path / "tensors") == io.TensorRepresentations()
    assert len(list(io.RawRecordTensorFlowDataset().flat_map(lambda records: records))) == 9


def test_stored_records_are_served_as_they_are_read(tmp_path):
    features = {"m": tensor("int16", 2), "s": sequence(record(i=image(24, 32, 3), l=label(2)))}
    row = {"m": [1, 2], "s/i": [encode(make_picture(24, 32), "JPEG")], "s/l": [1]}
    io = open_rows(tmp_path, features, row)
    served = io.DecodeFunction()(tf.constant([example(**row)]))
    assert to_plain_batch(served) == to_plain_batch(read_all(io))


def test_damaged_images_are_skipped_on_request(tmp_path):
    rows = [{"id": n, "i": encode(make_picture(4, 4))[: 50 if n == 1 else None]} for n in range(3)]
    io = open_rows(tmp_path, {"id": tensor("int64"), "i": image(4, 4, 3)}, *rows, on_corrupt="skip")
    with pytest.warns(UserWarning, match="record 1"):
        assert list_ids(io) == [0, 2]


@pytest.fixture
def splits(tmp_path):
    return write_folder(
        tmp_path, IDS, train=make_shards(10, 10, 20), test=make_shards(5, first=100)
    )


def test_a_slice_reads_only_its_files_and_knows_its_length(splits):
    last = splits / "sample-train.tfrecord-00002-of-00003"
    last.write_bytes(bytes(last.stat().st_size))
    io = tl.open(splits, split="train[5:15]+test[:40%]")
    assert len(io.Loader(batch_size=5)) == len(io.TFDataset(batch_size=5)) == 3
    assert list_ids(pickle.loads(pickle.dumps(io))) == [*range(5, 15), 100, 101]
    assert io.WithOrigin().ToTable()["origin_record"].to_pylist()[:6] == [
        [5],
        [6],
        [7],
        [8],
        [9],
        [0],
    ]


def test_all_is_the_splits_in_their_stated_order(splits):
    assert list_ids(tl.open(splits, split="test[:1]+all")) == [100, *range(40), *range(100, 105)]
    with pytest.raises(TypeError, match="one string"):
        tl.open(splits, split=["train", "test"])


def test_slices_are_rows_in_every_way(splits):
    io = tl.open(splits, split="train[25:]+train[:28]+test")
    wanted = [*range(25, 40), *range(28), *range(100, 105)]
    check_tfxio(io)
    for _ in range(2):  # the second time, the user's cache has the masks
        again = tl.open(splits, split="train[25:]+train[:28]+test")
        assert list_ids(again.Filter(pc.field("id") > 22)) == [n for n in wanted if n > 22]
    assert list_ids(io.Cache()) == wanted
    assert sorted(
        n for part in io.Split({"a": 1, "b": 1}).values() for n in list_ids(part)
    ) == sorted(wanted)
    state = tl.open(splits, split="train[:5]").Loader().state_dict()
    with pytest.raises(ValueError, match="rows"):
        tl.open(splits, split="train[5:10]").Loader().load_state_dict(state)


@pytest.mark.parametrize(
    ("split", "message"),
    [
        ("train[:41]", "past the 40 rows"),
        ("train[:101%]", "percentages"),
        ("train[5:5]", "no rows"),
        ("train[10%:2shard]", "is not a name"),
        ("train[3]", "is not a name"),
        ("train[1.5:]", "is not a name"),
        ("train+", "is not a name"),
        ("train+tset", 'Did you mean "test"'),
    ],
)
def test_a_wrong_slice_is_refused(splits, split, message):
    with pytest.raises(ValueError, match=message):
        tl.open(splits, split=split)


def test_other_folders_of_splits_are_sliced_too(tmp_path):
    pq.write_table(pa.table({"id": range(10)}), tmp_path / "train.parquet", row_group_size=3)
    pq.write_table(pa.table({"id": [77]}), tmp_path / "test.parquet")
    for schema in None, "infer":
        table = tl.open(tmp_path, schema, split="train[-20%:]+test").ToTable()
        assert table["id"].to_pylist() == [[8], [9], [77]]


def test_hugging_faces_labels(tmp_path):
    names = {"names": ["no", "yes"], "_type": "ClassLabel"}
    features = {
        "label": names,
        "tags": {"feature": names, "_type": "List"},
        "n": {"_type": "Value"},
    }
    features["objects"] = [{"kind": names}]
    table = pa.table({"label": [1], "tags": [[0]], "n": [3], "objects": [[{"kind": 0}]]})
    table = table.replace_schema_metadata(
        {"huggingface": json.dumps({"info": {"features": features}})}
    )
    pq.write_table(table, tmp_path / "a.parquet")
    for io in tl.open(tmp_path), tl.open(table), tl.mix([tl.open(table)] * 2, [1, 2]):
        assert [io.ClassNames(name) for name in ("label", "tags", "objects.kind")] == [
            ["no", "yes"]
        ] * 3
    with pytest.raises(tl.SchemaError, match='unknown label "n"'):
        tl.open(table).ClassNames("n")
    with pytest.raises(tl.SchemaError, match="is derived"):
        tl.open(table).WithColumns({"label": pc.field("n")}).ClassNames("label")
