import gzip
import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

import tfxio_lite as tl

from support.records import (
    SEQUENCE,
    example,
    parse_schema,
    schema_of,
    sequence_example,
    unframe,
    write_tfrecord,
)

DTYPES = {schema_pb2.INT: tf.int64, schema_pb2.FLOAT: tf.float32, schema_pb2.BYTES: tf.string}
PRESENT = "presence { min_fraction: 1 }"
VARLEN = tf.SparseTensorSpec([None, None], tf.int64)
RAGGED = tf.RaggedTensorSpec([None, None], tf.int64, 1, tf.int64)
SPARSE_FEATURE = """
    feature { name: "i" type: INT int_domain { max: 9 } }
    feature { name: "j" type: INT int_domain { max: 4 } }
    feature { name: "v" type: FLOAT }
    sparse_feature {
      name: "grid" index_feature { name: "i" } index_feature { name: "j" }
      value_feature { name: "v" }
    }
"""


def x(rest=""):
    return f'feature {{ name: "x" type: INT {rest} }}'


def source(text):
    return tl.TFSequenceExampleRecord("never-read", schema=parse_schema(text))


def with_group(schema, tensors):
    for name, tensor in tensors.items():
        schema.tensor_representation_group[""].tensor_representation[name].CopyFrom(tensor)
    return schema


@pytest.mark.parametrize(
    "tensor, text",
    [
        (tl.dense("x"), 'dense_tensor { column_name: "x" shape { dim { size: 1 } } }'),
        *[
            (
                tl.dense("x", [], default),
                f'dense_tensor {{ column_name: "x" shape {{}} default_value {{ {value} }} }}',
            )
            for default, value in [
                (0, "int_value: 0"),
                (np.int32(-1), "int_value: -1"),
                (2**63, "uint_value: 9223372036854775808"),
                (0.0, "float_value: 0"),
                ("", 'bytes_value: ""'),
                (b"a", 'bytes_value: "a"'),
            ]
        ],
        (tl.sparse("x"), 'varlen_sparse_tensor { column_name: "x" }'),
        (
            tl.sparse("x", "at", [7], already_sorted=True),
            'sparse_tensor { value_column_name: "x" index_column_names: "at" '
            "dense_shape { dim { size: 7 } } already_sorted: true }",
        ),
        (tl.ragged("a.b"), 'ragged_tensor { feature_path { step: "a.b" } }'),
        (
            tl.ragged(["s", "x"], ["n", 2], row_splits_dtype=np.int32),
            'ragged_tensor { feature_path { step: ["s", "x"] } partition { row_length: "n" } '
            "partition { uniform_row_length: 2 } row_partition_dtype: INT32 }",
        ),
    ],
)
def test_builders_give_tfmd_messages(tensor, text):
    assert tensor == text_format.Parse(text, schema_pb2.TensorRepresentation())


def test_builders_refuse_inconsistent_arguments():
    with pytest.raises(tl.SchemaError, match="one size"):
        tl.sparse("x", ["i", "j"], [3])
    with pytest.raises(tl.SchemaError, match="row_splits_dtype"):
        tl.ragged("x", row_splits_dtype="int8")


@pytest.mark.parametrize(
    "text, specs",
    [
        (x(f"{PRESENT} shape {{}}"), {"x": tf.TensorSpec([None], tf.int64)}),
        (
            x(f"{PRESENT} shape {{ dim {{ size: 2 }} dim {{ size: 3 }} }}"),
            {"x": tf.TensorSpec([None, 2, 3], tf.int64)},
        ),
        (x(f"{PRESENT} value_count {{ min: 1 max: 1 }}"), {"x": VARLEN}),
        (x() + "represent_variable_length_as_ragged: true", {"x": RAGGED}),
        (
            SPARSE_FEATURE + x(),
            {"grid": tf.SparseTensorSpec([None, 10, 5], tf.float32), "x": VARLEN},
        ),
        (
            f'feature {{ name: "{SEQUENCE}" type: STRUCT struct_domain {{ {x()} }} }}',
            {"##SEQUENCE##.x": tf.RaggedTensorSpec([None] * 3, tf.int64, 2, tf.int64)},
        ),
        (x("deprecated: true"), {}),
        *[
            (x(f"lifecycle_stage: {stage}"), {"x": VARLEN} if live else {})
            for stage in schema_pb2.LifecycleStage.keys()  # noqa: SIM118
            for live in [stage in ("UNKNOWN_STAGE", "BETA", "PRODUCTION")]
        ],
    ],
)
def test_a_schema_implies_its_tensors(text, specs):
    assert source(text).TensorAdapter().TypeSpecs() == specs


def test_a_shape_without_full_presence_needs_a_default():
    io = source(x("shape { dim { size: 2 } } presence { min_fraction: 0.9 }"))
    with pytest.raises(tl.SchemaError, match=r'dense\("x", \[2\], default='):
        io.TensorRepresentations()
    repaired = io.WithTensors({"x": tl.dense("x", [2], default=0)})
    assert repaired.TensorAdapter().TypeSpecs() == {"x": tf.TensorSpec([None, 2], tf.int64)}


