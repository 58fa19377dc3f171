import gzip

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl

from support.records import example, frame, schema_of, sequence_example

CSV = "x,s\n1,a\n2,b\n"
ROWS = [{"x": 1, "s": "a"}, {"x": 2, "s": "b"}]
FIELDS = [{"name": "x", "type": "long"}, {"name": "s", "type": "string"}]


def write_avro(path):
    with path.open("wb") as stream:
        fastavro.writer(stream, {"type": "record", "name": "Row", "fields": FIELDS}, ROWS)


def content(data):
    return lambda path: path.write_bytes(data)


@pytest.mark.parametrize(
    ("write", "reader"),
    [
        (content(b"".join(frame(example(**row)) for row in ROWS)), tl.TFExampleRecord),
        (
            content(b"".join(frame(sequence_example(row, {"q": [[1]]})) for row in ROWS)),
            tl.TFSequenceExampleRecord,
        ),
        (lambda path: pq.write_table(pa.Table.from_pylist(ROWS), path), tl.ParquetTFXIO),
        (write_avro, tl.AvroTFXIO),
        (content(CSV.encode()), tl.CsvTFXIO),
        (content(gzip.compress(CSV.encode())), tl.CsvTFXIO),
    ],
)
def test_content_chooses_the_reader_and_every_format_gives_the_same_batch(tmp_path, write, reader):
    write(tmp_path / "data")
    io = tl.open(tmp_path, schema_of({"x": "INT", "s": "BYTES"}))
    assert type(io) is reader
    types = {"x": pa.large_list(pa.int64()), "s": pa.large_list(pa.large_binary())}
    expected = pa.record_batch({"x": [[1], [2]], "s": [[b"a"], [b"b"]]}, pa.schema(types))
    assert list(io.RecordBatches()) == [expected]


def test_a_tfrecord_file_with_a_damaged_start_is_not_taken_for_text(tmp_path):
    (tmp_path / "a").write_bytes(b"x" + frame(b"one,two\n" * 9)[1:])
    with pytest.raises(tl.DataError, match=r"/a, record 0.*CRC"):
        list(tl.open(tmp_path).RecordBatches())
