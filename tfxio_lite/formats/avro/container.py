"""The framing of Avro container files: header, blocks and codecs."""

import bz2
import io
import lzma
from collections.abc import Callable, Generator
from typing import BinaryIO, NamedTuple, cast

import pyarrow as pa
from isal import isal_zlib
from isal.igzip_lib import IsalError

from tfxio_lite.errors import DataError, describe_unknown, errors_name_file
from tfxio_lite.formats.interface import Fragment
from tfxio_lite.limits import Limits, describe_limit
from tfxio_lite.storage.download import limit_read_ahead
from tfxio_lite.storage.overlap import is_downloaded

_MAGIC = b"Obj\x01"
_SYNC_BYTES = 16
_MOST_VARINT_BYTES = 10
_SNAPPY_CRC_BYTES = 4  # at the end of a block
_RAW_DEFLATE = -15  # the `wbits` of a stream without a header or checksum
_BUFFER_BYTES = 2**18  # blocks are often of 16 kB, too little for a system call each
_CODEC_ERRORS = OSError, ValueError, lzma.LZMAError, cast(type[Exception], IsalError)


class Header(NamedTuple):
    """What a file says before its first block. `sync` is the marker that ends each block."""

    schema: bytes
    codec: str
    sync: bytes


class AvroBlock(NamedTuple):
    """Avro's unit of compression. `start` and `stop` are byte offsets in the file."""

    first_row: int
    num_rows: int
    start: int
    stop: int
    data: bytes  # as stored, so maybe compressed


def _read_varint(stream: BinaryIO) -> tuple[int, int]:
    """Returns the number, and how many bytes it took."""
    value = 0
    for index in range(_MOST_VARINT_BYTES):
        if not (byte := stream.read(1)):
            raise DataError("the file is cut short")
        value |= (byte[0] & 0x7F) << 7 * index
        if byte[0] < 0x80:
            return value, index + 1
    raise DataError(f"the file is damaged: a number runs past {_MOST_VARINT_BYTES} bytes")


class _Cursor:
    """Reads a stream. It keeps the position, as `tell` can cost a system call."""

    def __init__(self, stream: BinaryIO, file_size: int, position: int = 0) -> None:
        self.position = position
        self._stream = stream
        self._file_size = file_size

    def read(self, size: int) -> bytes:
        self.position += size
        return self._stream.read(size)

    def skip(self, size: int) -> None:
        self.position += size
        self._stream.seek(size, io.SEEK_CUR)

    def read_long(self) -> int:
        """Reads Avro's `long`, which is a zigzag varint."""
        value, size = _read_varint(self._stream)
        self.position += size
        return (value >> 1) ^ -(value & 1)

    def read_length(self) -> int:
        size = self.read_long()
        if not 0 <= size <= self._file_size - self.position:
            raise DataError(
                f"the file is cut short or damaged: a length of {size} does not fit in it"
            )
        return size


def read_header(stream: BinaryIO, file_size: int) -> Header:
    """Reads the header from the start of a file, and leaves the stream at the first block."""
    cursor = _Cursor(stream, file_size)
    if (magic := cursor.read(len(_MAGIC))) != _MAGIC:
        raise DataError(f"an Avro container file starts with {_MAGIC!r}, not {magic!r}")
    metadata = {}
    while count := cursor.read_long():
        if count < 0:
            cursor.read_long()  # the size of these entries
        for _ in range(abs(count)):
            key = cursor.read(cursor.read_length())
            metadata[key] = cursor.read(cursor.read_length())
    if len(sync := cursor.read(_SYNC_BYTES)) < _SYNC_BYTES:
        raise DataError("the file is cut short")
    if b"avro.schema" not in metadata:
        raise DataError("the Avro header has no schema")
    codec = metadata.get(b"avro.codec", b"null").decode(errors="replace")
    if codec not in _CODECS:
        raise DataError(describe_unknown("Avro codec", codec, _CODECS))
    return Header(metadata[b"avro.schema"], codec, sync)


