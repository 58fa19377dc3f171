"""Exact counts of distinct values, which vocabularies and quantiles are made from."""

import threading
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfxio_lite.encoding.columns import Int64s

_LEAST_JOINED = 2**18


class Counted(NamedTuple):
    """Values, and how often each has come."""

    values: pa.Array
    counts: Int64s


class CountingTally:
    """Counts each batch by itself, and joins those counts whenever they have doubled in size.

    It pickles. A subclass bounds the distinct values, in `shrink`.
    """

    def __init__(self) -> None:
        self._pieces: list[Counted] = []  # the first holds all that have been joined
        self._num_waiting = 0
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        self.join()
        return {**vars(self), "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def add(self, values: pa.Array) -> None:
        found = pc.value_counts(values)
        self._append(Counted(found.field("values"), found.field("counts").to_numpy()))

    def merge(self, other: "CountingTally") -> None:
        if counted := other.join():
            self._append(counted)

    def shrink(self, counted: Counted) -> Counted:
        """Returns the counts to keep of some distinct values, or raises if there are too many."""
        raise NotImplementedError

    def join(self) -> Counted | None:
        """Returns the count of each distinct value so far, or None before the first batch."""
        with self._lock:
            if self._num_waiting:
                self._join_waiting()
            return self._pieces[0] if self._pieces else None

    def _append(self, counted: Counted) -> None:
        with self._lock:
            self._pieces.append(counted)
            self._num_waiting += len(counted.values)
            if self._num_waiting >= max(len(self._pieces[0].values), _LEAST_JOINED):
                self._join_waiting()

    def _join_waiting(self) -> None:
        values = pa.concat_arrays([piece.values for piece in self._pieces])
        counts = np.concatenate([piece.counts for piece in self._pieces])
        self._pieces = [self.shrink(add_up(Counted(values, counts)))]
        self._num_waiting = 0


def add_up(counted: Counted) -> Counted:
    """Returns each value once, with the sum of its counts."""
    encoded = pc.dictionary_encode(counted.values)
    sums = np.bincount(encoded.indices.to_numpy(), counted.counts, len(encoded.dictionary))
    return Counted(encoded.dictionary, sums.astype(np.int64))  # exact below 2**53
