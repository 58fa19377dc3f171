"""Cuts files into blocks: small runs of rows that a shuffle can read from anywhere."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tfxio_lite.encoding.columns import Int64s, make_splits
from tfxio_lite.errors import DataError
from tfxio_lite.formats.interface import LEAST_ROW_BYTES, Block
from tfxio_lite.index.index import Index
from tfxio_lite.index.sampling import estimate_bytes, sample_rows
from tfxio_lite.storage.files import File
from tfxio_lite.storage.seekable import make_seekable

_MOST_SEEK_POINTS = 6000  # of a source; each keeps up to 32 KiB of its data in the cache
_LEAST_SEEK_SPACING = 2**16
_POINTS_PER_BLOCK = 3  # of a compressed file, as each block is inflated from the point before it


@dataclass(frozen=True)
class BlockTable:
    """The blocks of a file whose rows are runs of bytes.

    Attributes:
        rows: The rows before each block, and after the last. So too with the next three.
        offsets: The bytes of `file`.
        records: The records, which are more than the rows if some are skipped.
        bytes_before: The memory that the rows take.
        notes: Those of every Block. None if the file can be read only from its start.
        file: The file, or a view of what it inflates to.
    """

    rows: Int64s
    offsets: Int64s
    records: Int64s
    bytes_before: Int64s
    notes: str | None
    file: File

    def make_block(self, start: int, stop: int) -> Block:
        """Returns the shortest run of blocks that holds these rows, as one."""
        first = int(self.rows.searchsorted(start, side="right")) - 1
        last = min(max(int(self.rows.searchsorted(stop)), first), len(self.rows) - 1)
        row, num_rows = int(self.rows[first]), int(self.rows[last] - self.rows[first])
        offset, end = int(self.offsets[first]), min(int(self.offsets[last]), self.file.size)
        record = int(self.records[first])
        return Block(self.file, row, num_rows, offset, end, first_record=record, notes=self.notes)


def measure_rows(index: Index, file: int, block_bytes: int) -> tuple[Int64s, Int64s]:
    """Returns the rows and their bytes before many places in a file, and at its end."""
    if table := _cut_once(index, file, block_bytes):
        return table.rows, table.bytes_before
    counts = np.array([each.num_rows for each in index.list_fragments(file)], np.int64)
    if (sizes := index.measure_fragments(file)) is not None:
        num_bytes = np.array([size.num_bytes for size in sizes], np.int64)
    else:
        stored = index.files[file].size // max(index.count(file), 1)
        num_bytes = counts * max(stored, sample_rows(index).row_bytes)
    return make_splits(counts), make_splits(np.maximum(num_bytes, counts * LEAST_ROW_BYTES))


def find_edges(index: Index, file: int, block_bytes: int) -> tuple[Int64s, Int64s]:
    """Like `measure_rows`, but only for places where a read can start without much work.

    If a format's rows are no runs of bytes, those are its fragments. Otherwise `get_table` has the
    file's table from here on, unless the file cannot seek.
    """
    rows, bytes_before = measure_rows(index, file, block_bytes)
    if not (table := _cut_once(index, file, block_bytes)):
        return rows, bytes_before
    spacing = max(estimate_bytes(index) // _MOST_SEEK_POINTS, _LEAST_SEEK_SPACING)
    view = None
    if table.notes:
        view = index.find_once(("view", file), partial(_open_view, table, index, spacing))
    stride = len(rows)  # the whole file
    if view:
        index.findings["table", file] = replace(table, file=view)
        least = 0 if view is table.file else _POINTS_PER_BLOCK * spacing
        stride = max(round(least * len(rows) / max(view.size, 1)), 1)
    edges = [*range(0, len(rows) - 1, stride), len(rows) - 1]
    return rows[edges], bytes_before[edges]


def get_table(index: Index, file: int) -> BlockTable | None:
    """Returns the table by which to seek in a file, if `find_edges` has made one."""
    return index.findings.get(("table", file))


def _open_view(table: BlockTable, index: Index, spacing: int) -> File | None:
    with index.reader.open(table.file) as stream:
        is_plain = stream.seekable()
    return table.file if is_plain else make_seekable(table.file, spacing)


def _cut_once(index: Index, file: int, block_bytes: int) -> BlockTable | None:
    return index.find_once(("blocks", file, block_bytes), partial(_cut, index, file, block_bytes))


def _cut(index: Index, number: int, block_bytes: int) -> BlockTable | None:
    file = index.files[number]
    blocks = index.reader.cut_blocks(file, block_bytes)
    if blocks is None or not file.size:
        return None
    table, notes = index.remember(number, ("blocks", block_bytes), lambda: _tabulate(index, blocks))
    rows, offsets, records, bytes_before = np.frombuffer(table, np.int64).reshape(4, -1)
    if (counted := index.counts.setdefault(number, int(rows[-1]))) != rows[-1]:
        raise DataError(
            f"{counted} rows were counted, but {rows[-1]} were read; the file or its stored row "
            "count is damaged, or has changed",
            file=file.path,
        )
    return BlockTable(rows, offsets, records, bytes_before, notes.decode() or None, file)


def _tabulate(index: Index, blocks: Iterator[Block]) -> list[bytes]:
    """Returns the four columns of a BlockTable, and its notes."""
    table = []
    end, notes, num_bytes = (0, 0, 0), None, 0
    for block in blocks:
        table.append((block.first_row, block.start, block.first_record, num_bytes))
        end = block.first_row + (block.num_rows or 0), block.stop or 0, 0
        notes = block.notes
        num_bytes += block.num_bytes
        index.rows_seen += block.num_rows or 0
    table.append((*end, num_bytes))
    return [np.array(table, np.int64).T.tobytes(), (notes or "").encode()]
