"""Finds the places from which a gzip or zlib file can be inflated.

Inflating can start at any deflate block, given the bit where the block starts and its window: the
32 KiB that come before it. Such a place is a seek point. rapidgzip finds the blocks, and isal
inflates from each one to confirm it.
"""

import atexit
import io
import itertools
import os
import struct
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import rapidgzip
from isal import isal_zlib
from isal.igzip_lib import IgzipDecompressor, IsalError
from numpy.typing import NDArray

WINDOW_BYTES = 2**15
LEAST_BYTES = 2**12  # of one read, and of one call of isal
OUTPUT_BYTES = 2**18  # of one result of isal, and of one chunk of rapidgzip
_SEARCH_INPUT_BYTES = 2**13  # these can inflate to 8 MiB
_SEGMENT_BYTES = 2**23  # inflated bytes that are searched for points at once
_MOST_SEGMENT_BYTES = 48 * 2**20  # inflated and compressed together, if a block is that long

FAULTS: Any = (EOFError, IsalError)
TRAILER_BYTES = {"gzip": 8, "zlib": 4}
_ZLIB_HEADER_BYTES = 2
_GZIP_HEADER_BYTES = 10  # without the optional fields, which its flags announce
_HAS_HEADER_CRC, _HAS_EXTRA, _HAS_NAME, _HAS_COMMENT = 2, 4, 8, 16  # gzip's flags

# Deflate blocks that hold nothing: their bits, the first being the lowest, and how many those are.
_EMPTY_FIXED_BLOCK = (0b010, 10)
_EMPTY_DYNAMIC_BLOCK = (0x46AFF810000000000081E104, 95)  # fixed ones add up to no odd length

