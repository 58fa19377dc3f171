"""Reads a gzip or zlib file from any offset, as if it were plain, through cached seek points."""

import bisect
import dataclasses
import io
import platform
from array import array
from collections.abc import Sequence
from contextlib import suppress
from typing import BinaryIO

import rapidgzip
from isal import isal_zlib
from isal.igzip_lib import IgzipDecompressor

from tfxio_lite.storage.cache import find_version, remember
from tfxio_lite.storage.compression import HEAD_BYTES, codec_of
from tfxio_lite.storage.download import Download, limit_read_ahead
from tfxio_lite.storage.files import BUFFER_BYTES, File, make_changed_error
from tfxio_lite.storage.overlap import ViewStore
from tfxio_lite.storage.seek_points import (
    FAULTS,
    LEAST_BYTES,
    OUTPUT_BYTES,
    TRAILER_BYTES,
    WINDOW_BYTES,
    BlockTooLong,
    Input,
    Point,
    find_points,
    make_preface,
    thin_points,
)

_VERSION = 1  # of the cached parts, and of the choice of points
_KEPT_HEAD_BYTES = 1024  # so that a peek at the start costs nothing
_MOST_BYTES = 2**22  # of one read of compressed bytes
_MARGIN = 1 / 32  # of the bytes between two points, as they are not compressed evenly


def make_seekable(file: File, spacing: int) -> File | None:
    """Returns a file that holds the inflated bytes of a gzip or zlib file, and that can seek.

    The first call reads the whole file, and caches its seek points. The result can be pickled.

    Args:
        file: It must have been inflated once without an error, as checksums are not checked here.
        spacing: About how many inflated bytes lie between two points. A seek inflates half as many.

    Returns:
        None if the file is neither gzip nor zlib, or has a deflate block of tens of megabytes.
    """
    with file.open() as stream:
        limit_read_ahead(stream, HEAD_BYTES)
        codec = codec_of(stream.read(HEAD_BYTES))
    if codec not in TRAILER_BYTES:
        return None
    store = _SeekableStore(file, codec, spacing)
    points = store.load_points()
    return None if points is None else dataclasses.replace(file, size=points.size, _store=store)


