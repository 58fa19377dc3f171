"""Parquet files in the common Arrow encoding."""

import datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl

from support.records import (
    SEQUENCE,
    assert_same,
    example,
    rows_of,
    schema_of,
    sequence_example,
    write_tfrecord,
)

INTS = pa.large_list(pa.int64())
STRINGS = pa.large_list(pa.large_binary())


@pytest.fixture
def write(tmp_path):
    def write(columns, name="data.parquet", **options) -> str:
        pq.write_table(pa.table(columns), tmp_path / name, **options)
        return str(tmp_path / name)

    return write


def only_batch(files, schema=None) -> pa.RecordBatch:
    io = tl.open(files, schema)
    (batch,) = io.RecordBatches(batch_size=1000)
    batch.validate(full=True)
    return batch


def test_a_scalar_is_a_list_of_one_and_a_null_is_a_null_list(write):
    batch = only_batch(write({"n": [1, None, 3], "s": ["", "b", None]}))
    assert batch.schema == pa.schema([("n", INTS), ("s", STRINGS)])
    assert batch.to_pydict() == {"n": [[1], None, [3]], "s": [[b""], [b"b"], None]}


@pytest.mark.parametrize(
    "type_, rows",
    [
        (pa.list_(pa.int32()), [[1, None], None, [], [4]]),
        (pa.large_list(pa.int64()), [[1, None], None, [], [4]]),
        (pa.list_(pa.int8(), 2), [[1, None], [3, 4]]),
    ],
    ids=str,
)
def test_any_list_is_a_large_list_that_keeps_null_items(write, type_, rows):
    assert only_batch(write({"x": pa.array(rows, type_)}))["x"].equals(pa.array(rows, INTS))


def test_nested_lists_keep_their_levels(write):
    rows = [[[1], None, []], None, []]
    assert only_batch(write({"x": rows}))["x"].equals(pa.array(rows, pa.large_list(INTS)))


def test_a_record_is_a_list_of_one_struct(write):
    column = only_batch(write({"x": [{"a": 1, "b": ["p", "q"]}, None, {"a": None, "b": []}]}))["x"]
    assert column.type == pa.large_list(pa.struct([("a", INTS), ("b", STRINGS)]))
    assert column.to_pylist() == [[{"a": [1], "b": [b"p", b"q"]}], None, [{"a": None, "b": []}]]


def test_records_nest_in_lists_and_records(write):
    column = only_batch(write({"x": [[{"in": {"a": 1}}, None, {"in": None}], []]}))["x"]
    assert column.to_pylist() == [[{"in": [{"a": [1]}]}, None, {"in": None}], []]


def test_a_map_is_a_list_of_key_value_records(write):
    maps = pa.array([[("a", 1), ("b", None)], None, []], pa.map_(pa.string(), pa.int32()))
    column = only_batch(write({"x": maps}))["x"]
    assert column.type == pa.large_list(pa.struct([("key", STRINGS), ("value", INTS)]))
    assert column.to_pylist() == [
        [{"key": [b"a"], "value": [1]}, {"key": [b"b"], "value": None}],
        None,
        [],
    ]


