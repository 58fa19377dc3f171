"""An `isin` with a large set gives what it does in pyarrow, and its set is hashed only once."""

import datetime
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl

from support.records import ids
from support.shaped import FORMATS, write_rows

NUMBERS = [None if i % 11 == 0 else 7 * i - 50 for i in range(300)]
TABLE = pa.table(
    {
        "id": range(300),
        "n": NUMBERS,
        "small": pa.array([i % 100 for i in range(300)], pa.int8()),
        "f": [float("nan"), -0.0, 0.0, *NUMBERS[3:]],
        "s": [None if n is None else f"k{n}" for n in NUMBERS],
        "day": pa.array(NUMBERS, pa.int32()).cast(pa.date32()),
        "flag": [i % 2 == 0 for i in range(300)],
        "user\n": [{"age": n} for n in NUMBERS],
    }
)
N, S = pc.field("n"), pc.field("s")
THIRDS = list(range(-30, 6000, 3))
KEYS = [f"k{n}" for n in THIRDS]
DAYS = [datetime.date(1970, 1, 1) + datetime.timedelta(n) for n in THIRDS]
FILTERS = {
    "integers": N.isin(THIRDS),
    "repeats": N.isin(THIRDS * 3),
    "null in the set": N.isin([*THIRDS, None]),
    "only nulls": N.isin(pa.nulls(2000, pa.int64())),
    "skipped nulls": pc.is_in(N, pa.array([*THIRDS, None]), skip_nulls=True),
    "wider than the column": pc.field("small").isin(THIRDS),
    "fractions for integers": N.isin([0.5, *THIRDS]),
    "floats": pc.field("f").isin([float("nan"), *THIRDS]),
    "integers for floats": pc.field("f").isin(THIRDS),
    "strings": S.isin(KEYS),
    "bytes": S.isin([b"\xff", *(key.encode() for key in KEYS)]),
    "digits for integers": N.isin(list(map(str, THIRDS))),
    "dates": pc.field("day").isin(DAYS),
    "booleans": pc.field("flag").isin([True] * 2000),
    "field": pc.field("user\n", "age").isin(THIRDS),
    "not": ~N.isin(THIRDS),
    "not, with null": ~S.isin([*KEYS, None]),
    "nested": (~S.isin(KEYS) & (N > 900)) | (N + 1).isin(THIRDS) | N.isin([6, 13]),
    "inside another": pc.if_else(S.isin(KEYS), N + 1, N).isin(THIRDS),
    "outside all rows": ~N.isin(range(5000, 9000)),
}


@pytest.mark.slow
@pytest.mark.parametrize("group", [1, 40])
@pytest.mark.parametrize("name", FILTERS)
def test_a_large_set_gives_what_pyarrow_does(tmp_path, name, group):
    table, expression = TABLE[: 40 * group], FILTERS[name]
    pq.write_table(table, tmp_path / "f", row_group_size=group)
    expected = table.filter(expression)["id"].to_pylist()
    filtered = tl.open(tmp_path).Filter(expression)
    assert ids(filtered) == ids(pickle.loads(pickle.dumps(filtered))) == expected
    marked = tl.unwrap(tl.open(tmp_path).WithColumns({"in": expression}).ToTable())
    assert marked.filter(pc.field("in"))["id"].to_pylist() == expected


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_takes_a_large_set(tmp_path, format):
    wanted = pc.field("id").isin(range(590, 5000)) & pc.field("pay").isin(["é", *KEYS])
    assert ids(write_rows(tmp_path, format).Filter(wanted)) == [590, 593, 596, 599]


def test_sets_that_differ_only_in_the_middle_are_counted_apart(tmp_path):
    ends = list(range(-2000, 0))
    for middle in [1], [1, 2]:
        io = write_rows(tmp_path, "tfrecord") if middle == [1] else tl.open(tmp_path)
        assert io.Filter(pc.field("id").isin([*ends, *middle, *ends])).NumRows() == len(middle)


def test_a_set_of_the_wrong_type_fails_at_the_call():
    with pytest.raises(tl.SchemaError, match="does not fit its columns"):
        tl.open(TABLE).Filter(pc.field("user\n").isin(THIRDS))
    with pytest.raises(tl.SchemaError, match="does not fit its columns"):
        tl.open(TABLE).Filter(N.isin([*map(str, THIRDS), "many"]))


@pytest.mark.parametrize("wanted", [N.isin([*range(-9000, 0), 7, 9000]), S.isin([*KEYS, "z07"])])
def test_row_groups_without_a_value_of_the_set_are_not_read(tmp_path, wanted):
    path = tmp_path / "f"
    table = pa.table({"id": range(20), "n": range(20), "s": [f"z{i:02}" for i in range(20)]})
    pq.write_table(table, path, row_group_size=10)
    data = bytearray(path.read_bytes())
    start = pq.read_metadata(path).row_group(1).column(0).dictionary_page_offset
    data[start : start + 20] = b"\xff" * 20
    path.write_bytes(data)
    with pytest.raises(tl.DataError):
        tl.open(path).ToTable()
    assert ids(tl.open(path).Filter(wanted)) == [7]


def test_folders_outside_a_large_set_play_no_part(tmp_path):
    for day in 1, 2, 3:
        (tmp_path / f"day={day}").mkdir()
        pq.write_table(pa.table({"id": [day]}), tmp_path / f"day={day}" / "f.parquet")
    (tmp_path / "day=3" / "f.parquet").write_bytes(b"PAR1 half written")
    day = pc.field("day")
    assert ids(tl.open(tmp_path).Filter((day + 1).isin(range(-2000, 4)))) == [1, 2]
    assert ids(tl.open(tmp_path).Filter(~day.isin(np.arange(2, 2000)))) == [1]


@pytest.mark.skipif(
    not hasattr(pa.MemoryPool, "total_bytes_allocated"), reason="this pyarrow does not count them"
)
def test_arrow_is_not_given_the_set_for_each_chunk(tmp_path):
    io = write_rows(tmp_path, "parquet", group=10).Filter(~pc.field("id").isin(range(2, 200_000)))
    pool = pa.default_memory_pool()
    before = pool.total_bytes_allocated()
    assert ids(io) == [0, 1]
    assert pool.total_bytes_allocated() - before < 20 * 8 * 200_000
