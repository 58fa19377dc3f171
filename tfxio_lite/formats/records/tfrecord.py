"""The TFRecord container: reads and counts frames, whatever they hold."""

import io
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import BinaryIO, cast

import numpy as np

from tfxio_lite._native import _core
from tfxio_lite.errors import DamagedDataError, DataError
from tfxio_lite.formats.interface import Block, Fragment
from tfxio_lite.formats.records.record_chunk import Records
from tfxio_lite.formats.records.tfrecord_ranges import FramedRange, RangeReader
from tfxio_lite.formats.threads import NO_SPARE_THREADS, SpareThreads
from tfxio_lite.limits import Limits, describe_limit
from tfxio_lite.storage.compression import (
    HEAD_BYTES,
    BrokenStream,
    Inflated,
    codec_of,
    guess_codec,
    peek,
)
from tfxio_lite.storage.download import LARGE_PART_BYTES, limit_read_ahead
from tfxio_lite.storage.files import File, get_store, make_changed_error
from tfxio_lite.storage.overlap import is_remote

HEADER_BYTES = 12
FRAME_BYTES = 16  # header and footer
CHUNK_BYTES = SpareThreads.chunk_bytes
_DECODERS_FOR_ONE_READER = 2  # one thread reads a local file as fast as so many decode it
_REMOTE_RANGE_CHUNKS = 2  # a request has a cost of its own
_FEWEST_RANGE_RECORDS = 8  # with fewer, too much of a range belongs to its neighbours
_OVERLAP_DIVISOR = 128  # two ranges overlap by at least their size over this
_IMPLAUSIBLE_BYTES = 2**32  # of a record in a stream of unknown size
_MOST_GROWTH = 8  # of the held bytes in one read of such a stream
_LIKELY_INFLATION = 32  # few files inflate further, so a small one needs no whole chunk
_WALK_BYTES = 2**19  # stays in the processor's cache
_LARGE_RECORD_BYTES = _WALK_BYTES // 8
_REMOTE_GAP_BYTES = 2**22  # fetching these takes about as long as a request


def starts_with_frame(head: bytes) -> bool:
    """Tells whether the bytes start with a length that passes its CRC check."""
    framed = _core.walk_headers(head[:HEADER_BYTES], 2**64 - 1)
    return framed.length is not None


def open_fragment(fragment: Fragment) -> BinaryIO:
    """Opens a fragment's file. One with a `stop` is known to be plain, which spares a request."""
    return fragment.file.open() if fragment.stop else open_inflated(fragment.file)


def open_inflated(file: File) -> BinaryIO:
    """Opens a TFRecord file, and inflates it if it is compressed.

    A frame's length can look like a codec's magic bytes, so a valid frame is looked for first.
    """
    stream = file.open()
    head = peek(stream, HEAD_BYTES)
    if not head or starts_with_frame(head):
        return stream
    codec = codec_of(head) or guess_codec(head, file.path)
    return cast(BinaryIO, Inflated(stream, codec, file.path)) if codec else stream


