"""Beam's counters of rows, bytes, decoding time and skipped records."""

import functools
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa

from tfxio_lite.formats.interface import Reader
from tfxio_lite.formats.records.record_reader import RecordReader
from tfxio_lite.formats.records.skipping import add_up
from tfxio_lite.frameworks.beam.store import beam
from tfxio_lite.scan.driver import Decoded, Driver
from tfxio_lite.scan.traced_chunks import TracedChunk


class Counters:
    """The counters of one transform."""

    def __init__(self, descriptors: Sequence[str] | None) -> None:
        namespace = ".".join(["tfx", *(descriptors or ()), "io"])
        counter = functools.partial(beam.metrics.Metrics.counter, namespace)
        self._rows = counter("num_rows")
        self._bytes = counter("num_bytes")  # before decoding
        self._microseconds = counter("decode_microseconds")
        self._skipped_records = counter("num_skipped_records")
        self._skipped_bytes = counter("num_skipped_bytes")

    @contextmanager
    def count_skips(self, reader: Reader) -> Iterator[Reader]:
        """Gives the reader to use for one element, and then counts what that has skipped."""
        if not (isinstance(reader, RecordReader) and reader.skipping):
            yield reader
            return
        ledger = reader.skipping.ledger.restarted()
        yield replace(reader, skipping=replace(reader.skipping, ledger=ledger))
        skipped = add_up([ledger])
        self._skipped_records.inc(skipped.num_records)
        self._skipped_bytes.inc(skipped.num_bytes)

    def run(
        self, driver: Driver[pa.RecordBatch], chunks: Iterator[TracedChunk]
    ) -> Iterator[pa.RecordBatch]:
        """Yields the driver's batches, and counts them."""

        def decode(job: TracedChunk) -> Decoded:
            start = time.perf_counter()
            decoded = driver.decode(job)
            self._microseconds.inc(round((time.perf_counter() - start) * 1e6))
            self._rows.inc(sum(map(len, decoded.batches)))
            self._bytes.inc(job.chunk.nbytes)
            return decoded

        for batches in driver.hand_out(map(decode, driver.cut_jobs(chunks))):
            yield from batches
