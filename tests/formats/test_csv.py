import gzip
import json

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite import BeamRecordCsvTFXIO, CsvTFXIO, DataError, Limits, ParquetTFXIO
from tfxio_lite.encoding.columns import strip_list_types
from tfxio_lite.formats.csv import csv_file as csv_text
from tfxio_lite.formats.csv.csv_records import CsvRecordReader, CsvRows
from tfxio_lite.formats.csv.dialect import CsvOptions
from tfxio_lite.formats.records.record_chunk import Records
from tfxio_lite.testing import check_tfxio

CLEAN = 'id,name,fare\n1,"Zoë\nB",1.5\n2,,\n3,007,20.25\n'
ROWS = {
    "id": [[1], [2], [3]],
    "name": [["Zoë\nB".encode()], None, [b"007"]],
    "fare": [[1.5], None, [20.25]],
}


def schema_of(**types):
    return schema_pb2.Schema(feature=[{"name": n, "type": t} for n, t in types.items()])


SCHEMA = schema_of(id="INT", name="BYTES", fare="FLOAT")


def values(io):
    return pa.Table.from_batches(io.RecordBatches(batch_size=999), io.ArrowSchema()).to_pydict()


@pytest.fixture
def source(tmp_path):
    def make(content, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return CsvTFXIO(str(path), **options)

    return make


@pytest.mark.parametrize("schema", [None, SCHEMA], ids=["inferred", "declared"])
@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.encode(name) for name in ["utf-8", "utf-8-sig"]),
        *(CLEAN.replace("\n", end).replace(f"{end}B", "\nB") for end in ["\r\n", "\r", "\n\n"]),
        *(CLEAN.replace(",", mark) for mark in "\t;|"),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        *(title + CLEAN for title in ["Trips\n", "Trips,,\n,,\n", "Trips, May\n\n", "\n"]),
        CLEAN.replace("2,,\n", "2,,\n  \n"),
        CLEAN.rstrip(),
        CLEAN + "\x1a",
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
)
def test_saved_forms_give_the_clean_result(source, content, schema):
    assert values(source(content, schema=schema)) == ROWS


def test_a_zero_byte_in_a_cell_is_kept(source):
    assert values(source("a\0b,1\n", column_names=["x", "y"])) == {"x": [[b"a\0b"]], "y": [[1]]}


@pytest.mark.parametrize("end", ["\n", "", "\x1a"])
def test_the_last_line_counts_towards_the_layout(source, end):
    assert values(source("price\n8,94" + end)) == {"price": [[8.94]]}
    assert values(source("a;b,c\n1;2" + end)) == {"a": [[1]], "b,c": [[2]]}


def test_a_title_above_the_only_feature_is_skipped(source):
    assert values(source("Trips\nid\n1\n2\n", schema=schema_of(id="INT"))) == {"id": [[1], [2]]}


def test_header_names_match_a_schema_loosely(source):
    assert values(source(CLEAN.replace("id,name", " ID , Name"), schema=SCHEMA)) == ROWS


@pytest.mark.parametrize(
    ("last", "first", "value"),
    [("2,5", 7.0, 2.5), ("x", b"7", b"x"), ("00123", b"7", b"00123"), ("9" * 20, b"7", b"9" * 20)],
)
def test_types_come_from_all_rows(source, monkeypatch, last, first, value):
    monkeypatch.setattr(csv_text, "BLOCK_BYTES", 5001)
    found = values(source("a;b;c\r\n" + '7;;"x\r\ny"\r\n' * 9000 + f"{last};{last};z"))
    assert found["a"] == [[first]] * 9000 + [[value]]
    assert found["b"] == [None] * 9000 + [[value]]
    assert found["c"] == [[b"x\r\ny"]] * 9000 + [[b"z"]]


def test_types_come_from_all_files(tmp_path):
    (tmp_path / "1.csv").write_text("a,b\n1.50,2\n")
    (tmp_path / "2.csv").write_text("b,a\n3,x\n")
    assert values(CsvTFXIO(str(tmp_path))) == {"a": [[b"1.50"], [b"x"]], "b": [[2], [3]]}