def test_a_group_leaves_unused_columns_to_inference():
    stated = {"a": tl.ragged("x", ["n"]), "b": tl.sparse("x")}
    schema = with_group(schema_of({"x": "INT", "n": "INT", "rest": "INT"}), stated)
    io = tl.TFExampleRecord("never-read", schema=schema)
    assert io.TensorRepresentations() == {**stated, "rest": tl.sparse("rest")}


def test_with_tensors_replaces_inferred_ones_in_a_copy():
    io = source(x())
    assert io.WithTensors({"y": tl.ragged("x")}).TensorAdapter().TypeSpecs() == {"y": RAGGED}
    assert io.TensorAdapter().TypeSpecs() == {"x": VARLEN}
    with pytest.raises(TypeError, match="dense, sparse or ragged"):
        io.WithTensors({"x": tf.io.VarLenFeature(tf.int64)})


def test_projections_remember_the_first_specs():
    io = source(SPARSE_FEATURE + x())
    twice = io.Project(["x", "grid"]).Project(["x"])
    assert twice.ArrowSchema().names == ["x"]
    assert twice.TensorAdapter().TypeSpecs() == {"x": VARLEN}
    assert set(twice.TensorAdapter().OriginalTypeSpecs()) == {"x", "grid"}
    assert io.Project(["grid"]).ArrowSchema().names == ["i", "j", "v"]
    with pytest.raises(tl.SchemaError, match='unknown tensor "grid"'):
        twice.Project(["grid"])


def test_the_raw_record_column_gives_no_tensor():
    io = tl.TFExampleRecord("never-read", schema=parse_schema(x()), raw_record_column_name="raw")
    assert list(io.TensorRepresentations()) == ["x"]


def test_a_table_implies_its_tensors(tmp_path):
    columns = {
        "scalar": [1, 2],
        "fixed": pa.array([[1, 2], [3, 4]], pa.list_(pa.int64(), 2)),
        "list": [[1], [2, 3]],
        "record": [{"x": 5}, None],
    }
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    (tensors,) = tl.open(tmp_path / "t.parquet").NumpyBatches(batch_size=2)
    assert set(tensors) == {"scalar", "fixed", "list", "record.x"}
    assert tensors["scalar"].tolist() == [[1], [2]]
    assert tensors["fixed"].tolist() == [[1, 2], [3, 4]]
    assert tensors["list"].to_list() == [[1], [2, 3]]
    assert tensors["record.x"].to_list() == [[[5]], []]


def assert_equal(actual, expected):
    assert actual.keys() == expected.keys()
    for name, tensor in expected.items():
        assert type(actual[name]) is type(tensor), name
        ours, theirs = (tf.nest.flatten(t, expand_composites=True) for t in (actual[name], tensor))
        for mine, other in zip(ours, theirs, strict=True):
            np.testing.assert_array_equal(mine.numpy(), other.numpy(), name, strict=True)


def assert_parses_like(io, records, parse, size):
    """Both the adapter and TFDataset give what TensorFlow's parser gives."""
    adapter = io.TensorAdapter()
    outputs = io.RecordBatches(batch_size=size), io.TFDataset(batch_size=size)
    for start, batch, tensors in zip(range(0, len(records), size), *outputs, strict=True):
        expected = parse(records[start : start + size])
        assert_equal(adapter.ToBatchTensors(batch), expected)
        assert_equal(tensors, expected)


def sequence_parser(context, lists):
    def parse(records):
        first, second, _ = tf.io.parse_sequence_example(records, context, lists)
        return first | second

    return parse


def random_row(rng):
    count = rng.randrange(4)
    row = {"id": [rng.randrange(-(2**63), 2**63)], "pair": [rng.random(), rng.random()]}
    if rng.random() < 0.7:
        row["label"] = [rng.randbytes(rng.randrange(4))]
    if count:
        row["i"] = rng.sample(range(10), count)
        row["j"] = [rng.randrange(5) for _ in range(count)]
        row["v"] = [rng.random() for _ in range(count)]
        row["words"] = [rng.randbytes(2) for _ in range(2 * sum(row["j"]))] or None
    return {name: values for name, values in row.items() if values}


def test_generated_examples_equal_parse_example(tmp_path):
    rng = random.Random(0)
    records = [example(**random_row(rng)) for _ in range(60)]
    types = {"id": "INT", "pair": "FLOAT", "label": "BYTES", "words": "BYTES"}
    schema = schema_of({**types, "i": "INT", "j": "INT", "v": "FLOAT"})
    lengths, uniform = tf.io.RaggedFeature.RowLengths, tf.io.RaggedFeature.UniformRowLength
    pairs = {
        "id": (tl.dense("id", []), tf.io.FixedLenFeature([], tf.int64)),
        "pair": (tl.dense("pair", [2, 1]), tf.io.FixedLenFeature([2, 1], tf.float32)),
        "label": (tl.dense("label", default="?"), tf.io.FixedLenFeature([1], tf.string, ["?"])),
        "words": (tl.sparse("words"), tf.io.VarLenFeature(tf.string)),
        "grid": (
            tl.sparse("v", ["i", "j"], [10, 5]),
            tf.io.SparseFeature(["i", "j"], "v", tf.float32, [10, 5]),
        ),
        "lines": (
            tl.ragged("words", ["j", 2], row_splits_dtype="int32"),
            tf.io.RaggedFeature(tf.string, "words", [lengths("j"), uniform(2)]),
        ),
    }
    with_group(schema, {name: ours for name, (ours, _) in pairs.items()})
    io = tl.open(write_tfrecord(tmp_path / "data", records), schema)

    def parse(records):
        return {n: tf.io.parse_example(records, {n: spec})[n] for n, (_, spec) in pairs.items()}

    assert_parses_like(io, records, parse, 25)
    expected = parse(records)
    for name in pairs:
        projected = io.Project([name])
        (batch,) = projected.RecordBatches(batch_size=60)
        assert_equal(projected.TensorAdapter().ToBatchTensors(batch), {name: expected[name]})


