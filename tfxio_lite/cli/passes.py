"""The progress bar, and the passes over a source that show it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pyarrow as pa

from tfxio_lite import progress
from tfxio_lite.api.file_tfxio import FileTFXIO
from tfxio_lite.sources.access import get_file_source, read_once


@contextmanager
def show_progress(unit: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with the amount that is done. Only a terminal shows the bar."""
    out_of = "" if total is None else f" of {total:,}"
    done = 0

    def advance_to(amount: int) -> None:
        nonlocal done
        done = amount

    with progress.show_progress(lambda: (done, f"{done:,}{out_of} {unit}"), total):
        yield advance_to


def get_known_rows(io: FileTFXIO) -> int | None:
    """Returns the number of rows, or None if finding it would take a pass over the files."""
    return io.NumRows() if get_file_source(io).catalog.counted else None


def read_with_progress(io: FileTFXIO, max_rows: int | None) -> Iterator[pa.RecordBatch]:
    """Yields a source's rows in order, or its first `max_rows`."""
    done = 0
    with show_progress("rows", max_rows or get_known_rows(io)) as advance_to:
        for batch in read_once(io, max_rows):
            yield batch
            done += len(batch)
            advance_to(done)


def count_with_progress(io: FileTFXIO) -> list[tuple[str, int]]:
    """Returns the path and the number of rows of each file."""
    # Counting needs no column types, so they are not inferred from more than one row.
    catalog = get_file_source(io).for_first_rows(1).catalog
    return [(file.path, rows) for file, rows in zip(catalog.files, catalog.counts(), strict=True)]
