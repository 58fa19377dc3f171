import datetime as dt
import io
import subprocess
import sys
import uuid
from decimal import Decimal

import fastavro
import numpy as np
import pyarrow as pa
import pytest

from tfxio_lite import AvroTFXIO, DataError, Fragment, Limits, ParquetTFXIO
from tfxio_lite.formats.avro import avro_format as avro
from tfxio_lite.storage.listing import FileSet
from tfxio_lite.testing import check_tfxio

CODECS = ["null", "deflate", "snappy", "bzip2", "xz", "zstandard"]
SYNC = b"0123456789abcdef"
ROWS = [{"n": n, "text": f"row {n}"} for n in range(40)]
ENCODED = [{"n": [n], "text": [b"row %d" % n]} for n in range(40)]


def record(name="Row", /, **fields):
    fields = [{"name": key, "type": type_} for key, type_ in fields.items()]
    return {"type": "record", "name": name, "fields": fields}


def logical(type_, name, /, **more):
    return {"type": type_, "logicalType": name, **more}


def content(schema=None, rows=ROWS, **options):
    stream = io.BytesIO()
    schema = schema or record(n="long", text="string")
    fastavro.writer(stream, schema, rows, sync_marker=SYNC, sync_interval=80, **options)
    return stream.getvalue()


def rows_of(source):
    return [row for batch in source.RecordBatches() for row in batch.to_pylist()]


@pytest.fixture
def source(tmp_path):
    def make(data, **options):
        (tmp_path / "data.avro").write_bytes(data)
        return AvroTFXIO(tmp_path / "data.avro", **options)

    return make


@pytest.mark.parametrize("codec", CODECS)
def test_codecs(source, codec):
    assert rows_of(source(content(codec=codec))) == ENCODED


FIXED = {"type": "fixed", "name": "F", "size": 2}
ENUM = {"type": "enum", "name": "E", "symbols": ["A", "B"]}
NO_BRANCH = {"int": None, "long": None, "E": None}


@pytest.mark.parametrize(
    ("type_", "values", "expected"),
    [
        (["null", "long"], [None, 1], [None, [1]]),
        (["long", "null"], [None, 1], [None, [1]]),
        ("null", [None], [None]),
        ("boolean", [True], [[1]]),
        (["null", ENUM], ["B", None], [[b"B"], None]),
        (FIXED, [b"ab"], [[b"ab"]]),
        ({"type": "array", "items": ["null", "int"]}, [[], [1, None]], [[], [1, None]]),
        ({"type": "map", "values": ENUM}, [{"k": "A"}], [[{"key": [b"k"], "value": [b"A"]}]]),
        (
            record("a.R", f=FIXED, g="F"),
            [{"f": b"ab", "g": b"cd"}],
            [[{"f": [b"ab"], "g": [b"cd"]}]],
        ),
        (
            ["int", "null", "long", ENUM],
            [1, None, 2**40, "B"],
            [
                [NO_BRANCH | {"int": [1]}],
                None,
                [NO_BRANCH | {"long": [2**40]}],
                [NO_BRANCH | {"E": [b"B"]}],
            ],
        ),
        (logical("int", "date"), [-1], [[-1]]),
        (logical("int", "time-millis"), [5], [[5]]),
        (logical("long", "time-micros"), [5], [[5]]),
        (logical("long", "timestamp-millis"), [2**62], [[2**62]]),
        (logical("long", "unheard-of"), [5], [[5]]),
        (logical("bytes", "decimal", precision=4, scale=2), [Decimal("-1.10")], [[-1.1]]),
        (
            logical("bytes", "decimal", precision=90),
            [Decimal(10**80 + 1)],
            [[b"%d" % (10**80 + 1)]],
        ),
        (
            logical("fixed", "duration", name="D", size=12),
            [bytes([1, 0, 0, 0, 2, 0, 0, 0, 3, 0, 0, 0])],
            [[{"months": [1], "days": [2], "milliseconds": [3]}]],
        ),
    ],
)
def test_types(source, type_, values, expected):
    full = source(content(record(x=type_), [{"x": value} for value in values]))
    assert [row["x"] for row in rows_of(full)] == expected
    schema = full.ArrowSchema()
    empty = source(content(record(x=type_), []))
    assert empty.ArrowSchema().equals(schema, check_metadata=True)
    assert (empty.NumRows(), rows_of(empty)) == (0, [])