def read_blocks(
    fragment: Fragment, limits: Limits, *, with_data: bool
) -> Generator[AvroBlock, None, None]:
    """Yields a fragment's blocks. Without `with_data`, only their framing is read and checked."""
    file = fragment.file
    stop = file.size if fragment.stop is None else fragment.stop
    row = fragment.first_row
    with file.open() as stream:
        sync = read_header(stream, file.size).sync
        limit_read_ahead(stream, fragment.stop)
        start = max(fragment.start, stream.tell())
        stream.seek(start)
        # A download has its own buffer, and must not be asked for more than the fragment.
        needs_buffer = with_data and not is_downloaded(file)
        cursor = _Cursor(_add_buffer(stream) if needs_buffer else stream, file.size, start)
        while cursor.position < stop:
            try:
                block = _read_block(cursor, row, sync, limits, with_data=with_data)
            except Exception:
                with errors_name_file(file.path, row):  # too slow to enter for each block
                    raise
            yield block
            row += block.num_rows


def _add_buffer(stream: BinaryIO) -> BinaryIO:
    return io.BufferedReader(cast(io.RawIOBase, stream), _BUFFER_BYTES)


def _read_block(
    cursor: _Cursor, first_row: int, sync: bytes, limits: Limits, *, with_data: bool
) -> AvroBlock:
    start = cursor.position
    num_rows = cursor.read_long()
    size = cursor.read_length()
    if not 0 <= num_rows <= limits.max_record_bytes:
        raise DataError(f"the file is damaged: a block claims {num_rows} rows")
    _check_size(size, limits)
    data = b""
    if with_data:
        data = cursor.read(size)
    else:
        cursor.skip(size)
    if cursor.read(_SYNC_BYTES) != sync:
        raise DataError("the file is cut short or damaged: a block has no sync marker")
    return AvroBlock(first_row, num_rows, start, cursor.position, data)


def _check_size(size: int, limits: Limits) -> None:
    if size > limits.max_record_bytes:
        raise DataError(f"a block has more bytes than {describe_limit(limits, 'max_record_bytes')}")


def decompress_block(block: AvroBlock, codec: str, limits: Limits) -> bytes:
    """Returns the bytes of a block's rows. A DataError has the block's first record."""
    try:
        data = _CODECS[codec](block.data, limits)
        _check_size(len(data), limits)
    except DataError as error:
        raise DataError(error.reason, record=block.first_row) from None
    except _CODEC_ERRORS as error:
        raise DataError(f"a {codec} block is damaged: {error}", record=block.first_row) from error
    return data


def _inflate(
    decompressor: "isal_zlib.Decompress | bz2.BZ2Decompressor | lzma.LZMADecompressor",
    data: bytes,
    limits: Limits,
) -> bytes:
    """Stops one byte past the limit, which is enough for the caller to refuse the block."""
    data = decompressor.decompress(data, limits.max_record_bytes + 1)
    if not decompressor.eof and len(data) <= limits.max_record_bytes:
        raise ValueError("its stream has no end")
    return data


def _inflate_snappy(data: bytes, limits: Limits) -> bytes:
    size, _ = _read_varint(io.BytesIO(data))
    _check_size(size, limits)
    body, crc = data[:-_SNAPPY_CRC_BYTES], data[-_SNAPPY_CRC_BYTES:]
    plain: bytes = pa.decompress(body, size, "snappy", asbytes=True)
    if isal_zlib.crc32(plain).to_bytes(_SNAPPY_CRC_BYTES, "big") != crc:
        raise ValueError("its checksum is wrong")
    return plain


def _inflate_zstandard(data: bytes, limits: Limits) -> bytes:
    plain = bytearray()
    with pa.CompressedInputStream(pa.BufferReader(data), "zstd") as stream:
        while len(plain) <= limits.max_record_bytes and (chunk := stream.read(_BUFFER_BYTES)):
            plain += chunk
    return bytes(plain)


_CODECS: dict[str, Callable[[bytes, Limits], bytes]] = {
    "null": lambda data, limits: data,
    "deflate": lambda data, limits: _inflate(isal_zlib.decompressobj(_RAW_DEFLATE), data, limits),
    "bzip2": lambda data, limits: _inflate(bz2.BZ2Decompressor(), data, limits),
    "xz": lambda data, limits: _inflate(lzma.LZMADecompressor(), data, limits),
    "snappy": _inflate_snappy,
    "zstandard": _inflate_zstandard,
}
