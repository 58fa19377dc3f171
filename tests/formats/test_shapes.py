"""Shapes that other libraries keep in metadata give dense tensors."""

import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

import tfxio_lite as tl

VALUES = np.arange(12, dtype=np.float32).reshape(2, 2, 3)
ARRAY_2D = "datasets.features.features.Array2DExtensionType"


def with_extension(rows, name, serialized):
    column = pa.array(rows)
    metadata = {"ARROW:extension:name": name, "ARROW:extension:metadata": serialized}
    return pa.table([column], pa.schema([pa.field("x", column.type, metadata=metadata)]))


def with_feature(rows, feature):
    info = json.dumps({"info": {"features": {"x": feature}}})
    return pa.table({"x": rows}, metadata={"huggingface": info})


def read_tensor(source):
    return next(tl.open(source).NumpyBatches(batch_size=2))["x"]


@pytest.mark.parametrize(
    "table",
    [
        with_feature(VALUES.tolist(), {"_type": "Array2D", "shape": [2, 3], "dtype": "float64"}),
        with_feature(VALUES.tolist(), {"length": 2, "feature": {"length": 3}}),
        with_extension(VALUES.tolist(), ARRAY_2D, '[[2, 3], "float64"]'),
        with_extension(VALUES.reshape(2, 6).tolist(), "ray.data.arrow_tensor", "[2, 3]"),
        with_extension(
            VALUES.reshape(2, 6).tolist(), "ray.data.arrow_tensor", pickle.dumps((2, 3))
        ),
    ],
)
def test_a_stated_shape_gives_a_dense_tensor(tmp_path, table):
    (tmp_path / "in/day=1").mkdir(parents=True)
    pq.write_table(table, tmp_path / "in/day=1/a.parquet")
    feather.write_feather(table, tmp_path / "a.arrow")
    tl.write(tl.open(tmp_path / "in"), tmp_path / "out", "parquet")
    for source in table, tmp_path / "in", tmp_path / "a.arrow", tmp_path / "out":
        assert read_tensor(source).tolist() == VALUES.tolist()


def test_hugging_face_s_arrays_are_dense_unless_a_size_is_open(tmp_path):
    datasets = pytest.importorskip("datasets")
    features = {
        "x": datasets.Array2D((2, 3), "float32"),
        "open": datasets.Array2D((None, 3), "float32"),
    }
    rows = datasets.Dataset.from_dict({"x": VALUES, "open": VALUES}, datasets.Features(features))
    rows.to_parquet(tmp_path / "a.parquet")
    for source in tmp_path / "a.parquet", rows.data.table:
        batch = next(tl.open(source).NumpyBatches(batch_size=2))
        assert batch["x"].tolist() == VALUES.tolist()
        assert batch["open"].flat_values.tolist() == list(range(12))


def test_a_row_of_another_shape_is_refused():
    with pytest.raises(tl.DataError, match="record 1"):
        read_tensor(with_feature([[1, 2], [3]], {"length": 2}))


@pytest.mark.parametrize("serialized", ["", "{}", "[-1]", b"\x80\x04", pickle.dumps((print, 2))])
def test_metadata_that_is_no_shape_leaves_lists(serialized):
    table = with_extension([[1, 2], [3]], "ray.data.arrow_tensor", serialized)
    assert read_tensor(table).flat_values.tolist() == [1, 2, 3]


def open_vectors(tmp_path, size, rows):
    column = {"name": "x", "metadata": {"ml_attr": {"num_attrs": size}}}
    stated = {"org.apache.spark.sql.parquet.row.metadata": json.dumps({"fields": [column]})}
    pq.write_table(pa.table({"x": rows}, metadata=stated), tmp_path / "a.parquet")
    return tl.open(tmp_path / "a.parquet")


def test_spark_s_vectors_of_a_stated_size_are_dense(tmp_path):
    rows = [
        {"type": 1, "size": None, "indices": None, "values": [1.0, 2.0, 3.0]},
        {"type": 0, "size": 3, "indices": [1], "values": [5.0]},
    ]
    io = open_vectors(tmp_path, 3, rows)
    tl.write(io, tmp_path / "out", "parquet")
    for source in io, tl.open(tmp_path / "out"):
        (batch,) = source.NumpyBatches()
        assert {name: x.tolist() for name, x in batch.items()} == {"x": [[1, 2, 3], [0, 5, 0]]}


def test_spark_s_long_vectors_are_sparse(tmp_path):
    io = open_vectors(
        tmp_path, 2**18, [{"type": 0, "size": 2**18, "indices": [9], "values": [5.0]}]
    )
    tensor = next(io.NumpyBatches())["x"]
    assert (tensor.indices.tolist(), list(tensor.dense_shape)) == ([[0, 9]], [1, 2**18])
