"""A filtered source behaves as if its files held only the kept rows."""

import datetime
import os

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tfxio_lite.clauses.masks import RowMask
from tfxio_lite.formats.parquet.parquet_format import ParquetFormat
from tfxio_lite.testing import check_tfxio

from support.records import example, ids, schema_of, write_tfrecord
from support.shaped import FORMATS, SCHEMA, column, list_batches, make_rows, write_rows

DEAR_CASH = (pc.field("fare") > 3) & (pc.field("pay") == "cash")
KEPT = [row["id"] for row in make_rows(range(600)) if row["fare"] > 3 and row["pay"] == "cash"]


@pytest.mark.parametrize("schema", [SCHEMA, None], ids=["schema", "none"])
@pytest.mark.parametrize("format", FORMATS)
def test_an_expression_keeps_its_rows_in_full_batches(tmp_path, format, schema):
    io = write_rows(tmp_path, format, schema=schema).Filter(DEAR_CASH)
    expected = [KEPT[at : at + 16] for at in range(0, len(KEPT), 16)]
    assert list_batches(io, batch_size=16) == expected
    assert io.NumRows() == len(KEPT)
    assert list_batches(io, batch_size=16) == expected  # now by what the count has found


@pytest.mark.parametrize("format", FORMATS)
def test_every_promise_holds(tmp_path, format):
    io = write_rows(tmp_path, format)
    check_tfxio(io.Filter(DEAR_CASH), frameworks=None if format == "parquet" else [])
    check_tfxio(io.Filter(lambda batch: np.array(column(batch)) > 500), frameworks=[])


@pytest.mark.parametrize("format", FORMATS)
def test_counting_does_not_change_a_shuffled_order(tmp_path, format):
    io = write_rows(tmp_path, format).Filter(DEAR_CASH)
    options = {"batch_size": 7, "shuffle": True, "shuffle_seed": 3, "shuffle_buffer_size": 20}
    first = list_batches(io, **options)
    fresh = tl.open(tmp_path, SCHEMA).Filter(DEAR_CASH)
    assert list_batches(fresh, start_batch=9, **options) == first[9:]
    assert list_batches(fresh, **options) == first


@pytest.mark.parametrize("format", FORMATS)
def test_shards_are_equal_though_the_kept_rows_are_all_at_one_end(tmp_path, format):
    io = write_rows(tmp_path, format).Filter(pc.field("id") >= 500)
    options = {"batch_size": 8, "num_shards": 3, "drop_final_batch": True}
    assert [len(list_batches(io, shard_index=i, **options)) for i in range(3)] == [4, 4, 4]


def test_a_filter_needs_no_tensor_of_its_columns(tmp_path):
    io = write_rows(tmp_path, "parquet")
    for projected in io.Filter(DEAR_CASH).Project(["id"]), io.Project(["id"]).Filter(DEAR_CASH):
        assert projected.ArrowSchema().names == ["id"]
        assert next(projected.NumpyBatches())["id"].ravel().tolist() == KEPT


def test_other_features_of_dropped_rows_are_not_decoded(tmp_path):
    records = [example(id=0, x="text"), example(id=1, x=1), example(id=2, x="text")]
    io = tl.open(write_tfrecord(tmp_path / "f", records), schema_of({"id": "INT", "x": "INT"}))
    assert ids(io.Filter(pc.field("id") == 1)) == [1]
    with pytest.raises(tl.DataError, match=r'f, record 2: feature "x"'):
        ids(io.Filter(pc.field("id") > 0))


def test_a_tables_error_names_the_row_in_the_file(tmp_path):
    pq.write_table(pa.table({"id": [0, 1, 2, 3], "x": [0.5, 1, 2, 3.5]}), tmp_path / "f")
    io = tl.open(tmp_path, schema_of({"id": "INT", "x": "INT"}))
    with pytest.raises(tl.DataError, match="record 3: "):
        ids(io.Filter(pc.field("id") > 0))


def test_missing_values_lists_and_bytes(tmp_path):
    rows = [{"x": 1, "tags": ["a", "b"], "raw": b"\xff"}, {"tags": ["a"]}, {"x": 3, "raw": "ok"}]
    path = write_tfrecord(tmp_path / "f", [example(id=i, **row) for i, row in enumerate(rows)])
    io = tl.open(path, schema_of({"id": "INT", "x": "INT", "tags": "BYTES", "raw": "BYTES"}))
    x, tags = pc.field("x"), pc.field("tags")
    assert ids(io.Filter(x != 1)) == [2]
    assert ids(io.Filter(x.is_null())) == [1]
    assert ids(io.Filter(tags.is_valid())) == [0, 1]
    assert ids(io.Filter(x.isin([3, 4]))) == [2]
    assert ids(io.Filter((pc.list_value_length(tags) > 1) & (x < 2))) == [0]
    assert ids(io.Filter(pc.field("raw") == b"\xff")) == [0]
    assert ids(io.Filter(pc.field("raw") == "ok")) == [2]
    assert ids(io.Filter(pc.scalar(True))) == [0, 1, 2]
    with pytest.raises(tl.DataError, match='record 0: feature "tags" has 2 values'):
        ids(io.Filter(tags == "a"))


