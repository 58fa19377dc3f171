"""A source's adapter derives columns for raw rows, and never twice."""

import pickle
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl

from support.optional import beam, beam_testing
from support.shaped import FORMATS, column, write_rows

X = pc.field("x")
TABLE = pa.table({"x": [1, 2], "label": [0, 1], "tags": [["a"], ["b", "c"]]})


def convert(io, rows, *names):
    adapter = pickle.loads(pickle.dumps(io.Project(names).TensorAdapter()))
    return [tensor.ravel().tolist() for tensor in adapter.ToNumpy(rows).values()]


@pytest.fixture
def doubled():
    return tl.open(TABLE).WithColumns({"x": X * 2})


@pytest.mark.parametrize("format", FORMATS)
def test_raw_rows_give_the_values_of_training(tmp_path, format):
    stored = write_rows(tmp_path, format)
    io = stored.Filter(pc.field("id") > 5).WithColumns(
        {
            "before": pc.field("id") + 1,
            "id": pc.field("id") * 2,
            "after": lambda batch: [id + 1 for id in column(batch)],
        }
    )
    raws = [
        {"id": [0, 1]},
        pa.record_batch({"id": pa.array([0, 1], pa.int32())}),
        next(stored.RecordBatches(batch_size=2)),
    ]
    for raw in raws:
        assert convert(io, raw, "before", "id", "after") == [[1, 2], [0, 2], [1, 3]]
    own = next(io.RecordBatches(batch_size=2))
    assert convert(io, own, "before", "id", "after") == [[7, 8], [12, 14], [13, 15]]


def test_the_source_s_own_batches_are_not_derived_again(doubled):
    batch = next(doubled.RecordBatches())
    adapter = tl.TensorAdapter(pickle.loads(pickle.dumps(doubled.TensorAdapterConfig())))
    for own in [
        doubled.ToTable().to_batches()[0],
        pickle.loads(pickle.dumps(batch)),
        batch.filter(pa.array([True, True])),
        tl.concat([batch[:1], batch[1:]]),
        tl.unwrap(batch),
        next(iter(pa.RecordBatchReader.from_stream(doubled.Plain()))),
        next(tl.open(TABLE).WithOrigin().WithColumns({"x": X * 2}).RecordBatches()),
    ]:
        assert adapter.ToNumpy(own)["x"].tolist() == [[2], [4]]
        assert adapter.ToNumpy({"x": 5, "label": 0})["x"].tolist() == [[10]]


def test_only_the_steps_after_a_mark_run(doubled):
    twice = doubled.WithColumns({"x": X * 2, "y": X + 1})
    assert convert(twice, next(doubled.RecordBatches()), "x", "y") == [[4, 8], [5, 9]]
    assert convert(twice, next(twice.Project(["x"]).RecordBatches()), "y") == [[5, 9]]
    with pytest.raises(tl.SchemaError, match='"x" was derived already'):
        convert(doubled, next(twice.RecordBatches()), "x")


def test_a_new_column_that_is_given_is_kept():
    io = tl.open(TABLE).WithColumns({"y": X + 1, "z": pc.field("y") * 10})
    assert convert(io, {"x": 1, "y": 7}, "y", "z") == [[7], [70]]
    assert convert(io, pa.record_batch({"y": [7]}), "y", "z") == [[7], [70]]
    assert convert(io, {"x": 1, "y": None}, "y", "z") == [[2], [20]]


def test_a_replaced_column_is_read_as_it_is_stored():
    io = tl.open(TABLE).WithColumns({"tags": pc.list_value_length(pc.field("tags"))})
    assert convert(io, {"tags": ["a", "b", "c"]}, "tags") == [[3]]


def test_an_input_that_is_missing_or_misfits(doubled):
    io = doubled.WithTensors({"x": tl.dense("x", default=-1)})
    assert convert(io, {}, "x") == convert(io, {"x": []}, "x") == [[-1]]
    with pytest.raises(tl.SchemaError, match=r'no column "x".*Project'):
        convert(io, pa.record_batch({"label": [1]}), "x")
    with pytest.raises(tl.SchemaError, match='"x" holds string'):
        convert(io, pa.record_batch({"x": ["1"]}), "x")
    with pytest.raises(tl.DataError, match='"x"'):
        convert(io, pa.record_batch({"x": [1.5]}), "x")
    narrow = tl.open(pa.table({"x": pa.array([1], pa.int8())})).WithColumns({"y": X + 1})
    with pytest.raises(tl.DataError, match='"x" does not fit'):
        convert(narrow, {"x": 300}, "y")


