"""The arithmetic of a mix: how many rows of each source an epoch and a batch hold.

Saved positions rest on these results; tests/stored has those of each release.
"""

import itertools
import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from tfxio_lite.encoding.columns import Int64s, make_splits
from tfxio_lite.scan.arithmetic import expand_ranges

_GOLDEN_RATIO = Fraction(610, 987)  # of two Fibonacci numbers, so that the arithmetic is exact


def find_quotas(counts: Sequence[int], weights: Sequence[Fraction]) -> list[int]:
    """Returns how many rows of each source an epoch holds.

    That is the shortest epoch that has these shares, and every row of every source.
    """
    scale = max(count / weight for count, weight in zip(counts, weights, strict=True))
    return [round(scale * weight) for weight in weights]


def share_quotas(quotas: Sequence[int], shard: int, num_shards: int) -> list[range]:
    """Returns which of each source's rows in an epoch are a shard's. Shards differ by a row."""
    ranges = []
    due = 0  # the shard that gets the next spare row; they take turns, over all sources
    for quota in quotas:
        least, spare = divmod(quota, num_shards)
        sizes = [least + ((index - due) % num_shards < spare) for index in range(shard + 1)]
        ranges.append(range(sum(sizes[:-1]), sum(sizes)))
        due += quota
    return ranges


class Schedule:
    """Deals some rows of each source over batches, so that each batch has its share within a row.

    Lay the quotas end to end on a line. A full batch takes `batch_size` evenly spaced points of it.
    Each starts at another offset, so all of them together take every point once.

    Attributes:
        batch_size: The rows of a full batch.
        num_batches: The number of batches, a short last one included. None is endless.
    """

    def __init__(self, quotas: Sequence[int], batch_size: int, num_epochs: int | None) -> None:
        # An endless schedule repeats after `batch_size` epochs, since those are whole batches.
        self.batch_size = batch_size
        self._totals = [quota * (num_epochs or batch_size) for quota in quotas]
        whole = sum(self._totals)
        self._full, rest = divmod(whole, batch_size)  # the full batches, and the short one's rows
        self.num_batches = None if num_epochs is None else self._full + bool(rest)
        # The short batch gets its share of each source first, and the rest make the line.
        edges = [0, *itertools.accumulate(self._totals)]
        short_edges = [edge * rest // whole for edge in edges] if rest else [0] * len(edges)
        self._short = np.diff(short_edges)
        self._edges = [edge - short for edge, short in zip(edges, short_edges, strict=True)]
        # Strides of about the golden ratio spread the offsets evenly over any run of batches.
        self._stride = max(math.floor(self._full * _GOLDEN_RATIO), 1)
        while math.gcd(self._stride, self._full) > 1:
            self._stride += 1

    def count_before(self, batch: int) -> list[int]:
        """Returns how many rows of each source are in the batches before `batch`."""
        if self.num_batches is not None and batch >= self.num_batches:
            return self._totals
        if not batch:
            return [0] * len(self._totals)
        sums = [_sum_floors(batch, self._stride, edge, self._full) for edge in self._edges]
        return [after - before for before, after in itertools.pairwise(sums)]

    def count(self, start: int, stop: int) -> Int64s:
        """Returns the rows of each source in each of some batches, as `[batches, sources]`."""
        if self.num_batches is not None and stop > self._full:
            full = [self.count(start, self._full)] if start < self._full else []
            return np.vstack([*full, self._short])
        if len(self._totals) == 1:  # which may have more rows than an int64 holds
            return np.full((stop - start, 1), self.batch_size)
        first = start * self._stride % self._full
        offsets = (first + np.arange(stop - start) * self._stride) % self._full
        points_before: Int64s = (np.array(self._edges) + offsets[:, None]) // self._full
        return np.diff(points_before)


def interleave(counts: Int64s, turns: Int64s) -> Int64s:
    """Returns the source of each row of some batches, so that each is spread evenly over each.

    Args:
        counts: The rows of each source in each batch, as `[batches, sources]`.
        turns: By how many rows each batch's pattern is rotated.
    """
    sizes = counts.T.ravel()
    batches = np.repeat(np.tile(np.arange(len(counts)), counts.shape[1]), sizes)
    places = (expand_ranges(0 * sizes, sizes) + 0.5) / np.repeat(sizes, sizes)  # from 0 to 1
    sources = np.repeat(np.arange(counts.shape[1]), counts.sum(axis=0))
    pattern = sources[np.lexsort((places, batches))]
    totals = counts.sum(axis=1)
    rotated = expand_ranges(turns, totals) % np.repeat(totals, totals)
    return pattern[np.repeat(make_splits(totals)[:-1], totals) + rotated]  # type: ignore[no-any-return]


def _sum_floors(count: int, stride: int, first: int, divisor: int) -> int:
    """Returns the sum of `(first + i * stride) // divisor` for i below `count`, in O(log) time."""
    total = 0
    while count:
        total += stride // divisor * count * (count - 1) // 2 + first // divisor * count
        stride %= divisor
        count, first = divmod(stride * count + first % divisor, divisor)
        stride, divisor = divisor, stride
    return total
