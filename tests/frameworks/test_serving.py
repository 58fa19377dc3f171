"""DecodeFunction gives what TFDataset gives, and refuses what it refuses."""

import datetime
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from tensorflow_metadata.proto.v0 import schema_pb2

import tfxio_lite as tl

from support.records import (
    SEQUENCE,
    Wire,
    bytes_list,
    example,
    float_list,
    int64_list,
    schema_of,
    sequence_example,
    write_tfrecord,
)

tf = pytest.importorskip("tensorflow")

TYPES = {"i": "INT", "j": "INT", "k": "INT", "f": "FLOAT", "b": "BYTES"}
SCHEMA = schema_of(TYPES, TYPES)
EXAMPLES = 20  # for each tensor


def step(name):
    return [SEQUENCE, name]


TENSORS = {
    "dense": tl.dense("i", [2]),
    "dense scalar": tl.dense("f", [], default=1),
    "dense default": tl.dense("b", [2, 1], default="none\0"),
    "dense of nothing": tl.dense("i", [0]),
    "dense of nothing or default": tl.dense("i", [0], default=3),
    "var len": tl.sparse("b"),
    "sparse": tl.sparse("f", "j", [3]),
    "sparse 2d": tl.sparse("b", ["j", "k"], [-1, 3]),
    "sparse sorted": tl.sparse("i", "j", [3], already_sorted=True),
    "ragged": tl.ragged("f", row_splits_dtype="int32"),
    "ragged uniform": tl.ragged("b", [1, 2]),
    "ragged lengths": tl.ragged("i", ["j"]),
    "ragged mixed": tl.ragged("i", [1, "k", "j", 1]),
    "sparse of a width": tl.sparse("b", shape=[2], hash_buckets=5, dtype="int8"),
    "sparse of no index": schema_pb2.TensorRepresentation(sparse_tensor={"value_column_name": "f"}),
    "padded": tl.padded("b", fill="-"),
    "padded last": tl.padded("i", 2, fill=-1, keep="last", mask="mask", dtype="int8"),
    "hashed": tl.dense("b", [2], default="none", hash_buckets=2**62 + 1),
    "decoded": tl.dense("b", [2], default=9, decode="uint8", dtype="float16"),
    "whole floats": tl.ragged("f", dtype="int64"),
    "steps padded": tl.padded(step("f"), [2, None], keep="last", mask="mask", dtype="float64"),
    "steps dense": tl.dense(step("i"), [1, 2], default=5),
    "steps": tl.ragged(step("b")),
    "steps uniform": tl.ragged(step("f"), [2]),
    "steps lengths": tl.ragged(step("i"), ["j"]),
}

SMALL = st.sampled_from([1, 1, 1, 0, 0, 2, 2, 2, 3, -1])
EDGES = st.sampled_from([127, 128, 255, 256, -129, 2049, 2**24 + 1, 2**31, 2**63 - 1, -(2**63)])
FLOATS = st.floats(width=32) | st.sampled_from([1.0, 0.5, -0.0, 2.0**63])
VALUES = {
    "INT": (int64_list, SMALL),
    "FLOAT": (float_list, FLOATS),
    "BYTES": (bytes_list, st.binary(max_size=4)),
}


@st.composite
def features(draw):
    """Those of a record or a step. Most have one length, so that indices often fit values."""
    usual = draw(st.integers(0, 4))
    drawn = {}
    for name, type_ in TYPES.items():
        encode, values = VALUES[type_]
        how = draw(st.sampled_from(["usual"] * 12 + ["other", "other", "missing", "no kind"]))
        size = draw(st.integers(0, 3)) if how == "other" else usual
        values = values | EDGES if name == "i" else values
        if how == "no kind":
            drawn[name] = None
        elif how != "missing":
            drawn[name] = Wire(encode(*draw(st.lists(values, min_size=size, max_size=size))))
    return drawn


@st.composite
def records(draw, with_steps):
    if not with_steps:
        return example(**draw(features()))
    steps = draw(st.lists(features(), max_size=3))
    lists = {name: [each[name] for each in steps if name in each] for name in TYPES}
    lists.pop(draw(st.sampled_from([*TYPES, None])), None)
    return sequence_example({}, lists)


