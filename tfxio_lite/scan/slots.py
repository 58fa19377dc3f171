"""Takes one rank's rows of each step from the passes of one or more sources.

A step holds its sources' rows interleaved, and each source's rows stream after stream. A rank takes
one run of it. So it needs only some streams, and the step is the same on any number of ranks.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing
from typing import NamedTuple

import numpy as np

from tfxio_lite.encoding.columns import Int64s, make_splits
from tfxio_lite.hashing import GOLDEN, digest_integers, scramble
from tfxio_lite.scan.arithmetic import UNBOUNDED, count_taken, divide_up, expand_ranges
from tfxio_lite.scan.orders import Order, Pass
from tfxio_lite.scan.row_reader import Chunks
from tfxio_lite.scan.shares import Schedule, interleave
from tfxio_lite.scan.traced_chunks import Cursor, TracedChunk

# The steps, and a rank's rows, that are planned at a time.
_MOST_STEPS = 2**10
_MOST_ROWS = 2**16


class Slots(NamedTuple):
    """Consecutive steps, and which of a source's rows in each a rank takes.

    Attributes:
        cuts: The source's rows before each step, and after the last.
        starts: The first row that the rank takes of each step, counted from the step's start.
        stops: The row after the last one that it takes.
    """

    cuts: Int64s
    starts: Int64s
    stops: Int64s

    def clip(self, start: int, stop: int) -> "Slots":
        """Returns what lies in a run of the rows, counted from the start of that run."""
        cuts = np.clip(self.cuts, start, stop)
        lost = cuts[:-1] - self.cuts[:-1]  # the rows of each step that come before the run
        sizes = np.diff(cuts)
        starts = np.clip(self.starts - lost, 0, sizes)
        stops = np.clip(self.stops - lost, 0, sizes)
        steps = np.flatnonzero(sizes)
        return Slots(np.append(cuts[steps], cuts[-1]) - start, starts[steps], stops[steps])


class _OpenPass:
    """Reads a pass. A stream is opened when the rank first needs it."""

    def __init__(self, plan: Pass, most_bytes: int) -> None:
        """`most_bytes` is about how much it gives at a time."""
        self.num_rows = int(plan.edges[-1])
        self._plan = plan
        self._most_bytes = most_bytes
        self._most_rows = 1
        self._streams = ExitStack()
        self._cursors: dict[int, Cursor] = {}
        self._positions = np.zeros(len(plan.edges) - 1, np.int64)

    def read(self, slots: Slots) -> Iterator[TracedChunk]:
        """Yields a rank's rows of some steps. Steps must be asked for in their order."""
        # These arrays are [steps, streams].
        taken = count_taken(self._plan.edges, slots.cuts)
        sizes = np.diff(taken, axis=0)
        first_slots = np.cumsum(sizes, axis=1) - sizes
        skipped = np.clip(slots.starts[:, None] - first_slots, 0, sizes)
        counts = np.clip(slots.stops[:, None] - first_slots, 0, sizes) - skipped
        firsts = taken[:-1] + skipped
        is_mine = counts.any(axis=1)
        firsts, counts = firsts[is_mine], counts[is_mine]
        while len(counts):
            steps = max(int(np.searchsorted(np.cumsum(counts.sum(axis=1)), self._most_rows)), 1)
            steps, rows = self._read_steps(firsts[:steps], counts[:steps])
            firsts, counts = firsts[steps:], counts[steps:]
            self._most_rows = int(self._most_bytes / max(rows.row_bytes, 1))
            yield rows

    def _read_steps(self, firsts: Int64s, counts: Int64s) -> tuple[int, TracedChunk]:
        """Returns how many of some steps could be had without reading far, and their rows."""
        needed = np.flatnonzero(counts.any(axis=0))
        firsts, counts = firsts[:, needed], counts[:, needed]
        starts = np.where(counts, firsts, UNBOUNDED).min(axis=0)
        for stream, start in zip(needed.tolist(), starts.tolist(), strict=True):
            if stream not in self._cursors:  # all are opened first, to be read side by side
                opened = self._streams.enter_context(closing(self._plan.open(stream, start)))
                self._cursors[stream] = Cursor(opened)
                self._positions[stream] = start
        cursors = [self._cursors[stream] for stream in needed.tolist()]
        for cursor, gap in zip(cursors, (starts - self._positions[needed]).tolist(), strict=True):
            if gap:
                cursor.skip(gap)
        lengths = np.maximum.accumulate(np.where(counts, firsts + counts - starts, 0))
        steps, rows = _take_steps(cursors, lengths)
        self._positions[needed] = starts + lengths[steps - 1]
        places = make_splits(lengths[steps - 1])[:-1] + firsts[:steps] - starts
        return steps, rows.take(expand_ranges(places.ravel(), counts[:steps].ravel()))

    def finish(self) -> None:
        """Reads past the last row of the streams that have come to it, to check their files."""
        for stream, cursor in self._cursors.items():
            if self._positions[stream] == self._plan.edges[stream + 1] - self._plan.edges[stream]:
                cursor.peek()

    def close(self) -> None:
        self._streams.close()
        self._cursors.clear()


