"""Compressed TFRecord and CSV files, from the standard library's and pyarrow's compressors."""

import bz2
import io
import lzma
import random
import zipfile
import zlib

import pyarrow as pa
import pytest

import tfxio_lite as tl
from tfxio_lite.errors import DamagedDataError
from tfxio_lite.storage.compression import Inflated

from support.records import example, flipped, frame, ids, rows_of

pytestmark = pytest.mark.filterwarnings("error")

NOISE = random.Random(0)
RECORDS = b"".join(frame(example(id=i, noise=NOISE.randbytes(40))) for i in range(500))


def cut(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


def size_of(data):
    return len(data).to_bytes(4, "big")


def tensorflow_snappy(data):
    blocks = [pa.compress(part, "snappy", asbytes=True) for part in cut(data, 3000)]
    return b"".join(size_of(block) + block for block in blocks)


def hadoop_snappy(data):
    return b"".join(size_of(run) + tensorflow_snappy(run) for run in cut(data, 7000)) + bytes(4)


def zip_of(data):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        writer.writestr("a", data)
    return archive.getvalue()


def zstd_of_a_2_gib_window(data):
    last_raw_block = (len(data) << 3 | 1).to_bytes(3, "little")
    return b"\x28\xb5\x2f\xfd\x00" + bytes([21 << 3]) + last_raw_block + data


READABLE = pytest.mark.parametrize(
    "compress", [bz2.compress, lzma.compress, tensorflow_snappy, hadoop_snappy]
)
UNREADABLE = {
    "with lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
    " zip": zip_of,
    "with lzma": lambda data: lzma.compress(data, lzma.FORMAT_ALONE),
    "zstd stream has a window": zstd_of_a_2_gib_window,
}


@READABLE
def test_tfrecords_are_read_from_every_stream_of_a_file(compress, tmp_path):
    (tmp_path / "a").write_bytes(b"".join(map(compress, [RECORDS[:999], b"", RECORDS[999:]])))
    assert ids(tl.open(tmp_path)) == list(range(500))
    assert tl.open(tmp_path).NumRows() == 500


@READABLE
@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: flipped(data, 1, 0x40)])
def test_a_damaged_second_stream_is_an_error_or_is_skipped(compress, damage, tmp_path):
    (tmp_path / "a").write_bytes(compress(RECORDS) + damage(compress(frame(example(id=500)))[:-20]))
    with pytest.raises(DamagedDataError, match=r"/a, record 50[01].* stream is (damaged|trunc)"):
        ids(tl.TFExampleRecord(tmp_path))
    with pytest.warns(UserWarning, match="skipping it"):
        assert ids(tl.TFExampleRecord(tmp_path, on_corrupt="skip"))[:500] == list(range(500))


@pytest.mark.parametrize("codec", ["gzip", "zlib", "bzip2", "xz", "zstd"])
def test_a_failure_of_the_store_is_never_taken_for_damage(codec):
    class Failing(io.BytesIO):
        def read(self, *arguments):
            raise OSError("the compressed stream is out of reach")

        readinto = read

    with pytest.raises(OSError, match="out of reach"):
        Inflated(Failing(), codec).read(1)


def test_the_snappy_that_tensorflow_writes_is_read(tmp_path):
    tf = pytest.importorskip("tensorflow")
    records = [example(id=i, pad=b"x" * (400_000 if i == 7 else 900)) for i in range(500)]
    dataset = tf.data.Dataset.from_tensor_slices(records)
    tf.raw_ops.DatasetToTFRecord(
        input_dataset=tf.data.experimental.to_variant(dataset),
        filename=str(tmp_path / "a"),
        compression_type="SNAPPY",
    )
    assert (tmp_path / "a").stat().st_size < 400_000
    assert ids(tl.open(tmp_path)) == list(range(500))


def test_hadoops_empty_file_has_no_rows(tmp_path):
    (tmp_path / "part-0.snappy").write_bytes(bytes(4))
    assert tl.TFExampleRecord(tmp_path).NumRows() == 0


@pytest.mark.parametrize(
    ("name", "compress"),
    [
        ("a", zlib.compress),
        ("a", bz2.compress),
        ("a", lzma.compress),
        ("a.csv.snappy", hadoop_snappy),
    ],
)
def test_csv_is_read_from_every_stream_of_a_file(name, compress, tmp_path):
    (tmp_path / name).write_bytes(compress(b"id,x\n1,a\n2") + compress(b",b\n"))
    assert ids(tl.open(tmp_path)) == [1, 2]


@pytest.mark.parametrize("level", [0, 1, 9])
@pytest.mark.parametrize(("header", "row"), [("id,x\n", "%d,a\n"), ("", '{"id": %d}\n')])
def test_text_is_read_from_zlib(header, row, level, tmp_path):
    text = header + "".join(row % number for number in range(2000))
    (tmp_path / "a").write_bytes(zlib.compress(text.encode(), level))
    assert ids(tl.open(tmp_path)) == list(range(2000))


@pytest.mark.parametrize("rows", [2, 300])
@pytest.mark.parametrize(("name", "end"), [("a", b""), ("a.csv", b"\x1a")])
def test_text_that_zlib_inflates_is_text(name, end, rows, tmp_path):
    text = b"x^2,id\n" + b"4,1\n" * rows + end
    assert zlib.decompressobj().decompress(text[:1024])
    (tmp_path / name).write_bytes(text)
    assert rows_of(tl.open(tmp_path)) == [{"x^2": [4], "id": [1]}] * rows


def test_json_lines_are_read_from_snappy(tmp_path):
    (tmp_path / "a.jsonl.snappy").write_bytes(hadoop_snappy(b'{"id": 1}\n{"id": 2}\n'))
    assert ids(tl.open(tmp_path)) == [1, 2]


@pytest.mark.parametrize("name", ["BZh", "BZh9", "BZh91AY&SY_and_more", "HK", "XGB", "x^2"])
def test_text_that_starts_like_a_codec_is_text(name, tmp_path):
    (tmp_path / "a").write_text(f"{name},y\n1,2\n")
    assert rows_of(tl.open(tmp_path)) == [{name: [1], "y": [2]}]


@pytest.mark.parametrize("words", UNREADABLE)
def test_what_cannot_be_read_is_named_and_never_skipped(words, tmp_path):
    (tmp_path / "a").write_bytes(UNREADABLE[words](RECORDS))
    (tmp_path / "b").write_bytes(UNREADABLE[words](b"id\n1\n"))
    for read in (
        lambda: ids(tl.TFExampleRecord(tmp_path / "a", on_corrupt="skip")),
        lambda: ids(tl.CsvTFXIO(tmp_path / "b")),
    ):
        with pytest.raises(tl.DataError, match=f"/[ab].*{words}") as caught:
            read()
        assert "damaged" not in caught.value.reason
