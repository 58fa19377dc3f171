"""`on_corrupt="skip"`: leaves damaged records out, and keeps count of them.

They are left out as a file is read, before rows are counted or ordered, so that batches stay full
and shards and resuming stay exact. That costs a second decoding of every record.

`Skipping` reads, and adds to a `SkipLedger`, which users see as `Skipped`. After a damaged frame it
must find the next one, and a payload may hold valid frames itself. So the damaged frame's own
length is used wherever it can be confirmed, and a search for the next header is the last resort.
"""

import itertools
import operator
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from tfxio_lite._native import _core
from tfxio_lite.encoding.columns import Int64s, make_splits
from tfxio_lite.errors import DamagedDataError, DataError, describe_unknown, locate, translate_rows
from tfxio_lite.formats.interface import Fragment
from tfxio_lite.formats.records.record_chunk import Records
from tfxio_lite.formats.records.tfrecord import (
    CHUNK_BYTES,
    FRAME_BYTES,
    HEADER_BYTES,
    Frames,
    open_fragment,
    starts_with_frame,
)
from tfxio_lite.limits import Limits

_TRIED_ROWS = 1024  # are decoded at a time, to find those that fail
_LENGTH_BYTES = 8  # at the start of a frame's header


class Skipped(NamedTuple):
    """What `on_corrupt="skip"` left out.

    Attributes:
        num_records: The records. A damaged stretch counts as one, however many it held.
        num_bytes: Their size after decompression, without the rest of a broken compressed stream.
        files: The number of records, by the path of their file.
    """

    num_records: int
    num_bytes: int
    files: dict[str, int]


@dataclass
class SkipLedger:
    """Counts the records that were left out, each once however often it is read. Thread-safe."""

    _sizes: dict[str, dict[int, int]] = field(default_factory=dict)  # by file and offset
    _first: dict[str, DataError] = field(default_factory=dict)

    @staticmethod
    def of(on_corrupt: str) -> "SkipLedger | None":
        """Returns a new ledger for "skip", and None for "error"."""
        if on_corrupt not in ("error", "skip"):
            raise ValueError(describe_unknown("on_corrupt", on_corrupt, ["error", "skip"]))
        return SkipLedger() if on_corrupt == "skip" else None

    def add(self, error: DataError, offset: int, size: int) -> None:
        """Counts a damaged record of `size` bytes. `offset` tells it from its file's others."""
        file = error.file or ""
        error = error.with_traceback(None)
        self._sizes.setdefault(file, {})[offset] = size
        if self._first.setdefault(file, error) is error:
            others = "in this file" if file else "of these"
            warnings.warn(f"{error}; skipping it, and any damaged record {others}", stacklevel=2)

    def restarted(self) -> "SkipLedger":
        """Returns a ledger that counts from zero, and does not repeat this one's warnings."""
        return SkipLedger({}, self._first)

    def list_sizes(self) -> list[tuple[str, dict[int, int]]]:
        """Returns each file's damaged records: their sizes by their offsets."""
        return [(file, dict(sizes)) for file, sizes in list(self._sizes.items())]


def add_up(ledgers: Iterable[SkipLedger]) -> Skipped:
    """Returns what some ledgers hold. A record that is in several counts once."""
    sizes: dict[str, dict[int, int]] = {}
    for ledger in ledgers:
        for file, found in ledger.list_sizes():
            sizes.setdefault(file, {}).update(found)
    counts = {file: len(sizes[file]) for file in sorted(sizes)}
    num_bytes = sum(sum(found.values()) for found in sizes.values())
    return Skipped(sum(counts.values()), num_bytes, counts)


class _Place(NamedTuple):
    """Where a record is: its file's path, its number, and the offset of its frame."""

    file: str
    record: int
    offset: int


@dataclass(frozen=True)
class SoundRecords(Records):
    """The records that stay, with their places in their file. Its slices are only records."""

    numbers: Int64s | None = None
    offsets: Int64s | None = None