class Frames:
    """A cursor over the frames of one fragment, in a stream that the caller closes."""

    def __init__(
        self, stream: BinaryIO, fragment: Fragment, limits: Limits, chunk_bytes: int
    ) -> None:
        self._chunk_bytes = chunk_bytes
        self._stream = stream
        self._file = fragment.file
        self._limits = limits
        self.record = fragment.first_record if isinstance(fragment, Block) else fragment.first_row
        self.offset = fragment.start
        self.held = np.empty(0, np.uint8)  # the bytes read so far from `offset` on
        self.at_end = False
        self._broken: BrokenStream | None = None
        self._unread: _core.Framed | None = None  # what the last framing found at `offset`
        self._stop: int | None = None  # unknown for a compressed stream
        self._position: int | None = None  # the stream's, if it can seek
        if stream.seekable():
            self._stop = fragment.file.size if fragment.stop is None else fragment.stop
            limit_read_ahead(stream, fragment.stop)

    @property
    def bytes_left(self) -> int:
        """The bytes from `offset` to the fragment's end, or 0 in a stream that cannot seek."""
        return 0 if self._stop is None else self._stop - self.offset

    def next_records(self, chunk_bytes: int | None = None) -> Records | None:
        """Returns the next whole records, or None at the end. Those before a fault come first."""
        while True:
            framed, self._unread = self._unread, None
            if framed is None:
                framed, spans = _core.frame(self.held, self._limits.max_record_bytes)
                if framed.count:
                    records = Records(spans, (self.held,))
                    self.record += framed.count
                    self.advance(framed.consumed)
                    self._unread = framed
                    return records
            if reason := self._describe_fault(framed):
                kind = DataError if self._is_only_large(framed) else DamagedDataError
                raise kind(reason, file=self._file.path, record=self.record, offset=self.offset)
            if self.at_end:
                return None
            self.fill((framed.length or 0) + FRAME_BYTES, chunk_bytes)

    def jump(self, offset: int, num_records: int) -> None:
        """Passes records that were read elsewhere, up to an offset in a stream that can seek."""
        self.record += num_records
        self.advance(offset - self.offset)

    def advance(self, count: int) -> None:
        """Moves the cursor on by `count` bytes."""
        self.held = self.held[count:]
        self.offset += count
        self._unread = None

    def fill(self, wanted: int, chunk_bytes: int | None = None) -> None:
        """Reads on towards `wanted` held bytes, into new memory, as records point into the old."""
        chunk_bytes = chunk_bytes or self._chunk_bytes
        wanted += HEADER_BYTES  # with the next length known, no large record is read in two parts
        size = filled = len(self.held)
        if self._stop is None:  # a length is believed only as far as bytes really come
            believed = min(wanted, _MOST_GROWTH * size)
            size = max(believed, size + 1, min(chunk_bytes, _LIKELY_INFLATION * self._file.size))
        else:
            size = min(max(wanted, size + 1, chunk_bytes), self._stop - self.offset)
            if self._position != self.offset + filled:
                self._stream.seek(self.offset + filled)
            self._position = self.offset + size
        self._unread = None
        buffer = _core.allocate(size)
        buffer[:filled] = self.held
        try:
            while filled < size and (count := self._readinto(buffer[filled:])):
                filled += count
        except BrokenStream as error:
            self._broken = error
        if filled < size and self._stop is not None:
            raise make_changed_error(self._file)
        self.at_end = filled < size or self.offset + filled == self._stop
        self.held = buffer[:filled]

    def _readinto(self, target: np.ndarray) -> int:
        return cast(io.RawIOBase, self._stream).readinto(target.data) or 0

    def _is_only_large(self, framed: _core.Framed) -> bool:
        """Tells whether a record is refused only for its size, and may well be undamaged."""
        end = _IMPLAUSIBLE_BYTES if self._stop is None else self._stop - self.offset - FRAME_BYTES
        return framed.stop == _core.Stop.TOO_LARGE and (framed.length or 0) <= end

    def _describe_fault(self, framed: _core.Framed) -> str | None:
        if framed.stop == _core.Stop.BAD_LENGTH_CRC:
            hint = "" if self.offset else "; the file is damaged, or is not a TFRecord file"
            return f"the record's length fails its CRC check{hint}"
        if framed.stop == _core.Stop.BAD_DATA_CRC:
            return "the record's data fails its CRC check"
        if framed.length is not None:
            end = self.offset + framed.length + FRAME_BYTES
            if self._stop is not None and end > self._stop:
                return f"the file is truncated: it ends inside a record of {framed.length} bytes"
            if framed.stop == _core.Stop.TOO_LARGE:
                refusal = describe_limit(self._limits, "max_record_bytes")
                return f"the record has {framed.length} bytes, more than {refusal}"
        if broken := self._broken:
            self._broken = None  # it is reported once, and the stream has ended
            return str(broken)
        if self.at_end and len(self.held):
            where = "a record's header" if framed.length is None else "a record"
            return f"the file is truncated: it ends inside {where}"
        return None


def read(
    fragment: Fragment,
    limits: Limits,
    chunk_bytes: int = CHUNK_BYTES,
    threads: SpareThreads = NO_SPARE_THREADS,
) -> Generator[Records, None, None]:
    """Yields a fragment's records. Spare threads change neither the records nor the errors."""
    with (
        open_fragment(fragment) as stream,
        closing(RangeReader(fragment.file, limits.max_record_bytes)) as reader,
    ):
        frames = Frames(stream, fragment, limits, chunk_bytes)
        range_bytes = chunk_bytes if reader.is_local else _REMOTE_RANGE_CHUNKS * chunk_bytes
        enough_threads = _DECODERS_FOR_ONE_READER if reader.is_local else 1
        while (records := frames.next_records()) is not None:
            yield records
            if threads.count > enough_threads and frames.bytes_left > range_bytes:
                ranges = _cut_ranges(frames, fragment, range_bytes)
                with closing(threads.map(reader.read, ranges)) as framed:
                    for found in filter(None, framed):
                        yield from _read_through(frames, found, chunk_bytes)


