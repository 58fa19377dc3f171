"""Exact counts of distinct values, which vocabularies and quantiles are made from."""

from typing import NamedTuple

import pyarrow as pa

from tfxio_lite._native import _core
from tfxio_lite.encoding.columns import Int64s
from tfxio_lite.encoding.native import from_strings, to_strings


class Counted(NamedTuple):
    """Values, and how often each has come."""

    values: pa.Array
    counts: Int64s


class Counter:
    """Counts large_binary, or 64-bit integers. It pickles, and serves one thread at a time."""

    def __init__(self, counted: Counted | None = None) -> None:
        self._native = _core.Counter()
        self._type = pa.large_binary()
        if counted is not None:
            self.add(*counted)

    def __reduce__(self) -> tuple[object, ...]:
        return Counter, (self.list_counts(),)

    def __len__(self) -> int:
        return len(self._native)

    def add(self, values: pa.Array, counts: Int64s | None = None) -> None:
        """Counts each value once, or as often as `counts` says."""
        if len(values):
            self._type = values.type
            self._native.add(*to_strings(values), counts)

    def list_counts(self) -> Counted:
        data, offsets, counts = self._native.to_arrays()
        return Counted(from_strings(data, offsets, self._type), counts)