@pytest.mark.parametrize(
    ("content", "message", "record"),
    [
        ("id,fare\n1,2\n\n1.5,2\n", 'column "id" holds "1.5"', 1),
        ("id,fare\n1,-\n", "null_values=", 0),
        ("id,fare\n1,1e39\n", 'column "fare"', 0),
        ("id,fare\n1,2\n1\n", "has 1 cell, but there are 2 columns", 1),
        ('id,name\n1,a\n2,"b\n3,c\n', "never closed", 1),
        ('id,name\n1,a\n2,"b\n3,"c"\n', "after its closing quote", 1),
        ("id;fare\n1;2\n1;1,234\n", "decimal=", 1),
        ("id,name\n1,é\n".encode() + "2,é\n".encode("cp1252"), "encoding=", 1),
        ("名前\n太郎\n".encode("utf-16-le"), "encoding=", None),
        ("id,name\n1,a\n".encode("utf-32-be"), "encoding=", None),
        ("1,2\n3,4\n", "column_names=", None),
        ("id,ID ,id\n1,2,3\n", 'columns named "id"', None),
    ],
)
def test_errors_give_the_place_and_the_remedy(source, content, message, record):
    with pytest.raises(DataError, match=message) as caught:
        values(source(content, schema=SCHEMA))
    assert caught.value.file.endswith("data.csv")
    assert caught.value.record == record


def test_options_settle_ambiguity(source):
    assert values(source("a;b\n1,234;NA\n", decimal=",", null_values=["NA"]))["a"] == [[1.234]]
    assert values(source("a;b\n1,234;2\n", thousands=","))["a"] == [[1234]]
    assert values(source("a\nЖизнь".encode("cp1251"), encoding="cp1251")) == {
        "a": [["Жизнь".encode()]]
    }
    with pytest.raises(DataError, match="delimiter="):
        values(source("a;b,c\n1;2,3\n"))


