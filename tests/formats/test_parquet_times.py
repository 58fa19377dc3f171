"""Times come back from Parquet as they were written, in any of its forms."""

import datetime as dt
import struct

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl

from support.records import schema_of

NOW = dt.datetime(2020, 1, 1, 1, 2, 3, 4)
LAST_DAY = dt.datetime(9999, 12, 31)
EPOCH_DAY = 2440588
HOUR = 3600 * 10**9
NESTINGS = [lambda time: time, lambda time: [{"n": "a", "at": time}, None, {"n": "b", "at": NOW}]]


def write_int96(path, table, **options):
    pq.write_table(pa.table(table), path, use_deprecated_int96_timestamps=True, **options)
    return path


def write_raw_int96(path, values, writer, **options):
    """Stores pairs of nanoseconds and days since 1970, as a writer of this name would."""
    marks = [dt.datetime(1970, 1, 1, hour + 1) for hour in range(len(values))]
    plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    data = write_int96(path, {"t": marks}, **plain, **options).read_bytes()
    for hour, (time, day) in enumerate(values):
        mark = struct.pack("<qi", (hour + 1) * HOUR, EPOCH_DAY)
        data = data.replace(mark, struct.pack("<qi", time, EPOCH_DAY + day))
    own = pq.read_metadata(path).created_by.encode()
    path.write_bytes(data.replace(own, writer.encode().ljust(len(own))[: len(own)]))
    return path


def read_plain(io):
    return pa.table(io.Plain()).to_pydict()


@pytest.mark.parametrize("store_schema", [True, False])
@pytest.mark.parametrize("nest", NESTINGS)
def test_int96_gives_dates_outside_nanoseconds(tmp_path, nest, store_schema):
    far = [LAST_DAY, dt.datetime(1, 1, 1), dt.datetime(1500, 6, 1, 12), NOW.replace(year=2400)]
    table = {"id": list(range(7)), "t": [nest(NOW), nest(NOW), None, *map(nest, far)]}
    path = write_int96(tmp_path / "a", table, row_group_size=2, store_schema=store_schema)
    assert read_plain(tl.open(path)) == table
    tl.write(tl.open(path), tmp_path / "out", "parquet")
    assert pq.read_table(tmp_path / "out").to_pydict() == table


def test_int96_is_mended_in_every_chunk_and_in_maps(tmp_path):
    times = [LAST_DAY - dt.timedelta(row) for row in range(70_000)]
    maps = pa.array([[("k", time)] for time in times], pa.map_(pa.string(), pa.timestamp("us")))
    io = tl.open(write_int96(tmp_path / "a", {"text": ["x" * 300] * len(times), "m": maps}))
    assert [row[0]["value"] for row in read_plain(io)["m"]] == times


@pytest.mark.parametrize("order", ["ab", "ba"])
@pytest.mark.parametrize("schema", [None, schema_of({"t": "INT"})])
def test_one_far_int96_puts_all_files_in_microseconds(tmp_path, order, schema):
    write_int96(tmp_path / order[0], {"t": [dt.datetime(1970, 1, 1, 0, 0, 1)]}, store_schema=False)
    write_int96(tmp_path / order[1], {"t": [LAST_DAY]}, store_schema=False)
    found = tl.open(tmp_path, schema).ToTable()["t"].to_pylist()
    assert sorted(found) == [[10**6], [253402214400 * 10**6]]


@pytest.mark.parametrize("store_schema", [True, False])
def test_int96_in_range_keeps_its_nanoseconds(tmp_path, store_schema):
    times = [2**63 - 1, -1, 1_700_000_000_123_456_789, 616]
    table = {"t": pa.array(times, pa.timestamp("ns"))}
    io = tl.open(write_int96(tmp_path / "a", table, store_schema=store_schema))
    assert io.ToTable()["t"].to_pylist() == [[time] for time in times]


@pytest.mark.parametrize("store_schema", [True, False])
@pytest.mark.parametrize("noon", [dt.datetime(1969, 12, 31, 12), dt.datetime(1500, 6, 1, 12)])
def test_int96_with_a_negative_time_of_day_is_read(tmp_path, noon, store_schema):
    """pyarrow 18 writes a time before 1970 so, and its files outlive it."""
    values = [(-12 * HOUR, (noon - dt.datetime(1970, 1, 1)).days + 1)]
    writer = "parquet-cpp-arrow version 18.1.0"
    path = write_raw_int96(tmp_path / "a", values, writer, store_schema=store_schema)
    assert read_plain(tl.open(path)) == {"t": [noon]}


@pytest.mark.parametrize("values", [[(1, 0), (0, 2932896)], [(0, 2**30)]])
def test_int96_that_no_unit_holds_is_refused(tmp_path, values):
    path = write_raw_int96(tmp_path / "a", values, "impala", store_schema=False)
    with pytest.raises(tl.DataError, match=r'INT96 column "t" holds .* leave the column out'):
        tl.open(path).ToTable()


@pytest.mark.parametrize(
    ("type_", "value"),
    [
        (pa.timestamp("s"), 7),
        (pa.timestamp("s", "Europe/Zurich"), 7),
        (pa.time32("s"), 7),
        (pa.date64(), 86_400_000),
        (pa.duration("s"), 7),
    ],
)
def test_units_that_parquet_lacks_come_back(tmp_path, type_, value):
    table = pa.table(
        {
            "t": pa.array([value, None], type_),
            "in": pa.array([{"ts": [value]}, None], pa.struct({"ts": pa.large_list(type_)})),
        }
    )
    pq.write_table(table, tmp_path / "a")
    tl.write(tl.open(table), tmp_path / "out", "parquet")
    for path in tmp_path / "a", tmp_path / "out":
        io = tl.open(path)
        assert io.ToTable().to_pydict() == {"t": [[value], None], "in": [[{"ts": [value]}], None]}
        assert pa.table(io.Plain()).equals(table)
        assert io.Filter(pc.field("t") == table["t"][0]).ToTable().num_rows == 1
        assert tl.open(path, schema_of({"t": "INT"})).ToTable()["t"].to_pylist() == [[value], None]


def test_seconds_survive_when_files_are_rewritten_for_a_late_column(tmp_path):
    times = pa.array([7], pa.timestamp("s"))
    batches = [pa.record_batch({"t": times}), pa.record_batch({"t": times, "late": [1]})]
    assert len(tl.write(batches, tmp_path / "out", "parquet", file_bytes=1).files) == 2
    assert tl.open(tmp_path / "out").ToTable()["t"].to_pylist() == [[7], [7]]