def test_generated_sequences_equal_parse_sequence_example(tmp_path):
    rng, records = random.Random(1), []
    for row in range(40):
        lengths = [rng.choices(range(3), k=rng.randrange(3)) for _ in range(rng.randrange(4))]
        steps = [[rng.randrange(2**50) for _ in range(sum(step))] for step in lengths]
        lists = {"x": steps, "n": lengths} if steps or row % 2 else {}
        records.append(sequence_example({"id": row}, lists))
    io = tl.open(
        write_tfrecord(tmp_path / "data", records),
        schema_of({"id": "INT"}, {"x": "INT", "n": "INT"}),
    ).WithTensors({"x": tl.ragged([SEQUENCE, "x"]), "cut": tl.ragged([SEQUENCE, "x"], ["n"])})
    lists = {
        name: tf.io.RaggedFeature(tf.int64, "x", partitions, tf.int64)
        for name, partitions in {"x": [], "cut": [tf.io.RaggedFeature.RowLengths("n")]}.items()
    }
    parse = sequence_parser({"id": tf.io.VarLenFeature(tf.int64)}, lists)
    assert_parses_like(io, records, parse, 16)
    projected = io.Project(["x"]).ArrowSchema()
    assert [(column.name, child.name) for column in projected for child in column.type] == [
        (SEQUENCE, "x")
    ]


def test_a_bad_row_is_named_by_file_and_record(tmp_path):
    path = write_tfrecord(tmp_path / "data", [example(x=1)] * 3 + [example()])
    io = tl.open(path, parse_schema(x(f"{PRESENT} shape {{}}")))
    with pytest.raises(tl.DataError, match="missing") as caught:
        list(io.NumpyBatches(batch_size=2))
    assert (caught.value.file, caught.value.record, caught.value.feature) == (path, 3, "x")


def test_defaults_are_limited(tmp_path):
    path = write_tfrecord(tmp_path / "data", [example()])
    io = tl.open(path, parse_schema(x()), limits=tl.Limits(max_fill_bytes=64))
    with pytest.raises(tl.DataError, match="max_fill_bytes"):
        list(io.WithTensors({"x": tl.dense("x", [9], default=0)}).NumpyBatches(batch_size=1))


def records_in(path: Path):
    data = path.read_bytes()
    return unframe(gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data)


@pytest.mark.parametrize(
    "files, schema",
    [
        ("tfx_taxi/csv_example_gen/Split-eval/*", "tfx_taxi/schema_gen"),
        ("tfx_taxi/csv_example_gen/Split-train/*", "tfx_taxi/user_provided_schema"),
        (
            "tfx_taxi/transform/transformed_examples/Split-eval/*",
            "tfx_taxi/transform/transform_graph/transformed_metadata",
        ),
        ("tfx_penguin/data/*/*", "tfx_penguin/schema"),
    ],
)
def test_real_examples_equal_parse_example(data_dir, files, schema):
    paths, schema = sorted(data_dir.glob(files))[:2], data_dir / schema / "schema.pbtxt"
    spec = {
        feature.name: tf.io.FixedLenFeature(
            [d.size for d in feature.shape.dim], DTYPES[feature.type]
        )
        if feature.HasField("shape")
        else tf.io.VarLenFeature(DTYPES[feature.type])
        for feature in text_format.Parse(
            schema.read_text(), schema_pb2.Schema(), allow_unknown_field=True
        ).feature
    }
    records = [record for path in paths for record in records_in(path)]
    assert_parses_like(tl.open(paths, schema), records, lambda r: tf.io.parse_example(r, spec), 500)


def test_real_sequences_equal_parse_sequence_example(data_dir):
    folder = data_dir / "sequence_example/tfx"
    path = folder / "tfrecord_sequence/Split-eval/data_tfrecord_eval.gz"
    parse = sequence_parser(
        {"f": tf.io.VarLenFeature(tf.float32), "i": tf.io.VarLenFeature(tf.int64)},
        {"seq_s": tf.io.RaggedFeature(tf.string, "s", row_splits_dtype=tf.int64)},
    )
    assert_parses_like(tl.open(path, folder / "schema_gen_sequence"), records_in(path), parse, 1000)