@pytest.mark.parametrize(
    "source, value, leaf, expected",
    [
        (pa.int8(), -128, pa.int64(), -128),
        (pa.uint32(), 2**32 - 1, pa.int64(), 2**32 - 1),
        (pa.uint64(), 2**64 - 1, pa.uint64(), 2**64 - 1),
        (pa.bool_(), True, pa.int64(), 1),
        (pa.date32(), datetime.date(1969, 12, 30), pa.int64(), -2),
        (pa.time32("ms"), datetime.time(0, 0, 2), pa.int64(), 2000),
        (pa.time64("us"), datetime.time(0, 0, 2), pa.int64(), 2_000_000),
        (pa.timestamp("ns", "UTC"), 1700000000123456789, pa.int64(), 1700000000123456789),
        (pa.float16(), np.float16(1.5), pa.float32(), 1.5),
        (pa.float32(), 1.5, pa.float32(), 1.5),
        (pa.float64(), 0.1, pa.float64(), 0.1),
        (pa.string(), "é", pa.large_binary(), b"\xc3\xa9"),
        (pa.binary(2), b"\0\xff", pa.large_binary(), b"\0\xff"),
        (pa.decimal128(15, 2), Decimal("1234567890123.45"), pa.float64(), 1234567890123.45),
        (
            pa.decimal128(16, 2),
            Decimal("-12345678901234.50"),
            pa.large_binary(),
            b"-12345678901234.50",
        ),
    ],
    ids=str,
)
def test_leaves_without_a_schema_lose_nothing(write, source, value, leaf, expected):
    batch = only_batch(write({"x": pa.array([value, None], source)}))
    assert batch["x"].equals(pa.array([[expected], None], pa.large_list(leaf)))
    assert str(source).encode() in batch.schema.field("x").metadata.values()


def test_an_enum_is_its_text(write):
    batch = only_batch(write({"x": pa.array(["b", None, "a", "b"]).dictionary_encode()}))
    assert batch["x"].equals(pa.array([[b"b"], None, [b"a"], [b"b"]], STRINGS))


@pytest.mark.parametrize(
    "array, type_, expected",
    [
        (pa.array([180.0, None]), "INT", [[180], None]),
        (pa.array([[1.0, 2.0], []]), "INT", [[1, 2], []]),
        (pa.array([2**63 - 1], pa.uint64()), "INT", [[2**63 - 1]]),
        (pa.array([True, False]), "INT", [[1], [0]]),
        (pa.array([3]), "FLOAT", [[3.0]]),
        (pa.array([0.1]), "FLOAT", [[float(np.float32(0.1))]]),
        (pa.array(["a"]), "BYTES", [[b"a"]]),
        (pa.nulls(2), "INT", [None, None]),
        (pa.nulls(2), "FLOAT", [None, None]),
        (pa.nulls(2), "BYTES", [None, None]),
    ],
)
def test_leaves_are_cast_to_a_schemas_type(write, array, type_, expected):
    leaf = {"INT": pa.int64(), "FLOAT": pa.float32(), "BYTES": pa.large_binary()}[type_]
    batch = only_batch(write({"x": array}), schema_of({"x": type_}))
    assert batch["x"].equals(pa.array(expected, pa.large_list(leaf)))


@pytest.mark.parametrize(
    "good, bad, source, type_",
    [
        (180.0, 180.5, pa.float64(), "INT"),
        (1.0, float("nan"), pa.float64(), "INT"),
        (1, 2**63, pa.uint64(), "INT"),
        (None, "many", pa.string(), "INT"),
        ([1.0, 2.0], [3.0, 0.5], pa.list_(pa.float32()), "INT"),
        (1.0, 1e300, pa.float64(), "FLOAT"),
    ],
    ids=str,
)
def test_a_value_that_does_not_fit_is_an_error_that_says_where(write, good, bad, source, type_):
    path = write({"x": pa.array([good] * 5 + [None, bad, good], source)}, row_group_size=4)
    with pytest.raises(tl.DataError) as caught:
        rows_of(tl.open(path, schema_of({"x": type_})), 3)
    assert (caught.value.file, caught.value.record, caught.value.feature) == (path, 6, "x")


def test_the_same_rows_and_schema_give_the_batch_that_examples_give(tmp_path, write):
    rows = [
        {"a": 1, "b": [0.5, 2.0], "c": "x", "other": 1},
        {"a": None, "b": None, "c": "", "other": 2},
    ]
    schema = schema_of({"c": "BYTES", "lacking": "FLOAT", "a": "INT", "b": "FLOAT"})
    batch = only_batch(write(pa.Table.from_pylist(rows)), schema)
    assert batch.schema.names == ["c", "lacking", "a", "b"]
    assert batch["lacking"].to_pylist() == [None, None]
    records = write_tfrecord(tmp_path / "examples", [example(**row) for row in rows])
    assert batch.equals(only_batch(records, schema), check_metadata=True)