def test_floats_and_doubles_keep_their_precision(source):
    schema = record(a="float", b="double", n="int", c="double")
    data = source(content(schema, [{"a": n + 0.5, "b": 0.1, "n": n, "c": -n} for n in range(9)]))
    assert rows_of(data) == [{"a": [n + 0.5], "b": [0.1], "n": [n], "c": [-n]} for n in range(9)]
    assert rows_of(data.Project(["b"])) == [{"b": [0.1]}] * 9


def test_a_file_of_bare_values_has_one_column(source):
    assert rows_of(source(content("long", [7]))) == [{"value": [7]}]


def test_recursive_records_have_a_stated_depth(source):
    schema, row, expected = record(next=["null", "Row"]), {"next": None}, {"next": None}
    for _ in range(4):
        row, expected = {"next": row}, {"next": [expected]}
    assert rows_of(source(content(schema, [row]))) == [expected]
    with pytest.raises(DataError, match='record 1: column "next" nests "Row" more than 5 deep'):
        rows_of(source(content(schema, [row, {"next": row}])))


def test_every_cut_inside_a_block_or_the_header_is_an_error(source):
    data = content(rows=ROWS[:15])
    for size in range(1, len(data)):
        if data[:size].endswith(SYNC):
            continue
        for read in rows_of, AvroTFXIO.NumRows:
            with pytest.raises(DataError, match=r"data\.avro") as caught:
                read(source(data[:size]))
            assert (caught.value.record is not None) == (SYNC in data[:size])


@pytest.mark.parametrize("codec", CODECS[1:])
def test_a_damaged_compressed_block_names_its_first_row(source, codec):
    data = content(codec=codec)
    second = list(fastavro.block_reader(io.BytesIO(data)))[1]
    end = second.offset + second.size - len(SYNC)
    with pytest.raises(DataError, match=rf"data\.avro, record 12: a {codec} block is damaged"):
        rows_of(source(data[: end - 20] + b"\xff" * 20 + data[end:]))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"row 20", b"row \xff0", 'record 20: column "text" does not fit'),
        (b"\x0crow 20", b"\x7erow 20", 'record 20: column "text" is damaged'),
        (
            SYNC + b"\x18",
            SYNC + b"\x16",
            "record 0: a block is damaged: its rows end at byte 78 of 86",
        ),
        (SYNC + b"\x18", SYNC + b"\x17", "record 0: .* claims -12 rows"),
        (b"\x08null", b"\x08nul!", "unknown Avro codec"),
        (b'"long"', b'"lung"', 'the type "lung"'),
        (b'"fields"', b'"fiends"', "schema is not valid"),
        (b"Obj", b"obj", "starts with"),
    ],
)
def test_damage_is_named(source, old, new, message):
    with pytest.raises(DataError, match=rf"data\.avro.*{message}"):
        rows_of(source(content().replace(old, new, 1)))


@pytest.mark.parametrize("codec", CODECS)
def test_the_size_of_a_block_is_bounded(source, codec):
    data = content(rows=[{"n": 0, "text": "a" * 5000}], codec=codec)
    with pytest.raises(DataError, match=r"record 0: .*max_record_bytes"):
        rows_of(source(data, limits=Limits(max_record_bytes=1000)))


def test_all_outputs_agree_over_many_fragments(source, monkeypatch):
    monkeypatch.setattr(avro, "_FRAGMENT_BYTES", 50)
    monkeypatch.setattr(avro, "_JOB_ROWS", 5)
    check_tfxio(source(content(codec="deflate")))


