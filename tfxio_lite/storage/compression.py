"""Recognises gzip, zlib and zstd by their content, and inflates them as a stream."""

import io
from typing import Any, BinaryIO

import pyarrow as pa
from isal import igzip_lib

_INPUT_BYTES = 2**18
_OUTPUT_BYTES = 2**20


class BrokenStream(Exception):
    """The compressed bytes are damaged or cut short."""


def peek(stream: BinaryIO, size: int) -> bytes:
    """The first bytes of a stream that was just opened. On failure, closes it."""
    try:
        head = stream.read(size)
        stream.seek(0)
    except BaseException:
        stream.close()
        raise
    return head


def codec_of(head: bytes) -> str | None:
    """The compression that a file's first bytes announce."""
    if head.startswith(b"\x1f\x8b"):
        return "gzip"
    if head.startswith(b"\x28\xb5\x2f\xfd") or (head[1:4] == b"\x2a\x4d\x18" and head[0] >> 4 == 5):
        return "zstd"  # a frame, or a skippable frame
    is_deflate = len(head) >= 2 and head[0] & 0x8F == 8 and not head[1] & 0x20
    return "zlib" if is_deflate and (head[0] << 8 | head[1]) % 31 == 0 else None


class Inflated(io.RawIOBase):
    """The inflated bytes of a stream, which it owns. All members of the stream are read."""

    def __init__(self, stream: BinaryIO, codec: str) -> None:
        self._stream = stream
        self._codec = codec
        self._member: Any = None
        self._pending = b""

    def readable(self) -> bool:
        return True

    def close(self) -> None:
        self._member = None
        self._stream.close()
        super().close()

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")
        if not len(target):
            return 0
        inflate = self._zstd if self._codec == "zstd" else self._deflate
        data = inflate(min(len(target), _OUTPUT_BYTES))
        target[: len(data)] = data
        return len(data)

    def _zstd(self, size: int) -> bytes:
        if self._member is None:
            self._member = pa.CompressedInputStream(self._stream, "zstd")
        try:
            return bytes(self._member.read(min(size, _INPUT_BYTES)))
        except OSError as error:
            if "ZSTD" not in str(error) and "compressed stream" not in str(error):
                raise
            raise BrokenStream(f"the zstd stream is damaged or truncated ({error})") from error

    def _deflate(self, size: int) -> bytes:
        while self._member is not None or self._next_member():
            data, self._pending = self._pending, b""
            starved = self._member.needs_input and not data
            if starved:
                data = self._stream.read(_INPUT_BYTES)
            try:
                output: bytes = self._member.decompress(data, size)
            except igzip_lib.IsalError as error:  # type: ignore[misc]
                raise BrokenStream(f"the {self._codec} stream is damaged ({error})") from error
            if self._member.eof:
                self._pending, self._member = self._member.unused_data, None
            elif starved and not data and not output:
                raise BrokenStream(f"the {self._codec} stream is truncated: it has no end")
            if output:
                return output
        return b""

    def _next_member(self) -> bool:
        # Tapes and block devices pad with zeros, which gzip ignores.
        while not (data := self._pending.lstrip(b"\0")):
            self._pending = self._stream.read(_INPUT_BYTES)
            if not self._pending:
                return False
        # The header comes whole, since isal keeps little of its state between inputs.
        self._pending = data + self._stream.read(_INPUT_BYTES) if len(data) < 2**17 else data
        flag = igzip_lib.DECOMP_GZIP if self._codec == "gzip" else igzip_lib.DECOMP_ZLIB
        self._member = igzip_lib.IgzipDecompressor(flag)
        return True
