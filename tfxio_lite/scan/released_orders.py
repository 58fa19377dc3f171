"""The geometries of the positions that earlier releases saved.

Those releases derived a geometry from the files and the options, and saved only digests. The rules
here repeat that, for the rest of the saved iteration. So every number in this file is one of those
releases', and tests/stored holds them to it. A window is here always a shuffle window.
"""

import bisect
import itertools
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

import numpy as np

from tfxio_lite.encoding.columns import Int64s
from tfxio_lite.formats.records.record_reader import RecordReader
from tfxio_lite.hashing import digest_integers
from tfxio_lite.options import ReadOptions
from tfxio_lite.pool import read_ahead
from tfxio_lite.scan.arithmetic import (
    UNBOUNDED,
    Line,
    RowRange,
    count_taken,
    count_turns,
    divide_up,
    make_permutation,
)
from tfxio_lite.scan.catalog import Catalog, ReadChunks
from tfxio_lite.scan.geometry import Geometry
from tfxio_lite.scan.mixture import Scannable
from tfxio_lite.scan.orders import Order, Pass, Stream
from tfxio_lite.scan.row_reader import Chunks, RowReader
from tfxio_lite.scan.shares import Schedule
from tfxio_lite.scan.traced_chunks import Cursor, TracedChunk


class Released(NamedTuple):
    """Stands for an earlier release's geometry. A position in it is saved again in its own form.

    Attributes:
        identity: What a TFDataset's checkpoint or a TorchDataset's state held.
        state: The `options` and `data` of a Loader's state, or None for another output.
    """

    identity: int = 0
    state: Mapping[str, Any] | None = None

    def make_orders(
        self, rows: Scannable, readers: list[RowReader], options: ReadOptions
    ) -> list[Order]:
        parts = [part.find_released() if part.find_released else part for part in rows.parts]
        readers = list(map(_order_as_released, readers, parts))
        if not options.shuffle or self.state is None:
            kind = _LaneOrder if options.shuffle else Order
            return [kind(each, Geometry(""), options, at, 1) for at, each in enumerate(readers)]
        saved = self.state["options"]
        buffer_bytes, quotas = saved["shuffle_buffer_bytes"], rows.find_quotas()
        pieces = [_find_pieces(part, buffer_bytes) for part in parts]
        row_bytes = max(each.row_bytes for each in pieces)
        fitting = buffer_bytes // (2 * row_bytes)
        fewest = max(min(len(each.line) for each in pieces), 1)
        window_rows = min(fitting, saved["shuffle_buffer_size"] or max(2**15, fitting // fewest))
        most_streams = max(min(each.num_streams, 2 * len(each.line) or 1) for each in pieces)
        size = options.batch_size * options.num_shards
        steps = max(min(window_rows // size, 2**18 // most_streams), 1)
        schedule = Schedule(quotas, size, 1)
        firsts = range(0, divide_up(sum(quotas), size) + steps, steps)
        cuts = np.array(list(map(schedule.count_before, firsts)))
        orders: list[Order] = []
        for at, (reader, each) in enumerate(zip(readers, pieces, strict=True)):
            geometry = Geometry("", 0, each.num_streams, steps * size * row_bytes)
            order = _PieceOrder(reader, geometry, options, at, options.num_shards)
            order.pieces, order.cuts = each.line, cuts[:, at]
            orders.append(order)
        return orders


class _ReleasedCatalog(Catalog):
    """Orders the files as the `whole` catalog of a release does, and reads today's `kept` ones."""

    def __init__(self, whole: Catalog, kept: Catalog) -> None:
        vars(self).update(vars(whole))
        self._kept = kept
        self._numbers = {file.path: number for number, file in enumerate(kept.files)}

    def plan_reads(self, ranges: Iterable[RowRange]) -> Iterator[ReadChunks]:
        for rows in ranges:
            if (number := self._numbers.get(self.files[rows.file].path)) is not None:
                yield from self._kept.plan_reads([rows._replace(file=number)])


def _order_as_released(reader: RowReader, whole: Catalog) -> RowReader:
    """Folders outside a filter had a place in the order, and some CSV columns other sizes."""
    if whole is reader.catalog:
        return reader
    catalog = _ReleasedCatalog(whole, reader.catalog)
    return RowReader(catalog, reader.threads, reader.width, reader.ahead_bytes)


def _cut_at_fragments(catalog: Catalog, rows: RowRange) -> list[RowRange]:
    """Returns a range for each fragment of a range, even if a filter leaves it no row."""
    if mask := catalog.find_mask(rows.file):
        start = mask.find_row(rows.start) if rows.start else 0
        rows = RowRange(rows.file, start, mask.find_row(rows.stop))
    count_kept = mask.count_before if mask else int
    found = []
    for fragment in catalog.index.list_fragments(rows.file):
        start = max(rows.start, fragment.first_row)
        stop = min(rows.stop, fragment.first_row + (fragment.num_rows or 0))
        if start < stop:
            found.append(RowRange(rows.file, count_kept(start), count_kept(stop)))
    return found


class _LaneOrder(Order):
    """Permutes files or row groups into eight lanes, which take turns to fill each window."""

    joins_passes = False

    def make_pass(self, run: range, share: range) -> Pass:
        line = Line.of(self._cut(self.catalog.list_files()))
        start = share.start % line.num_rows
        ranges = list(line.cut(start, start + len(share)))
        return Pass.of_one(len(share), lambda skip: self._read(ranges, share.start, skip))

    def read_epochs(self, ranges: list[RowRange], epochs: Iterable[int], skip: int) -> Chunks:
        ranges = self._cut(ranges)
        for epoch in epochs:
            with closing(self._read(ranges, epoch, skip)) as chunks:
                yield from (rows.in_epoch(self.options.shuffle_seed, epoch) for rows in chunks)
            skip = 0

    def _cut(self, ranges: Iterable[RowRange]) -> list[RowRange]:
        if not self.catalog.reader.indexed:
            return list(ranges)
        return [each for rows in ranges for each in _cut_at_fragments(self.catalog, rows)]

    def _read(self, ranges: list[RowRange], number: int, skip: int) -> Chunks:
        key = sum(self.key), number, self.options.shard_index
        ranges = [ranges[at] for at in make_permutation(len(ranges), *key)]
        count = max(min(8, len(ranges)), 1)
        lanes = [ranges[lane::count] for lane in range(count)]
        size = self.options.shuffle_buffer_size
        positions = [0] * count
        lengths = [UNBOUNDED] * count  # until a lane's end is met

        def list_behind(target: int) -> list[tuple[int, int]]:
            """Returns each lane that must move for all to reach `target`, and by how much."""
            wanted = enumerate(count_turns(target, lengths))
            return [(lane, at - positions[lane]) for lane, at in wanted if positions[lane] < at]

        while behind := list_behind(skip - skip % size):
            for lane, wanted in behind:
                lanes[lane], moved = self.skip_rows(lanes[lane], wanted)
                positions[lane] += moved
                if moved < wanted:
                    lengths[lane] = positions[lane]
        lane_bytes = divide_up(min(self.options.shuffle_buffer_bytes, UNBOUNDED - 1), count)
        with ExitStack() as stack:
            chunks = (self.reader.read_stream(lane, count, 2**22) for lane in lanes)
            ahead = (read_ahead(self.reader.threads, each, most_items=2) for each in chunks)
            cursors = [Cursor(stack.enter_context(closing(each))) for each in ahead]
            while True:
                start = sum(positions)
                budgets = [lane_bytes] * count
                taken: list[list[TracedChunk]] = [[] for _ in lanes]
                target = (start // size + 1) * size
                while behind := [each for each in list_behind(target) if budgets[each[0]] > 0]:
                    for lane, wanted in behind:
                        moved, spent = cursors[lane].take(wanted, budgets[lane], taken[lane])
                        positions[lane] += moved
                        budgets[lane] -= spent
                        if moved < wanted and budgets[lane] > 0:
                            lengths[lane] = positions[lane]
                if sum(positions) == start:
                    return
                order = make_permutation(sum(positions) - start, *key, start)
                window = TracedChunk.concat(list(itertools.chain(*taken)))
                yield window.take(order[max(skip - start, 0) :])


class _Pieces(NamedTuple):
    line: Line
    row_bytes: int
    num_streams: int


def _find_pieces(catalog: Catalog, buffer_bytes: int) -> _Pieces:
    """A piece is a fragment, or a file that has no index and at most 1/64 of the bytes."""
    size, reader = catalog.index.stored_bytes, catalog.reader
    stored = []
    for rows in catalog.list_files():
        is_small = not reader.indexed and catalog.files[rows.file].size * 64 <= size
        stored += [rows] if is_small else _cut_at_fragments(catalog, RowRange(rows.file))
    line = Line.of(rows for rows in stored if rows.start < rows.stop)
    if not line.num_rows:
        return _Pieces(line, 64, 1)
    with closing(catalog.read(next(iter(line.cut(0, 256))))) as chunks:
        count, num_bytes = Cursor(chunks).take(256, 2**22, [])
    row_bytes = max(num_bytes // count, 0 if catalog.shaping.test else size // line.num_rows)
    open_bytes = 1
    if not isinstance(reader, RecordReader) and reader.schema is not None:
        pages = 2**21 + len(reader.schema) * min(32 * (line.num_rows // len(line)), 2**21)
        open_bytes = max(min(4 * (size // len(stored)), pages if reader.indexed else 2**22), 1)
    num_streams = min(max(max(buffer_bytes, 2**26) // open_bytes, 8), 64)
    return _Pieces(line, row_bytes + 64, 2 ** (num_streams.bit_length() - 1))


class _PieceOrder(Order):
    """Keeps neighbouring pieces in one stream, and ends all streams' windows at the same steps.

    Attributes:
        cuts: The source's rows before each window of an epoch, and after the last.
    """

    needs_counts = True
    joins_passes = False
    most_stream_bytes = UNBOUNDED
    pieces: Line
    cuts: Int64s

    def make_pass(self, run: range, share: range) -> Pass:
        key, num_streams = (sum(self.key), run.start), self.geometry.num_streams
        start = run.start % self.pieces.num_rows
        line = self.pieces.cut(start, start + len(run))
        line = line.take(np.roll(np.arange(len(line)), int(digest_integers(*key)) % len(line)))
        groups = line.rows_before[:-1] * num_streams // line.num_rows
        line = line.take(np.argsort(make_permutation(num_streams, *key)[groups], kind="stable"))
        pieces, halves = line.rows_before.tolist(), [0, line.num_rows]
        while len(halves) <= num_streams:
            halves = sorted(halves + [_halve(pieces, *half) for half in itertools.pairwise(halves)])
        edges = np.array(halves)
        cuts = np.unique(np.clip(self.cuts - run.start % int(self.cuts[-1]), 0, len(run)))
        windows = count_taken(edges, cuts)

        def open_stream(stream: int, start: int) -> Stream:
            own = line.cut(halves[stream], halves[stream + 1])
            own = own.take(make_permutation(len(own), *key, stream))
            return self.shuffle_stream(
                own, np.unique(windows[:, stream]), start, key, halves[stream]
            )

        return Pass(edges, open_stream)


def _halve(pieces: list[int], start: int, stop: int) -> int:
    """Returns a run's middle, or the nearest edge of a piece if it has fewer than eight."""
    middle = (start + stop) // 2
    inner = pieces[bisect.bisect_right(pieces, start) : bisect.bisect_left(pieces, stop)]
    return middle if len(inner) >= 7 else min(inner, key=lambda at: abs(at - middle), default=stop)
