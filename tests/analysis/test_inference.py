import warnings

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from google.protobuf import descriptor_pb2

import tfxio_lite as tl

from support.optional import tfx_bsl
from support.records import example, parse_schema, rows_of, sequence_example, write_tfrecord

EXPECTED = """
feature { name: "maybe" type: FLOAT presence { min_count: 1 } value_count { min: 1 max: 1 } }
feature { name: "never" type: BYTES presence { min_count: 0 } }
feature { name: "pair" type: INT presence { min_count: 1 min_fraction: 1 }
          shape { dim { size: 2 } } }
feature { name: "tags" type: BYTES presence { min_count: 1 min_fraction: 1 }
          value_count { min: 1 max: 2 } }
feature {
  name: "##SEQUENCE##" type: STRUCT presence { min_count: 1 min_fraction: 1 }
  struct_domain { feature {
    name: "s" type: INT presence { min_count: 1 }
    value_counts { value_count { min: 2 max: 2 } value_count { min: 1 max: 3 } }
  } }
}
tensor_representation_group { key: "" value {
  tensor_representation { key: "maybe" value { varlen_sparse_tensor { column_name: "maybe" } } }
  tensor_representation { key: "never" value { varlen_sparse_tensor { column_name: "never" } } }
  tensor_representation { key: "tags" value { varlen_sparse_tensor { column_name: "tags" } } }
  tensor_representation { key: "pair" value {
    dense_tensor { column_name: "pair" shape { dim { size: 2 } } } } }
  tensor_representation { key: "##SEQUENCE##.s" value {
    ragged_tensor { feature_path { step: "##SEQUENCE##" step: "s" } } } }
} }
"""


def test_types_presence_counts_shapes_and_sequences(tmp_path):
    records = [
        sequence_example({"pair": [1, 2], "tags": "a", "never": None}, {"s": [1, [1, 2, 3]]}),
        sequence_example({"pair": [3, 4], "tags": ["a", "b"], "maybe": 0.5}, {}),
    ]
    path = write_tfrecord(tmp_path / "data", records)
    assert tl.open(path, raw_record_column_name="raw").InferSchema() == parse_schema(EXPECTED)
    io = tl.TFSequenceExampleRecord(path, schema="infer")
    assert io.schema == parse_schema(EXPECTED)
    (tensors,) = io.TFDataset(batch_size=2)
    assert tensors["pair"].numpy().tolist() == [[1, 2], [3, 4]]
    assert tensors["##SEQUENCE##.s"].to_list() == [[[1], [1, 2, 3]], []]
    theirs = tfx_bsl.TFSequenceExampleRecord(path, ["test"], schema=io.schema)
    assert theirs.TensorAdapter().TypeSpecs() == io.TensorAdapter().TypeSpecs()


def test_max_rows_reads_no_further(tmp_path):
    path = write_tfrecord(tmp_path / "data", [example(x=1), example(x=2), b"\xff"])
    assert tl.open(path).InferSchema(max_rows=2).feature[0].shape.dim[0].size == 1


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([0.25, 2.0**40, float("inf")], "float32"),
        ([1.0, 20000001.0], "int64"),
        ([0.5, 20000001.0], "float64"),
        ([1700000000.5], "float64"),
        ([1e300], "float64"),
        ([1e-60], "float64"),
        (pa.array([2**63], pa.uint64()), "uint64"),
    ],
)
def test_an_inferred_type_holds_the_numbers(tmp_path, values, dtype):
    table = pa.table({"x": values})
    pq.write_table(table, tmp_path / "t")
    io = tl.open(tmp_path, "infer")
    (tensors,) = io.NumpyBatches()
    assert (tensors["x"].dtype, tensors["x"].ravel().tolist()) == (dtype, table["x"].to_pylist())
    assert not io.Validate().anomaly_info


def test_fractions_are_rounded_to_float32():
    (tensors,) = tl.open(pa.table({"x": [0.1, None]}), "infer").NumpyBatches()
    assert tensors["x"].values.tolist() == [0.10000000149011612]


def test_csv_keeps_a_large_number_or_refuses_it(tmp_path):
    (tmp_path / "ids.csv").write_text("x\n20000001.0\n2\n")
    assert rows_of(tl.open(tmp_path / "ids.csv", "infer")) == [{"x": [20000001]}, {"x": [2]}]
    (tmp_path / "times.csv").write_text("x\n1700000000.5\n")
    with pytest.raises(tl.SchemaError, match=r'"x" has no type.*without a schema'):
        rows_of(tl.open(tmp_path / "times.csv", "infer"))


def test_a_null_item_is_an_error_and_not_a_lost_tensor():
    io = tl.open(pa.table({"holes": [[1], [1, None]], "grid": [[[1], [2]]] * 2}), "infer")
    with pytest.raises(tl.DataError, match=r'record 1.*"holes" has a null item.*Project'):
        list(io.NumpyBatches())
    (tensors,) = io.Project(["grid"]).NumpyBatches()
    assert tensors["grid"].tolist() == [[[1], [2]]] * 2


def test_csv_and_protos_infer(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n1,x\n2,\n")
    io = tl.CsvTFXIO(tmp_path / "t.csv", schema="infer", raw_record_column_name="raw")
    assert rows_of(io)[1] == {"a": [2], "b": None, "raw": [b"2,"]}
    message = descriptor_pb2.EnumDescriptorProto(name="e", value=[{"number": 3}])
    path = write_tfrecord(tmp_path / "p", [message.SerializeToString()])
    (tensors,) = tl.ProtoTFXIO(path, type(message), "infer").NumpyBatches()
    assert (tensors["name"].tolist(), tensors["value.number"].to_list()) == ([[b"e"]], [[[3]]])


def test_records_without_files_cannot_infer():
    with pytest.raises(tl.SchemaError, match="needs files"):
        tl.TFExampleBeamRecord("memory", schema="infer")


def test_every_real_file_that_reads_gives_tensors_and_statistics(data_dir):
    patterns = "**/*.parquet", "**/*.avro", "tfx_taxi/external/*/*", "sequence_example/**/*.gz"
    checked, refused = 0, []
    for path in sorted({path for pattern in patterns for path in data_dir.glob(pattern)}):
        if path.name.startswith("large_string_map"):  # 2 GB once it is read
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                rows = tl.open(path).Statistics().num_rows
            except tl.DataError:
                with pytest.raises(tl.DataError):
                    list(tl.open(path).RecordBatches())
                continue
            try:
                batches = list(tl.open(path, "infer").NumpyBatches(batch_size=rows + 1))
            except tl.DataError as error:
                assert "has a null item" in str(error), path
                refused.append(path.stem)
                continue
        assert len(batches) == bool(rows), path
        checked += 1
    assert checked > 60
    assert set(refused) <= {"list_columns"}  # whose second row is [None, 1]
