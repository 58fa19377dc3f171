"""Recognises a file's compression by its content, and inflates it as a stream."""

import bz2
import io
import lzma
import os
import re
from collections.abc import Callable
from typing import Any, BinaryIO, TypeVar, cast

import pyarrow as pa
from isal import igzip_lib
from isal.isal_zlib import _GzipReader
from typing_extensions import Buffer

from tfxio_lite.errors import DataError, locate
from tfxio_lite.storage import snappy

T = TypeVar("T")

HEAD_BYTES = 16  # what `codec_of` needs

_INPUT_BYTES = 2**18
_GZIP_INPUT_BYTES = 2**20  # isal takes the GIL only to read more
# The most that one read gives. A read that fails loses its bytes, except gzip's.
_OUTPUT_BYTES = {"gzip": 2**30, "zlib": 2**20}
_OTHER_OUTPUT_BYTES = 2**18
_XZ_MEMORY_BYTES = 2**28  # `xz -9` needs 65 MiB

# The codecs that _READERS lacks are here so that the error can name them.
_MAGIC = {
    "gzip": rb"\x1f\x8b",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # a frame, or a skippable frame
    # Text could start with "BZh", so this also matches the first block's header, or the end mark.
    "bzip2": rb"BZh[1-9](1AY&SY....[\x00-\x06]|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\x00",
    "lz4": rb"\x04\x22\x4d\x18|\x02\x21\x4c\x18|LZ4Block....\x00",
    "zip": rb"PK(\x03\x04|\x05\x06|\x07\x08)",
    "7z": rb"7z\xbc\xaf\x27\x1c",
    "rar": rb"Rar!\x1a\x07",
    "lzip": rb"LZIP\x01",
    "lzo": rb"\x89LZO\x00",
    "lzma": rb"\x5d\x00\x00..\xff{8}",
    "Unix compress (.Z)": rb"\x1f\x9d[\x89-\x90]",
    "snappy in its own framing (.sz)": rb"\xff\x06\x00\x00sNaPpY",
    "snappy in snappy-java's framing": rb"\x82SNAPPY\x00",
}
# These have no magic bytes. Hadoop also writes four zeros as the snappy stream of no bytes.
_SUFFIXES = {".br": "brotli", ".lz4": "lz4", ".lzo_deflate": "lzo", ".snappy": snappy.HADOOP}

_FAULTS: Any = (EOFError, OSError, igzip_lib.IsalError, lzma.LZMAError, snappy.BadBlock)

# What zstd and xz say of a stream that may well be sound, and so must not be skipped as damage.
# Their errors have no code, so only these words tell.
_UNREADABLE = {
    "requires too much memory": "has a window above 128 MiB, as from `zstd --long`",
    "Dictionary mismatch": "needs a dictionary",
    "Memory usage limit": "has a dictionary of 256 MiB or more",
    "unsupported options": "has an unknown filter",
}


class BrokenStream(Exception):
    """The compressed bytes are damaged or cut short."""


def peek(stream: BinaryIO, size: int) -> bytes:
    """Returns the first bytes of a stream that was just opened. Closes it if that fails."""
    try:
        head = stream.read(size)
        stream.seek(0)
    except BaseException:
        stream.close()
        raise
    return head


def codec_of(head: bytes) -> str | None:
    """Returns the compression that a file's first bytes announce, if any."""
    for codec, magic in _MAGIC.items():
        if re.match(magic, head, re.DOTALL):
            return codec
    # zlib has no magic bytes: it names deflate, has no preset dictionary, and divides by 31.
    is_deflate = len(head) >= 2 and head[0] & 0x8F == 8 and not head[1] & 0x20
    return "zlib" if is_deflate and (head[0] << 8 | head[1]) % 31 == 0 else None


def guess_codec(head: bytes, path: str) -> str | None:
    """Returns a compression without magic bytes that a file seems to have, if any.

    These signs are weak, so this is for a file that is known not to be plain.
    """
    return snappy.find_framing(head) or _SUFFIXES.get(os.path.splitext(path)[1])


def find_text_codec(head: bytes, path: str) -> str | None:
    """Returns the compression of a file that could start with anything if it were plain."""
    codec = codec_of(head)
    if codec and codec != "zlib":  # its two bytes are too weak to go by: they can begin a line
        return codec
    # Hadoop's codecs start with a size. Only the name tells that from other binary data.
    if head.startswith(b"\0") and os.path.splitext(path)[1] in _SUFFIXES:
        return guess_codec(head, path)
    return None