def describe(tensors):
    """All that tells tensors apart, in a form in which NaN equals NaN."""
    parts = tf.nest.flatten(tensors, expand_composites=True)
    return sorted(tensors), [(p.dtype, p.shape, repr(p.numpy().tolist())) for p in parts]


def read(io):
    return next(iter(io.TFDataset(batch_size=100, num_epochs=1, shuffle=False)))


def assert_serves(io, payloads):
    decode = io.DecodeFunction()
    assert describe(decode(payloads)) == describe(read(io))
    served = tf.data.Dataset.from_tensor_slices(payloads).batch(100).map(decode)
    assert served.element_spec == io.TFDataset(batch_size=100).element_spec


@pytest.mark.parametrize("name", TENSORS)
def test_it_agrees_with_reading(name, tmp_path):
    def select(io):
        chosen = io.WithTensors({"x": TENSORS[name]})
        return chosen.Project(sorted({"x", "mask"} & chosen.TensorRepresentations().keys()))

    def open_records(payloads):
        path = write_tfrecord(tmp_path / "records", payloads)
        return select(tl.TFSequenceExampleRecord(path, schema=SCHEMA))

    decode = select(tl.TFSequenceExampleBeamRecord("memory", schema=SCHEMA)).DecodeFunction()
    accepted = {}

    @settings(max_examples=EXAMPLES, deadline=None, suppress_health_check=list(HealthCheck))
    @given(records(with_steps=name.startswith("steps")))
    def check(payload):
        try:
            next(iter(open_records([payload]).NumpyBatches(batch_size=1, num_threads=1)))
        except tl.DataError:
            with pytest.raises(tf.errors.InvalidArgumentError):
                decode([*list(accepted)[:2], payload])
        else:
            accepted[payload] = None

    check()
    payloads = list(accepted)[-100:]
    if payloads:
        assert_serves(open_records(payloads), payloads)
    nothing = decode(tf.constant([], tf.string))
    assert tf.nest.flatten(nothing, expand_composites=True)[0].shape[0] == 0


def test_a_missing_feature_takes_the_default_and_an_empty_one_is_refused():
    io = tl.TFExampleBeamRecord("memory", schema=schema_of({"i": "INT"}))
    decode = io.WithTensors({"i": tl.dense("i", default=7)}).DecodeFunction()
    assert decode([example(), example(i=0), example(i=None)])["i"].numpy().tolist() == [
        [7],
        [0],
        [7],
    ]
    with pytest.raises(tf.errors.InvalidArgumentError, match="Key: i, Index: 1"):
        decode([example(), example(i=[])])
    with pytest.raises(tf.errors.InvalidArgumentError, match="Key: i, Index: 2"):
        decode([example(), example(i=1), example(i=[1, 2])])


def test_equal_sparse_indices_keep_their_order(tmp_path):
    payloads = [example(i=range(300), j=[n * 7 % 3 for n in range(300)])] * 2
    io = tl.TFExampleRecord(write_tfrecord(tmp_path / "a", payloads), schema=schema_of(TYPES))
    assert_serves(io.WithTensors({"x": tl.sparse("i", "j", [3])}), payloads)


def test_row_lengths_nest(tmp_path):
    lists = {"i": [range(6), [], [7, 8]], "j": [[1, 0, 2], [], [1]], "k": [[2, 1], [0], [1]]}
    payloads = [sequence_example({}, lists), b""] * 2
    io = tl.TFSequenceExampleRecord(write_tfrecord(tmp_path / "a", payloads), schema=SCHEMA)
    assert_serves(io.WithTensors({"x": tl.ragged(step("i"), ["k", "j", 2])}), payloads)


def test_a_missing_feature_list_takes_the_default_and_one_of_no_steps_is_refused():
    io = tl.TFSequenceExampleBeamRecord("memory", schema=SCHEMA)
    decode = io.WithTensors({"x": tl.dense(step("i"), default=7)}).Project(["x"]).DecodeFunction()
    assert decode([b"", sequence_example({}, {"i": [1]})])["x"].numpy().tolist() == [[7], [1]]
    with pytest.raises(tf.errors.InvalidArgumentError, match="does not have the 1 values"):
        decode([sequence_example({}, {"i": []})])


