"""The most frequent values of a feature, with a bound on how far each count may be off."""

import functools
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfxio_lite.analysis.figures import Top, TopValue
from tfxio_lite.encoding.columns import Int64s, get_offsets

_CAPACITY = 2048
_KEPT_BYTES = 1024  # of a value
_MOST_PARTS = 16  # before they are joined
_SHOWN = 20
_SHOWN_BYTES = 256


@dataclass(frozen=True)
class _Counts:
    """Some values, as parallel arrays.

    Attributes:
        identities: The number that stands for each value.
        counts: Each value occurred at least this often.
        bounds: Each value occurred at most this often, plus the sketch's `floor`.
        values: Integers, or the starts of bytes values.
        sizes: The sizes of the whole bytes values.
    """

    identities: Int64s
    counts: Int64s
    bounds: Int64s
    values: pa.Array
    sizes: Int64s

    def take(self, at: Int64s) -> "_Counts":
        values = self.values.take(at)
        return _Counts(
            self.identities[at], self.counts[at], self.bounds[at], values, self.sizes[at]
        )


class TopSketch:
    """A mergeable Space-Saving summary, fed an array at a time. It is exact up to 2,048 values."""

    def __init__(self) -> None:
        self.parts: list[_Counts] = []  # a value may be in several; its figures are their sums
        self.floor = 0  # no value that is not held occurred more often

    def add(
        self, identities: Int64s, counts: Int64s, values: pa.Array | Int64s, firsts: Int64s
    ) -> None:
        """Takes distinct values: a number that stands for each, its count, and its index."""
        chosen, floor = _choose_highest(counts)
        if isinstance(values, pa.Array):
            kept, sizes = _take_starts(values, firsts[chosen])
        else:
            kept, sizes = pa.array(values[firsts[chosen]]), np.zeros(len(chosen), np.int64)
        counts = counts[chosen]
        self._extend([_Counts(identities[chosen], counts, counts - floor, kept, sizes)], floor)

    def merge(self, other: "TopSketch") -> None:
        """Takes the counts of another sketch too."""
        self._extend(list(other.parts), other.floor)

    def multiply(self, factor: int) -> "TopSketch":
        """Returns a sketch of these integers times `factor`. Products may be beyond int64."""
        held = self._compact()
        values = pa.array([n * factor for n in held.values.to_pylist()], pa.decimal128(38))
        result = TopSketch()
        result.parts = [replace(held, identities=held.identities * factor, values=values)]
        result.floor = self.floor
        return result

    def list_values(self) -> list[TopValue]:
        """Returns the held values in no order. A long one has only its first 1,024 bytes."""
        return _to_values(self._compact())

    def index_values(self) -> dict[int, TopValue]:
        """Returns the held values by the numbers that stand for them."""
        return dict(zip(self._compact().identities.tolist(), self.list_values(), strict=True))

    def is_whole(self) -> bool:
        """Tells whether it holds every value, with its exact count."""
        self._compact()
        return not self.floor

    def get_figures(self) -> Top:
        """Returns the most frequent values, and how far their counts may be off."""
        held = self._compact()
        leading = np.flatnonzero(held.counts >= np.sort(held.counts)[-_SHOWN:][0])
        by_value = leading[np.argsort(held.values.to_numpy(zero_copy_only=False)[leading])]
        shown = held.take(by_value[np.argsort(-held.counts[by_value], kind="stable")[:_SHOWN]])
        error = int((shown.bounds + self.floor - shown.counts).max())
        values = [
            TopValue(top.value[:_SHOWN_BYTES], top.count, top.size)
            if isinstance(top.value, bytes)
            else top
            for top in _to_values(shown)
        ]
        return Top(tuple(values), error > 0 or self.floor > values[-1].count, error)

    def __getstate__(self) -> dict[str, object]:
        if self.parts:
            self._compact()
        return self.__dict__

    def _extend(self, parts: list[_Counts], floor: int) -> None:
        self.parts += parts
        self.floor += floor
        num_held = sum(len(part.counts) for part in self.parts)
        if len(self.parts) > _MOST_PARTS or num_held > 3 * _CAPACITY:
            self._compact()

    def _compact(self) -> _Counts:
        """Joins the parts into one, and keeps only the values that may be the most frequent."""
        if len(self.parts) == 1:
            return self.parts[0]

        def join(name: str) -> Int64s:
            return np.concatenate([getattr(part, name) for part in self.parts])

        identities = join("identities")
        order = np.argsort(identities)
        identities = identities[order]
        starts = np.flatnonzero(np.append(True, identities[1:] != identities[:-1]))
        add_up = functools.partial(np.add.reduceat, indices=starts)
        counts, bounds = add_up(join("counts")[order]), add_up(join("bounds")[order])
        chosen, dropped = _choose_highest(bounds)
        dropped = max(dropped, 0)
        firsts = order[starts[chosen]]
        values = _join_values([part.values for part in self.parts]).take(firsts)
        bounds = bounds[chosen] - dropped
        sizes = join("sizes")[firsts]
        self.parts = [_Counts(identities[starts[chosen]], counts[chosen], bounds, values, sizes)]
        self.floor += dropped
        return self.parts[0]


def _choose_highest(counts: Int64s) -> tuple[Int64s, int]:
    """Returns the indices of as many of the highest counts as fit, and the highest one left."""
    if len(counts) <= _CAPACITY:
        return np.arange(len(counts)), 0
    highest_left = np.sort(counts)[-_CAPACITY - 1]  # argpartition is slow on many equal counts
    above = np.flatnonzero(counts > highest_left)
    tied = np.flatnonzero(counts == highest_left)[: _CAPACITY - len(above)]
    return np.concatenate([above, tied]), int(highest_left)


def _take_starts(values: pa.Array, at: Int64s) -> tuple[pa.Array, Int64s]:
    """Returns the kept starts of some bytes values, and their whole sizes."""
    offsets = get_offsets(values)
    sizes = offsets[at + 1] - offsets[at]
    if sizes.max() > _KEPT_BYTES:
        values = pc.binary_slice(values, 0, _KEPT_BYTES)
    return values.take(at), sizes


def _join_values(arrays: list[pa.Array]) -> pa.Array:
    if len({array.type for array in arrays}) > 1:  # int64 and uint64
        arrays = [array.cast(pa.decimal128(20)) for array in arrays]
    return pa.concat_arrays(arrays)


def _to_values(held: _Counts) -> list[TopValue]:
    rows = zip(held.values.to_pylist(), held.counts.tolist(), held.sizes.tolist(), strict=True)
    if held.values.type == pa.large_binary():
        return [TopValue(*row) for row in rows]
    return [TopValue(int(value), count) for value, count, _ in rows]
