"""Summaries of one feature's values, in bounded memory."""

import copy
import math

import numpy as np
import pyarrow as pa

from tfxio_lite._native import _core
from tfxio_lite.analysis.census import LengthCounts
from tfxio_lite.analysis.figures import Kind, Numbers
from tfxio_lite.analysis.frequent import TopSketch
from tfxio_lite.analysis.sketches import DistinctSketch, RankSketch
from tfxio_lite.analysis.utf8 import find_invalid_utf8
from tfxio_lite.encoding.columns import Int64s, get_offsets


def make_summary(kind: Kind) -> "NumberSummary | BytesSummary":
    """Returns an empty summary for values of this kind."""
    return BytesSummary() if kind == "bytes" else NumberSummary(integers=kind == "int")


class NumberSummary:
    """The moments, range and sketches of integers or floats."""

    def __init__(self, *, integers: bool) -> None:
        self.count = self.zeros = self.nans = self.infinities = self.negative_infinities = 0
        # The mean is kept as a distance from `origin`, as float64 cannot tell large integers apart.
        self.origin: float = 0
        self.offset = 0.0
        self.squares = 0.0  # the sum of squared distances from the mean
        self.least, self.most = math.inf, -math.inf
        self.ranks, self.distinct = RankSketch(), DistinctSketch()
        self.top = TopSketch() if integers else None

    @property
    def mean(self) -> float:
        """The mean of the finite values."""
        return self.origin + self.offset

    def add(self, values: pa.Array) -> None:
        """Takes one or more values, none of them null."""
        ordered = np.sort(values.to_numpy())
        if self.top is None:
            self.nans += int(np.count_nonzero(np.isnan(ordered)))
            self.infinities += int(np.count_nonzero(np.isinf(ordered)))
            lowest = ordered.dtype.type(-np.inf)
            self.negative_infinities += int(np.searchsorted(ordered, lowest, "right"))
            ordered = ordered[np.isfinite(ordered)]
        if not len(ordered):
            return
        wide = ordered.astype(np.float64)
        least, most = ordered[0].item(), ordered[-1].item()
        origin = min(max(0, least), most)  # nearest to 0, so that no distance from it overflows
        with np.errstate(over="ignore", invalid="ignore"):
            exact = wide if self.top is None else ordered
            distances = (exact - exact.dtype.type(origin)).astype(np.float64, copy=False)
            offset = float(distances.mean())
            distances -= offset
            squares = float(np.einsum("i,i", distances, distances))
            self._add_moments(len(wide), origin, offset, squares)
        self.least = min(self.least, least)
        self.most = max(self.most, most)
        self.zeros += len(ordered) - int(np.count_nonzero(ordered))
        self.ranks.add(wide)
        starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
        if self.top is None:
            self.distinct.add((wide[starts] + 0.0).view(np.int64))  # the sum makes -0.0 into 0.0
        else:
            identities = ordered[starts].view(np.int64)
            self.distinct.add(identities)
            counts = np.diff(starts, append=len(ordered))
            self.top.add(identities, counts, ordered, starts)

    def _add_moments(self, count: int, origin: float, offset: float, squares: float) -> None:
        """Chan's update, which stays accurate where a sum of squares would cancel."""
        if not count:
            return
        if not self.count:
            self.origin = origin
        elif abs(origin) < abs(self.origin):
            self.offset += self.origin - origin
            self.origin = origin
        share = count / (self.count + count)
        gap = (origin - self.origin) + (offset - self.offset)  # between the two means
        self.squares += squares + gap * (gap * share * self.count)
        self.offset += gap * share
        self.count += count

    def multiply(self, factor: int) -> "NumberSummary":
        """Returns the summary of these integers times `factor`.

        Unless its `top` is whole, its `distinct` has the right count but not the right values.
        """
        assert self.top is not None
        result = copy.copy(self)
        result.origin, result.offset = self.origin * factor, self.offset * factor
        result.least, result.most = self.least * factor, self.most * factor
        result.squares = self.squares * factor**2
        result.ranks = self.ranks.multiply(factor)
        result.top = self.top.multiply(factor)
        if result.top.is_whole():
            result.distinct = DistinctSketch()
            result.distinct.add(np.fromiter(result.top.index_values(), np.int64))
        return result

    def merge(self, other: "NumberSummary") -> None:
        """Takes the values of another summary too."""
        self._add_moments(other.count, other.origin, other.offset, other.squares)
        self.least = min(self.least, other.least)
        self.most = max(self.most, other.most)
        self.zeros += other.zeros
        self.nans += other.nans
        self.infinities += other.infinities
        self.negative_infinities += other.negative_infinities
        self.ranks.merge(other.ranks)
        self.distinct.merge(other.distinct)
        if self.top and other.top:
            self.top.merge(other.top)

    def get_figures(self) -> dict[str, object]:
        """Returns the fields of FeatureStatistics that describe the values."""
        counts = self.zeros, self.nans, self.infinities
        if not self.count:
            return {"numbers": Numbers(None, None, None, None, *counts)}
        std = math.sqrt(self.squares / (self.count - 1)) if self.count > 1 else None
        return {
            "numbers": Numbers(self.least, self.most, self.mean, std, *counts),
            "quantiles": self.ranks.get_quantiles(),
            "histogram": self.ranks.get_histogram(self.top is not None),
            "distinct": self.distinct.get_figures(self.count),
            "top": self.top.get_figures() if self.top else None,
        }


class BytesSummary:
    """The sizes and sketches of bytes values."""

    def __init__(self) -> None:
        self.sizes, self.distinct, self.top = LengthCounts(), DistinctSketch(), TopSketch()
        self.invalid_utf8 = 0

    def add(self, values: pa.Array) -> None:
        """Takes one or more values, none of them null."""
        self.sizes.add(np.diff(get_offsets(values)), by_length=False)
        identities, counts, firsts = count_distinct_bytes(values)
        self.distinct.add(identities)
        self.top.add(identities, counts, values, firsts)
        if 2 * len(firsts) < len(values):  # values repeat, so each is tested once
            self.invalid_utf8 += int(counts[find_invalid_utf8(values.take(firsts))].sum())
        else:
            self.invalid_utf8 += int(np.count_nonzero(find_invalid_utf8(values)))

    def merge(self, other: "BytesSummary") -> None:
        """Takes the values of another summary too."""
        self.sizes.merge(other.sizes)
        self.invalid_utf8 += other.invalid_utf8
        self.distinct.merge(other.distinct)
        self.top.merge(other.top)

    def get_figures(self) -> dict[str, object]:
        """Returns the fields of FeatureStatistics that describe the values."""
        return {
            "sizes": self.sizes.to_lengths(missing=0),
            "distinct": self.distinct.get_figures(self.sizes.count),
            "top": self.top.get_figures(),
        }


def count_distinct_bytes(values: pa.Array) -> tuple[Int64s, Int64s, Int64s]:
    """Returns each distinct bytes value's hash, its count, and the index at which it is first."""
    data = np.frombuffer(memoryview(values.buffers()[2] or b""), np.uint8)
    hashes, counts, firsts = np.ascontiguousarray(_core.tally_strings(get_offsets(values), data).T)
    return hashes, counts, firsts
