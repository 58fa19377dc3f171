"""TFRecord framing, compression and damaged files."""

import gzip
import random
import zlib

import google_crc32c
import pyarrow as pa
import pytest

import tfxio_lite as tl
from tfxio_lite._native import _core

from support.records import example, frame, header, rows_of, write_tfrecord

CODECS = {
    "plain": bytes,
    "gzip": lambda data: gzip.compress(data, 1, mtime=0),
    "zlib": lambda data: zlib.compress(data, 1),
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
}
COMPRESSED = ["gzip", "zlib", "zstd"]
SIZE = len(frame(example(id=0)))  # of each frame of `framed`, for ids below 128


def framed(ids) -> bytes:
    return b"".join(frame(example(id=id_)) for id_ in ids)


def ids_in(files) -> list[int]:
    return [row["id"][0] for row in rows_of(tl.TFExampleRecord(files))]


def error_of(path: str) -> tl.DataError:
    with pytest.raises(tl.DataError) as caught:
        ids_in(path)
    error = caught.value
    assert error.file == path
    assert str(error).startswith(f"{path}, record {error.record}, offset {error.offset}: ")
    return error


@pytest.fixture
def write(tmp_path):
    def write(data: bytes, name: str = "data") -> str:
        (tmp_path / name).write_bytes(data)
        return str(tmp_path / name)

    return write


@pytest.mark.parametrize("portable", [False, True])
def test_crc32c_at_every_length_and_alignment(portable):
    assert _core.crc32c(b"123456789", portable=portable) == 0xE3069283
    data = random.Random(0).randbytes(2**20 + 16)
    around_powers = [m * 2**p + d for p in range(8, 19) for m in (1, 3) for d in (-1, 0, 1)]
    for size in [*range(1100), *around_powers]:
        piece = memoryview(data)[size % 9 :][:size]
        assert _core.crc32c(piece, portable=portable) == google_crc32c.value(bytes(piece)), size


def test_compression_is_detected_for_each_file_whatever_its_name(tmp_path, write):
    names = ["a.gz", "b.zst", "c.tfrecord", "d.zlib"]
    for index, (name, compress) in enumerate(zip(names, CODECS.values(), strict=True)):
        write(compress(framed([2 * index, 2 * index + 1])), name)
    assert ids_in(str(tmp_path / "*")) == list(range(8))


@pytest.mark.parametrize("codec", CODECS)
def test_open_sees_through_compression(write, codec):
    assert rows_of(tl.open(write(CODECS[codec](framed([7]))))) == [{"id": [7]}]


@pytest.mark.parametrize("magic", [b"\x1f\x8b", b"\x1f\x8b\x08", b"\x78\x9c", b"\x78\x01"])
def test_a_length_that_looks_like_magic_bytes_is_a_length(write, magic):
    length = int.from_bytes(magic, "little")
    candidates = (example(id=1, pad=bytes(length - spare)) for spare in range(60))
    data = frame(next(payload for payload in candidates if len(payload) == length))
    assert data.startswith(magic)
    assert ids_in(write(data)) == [1]


@pytest.mark.parametrize("codec", ["gzip", "zstd"])
def test_an_empty_member_does_not_end_the_file(write, codec):
    members = [b"", framed([0, 1]), b"", framed([2]), b""]
    assert ids_in(write(b"".join(map(CODECS[codec], members)))) == [0, 1, 2]


def test_thousands_of_gzip_members_may_cut_records_anywhere(write):
    rng = random.Random(0)
    data = b"".join(frame(example(id=i, pad=rng.randbytes(300))) for i in range(2000))
    members = (CODECS["gzip"](data[at : at + 101]) for at in range(0, len(data), 101))
    assert ids_in(write(b"".join(members))) == list(range(2000))


@pytest.mark.parametrize("codec", CODECS)
def test_an_empty_file_has_no_rows(tmp_path, write, codec):
    assert ids_in(write(CODECS[codec](b""), "a")) == []
    write(framed([1]), "b")
    assert rows_of(tl.open(str(tmp_path))) == [{"id": [1]}]


