"""Dictionaries of strings in large row groups, which the core decodes, give what pyarrow reads."""

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tfxio_lite._native import _core
from tfxio_lite.formats.parquet.parquet_format import ParquetFormat
from tfxio_lite.formats.parquet.strings import read_strings
from tfxio_lite.formats.tables.table_reader import TableReader
from tfxio_lite.limits import Limits
from tfxio_lite.storage.files import LocalStore, stat_file

from support.records import schema_of

ROWS = 9000  # Arrow reads the strings of small row groups


def draw(words, null_share=0.0, type_=None) -> pa.Array:
    rng = np.random.default_rng(0)
    indices = rng.integers(0, len(words), ROWS)
    indices[1000:1500] = 0  # a run, among packed groups
    return pa.array(words, type_).take(pa.array(indices, mask=rng.random(ROWS) < null_share))


def make_table() -> pa.Table:
    uneven = ["é" * (number % 23) + str(number) for number in range(700)]
    columns = {
        "even": draw([b"%08x" % number for number in range(3000)]),
        "number": np.arange(ROWS),
        "uneven": draw(["", *uneven]),
        "lists": pa.ListArray.from_arrays(np.arange(ROWS + 1), draw(["p", "q"])),
        "record": pa.StructArray.from_arrays([draw(["r", "s"])], ["even"]),
        "some_null": draw(uneven, 0.3),
        "even_null": draw(["ab", "cd", "ef"], 0.9, pa.large_string()),
        "all_null": draw(["a"], 1),
        "constant": draw(["a"]),
        "empty": draw([""]),
        "long": draw(["x" * 300, "y"]),
        "category": draw(["u", "vw"]).dictionary_encode(),
    }
    return pa.table(columns).append_column(pa.field("required", pa.string(), False), draw(uneven))


def assert_reads_as_pyarrow(path, **options) -> None:
    expected = tl.open(pq.read_table(path)).ToTable()
    batches = list(tl.open(str(path)).RecordBatches(batch_size=700, **options))
    for batch in batches:
        batch.validate(full=True)
    found = pa.Table.from_batches(batches)
    if options:
        found = found.take(pc.sort_indices(pc.list_flatten(found["number"])))
    assert found.to_pydict() == expected.to_pydict()


def read_in_core(path, name) -> pa.RecordBatch | None:
    file = pq.ParquetFile(path)
    number = [leaf.path for leaf in file.schema].index(name)
    with pa.OSFile(str(path)) as source:
        return read_strings(source, file.metadata, file.schema_arrow, 0, number)


@pytest.mark.parametrize(
    ("options", "is_usual"),
    [
        ({}, True),
        ({"compression": "none"}, True),
        ({"compression": "zstd", "write_page_checksum": True}, True),
        ({"data_page_size": 100, "write_batch_size": 333, "version": "1.0"}, True),
        ({"write_statistics": False, "store_schema": False}, True),
        ({"compression": "gzip"}, False),
        ({"dictionary_pagesize_limit": 4000, "write_batch_size": 100}, False),
    ],
)
@pytest.mark.parametrize("pages", ["1.0", "2.0"])
def test_strings_equal_pyarrows(tmp_path, options, is_usual, pages):
    path = tmp_path / "data.parquet"
    pq.write_table(make_table(), path, data_page_version=pages, **options)
    assert_reads_as_pyarrow(path)
    for name in "even", "some_null", "required":
        assert (read_in_core(path, name) is not None) == is_usual


@pytest.mark.parametrize("compression", ["snappy", "zstd"])
@pytest.mark.parametrize("words", [["ab", None, "c", "ab", "def"], ["ab", "c", "", "def", "g"]])
def test_compressed_pages_of_version_2(tmp_path, compression, words):
    path, values = tmp_path / "data.parquet", words * 2000  # Arrow compresses only what shrinks
    table = pa.table({"x": values}, pa.schema([pa.field("x", pa.string(), None in words)]))
    options = {"data_page_size": 1, "write_batch_size": 2000, "write_page_checksum": True}
    pq.write_table(table, path, data_page_version="2.0", compression=compression, **options)
    size = pq.read_metadata(path).row_group(0).column(0).total_compressed_size
    _, *pages = _core.find_parquet_pages(path.read_bytes()[4 : 4 + size])
    assert len(pages) > 1 and all(page.is_compressed and page.crc for page in pages)
    assert read_in_core(path, "x")["x"].to_pylist() == values


