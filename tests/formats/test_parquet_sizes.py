"""Parquet chunks are sized by their decoded bytes, and threads do not change their rows."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tfxio_lite.formats.interface import Fragment
from tfxio_lite.formats.parquet.parquet_format import ParquetFormat
from tfxio_lite.storage.files import LocalStore, stat_file

from support.records import rows_of
from support.threads import PoolThreads

MIB = 2**20


def read(tmp_path, table, threads=1, **options):
    path = str(tmp_path / "data.parquet")
    pq.write_table(table, path, compression="zstd", store_schema=False, **options)
    fragment = Fragment(stat_file(LocalStore(), path))
    columns = [(name,) for name in table.column_names]
    return ParquetFormat().read_with_threads(fragment, columns, PoolThreads(threads))


@pytest.mark.parametrize("in_lists", [False, True])
@pytest.mark.parametrize("short_rows", [0, 5000, 100_000])
def test_a_dictionary_of_long_strings_is_not_expanded_at_once(tmp_path, short_rows, in_lists):
    indices = pa.array([0] * short_rows + [1] * 2000, pa.int32())
    column = pa.DictionaryArray.from_arrays(indices, ["a", "b" * (MIB // 2)])
    if in_lists:
        column = pa.ListArray.from_arrays(np.arange(len(column) + 1), column)
    before = pa.total_allocated_bytes()
    long_rows = 0
    for chunk in read(tmp_path, pa.table({"x": column})):
        assert pa.total_allocated_bytes() - before < 16 * MIB
        strings = chunk["x"].flatten() if in_lists else chunk["x"]
        count = int(strings.indices.to_numpy().sum())
        assert count <= 32
        long_rows += count
    assert long_rows == 2000


def make_runs() -> pa.Table:
    offsets = np.arange(301) * 20_000
    return pa.table({"x": pa.ListArray.from_arrays(offsets, np.zeros(offsets[-1], np.int64))})


def make_constants() -> pa.Table:
    return pa.table(dict.fromkeys(map(str, range(600)), pa.array(np.zeros(9000))))


def make_prefixes() -> pa.Table:
    return pa.table({"x": pa.repeat("a" * 50_000, 1000)})


@pytest.mark.parametrize(
    ("make_table", "options"),
    [
        (make_runs, {}),
        (make_constants, {}),
        (make_prefixes, {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}),
    ],
)
def test_data_that_encodes_to_almost_nothing_comes_in_small_chunks(tmp_path, make_table, options):
    table = make_table()
    chunks = list(read(tmp_path, table, **options))
    assert max(chunk.nbytes for chunk in chunks) < 5 * MIB
    assert len(chunks) < 20
    assert pa.Table.from_batches(chunks).equals(table)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_large_row_group_keeps_its_rows(tmp_path, threads):
    numbers = pa.array(np.random.default_rng(0).integers(0, 5000, 150_000))
    unique = pa.array(np.arange(150_000) * 7919).cast(pa.string())
    table = pa.table({"number": numbers, "word": numbers.cast(pa.string()), "unique": unique})
    chunks = list(read(tmp_path, table, threads))
    assert len(chunks) > 2
    assert pa.Table.from_batches([chunk.cast(table.schema) for chunk in chunks]).equals(table)


@pytest.mark.parametrize(
    ("type_", "value", "expected"),
    [
        (pa.large_string(), "a", [b"a"]),
        (pa.list_(pa.string(), 2), ["a", "b"], [b"a", b"b"]),
        (pa.large_list(pa.large_binary()), [b"a", None], [b"a", None]),
        (pa.struct({"y": pa.string()}), {"y": "a"}, [{"y": [b"a"]}]),
        (pa.map_(pa.string(), pa.string()), [("k", "v")], [{"key": [b"k"], "value": [b"v"]}]),
    ],
)
def test_repeated_strings_read_the_same_in_any_container(tmp_path, type_, value, expected):
    path = str(tmp_path / "data.parquet")
    pq.write_table(pa.table({"x": pa.array([value] * 1000, type_)}), path)
    assert rows_of(tl.open(path)) == [{"x": expected}] * 1000


@pytest.mark.parametrize("threads", [1, 3])
def test_a_wide_row_group_takes_little_more_memory_than_its_rows(tmp_path, threads):
    rng = np.random.default_rng(0)
    columns = {f"x{number}": rng.random(20_000) for number in range(150)}
    columns["x75"] = pa.StructArray.from_arrays([columns["x0"]] * 40, list(map(str, range(40))))
    table = pa.table(columns)
    before = pa.total_allocated_bytes()
    chunks = []
    for chunk in read(tmp_path, table, threads):
        assert pa.total_allocated_bytes() - before < 1.1 * table.nbytes
        assert chunk.nbytes < 9 * MIB
        chunks.append(chunk)
    assert pa.Table.from_batches(chunks).equals(table)


def test_damaged_metadata_of_a_string_column_does_not_end_the_process(tmp_path):
    path = tmp_path / "data.parquet"
    pq.write_table(pa.table({"x": [["p", "q"], None, []] * 9}), path, store_schema=False)
    data = path.read_bytes()
    footer_bytes = int.from_bytes(data[-8:-4], "little")
    num_errors = 0
    for at in range(len(data) - 8 - footer_bytes, len(data) - 8):
        path = tmp_path / f"{at}.parquet"
        path.write_bytes(data[:at] + bytes([data[at] ^ 2]) + data[at + 1 :])
        try:
            rows_of(tl.ParquetTFXIO(str(path)))
        except (tl.DataError, tl.SchemaError):
            num_errors += 1
    assert num_errors > 10


def test_a_long_string_among_many_short_ones_stays_in_its_dictionary(tmp_path):
    words = [f"{number:08}" for number in range(4000)]
    words[2000] += "x" * 100_000
    indices = np.random.default_rng(0).integers(0, 4000, 20_000, np.int32)
    indices[::2] = 2000
    table = pa.table({"x": pa.DictionaryArray.from_arrays(indices, words)})
    before = pa.total_allocated_bytes()
    chunk = next(read(tmp_path, table))
    assert len(chunk) < 400
    assert pa.total_allocated_bytes() - before < 16 * MIB