@pytest.mark.parametrize("codec", CODECS)
def test_every_cut_inside_a_record_is_an_error(write, codec):
    data = framed(range(3))
    for cut in range(1, len(data)):
        path = write(CODECS[codec](data[:cut]))
        whole, rest = divmod(cut, SIZE)
        if rest:
            error = error_of(path)
            assert (error.record, error.offset) == (whole, whole * SIZE)
        else:
            assert ids_in(path) == list(range(whole))


@pytest.mark.parametrize("codec", COMPRESSED)
def test_every_cut_of_a_compressed_stream_is_an_error(write, codec):
    data = CODECS[codec](framed(range(10)))
    for cut in range(1, len(data)):
        error = error_of(write(data[:cut]))
        assert error.offset == error.record * SIZE


def test_every_cut_of_a_later_gzip_member_is_an_error(write):
    first, second = CODECS["gzip"](framed([0, 1])), CODECS["gzip"](framed([2]))
    for cut in range(1, len(second)):
        assert error_of(write(first + second[:cut])).record >= 2


@pytest.mark.parametrize("codec, at", [("gzip", -1), ("gzip", -6), ("zlib", -1)])
def test_a_wrong_stream_checksum_is_an_error(write, codec, at):
    data = bytearray(CODECS[codec](framed(range(3))))
    data[at] ^= 1
    error_of(write(data))


@pytest.mark.parametrize("codec", COMPRESSED)
def test_other_bytes_after_a_compressed_stream_are_an_error(write, codec):
    error_of(write(CODECS[codec](framed([0])) + framed([1])))


@pytest.mark.parametrize("codec", ["plain", "gzip"])
@pytest.mark.parametrize("record", [0, 2])
def test_any_changed_byte_of_a_frame_fails_a_crc(write, codec, record):
    for at in range(SIZE):
        data = bytearray(framed(range(4)))
        data[record * SIZE + at] ^= 0x40
        error = error_of(write(CODECS[codec](data)))
        assert (error.record, error.offset) == (record, record * SIZE)
        assert "CRC" in str(error)


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("length", [2**29, 2**40, 2**63, 2**64 - 1])
def test_a_huge_length_with_a_valid_crc_is_an_error(write, codec, length):
    error = error_of(write(CODECS[codec](framed([0]) + header(length) + b"little")))
    assert (error.record, error.offset) == (1, SIZE)


@pytest.mark.parametrize("codec", CODECS)
def test_records_of_several_megabytes(write, codec):
    rng = random.Random(0)
    blobs = [b"a", rng.randbytes(2**21 + 5), b"", bytes(9 * 2**20), b"z"]
    path = write(CODECS[codec](b"".join(frame(example(blob=blob)) for blob in blobs)))
    io = tl.TFExampleRecord(path)
    assert [zlib.crc32(row["blob"][0]) for row in rows_of(io, 2)] == list(map(zlib.crc32, blobs))
    assert io.NumRows() == 5


def test_a_payload_may_hold_frames(tmp_path):
    path = write_tfrecord(tmp_path / "data", [example(id=i, inner=framed([9])) for i in range(3)])
    assert ids_in(path) == [0, 1, 2]


def test_batches_are_exact_across_files(tmp_path, write):
    for index, ids in enumerate([range(5), [], [5], range(6, 23)]):
        write(framed(ids), f"part-{index}")
    batches = list(tl.TFExampleRecord(str(tmp_path)).RecordBatches(batch_size=4))
    assert [len(batch) for batch in batches] == [4, 4, 4, 4, 4, 3]
    assert [id_ for batch in batches for id_ in batch["id"].flatten().to_pylist()] == list(
        range(23)
    )


@pytest.mark.parametrize("codec", ["plain", "gzip"])
def test_batches_come_before_the_end_of_the_file_is_read(write, codec):
    one = frame(example(pad=bytes(2**14)))
    path = write(CODECS[codec](one * 2000 + one[:-1]))
    rows = 0
    with pytest.raises(tl.DataError) as caught:
        for batch in tl.TFExampleRecord(path).RecordBatches(batch_size=10):
            rows += len(batch)
    assert rows >= 1000
    assert (caught.value.record, caught.value.offset) == (2000, 2000 * len(one))
