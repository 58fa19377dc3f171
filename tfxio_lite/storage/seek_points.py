"""Reads a gzip or zlib file from any offset, as if it were plain.

Inflating can start at any deflate block, given the bit where the block starts and its window: the
32 KiB that come before it. Such a place is a seek point. rapidgzip finds the points, the cache
keeps them, and isal does all the reading.
"""

import atexit
import bisect
import dataclasses
import io
import itertools
import os
import platform
import struct
import sys
import threading
from array import array
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import rapidgzip
from isal import isal_zlib
from isal.igzip_lib import IgzipDecompressor, IsalError
from numpy.typing import NDArray

from tfxio_lite.storage.cache import find_version, remember
from tfxio_lite.storage.compression import HEAD_BYTES, codec_of
from tfxio_lite.storage.download import Download, limit_read_ahead
from tfxio_lite.storage.files import File, make_changed_error
from tfxio_lite.storage.overlap import ViewStore

_VERSION = 1  # of the cached parts, and of the choice of points
_WINDOW_BYTES = 2**15
_KEPT_HEAD_BYTES = 1024  # so that a peek at the start costs nothing
_LEAST_BYTES = 2**12  # of one read, and of one call of isal
_MOST_BYTES = 2**22
_PIECE_BYTES = 2**18  # of one result of isal, and of one chunk of rapidgzip
_SEARCH_INPUT_BYTES = 2**13  # these can inflate to 8 MiB
_SEGMENT_BYTES = 2**23  # inflated bytes that are searched for points at once
_MOST_SEGMENT_BYTES = 48 * 2**20  # inflated and compressed together, if a block is that long

_FAULTS: Any = (EOFError, IsalError)
_TRAILER_BYTES = {"gzip": 8, "zlib": 4}
_HAS_HEADER_CRC, _HAS_EXTRA, _HAS_NAME, _HAS_COMMENT = 2, 4, 8, 16  # gzip's flags

# Deflate blocks that hold nothing: their bits, the first being the lowest, and how many those are.
_EMPTY_FIXED_BLOCK = (0b010, 10)
_EMPTY_DYNAMIC_BLOCK = (0x46AFF810000000000081E104, 95)  # fixed ones add up to no odd length