def test_the_same_rows_and_schema_give_the_batch_that_sequence_examples_give(tmp_path, write):
    steps = [[[1, 2], None, []], []]
    schema = schema_of({"a": "INT"}, {"s": "INT"})
    table = write({"a": [7, 7], SEQUENCE: [{"s": s} for s in steps]})
    payloads = [sequence_example({"a": 7}, {"s": s}) for s in steps]
    assert_same(
        only_batch(table, schema), only_batch(write_tfrecord(tmp_path / "r", payloads), schema)
    )


@pytest.mark.parametrize("declared", [False, True])
def test_columns_are_matched_by_name(write, declared):
    files = [
        write({"a": pa.array([1], pa.int8()), "b": [10], "c": pa.nulls(1)}, "0.parquet"),
        write({"c": ["x"], "b": [20], "a": [2**40]}, "1.parquet"),
        write({"d": [4], "b": [30]}, "2.parquet"),
    ]
    schema = schema_of({"a": "INT", "b": "INT", "c": "BYTES", "d": "INT"}) if declared else None
    assert only_batch(files, schema).to_pydict() == {
        "a": [[1], [2**40], None],
        "b": [[10], [20], [30]],
        "c": [None, [b"x"], None],
        "d": [None, None, [4]],
    }


def test_the_fields_of_records_are_matched_by_name(write):
    files = [
        write({"x": [{"a": 1, "b": 2}]}, "0.parquet"),
        write({"x": [{"c": 3, "a": 4}]}, "1.parquet"),
    ]
    assert only_batch(files)["x"].to_pylist() == [
        [{"a": [1], "b": [2], "c": None}],
        [{"a": [4], "b": None, "c": [3]}],
    ]


@pytest.mark.parametrize("other", ["text", {"a": 1}, [[1]]], ids=str)
def test_a_type_clash_names_both_files(write, other):
    files = [
        write({"x": [1], "y": [1]}, "0.parquet"),
        write({"y": [1]}, "1.parquet"),
        write({"x": [other]}, "2.parquet"),
    ]
    with pytest.raises(tl.DataError) as caught:
        only_batch(files)
    for part in (files[0], files[2], '"x"'):
        assert part in str(caught.value)


def test_an_integer_is_not_rounded_to_match_another_files_floats(write):
    files = [write({"x": [0.5]}, "0.parquet"), write({"x": [2**53 + 1]}, "1.parquet")]
    with pytest.raises(tl.DataError):
        only_batch(files)


@pytest.mark.parametrize("batch_size", [1, 4, 7, 41, 100])
@pytest.mark.parametrize("drop", [False, True])
def test_batches_are_exact_across_files_and_row_groups(tmp_path, write, batch_size, drop):
    for index, ids in enumerate([range(10), [], [10], range(11, 41)]):
        write({"id": pa.array(ids, pa.int64())}, f"{index}.parquet", row_group_size=3)
    (tmp_path / "000000_0").touch()  # as Hive leaves for an empty bucket
    io = tl.ParquetTFXIO(str(tmp_path))
    batches = io.RecordBatches(batch_size=batch_size, drop_final_batch=drop)
    expected = [list(range(41))[at : at + batch_size] for at in range(0, 41, batch_size)]
    expected = [ids for ids in expected if len(ids) == batch_size or not drop]
    assert [batch["id"].flatten().to_pylist() for batch in batches] == expected
    assert io.NumRows() == 41


