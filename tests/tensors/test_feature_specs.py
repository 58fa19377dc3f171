"""A dict of tf.io's features as the schema, and a schema's named groups of tensors."""

import numpy as np
import pyarrow as pa
import pytest

import tfxio_lite as tl

from support.features import read_all, to_plain_batch
from support.records import example, parse_schema, write_tfrecord

tf = pytest.importorskip("tensorflow")

Ragged = tf.io.RaggedFeature
PAYLOADS = [
    example(i=[1, 2, 3, 4], j=[3, 0, 1, 2], f=0.5, b=["a", "b"], n=[1, 3], one=7),
    example(one=8),
    example(i=[5, 6, 7, 8], j=[0, 1, 2, 3], f=1.5, b=["c", ""], n=[4], one=9),
]
SPECS = {
    "fixed": {
        "one": tf.io.FixedLenFeature([], tf.int64),
        "f": tf.io.FixedLenFeature([1], tf.float32, 0.1),
        "b": tf.io.FixedLenFeature(2, tf.string, ["x", b"y"]),
        "i": tf.io.FixedLenFeature([2, 2], tf.int64, np.arange(4).reshape(2, 2)),
        "j": tf.io.FixedLenFeature(tf.TensorShape([4]), tf.int64, tf.zeros([4], tf.int64)),
        "absent": tf.io.FixedLenFeature((), tf.string, ""),
    },
    "lists": {
        "b": tf.io.VarLenFeature(tf.string),
        "i": tf.io.FixedLenSequenceFeature([2], tf.int64, True, -1),
        "f": tf.io.FixedLenSequenceFeature([], tf.float32, True),
        "n": Ragged(tf.int64),
    },
    "of several columns": {
        "sparse": tf.io.SparseFeature("j", "i", tf.int64, 4),
        "grid": tf.io.SparseFeature(["j", "i"], "j", tf.int64, [4, 9]),
    },
    "partitions": {
        "lengths": Ragged(tf.int64, "i", [Ragged.RowLengths("n")], tf.int64),
        "pairs": Ragged(tf.string, "b", [Ragged.UniformRowLength(2)]),
    },
}


@pytest.mark.parametrize("name", SPECS)
def test_it_gives_the_tensors_of_parse_example(name, tmp_path):
    io = tl.open(write_tfrecord(tmp_path / "a", PAYLOADS), SPECS[name])
    expected = to_plain_batch(tf.io.parse_example(PAYLOADS, SPECS[name]))
    assert to_plain_batch(next(iter(io.TFDataset()))) == expected
    assert to_plain_batch(io.DecodeFunction()(PAYLOADS)) == expected


def test_tables_and_constructors_take_it_too(tmp_path):
    features = {"one": tf.io.FixedLenFeature([], tf.int64)}
    path = write_tfrecord(tmp_path / "a", PAYLOADS)
    table = pa.table({"one": [7, 8, 9], "other": [0] * 3})
    for io in tl.TFExampleRecord(path, schema=features), tl.open(table, features):
        assert {n: t.tolist() for n, t in read_all(io).items()} == {"one": [7, 8, 9]}
        assert not io.Validate(features).anomaly_info.keys() - {"other", *"ijfbn"}


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({}, "is empty"),
        ({"a": tf.int64}, 'feature "a": .*tf.io.FixedLenFeature'),
        ({"a": tf.io.VarLenFeature(tf.int32)}, "tf.int64, tf.float32 or tf.string, not int32"),
        ({"a": tf.io.FixedLenFeature([None], tf.int64)}, "padded or ragged"),
        ({"a": tf.io.FixedLenFeature([3], tf.int64, [1, 2])}, r"in the shape \[3\]"),
        ({"a": tf.io.FixedLenSequenceFeature([], tf.int64)}, "allow_missing=True"),
        ({"a": Ragged(tf.int64), "b": Ragged(tf.string, "a")}, "another dtype"),
        ({"a": Ragged(tf.int64, "v", [Ragged.RowSplits("s")])}, "not RowSplits"),
    ],
)
def test_what_it_cannot_take_is_refused(features, message):
    with pytest.raises(tl.SchemaError, match=message):
        tl.TFExampleBeamRecord("memory", schema=features)


def test_a_named_group_takes_the_place_of_the_default_one():
    schema = parse_schema('feature { name: "a" type: INT } feature { name: "b" type: INT }')
    groups = schema.tensor_representation_group
    groups[""].tensor_representation["usual"].CopyFrom(tl.ragged("a"))
    groups["tower"].tensor_representation["x"].CopyFrom(tl.padded("a", 2, mask="mask"))
    io = tl.open(pa.table({"a": [1], "b": [2]}), schema)
    tower = io.WithTensors("tower")
    assert list(tower.TensorRepresentations()) == ["b", "x", "mask"]
    assert read_all(tl.mix([io, io], [1, 1]).WithTensors("tower"))["x"].tolist() == [[1, 0]] * 2
    assert tower.WithTensors("").TensorRepresentations() == io.TensorRepresentations()
    with pytest.raises(tl.SchemaError, match='Did you mean "tower"'):
        io.WithTensors("towers")