def test_a_table_is_seen_in_its_own_types(tmp_path):
    days = [datetime.datetime(2020, 1, day) for day in (1, 2, 3)]
    table = {"id": [0, 1, 2], "ok": [True, None, False], "at": days, "a b": [1, 2, 3]}
    table["user"] = [{"age": 5}, None, {"age": 50}]
    table["kind"] = pa.array(["u", "v", "u"]).dictionary_encode()
    table["view"] = pa.array(["u", "v", "u"])
    pq.write_table(pa.table(table), tmp_path / "f")
    io = tl.open(tmp_path)
    assert ids(io.Filter(pc.field("ok"))) == [0]
    assert ids(io.Filter(pc.field("at") > days[0])) == [1, 2]
    assert ids(io.Filter(pc.field("user", "age") > 18)) == [2]
    assert ids(io.Filter(pc.field("a b") == 2)) == [1]
    assert ids(io.Filter(pc.utf8_upper(pc.field("kind")) == "U")) == [0, 2]
    assert io.Filter(pc.field("id") > 9).NumRows() == 0


def test_view_types(tmp_path):
    table = pa.table({"id": [0, 1], "text": pa.array(["a", "b"], pa.string_view())})
    with pa.ipc.new_file(tmp_path / "f.arrow", table.schema) as writer:
        writer.write_table(table)
    kept = tl.open(tmp_path).Filter(pc.field("text") == "b")
    assert kept.ToTable().to_pylist() == [{"id": [1], "text": [b"b"]}]


def test_row_groups_and_partitions_that_cannot_match_are_not_read(tmp_path, monkeypatch):
    for day in 1, 2:
        write_rows(tmp_path / f"day={day}", "parquet", [280], first=280 * (day - 1))
    read, original = [], ParquetFormat.read_with_threads

    def spy(self, fragment, *arguments):
        read.append((os.path.basename(os.path.dirname(fragment.file.path)), fragment.first_row))
        return original(self, fragment, *arguments)

    monkeypatch.setattr(ParquetFormat, "read_with_threads", spy)
    io = tl.open(tmp_path)
    assert ids(io.Filter((pc.field("id") >= 200) & (pc.field("day") == 1))) == [*range(200, 280)]
    assert sorted(read) == [("day=1", 140), ("day=1", 210)]
    read.clear()
    assert io.Filter(pc.field("id") == 300).NumRows() == 1
    assert read == [("day=2", 0)]


def test_stored_counts_and_written_rows(tmp_path):
    io = write_rows(tmp_path / "in", "gzip").Filter(DEAR_CASH)
    io.SaveRowCounts()
    assert tl.open(tmp_path / "in").NumRows() == 600
    assert tl.write(io, tmp_path / "out", "parquet").num_rows == len(KEPT)
    assert ids(tl.open(tmp_path / "out")) == KEPT


@pytest.mark.parametrize(
    ("predicate", "error", "words"),
    [
        (pc.field("fair") > 1, tl.SchemaError, 'unknown column "fair". Did you mean "fare"'),
        (pc.field("fare") + 1, tl.SchemaError, "true or false"),
        (pc.field("pay") > 1, tl.SchemaError, "does not fit its columns"),
        (pc.field("pay", "kind") == 1, tl.SchemaError, "does not fit its columns"),
        ("fare > 1", TypeError, "pc.field"),
        (lambda batch: [True], ValueError, "1 values for a batch of 64 rows"),
        (lambda batch: column(batch), TypeError, "mask of booleans"),
        (lambda batch: True, TypeError, "must return an array"),
    ],
)
def test_a_bad_predicate_fails_at_the_call(tmp_path, predicate, error, words):
    with pytest.raises(error, match=words):
        write_rows(tmp_path, "tfrecord").Filter(predicate)


def test_raw_records_are_not_silently_unfiltered(tmp_path):
    with pytest.raises(TypeError, match="raw_record_column_name"):
        write_rows(tmp_path, "tfrecord").Filter(DEAR_CASH).RawRecordTensorFlowDataset()


def test_a_mask_of_many_blocks():
    is_kept = np.random.default_rng(0).random(100_003) < 0.3
    mask, kept = RowMask(np.packbits(is_kept).tobytes(), len(is_kept)), np.flatnonzero(is_kept)
    for row in 0, 7, 2**15, 2**16 + 3, 100_003, 10**9:
        assert mask.count_before(row) == is_kept[:row].sum()
    assert [mask.find_row(at) for at in range(0, len(kept), 997)] == kept[::997].tolist()


def test_a_columns_name_may_look_like_arrows_message():
    io = tl.open(pa.table({"id": [0, 1], "a": [5, 5], "a) in (b": [1, 2]}))
    assert ids(io.Filter((pc.field("a) in (b") == 2) & (pc.field("a") == 5))) == [1]


def test_a_saved_position_tells_filters_of_as_many_rows_apart():
    io = tl.open(pa.table({"id": range(200)}))
    sets = [[*range(50), middle, *range(51, 100)] for middle in (50, 150)]
    functions = [
        lambda batch: pc.less(batch["id"].flatten(), 100),
        lambda batch: pc.greater_equal(batch["id"].flatten(), 100),
    ]
    for first, second in [pc.field("id").isin(values) for values in sets], functions:
        state = io.Filter(first).Loader().state_dict()
        io.Filter(first).Loader().load_state_dict(state)
        with pytest.raises(ValueError, match="the filters"):
            io.Filter(second).Loader().load_state_dict(state)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_ignoring_errors_in_one_read_does_not_hide_damage_from_the_next(tmp_path):
    pytest.importorskip("tensorflow")
    path = write_tfrecord(tmp_path / "a", [example(id=i) for i in range(26)])
    os.truncate(path, os.path.getsize(path) - 2)
    io = tl.open(path, schema_of({"id": "INT"})).Filter(pc.field("id") >= 5)
    assert list(io.TFDataset(batch_size=5).ignore_errors())
    with pytest.raises(tl.DataError, match="record 25"):
        io.NumRows()