@dataclass(frozen=True)
class Skipping:
    """Reads a fragment without its damaged records.

    Attributes:
        ledger: Counts what is left out.
        decode: Takes records and a batch size. It decodes all columns, so that a projection has
            the same rows. With None, only damaged frames are left out.
    """

    ledger: SkipLedger
    decode: Callable[[Records, int], object] | None

    def read(
        self, fragment: Fragment, limits: Limits, chunk_bytes: int
    ) -> Generator[Records, None, None]:
        """Yields a fragment's sound records, and adds the others to the ledger."""
        with open_fragment(fragment) as stream:
            frames = Frames(stream, fragment, limits, min(chunk_bytes, CHUNK_BYTES))
            while True:
                record, offset = frames.record, frames.offset
                try:
                    if (records := frames.next_records()) is None:
                        return
                except DamagedDataError as error:
                    _skip_fault(frames, limits.max_record_bytes)
                    frames.record += 1
                    self.ledger.add(error, offset, frames.offset - offset)
                else:
                    yield self.keep_decodable(records, _Place(fragment.file.path, record, offset))

    def keep_decodable(self, records: Records, start: _Place | None = None) -> Records:
        """Returns the records that decode. `start` is where the first of all is in its file."""
        faults = dict(self._find_undecodable(records))
        kept = np.delete(np.arange(len(records)), list(faults))
        before = make_splits(records.row_sizes() + (FRAME_BYTES if start else 0))
        for row, error in sorted(faults.items()):
            if start:
                locate(error, start.file, start.record + row, start.offset + int(before[row]))
            self.ledger.add(error, error.offset or row, int(before[row + 1] - before[row]))
        numbers = kept + (start.record if start else 0)
        offsets = before[kept] + (start.offset if start else 0)
        return SoundRecords(records.spans[kept], records.owners, numbers, offsets)

    def _find_undecodable(self, records: Records) -> Iterator[tuple[int, DataError]]:
        """Yields the row and the error of each damaged record.

        Other faults, such as a feature of the wrong type, are raised when the rows are decoded.
        """
        if self.decode is None:
            return
        starts = range(0, len(records), _TRIED_ROWS)
        untried = [(start, min(start + _TRIED_ROWS, len(records))) for start in starts]
        while untried:
            start, stop = untried.pop()
            try:
                with translate_rows(partial(operator.add, start)):
                    self.decode(records.slice(start, stop), stop - start)
            except DataError as error:
                row = error.row or start  # not always the first at fault
                if stop - start > 1:
                    thirds = (start, row), (row, row + 1), (row + 1, stop)
                    untried += [(first, end) for first, end in thirds if first < end]
                elif isinstance(error, DamagedDataError):
                    yield row, error


def _skip_fault(frames: Frames, max_length: int) -> None:
    """Moves a cursor that stands at a fault on to the next frame, or to the end."""
    if not _fill_to(frames, HEADER_BYTES):
        frames.advance(len(frames.held))
        return
    header = bytes(frames.held[:HEADER_BYTES])
    if starts_with_frame(header):
        _skip_damaged_payload(frames, _read_length(header), max_length)
    else:
        _skip_damaged_header(frames, _guess_length(header), max_length)


def _skip_damaged_header(frames: Frames, length: int, max_length: int) -> None:
    size = length + FRAME_BYTES
    if length <= max_length and _fill_to(frames, size) and _is_payload_whole(frames, length):
        frames.advance(size)
    else:
        _skip_to_header(frames, 1)


def _skip_damaged_payload(frames: Frames, length: int, max_length: int) -> None:
    size = length + FRAME_BYTES
    if length > max_length:
        _skip_to_header(frames, HEADER_BYTES)
    elif not _fill_to(frames, size + HEADER_BYTES):
        frames.advance(min(size, len(frames.held)))
    elif starts_with_frame(bytes(frames.held[size : size + HEADER_BYTES])):
        frames.advance(size)
    else:  # bytes were lost or added, as when a write is torn
        _skip_to_header(frames, HEADER_BYTES)


def _fill_to(frames: Frames, size: int) -> bool:
    """Reads until the cursor holds `size` bytes. Returns False if the fragment ends first."""
    while len(frames.held) < size and not frames.at_end:
        frames.fill(size)
    return len(frames.held) >= size


def _guess_length(header: bytes) -> int:
    """Returns the stated length, or the one that passes the CRC check with one byte changed."""
    for at, byte in itertools.product(range(_LENGTH_BYTES), range(256)):
        changed = header[:at] + bytes([byte]) + header[at + 1 :]
        if starts_with_frame(changed):
            return _read_length(changed)
    return _read_length(header)


def _read_length(header: bytes) -> int:
    return int.from_bytes(header[:_LENGTH_BYTES], "little")


def _is_payload_whole(frames: Frames, length: int) -> bool:
    payload = frames.held[HEADER_BYTES : HEADER_BYTES + length]
    footer = frames.held[HEADER_BYTES + length : FRAME_BYTES + length]
    return _core.mask_crc(_core.crc32c(payload)) == int.from_bytes(bytes(footer), "little")


def _skip_to_header(frames: Frames, start: int) -> None:
    """Moves the cursor to the first valid header from `start` bytes on, or to the end."""
    frames.advance(start)
    while _fill_to(frames, HEADER_BYTES):
        frames.advance(_core.find_header(frames.held))
        if len(frames.held) >= HEADER_BYTES:
            return
    frames.advance(len(frames.held))