@pytest.mark.parametrize("writer", ["polars", "duckdb"])
def test_other_writers_strings_equal_pyarrows(tmp_path, writer):
    path, table = tmp_path / "data.parquet", make_table()
    if writer == "polars":
        pl.from_arrow(table).write_parquet(path)
    else:
        duckdb.from_arrow(table).write_parquet(str(path))
    assert_reads_as_pyarrow(path)
    assert read_in_core(path, "even_null") is not None


def test_shuffled_rows_keep_their_strings(tmp_path):
    pq.write_table(make_table(), tmp_path / "data.parquet")
    assert_reads_as_pyarrow(tmp_path / "data.parquet", shuffle=True)


@pytest.mark.parametrize("names", [["even"], ["uneven", "even"], ["even", "record.even", "long"]])
def test_any_columns_can_be_chosen(tmp_path, names):
    pq.write_table(make_table(), tmp_path / "data.parquet")
    found = tl.open(str(tmp_path / "data.parquet")).Project(names).ToTable()
    assert found.to_pydict() == tl.open(make_table()).Project(names).ToTable().to_pydict()


def test_a_string_that_is_no_number_is_quoted_as_text(tmp_path):
    pq.write_table(pa.table({"x": ["1"] * ROWS + ["a"]}), tmp_path / "data.parquet")
    with pytest.raises(tl.DataError, match=rf"record {ROWS}: .*string 'a', which does not fit INT"):
        tl.open(str(tmp_path / "data.parquet"), schema_of({"x": "INT"})).ToTable()


def test_the_few_rows_that_a_filter_keeps_do_not_hold_a_dictionary(tmp_path):
    path = tmp_path / "data.parquet"
    pq.write_table(make_table().select(["number", "even", "some_null"]), path)
    reader = TableReader.of(ParquetFormat(), [stat_file(LocalStore(), str(path))], None, Limits())
    rows = pq.read_table(path, read_dictionary=["even", "some_null"]).to_batches()[0]
    kept = reader.copy_rows(rows, np.arange(3))
    assert kept.to_pydict() == rows[:3].to_pydict()
    assert kept.get_total_buffer_size() < 1000


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "none"},
        {"compression": "snappy"},
        {"compression": "zstd"},
        {"compression": "none", "write_page_checksum": True},
    ],
)
@pytest.mark.parametrize("bit", [1, 2, 16, 128])
@pytest.mark.parametrize("pages", ["1.0", "2.0"])
def test_the_core_takes_a_damaged_page_only_if_pyarrow_does(tmp_path, options, bit, pages):
    path = tmp_path / "data.parquet"
    values = ["ab", None, "c", "ab", "def"] * 100 + ["c"] * 30 + [None] * 20
    pq.write_table(pa.table({"x": values}), path, data_page_version=pages, **options)
    assert read_in_core(path, "x")["x"].to_pylist() == values
    data, footer = path.read_bytes(), pq.read_metadata(path)
    num_refused = 0
    for at in range(4, 4 + footer.row_group(0).column(0).total_compressed_size):
        source = pa.BufferReader(data[:at] + bytes([data[at] ^ bit]) + data[at + 1 :])
        found = read_strings(source, footer, footer.schema.to_arrow_schema(), 0, 0)
        if found is None:
            num_refused += 1
            continue
        expected = pq.ParquetFile(source, page_checksum_verification=True).read()["x"]
        assert found["x"].dictionary_decode().view(pa.binary()).to_pylist() == (
            expected.cast(pa.binary()).to_pylist()
        )
    assert num_refused > 20


def test_a_changed_page_with_a_checksum_is_an_error_that_names_the_file(tmp_path):
    path = tmp_path / "data.parquet"
    table = pa.table({"x": draw(["first", "second", "third"])})
    pq.write_table(table, path, compression="none", write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace(b"second", b"sec0nd"))
    with pytest.raises(tl.DataError, match=r"data\.parquet"):
        tl.open(str(path)).ToTable()


def test_a_damaged_footer_gives_the_written_strings_or_an_error(tmp_path):
    path = tmp_path / "data.parquet"
    strings = draw([b"p", b"qr"], 0.1)
    expected = [string and [string] for string in strings.to_pylist()]
    pq.write_table(pa.table({"x": strings}), path, store_schema=False)
    data = path.read_bytes()
    num_errors = 0
    for at in range(len(data) - 8 - int.from_bytes(data[-8:-4], "little"), len(data) - 8):
        path = tmp_path / f"{at}.parquet"
        path.write_bytes(data[:at] + bytes([data[at] ^ 2]) + data[at + 1 :])
        try:
            found = tl.ParquetTFXIO(str(path)).ToTable()
        except (tl.DataError, tl.SchemaError):
            num_errors += 1
        else:
            assert found[0].to_pylist() == expected
    assert num_errors > 10
