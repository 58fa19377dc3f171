"""Snappy streams as TensorFlow and Hadoop frame them. pyarrow inflates each block.

TensorFlow puts a block's compressed size before it, in four big-endian bytes. Hadoop does too, and
puts the inflated size of a group of blocks before it. Neither has magic bytes or a checksum.
"""

from typing import BinaryIO

import pyarrow as pa

from tfxio_lite.errors import DataError

TENSORFLOW = "snappy"
HADOOP = "Hadoop snappy"

_SIZE_BYTES = 4
_MOST_VARINT_BYTES = 5
_MOST_BLOCK_BYTES = 2**28  # a block is inflated whole; both writers' are 256 KiB by default
_MOST_FIRST_BYTES = 2**26  # a line of text, read as a size, is larger


class BadBlock(Exception):
    """A block or its sizes are damaged."""


def find_framing(head: bytes) -> str | None:
    """Returns the framing that a file's first 16 bytes fit, if any."""
    if _read_size(head) > _MOST_FIRST_BYTES:
        return None
    if _measure_first_block(head):
        return TENSORFLOW
    if 0 < _measure_first_block(head[_SIZE_BYTES:]) <= _read_size(head):
        return HADOOP
    return None


def _measure_first_block(head: bytes) -> int:
    """Returns the inflated size of the block that `head` starts with, or 0 if it is no block."""
    size, width = _read_varint(head[_SIZE_BYTES:])
    tag = head[_SIZE_BYTES + width :][:1]
    starts_with_literal = bool(tag) and tag[0] & 3 == 0  # there is nothing to copy from yet
    return size if starts_with_literal and _sizes_agree(_read_size(head), size) else 0


def _read_size(data: bytes) -> int:
    return int.from_bytes(data[:_SIZE_BYTES], "big")


def _read_varint(data: bytes) -> tuple[int, int]:
    """Returns the inflated size that a block starts with, and the bytes that it takes."""
    value = 0
    for index, byte in enumerate(data[:_MOST_VARINT_BYTES]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, index + 1
    return 0, 0


def _sizes_agree(compressed: int, inflated: int) -> bool:
    """Returns whether snappy can make one size of the other. At best, 3 bytes stand for 64."""
    return 0 < compressed <= 32 + inflated + inflated // 6 and inflated <= 22 * compressed


class SnappyReader:
    """Reads the inflated bytes of a stream, and holds one block of them."""

    def __init__(self, stream: BinaryIO, framing: str) -> None:
        self._stream = stream
        self._has_groups = framing == HADOOP
        self._left_in_group = 0
        self._block = memoryview(b"")

    def readinto(self, target: memoryview) -> int:
        """Fills the start of `target`, and returns how many bytes that took: 0 at the end."""
        while not self._block:
            if not (first := self._stream.read(1)):
                if self._left_in_group:
                    raise EOFError
                return 0
            size = _read_size(first + self._read_exactly(_SIZE_BYTES - 1))
            if self._has_groups and not self._left_in_group:
                self._left_in_group = size
            else:
                self._block = self._inflate_block(size)
        count = min(len(target), len(self._block))
        target[:count] = self._block[:count]
        self._block = self._block[count:]
        return count

    def _inflate_block(self, compressed: int) -> memoryview:
        start = self._read_exactly(min(compressed, _MOST_VARINT_BYTES))
        size, _ = _read_varint(start)
        if not _sizes_agree(compressed, size) or (self._has_groups and size > self._left_in_group):
            raise BadBlock("a block's sizes disagree")
        if size > _MOST_BLOCK_BYTES:
            raise DataError(
                f"the snappy stream has a block of {size} bytes, and at most {_MOST_BLOCK_BYTES} "
                "can be read; decompress the file first"
            )
        if self._has_groups:
            self._left_in_group -= size
        block = start + self._read_exactly(compressed - len(start))
        try:
            return memoryview(pa.decompress(block, size, "snappy", asbytes=True))
        except (OSError, pa.ArrowInvalid) as error:
            raise BadBlock(str(error)) from error

    def _read_exactly(self, size: int) -> bytes:
        data = self._stream.read(size)
        if len(data) < size:
            raise EOFError
        return data
