"""The commands' progress bar, which counts rows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pyarrow as pa

from tfxio_lite.api.file_tfxio import FileTFXIO
from tfxio_lite.progress import show_progress
from tfxio_lite.sources.access import get_file_source, read_once


@contextmanager
def show_row_progress(total: int | None) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with the rows that are done. Only a terminal shows the bar."""
    out_of = "" if total is None else f" of {total:,}"
    done = 0

    def advance_to(rows: int) -> None:
        nonlocal done
        done = rows

    with show_progress(lambda: (done, f"{done:,}{out_of} rows"), total):
        yield advance_to


def get_known_rows(io: FileTFXIO) -> int | None:
    """Returns the number of rows, or None if finding it would take a pass over the files."""
    return io.NumRows() if get_file_source(io).catalog.counted else None


def read_with_progress(io: FileTFXIO, max_rows: int | None) -> Iterator[pa.RecordBatch]:
    """Yields a source's rows in order, or its first `max_rows`."""
    done = 0
    with show_row_progress(max_rows or get_known_rows(io)) as advance_to:
        for batch in read_once(io, max_rows):
            yield batch
            done += len(batch)
            advance_to(done)