def leaves(value):
    """The values in a row of fastavro's or of ours, in order, as the encoding has them."""
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [leaf for item in items for leaf in leaves(item)]
    if isinstance(value, str | uuid.UUID):
        return [str(value).encode()]
    return [] if value is None else [value]


def same(ours, theirs):
    if isinstance(theirs, Decimal):
        return Decimal(ours.decode() if isinstance(ours, bytes) else str(ours)) == theirs
    return ours == theirs


def fastavro_rows(path):
    with path.open("rb") as stream:
        # fastavro would make one timedelta of a duration's three parts.
        data = stream.read().replace(b'"logicalType": "duration"', b'"logicalType": "12 bytes"')
    rows = list(fastavro.reader(io.BytesIO(data)))
    for row in rows:
        for name, value in row.items():
            if isinstance(value, dt.datetime):
                row[name] = pa.scalar(value, pa.timestamp("ms" if "millis" in name else "us")).value
            elif name == "duration_field":
                row[name] = [int.from_bytes(value[at : at + 4], "little") for at in (0, 4, 8)]
    return rows


def test_real_files_give_fastavros_values(data_dir):
    paths = sorted(data_dir.rglob("*.avro"))
    assert len(paths) > 30
    for path in paths:
        found = rows_of(AvroTFXIO(path))
        if path.name == "syncInMeta.avro":  # fastavro takes its binary metadata for text
            assert leaves(found[0]) == [1, b"Dante", b"Hicks", b"(0)", 32]
            continue
        for ours, theirs in zip(found, fastavro_rows(path), strict=True):
            assert list(ours) == list(theirs), path
            for name, value in theirs.items():
                assert (ours[name] is None) == (value is None), (path, name)
                pairs = zip(leaves(ours[name]), leaves(value), strict=True)
                assert all(same(*pair) for pair in pairs), (path, name)


def test_taxi_trips_equal_the_parquet_files(data_dir):
    taxi = data_dir / "tfx_taxi"
    schema = taxi / "schema_gen/schema.pbtxt"
    ours = AvroTFXIO(taxi / "external/avro/data.avro", schema)
    theirs = ParquetTFXIO(taxi / "external/parquet/data.parquet", schema=schema)
    (a,), (b,) = (source.RecordBatches(batch_size=10_000) for source in (ours, theirs))
    # The files differ in two columns: Parquet has "nan" for a null, and Avro has float32 tracts.
    differ = ["company", "dropoff_census_tract"]
    assert a.schema == b.schema
    assert a.drop_columns(differ).equals(b.drop_columns(differ))
    tracts = [value and [int(np.float32(value[0]))] for value in b[differ[1]].to_pylist()]
    assert a[differ[1]].to_pylist() == tracts
    assert a["company"].null_count == 3462
    assert [value or [b"nan"] for value in a["company"].to_pylist()] == b["company"].to_pylist()
    (a,), (b,) = (source.NumpyBatches(batch_size=10_000) for source in (ours, theirs))
    assert a.keys() == b.keys()
    for name in a.keys() - set(differ):
        parts = [
            [
                getattr(x[name], part, x[name]).tolist()
                for part in ("indices", "values", "dense_shape")
            ]
            for x in (a, b)
        ]
        assert parts[0] == parts[1], name


def test_arrays_of_nulls_do_not_shrink_the_chunks(tmp_path):
    with (tmp_path / "a").open("wb") as stream:
        schema = record(x={"type": "array", "items": "null"})
        fastavro.writer(stream, schema, [{"x": [None] * 20}] * 2000)
    (file,) = FileSet(str(tmp_path / "a")).files
    assert list(map(len, avro.AvroFormat().read(Fragment(file), [("x",)]))) == [2000]


def longs(*numbers):
    stream = io.BytesIO()
    for number in numbers:
        fastavro.schemaless_writer(stream, "long", number)
    return stream.getvalue()


def one_block(type_, *values):
    """A file whose rows have a long `n`, and these bytes as `x`."""
    data = b"".join(longs(n) + value for n, value in enumerate(values))
    return content(record(n="long", x=type_), []) + longs(len(values), len(data)) + data + SYNC