@pytest.mark.parametrize("schema", [None, schema_of(city="BYTES")], ids=["inferred", "declared"])
@pytest.mark.parametrize("encoding", ["cp1250", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("city", ["Łódź", "Lodz"])
def test_another_encoding_must_be_named(source, schema, encoding, city):
    content = f"city\n{city}\n".encode(encoding)
    if not content.isascii() or b"\0" in content:
        with pytest.raises(DataError, match=r"data\.csv.* encoding="):
            values(source(content, schema=schema))
    assert values(source(content, schema=schema, encoding=encoding)) == {"city": [[city.encode()]]}


def test_a_stray_byte_is_an_error_at_its_record(source):
    content = b"a\n" + "é\n".encode() * 999_999 + b"\xe9\n"
    with pytest.raises(DataError, match="not UTF-8") as caught:
        values(source(content))
    assert caught.value.record == 999_999
    assert source(content, encoding="bytes").ToTable()["a"][-1].as_py() == [b"\xe9"]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_rows_do_not_depend_on_where_blocks_end(source, monkeypatch, end, encoding):
    lines = ["top", "skipped", "a,b", *['1,"é\n\n""x"', ""] * 9]
    content = (end.join(lines) + end).encode(encoding)
    for size in range(4, 40):
        monkeypatch.setattr(csv_text, "BLOCK_BYTES", size)
        found = values(
            source(content, skip_header_lines=2, skip_blank_lines=False, encoding=encoding)
        )
        assert found == {"a": [[1], None] * 9, "b": [['é\n\n"x'.encode()], None] * 9}, size


@pytest.mark.parametrize("bad", [b'"x"y,1', b'"x,1', b"x,1\ny,2", b"x,one", b"x"])
def test_a_bad_record_is_numbered_among_all_records(bad):
    options = CsvOptions(column_names=("a", "b"))
    schema = pa.schema([("b", pa.large_list(pa.int64()))])
    reader = CsvRecordReader(CsvRows(options, schema), None, Limits())
    with pytest.raises(DataError) as caught:
        reader.decode(Records.of([b"x,1", b"", b"x,2", b"x,3", bad]), 2)
    assert caught.value.row == 4


def test_a_typographic_minus_is_a_sign(source):
    assert values(source("a\n\N{MINUS SIGN}2.5\n")) == {"a": [[-2.5]]}


OPTIONS = {
    "column_names": ["a", "b"],
    "multivalent_columns": "b",
    "secondary_delimiter": "|",
    "raw_record_column_name": "raw",
}
LINES = [b'"x\ny",1|2', b"", b"z,"]


@pytest.mark.parametrize("skip", [True, False])
@pytest.mark.parametrize("schema", [None, schema_of(a="BYTES", b="INT")], ids=["none", "schema"])
def test_files_and_records_take_the_same_options(source, skip, schema):
    expected = {
        "a": [[b"x\ny"], None, [b"z"]],
        "b": [[1, 2], None, None],
        "raw": [[line] for line in LINES],
    }
    expected = {name: column[:: 1 + skip] for name, column in expected.items()}
    options = {**OPTIONS, "skip_blank_lines": skip, "schema": schema}
    assert values(source(b"\n".join([b"top", *LINES]), skip_header_lines=1, **options)) == expected
    reader = BeamRecordCsvTFXIO("text", **options)._source.shaping.reader
    assert reader.decode(Records.of(LINES), 3)[0].to_pydict() == expected
    assert len(reader.decode(Records.of([b""]), 1)[0]) == (not skip)


def test_raw_records_decode_on_beam(source):
    beam = pytest.importorskip("apache_beam")
    from apache_beam.testing.util import assert_that, equal_to

    io = source(CLEAN)
    with beam.Pipeline("FnApiRunner") as pipeline:
        batches = pipeline | io.RawRecordBeamSource() | io.RawRecordToRecordBatch(9)
        assert_that(batches | beam.Map(lambda batch: batch.to_pydict()), equal_to([ROWS]))


def test_all_outputs_agree(source):
    check_tfxio(source(CLEAN + CLEAN.partition("\n")[2] * 5, schema=SCHEMA))


def test_real_files_equal_pyarrow(data_dir):
    paths = sorted([*data_dir.rglob("*.csv"), *data_dir.rglob("*.csv.gz")])
    assert paths
    for path in paths:
        io = CsvTFXIO(str(path))
        types = {column.name: strip_list_types(column.type)[0] for column in io.ArrowSchema()}
        expected = pyarrow.csv.read_csv(
            path,
            read_options=pyarrow.csv.ReadOptions(column_names=list(types), skip_rows=1),
            parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True),
            convert_options=pyarrow.csv.ConvertOptions(
                column_types=types, strings_can_be_null=True, null_values=[""]
            ),
        )
        assert values(io) == {
            name: [None if value is None else [value] for value in column]
            for name, column in expected.to_pydict().items()
        }, path


def test_csv_spectrum_equals_its_json(data_dir):
    for path in (data_dir / "csv/csv-spectrum/json").iterdir():
        rows = json.loads(path.read_text())
        schema = schema_of(**dict.fromkeys(rows[0], "BYTES"))
        io = CsvTFXIO(str(path.parents[1] / f"csvs/{path.stem}.csv"), schema=schema)
        assert values(io) == {
            name: [[row[name].encode()] if row[name] else None for row in rows] for name in rows[0]
        }


def test_taxi_trips_equal_parquet(data_dir):
    taxi = data_dir / "tfx_taxi"
    schema = str(taxi / "schema_gen/schema.pbtxt")
    ours = CsvTFXIO(str(taxi / "external/csv/data.csv"), schema=schema)
    theirs = ParquetTFXIO(str(taxi / "external/parquet/data.parquet"), schema=schema)
    expected = values(theirs)
    assert expected["company"].count([b"nan"]) == 3462  # how the Parquet file spells "missing"
    expected["company"] = [None if row == [b"nan"] else row for row in expected["company"]]
    assert ours.ArrowSchema() == theirs.ArrowSchema()
    assert values(ours) == expected
    names = [name for name in ours.TensorRepresentations() if name != "company"]
    np.testing.assert_equal(
        *(list(io.Project(names).NumpyBatches(batch_size=4096)) for io in (ours, theirs))
    )