def test_two_columns_cannot_be_one_feature(tmp_path):
    io = open_table(tmp_path, **{"a": [{"b": 1}], "a.b": [2]})
    with pytest.raises(tl.SchemaError, match="same feature"):
        io.WithTensors({"x": tl.dense(["a", "b"])}).DecodeFunction()


def test_the_raw_column_is_the_record(tmp_path):
    payloads = [example(i=1), b""]
    path = write_tfrecord(tmp_path / "a", payloads)
    io = tl.TFExampleRecord(path, schema=schema_of(TYPES), raw_record_column_name="raw")
    assert_serves(io.WithTensors({"raw": tl.dense("raw", default="")}), payloads)
    assert_serves(tl.RawTfRecordTFXIO(path, "raw"), payloads)


def open_table(tmp_path, **columns):
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    return tl.open(tmp_path / "a.parquet")


def test_a_table_is_served_from_the_examples_that_it_is_written_as(tmp_path):
    io = open_table(
        tmp_path,
        flag=[True, False],
        small=pa.array([-1, 2], pa.int8()),
        large=pa.array([2**64 - 1, 2], pa.uint64()),
        half=np.array([0.1, 2], np.float16),
        time=[datetime.datetime(2020, 1, 2), datetime.datetime(1960, 1, 2)],
        text=["é", ""],
        tags=[["a", "b"], None],
        grid=pa.array([[[1, 2]], [[3, 4]]], pa.list_(pa.list_(pa.int32(), 2), 1)),
    )
    encoder = tl.RecordBatchToExamplesEncoder(allow_loss=True)
    assert_serves(io, encoder.encode(next(iter(io.RecordBatches(batch_size=2)))))


@pytest.mark.parametrize(
    ("values", "words"),
    [([0.1], "float64.*FLOAT"), ([[[1], []]], "nested lists"), ([[{"a": 1}]], "structs")],
)
def test_what_an_example_cannot_hold_is_refused_at_the_call(values, words, tmp_path):
    io = open_table(tmp_path, x=values, y=[5])
    with pytest.raises(tl.SchemaError, match=f'column "x.*{words}.*Project'):
        io.DecodeFunction()
    assert_serves(io.Project(["y"]), [example(y=5)])


def test_struct_fields_and_float64_as_float32_are_served(tmp_path):
    io = open_table(
        tmp_path,
        image=[{"bytes": b"\1\2", "tags": ["a"]}, {"bytes": None, "tags": None}, None],
        fares=[[0.1, np.inf], [], [2.0]],
    ).WithTensors(
        {
            "pixels": tl.dense("image.bytes", [2], default=7, decode="uint8"),
            "tags": tl.padded(["image", "tags"], hash_buckets=10),
            "fares": tl.padded("fares", 2, mask="mask", dtype="float32"),
        }
    )
    first = {"image.bytes": b"\1\2", "image.tags": "a", "fares": [0.1, np.inf]}
    assert_serves(io, [example(**first), example(), example(fares=2.0)])


@pytest.mark.parametrize(
    "tensor",
    [tl.dense("v", [3], default=-1, dtype="float32"), tl.sparse("v", shape=[3], dtype="float32")],
    ids=["dense", "sparse"],
)
def test_sparks_vectors_are_served(tensor, tmp_path):
    vectors = [
        {"type": 0, "size": 3, "indices": [2, 0, 2], "values": [0.1, 0.2, 0.3]},
        None,
        {"type": 1, "size": None, "indices": None, "values": [1.0, 2.0, 3.0]},
        {"type": 0, "size": 3, "indices": [], "values": []},
    ]
    io = open_table(tmp_path, v=vectors).WithTensors({"v": tensor})
    encoder = tl.RecordBatchToExamplesEncoder(allow_loss=True)
    assert_serves(io, encoder.encode(next(iter(io.RecordBatches(batch_size=4)))))
    decode = io.DecodeFunction()
    for change in [{"type": 2}, {"size": 4}, {"indices": [0, 1, 3]}, {"indices": [0]}]:
        fields = {f"v.{name}": value for name, value in (vectors[0] | change).items()}
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"in the record at\] \[1\]"):
            decode([b"", example(**fields)])


