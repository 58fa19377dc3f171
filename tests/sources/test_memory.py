"""`open` of a table in memory."""

import pickle

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tensorflow_metadata.proto.v0 import schema_pb2

import tfxio_lite
from tfxio_lite.encoding.layouts import expand_batch
from tfxio_lite.sources.access import get_file_source
from tfxio_lite.testing import check_tfxio

from support.optional import beam, beam_testing

ROWS = {"id": [1, 2, 3], "city": ["a", None, "longer than a view holds"]}
TABLE = pa.table(ROWS)
LARGE = pa.table({"id": np.arange(50_000)})
TEXT = pa.array(["x", "y", None, "longer than a view holds"], pa.string_view())
MASK = pa.array([False, False, True, False])
LAYOUTS = {
    "view": TEXT,
    "dictionary": pa.DictionaryArray.from_arrays(pa.array([3, None, 2, 0], pa.uint8()), TEXT),
    "list": pa.ListArray.from_arrays([0, 1, 2, 2, 4], TEXT, mask=MASK),
    "fixed": pa.FixedSizeListArray.from_arrays(TEXT, 1, mask=MASK),
    "list view": pa.ListViewArray.from_arrays([2, 0, 0, 1], [2, 3, 0, 1], TEXT),
    "struct": pa.StructArray.from_arrays([TEXT], ["text"], mask=MASK),
    "runs": pa.RunEndEncodedArray.from_arrays([3, 4], [7, None]),
}


def read_rows(io):
    return tfxio_lite.unwrap(io.ToTable()).to_pydict()


def read_ids(io, **options):
    return [id_ for batch in io.NumpyBatches(**options) for id_ in batch["id"].ravel().tolist()]


def fingerprint(table):
    return get_file_source(tfxio_lite.open(table)).fingerprint


@pytest.mark.parametrize(
    "make",
    [
        lambda: TABLE,
        lambda: TABLE.to_batches()[0],
        TABLE.to_reader,
        lambda: pd.DataFrame(ROWS).astype({"city": "category"}),
        lambda: pl.DataFrame(ROWS),
        lambda: pl.DataFrame(ROWS).cast({"city": pl.Categorical}),
        lambda: duckdb.connect().from_arrow(TABLE),
    ],
)
def test_each_kind_of_table_can_be_read_again(make):
    io = tfxio_lite.open(make())
    assert read_rows(io) == read_rows(io) == read_rows(pickle.loads(pickle.dumps(io))) == ROWS


@pytest.mark.parametrize("schema", [None, "infer"])
def test_the_contract_holds(schema):
    check_tfxio(tfxio_lite.open(pl.DataFrame(ROWS).fill_null("b"), schema))


@pytest.mark.parametrize("name", LAYOUTS)
def test_shared_layouts_keep_their_values_and_can_be_taken(name):
    batch = pa.record_batch({"x": LAYOUTS[name]}).slice(1)
    expected = batch.to_pylist()
    assert expand_batch(batch).take([2, 1, 0]).to_pylist() == expected[::-1]
    io = pickle.loads(pickle.dumps(tfxio_lite.open(batch)))
    assert io.ToTable() == tfxio_lite.open(pa.Table.from_pylist(expected)).ToTable()


def test_shards_shuffles_and_resuming_ignore_the_chunks():
    io = tfxio_lite.open(LARGE)
    options = {"batch_size": 1000, "shuffle": True, "shuffle_seed": 3, "num_shards": 2}
    first, second = (read_ids(io, shard_index=index, **options) for index in range(2))
    assert sorted(first + second) == list(range(50_000))
    assert first != sorted(first)
    chunked = tfxio_lite.open(pa.Table.from_batches(LARGE.to_batches(777)))
    assert read_ids(chunked, shard_index=0, start_batch=7, **options) == first[7000:]


def test_the_rows_are_not_copied():
    before = pa.total_allocated_bytes()
    io = tfxio_lite.open(LARGE)
    assert pa.total_allocated_bytes() - before < LARGE.nbytes / 10
    assert io.NumRows() == 50_000


def test_pickles_hold_only_the_rows_and_only_once():
    io = tfxio_lite.open(LARGE)
    assert len(pickle.dumps(io)) < 1.1 * LARGE.nbytes
    assert len(pickle.dumps(get_file_source(io).catalog.index.list_fragments(0))) < 2000
    frame = pl.DataFrame({"id": range(50_000), "text": [f"{n:030}" for n in range(50_000)]})
    assert len(pickle.dumps(tfxio_lite.open(pa.table(frame).slice(9, 10)))) < 10_000


