"""Derived columns, and the columns that say where a row is stored."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import tfxio_lite as tl
from tfxio_lite.testing import check_tfxio

from support.records import example, frame, ids, schema_of, write_tfrecord
from support.shaped import FORMATS, SCHEMA, column, write_rows

COLUMNS = {
    "double": pc.field("id") * 2,
    "is_cash": pc.field("pay") == "cash",
    "pair": lambda batch: np.repeat(column(batch, "double"), 2).reshape(-1, 2),
    "digits": lambda batch: [list(str(number)) for number in column(batch)],
}


@pytest.mark.parametrize("format", FORMATS)
def test_derived_columns_feed_tensors_and_filters(tmp_path, format):
    io = write_rows(tmp_path, format).WithColumns(COLUMNS).Filter(pc.field("double") > 1190)
    (tensors,) = io.NumpyBatches()
    assert list(tensors) == ["id", "fare", "pay", *COLUMNS]
    assert tensors["is_cash"].tolist() == [[0], [1], [0], [0]]
    assert tensors["pair"].tolist() == [[2 * i] * 2 for i in range(596, 600)]
    assert b"".join(tensors["digits"].values) == b"596597598599"


@pytest.mark.parametrize("format", FORMATS)
def test_every_promise_holds(tmp_path, format):
    io = write_rows(tmp_path, format).WithColumns(COLUMNS).WithOrigin()
    check_tfxio(io, frameworks=None if format == "tfrecord" else [])


def test_a_column_is_replaced_after_the_filters_before_it(tmp_path):
    io = write_rows(tmp_path, "parquet").Filter(pc.field("id") > 0).Filter(pc.field("id") < 4)
    io = io.WithColumns({"id": pc.scalar(12) / pc.field("id")}).Filter(pc.field("id") > 5)
    assert ids(io) == [12, 6]
    assert io.ArrowSchema().names == ["id", "fare", "pay"]


def test_a_projection_gains_the_new_tensors_and_runs_only_what_it_needs(tmp_path):
    io = write_rows(tmp_path, "tfrecord").Project(["pay"])
    io = io.WithColumns({"double": pc.field("id") * 2, "bad": pc.scalar(1) / pc.field("id")})
    assert list(io.TensorRepresentations()) == ["pay", "double", "bad"]
    assert list(next(io.Project(["double"]).NumpyBatches())) == ["double"]
    with pytest.raises(tl.DataError, match=r"part-000, record 0: .*divide by zero"):
        next(io.NumpyBatches())


def test_examples_without_a_schema(tmp_path):
    path = write_tfrecord(tmp_path / "f", [example(id=0), example(id=1, x=2)])
    io = tl.open(path).WithColumns({"y": pc.field("x") + 1}).WithOrigin()
    rows = [batch.to_pylist()[0] for batch in io.RecordBatches(batch_size=1)]
    assert [(row["y"], row["origin_record"]) for row in rows] == [(None, [0]), ([3], [1])]


@pytest.mark.parametrize("format", FORMATS)
def test_origins_follow_rows_through_filters_and_shuffles(tmp_path, format):
    io = write_rows(tmp_path, format, [300, 300]).Filter(pc.field("pay") == "é").WithOrigin()
    (tensors,) = io.NumpyBatches(shuffle=True)
    files = np.array([b"part-001" in path for path in tensors["origin_file"].ravel()])
    assert len(files) == 200
    assert (300 * files + tensors["origin_record"].ravel() == tensors["id"].ravel()).all()


@pytest.mark.filterwarnings("ignore:.*skipping it")
def test_origins_count_skipped_records(tmp_path):
    records = [example(id=0), b"\xff\xff", example(id=2), example(id=3)]
    (tmp_path / "f").write_bytes(b"".join(map(frame, records)))
    io = tl.TFExampleRecord(tmp_path, schema=schema_of({"id": "INT"}), on_corrupt="skip")
    io = io.Filter(pc.field("id") != 2).WithOrigin()
    assert (io.NumRows(), column(next(io.RecordBatches()), "origin_record")) == (2, [0, 3])
    assert io.Skipped().num_records == 1


def test_bad_columns_fail_at_the_call(tmp_path):
    io = write_rows(tmp_path, "tfrecord", schema=SCHEMA)
    with pytest.raises(tl.SchemaError, match='unknown column "nope"'):
        io.WithColumns({"x": pc.field("nope")})
    with pytest.raises(ValueError, match="2 values for a batch of 64 rows"):
        io.WithColumns({"x": lambda batch: pa.array([1, 2])})
    with pytest.raises(tl.SchemaError, match="typed array"):
        io.WithColumns({"x": lambda batch: [None] * len(batch)})
    with pytest.raises(tl.SchemaError, match="derived column"):
        io.WithOrigin().DecodeFunction()


def test_later_values_that_misfit_the_first_ones_type_are_an_error(tmp_path):
    halves = {"x": lambda batch: [i if i < 300 else i + 0.5 for i in column(batch)]}
    with pytest.raises(tl.DataError, match='part-003, record 49: column "x"'):
        write_rows(tmp_path, "tfrecord").WithColumns(halves).ToTable()