def assert_compact(array: pa.Array) -> None:
    assert array.offset == 0
    if pa.types.is_large_list(array.type):
        assert (array.offsets[0].as_py(), array.offsets[-1].as_py()) == (0, len(array.values))
        assert_compact(array.values)
    elif pa.types.is_struct(array.type):
        for index in range(array.type.num_fields):
            assert_compact(array.field(index))


@pytest.mark.parametrize("shuffle", [False, True])
def test_batches_hold_only_their_own_rows(write, shuffle):
    rows = [{"n": i, "words": ["w" * 20] * (i % 3), "user": {"ids": [i, i]}} for i in range(3000)]
    io = tl.open(write(pa.Table.from_pylist(rows), row_group_size=1100))
    for batch in io.RecordBatches(batch_size=70, shuffle=shuffle):
        assert batch.get_total_buffer_size() < 2 * batch.nbytes + 1024
        for column in batch.columns:
            assert_compact(column)


@pytest.mark.parametrize("declared", [False, True])
def test_a_projection_does_not_read_other_columns(write, declared):
    path = write({"a": [1, 2], "broken": [3, 4], "c": ["x", "y"]}, use_dictionary=False)
    chunk = pq.read_metadata(path).row_group(0).column(1)
    with open(path, "r+b") as file:
        file.seek(chunk.data_page_offset)
        file.write(b"\xff" * chunk.total_compressed_size)
    io = tl.open(path, schema_of({"a": "INT", "broken": "INT", "c": "BYTES"}) if declared else None)
    assert rows_of(io.Project(["c", "a"])) == [{"a": [1], "c": [b"x"]}, {"a": [2], "c": [b"y"]}]
    with pytest.raises(tl.DataError) as caught:
        rows_of(io)
    assert caught.value.file == path


def test_a_projection_reaches_into_records(write):
    io = tl.open(write({"id": [1, 2], "user": [{"name": "a", "age": 30}, None]}))
    assert rows_of(io.Project(["user.age"])) == [{"user": [{"age": [30]}]}, {"user": None}]


def test_a_column_name_may_hold_a_dot(write):
    io = tl.open(write({"a": [{"c": 1}], "a.b": [2]}))
    assert rows_of(io.Project(["a.b"])) == [{"a.b": [2]}]


@pytest.mark.parametrize("keep", [3, 40, -1])
def test_a_cut_file_is_an_error_that_names_it(write, keep):
    path = write({"x": [1, 2, 3]})
    Path(path).write_bytes(Path(path).read_bytes()[:keep])
    with pytest.raises(tl.DataError) as caught:
        rows_of(tl.ParquetTFXIO(path))
    assert caught.value.file == path


def test_maps_nest_and_can_be_projected(write):
    inner = pa.map_(pa.int32(), pa.string())
    maps = pa.array(
        [[("a", [(1, "p")]), ("b", None)], None, [("c", [])]], pa.map_(pa.string(), inner)
    )
    io = tl.open(write({"x": maps}))
    assert [row["x"] for row in rows_of(io, 2)] == [
        [{"key": [b"a"], "value": [{"key": [1], "value": [b"p"]}]}, {"key": [b"b"], "value": None}],
        None,
        [{"key": [b"c"], "value": []}],
    ]
    keys = [row["x"] for row in rows_of(io.Project(["x.key"]))]
    assert keys == [[{"key": [b"a"]}, {"key": [b"b"]}], None, [{"key": [b"c"]}]]


def test_rows_of_a_shared_row_group_are_converted_only_by_their_owner(tmp_path):
    pq.write_table(pa.table({"x": [0.5, 1.0, 2.0, 3.0, 4.0, 5.5]}), tmp_path / "a")
    io = tl.open(tmp_path, schema_of({"x": "INT"}))
    (batch,) = io.RecordBatches(num_shards=3, shard_index=1)
    assert batch["x"].to_pylist() == [[2], [3]]
    with pytest.raises(tl.DataError, match="/a, record 5: "):
        list(io.RecordBatches(batch_size=1, start_batch=1))
