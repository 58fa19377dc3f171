"""Reads ranges of one source's rows on a pool, in their order and within a bound in bytes."""

import itertools
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import closing
from dataclasses import replace
from typing import TypeAlias

from tfxio_lite.formats.threads import SpareThreads
from tfxio_lite.pool import OrderedMap, Threads, read_ahead
from tfxio_lite.scan.arithmetic import UNBOUNDED, Line, RowRange
from tfxio_lite.scan.catalog import Catalog, ReadChunks
from tfxio_lite.scan.traced_chunks import NO_ROWS, TracedChunk

Chunks: TypeAlias = Generator[TracedChunk, None, None]

_LEAST_CHUNK_BYTES = 2**16
MOST_CHUNK_BYTES = 2**23
_MOST_WAITING_CHUNKS = 256  # of one read, in case they are empty


class RowReader:
    """Gives the chunks of ranges of a catalog's rows.

    Args:
        width: How many of the threads this source may keep busy.
        ahead_bytes: The bound on chunks that wait to be taken, when ranges are read in turn.
    """

    def __init__(self, catalog: Catalog, threads: Threads, width: int, ahead_bytes: int) -> None:
        self.catalog = catalog
        self.threads = threads
        self.width = max(width, 1)
        self.ahead_bytes = ahead_bytes
        self._held: TracedChunk | None = None
        self._rows_before: list[int] = []  # each file, once all are held

    def hold_all(self) -> TracedChunk:
        """Returns all rows. They stay in memory, and later reads take theirs from there."""
        if self._held is None:
            files = map(RowRange, range(len(self.catalog.files)))
            spare = SpareThreads(self.threads, self.width, MOST_CHUNK_BYTES)
            chunks = list(filter(len, self._read_ahead(files, spare, UNBOUNDED)))
            self._rows_before = Line.of(self.catalog.list_files()).rows_before.tolist()
            self._held = TracedChunk.concat(chunks or [NO_ROWS])
        return self._held

    def read_in_turn(self, ranges: Iterable[RowRange]) -> Chunks:
        """Yields the rows of ranges that make one stream. Several ranges are read ahead at once."""
        each = self.ahead_bytes // max(self.width, 2)
        most = MOST_CHUNK_BYTES if self.threads.size else SpareThreads.chunk_bytes
        chunk_bytes = max(min(each // 2, most), _LEAST_CHUNK_BYTES)
        return self._read_ahead(ranges, SpareThreads(self.threads, self.width, chunk_bytes), each)

    def read_stream(self, ranges: Iterable[RowRange], num_open: int, window_bytes: int) -> Chunks:
        """Yields the rows of one of several open streams, which the caller reads ahead itself."""
        width = max(self.width // num_open, 1)
        chunk_bytes = min(max(window_bytes // 4, _LEAST_CHUNK_BYTES), MOST_CHUNK_BYTES)
        spare = SpareThreads(self.threads, width, chunk_bytes, is_one_of_many=True)
        return self._read_ahead(ranges, spare, chunk_bytes if width > 1 else 0)

    def _read_ahead(self, ranges: Iterable[RowRange], spare: SpareThreads, most: int) -> Chunks:
        """Runs `spare.count` reads ahead, each by `most` bytes. With 0, this thread reads."""
        if self._held is not None:
            for file, start, stop in ranges:
                first, last = self._rows_before[file : file + 2]
                yield self._held.slice(first + start, min(first + stop, last))
            return
        reads = self.catalog.plan_reads(ranges)
        if not (most and self.threads.size):
            for read in reads:
                yield from self._run(read, spare)
        started: deque[tuple[SpareThreads, OrderedMap[TracedChunk, TracedChunk]]] = deque()
        try:
            while True:
                for read in itertools.islice(reads, spare.count - len(started)):
                    own = replace(spare, count=1 if started else spare.count)
                    chunks = self._run(read, own)
                    ahead = read_ahead(self.threads, chunks, _MOST_WAITING_CHUNKS, most, _weigh)
                    started.append((own, ahead))
                if not started:
                    return
                started[0][0].count = spare.count  # its rows are next, so it may use all threads
                yield from started[0][1]
                started.popleft()
        finally:
            for _, ahead in started:
                ahead.close()

    def _run(self, read: ReadChunks, spare: SpareThreads) -> Iterator[TracedChunk]:
        with closing(read(spare)) as chunks:
            for chunk in chunks:
                if self.threads.is_stopped:  # passing over a file's first rows can take long
                    raise CancelledError
                yield chunk


def _weigh(chunk: TracedChunk) -> int:
    return chunk.held_bytes