# Two windows that differ at every index. A byte's two values spell the index it was copied from.
_LOW_MARKS = (np.arange(WINDOW_BYTES) % 256).astype(np.uint8)
_OTHER_MARKS = _LOW_MARKS + (np.arange(WINDOW_BYTES) // 256 + 1).astype(np.uint8)


class Point(NamedTuple):
    offset: int  # in the inflated bytes
    bit: int  # in the file
    window: bytes  # compressed; empty if the block needs none


class Input:
    """Compressed bytes in order, from a function that reads some more.

    Attributes:
        position: How many have been taken.
    """

    def __init__(self, read: Callable[[], bytes]) -> None:
        self.position = 0
        self._read = read
        self._buffer = b""
        self._buffer_start = 0

    def take(self, most: int) -> memoryview:
        """Returns at least one byte, unless the file has ended."""
        if self.position == self._buffer_start + len(self._buffer):
            kept = self._buffer[-8:]  # isal may have these in its buffer of bits
            self._buffer = kept + self._read()
            self._buffer_start = self.position - len(kept)
        data = memoryview(self._buffer)[self.position - self._buffer_start :][:most]
        self.position += len(data)
        return data

    def take_exactly(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (more := self.take(size - len(data))):
                raise EOFError
            data += more
        return data

    def give_back(self, size: int) -> None:
        """Undoes the end of the last `take`. Before 1.9, only the size of isal's rest is right."""
        self.position -= size

    def enter_member(self, codec: str) -> bool:
        """Skips any padding, and a member's header. Returns False at the end of the file."""
        while not (start := bytes(data := self.take(LEAST_BYTES)).lstrip(b"\0")):
            if not data:
                return False
        self.give_back(len(start))
        if codec == "zlib":
            self.take_exactly(_ZLIB_HEADER_BYTES)
            return True
        flags = self.take_exactly(_GZIP_HEADER_BYTES)[3]
        if flags & _HAS_EXTRA:
            self.take_exactly(int.from_bytes(self.take_exactly(2), "little"))
        for flag in (_HAS_NAME, _HAS_COMMENT):
            while flags & flag and self.take_exactly(1) != b"\0":
                pass
        if flags & _HAS_HEADER_CRC:
            self.take_exactly(2)
        return True


def make_preface(window: bytes, bit: int, first_byte: int) -> bytes:
    """Returns what replaces the byte in which a block starts, so that a stream can begin there.

    It inflates to the window, which it holds as a stored block: isal's `zdict` corrupts memory
    before 1.9. Empty blocks then take the place of the bits before `bit`. Shifting the bytes would
    be slower, and would break later stored blocks, which begin at a byte.
    """
    stored_block = struct.pack("<BHH", 0, len(window), len(window) ^ 0xFFFF) + window
    value = size = 0
    while size % 8 != bit % 8:
        block, block_size = _EMPTY_DYNAMIC_BLOCK if (bit - size) % 2 else _EMPTY_FIXED_BLOCK
        value |= block << size
        size += block_size
    own_bits = first_byte >> (bit % 8)
    value |= own_bits << size
    return stored_block + value.to_bytes(size // 8 + 1, "little")


class BlockTooLong(Exception):
    """Each read in this deflate block would have to inflate it from its start."""


def thin_points(points: Iterable[Point], spacing: int) -> Iterator[Point]:
    """Yields the first point, the last at or before each multiple of `spacing`, and the last."""
    points = iter(points)
    yield from itertools.islice(points, 1)
    for _, group in itertools.groupby(points, lambda point: (point.offset - 1) // spacing):
        yield from deque(group, maxlen=1)


def find_points(source: Input, codec: str, spacing: int) -> Iterator[Point]:
    """Yields at least one point for each member, and then the end of the file."""
    offset = 0
    while source.enter_member(codec):
        start = Point(offset, 8 * source.position, b"")
        yield start
        offset = yield from _find_points_in_member(source, start, spacing)
        source.take_exactly(TRAILER_BYTES[codec])
    yield Point(offset, 8 * source.position, b"")


def _find_points_in_member(
    source: Input, start: Point, spacing: int
) -> Generator[Point, None, int]:
    """Inflates a member, and searches it a segment at a time. Returns the offset of its end."""
    inflater = IgzipDecompressor()
    segment = _Segment(start)
    search_size = _SEGMENT_BYTES
    while not inflater.eof:
        if not (data := source.take(_SEARCH_INPUT_BYTES)):
            raise EOFError
        segment.inflated += inflater.decompress(data)
        unused = len(inflater.unused_data)
        source.give_back(unused)
        segment.compressed += data[: max(len(data) - unused, 0)]
        if len(segment.inflated) + len(segment.compressed) > _MOST_SEGMENT_BYTES:
            raise BlockTooLong
        if len(segment.inflated) > (spacing // 2 if inflater.eof else search_size):
            points = segment.search(spacing, is_last=inflater.eof)
            yield from points
            if points:
                segment.move_to(points[-1])
            search_size = len(segment.inflated) + _SEGMENT_BYTES
    return segment.offset + len(segment.inflated)


class _Segment:
    """The part of a member that follows its last known point, both compressed and inflated.

    rapidgzip is given segments, as with a whole file it would fail at padding, hold any block whole
    however long, keep every window, and go back and forth in a download.
    """

    def __init__(self, start: Point) -> None:
        self.offset = start.offset
        self.compressed = bytearray()
        self.inflated = bytearray()
        self._bit = start.bit
        self._window = bytes(WINDOW_BYTES)

    def move_to(self, point: Point) -> None:
        size = point.offset - self.offset
        self._window = self._get_window(size)
        del self.inflated[:size]
        del self.compressed[: point.bit // 8 - self._bit // 8]
        self.offset, self._bit = point.offset, point.bit

    def search(self, spacing: int, *, is_last: bool) -> list[Point]:
        """Returns later points, each of which has been tried."""
        preface = make_preface(self._window, self._bit, self.compressed[0])
        stream = b"".join([preface, memoryview(self.compressed)[1:]])
        first_bit = 8 * (self._bit // 8 + 1 - len(preface))
        stop = len(self.inflated) - (0 if is_last else WINDOW_BYTES)  # leaves enough to try
        blocks = [
            Point(self.offset + offset - WINDOW_BYTES, first_bit + bit, b"")
            for bit, offset in _find_blocks(stream, min(spacing // 2, OUTPUT_BYTES)).items()
            if 0 < offset - WINDOW_BYTES < stop
        ]
        return list(filter(None, map(self._add_window, thin_points(blocks, spacing))))

    def _get_window(self, size: int) -> bytes:
        """Returns the window that follows the first `size` inflated bytes."""
        return self._window[size:] + self.inflated[max(size - WINDOW_BYTES, 0) : size]

    def _add_window(self, point: Point) -> Point | None:
        """Returns a point with its window, if it then gives the right bytes.

        Only the next 32 KiB can refer to the window. Zeroing what they do not refer to makes it
        several times smaller once compressed.
        """
        size = point.offset - self.offset
        expected = self.inflated[size : size + WINDOW_BYTES]
        byte = point.bit // 8 - self._bit // 8
        data = self.compressed[byte + 1 : byte + OUTPUT_BYTES]

        def inflate(window: NDArray[np.uint8]) -> NDArray[np.uint8]:
            isal = IgzipDecompressor()
            isal.decompress(make_preface(window.tobytes(), point.bit, self.compressed[byte]))
            return np.frombuffer(isal.decompress(data, len(expected)), np.uint8)

        with suppress(*FAULTS):
            low, other = inflate(_LOW_MARKS), inflate(_OTHER_MARKS)
            is_copied = low != other
            used = 256 * ((other - low)[is_copied].astype(int) - 1) + low[is_copied]
            window = np.zeros(WINDOW_BYTES, np.uint8)
            window[used] = np.frombuffer(self._get_window(size), np.uint8)[used]
            if inflate(window).tobytes() == expected:
                return point._replace(window=isal_zlib.compress(window))
        return None


def _find_blocks(stream: bytes, spacing: int) -> dict[int, int]:
    """Returns the inflated offsets of some blocks of a deflate stream, by their first bits."""
    with _running[threading.get_native_id() % len(_running)]:
        if _is_exiting.is_set() and threading.current_thread().daemon:
            raise SystemExit
        with (
            io.BytesIO(stream) as source,  # rapidgzip never frees it, but closing frees its bytes
            rapidgzip.RapidgzipFile(source, parallelization=1, chunk_size=spacing) as reader,
        ):
            with suppress(ValueError, RuntimeError):  # the stream may end within a block
                reader.seek(0, io.SEEK_END)
            return dict(reader.available_block_offsets())


# rapidgzip aborts the process if Python ends while it runs, and a fork could copy its allocator's
# locks. So both wait for its calls, which are short. With several locks, calls can overlap.
_running = [threading.RLock() for _ in range(16)]
_is_exiting = threading.Event()


def _wait_for_rapidgzip() -> None:
    for lock in _running:
        lock.acquire()


def _resume_rapidgzip() -> None:
    for lock in _running:
        lock.release()


@atexit.register
def _stop_rapidgzip() -> None:
    _is_exiting.set()
    _wait_for_rapidgzip()
    _resume_rapidgzip()


if sys.platform != "win32":
    os.register_at_fork(
        before=_wait_for_rapidgzip,
        after_in_parent=_resume_rapidgzip,
        after_in_child=_resume_rapidgzip,
    )