def test_the_fingerprint_follows_the_values():
    changed = np.arange(50_000)
    changed[23_456] = 0
    assert fingerprint(pa.table({"id": changed})).files != fingerprint(LARGE).files
    assert fingerprint(LARGE.rename_columns(["other"])) != fingerprint(LARGE)
    assert fingerprint(pa.Table.from_batches(LARGE.to_batches(777))) == fingerprint(LARGE)
    one, other = (pa.array(np.array([1, n]), mask=np.array([False, True])) for n in (2, 3))
    assert fingerprint(pa.table({"x": one})) == fingerprint(pa.table({"x": other}))
    copy = pickle.loads(pickle.dumps(tfxio_lite.open(LARGE)))
    assert get_file_source(copy).fingerprint == fingerprint(LARGE)


def test_the_index_of_pandas_is_no_tensor():
    frame = pd.DataFrame({"id": [1, 2, 3]})
    assert tfxio_lite.open(frame).ArrowSchema().names == ["id"]
    io = tfxio_lite.open(frame.iloc[[2, 0, 1]])
    assert io.ArrowSchema().names == ["id", "__index_level_0__"]
    assert list(io.TensorRepresentations()) == ["id"]


def test_an_empty_table_keeps_its_columns():
    io = tfxio_lite.open(TABLE.schema.empty_table())
    assert io.ArrowSchema().names == ["id", "city"]
    assert list(io.RecordBatches()) == []
    assert pickle.loads(pickle.dumps(io)).NumRows() == 0


def test_it_is_written(tmp_path):
    written = tfxio_lite.write(tfxio_lite.open(pl.DataFrame(ROWS)), tmp_path / "out", "parquet")
    assert pq.read_table(list(written.files)).to_pydict() == ROWS


def test_beam_reads_it():
    pytest.importorskip("apache_beam")
    source = tfxio_lite.open(LARGE).BeamSource()
    with beam.Pipeline("FnApiRunner") as pipeline:
        sums = pipeline | source | beam.Map(lambda batch: sum(batch["id"].flatten().to_pylist()))
        total = sums | beam.CombineGlobally(sum)
        beam_testing.assert_that(total, beam_testing.equal_to([sum(range(50_000))]))


def test_the_repr_says_where_the_rows_are():
    lines = repr(tfxio_lite.open(TABLE)).splitlines()
    assert lines[:2] == ["MemoryTFXIO of <table>", "  in memory, 3 rows"]


def test_errors_name_the_row():
    values = np.zeros(40_000)
    values[33_333] = 0.5
    schema = schema_pb2.Schema(feature=[{"name": "x", "type": "INT"}])
    with pytest.raises(tfxio_lite.DataError, match=r'<table>, record 33333: column "x"'):
        tfxio_lite.open(pa.table({"x": values}), schema).ToTable()


def test_unfit_tables_fail_at_the_call():
    with pytest.raises(tfxio_lite.DataError, match="column mixed"):
        tfxio_lite.open(pd.DataFrame({"mixed": [1, "a"]}))
    with pytest.raises(tfxio_lite.DataError, match="two columns are named"):
        tfxio_lite.open(pa.table([[1], [2]], ["x", "x"]))
    with pytest.raises(tfxio_lite.DataError, match="max_depth"):
        tfxio_lite.open(pa.table({"x": [[[1]]]}), limits=tfxio_lite.Limits(max_depth=1))
    with pytest.raises(TypeError, match="a source already"):
        tfxio_lite.open(tfxio_lite.open(TABLE))


@pytest.mark.parametrize("option", ["format", "split", "filesystem", "delimiter"])
def test_options_for_files_are_refused_before_a_stream_is_read(option):
    stream = TABLE.to_reader()
    with pytest.raises(TypeError, match=f"{option}= does not apply to a table in memory"):
        tfxio_lite.open(stream, **{option: "csv"})
    assert stream.read_all() == TABLE


def test_row_counts_cannot_be_saved():
    with pytest.raises(ValueError, match="in memory"):
        tfxio_lite.open(TABLE).SaveRowCounts()


@pytest.mark.parametrize("series", [pd.Series, pl.Series])
def test_a_series_is_a_list_of_paths(tmp_path, series):
    pq.write_table(TABLE, tmp_path / "a.parquet")
    assert read_rows(tfxio_lite.open(series([str(tmp_path / "a.parquet")]))) == ROWS
