"""Sketches of quantiles and of distinct values, fed an array at a time. Each merges and pickles.

Apache DataSketches has the like, but no wheel for Python 3.14, and counts values one at a time.
"""

import math
import random
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfxio_lite.analysis.figures import Distinct, Histogram, Quantiles
from tfxio_lite.encoding.columns import Int64s
from tfxio_lite.hashing import Hashes, scramble

_Float64s: TypeAlias = NDArray[np.float64]

_RANKS = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)
_BINS = 10
_KEPT_NUMBERS = 400  # of each weight
_THINNED = 2048  # the least that a long array is thinned to, which moves a rank by under 0.05%
_KEPT_HASHES = 4096
_NUM_HASHES = 2**64


class RankSketch:
    """Estimates quantiles from a sample, in which each number stands for some of its neighbours.

    A number's weight says for how many. When more than 400 have one weight, every other one is
    dropped and the rest get twice the weight, as in a KLL sketch.
    """

    def __init__(self) -> None:
        self.by_weight: dict[int, _Float64s] = {}
        self.count = 0  # the sum of all weights
        self.least, self.most = math.inf, -math.inf

    def add(self, numbers: _Float64s) -> None:
        """Takes one or more finite numbers, in ascending order."""
        self.least = min(self.least, float(numbers[0]))
        self.most = max(self.most, float(numbers[-1]))
        # The middle of each run stands for the run, which is quicker than halving again and again.
        run = 2 ** (len(numbers) // (2 * _THINNED)).bit_length()
        stop = len(numbers) - len(numbers) % run
        self._add_weighted(numbers[run // 2 : stop : run], weight=run)
        self._add_weighted(numbers[stop:], weight=1)

    def merge(self, other: "RankSketch") -> None:
        """Takes the numbers of another sketch too."""
        self.least = min(self.least, other.least)
        self.most = max(self.most, other.most)
        for weight, numbers in list(other.by_weight.items()):
            self._add_weighted(numbers, weight)

    def multiply(self, factor: int) -> "RankSketch":
        """Returns a sketch of these numbers times a positive factor."""
        result = RankSketch()
        result.by_weight = {weight: numbers * factor for weight, numbers in self.by_weight.items()}
        result.count = self.count
        result.least, result.most = self.least * factor, self.most * factor
        return result

    def is_whole(self) -> bool:
        """Tells whether it holds every number."""
        return self.count <= _KEPT_NUMBERS

    def get_quantiles(self) -> Quantiles:
        """Returns the values at the reported ranks."""
        values = {rank: self.find_quantile(rank) for rank in _RANKS}
        return Quantiles(values, self._is_approximate())

    def find_quantile(self, rank: float) -> float:
        """Returns the value at a rank from 0 to 1. The two ends are exact."""
        if rank in (0, 1):
            return self.most if rank else self.least
        numbers = np.concatenate(list(self.by_weight.values()))
        weights = np.repeat(list(self.by_weight), [len(held) for held in self.by_weight.values()])
        order = np.argsort(numbers)
        counts_up_to = np.cumsum(weights[order], dtype=np.int64)
        return float(numbers[order[np.searchsorted(counts_up_to, math.ceil(rank * self.count))]])

    def count_up_to(self, value: float) -> int:
        """Returns about how many of the numbers are at most this one."""
        return self._count_below(math.nextafter(value, math.inf))

    def count_between(self, edges: list[float]) -> list[int]:
        """Returns about how many numbers are in each bin. The two outer bins are open-ended."""
        below = [self._count_below(edge) for edge in edges]
        return list(np.diff([0, *below, self.count]).tolist())

    def get_histogram(self, integers: bool) -> Histogram:
        """Returns bins of equal width, which is whole for `integers`."""
        low, high = self.least, self.most
        edges = [low * (1 - at / _BINS) + high * (at / _BINS) for at in range(1, _BINS)]
        if integers:  # so that each bin holds as many of them
            width = math.ceil((high - low + 1) / _BINS)
            edges = [low + at * width for at in range(1, _BINS)]
            high = low + width * math.ceil((high - low + 1) / width)
        inner = sorted({edge for edge in edges if low < edge < high})
        counts = self.count_between(inner)
        return Histogram((low, *inner, high), tuple(counts), self._is_approximate())

    def _add_weighted(self, numbers: _Float64s, weight: int) -> None:
        if not len(numbers):
            return
        self.count += weight * len(numbers)
        # Always keeping the lower of each pair would bias the ranks. The seed makes runs agree.
        coin = random.Random(self.count)
        while True:
            numbers = np.sort(np.append(self.by_weight.get(weight, ()), numbers), kind="stable")
            if len(numbers) <= _KEPT_NUMBERS:
                self.by_weight[weight] = numbers
                return
            unpaired = len(numbers) % 2
            self.by_weight[weight] = numbers[:unpaired].copy()
            numbers = numbers[unpaired + coin.getrandbits(1) :: 2]
            weight *= 2

    def _count_below(self, value: float) -> int:
        levels = self.by_weight.items()
        return sum(weight * int(numbers.searchsorted(value)) for weight, numbers in levels)

    def _is_approximate(self) -> bool:
        return not self.is_whole() or max(-self.least, self.most) >= 2**53


class DistinctSketch:
    """Counts distinct values by their 4,096 lowest hashes, as a Theta sketch does.

    Hashes are spread evenly, so those up to `limit` are a known share of them all.
    """

    def __init__(self) -> None:
        self.limit = _NUM_HASHES - 1
        self.hashes: Hashes = np.empty(0, np.uint64)  # every one up to `limit`, in ascending order

    def add(self, identities: Int64s) -> None:
        """Takes the numbers that stand for some values."""
        self._add_hashes(_hash(identities))

    def merge(self, other: "DistinctSketch") -> None:
        """Takes the values of another sketch too."""
        self.limit = min(self.limit, other.limit)
        self.hashes = _keep_up_to(self.hashes, self.limit)
        self._add_hashes(other.hashes)

    def get_figures(self, num_values: int) -> Distinct:
        """Returns the count, which is at most `num_values`."""
        estimate = _estimate(self.hashes, self.limit)
        return Distinct(min(estimate.count, num_values), estimate.approximate)

    def surely_lacks(self, identities: Int64s) -> NDArray[np.bool_]:
        """Tells which numbers were surely never added."""
        hashes = _hash(identities)
        return np.asarray((hashes <= self.limit) & ~np.isin(hashes, self.hashes))

    def count_unshared(self, others: list["DistinctSketch"]) -> Distinct:
        """Returns how many of its values none of the others has. An estimate of 0 may miss some."""
        limit = min(sketch.limit for sketch in [self, *others])
        unshared = _keep_up_to(self.hashes, limit)
        for other in others:
            unshared = np.setdiff1d(unshared, other.hashes, assume_unique=True)
        return _estimate(unshared, limit)

    def _add_hashes(self, hashes: Hashes) -> None:
        hashes = _keep_up_to(hashes, self.limit)
        if not len(hashes):
            return
        hashes = np.sort(np.append(self.hashes, hashes))
        hashes = hashes[np.append(True, hashes[1:] != hashes[:-1])]  # np.unique is much slower
        if len(hashes) > _KEPT_HASHES:
            self.limit = int(hashes[_KEPT_HASHES]) - 1
        self.hashes = hashes[:_KEPT_HASHES].copy()


def _hash(identities: Int64s) -> Hashes:
    return scramble(identities.view(np.uint64))


def _keep_up_to(hashes: Hashes, limit: int) -> Hashes:
    return hashes.compress(hashes <= limit)


def _estimate(hashes: Hashes, limit: int) -> Distinct:
    """Returns the number of distinct values that have these hashes up to `limit`."""
    count = round(len(hashes) * _NUM_HASHES / (limit + 1))
    return Distinct(count, approximate=limit + 1 < _NUM_HASHES)
