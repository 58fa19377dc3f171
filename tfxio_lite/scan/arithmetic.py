"""The arithmetic of rows, shards and streams, as pure functions.

Saved positions rest on these results; tests/stored has those of each release.
"""

import bisect
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tfxio_lite._native import _core
from tfxio_lite.encoding.columns import Int64s, make_splits
from tfxio_lite.hashing import digest_integers

UNBOUNDED = 2**62  # stands for a length that is not known yet
GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples are spread evenly, from the first few on

_TUPLES_AT_ONCE = 256  # those of millions of ranges would take much memory
_SLACK_PARTS = 20  # a shard's edge may move by one of so many parts of the shard


class RowRange(NamedTuple):
    """Rows `start` to `stop` of a file. A `stop` past the file's end is that end."""

    file: int
    start: int = 0
    stop: int = UNBOUNDED


def divide_up(total: int, size: int) -> int:
    """Returns how many parts of this size hold the total."""
    return -(-total // size)


def make_permutation(size: int, *key: int, first: int = 0) -> Int64s:
    """Returns the order that sorts `size` numbers, from `first` on, by their SplitMix64."""
    return _core.make_permutation(size, first, int(digest_integers(*key)))


def spread_evenly(size: int) -> Int64s:
    """Returns the numbers below `size`, in an order in which any run has some from all over."""
    return np.argsort(np.arange(size) * GOLDEN_RATIO % 1, kind="stable")


def expand_ranges(starts: Int64s, lengths: Int64s) -> Int64s:
    """Returns the numbers of some ranges, one range after the other."""
    splits = make_splits(lengths)
    return np.repeat(starts - splits[:-1], lengths) + np.arange(splits[-1])


class Line:
    """Ranges of rows, laid end to end, each with its size in bytes.

    Attributes:
        table: The file, the start, the stop and the bytes of each range, as `[ranges, 4]`.
            `files`, `starts`, `stops` and `sizes` are its columns.
        rows_before: The rows before each range, and after the last.
    """

    def __init__(self, table: Int64s) -> None:
        self.table = table
        self.files, self.starts, self.stops, self.sizes = table.T
        self.rows_before = make_splits(self.stops - self.starts)
        self.num_rows = int(self.rows_before[-1])
        self.num_bytes = int(self.sizes.sum())

    def __reduce__(self) -> tuple[object, ...]:
        return Line, (self.table,)  # or each column would be stored again

    @staticmethod
    def of(ranges: Iterable[RowRange]) -> "Line":
        """Returns the line of ranges whose stops are known, and whose sizes do not matter."""
        return Line(np.array([(*rows, 0) for rows in ranges], np.int64).reshape(-1, 4))

    def __len__(self) -> int:
        return len(self.table)

    def __iter__(self) -> Iterator[RowRange]:
        for start in range(0, len(self), _TUPLES_AT_ONCE):
            yield from map(RowRange._make, self.table[start : start + _TUPLES_AT_ONCE, :3].tolist())

    def take(self, ranges: Int64s) -> "Line":
        return Line(self.table[ranges])

    def cut(self, start: int, stop: int) -> "Line":
        """Returns the line's rows from `start` to `stop`. No range of it is empty."""
        first = int(np.searchsorted(self.rows_before, start, side="right")) - 1
        last = min(int(np.searchsorted(self.rows_before, stop)), len(self))
        table = self.table[first:last].copy()
        before = self.rows_before[first : last + 1]
        inside = np.clip(before, start, stop)
        _, starts, stops, sizes = table.T  # views, through which the table changes
        sizes[:] = sizes * (np.diff(inside) / np.maximum(np.diff(before), 1))
        starts += inside[:-1] - before[:-1]
        stops[:] = starts + np.diff(inside)
        return Line(table[starts < stops])

    def repeat(self, count: int) -> "Line":
        return Line(np.tile(self.table, (count, 1)))


def find_shard(
    weights: Mapping[int, int],
    index: int,
    count: int,
    count_rows: Callable[[int], int],
    *,
    exact: bool,
) -> list[RowRange]:
    """Lays the files end to end, cuts them into `count` shards of equal weight, and returns one.

    Args:
        weights: The rows or bytes of each file, in the order in which they are laid.
        index: Which shard to return.
        count: The number of shards.
        count_rows: Counts a file. It is called only for a file in which the shard starts or ends.
        exact: If false, a cut that is within a twentieth of a shard from a file's edge moves to
            that edge, so that the file need not be counted.
    """
    total = sum(weights.values())
    # Positions are multiplied by `count`, so that every cut is at an integer.
    edges = [0, *itertools.accumulate(weight * count for weight in weights.values())]

    def place_cut(at: int) -> int:
        after = bisect.bisect_left(edges, at)
        nearest = min(edges[max(after - 1, 0) : after + 1], key=lambda edge: abs(edge - at))
        return nearest if not exact and _SLACK_PARTS * abs(nearest - at) <= total else at

    low = place_cut(total * index)
    high = place_cut(total * (index + 1))
    ranges = []
    for file, (begin, end) in zip(weights, itertools.pairwise(edges), strict=True):
        if begin < min(end, high) and low < end:
            start = (low - begin) * count_rows(file) // (end - begin) if low > begin else 0
            stop = (high - begin) * count_rows(file) // (end - begin) if high < end else UNBOUNDED
            if start != stop:
                ranges.append(RowRange(file, start, stop))
    return ranges


def count_turns(total: int, lengths: Sequence[int]) -> list[int]:
    """Returns how many of the first `total` items come from each list, when lists take turns."""
    level = 0  # the whole turns that have been taken
    left = total
    live = len(lengths)  # the lists that have not ended
    for length in sorted(lengths):
        turns = min(length - level, left // live)
        level += turns
        left -= turns * live
        if level < length:
            break
        live -= 1
    counts = []
    for length in lengths:
        extra = int(length > level and left > 0)
        counts.append(min(length, level) + extra)
        left -= extra
    return counts


def count_taken(edges: Int64s, positions: Int64s) -> Int64s:
    """Returns the rows that each stream gave before each position, as `[positions, streams]`.

    The first half of the streams and the second give rows in proportion to their lengths, and so
    do the halves of each half. So all streams end together, and equal halves give equal shares of
    a step, which lets each rank keep to its own streams.

    Args:
        edges: The rows before each stream, and after the last. Streams are a power of two.
    """
    taken = positions[:, None]
    width = len(edges) - 1
    while width > 1:
        width //= 2
        lengths = np.diff(edges[::width])
        share = lengths[::2] / np.maximum(lengths[::2] + lengths[1::2], 1)
        left = np.floor(taken * share + 0.5).astype(np.int64)
        taken = np.stack([left, taken - left], axis=2).reshape(len(positions), -1)
    return taken
