"""Opens the files of text formats, whatever their compression."""

import codecs
import io
import re
import zlib
from typing import BinaryIO

from tfxio_lite.formats.interface import Fragment
from tfxio_lite.storage.compression import Inflated, codec_of, peek
from tfxio_lite.storage.download import limit_read_ahead
from tfxio_lite.storage.files import File

DELIMITERS = ",\t;|"  # those that are detected
CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")  # text seldom has one
DOS_END_OF_FILE = b"\x1a"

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
        return bool(CONTROL_BYTE.search(start.removesuffix(DOS_END_OF_FILE)))
    return False
