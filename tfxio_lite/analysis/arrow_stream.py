"""Hands batches to another library as an Arrow stream, and ends that stream before Python ends."""

import atexit
import threading
import time
import weakref
from collections.abc import Iterator

import pyarrow as pa

from tfxio_lite import pool

_RELEASE_SECONDS = 1.0  # how long an exit waits for a library to let go of a half-read stream
_POLL_SECONDS = 0.01

_unreleased: "weakref.WeakSet[Iterator[pa.RecordBatch]]" = weakref.WeakSet()
_is_exiting = threading.Event()


def export_stream(
    schema: pa.Schema, batches: Iterator[pa.RecordBatch], requested_schema: object
) -> object:
    """Returns the result of an `__arrow_c_stream__` that gives these batches."""
    stream = _read_until_exit(batches)
    _unreleased.add(stream)
    return pa.RecordBatchReader.from_batches(schema, stream).__arrow_c_stream__(requested_schema)


def _read_until_exit(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        if _is_exiting.is_set():
            raise RuntimeError("the rows cannot be read any further, as Python is exiting")
        yield batch


@atexit.register
def _end_streams() -> None:
    """DuckDB 1.5 reads on after a query's `limit`, on a thread that would abort the process."""
    if not _unreleased:
        return
    _is_exiting.set()
    pool.close_all()
    deadline = time.monotonic() + _RELEASE_SECONDS
    while _unreleased and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
