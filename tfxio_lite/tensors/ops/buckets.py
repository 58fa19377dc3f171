"""The op that turns numbers into the ids of buckets, and the quantiles that it is fitted with."""

import itertools
import math
import numbers
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from tfxio_lite.errors import SchemaError
from tfxio_lite.limits import Limits
from tfxio_lite.tensors.ops.counts import Counted, Counter
from tfxio_lite.tensors.ops.op import (
    Code,
    FittedOp,
    Instruction,
    Op,
    ValueType,
    check_count,
    check_number,
    require_numbers,
)
from tfxio_lite.tensors.ops.scaling import round_like

_MOST_BUCKETS = 2**14
_MOST_COUNTED = 2**18  # distinct numbers
_SIGN = np.uint64(2**63)


def bucketize(boundaries: Iterable[float] | int) -> Op:
    """Turns each number into the int64 count of the boundaries that are not above it.

    So a value on a boundary goes to the bucket above it. NaN goes to the last, as in TensorFlow.

    Args:
        boundaries: Rising numbers. Or how many buckets to make, for which `Fit` finds quantiles.

    Raises:
        SchemaError: If the boundaries fall, or the count is not from 2 to 16,384.

    Example:
        dense("age", ops=[ops.bucketize([18, 65])])  # 17 gives 0, 18 gives 1, and 65 gives 2
    """
    if isinstance(boundaries, numbers.Integral):
        count = check_count("a number of buckets", boundaries, least=2, most=_MOST_BUCKETS)
        return Bucketize(None, count)
    if isinstance(boundaries, str | bytes) or not isinstance(boundaries, Iterable):
        raise TypeError(f"bucketize takes a list of boundaries or a count, not {boundaries!r}")
    checked = tuple(check_number("a boundary", boundary) for boundary in boundaries)
    if not checked:
        raise SchemaError("bucketize needs one boundary or more, or a number of buckets")
    for lower, upper in itertools.pairwise(checked):
        if lower > upper:
            raise SchemaError(f"boundaries must be sorted, but {upper} follows {lower}")
    return Bucketize(checked, len(checked) + 1)


@dataclass(frozen=True)
class Bucketize(FittedOp):
    """See `bucketize`."""

    boundaries: tuple[float, ...] | None
    num_buckets: int
    name = "bucketize"

    @property
    def is_open(self) -> bool:
        return self.boundaries is None

    def compile(self, values: ValueType) -> tuple[list[Instruction], ValueType]:
        require_numbers(self, values)
        boundaries = self.boundaries or ()
        if values.dtype.kind == "f":
            boundaries = round_like(values, boundaries)
        else:
            held = np.iinfo(values.wide.name)
            boundaries = tuple(math.ceil(max(b, held.min)) for b in boundaries if b <= held.max)
        search = Instruction(Code.BUCKETIZE, values.wide, boundaries)
        return [search], values.to_ids(self.num_buckets)

    def make_tally(self, limits: Limits) -> "_Quantiles":
        return _Quantiles(self.num_buckets)


class _Quantiles:
    """Counts the distinct numbers, by keys of 64 bits that sort as they do.

    If they are too many, it drops as few of the keys' last bits as it must. That depends only on
    which numbers there are, so unlike a sketch it gives the same quantiles in any order.
    """

    def __init__(self, num_buckets: int) -> None:
        self._num_buckets = num_buckets
        self.counter = Counter()
        self.dropped_bits = 0
        self.kind = "f"  # of the numbers

    def add(self, values: pa.Array) -> None:
        found = values.to_numpy()
        self.kind = found.dtype.kind
        self.counter.add(self._drop_bits(_to_keys(found)))
        if len(self.counter) > 2 * _MOST_COUNTED:
            self._shrink()

    def merge(self, other: "_Quantiles") -> None:
        if len(other.counter):
            self.kind = other.kind
            self.dropped_bits = max(self.dropped_bits, other.dropped_bits)
            self.counter.add(*other.counter.list_counts())
            self._shrink()

    def _shrink(self) -> None:
        keys, counts = self.counter.list_counts()
        ordered = np.sort(keys.to_numpy())
        differences = ordered[1:] ^ ordered[:-1]
        while np.count_nonzero(differences >> np.uint64(self.dropped_bits)) >= _MOST_COUNTED:
            self.dropped_bits += 1
        self.counter = Counter(Counted(self._drop_bits(keys.to_numpy()), counts))

    def _drop_bits(self, keys: np.ndarray[Any, Any]) -> pa.Array:
        count = np.uint64(self.dropped_bits)
        return pa.array(keys >> count << count)

    def finish(self) -> Bucketize:
        if not len(self.counter):
            return Bucketize((0,) * (self._num_buckets - 1), self._num_buckets)
        self._shrink()
        keys, counts = self.counter.list_counts()
        order = np.argsort(keys.to_numpy())
        ends = np.cumsum(counts[order])
        ranks = [int(ends[-1]) * k // self._num_buckets for k in range(1, self._num_buckets)]
        chosen = keys.to_numpy()[order][np.searchsorted(ends, ranks, side="right")]
        return Bucketize(tuple(_from_keys(chosen, self.kind).tolist()), self._num_buckets)


def _to_keys(values: np.ndarray[Any, Any]) -> Any:
    """Returns a uint64 for each number but NaN. A greater number has a greater key."""
    if values.dtype.kind == "u":
        return values.astype(np.uint64)
    if values.dtype.kind == "i":
        return values.astype(np.int64).view(np.uint64) ^ _SIGN
    floats = values[~np.isnan(values)].astype(np.float64)
    sizes = np.abs(floats).view(np.uint64)
    return np.where(floats < 0, _SIGN - sizes, _SIGN + sizes)


def _from_keys(keys: np.ndarray[Any, Any], kind: str) -> Any:
    if kind == "u":
        return keys
    if kind == "i":
        return (keys ^ _SIGN).view(np.int64)
    return np.where(keys < _SIGN, -(_SIGN - keys).view(np.float64), (keys - _SIGN).view(np.float64))