DTYPES = ["bool", "int8", "int64", "uint64", "float16", "float32", "float64"]


@pytest.mark.parametrize("stored", ["int64", "uint64", "float32", "float64"])
def test_casts_agree_at_the_edges(stored, tmp_path):
    numbers = [0, -1, 127, 128, 2049, 65520, 2**31, 2**53 + 2**29 + 1, 2**63 - 1, -(2**63)]
    if "float" in stored:
        numbers += [-0.0, 0.5, 1e-42, 3e-8, 1 + 2**-11 + 2**-40, 2.0**64, np.inf, np.nan]
        numbers += [65519.99, -1e5, 2.0**128 - 2.0**104, 2.0**128 - 2.0**103, -1e300]
    with np.errstate(over="ignore"):
        payloads = [example(b=item.tobytes()) for item in np.array(numbers).astype(stored)]
    path = write_tfrecord(tmp_path / "a", payloads)
    whole = tl.TFExampleRecord(path, schema=schema_of({"b": "BYTES"}))
    batch = next(iter(whole.RecordBatches(batch_size=100)))
    for dtype in DTYPES:
        io = whole.WithTensors({"b": tl.dense("b", decode=stored, dtype=dtype)})
        adapter, decode = io.TensorAdapter(), io.DecodeFunction()
        for row, payload in enumerate(payloads):
            try:
                expected = adapter.ToBatchTensors(batch.slice(row, 1))
            except tl.DataError:
                with pytest.raises(tf.errors.InvalidArgumentError, match="does not fit"):
                    decode([payload])
            else:
                assert describe(decode([payload])) == describe(expected), (dtype, numbers[row])


def test_serving_refuses_a_number_too_large_for_float16():
    io = tl.TFExampleBeamRecord("memory", schema=schema_of({"i": "INT"}))
    decode = io.WithTensors({"i": tl.dense("i", dtype="float16")}).DecodeFunction()
    assert decode([example(i=65504)])["i"].numpy().tolist() == [[65504]]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"does not fit float16.*\[1\]"):
        decode([example(i=1), example(i=100000)])


def test_csv_is_served_from_examples_but_its_lines_are_not(tmp_path):
    (tmp_path / "a.csv").write_text("i,f\n1,0.1\n,2\n")
    schema = schema_of({"i": "INT", "f": "FLOAT"})
    io = tl.open(tmp_path / "a.csv", schema, raw_record_column_name="line")
    assert_serves(io, [example(i=1, f=0.1), example(f=2.0)])
    with pytest.raises(tl.SchemaError, match="format, but DecodeFunction takes"):
        io.WithTensors({"line": tl.dense("line")}).DecodeFunction()


@pytest.mark.slow
def test_a_saved_model_serves_without_the_library(tmp_path):
    io = tl.TFSequenceExampleBeamRecord("memory", schema=SCHEMA)
    names = ["dense", "sparse", "steps"]
    module = tf.Module()
    module.decode = (
        io.WithTensors({name: TENSORS[name] for name in names}).Project(names).DecodeFunction()
    )
    serve = tf.function(lambda records: module.decode(records)["sparse"].values, autograph=False)
    signature = serve.get_concrete_function(tf.TensorSpec([None], tf.string))
    tf.saved_model.save(module, str(tmp_path), signature)
    good = sequence_example({"i": [1, 2], "f": [0.5, 1.5], "j": [2, 0]}, {"b": [["a"], ["b", "c"]]})
    program = f"""
import sys
import tensorflow as tf
model = tf.saved_model.load({str(tmp_path)!r})
tensors = model.decode([{good!r}])
print(tensors["dense"].numpy(), tf.sparse.to_dense(tensors["sparse"]).numpy())
print(tensors["steps"].to_list(), "tfxio_lite" in sys.modules)
try:
    model.signatures["serving_default"](tf.constant([{example(i=[1, 2], f=1.0, j=3)!r}]))
except tf.errors.InvalidArgumentError as error:
    print("out of range" in error.message)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    expected = "[[1 2]] [[1.5 0.  0.5]]\n[[[b'a'], [b'b', b'c']]] False\nTrue\n"
    assert done.stdout == expected, done.stderr
