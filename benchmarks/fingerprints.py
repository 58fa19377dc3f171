"""Hashes each row that a contender returns, so that values compare across forms and orders.

A scalar hashes as a list of one, and a null as an empty list, since tensors cannot tell them apart.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def hash_rows(batches: Iterable[Any], columns: Collection[str] = ()) -> np.ndarray:
    """Returns the rows' hashes, sorted, over `columns` if given. They hold in one process."""
    rows = []
    for batch in batches:
        hashes = [
            _mix(_hash_column(column) + np.uint64(hash(name) % 2**64))
            for name, column in _name_columns(batch).items()
            if not columns or name in columns
        ]
        rows.append(np.sum(hashes, axis=0, dtype=np.uint64))
    return np.sort(np.concatenate(rows))


def _name_columns(batch: Any) -> Mapping[str, Any]:
    if isinstance(batch, Mapping):
        return batch
    table = pa.table(batch).flatten()
    return {name: table[name].combine_chunks() for name in table.column_names}


def _hash_column(column: Any) -> np.ndarray:
    """Returns one hash for each row of an Arrow array, or of any framework's tensor."""
    if isinstance(column, pa.Array):
        if column.type.num_fields == 0:
            return _hash_lists(_hash_arrow(column), np.ones(len(column), np.int64))
        return _hash_arrow(column)
    if hasattr(column, "dense_shape"):
        rows = np.asarray(column.indices)[:, 0]
        lengths = np.bincount(rows, minlength=int(column.dense_shape[0]))
        return _hash_lists(_hash_values(column.values), lengths)
    if hasattr(column, "row_splits"):
        return _hash_lists(_hash_values(column.values), np.diff(column.row_splits))
    values = _hash_values(column)
    return _hash_lists(values, np.full(len(column), len(values) // len(column)))


def _hash_arrow(array: pa.Array) -> np.ndarray:
    if array.type.num_fields == 0:
        return _hash_values(array.to_numpy(zero_copy_only=False))
    lengths = array.value_lengths().fill_null(0).to_numpy()
    return _hash_lists(_hash_arrow(array.flatten()), lengths)


def _hash_values(tensor: Any) -> np.ndarray:
    values = np.asarray(tensor).ravel()
    if values.dtype == object:
        values = np.fromiter(map(hash, values), np.int64, len(values))
    return _mix(values.view(f"u{values.itemsize}").astype(np.uint64))


def _hash_lists(items: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Folds the hashes of items into one for each list; an item's place in its list counts."""
    ends = np.cumsum(lengths, dtype=np.int64)
    starts = ends - lengths
    places = (np.arange(len(items)) - np.repeat(starts, lengths) + 1).astype(np.uint64)
    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(_mix(items + places))])
    return sums[ends] - sums[starts]


def _mix(bits: np.ndarray) -> np.ndarray:
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(32))) * _ODD_MULTIPLIER
    return bits