class Inflated(io.RawIOBase):
    """The inflated bytes of all members of a stream. Closing this closes the stream.

    Where the stream is damaged or cut short, the bytes before that come first, because
    `on_corrupt="skip"` keeps their records. The next read raises BrokenStream.

    A codec or a setting that cannot be read is no damage. It raises a DataError that names `path`.
    """

    def __init__(self, stream: BinaryIO, codec: str, path: str = "the stream") -> None:
        self._stream = stream
        self._codec = codec
        self._path = path
        self._fault: str | None = None
        if codec not in _READERS:
            self.close()
            raise DataError(
                f"the file is compressed with {codec}, which cannot be read; decompress it, or "
                "use gzip, zstd, bzip2 or xz",
                file=path,
            )
        self._source = _WatchedStream(stream)
        self._reader = _READERS[codec](cast(BinaryIO, self._source))

    def readable(self) -> bool:
        return True

    def close(self) -> None:
        self._stream.close()
        super().close()

    def readinto(self, buffer: Buffer) -> int:
        target = memoryview(buffer).cast("B")[: _OUTPUT_BYTES.get(self._codec, _OTHER_OUTPUT_BYTES)]
        if self._fault is None:
            start = self._reader.tell() if self._codec == "gzip" else None
            try:
                return int(self._reader.readinto(target)) if target else 0
            except DataError as error:
                locate(error, self._path)
                raise
            except _FAULTS as error:
                if self._source.has_failed:
                    raise
                self._refuse_if_unreadable(error)
                self._fault = _describe_fault(error, self._codec)
            if start is not None and self._reader.tell() > start:  # it wrote these, then failed
                return int(self._reader.tell() - start)
        raise BrokenStream(f"the {self._codec} stream is {self._fault}")

    def _refuse_if_unreadable(self, error: Exception) -> None:
        for words, reason in _UNREADABLE.items():
            if words in str(error):
                raise DataError(
                    f"the {self._codec} stream {reason}, and cannot be read; decompress the file, "
                    "or compress it with the default settings",
                    file=self._path,
                ) from error


def _describe_fault(error: Exception, codec: str) -> str:
    if isinstance(error, EOFError):
        return "truncated: it has no end"
    if codec == "zstd":  # pyarrow raises the same type for both
        return f"damaged or truncated ({error})"
    return f"damaged ({error})"


class _WatchedStream(io.RawIOBase):
    """Notes that a store has failed. Codecs raise OSError too, for bytes that are damaged."""

    def __init__(self, stream: BinaryIO) -> None:
        self.has_failed = False
        self._stream = stream

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        return self._watch(self._stream.read, size)

    def readinto(self, buffer: Buffer) -> int:
        return self._watch(cast(io.BufferedIOBase, self._stream).readinto, buffer)

    def _watch(self, read: Callable[[Any], T], argument: object) -> T:
        try:
            return read(argument)
        except Exception:
            self.has_failed = True
            raise


class _Members:
    """Reads one member after another, each with a new decompressor.

    isal has no reader of zlib streams, and pyarrow's drops the bytes that come before a cut. The
    standard library's readers of bzip2 and xz end silently at a member whose start is damaged.
    """

    def __init__(self, stream: BinaryIO, make_inflater: Callable[[], Any]) -> None:
        self._stream = stream
        self._make_inflater = make_inflater
        self._inflater = make_inflater()

    def readinto(self, target: memoryview) -> int:
        while True:
            if self._inflater.eof:
                if not (data := self._skip_padding(self._inflater.unused_data)):
                    return 0
                self._inflater = self._make_inflater()
            else:
                data = self._stream.read(_INPUT_BYTES) if self._inflater.needs_input else b""
            was_starved = self._inflater.needs_input and not data
            if output := self._inflater.decompress(data, len(target)):
                target[: len(output)] = output
                return len(output)
            if was_starved and not self._inflater.eof:
                raise EOFError

    def _skip_padding(self, data: bytes) -> bytes:
        """Returns the start of the next member. Tapes and block devices pad with zeros."""
        while not data.lstrip(b"\0") and (more := self._stream.read(_INPUT_BYTES)):
            data = more
        return data.lstrip(b"\0")


_READERS: dict[str, Callable[[BinaryIO], Any]] = {
    # This fills the caller's buffer without the GIL. Its public wrapper, IGzipFile, adds a copy and
    # drops the bytes that come before a fault.
    "gzip": lambda stream: _GzipReader(stream, _GZIP_INPUT_BYTES),
    "zlib": lambda stream: _Members(
        stream, lambda: igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB)
    ),
    "bzip2": lambda stream: _Members(stream, bz2.BZ2Decompressor),
    "xz": lambda stream: _Members(
        stream, lambda: lzma.LZMADecompressor(lzma.FORMAT_XZ, _XZ_MEMORY_BYTES)
    ),
    snappy.TENSORFLOW: lambda stream: snappy.SnappyReader(stream, snappy.TENSORFLOW),
    snappy.HADOOP: lambda stream: snappy.SnappyReader(stream, snappy.HADOOP),
    "zstd": lambda stream: pa.CompressedInputStream(stream, "zstd"),
}
