"""Frames byte ranges of a plain TFRecord file, on any thread and in any order.

Where a range's first frame starts is a guess, as a payload may hold valid frames. The reader uses
a range only from an offset at which it knows that a record starts, and from there it is no guess.
"""

import bisect
import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import BinaryIO, cast

from tfxio_lite._native import _core
from tfxio_lite.errors import DataError
from tfxio_lite.formats.records.record_chunk import Records
from tfxio_lite.storage.files import File, LocalStore, get_store


@dataclass(frozen=True)
class FramedRange:
    """Consecutive frames with valid CRCs, between the file's offsets `start` and `stop`."""

    records: Records
    start: int
    stop: int

    def find_records(self, offset: int) -> Records | None:
        """Returns the records from this offset on, or None if no frame starts exactly there."""
        addresses = self.records.spans[:, 0]
        wanted = int(addresses[0]) + offset - self.start
        index = bisect.bisect_left(addresses, wanted)
        if index == len(addresses) or addresses[index] != wanted:
            return None
        return self.records.slice(index, len(addresses))


class RangeReader:
    """Reads the ranges of one file. Threads share it, and may still be reading when it closes."""

    def __init__(self, file: File, max_record_bytes: int) -> None:
        self._file = file
        self._max_record_bytes = max_record_bytes
        self._idle: list[BinaryIO] = []
        self.is_local = isinstance(get_store(file), LocalStore)
        # Opening a file takes the GIL several times. But a remote stream holds its last range.
        self._keeps_streams = self.is_local

    def read(self, offsets: range) -> FramedRange | None:
        """Returns the frames in a range, if any. Faults are left for the reader to meet in turn."""
        buffer = _core.allocate(len(offsets))
        try:
            with self._borrow_stream() as stream:
                stream.seek(offsets.start)
                size = cast(io.RawIOBase, stream).readinto(buffer.data) or 0
        except (OSError, DataError):
            return None
        # Searching is slower than framing, so it gives up inside a large record.
        first = _core.find_header(buffer[: size // 4])
        framed, spans = _core.frame(buffer[first:size], self._max_record_bytes)
        if not framed.count:
            return None
        start = offsets.start + first
        return FramedRange(Records(spans, (buffer,)), start, start + framed.consumed)

    def close(self) -> None:
        """Closes the idle streams. One that is in use is closed when its read ends."""
        self._keeps_streams = False
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    @contextmanager
    def _borrow_stream(self) -> Iterator[BinaryIO]:
        try:
            stream = self._idle.pop()
        except IndexError:
            stream = self._file.open()
        try:
            yield stream
        except BaseException:
            stream.close()
            raise
        self._idle.append(stream)
        if not self._keeps_streams:
            self.close()
