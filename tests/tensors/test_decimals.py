"""Decimals of any length give numbers as tensors, and keep every digit elsewhere."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tensorflow_metadata.proto.v0 import schema_pb2

import tfxio_lite as tl

NUMERIC = pa.decimal128(38, 9)
PRICES = [Decimal("12.5"), Decimal(0), Decimal("-12345678901234567890.123456789")]
FLOATS = [12.5, 0.0, -1.2345678901234567e19]


@pytest.fixture
def table():
    return pa.table(
        {
            "price": pa.array(PRICES, NUMERIC),
            "big": pa.array(PRICES, pa.decimal256(76, 38)),
            "id": pa.array([2**53 + 1, 0, -1], pa.decimal128(38, 0)),
            "order": pa.array(
                [{"note": "a", "prices": PRICES}, None, None],
                pa.struct({"note": pa.string(), "prices": pa.large_list(NUMERIC)}),
            ),
        }
    )


@pytest.fixture
def io(tmp_path, table):
    pq.write_table(table, tmp_path / "a.parquet")
    return tl.open(tmp_path / "a.parquet")


def test_long_decimals_give_numbers(io):
    adapted = io.TensorAdapter().ToBatchTensors(next(io.RecordBatches()), False)
    for batch in next(io.NumpyBatches()), adapted:
        assert batch["price"].ravel().tolist() == batch["big"].ravel().tolist() == FLOATS
        assert batch["id"].ravel().tolist() == [2**53 + 1, 0, -1]
        assert batch["order.prices"].flat_values.tolist() == FLOATS
        assert batch["order.note"].flat_values.tolist() == [b"a"]


def test_plain_and_write_keep_every_digit(tmp_path, io, table):
    tl.write(io, tmp_path / "out", "parquet")
    assert pa.table(io.Plain()).equals(table)
    assert pq.read_table(tmp_path / "out").to_pydict() == table.to_pydict()


def test_one_column_gives_numbers_and_hashes():
    hashed = {"hash": tl.dense("x", hash_buckets=1000, default="")}
    tensors = {"x": tl.dense("x", default=7), "small": tl.dense("x", dtype="float32", default=7)}
    io = tl.open(pa.table({"x": pa.array([12, None], pa.decimal128(38, 0))}))
    batch = next(io.WithTensors(tensors | hashed).NumpyBatches())
    of_text = next(tl.open(pa.table({"x": ["12", None]})).WithTensors(hashed).NumpyBatches())
    assert batch["x"].tolist() == batch["small"].tolist() == [[12], [7]]
    assert (batch["x"].dtype, batch["small"].dtype) == (np.int64, np.float32)
    assert batch["hash"].tolist() == of_text["hash"].tolist()


def test_a_whole_decimal_past_int64_needs_a_float_dtype():
    io = tl.open(pa.table({"x": pa.array([1, 2, Decimal(10**30)], pa.decimal128(38, 0))}))
    with pytest.raises(tl.DataError, match=r'record 2: .*dtype="float64"'):
        list(io.NumpyBatches(batch_size=1))
    floats = io.WithTensors({"x": tl.dense("x", dtype="float64")})
    assert next(floats.NumpyBatches())["x"].tolist() == [[1.0], [2.0], [1e30]]


def test_an_inferred_schema_keeps_them_numbers():
    table = pa.table({"price": pa.array(PRICES[:2], NUMERIC)})
    schema = tl.open(table).InferSchema()
    assert schema.feature[0].type == schema_pb2.FLOAT
    assert not tl.open(table).Validate(schema).anomaly_info
    assert next(tl.open(table, "infer").NumpyBatches())["price"].ravel().tolist() == [12.5, 0.0]
