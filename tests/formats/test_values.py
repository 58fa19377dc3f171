"""Values that are easy to get wrong, against literals and each format's own library."""

import datetime as dt

import fastavro
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

import tfxio_lite as tl

from support.records import example, parse_schema, schema_of, write_tfrecord

INDEX = "__index_level_0__"


def write_files(folder, *tables, **options):
    for number, table in enumerate(tables):
        pq.write_table(pa.table(table), folder / f"{number}.parquet", **options)
    return folder


def read_csv(folder, text, schema=None):
    (folder / "a.csv").write_text(text)
    return tl.CsvTFXIO(folder / "a.csv", schema=schema and schema_of(schema)).ToTable().to_pydict()


@pytest.mark.parametrize("step", [1, -1])
def test_declared_times_take_the_finest_unit(tmp_path, step):
    tables = [
        {"other": [0]},
        {"t": pa.array([1], pa.timestamp("ms"))},
        {"t": pa.array([1001], pa.timestamp("us", "UTC"))},
    ]
    io = tl.open(write_files(tmp_path, *tables[::step]), schema_of({"t": "INT"}))
    assert io.ToTable()["t"].to_pylist() == [None, [1000], [1001]][::step]


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("schema", [None, schema_of({"t": "INT"})])
def test_dates_and_timestamps_clash(tmp_path, step, schema):
    tables = [{"t": [dt.date(2020, 1, 1)]}, {"t": [dt.datetime(2020, 1, 1, 12)]}]
    with pytest.raises(tl.DataError, match=r"1\.parquet.*0\.parquet"):
        tl.open(write_files(tmp_path, *tables[::step]), schema).ToTable()


@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 1)])
def test_a_tensor_column_keeps_its_shape(tmp_path, axes):
    values = np.arange(24, dtype=np.float32).reshape(4, 2, 3).transpose(axes)
    (tmp_path / "in").mkdir()
    column = pa.FixedShapeTensorArray.from_numpy_ndarray(values)
    io = tl.open(write_files(tmp_path / "in", {"x": column}))
    assert next(io.NumpyBatches(batch_size=4))["x"].tolist() == values.tolist()
    tl.write(io, tmp_path / "out", "parquet")
    written = pq.read_table(tmp_path / "out")["x"].combine_chunks()
    assert written.to_numpy_ndarray().tolist() == values.tolist()


def test_pandas_index_is_a_tensor_only_if_asked_for(tmp_path):
    io = tl.open(write_files(tmp_path, {"x": [1], INDEX: [7]}))
    assert next(io.Project([INDEX]).NumpyBatches())[INDEX].tolist() == [[7]]
    assert set(io.WithTensors({INDEX: tl.dense(INDEX)}).TensorRepresentations()) == {"x", INDEX}
    write_files(tmp_path, {"x": [1], INDEX: [7]}, {"x": [2]}, {"x": [3], INDEX: ["label"]})
    batch = next(tl.open(tmp_path).NumpyBatches(batch_size=3))
    assert {name: tensor.tolist() for name, tensor in batch.items()} == {"x": [[1], [2], [3]]}


def test_an_untyped_feature_takes_its_column_s_type(tmp_path):
    schema = parse_schema('feature {name: "a" type: FLOAT} feature {name: "b"}')
    io = tl.open(write_files(tmp_path, {"a": [1], "b": [2]}, {"a": [3], "b": [0.1]}), schema)
    assert io.ToTable().to_pydict() == {"a": [[1.0], [3.0]], "b": [[2.0], [0.1]]}
    assert next(io.NumpyBatches(batch_size=2))["b"].values.tolist() == [2.0, 0.1]
    with pytest.raises(tl.SchemaError, match='"c" has no type'):
        tl.open(tmp_path, parse_schema('feature {name: "c"}')).ToTable()
    with pytest.raises(tl.SchemaError, match='"b" has no type'):
        tl.open(write_tfrecord(tmp_path / "records", [example(b=1)]), schema).ToTable()


@pytest.mark.parametrize("text", ["", "\n", "# nothing\n", "{}"])
def test_an_empty_schema_file_is_refused(tmp_path, text):
    (tmp_path / "schema.pbtxt").write_text(text)
    with pytest.raises(tl.SchemaError, match=r"schema\.pbtxt has no features"):
        tl.open(write_tfrecord(tmp_path / "a", [example(b=1)]), tmp_path / "schema.pbtxt")