def _take_steps(cursors: Sequence[Cursor], lengths: Int64s) -> tuple[int, TracedChunk]:
    """Takes the rows of one step or more. It stops early rather than let large rows pile up.

    Args:
        lengths: The rows to take from each cursor, up to each step's end, as `[steps, cursors]`.

    Returns:
        The number of steps, and their rows, cursor after cursor.
    """
    wanted = zip(cursors, lengths[-1].tolist(), strict=True)
    ready = [cursor.fill(count) if count else 0 for cursor, count in wanted]
    steps = max(int((lengths <= ready).all(axis=1).sum()), 1)
    taken: list[TracedChunk] = []
    for cursor, count in zip(cursors, lengths[steps - 1].tolist(), strict=True):
        cursor.take(count, UNBOUNDED, taken)
    return steps, TracedChunk.concat(taken)


class Passes:
    """One source's rows over some epochs. In a mix, an epoch may take several passes over them.

    Args:
        quota: How many of the repeated rows each epoch holds.
        share: Which of those are this shard's.
        first_file: The number in the mix of the source's first file.
    """

    def __init__(
        self, order: Order, first_epoch: int, quota: int, share: range, first_file: int
    ) -> None:
        self._order = order
        self._first_epoch = first_epoch
        self._quota = quota
        self._share = share
        self._first_file = first_file
        self._count = sum(rows.stop for rows in order.catalog.list_files())
        self._open: _OpenPass | None = None
        self._start = 0  # the rows before the open pass
        self._repeat = 0  # how often the rows have started again in its epoch

    def read(self, position: int, slots: Slots) -> Iterator[TracedChunk]:
        """Yields a rank's rows of some steps, whose `cuts` count from this position."""
        done, total = 0, int(slots.cuts[-1])
        while done < total:
            opened = self._move_to(position + done)
            start = self._start - position
            done = start + opened.num_rows
            epoch = self._first_epoch + self._start // len(self._share)
            for read in opened.read(slots.clip(start, done)):
                rows = read.in_epoch(self._order.options.shuffle_seed, epoch, self._repeat)
                yield rows.shift_files(self._first_file) if self._first_file else rows

    def _move_to(self, position: int) -> _OpenPass:
        if self._open is None or position >= self._start + self._open.num_rows:
            if self._order.reader.threads.is_stopped:  # a job may hold many passes over few rows
                raise CancelledError
            self.finish()
            epoch, row = divmod(position, len(self._share))
            first = (self._first_epoch + epoch) * self._quota
            mine = range(first + self._share.start, first + self._share.stop)
            run = self._find_run(range(first, first + self._quota), mine.start + row)
            share = range(max(run.start, mine.start), min(run.stop, mine.stop))
            self._start = position - (mine.start + row - share.start)
            self._repeat = run.start // self._count - first // self._count
            held_bytes = max(self._order.geometry.window_bytes, self._order.reader.ahead_bytes)
            self._open = _OpenPass(self._order.make_pass(run, share), held_bytes // 8)
        return self._open

    def _find_run(self, epoch: range, row: int) -> range:
        """Returns the pass of an epoch that holds a row. Passes end where the rows start again."""
        count = self._count
        first_end, last_end = epoch.start // count + 1, (epoch.stop - 1) // count  # in repeats
        if self._order.joins_passes:
            first_end, last_end = divide_up(epoch.start, count) + 1, epoch.stop // count - 1
        start, stop = min(row // count, last_end), max(row // count + 1, first_end)
        return range(
            start * count if start >= first_end else epoch.start,
            stop * count if stop <= last_end else epoch.stop,
        )

    def finish(self) -> None:
        if self._open:
            self._open.finish()
        self.close()

    def close(self) -> None:
        if self._open:
            self._open.close()
        self._open = None


def read_steps(
    sources: Sequence[Passes],
    schedule: Schedule,
    steps: range,
    rank: tuple[int, int],
    turn_key: int | None,
) -> Chunks:
    """Yields a rank's rows of some steps.

    Args:
        schedule: How many rows each source gives to each step.
        rank: The rank's number, and how many there are.
        turn_key: Seeds how the sources' places turn from step to step. With None they stay.
    """
    number, num_ranks = rank
    length = min(max(_MOST_ROWS // schedule.batch_size, 1) * num_ranks, _MOST_STEPS)
    with ExitStack() as stack:
        for source in sources:
            stack.callback(source.close)
        for first in range(steps.start, steps.stop, length):
            counts = schedule.count(first, min(first + length, steps.stop))
            sizes = counts.sum(axis=1)
            starts, stops = sizes * number // num_ranks, sizes * (number + 1) // num_ranks
            positions = schedule.count_before(first)
            if len(sources) == 1:
                yield from sources[0].read(positions[0], Slots(make_splits(sizes), starts, stops))
                continue
            turns = _draw_turns(range(first, first + len(sizes)), turn_key)
            yield from _read_mixed(sources, positions, counts, turns, starts, stops)
        for source in sources:
            source.finish()


def _draw_turns(steps: range, key: int | None) -> Int64s:
    """Returns each step's turn. Without one, a rank of few rows always gets the same sources."""
    if key is None:
        return np.zeros(len(steps), np.int64)
    states = np.arange(steps.start, steps.stop, dtype=np.uint64) * GOLDEN
    hashes = scramble(states + digest_integers(key))
    return (hashes >> np.uint64(2)).astype(np.int64)  # small enough to add to


def _read_mixed(
    sources: Sequence[Passes],
    positions: list[int],
    counts: Int64s,
    turns: Int64s,
    starts: Int64s,
    stops: Int64s,
) -> Iterator[TracedChunk]:
    """Yields a rank's rows of some steps of a mix. Its run of a step is a run of each source's.

    Args:
        positions: The rows of each source before the steps.
        counts: Those that it gives to each step, as `[steps, sources]`.
        turns: For `interleave`.
        starts: The first row that the rank takes of each step.
        stops: The row after the last one that it takes.
    """
    pattern = interleave(counts, turns)
    step_starts = make_splits(counts.sum(axis=1))[:-1]

    def count_by_source(lengths: Int64s) -> Int64s:
        """Counts each source's rows among the first `lengths` of each step."""
        steps = np.repeat(np.arange(len(counts)), lengths)
        cells = steps * len(sources) + pattern[expand_ranges(step_starts, lengths)]
        return np.bincount(cells, minlength=counts.size).reshape(counts.shape)

    firsts, lasts = count_by_source(starts), count_by_source(stops)
    cursors = [
        Cursor(
            source.read(position, Slots(make_splits(counts[:, at]), firsts[:, at], lasts[:, at]))
        )
        for at, (source, position) in enumerate(zip(sources, positions, strict=True))
    ]
    mine = pattern[expand_ranges(step_starts + starts, stops - starts)]
    left = (lasts - firsts)[stops > starts]
    while len(left):
        steps, rows = _take_steps(cursors, np.cumsum(left, axis=0))
        # The rows come source after source, so this puts each in its place.
        yield rows.take(np.argsort(np.argsort(mine[: len(rows)], kind="stable")))
        mine, left = mine[len(rows) :], left[steps:]