def test_a_function_needs_only_the_columns_that_it_reads():
    functions = {"label": lambda b: column(b, "label"), "y": lambda b: column(b, "x")}
    io = tl.open(TABLE).WithOrigin().WithColumns(functions)
    assert convert(io, {"x": 3}, "y") == convert(io, pa.record_batch({"x": [3]}), "y") == [[3]]
    assert convert(io, pa.record_batch({"x": [3]})[:0], "y") == [[]]
    with pytest.raises(tl.SchemaError, match='no column "x"'):
        convert(io, pa.record_batch({"label": [1]}), "y")


def test_a_request_has_no_origin():
    io = tl.open(TABLE).WithOrigin()
    with pytest.raises(tl.SchemaError, match=r"WithOrigin.*Project"):
        convert(io, {"x": 1}, "origin_record")
    assert convert(io, next(io.RecordBatches()), "origin_record") == [[0, 1]]


def test_a_mix_derives_what_its_sources_agree_on(doubled):
    alike = tl.mix([tl.open(TABLE)] * 2, [1, 1]).WithColumns({"x": X * 2})
    assert convert(alike, {"x": 4}, "x") == [[8]]
    assert convert(alike, next(alike.RecordBatches()), "x") == [[2, 2, 4, 4]]
    for parts in [doubled, tl.open(TABLE)], [tl.open(TABLE), doubled]:
        unlike = tl.mix(parts, [1, 1]).WithColumns({"y": pc.field("label") + 1})
        assert sorted(*convert(unlike, next(unlike.RecordBatches()), "x")) == [1, 2, 2, 4]
        assert convert(unlike, {"label": 4}, "y") == [[5]]
        for raw in {"x": 4}, TABLE.to_batches()[0]:
            with pytest.raises(tl.SchemaError, match="TensorAdapter of one of the sources"):
                convert(unlike, raw, "x")


@dataclass
class Scale:
    factor: object

    def __call__(self, batch):
        return np.array(column(batch, "x")) * self.factor


def make_line(slope, intercept):
    return lambda batch: [slope * x + intercept for x in column(batch, "x")]


def mix_derived(*functions):
    return tl.mix([tl.open(TABLE).WithColumns({"y": each}) for each in functions], [1, 1])


@pytest.mark.parametrize(
    ("make", "first", "second"),
    [(make_line, (2, 3), (3, 2)), (Scale, [2], [3]), (Scale, np.array([[2]]), np.array([[3]]))],
)
def test_a_mix_tells_functions_apart_by_their_values(make, first, second):
    expected = 11 if make is make_line else 8
    assert convert(mix_derived(make(*first), make(*first)), {"x": 4}, "y") == [[expected]]
    with pytest.raises(tl.SchemaError, match="TensorAdapter of one of the sources"):
        convert(mix_derived(make(*first), make(*second)), {"x": 4}, "y")


def test_stored_rows_have_no_mark(tmp_path, doubled):
    tl.write(doubled, tmp_path / "out", "parquet")
    tl.write(doubled.Filter(X < 0), tmp_path / "none", "parquet")
    for path in tmp_path.glob("*/*.parquet"):
        assert not any(field.metadata for field in pq.read_schema(path))
    pq.write_table(doubled.ToTable(), tmp_path / "own.parquet")
    for stored in tmp_path / "out", tmp_path / "own.parquet", doubled.ToTable():
        assert convert(doubled, next(tl.open(stored).RecordBatches()), "x") == [[4, 8]]


def test_tensorflow_s_tensors_derive_only_what_is_asked_for(doubled):
    pytest.importorskip("tensorflow")
    adapter = doubled.WithOrigin().TensorAdapter()
    assert adapter.ToBatchTensors({"x": 4}, projections=["x"])["x"].numpy().tolist() == [[8]]


def test_beam_s_batches_are_not_derived_again(tmp_path):
    io = write_rows(tmp_path, "parquet", [3]).WithColumns({"id": pc.field("id") * 2})
    adapter = io.TensorAdapter()
    with beam.Pipeline() as pipeline:
        batches = pipeline | io.BeamSource() | beam.Reshuffle()
        found = batches | beam.FlatMap(lambda batch: adapter.ToNumpy(batch)["id"].ravel().tolist())
        beam_testing.assert_that(found, beam_testing.equal_to([0, 2, 4]))