SMALL_DECIMAL = logical("bytes", "decimal", precision=2)


@pytest.mark.parametrize(
    ("type_", "bad", "message"),
    [
        ("long", b"\x80", "its block ends inside it"),
        ("long", b"\xff" * 9 + b"\x02", "a number has more than 64 bits"),
        ("boolean", b"", "a length of 1 does not fit"),
        ("bytes", longs(-1), "a length of -1 does not fit"),
        ("string", longs(2**62), f"a length of {2**62} does not fit"),
        (["null", "int"], longs(2), "its union has no branch number 2"),
        (["null", "int", "string"], longs(-1), "its union has no branch number -1"),
        ({"type": "array", "items": "int"}, longs(-(2**63), 0), "its block ends inside it"),
    ],
)
def test_a_damaged_value_is_an_error_even_if_it_is_not_selected(source, type_, bad, message):
    data = source(one_block(type_, b"\0", bad))
    for selected in data, data.Project(["n"]):
        with pytest.raises(DataError, match=f'column "x" is damaged: {message}') as caught:
            rows_of(selected)
        assert (caught.value.record, caught.value.feature) == (1, "x")


@pytest.mark.parametrize(
    ("type_", "bad", "message"),
    [
        ("int", longs(2**31), "2147483648 is too large for an int"),
        (ENUM, longs(2), "its enum has no symbol number 2"),
        (SMALL_DECIMAL, longs(1) + b"\x64", "a decimal has more than 2 digits"),
        (SMALL_DECIMAL, longs(1) + b"\x9c", "a decimal has more than 2 digits"),
        (SMALL_DECIMAL, longs(33) + b"\1" + bytes(32), "a decimal has more than 2 digits"),
        (logical("bytes", "decimal", precision=99), longs(2000) + b"\1" * 2000, ".* 4300 digits"),
        *(
            ("string", longs(len(text)) + text, "a string is not UTF-8")
            for text in (b"\xc0\x80", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"12345678\xe2\x82")
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_value_outside_its_type_is_an_error_only_if_it_is_selected(source, type_, bad, message):
    data = source(one_block(type_, b"\0", bad))
    with pytest.raises(DataError, match=f'record 1: column "x" does not fit .*: {message}'):
        rows_of(data)
    assert rows_of(data.Project(["n"])) == [{"n": [0]}, {"n": [1]}]


def test_an_array_may_come_in_groups_that_state_their_size(source):
    data = source(one_block({"type": "array", "items": "int"}, longs(-2, 2, 7, 8, 1, 9, 0)))
    assert rows_of(data) == [{"n": [0], "x": [7, 8, 9]}]
    assert rows_of(data.Project(["n"])) == [{"n": [0]}]


def test_a_record_without_fields_is_not_null(source):
    schema = record(x=record("X", n="long", none=record("None")), y="None")
    data = source(content(schema, [{"x": {"n": 1, "none": {}}, "y": {}}]))
    assert rows_of(data) == [{"x": [{"n": [1], "none": [{}]}], "y": [{}]}]


@pytest.mark.parametrize("block_bytes", [1000, 2**30])
@pytest.mark.parametrize("num_threads", [1, 4])
def test_rows_keep_their_order_in_small_blocks_and_in_a_huge_one(source, block_bytes, num_threads):
    stream = io.BytesIO()
    fastavro.writer(stream, "long", range(200_000), "deflate", sync_interval=block_bytes)
    batches = source(stream.getvalue()).RecordBatches(num_threads=num_threads)
    found = np.concatenate([batch["value"].flatten() for batch in batches])
    assert np.array_equal(found, np.arange(200_000))


def test_reading_needs_no_fastavro(tmp_path):
    (tmp_path / "a.avro").write_bytes(content())
    script = (
        "import sys; sys.modules['fastavro'] = None; import tfxio_lite as tl\n"
        "assert len(tl.open(sys.argv[1]).ToTable()) == 40"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