class _Points:
    """A file's seek points, from their cached parts: a table, the first bytes, and each window."""

    def __init__(self, parts: Sequence[bytes]) -> None:
        table = array("q", parts[0])  # its last row is the file's end
        self._offsets = table[0::2]
        self._bits = table[1::2]
        self._parts = parts
        self.head = parts[1]
        self.size = self._offsets[-1]

    def __getitem__(self, index: int) -> Point:
        return Point(self._offsets[index], self._bits[index], self._parts[2 + index])

    def find(self, offset: int) -> int:
        """Returns the index of the last point at or before an offset."""
        return bisect.bisect_right(self._offsets, offset, hi=len(self._offsets) - 1) - 1

    def estimate_input(self, stop: int) -> tuple[int, int]:
        """Returns how much of the file probably gives the bytes up to `stop`, and how much must."""
        index = self.find(max(stop - 1, 0))
        offset, next_offset = self._offsets[index : index + 2]
        byte, next_byte = (bit // 8 for bit in self._bits[index : index + 2])
        share = (stop - offset) / max(next_offset - offset, 1) + _MARGIN
        return byte + int(min(share, 1) * (next_byte - byte)) + 1, next_byte + 1


class _SeekableStore(ViewStore):
    def __init__(self, original: File, codec: str, spacing: int) -> None:
        super().__init__(original)
        self._codec = codec
        self._spacing = spacing
        self._points: _Points | None = None

    def __reduce__(self) -> tuple[object, ...]:
        # A copy loads the points when it is first opened, perhaps on another machine.
        return _SeekableStore, (self.original, self._codec, self._spacing)

    def open(self, file: File) -> BinaryIO:
        if (points := self.load_points()) is None:
            raise make_changed_error(file)
        reader = _Reader(file, self.original.open(), self._codec, points)
        return io.BufferedReader(reader, BUFFER_BYTES)

    def load_points(self) -> _Points | None:
        if self._points is None:
            # Windows that are built again must belong to the same points, so the finder is named.
            finder = _VERSION, rapidgzip.__version__, platform.machine()
            version = find_version(self.original)
            key = "seek points", finder, version, self._spacing
            if parts := remember(None if version is None else key, self._build):
                self._points = _Points(parts)
        return self._points

    def _build(self) -> list[bytes]:
        """Returns the parts of `_Points`, or none if the file has no useful points."""
        with self.original.open() as stream, suppress(*FAULTS, BlockTooLong):
            source = Input(lambda: stream.read(_MOST_BYTES))
            points = list(
                thin_points(find_points(source, self._codec, self._spacing), self._spacing)
            )
            stream.seek(points[0].bit // 8)
            inflater = _Inflater(Input(lambda: stream.read(LEAST_BYTES)), self._codec, points[0])
            head = b""
            while missing := min(_KEPT_HEAD_BYTES, points[-1].offset) - len(head):
                head += inflater.read(missing)
            table = array("q", [n for point in points for n in (point.offset, point.bit)])
            return [table.tobytes(), head, *(point.window for point in points[:-1])]
        return []


class _Inflater:
    """Inflates from a point on, through all later members. `source` starts at the point's byte.

    Attributes:
        offset: That of the next inflated byte.
    """

    def __init__(self, source: Input, codec: str, point: Point) -> None:
        self.offset = point.offset
        self._source = source
        self._codec = codec
        window = point.window and isal_zlib.decompress(point.window, bufsize=WINDOW_BYTES)
        self._isal = IgzipDecompressor()
        # No block gives a byte within its first 8 bits, so only the window is dropped here.
        self._isal.decompress(make_preface(window, point.bit, source.take_exactly(1)[0]))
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
            if output := self._isal.decompress(data, min(most, OUTPUT_BYTES)):
                self.offset += len(output)
                return output
            if is_hungry and not data:
                raise EOFError

    def _enter_next_member(self) -> None:
        self._source.give_back(len(self._isal.unused_data))
        self._source.take_exactly(TRAILER_BYTES[self._codec])
        if not self._source.enter_member(self._codec):
            raise EOFError
        self._isal = IgzipDecompressor()
        self._input_bytes = LEAST_BYTES  # isal copies all input that lies beyond a member's end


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
        self._inflater = None  # it refers back to this, so both would wait for the collector
        self._stream.close()
        super().close()

    def fetch(self, size: int) -> tuple[int, bytes]:
        start = self._position
        if start < len(self._points.head):
            return 0, self._points.head
        self._fetch_stop = start + size
        limit_read_ahead(self._stream, self._points.estimate_input(self.stop)[0])
        inflater, self._inflater = self._inflater, None  # after an error, its state is unknown
        try:
            if not (inflater and self._is_nearest(inflater, start)):
                point = self._points[self._points.find(start)]
                self._stream.seek(point.bit // 8)
                inflater = _Inflater(Input(self._read_input), self._codec, point)
            while inflater.offset < start:
                inflater.read(start - inflater.offset)
            content = inflater.read(size)
        except FAULTS as error:  # these very bytes were inflated before
            raise make_changed_error(self._file) from error
        self._inflater = inflater
        return start, content

    def _is_nearest(self, inflater: _Inflater, start: int) -> bool:
        """Tells whether an inflater is before an offset, with no seek point between the two."""
        is_before = inflater.offset <= start
        return is_before and self._points.find(inflater.offset) == self._points.find(start)

    def _read_input(self) -> bytes:
        position = self._stream.tell()
        likely, certain = self._points.estimate_input(self._fetch_stop)
        size = (likely if position < likely else certain) - position
        return self._stream.read(min(max(size, LEAST_BYTES), _MOST_BYTES))
