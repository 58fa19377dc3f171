"""The orders of one source's rows; rfcs/4-order.md explains them.

An order makes passes. A pass is some streams, which are read side by side; `slots.py` takes each
step's rows from them. A window is here always a shuffle window: the rows of a stream that are
permuted together. Saved positions rest on all of this; tests/stored has those of each release.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from typing import NamedTuple, TypeAlias

import numpy as np

from tfxio_lite.encoding.columns import Int64s, make_splits
from tfxio_lite.formats.records.record_reader import RecordReader
from tfxio_lite.hashing import digest_integers
from tfxio_lite.options import ReadOptions
from tfxio_lite.pool import OrderedMap, read_ahead
from tfxio_lite.scan.arithmetic import (
    GOLDEN_RATIO,
    UNBOUNDED,
    Line,
    RowRange,
    divide_up,
    make_permutation,
    spread_evenly,
)
from tfxio_lite.scan.geometry import MOST_STREAMS, Geometry, estimate_ranges, find_blocks
from tfxio_lite.scan.local_blocks import LocalBlocks
from tfxio_lite.scan.row_reader import Chunks, RowReader
from tfxio_lite.scan.traced_chunks import Cursor, TracedChunk, make_origins

# About the golden ratio's share of the 64 strata. Modulo 8, which is what one of 8 ranks sees, too.
_STRATUM_STRIDE = 37

Stream: TypeAlias = Chunks | OrderedMap[TracedChunk, TracedChunk]


class Pass(NamedTuple):
    """The streams of one pass over some rows.

    Attributes:
        edges: The rows before each stream, and after the last.
        open: Takes a stream's number and one of its rows, and yields its rows from there on.
    """

    edges: Int64s
    open: Callable[[int, int], Stream]

    @staticmethod
    def of_one(num_rows: int, read_from: Callable[[int], Stream]) -> "Pass":
        return Pass(np.array([0, num_rows]), lambda _, start: read_from(start))


class Order:
    """The rows in file order. The subclasses shuffle them.

    Think of the source as its rows, repeated for ever. A pass is a run of those.

    Args:
        options: Those of the read, with its seed.
        part: The source's number in a mix.
        num_ranks: How many readers share each step.

    Attributes:
        needs_counts: If false, it also has `read_epochs`.
        joins_passes: Whether part of a repeat is shuffled together with the whole one beside it.
    """

    needs_counts = False
    joins_passes = True

    def __init__(
        self, reader: RowReader, geometry: Geometry, options: ReadOptions, part: int, num_ranks: int
    ) -> None:
        self.reader = reader
        self.catalog = reader.catalog
        self.geometry = geometry
        self.options = options
        self.key = options.shuffle_seed or 0, part
        self._num_ranks = num_ranks
        self._blocks: Line | None = None

    def make_pass(self, run: range, share: range) -> Pass:
        """Returns the pass over a shard's share of a run. The shares of a run hold all its rows."""
        line = self.cut_repeats(share)
        read = self.reader.read_in_turn
        return Pass.of_one(len(share), lambda start: read(line.cut(start, len(share))))

    def read_epochs(self, ranges: list[RowRange], epochs: Iterable[int], skip: int) -> Chunks:
        """Yields some epochs of ranges, but for the first rows. It counts only what it skips."""
        epochs, numbers = itertools.tee(epochs)
        later = (ranges for _ in itertools.islice(epochs, 1, None))
        rest = self.skip_rows(ranges, skip)[0]
        chunks = self.reader.read_in_turn(
            itertools.chain(rest, itertools.chain.from_iterable(later))
        )
        epoch = next(numbers)
        last = make_origins(rest[0].file, np.array([rest[0].start]))[0] - 1 if rest else -1
        with closing(chunks):
            for chunk in filter(len, chunks):
                # The rows come in the order of their origins, so one that does not starts an epoch.
                before = np.concatenate([[last], chunk.origins[:-1]])
                start, last = 0, chunk.origins[-1]
                for stop in np.flatnonzero(chunk.origins <= before).tolist():
                    if stop:
                        yield chunk.slice(start, stop).in_epoch(self.options.shuffle_seed, epoch)
                    start, epoch = stop, next(numbers)
                yield chunk.slice(start, len(chunk)).in_epoch(self.options.shuffle_seed, epoch)

    def skip_rows(self, ranges: Sequence[RowRange], count: int) -> tuple[list[RowRange], int]:
        """Returns what follows the first `count` rows of some ranges, and how many those were."""
        skipped = 0
        for at, rows in enumerate(ranges):
            if skipped == count:
                return list(ranges[at:]), skipped
            upcoming = (each.file for each in ranges[at : at + self.reader.width])
            if at % self.reader.width == 0:
                self.catalog.count_together(upcoming, self.options.num_threads)
            length = self.catalog.count_range(rows)
            if skipped + length > count:
                return [rows._replace(start=rows.start + count - skipped), *ranges[at + 1 :]], count
            skipped += length
        return [], skipped

    def find_blocks(self) -> Line:
        return Line.of(self.catalog.list_files(self.options.num_threads))

    def cut_repeats(self, run: range) -> Line:
        """Returns the blocks that hold a run of the repeated rows."""
        blocks = self._blocks = self._blocks or self.find_blocks()
        start = run.start % blocks.num_rows
        repeats = divide_up(start + len(run), blocks.num_rows)
        return blocks.repeat(repeats).cut(start, start + len(run))

    def shuffle_stream(
        self,
        line: Line,
        windows: Int64s,
        start: int,
        key: tuple[int, ...],
        first: int,
    ) -> Stream:
        """Returns a stream's rows from `start` on. It reads a shuffle window ahead.

        Args:
            windows: The rows before each window, and after the last. Each is permuted by itself.
            key: Seeds that, with `first`, which is the number of the stream's first row.
        """

        def read_windows(window: int) -> Chunks:
            position = int(windows[window])
            chunks, most_bytes = self.read_stream(line, windows[window:])
            with closing(chunks):
                cursor = Cursor(chunks)
                for stop in windows[window + 1 :].tolist():
                    while position < stop:
                        taken: list[TracedChunk] = []
                        count, _ = cursor.take(stop - position, most_bytes, taken)
                        order = make_permutation(count, *key, first=first + position)
                        order = order[max(start - position, 0) :]
                        position += count
                        if position == line.num_rows:
                            cursor.peek()  # which checks the last file's end
                        rows = TracedChunk.concat(taken).take(order)
                        # The next shuffle window is read once the last third is taken.
                        two_thirds = len(rows) * 2 // 3
                        yield rows.slice(0, two_thirds)
                        yield rows.slice(two_thirds, len(rows))
                        del rows

        window = int(np.searchsorted(windows, start, side="right")) - 1
        return read_ahead(self.reader.threads, read_windows(window))

    def read_stream(self, line: Line, windows: Int64s) -> tuple[Chunks, int]:
        """Returns the rows of a stream's last windows, and the bytes that cut one short."""
        rest = line.cut(windows[0], line.num_rows)
        num_open = divide_up(self.geometry.num_streams, self._num_ranks)
        chunks = self.reader.read_stream(rest, num_open, self.geometry.stream_bytes)
        return chunks, self.most_stream_bytes

    @property
    def most_stream_bytes(self) -> int:
        """Where a shuffle window is cut short, as its rows are far larger than expected.

        Not for tables: the size of their rows depends on the projection, and the order must not.
        """
        if not isinstance(self.catalog.reader, RecordReader):
            return UNBOUNDED
        return max(2 * self.geometry.window_bytes // self.geometry.num_streams, 1)


class WholeOrder(Order):
    """A uniform permutation of rows that are held in memory."""

    needs_counts = True

    def make_pass(self, run: range, share: range) -> Pass:
        def read_from(start: int) -> Chunks:
            rows = self.reader.hold_all()
            order = make_permutation(len(share), *self.key, share.start)[start:]
            if share != run:  # a shard's rows are spread over all, whatever its seed
                order = make_permutation(len(run))[share.start - run.start :][order]
            yield rows.take((run.start % len(rows) + order) % len(rows))

        return Pass.of_one(len(share), read_from)


class BlockOrder(Order):
    """Deals blocks from evenly spread places into streams, and permutes each shuffle window."""

    needs_counts = True
    _local: LocalBlocks | None = None

    def find_blocks(self) -> Line:
        return find_blocks(self.catalog, self.geometry, self.options.num_threads)

    def make_pass(self, run: range, share: range) -> Pass:
        line = self.cut_repeats(run)
        if share != run:  # a shard's blocks are spread over all, whatever its seed
            spread = line.take(spread_evenly(len(line)))
            line = spread.cut(share.start - run.start, share.stop - run.start)
            line = line.take(np.lexsort((line.starts, line.files)))
        key = (*self.key, share.start)
        line, edges = self.deal(line, key)
        if self.geometry.rule == "blocks" and self._local is None:
            self._local = LocalBlocks.of(self.catalog)

        def open_stream(stream: int, start: int) -> Stream:
            first, stop = edges[stream : stream + 2].tolist()
            own = line.cut(first, stop)
            return self.shuffle_stream(own, self._cut_windows(own, stream), start, key, first)

        return Pass(edges, open_stream)

    def read_stream(self, line: Line, windows: Int64s) -> tuple[Chunks, int]:
        if self.geometry.rule != "blocks" or not self._has_small_blocks(line):
            return super().read_stream(line, windows)
        if not (local := self._local):
            return super().read_stream(line, windows)[0], UNBOUNDED  # their sizes are known
        edges = itertools.pairwise(line.rows_before.searchsorted(windows).tolist())
        chunks = (rows for start, stop in edges for rows in local.read(line.table[start:stop]))
        return chunks, UNBOUNDED

    def deal(self, line: Line, key: tuple[int, ...]) -> tuple[Line, Int64s]:
        """Returns the blocks stream after stream, and the rows before each stream.

        Think of the blocks as 64 strata. In each round, every stream takes a random block of
        another stratum, and neighbouring streams, which one rank reads, take distant strata.
        """
        num_streams = self.geometry.num_streams
        # Streams that all began at a block's start would see files that are sorted alike in step.
        # An odd number of blocks puts their starts evenly over a block. Small blocks need none.
        num_blocks = len(line) if self._has_small_blocks(line) else len(line) | 1
        places = np.arange(len(line))
        streams = places * num_streams // num_blocks
        rounds = places - np.searchsorted(streams, streams)
        strata = _reverse_bits(num_streams)[streams] * (MOST_STREAMS // num_streams)
        first = int(make_permutation(MOST_STREAMS, *key)[0])
        strata = (strata + first + rounds * _STRATUM_STRIDE) % MOST_STREAMS
        by_stratum = np.lexsort((make_permutation(len(line), *key), strata))
        total = line.num_rows * num_blocks // max(len(line), 1)
        edges = np.minimum(np.arange(num_streams + 1) * total // num_streams, line.num_rows)
        dealt = line.take(np.argsort(by_stratum))
        if len(line) < num_streams:  # so few blocks have too few orders, so all starts move too
            shift = int(digest_integers(*key)) % max(line.num_rows, 1)
            dealt = dealt.repeat(2).cut(shift, shift + line.num_rows)
        return dealt, edges

    def _has_small_blocks(self, line: Line) -> bool:
        """Returns whether a shuffle window holds several of even the largest."""
        largest = int(line.sizes.max(initial=0))
        return 3 * largest * self.geometry.num_streams <= self.geometry.window_bytes

    def _cut_windows(self, line: Line, stream: int) -> Int64s:
        """Returns the edges of windows of equal bytes. The first and the last have half or more.

        Each stream's windows start elsewhere, so that streams read and free memory in turn.
        """
        most_bytes = self.geometry.window_bytes / self.geometry.num_streams
        if at_edges := self._has_small_blocks(line):  # which moves a cut by up to a block
            most_bytes -= line.sizes.max()
        if line.num_bytes <= most_bytes:
            return np.array([0, line.num_rows])
        num_cuts = min(int(line.num_bytes / most_bytes + 0.5), line.num_rows)
        shares = (np.arange(num_cuts) + 0.5 + stream * GOLDEN_RATIO % 1 / 2) / (num_cuts + 0.5)
        bytes_before = make_splits(line.sizes)
        targets = shares * line.num_bytes
        at = np.searchsorted(bytes_before, targets, side="right") - 1
        inside = (targets - bytes_before[at]) / line.sizes[at] * np.diff(line.rows_before)[at]
        cuts = line.rows_before[at] + (0 if at_edges else inside.astype(np.int64))
        return np.unique([0, *cuts, line.num_rows])


def _reverse_bits(count: int) -> Int64s:
    """Returns the numbers below a power of two, each with its bits reversed: 0, 4, 2, 6, 1, ..."""
    numbers = np.zeros(1, np.int64)
    while len(numbers) < count:
        numbers = np.concatenate([2 * numbers, 2 * numbers + 1])
    return numbers


class UncountedOrder(BlockOrder):
    """Deals whole files as if their rows were as many as their sizes suggest.

    A file may end sooner or later than that. So the streams cannot give each step a fixed share,
    and their shuffle windows are joined and permuted together.
    """

    needs_counts = False

    def read_epochs(self, ranges: list[RowRange], epochs: Iterable[int], skip: int) -> Chunks:
        for epoch in epochs:
            windows = self._read_windows(ranges, (*self.key, epoch), skip)
            with closing(read_ahead(self.reader.threads, windows)) as ahead:
                yield from (rows.in_epoch(self.options.shuffle_seed, epoch) for rows in ahead)
            skip = 0

    def _read_windows(self, ranges: list[RowRange], key: tuple[int, ...], skip: int) -> Chunks:
        threads, width = self.reader.threads, self.reader.width
        with ExitStack() as stack:
            num_streams = self.geometry.num_streams
            streams = [stack.enter_context(closing(_FileStream(self))) for _ in range(num_streams)]
            for number, window in enumerate(self._list_windows(ranges, key)):
                if skip:
                    flat = list(itertools.chain.from_iterable(window))
                    files = (rows.file for rows in flat)
                    self.catalog.count_together(files, self.options.num_threads)
                    if (count := sum(map(self.catalog.count_range, flat))) <= skip:
                        skip -= count
                        continue
                cursors = [Cursor(s.read(part)) for s, part in zip(streams, window, strict=True)]
                position = 0
                while True:  # again only if `most_stream_bytes` cut the window short
                    parts = OrderedMap(
                        threads, self._take, iter(cursors), width, most_items=num_streams
                    )
                    with closing(parts):
                        if not (taken := [chunk for part in parts for chunk in part]):
                            break
                    count = sum(map(len, taken))
                    order = make_permutation(count, *key, number, first=position)
                    yield TracedChunk.concat(taken).take(order[skip:])
                    del taken
                    position, skip = position + count, max(skip - count, 0)

    def _take(self, cursor: Cursor) -> list[TracedChunk]:
        taken: list[TracedChunk] = []
        cursor.take(UNBOUNDED, self.most_stream_bytes, taken)
        return taken

    def _list_windows(
        self, ranges: list[RowRange], key: tuple[int, ...]
    ) -> Iterator[list[list[RowRange]]]:
        """Yields the ranges that each stream gives to each window."""
        guessed = estimate_ranges(self.catalog, ranges)
        open_files = {rows.file for rows in ranges if rows.stop == UNBOUNDED}
        ends = {(file, stop) for file, _, stop in guessed if file in open_files}
        line, edges = self.deal(guessed, key)
        count = min(divide_up(line.num_bytes, self.geometry.window_bytes), line.num_rows)

        def cut(start: int, stop: int) -> list[RowRange]:
            """A file's last range goes on to its real end."""
            found = line.cut(start, stop)
            return [RowRange(*r[:2]) if (r.file, r.stop) in ends else r for r in found]

        cuts = (
            edges[:-1] + np.diff(edges) * window // max(count, 1) for window in range(count + 1)
        )
        for starts, stops in itertools.pairwise(cuts):
            yield list(map(cut, starts, stops))


class _FileStream:
    """Reads ranges of files, and keeps a file open for as long as each range follows the last."""

    def __init__(self, order: Order) -> None:
        self._order = order
        self._chunks: Chunks | None = None
        self._cursor = Cursor(iter(()))
        self._next = -1, 0  # the file and the row that the cursor is at

    def read(self, ranges: list[RowRange]) -> Iterator[TracedChunk]:
        reader, stream_bytes = self._order.reader, self._order.geometry.stream_bytes
        for file, start, stop in ranges:
            if (file, start) != self._next:
                self.close()
                self._chunks = reader.read_stream([RowRange(file, start)], UNBOUNDED, stream_bytes)
                self._cursor = Cursor(self._chunks)
            self._next = file, stop
            yield from self._cursor.iterate(stop - start)

    def close(self) -> None:
        if self._chunks:
            # After an error, a thread may still be inside. The file then closes when that returns.
            with suppress(ValueError):
                self._chunks.close()


ORDERS = {
    "in order": Order,
    "whole": WholeOrder,
    "blocks": BlockOrder,
    "files": BlockOrder,
    "uncounted files": UncountedOrder,
}
