"""Every cut and every changed byte gives the whole data or a DataError."""

import gzip
import io
import random
import zlib

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
import zstandard

import tfxio_lite as tl

from support.optional import beam
from support.records import example, flipped, frame, rows_of, schema_of

# The first has ten bytes, so that the file starts with a line feed.
RECORDS = [b"\n\x00" * 5] + [example(id=i, text="word " * i, x=i / 3) for i in range(6)]
PLAIN = b"".join(map(frame, RECORDS))
FILES = {
    "plain": PLAIN,
    "gzip": gzip.compress(PLAIN, mtime=0),
    "zlib": zlib.compress(PLAIN),
    "zstd": zstandard.ZstdCompressor(write_checksum=True).compress(PLAIN),
    "zstd without a checksum": zstandard.compress(PLAIN),
}
ROWS = [{"id": i, "text": f"row {i}", "xs": [i / 2] * (i % 3)} for i in range(300)]


def outcome(path, content, **options):
    """The rows, or None after a DataError that names the file."""
    path = path.with_name(f"{path.name}-{zlib.crc32(content)}")  # a new name, as times are coarse
    path.write_bytes(content)
    try:
        return rows_of(tl.open(path, **options), num_threads=1)
    except tl.DataError as error:
        assert str(path) in str(error)
        return None
    finally:
        path.unlink()


@pytest.mark.parametrize("name", FILES)
def test_every_cut_of_a_tfrecord_file_is_an_error_but_between_plain_records(tmp_path, name):
    content = FILES[name]
    read = [
        at for at in range(1, len(content)) if outcome(tmp_path / "f", content[:at]) is not None
    ]
    between = [len(b"".join(map(frame, RECORDS[:count]))) for count in range(1, len(RECORDS))]
    assert read == (between if name == "plain" else [])


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_every_changed_byte_of_a_tfrecord_file_is_an_error_or_harmless(tmp_path, name):
    whole = outcome(tmp_path / "f", FILES[name])
    assert len(whole) == len(RECORDS)
    for at in range(len(FILES[name])):
        for mask in 0xFF, 1 << at % 8:
            assert outcome(tmp_path / "f", flipped(FILES[name], at, mask)) in (None, whole), at


def parquet(**options):
    stream = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(ROWS), stream, row_group_size=100, **options)
    return stream.getvalue()


def avro(codec):
    types = {"id": "long", "text": "string", "xs": {"type": "array", "items": "double"}}
    fields = [{"name": name, "type": type_} for name, type_ in types.items()]
    stream, schema = io.BytesIO(), {"type": "record", "name": "row", "fields": fields}
    fastavro.writer(
        stream, schema, ROWS, codec, sync_interval=2000, sync_marker=b"0123456789abcdef"
    )
    return stream.getvalue()


def sampled(positions, count=150):
    return random.Random(0).sample(positions, min(count, len(positions)))


def test_a_cut_parquet_file_is_an_error(tmp_path):
    content = parquet()
    for at in [*sampled(range(1, len(content))), *range(len(content) - 12, len(content))]:
        assert outcome(tmp_path / "f", content[:at]) is None, at


@pytest.mark.parametrize("compression", ["none", "snappy"])
def test_checksums_catch_every_change_to_a_parquet_page(tmp_path, compression):
    content = parquet(write_page_checksum=True, compression=compression, use_dictionary=False)
    footer = pq.read_metadata(io.BytesIO(content))
    chunks = [footer.row_group(g).column(c) for g in range(3) for c in range(3)]
    header_bytes = 80  # at most, with its statistics
    ends = [(c.data_page_offset, c.data_page_offset + c.total_compressed_size) for c in chunks]
    for at in sampled([at for start, stop in ends for at in range(start + header_bytes, stop)]):
        assert outcome(tmp_path / "f", flipped(content, at, 1 << at % 8)) is None, at


@pytest.mark.parametrize("checksums", [False, True])
def test_no_change_to_a_parquet_file_crashes_or_loses_rows(tmp_path, checksums):
    content = parquet(write_page_checksum=checksums)
    for at in sampled(range(len(content)), 400):
        rows = outcome(tmp_path / "f", flipped(content, at, 1 << at % 8))
        assert rows is None or len(rows) == len(ROWS), at


def test_a_row_group_whose_count_is_lost_is_an_error(tmp_path):
    content, count = parquet(), b"\x16\xc8\x01"  # the Thrift field for 100
    at = content.rindex(count)
    assert outcome(tmp_path / "f", content[:at] + b"\x16\x80\x00" + content[at + 3 :]) is None


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy"])
def test_a_cut_avro_file_is_an_error_but_between_blocks(tmp_path, codec):
    content = avro(codec)
    for at in sampled(range(1, len(content))):
        read = outcome(tmp_path / "f", content[:at]) is not None
        assert read == content[:at].endswith(b"0123456789abcdef"), at


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "bzip2", "xz"])
def test_no_change_to_an_avro_file_loses_rows_and_checksums_catch_the_rest(tmp_path, codec):
    content = avro(codec)
    whole, blocks = outcome(tmp_path / "f", content), content.index(b"0123456789abcdef")
    for at in sampled(range(len(content))):
        rows = outcome(tmp_path / "f", flipped(content, at, 1 << at % 8))
        assert rows is None or len(rows) == len(ROWS), at
        if codec not in ("null", "deflate") and at >= blocks:
            assert rows in (None, whole), at


@pytest.fixture
def damaged(tmp_path):
    (tmp_path / "part").write_bytes(flipped(PLAIN, 45, 1))
    text = f"{tmp_path / 'part'}, record 1, offset 26: the record's data fails its CRC check"
    return tl.open(tmp_path, schema_of({"id": "INT"})), text


def test_an_error_keeps_its_text_through_tfdataset(damaged):
    with pytest.raises(tf.errors.InvalidArgumentError, match=damaged[1]):
        list(damaged[0].TFDataset())


@pytest.mark.filterwarnings("ignore:.*fork")
def test_an_error_keeps_its_text_and_type_through_dataloader_workers(damaged):
    loader = pytest.importorskip("torch.utils.data").DataLoader
    with pytest.raises(tl.DataError, match=damaged[1]):
        list(loader(damaged[0].TorchDataset(), batch_size=None, num_workers=2))


def test_an_error_keeps_its_text_through_beam(damaged):
    with pytest.raises(Exception, match=damaged[1]), beam.Pipeline("FnApiRunner") as pipeline:
        _ = pipeline | damaged[0].BeamSource()


def test_stored_counts_expose_a_cut_between_records_on_beam_too(tmp_path):
    pytest.importorskip("apache_beam")
    (tmp_path / "part").write_bytes(PLAIN)
    tl.open(tmp_path).SaveRowCounts()
    (tmp_path / "part").write_bytes(frame(RECORDS[0]))
    with pytest.raises(tl.DataError, match=r"part: this file has become shorter.* counted 7 rows"):
        tl.open(tmp_path).BeamSource()


def test_stored_counts_expose_a_lost_file_of_any_format(tmp_path):
    written = tl.write(pa.table({"x": range(9000)}), tmp_path, "parquet", file_bytes=20_000)
    (tmp_path / written.files[1]).unlink()
    with pytest.raises(tl.DataError, match=written.files[1]):
        tl.open(tmp_path).NumRows()