# Two windows that differ at every index. A byte's two values spell the index it was copied from.
_LOW_MARKS = (np.arange(_WINDOW_BYTES) % 256).astype(np.uint8)
_OTHER_MARKS = _LOW_MARKS + (np.arange(_WINDOW_BYTES) // 256 + 1).astype(np.uint8)


def make_seekable(file: File, inflated_size: int, spacing: int) -> File | None:
    """Returns a file that holds the inflated bytes of a gzip or zlib file, and that can seek.

    The first call reads the whole file, and caches its seek points. The result can be pickled.

    Args:
        file: It must have been inflated once without an error, as checksums are not checked here.
        inflated_size: The size that this gave.
        spacing: About how many inflated bytes lie between two points. A seek inflates half as many.

    Returns:
        None if the file is neither gzip nor zlib, or has a deflate block of tens of megabytes.
    """
    with file.open() as stream:
        limit_read_ahead(stream, HEAD_BYTES)
        codec = codec_of(stream.read(HEAD_BYTES))
    if codec not in _TRAILER_BYTES:
        return None
    store = _SeekableStore(file, codec, inflated_size, spacing)
    if store.load_points() is None:
        return None
    return dataclasses.replace(file, size=inflated_size, _store=store)


class _Point(NamedTuple):
    offset: int  # in the inflated bytes
    bit: int  # in the file
    window: bytes  # compressed; empty if the block needs none


class _Points:
    """A file's seek points, from their cached parts: a table, the first bytes, and each window."""

    def __init__(self, parts: Sequence[bytes]) -> None:
        table = array("q", parts[0])  # its last row is the file's end
        self._offsets = table[0::2]
        self._bits = table[1::2]
        self._parts = parts
        self.head = parts[1]

    def __getitem__(self, index: int) -> _Point:
        return _Point(self._offsets[index], self._bits[index], self._parts[2 + index])

    def find(self, offset: int) -> int:
        """Returns the index of the last point at or before an offset."""
        return bisect.bisect_right(self._offsets, offset, hi=len(self._offsets) - 1) - 1

    def estimate_input(self, stop: int) -> tuple[int, int]:
        """Returns how much of the file probably gives the bytes up to `stop`, and how much must."""
        index = self.find(max(stop - 1, 0))
        offset, next_offset = self._offsets[index : index + 2]
        byte, next_byte = (bit // 8 for bit in self._bits[index : index + 2])
        share = (stop - offset) / max(next_offset - offset, 1) + 1 / 32
        return byte + int(min(share, 1) * (next_byte - byte)) + 1, next_byte + 1


class _SeekableStore(ViewStore):
    def __init__(self, original: File, codec: str, size: int, spacing: int) -> None:
        super().__init__(original)
        self._codec = codec
        self._size = size
        self._spacing = spacing
        self._points: _Points | None = None

    def __reduce__(self) -> tuple[object, ...]:
        # A copy loads the points when it is first opened, perhaps on another machine.
        return _SeekableStore, (self.original, self._codec, self._size, self._spacing)

    def open(self, file: File) -> BinaryIO:
        if (points := self.load_points()) is None:
            raise make_changed_error(file)
        return io.BufferedReader(_Reader(file, self.original.open(), self._codec, points))

    def load_points(self) -> _Points | None:
        if self._points is None:
            # Windows that are built again must belong to the same points, so the finder is named.
            finder = _VERSION, rapidgzip.__version__, platform.machine()
            version = find_version(self.original)
            key = "seek points", finder, version, self._size, self._spacing
            if parts := remember(None if version is None else key, self._build):
                self._points = _Points(parts)
        return self._points

    def _build(self) -> list[bytes]:
        """Returns the parts of `_Points`, or none if the file has no useful points."""
        with self.original.open() as stream, suppress(*_FAULTS, _BlockTooLong):
            source = _Input(lambda: stream.read(_MOST_BYTES))
            points = list(_thin(_find_points(source, self._codec, self._spacing), self._spacing))
            if points[-1].offset != self._size:
                return []
            stream.seek(points[0].bit // 8)
            inflater = _Inflater(_Input(lambda: stream.read(_LEAST_BYTES)), self._codec, points[0])
            head = b""
            while missing := min(_KEPT_HEAD_BYTES, self._size) - len(head):
                head += inflater.read(missing)
            table = array("q", [n for point in points for n in (point.offset, point.bit)])
            return [table.tobytes(), head, *(point.window for point in points[:-1])]
        return []


# Reading


class _Input:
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
        while not (start := bytes(data := self.take(_LEAST_BYTES)).lstrip(b"\0")):
            if not data:
                return False
        self.give_back(len(start))
        if codec == "zlib":
            self.take_exactly(2)
            return True
        flags = self.take_exactly(10)[3]
        if flags & _HAS_EXTRA:
            self.take_exactly(int.from_bytes(self.take_exactly(2), "little"))
        for flag in (_HAS_NAME, _HAS_COMMENT):
            while flags & flag and self.take_exactly(1) != b"\0":
                pass
        if flags & _HAS_HEADER_CRC:
            self.take_exactly(2)
        return True


def _make_preface(window: bytes, bit: int, first_byte: int) -> bytes:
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
    value |= first_byte >> bit % 8 << size
    return stored_block + value.to_bytes(size // 8 + 1, "little")


class _Inflater:
    """Inflates from a point on, through all later members. `source` starts at the point's byte.

    Attributes:
        offset: That of the next inflated byte.
    """

    def __init__(self, source: _Input, codec: str, point: _Point) -> None:
        self.offset = point.offset
        self._source = source
        self._codec = codec
        window = point.window and isal_zlib.decompress(point.window, bufsize=_WINDOW_BYTES)
        self._isal = IgzipDecompressor()
        # No block gives a byte within its first 8 bits, so only the window is dropped here.
        self._isal.decompress(_make_preface(window, point.bit, source.take_exactly(1)[0]))
        self._input_bytes = _MOST_BYTES

    def read(self, most: int) -> bytes:
        """Returns at least one byte, or raises EOFError."""
        while True:
            if self._isal.eof:
                self._enter_next_member()
            is_hungry = self._isal.needs_input
            data = self._source.take(self._input_bytes) if is_hungry else b""
            self._input_bytes = min(self._input_bytes + 4 * len(data), _MOST_BYTES)
            # Larger results cost page faults, as a thread's allocator does not keep their memory.
            if output := self._isal.decompress(data, min(most, _PIECE_BYTES)):
                self.offset += len(output)
                return output
            if is_hungry and not data:
                raise EOFError

    def _enter_next_member(self) -> None:
        self._source.give_back(len(self._isal.unused_data))
        self._source.take_exactly(_TRAILER_BYTES[self._codec])
        if not self._source.enter_member(self._codec):
            raise EOFError
        self._isal = IgzipDecompressor()
        self._input_bytes = _LEAST_BYTES  # isal copies all input that lies beyond a member's end


class _Reader(Download):
    """Fetches a range by inflating it. Closing this closes the compressed stream."""

    def __init__(self, file: File, stream: BinaryIO, codec: str, points: _Points) -> None:
        super().__init__(file)
        self._stream = stream
        self._codec = codec
        self._points = points
        self._inflater: _Inflater | None = None
        self._fetch_stop = 0

    def close(self) -> None:
        self._stream.close()
        super().close()

    def fetch(self, size: int) -> tuple[int, bytes]:
        start = self._position
        if start < len(self._points.head):
            return 0, self._points.head
        self._fetch_stop = start + size
        limit_read_ahead(self._stream, self._points.estimate_input(self.stop)[0])
        inflater, self._inflater = self._inflater, None  # after an error, its state is unknown
        index = self._points.find(start)
        try:
            if (
                not inflater
                or inflater.offset > start
                or self._points.find(inflater.offset) < index
            ):
                point = self._points[index]
                self._stream.seek(point.bit // 8)
                inflater = _Inflater(_Input(self._read_input), self._codec, point)
            while inflater.offset < start:
                inflater.read(start - inflater.offset)
            content = inflater.read(size)
        except _FAULTS as error:  # these very bytes were inflated before
            raise make_changed_error(self._file) from error
        self._inflater = inflater
        return start, content

    def _read_input(self) -> bytes:
        position = self._stream.tell()
        likely, certain = self._points.estimate_input(self._fetch_stop)
        size = (likely if position < likely else certain) - position
        return self._stream.read(min(max(size, _LEAST_BYTES), _MOST_BYTES))


# Finding the points


class _BlockTooLong(Exception):
    """Each read in this deflate block would have to inflate it from its start."""


def _thin(points: Iterable[_Point], spacing: int) -> Iterator[_Point]:
    """Yields the first point, the last at or before each multiple of `spacing`, and the last."""
    points = iter(points)
    yield from itertools.islice(points, 1)
    for _, group in itertools.groupby(points, lambda point: (point.offset - 1) // spacing):
        yield from deque(group, maxlen=1)


def _find_points(source: _Input, codec: str, spacing: int) -> Iterator[_Point]:
    """Yields at least one point for each member, and then the end of the file."""
    offset = 0
    while source.enter_member(codec):
        start = _Point(offset, 8 * source.position, b"")
        yield start
        offset = yield from _find_points_in_member(source, start, spacing)
        source.take_exactly(_TRAILER_BYTES[codec])
    yield _Point(offset, 8 * source.position, b"")


def _find_points_in_member(
    source: _Input, start: _Point, spacing: int
) -> Generator[_Point, None, int]:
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
            raise _BlockTooLong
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

    def __init__(self, start: _Point) -> None:
        self.offset = start.offset
        self.compressed = bytearray()
        self.inflated = bytearray()
        self._bit = start.bit
        self._window = bytes(_WINDOW_BYTES)

    def move_to(self, point: _Point) -> None:
        size = point.offset - self.offset
        self._window = self._get_window(size)
        del self.inflated[:size]
        del self.compressed[: point.bit // 8 - self._bit // 8]
        self.offset, self._bit = point.offset, point.bit

    def search(self, spacing: int, *, is_last: bool) -> list[_Point]:
        """Returns later points, each of which has been tried."""
        preface = _make_preface(self._window, self._bit, self.compressed[0])
        stream = b"".join([preface, memoryview(self.compressed)[1:]])
        first_bit = 8 * (self._bit // 8 + 1 - len(preface))
        stop = len(self.inflated) - (0 if is_last else _WINDOW_BYTES)  # leaves enough to try
        blocks = [
            _Point(self.offset + offset - _WINDOW_BYTES, first_bit + bit, b"")
            for bit, offset in _find_blocks(stream, min(spacing // 2, _PIECE_BYTES)).items()
            if 0 < offset - _WINDOW_BYTES < stop
        ]
        return list(filter(None, map(self._add_window, _thin(blocks, spacing))))

    def _get_window(self, size: int) -> bytes:
        """Returns the window that follows the first `size` inflated bytes."""
        return self._window[size:] + self.inflated[max(size - _WINDOW_BYTES, 0) : size]

    def _add_window(self, point: _Point) -> _Point | None:
        """Returns a point with its window, if it then gives the right bytes.

        Only the next 32 KiB can refer to the window. Zeroing what they do not refer to makes it
        several times smaller once compressed.
        """
        size = point.offset - self.offset
        expected = self.inflated[size : size + _WINDOW_BYTES]
        byte = point.bit // 8 - self._bit // 8
        data = self.compressed[byte + 1 : byte + _PIECE_BYTES]

        def inflate(window: NDArray[np.uint8]) -> NDArray[np.uint8]:
            isal = IgzipDecompressor()
            isal.decompress(_make_preface(window.tobytes(), point.bit, self.compressed[byte]))
            return np.frombuffer(isal.decompress(data, len(expected)), np.uint8)

        with suppress(*_FAULTS):
            low, other = inflate(_LOW_MARKS), inflate(_OTHER_MARKS)
            is_copied = low != other
            used = 256 * ((other - low)[is_copied].astype(int) - 1) + low[is_copied]
            window = np.zeros(_WINDOW_BYTES, np.uint8)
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