def test_csv_booleans_are_numbers_if_declared_so(tmp_path):
    found = read_csv(tmp_path, "a,b\nTrue,false\nFALSE,2.5\n", {"a": "INT", "b": "FLOAT"})
    assert found == {"a": [[1], [0]], "b": [[0.0], [2.5]]}


def test_hexadecimal_text_does_not_wrap(tmp_path):
    found = read_csv(tmp_path, "a\n-1\n0x7FFFFFFFFFFFFFFF\n", {"a": "INT"})
    assert found == {"a": [[-1], [2**63 - 1]]}
    with pytest.raises(tl.DataError, match=r"record 1: .*does not fit INT"):
        read_csv(tmp_path, "a\n1\n0xFFFFFFFFFFFFFFFF\n", {"a": "INT"})
    write_files(tmp_path, {"a": ["1", "0x8000000000000000"]})
    with pytest.raises(tl.DataError, match=r"record 1: .*does not fit INT"):
        tl.open(tmp_path / "0.parquet", schema_of({"a": "INT"})).ToTable()


@pytest.mark.parametrize(
    "text", ["1,cat\n2,word\n3,dog\n", "1,word\n2,cat\n", "x,cat\ny,Word\n", "1,\n2,word\n3,a\n"]
)
def test_a_cell_that_is_a_feature_s_name_makes_no_header(tmp_path, text):
    with pytest.raises(tl.DataError, match="column_names"):
        read_csv(tmp_path, text, {"id": "BYTES", "word": "BYTES"})


@pytest.mark.parametrize("name", ["array", "map", "record"])
def test_an_avro_record_may_be_named_like_a_kind(tmp_path, name):
    inner = {"type": "record", "name": name, "fields": [{"name": "n", "type": "long"}]}
    fields = [{"name": "a", "type": inner}, {"name": "b", "type": ["null", name]}]
    schema = {"type": "record", "name": "Row", "namespace": "space", "fields": fields}
    with open(tmp_path / "a.avro", "wb") as stream:
        fastavro.writer(stream, schema, [{"a": {"n": 1}, "b": {"n": 2}}])
    assert tl.open(tmp_path).ToTable().to_pylist() == [{"a": [{"n": [1]}], "b": [{"n": [2]}]}]


@pytest.mark.parametrize(
    ("of_file", "of_field"), [("NONE", None), (None, "NONE"), ("NONE", "VERIFY"), (None, None)]
)
def test_a_proto_string_is_checked_as_its_features_say(tmp_path, of_file, of_field):
    def state(value):
        return f"options {{ features {{ utf8_validation: {value} }} }}" if value else ""

    file = text_format.Parse(
        f"""name: "a.proto" package: "p" syntax: "editions" edition: EDITION_2023 {state(of_file)}
        message_type {{ name: "M" field {{
            name: "s" number: 1 type: TYPE_STRING label: LABEL_OPTIONAL {state(of_field)} }} }}""",
        descriptor_pb2.FileDescriptorProto(),
    )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    message = message_factory.GetMessageClass(pool.FindMessageTypeByName("p.M"))
    io = tl.ProtoTFXIO(write_tfrecord(tmp_path / "a", [b"\n\x01\xff"]), message)
    if (of_field or of_file) == "NONE":
        assert io.ToTable()["s"].to_pylist() == [[message.FromString(b"\n\x01\xff").s]]
    else:
        with pytest.raises(tl.DataError, match="not UTF-8"):
            io.ToTable()


def test_comments_above_a_csv_header_are_titles(tmp_path):
    found = read_csv(tmp_path, "# Rainfall\n# Oslo, Norway\na,b,c\n1,2,3\n4,5,6\n")
    assert found == {"a": [[1], [4]], "b": [[2], [5]], "c": [[3], [6]]}
    assert read_csv(tmp_path, "#,b\n1,2\n") == {"#": [[1]], "b": [[2]]}


def test_an_exponent_in_an_int_column_is_explained(tmp_path):
    with pytest.raises(tl.DataError, match=r"record 1: .*an exponent"):
        read_csv(tmp_path, "a\n1\n1e+05\n", {"a": "INT"})
