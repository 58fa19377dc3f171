"""Opens the files of text formats, whatever their compression, and reads their lines."""

import codecs
import io
import itertools
import re
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from tfxio_lite.errors import DataError
from tfxio_lite.formats.interface import Fragment
from tfxio_lite.limits import Limits, describe_limit
from tfxio_lite.storage.compression import Inflated, codec_of, peek
from tfxio_lite.storage.download import limit_read_ahead
from tfxio_lite.storage.files import File

DELIMITERS = ",\t;|"  # those that are detected
CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")  # text seldom has one
RAW = "bytes"  # the value of encoding= that leaves bytes as they are
ENCODING_REMEDY = f'pass encoding="..." to name its encoding, or encoding="{RAW}" to keep its bytes'

_DOS_END_OF_FILE = b"\x1a"
_FIRST_CHUNK_BYTES = 2**17  # so that a header, and the first rows, come quickly
_TAIL_BYTES = 2**13
_TRIED_BYTES = 2**10
_BLOCK_TYPE_BITS = 0b110  # of deflate; 0 is a stored block, whose length zlib checks


def open_text(file: File) -> BinaryIO:
    """Like `file.open(decompress=True)`, but it also inflates zlib, which it can tell from text."""
    stream = file.open(decompress=True)
    if stream.seekable() and is_zlib(peek(stream, _TRIED_BYTES)):
        return io.BufferedReader(Inflated(stream, "zlib", file.path))
    return stream


def open_text_of(fragment: Fragment) -> BinaryIO:
    """Opens a whole file as `open_text` does, or else just the bytes of a block."""
    if fragment.stop is None:
        return open_text(fragment.file)
    with fragment.file.open() as stream:
        limit_read_ahead(stream, fragment.stop)
        stream.seek(fragment.start)
        return io.BytesIO(stream.read(fragment.stop - fragment.start))


def is_transcoded(encoding: str | None) -> bool:
    """Tells whether `read_lines` changes the bytes. Raises a LookupError for an unknown codec."""
    return encoding not in (None, RAW) and not codecs.lookup(str(encoding)).name.startswith("utf-8")


def read_lines(
    stream: BinaryIO, encoding: str | None, chunk_bytes: int, limits: Limits
) -> Iterator[bytes]:
    """Yields a stream's text in chunks of whole lines. The last line is given a line break.

    Text in another encoding becomes UTF-8. Any other is unchanged, with its byte-order mark, and is
    left for `check_utf8`, which may run on another thread.
    """
    sizes = itertools.chain([min(chunk_bytes, _FIRST_CHUNK_BYTES)], itertools.repeat(chunk_bytes))
    is_local = isinstance(getattr(stream, "raw", None), io.FileIO)
    may_look_ahead = is_local and chunk_bytes > _TAIL_BYTES and not is_transcoded(encoding)
    reads = _read_to_line_ends(stream, sizes) if may_look_ahead else map(stream.read, sizes)
    chunks: Iterator[bytes] = itertools.takewhile(len, reads)
    if encoding and is_transcoded(encoding):
        chunks = map(str.encode, codecs.iterdecode(chunks, encoding))
    rest = bytearray()
    try:
        for chunk in chunks:
            # A carriage return at the very end may be half of a line break.
            end = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1
            if end == len(chunk) > 0 and not rest:
                yield chunk
            elif end:
                lines = b"".join([rest, memoryview(chunk)[:end]])
                rest = bytearray(chunk[end:])
                del chunk  # or each open file would hold its text twice
                yield lines
            else:
                rest += chunk
            if len(rest) > limits.max_record_bytes + len(codecs.BOM_UTF8):
                raise DataError(
                    f"a line is longer than {describe_limit(limits, 'max_record_bytes')}"
                )
    except UnicodeError as error:
        reason = f"the text from here on is not all {encoding} ({error}); pass another encoding="
        raise DataError(reason) from None
    if last := bytes(rest).removesuffix(_DOS_END_OF_FILE):
        yield last + b"\n"


def _read_to_line_ends(stream: BinaryIO, sizes: Iterator[int]) -> Iterator[bytes]:
    """Looks where a chunk's last whole line ends before reading it, which spares a copy."""
    for stop in itertools.accumulate(sizes, initial=stream.tell()):
        if (start := stream.tell()) < stop:
            at = stream.seek(max(stop - _TAIL_BYTES, start))
            _, line_break, rest = stream.read(stop - at).rpartition(b"\n")
            end = stream.tell() - len(rest) if line_break and b"\r" not in rest else stop
            stream.seek(start)
            yield stream.read(end - start)


def take_lines(text: bytes, stop: int) -> bytes:
    """Returns a text's first lines, or for a negative `stop` all but the last."""
    return b"".join(text.splitlines(keepends=True)[:stop]) if stop else b""


def check_utf8(text: bytes, encoding: str | None) -> None:
    """Raises a DataError whose `row` is the number of the first line that is not UTF-8."""
    try:
        if encoding != RAW and not text.isascii():
            text.decode()
    except UnicodeDecodeError as error:
        row = len(text[: error.start + 1].splitlines()) - 1
        raise DataError(f"the text is not UTF-8; {ENCODING_REMEDY}", row=row) from None


def check_first_line(start: bytes, encoding: str | None) -> None:
    """Refuses UTF-16 and UTF-32, whose zero bytes could pass for UTF-8."""
    if encoding is None and re.match(rb"[\r\n]*[^\r\n]*(\0[\r\n]|[\r\n]\0)", start):
        raise DataError(f"the text has zero bytes, so it is not UTF-8; {ENCODING_REMEDY}")


def is_zlib(start: bytes) -> bool:
    """Tells whether a file's first bytes are a zlib stream, and not text that looks like one.

    A line such as "HK,US" starts with a valid zlib header, and some text even inflates without an
    error. So the stream must also pass a check of its own, or have bytes that text does not have.
    """
    if codec_of(start) != "zlib":
        return False
    start = start[:_TRIED_BYTES]
    inflater = zlib.decompressobj()
    try:
        inflated = inflater.decompress(start)
    except zlib.error:
        return False
    is_stored = bool(inflated) and not start[2] & _BLOCK_TYPE_BITS
    return inflater.eof or is_stored or _is_binary(start)


def _is_binary(start: bytes) -> bool:
    """One sign is not enough: Hive's delimiter is a control byte, and Windows-1252 is not UTF-8."""
    try:
        codecs.getincrementaldecoder("utf-8")().decode(start)
    except UnicodeDecodeError:
        return bool(CONTROL_BYTE.search(start.removesuffix(_DOS_END_OF_FILE)))
    return False
