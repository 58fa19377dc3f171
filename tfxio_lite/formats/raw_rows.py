"""Reads a range of a fragment's rows, as the file has them."""

from collections.abc import Callable, Generator, Sized
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tfxio_lite.encoding.columns import Int64s
from tfxio_lite.errors import DataError
from tfxio_lite.formats.interface import Fragment, Reader
from tfxio_lite.formats.records.skipping import SoundRecords
from tfxio_lite.formats.threads import NO_SPARE_THREADS, SpareThreads


@dataclass(frozen=True)
class NumberedFragment(Fragment):
    """A copy of some of a file's rows, which knows the record that each of them was."""

    list_records: Callable[[], Int64s] = field(kw_only=True, compare=False)


class RawRows(NamedTuple):
    """Rows `start` to `stop` of one result of `Reader.read`, before they are made a chunk.

    Attributes:
        position: How many rows of the file come before `start`.
        records: The record number of each of those rows, if the fragment has them.
    """

    rows: Sized
    start: int
    stop: int
    position: int
    records: Int64s | None = None

    @property
    def num_rows(self) -> int:
        return self.stop - self.start

    def list_records(self) -> Int64s:
        """Returns the rows' numbers in their file, in which skipped records count too."""
        if self.records is not None:
            return self.records
        if isinstance(self.rows, SoundRecords) and self.rows.numbers is not None:
            return self.rows.numbers[self.start : self.stop]
        return np.arange(self.position, self.position + self.num_rows, dtype=np.int64)


def read_raw_rows(
    reader: Reader,
    fragment: Fragment,
    start: int,
    stop: int,
    threads: SpareThreads = NO_SPARE_THREADS,
) -> Generator[RawRows, None, None]:
    """Yields a fragment's rows from `start` to `stop` of its file, and checks its count at its end.

    While it passes over earlier rows it yields empty results, so that the caller can stop it.
    """
    row = fragment.first_row
    end = None if fragment.num_rows is None else row + fragment.num_rows
    with closing(reader.read(fragment, threads)) as reads:
        for found in reads:
            first = min(max(start - row, 0), len(found))
            last = max(min(stop - row, len(found)), first)
            records = None
            if isinstance(fragment, NumberedFragment):
                records = fragment.list_records()[row - fragment.first_row :][first:last]
            yield RawRows(found, first, last, row + first, records)
            row += len(found)
            if row >= stop and stop != end:
                return
    if end not in (None, row):
        raise DataError(
            f"{fragment.num_rows} rows were counted from here on, but {row - fragment.first_row} "
            "were read; the file or its stored row count is damaged, or has changed",
            file=fragment.file.path,
            record=fragment.first_row,
        )
