"""Apache DataSketches' sketches, fed an array at a time. Each merges and pickles."""

import copy
import math
from collections import deque
from typing import Any

import datasketches
import numpy as np
from numpy.typing import NDArray

from tfxio_lite._native import _core
from tfxio_lite.analysis.figures import Distinct, Histogram, Quantiles
from tfxio_lite.encoding.columns import Int64s

_RANKS = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)
_BINS = 10
_THINNED = 2048  # the least that a long array is thinned to, which moves a rank by under 0.05%
_THETA_ENTRIES = 4096  # the library's default


class _Sketch:
    """Pickles the library's sketch in its serialized form."""

    sketch: Any  # one of datasketches', which has no types

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "sketch": (type(self.sketch).__name__, self.sketch.serialize())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        name, data = state["sketch"]
        self.__dict__.update(state, sketch=getattr(datasketches, name).deserialize(data))


class RankSketch(_Sketch):
    """A KLL sketch, which estimates quantiles."""

    def __init__(self) -> None:
        self.sketch = datasketches.kll_doubles_sketch(400)

    def add(self, numbers: NDArray[np.float64]) -> None:
        """Takes finite numbers in ascending order."""
        doublings = (len(numbers) // _THINNED).bit_length() - 1
        if doublings < 2:
            self.sketch.update(numbers)
            return
        # The middle of each run stands for the run, which is what the sketch would do more slowly.
        run = 2**doublings
        stop = 1 + (len(numbers) - 2) // run * run
        self._add_repeated(numbers[1 + run // 2 : stop : run].copy(), run)
        self.sketch.update(np.append(numbers[0], numbers[stop:]))  # so both ends stay exact

    def _add_repeated(self, numbers: NDArray[np.float64], times: int) -> None:
        """Takes each number `times` times, which is a power of two."""
        repeated = datasketches.kll_doubles_sketch(self.sketch.k)
        repeated.update(numbers)
        for _ in range(times.bit_length() - 1):
            repeated.merge(copy.copy(repeated))
        self.sketch.merge(repeated)

    def multiply(self, factor: int) -> "RankSketch":
        """Returns a sketch of these numbers times a positive factor."""
        numbers, weights = np.array(sorted(self.sketch)).T
        numbers[0], numbers[-1] = self.sketch.get_min_value(), self.sketch.get_max_value()
        result = RankSketch()
        for weight in np.unique(weights):
            result._add_repeated(numbers[weights == weight] * factor, int(weight))
        return result

    def merge(self, other: "RankSketch") -> None:
        """Takes the numbers of another sketch too."""
        self.sketch.merge(other.sketch)

    def get_quantiles(self) -> Quantiles:
        """Returns the values at the reported ranks."""
        values = self.sketch.get_quantiles(list(_RANKS), inclusive=True)
        return Quantiles(dict(zip(_RANKS, values, strict=True)), self._is_approximate())

    def find_quantile(self, rank: float) -> float:
        """Returns the value at a rank from 0 to 1. The two ends are exact."""
        if rank in (0, 1):
            return float(self.sketch.get_max_value() if rank else self.sketch.get_min_value())
        return float(self.sketch.get_quantile(rank, inclusive=True))

    def count_up_to(self, value: float) -> int:
        """Returns about how many of the numbers are at most this one."""
        return round(float(self.sketch.get_rank(value, inclusive=True) * self.sketch.n))

    def count_between(self, edges: list[float]) -> list[int]:
        """Returns about how many numbers are in each bin. The two outer bins are open-ended."""
        shares = self.sketch.get_cdf(edges, inclusive=False) if edges else [1.0]
        below = [round(share * self.sketch.n) for share in shares]
        return list(np.diff([0, *below]).tolist())

    def get_histogram(self, integers: bool) -> Histogram:
        """Returns bins of equal width, which is whole for `integers`."""
        low, high = self.sketch.get_min_value(), self.sketch.get_max_value()
        steps = [low * (1 - at / _BINS) + high * (at / _BINS) for at in range(1, _BINS)]
        if integers:  # so that each bin holds as many of them
            width = math.ceil((high - low + 1) / _BINS)
            steps = [low + at * width for at in range(1, _BINS)]
            high = low + width * math.ceil((high - low + 1) / width)
        inner = sorted({edge for edge in steps if low < edge < high})
        counts = self.count_between(inner)
        return Histogram((low, *inner, high), tuple(counts), self._is_approximate())

    def _is_approximate(self) -> bool:
        largest = max(-self.sketch.get_min_value(), self.sketch.get_max_value())
        return bool(self.sketch.is_estimation_mode() or largest >= 2**53)


class DistinctSketch(_Sketch):
    """A Theta sketch, which counts distinct values, exactly up to 4,096."""

    def __init__(self) -> None:
        self.sketch = datasketches.update_theta_sketch().compact()

    def add(self, identities: Int64s) -> None:
        """Takes distinct numbers."""
        # Each update is a Python call, so numbers whose hash the sketch would drop are left out.
        hashes = _core.theta_hashes(np.ascontiguousarray(identities))
        kept = np.flatnonzero(hashes < self.sketch.theta64)
        if len(kept) > _THETA_ENTRIES:  # one more than it holds, which tells it where it cut
            kept = kept[np.argpartition(hashes[kept], _THETA_ENTRIES)[: _THETA_ENTRIES + 1]]
        added = datasketches.update_theta_sketch()
        deque(map(added.update, identities[kept].tolist()), maxlen=0)  # quicker than a loop
        self._unite(added)

    def merge(self, other: "DistinctSketch") -> None:
        """Takes the values of another sketch too."""
        self._unite(other.sketch)

    def get_figures(self, num_values: int) -> Distinct:
        """Returns the count, which is at most `num_values`."""
        count = min(round(self.sketch.get_estimate()), num_values)
        return Distinct(count, self.sketch.is_estimation_mode())

    def surely_lacks(self, identities: Int64s) -> NDArray[np.bool_]:
        """Tells which numbers were surely never added."""
        # The sketch holds every hash below theta, and can say nothing of the higher ones.
        hashes = _core.theta_hashes(np.ascontiguousarray(identities)).astype(np.uint64)
        kept = np.fromiter(self.sketch, np.uint64)
        return np.asarray((hashes < self.sketch.theta64) & ~np.isin(hashes, kept))

    def count_unshared(self, others: list["DistinctSketch"]) -> Distinct:
        """Returns how many of its values none of the others has. An estimate of 0 may miss some."""
        rest = self.sketch
        for other in others:
            rest = datasketches.theta_a_not_b().compute(rest, other.sketch)
        return Distinct(round(rest.get_estimate()), rest.is_estimation_mode())

    def _unite(self, other: object) -> None:
        union = datasketches.theta_union()
        union.update(self.sketch)
        union.update(other)
        self.sketch = union.get_result(ordered=False)
