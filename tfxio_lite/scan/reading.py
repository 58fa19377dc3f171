"""Reads ranges of one source's rows on a pool, in their order and within a bound in bytes."""

import itertools
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import closing
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from tfxio_lite.encoding.columns import Int64s, make_splits
from tfxio_lite.formats.records.record_reader import RecordReader
from tfxio_lite.formats.records.tfrecord_blocks import read_together
from tfxio_lite.formats.threads import SpareThreads
from tfxio_lite.index.blocks import BlockTable, get_table
from tfxio_lite.pool import OrderedMap, Threads, read_ahead
from tfxio_lite.scan.arithmetic import UNBOUNDED, Line, RowRange, expand_ranges
from tfxio_lite.scan.catalog import Catalog, ReadChunks
from tfxio_lite.scan.traced_chunks import NO_ROWS, TracedChunk, make_origins
from tfxio_lite.storage.files import LocalStore, get_store

Chunks: TypeAlias = Generator[TracedChunk, None, None]

_LEAST_CHUNK_BYTES = 2**16
_MOST_CHUNK_BYTES = 2**23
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
            spare = SpareThreads(self.threads, self.width, _MOST_CHUNK_BYTES)
            chunks = list(filter(len, self._read_ahead(files, spare, UNBOUNDED)))
            self._rows_before = Line.of(self.catalog.list_files()).rows_before.tolist()
            self._held = TracedChunk.concat(chunks or [NO_ROWS])
        return self._held

    def read_in_turn(self, ranges: Iterable[RowRange]) -> Chunks:
        """Yields the rows of ranges that make one stream. Several ranges are read ahead at once."""
        each = self.ahead_bytes // max(self.width, 2)
        most = _MOST_CHUNK_BYTES if self.threads.size else SpareThreads.chunk_bytes
        chunk_bytes = max(min(each // 2, most), _LEAST_CHUNK_BYTES)
        return self._read_ahead(ranges, SpareThreads(self.threads, self.width, chunk_bytes), each)

    def read_stream(self, ranges: Iterable[RowRange], num_open: int, window_bytes: int) -> Chunks:
        """Yields the rows of one of several open streams, whose windows the caller reads ahead."""
        width = max(self.width // num_open, 1)
        chunk_bytes = min(max(window_bytes // 4, _LEAST_CHUNK_BYTES), _MOST_CHUNK_BYTES)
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
                    chunks, bounds = self._run(read, own), (_MOST_WAITING_CHUNKS, most, _weigh)
                    started.append((own, read_ahead(self.threads, chunks, *bounds)))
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


class LocalBlocks:
    """Reads the small blocks of plain local TFRecord files many at a time, which spares the GIL."""

    def __init__(self, catalog: Catalog, tables: dict[int, BlockTable]) -> None:
        self._catalog = catalog
        self._rows = np.concatenate([table.rows for table in tables.values()])
        self._offsets = np.concatenate([table.offsets for table in tables.values()])
        kept = (catalog.count_kept(file, table.rows) for file, table in tables.items())
        self._keys = np.concatenate(list(map(make_origins, tables, kept)))  # sorted

    @staticmethod
    def of(catalog: Catalog) -> "LocalBlocks | None":
        tables = {}
        for number, file in enumerate(catalog.files):
            if (table := get_table(catalog.index, number)) and table.file is file:
                tables[number] = table
            if file.size and not (number in tables and isinstance(get_store(file), LocalStore)):
                return None
        reader = catalog.reader
        are_frames = isinstance(reader, RecordReader) and not (reader.skipping or reader.indexed)
        return LocalBlocks(catalog, tables) if are_frames else None

    def read(self, table: Int64s) -> Iterator[TracedChunk]:
        """Yields the rows of a Line's table, each of whose ranges is in one block."""
        blocks = self._keys.searchsorted(make_origins(table[:, 0], table[:, 1]), side="right") - 1
        ends = np.cumsum(self._offsets[blocks + 1] - self._offsets[blocks])
        cuts = np.flatnonzero(np.diff(ends // _MOST_CHUNK_BYTES)) + 1  # a filter may keep few rows
        for start, stop in itertools.pairwise([0, *cuts.tolist(), len(table)]):
            yield from self._read_blocks(table[start:stop], blocks[start:stop])

    def _read_blocks(self, table: Int64s, blocks: Int64s) -> Iterable[TracedChunk]:
        catalog, (files, starts, stops, _) = self._catalog, table.T
        assert isinstance(catalog.reader, RecordReader)
        places = self._offsets[blocks], self._offsets[blocks + 1], catalog.reader.limits
        records = read_together([catalog.files[file] for file in files.tolist()], *places)
        first_rows, counts = self._rows[blocks], self._rows[blocks + 1] - self._rows[blocks]
        if records is None or len(records) != counts.sum():  # the slow way says what is wrong
            return (chunk for rows in Line(table) for chunk in catalog.read(rows))
        numbers, files = expand_ranges(first_rows, counts), np.repeat(files, counts)
        if len(records) > (stops - starts).sum():
            kept, before = np.arange(len(records)), make_splits(counts)[:-1]
            if catalog.shaping.test:
                masks = map(catalog.find_mask, table[:, 0].tolist())
                parts = zip(masks, first_rows.tolist(), counts.tolist(), before, strict=True)
                kept = np.concatenate([at + m.list_kept(r, r + n) for m, r, n, at in parts if m])
            skipped = make_origins(table[:, 0], starts) - self._keys[blocks]
            kept = kept[expand_ranges(kept.searchsorted(before) + skipped, stops - starts)]
            # Without a copy, the window would hold the memory of the rows that a filter drops.
            take = catalog.reader.copy_rows if catalog.shaping.test else type(records).take
            records, numbers, files = take(records, kept), numbers[kept], files[kept]
        return [TracedChunk.of(records, files, numbers)]