def _cut_ranges(
    frames: Frames, fragment: Fragment, range_bytes: int
) -> Generator[range, None, None]:
    """Yields ranges of the rest of a fragment, for as long as its records are small."""
    start = frames.offset
    stop = start + frames.bytes_left
    while start < stop:
        mean_bytes = (frames.offset - fragment.start) // max(frames.record - fragment.first_row, 1)
        if mean_bytes * _FEWEST_RANGE_RECORDS > range_bytes:
            return
        end = min(start + range_bytes, stop)
        yield range(start, end)
        # Ranges overlap, so that most records on a border are whole in one of them.
        overlap = 0 if end == stop else max(2 * mean_bytes, range_bytes // _OVERLAP_DIVISOR)
        start = max(end - overlap, frames.offset)


def _read_through(frames: Frames, found: FramedRange, chunk_bytes: int) -> Iterator[Records]:
    """Yields the records up to a range's end. The cursor reads those that the range lacks."""
    while frames.offset < found.stop:
        records = found.find_records(frames.offset)
        if records is not None:
            frames.jump(found.stop, len(records))
        else:
            gap = found.start - frames.offset
            records = frames.next_records(gap if 0 < gap < chunk_bytes else None)
        if records is None:
            return
        yield records


def split(file: File, limits: Limits, fragment_bytes: int) -> list[Fragment] | None:
    """Cuts a file into fragments by its headers. Returns None if it is compressed or damaged.

    A payload may hold valid frames itself, so the only sure way to a frame is from the first one.
    The positions in tests/stored rest on where these fragments end.
    """
    fragments = []
    start = offset = first_row = rows = 0
    buffer = _core.allocate(_WALK_BYTES)
    size = walk_bytes = min(_WALK_BYTES, fragment_bytes)
    most_read_through = _REMOTE_GAP_BYTES if is_remote(get_store(file)) else 0
    with open_inflated(file) as stream:
        if not stream.seekable():
            return None
        while offset < file.size:
            if most_read_through and 0 < (gap := offset - stream.tell()) <= most_read_through:
                stream.read(gap)  # reading in order lets the requests grow
            stream.seek(offset)
            count = cast(io.RawIOBase, stream).readinto(buffer[:size].data)
            framed = _core.walk_headers(buffer[:count], limits.max_record_bytes)
            if framed.stop != _core.Stop.NEED_MORE or (not framed.count and framed.length is None):
                return None
            rows += framed.count
            offset += framed.consumed
            if framed.length is not None:
                rows += 1
                offset += framed.length + FRAME_BYTES
                # Among large records, seeking from header to header beats reading through.
                size = HEADER_BYTES if framed.length > _LARGE_RECORD_BYTES else walk_bytes
            if offset - start >= fragment_bytes or offset == file.size:
                fragments.append(Fragment(file, first_row, rows - first_row, start, offset))
                start, first_row = offset, rows
    return fragments if offset == file.size else None


def split_large_records(file: File, limits: Limits, fragment_bytes: int) -> list[Fragment] | None:
    """Like `split`, but gives up with None as soon as it would download much of the file."""
    fragments = []
    start = offset = first_row = rows = 0
    with open_inflated(file) as stream:
        while stream.seekable() and rows * LARGE_PART_BYTES <= offset < file.size:
            stream.seek(offset)
            framed = _core.walk_headers(stream.read(HEADER_BYTES), limits.max_record_bytes)
            if framed.stop != _core.Stop.NEED_MORE or framed.length is None:
                return None
            rows += 1
            offset += framed.length + FRAME_BYTES
            if offset - start >= fragment_bytes or offset == file.size:
                fragments.append(Fragment(file, first_row, rows - first_row, start, offset))
                start, first_row = offset, rows
    return fragments if offset == file.size else None
