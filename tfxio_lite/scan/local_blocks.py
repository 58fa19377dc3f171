"""Reads the small blocks of plain local TFRecord files many at a time, which spares the GIL."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from tfxio_lite.encoding.columns import Int64s, make_splits
from tfxio_lite.formats.records.record_reader import RecordReader
from tfxio_lite.formats.records.tfrecord_blocks import read_together
from tfxio_lite.index.blocks import BlockTable, get_table
from tfxio_lite.scan.arithmetic import Line, expand_ranges
from tfxio_lite.scan.catalog import Catalog
from tfxio_lite.scan.row_reader import MOST_CHUNK_BYTES
from tfxio_lite.scan.traced_chunks import TracedChunk, make_origins
from tfxio_lite.storage.files import LocalStore, get_store


class LocalBlocks:
    """The blocks of all of a catalog's files, numbered through."""

    def __init__(self, catalog: Catalog, tables: dict[int, BlockTable]) -> None:
        self._catalog = catalog
        # These have an entry for each block's start, and one for each file's end.
        self._rows = np.concatenate([table.rows for table in tables.values()])
        self._offsets = np.concatenate([table.offsets for table in tables.values()])
        kept = (catalog.count_kept(file, table.rows) for file, table in tables.items())
        self._keys = np.concatenate(list(map(make_origins, tables, kept)))  # sorted

    @staticmethod
    def of(catalog: Catalog) -> "LocalBlocks | None":
        """Returns None unless all of the files can be read in this way."""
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
        files, starts, _, _ = table.T
        blocks = self._keys.searchsorted(make_origins(files, starts), side="right") - 1
        ends = np.cumsum(self._offsets[blocks + 1] - self._offsets[blocks])
        cuts = np.flatnonzero(np.diff(ends // MOST_CHUNK_BYTES)) + 1  # a filter may keep few rows
        for start, stop in itertools.pairwise([0, *cuts.tolist(), len(table)]):
            yield from self._read_blocks(table[start:stop], blocks[start:stop])

    def _read_blocks(self, table: Int64s, blocks: Int64s) -> Iterable[TracedChunk]:
        catalog = self._catalog
        assert isinstance(catalog.reader, RecordReader)
        files, starts, stops, _ = table.T
        opened = [catalog.files[file] for file in files.tolist()]
        start_offsets, stop_offsets = self._offsets[blocks], self._offsets[blocks + 1]
        records = read_together(opened, start_offsets, stop_offsets, catalog.reader.limits)
        first_rows = self._rows[blocks]
        counts = self._rows[blocks + 1] - first_rows
        if records is None or len(records) != counts.sum():  # the slow way says what is wrong
            return (chunk for rows in Line(table) for chunk in catalog.read(rows))
        numbers, row_files = expand_ranges(first_rows, counts), np.repeat(files, counts)
        if len(records) > (stops - starts).sum():
            wanted = self._find_wanted(table, blocks, counts)
            if catalog.shaping.test:  # or the shuffle window would hold the dropped rows' memory
                records = catalog.reader.copy_rows(records, wanted)
            else:
                records = records.take(wanted)
            numbers, row_files = numbers[wanted], row_files[wanted]
        return [TracedChunk.of(records, row_files, numbers)]

    def _find_wanted(self, table: Int64s, blocks: Int64s, counts: Int64s) -> Int64s:
        """Returns which of the records of whole blocks the filters keep and the ranges hold."""
        files, starts, stops, _ = table.T
        before = make_splits(counts)[:-1]
        if self._catalog.shaping.test:
            masks = map(self._catalog.find_mask, files.tolist())
            each = zip(masks, self._rows[blocks].tolist(), counts.tolist(), before, strict=True)
            kept = np.concatenate(
                [at + mask.list_kept(row, row + count) for mask, row, count, at in each if mask]
            )
        else:
            kept = np.arange(counts.sum())
        skipped = make_origins(files, starts) - self._keys[blocks]
        return kept[expand_ranges(kept.searchsorted(before) + skipped, stops - starts)]
