"""The formula that makes a column of a TensorFlow Datasets feature that is not stored as one.

`feature_layout` says how such features are stored, and what their columns hold. Here, a *level* is
the row splits of one level of lists, and a list of levels is outermost first. To name the row of
an error, functions take the levels above what they check.
"""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from isal import isal_zlib

from tfxio_lite.clauses.clause import Origins
from tfxio_lite.encoding.columns import (
    Int64s,
    find_row,
    get_offsets,
    make_lists,
    make_splits,
    split_lists,
)
from tfxio_lite.encoding.joining import cast_to_schema
from tfxio_lite.errors import DataError, quote, translate_rows
from tfxio_lite.limits import Limits, describe_limit
from tfxio_lite.storage.tfds_features import Shape
from tfxio_lite.transforms.tfds.feature_layout import FeatureLayout


@dataclass(frozen=True)
class StoredFeature:
    """Makes a feature's column of the features that an Example has for it."""

    layout: FeatureLayout
    limits: Limits

    @property
    def inputs(self) -> list[str]:
        return self.layout.stored_names

    @cached_property
    def _input_schema(self) -> pa.Schema:
        types = itertools.chain([self.layout.stored_type], itertools.repeat(pa.int64()))
        return pa.schema(zip(self.inputs, map(pa.large_list, types), strict=False))

    def describe(self) -> object:
        return "tfds", repr(self.layout.feature)

    def evaluate(self, batch: pa.RecordBatch, origins: Origins) -> pa.Array:
        batch = cast_to_schema(batch, self._input_schema)  # which a batch without a schema needs
        stored = batch[self.layout.values_name]
        rows, values = split_lists(stored)
        if self.layout.feature.encoding == "zlib":
            values = self._inflate(values, rows)
        elif self.layout.is_unsigned:
            values = values.view(pa.uint64())
        if not self.layout.is_nested:
            return make_lists(rows, values, stored)
        levels, values = self._find_levels(batch, rows, values)
        for splits in reversed(levels):
            values = make_lists(splits, values)
        return values

    def _find_levels(
        self, batch: pa.RecordBatch, rows: Int64s, values: pa.Array
    ) -> tuple[list[Int64s], pa.Array]:
        """Returns the column's levels, and the values that the innermost one divides.

        Args:
            rows: The splits of the stored `values`, by row.
        """
        if self.layout.is_raw:
            levels = self._split_sequences(batch, rows)
            if None not in self.layout.item_shape:
                return levels, values
            return self._split_raw_items(batch, levels, values)
        if None in self.layout.item_shape:  # the whole row is one array
            sizes = self._find_sizes(np.diff(rows), self.layout.shape, levels=[])
            return self._split_items(sizes, self.layout.shape, levels=[]), values
        width = max(_multiply_known(self.layout.item_shape), 1)  # the values of one item
        self._require(np.diff(rows) % width == 0, [], "has values that do not make whole items")
        *outer, inner = self._split_sequences(batch, rows // width)
        return [*outer, inner * width], values

    def _split_sequences(self, batch: pa.RecordBatch, items: Int64s) -> list[Int64s]:
        """Returns a level for each sequence, given the splits of the items by row."""
        lengths = self.layout.feature.lengths
        if not lengths:
            self._require(np.diff(items) == 1, [], "is missing, or is not one string")
            return []
        levels: list[Int64s] = []
        below = items  # by row, the splits of what the next sequence holds
        for name in reversed(self.layout.lengths_names):  # from the inside out
            rows, stored = split_lists(batch[name])
            counts = stored.to_numpy()
            self._require((counts >= 0) & (counts <= below[-1]), [rows], f"has a wrong {name}")
            splits = make_splits(counts)
            self._require(splits[rows[1:]] == below[1:], [], f"does not add up to its {name}")
            levels.insert(0, splits)
            below = rows
        levels.insert(0, below)
        for depth, (splits, length) in enumerate(zip(levels, lengths, strict=True)):
            if length is not None:
                self._require(np.diff(splits) == length, levels[:depth], "has another length")
        return levels

    def _split_raw_items(
        self, batch: pa.RecordBatch, levels: list[Int64s], values: pa.Array
    ) -> tuple[list[Int64s], pa.Array]:
        """Cuts the strings where their innermost lists end, and copies no byte."""
        dtype = self.layout.feature.dtype
        offsets = get_offsets(values)
        value_bytes = np.dtype(dtype).itemsize
        counts, rest = np.divmod(np.diff(offsets), value_bytes)
        self._require(rest == 0, levels, f"has bytes that are not whole {dtype}")
        if self.layout.has_shapes:
            sizes = self._read_sizes(batch, counts, levels)
        else:
            sizes = self._find_sizes(counts, self.layout.item_shape, levels)
        *inner, ends = self._split_items(sizes, self.layout.item_shape, levels)
        buffers = [None, pa.py_buffer(offsets[0] + ends * value_bytes), values.buffers()[2]]
        strings = pa.Array.from_buffers(pa.large_binary(), len(ends) - 1, buffers)
        return [*levels, *inner, np.arange(len(ends))], strings

    def _find_sizes(self, counts: Int64s, shape: Shape, levels: list[Int64s]) -> Int64s:
        """Returns each item's shape, whose one unknown size follows from its number of values."""
        unknown, rest = np.divmod(counts, max(_multiply_known(shape), 1))
        self._require(rest == 0, levels, "has values that do not fill its known sizes")
        sizes = [unknown if size is None else np.full(len(counts), size) for size in shape]
        return np.stack(sizes, axis=1)

    def _read_sizes(self, batch: pa.RecordBatch, counts: Int64s, levels: list[Int64s]) -> Int64s:
        """Returns each item's stored shape, which must fit its number of values."""
        rank = len(self.layout.item_shape)
        rows, stated = split_lists(batch[self.layout.shapes_name])
        items = np.arange(len(rows))  # which becomes the splits of the items, by row
        for splits in levels:
            items = splits[items]
        self._require(np.diff(rows) == rank * np.diff(items), [], "lacks a shape for each item")
        sizes = stated.to_numpy().reshape(-1, rank)
        known = np.array([-1 if size is None else size for size in self.layout.item_shape])
        fits = ((sizes == known) | ((known < 0) & (sizes >= 0))).all(axis=1)
        fits &= sizes.prod(axis=1, dtype=np.float64) == counts
        self._require(fits, levels, "has a stored shape that does not fit its values")
        return np.asarray(sizes)

    def _split_items(self, sizes: Int64s, shape: Shape, levels: list[Int64s]) -> list[Int64s]:
        """Returns a level for each of a shape's dimensions, down to its last unknown one.

        The last level counts values, and so takes in the known sizes after that dimension. One item
        of the sizes `[2, 3, 4]`, for the shape `(None, None, 4)`, gives `[0, 2]` and `[0, 12, 24]`.
        """
        last = max(at for at, size in enumerate(shape) if size is None)
        num_lists = sizes[:, :last].astype(np.float64).cumprod(axis=1).sum(axis=1)
        limit = describe_limit(self.limits, "max_cells")
        self._require(
            num_lists.cumsum() <= self.limits.max_cells, levels, f"has lists past {limit}"
        )
        found = []
        for at in range(last + 1):
            lengths = sizes[:, at:].prod(axis=1) if at == last else sizes[:, at]
            found.append(make_splits(np.repeat(lengths, sizes[:, :at].prod(axis=1))))
        return found

    def _inflate(self, values: pa.Array, rows: Int64s) -> pa.Array:
        """Returns the raw items. Those of one row may take as much as a record may."""
        item_bytes = None
        if None not in self.layout.item_shape:
            item_bytes = (
                _multiply_known(self.layout.item_shape)
                * np.dtype(self.layout.feature.dtype).itemsize
            )
        items: list[bytes] = []
        for row, (start, stop) in enumerate(itertools.pairwise(rows.tolist())):
            room = self.limits.max_record_bytes
            for packed in values[start:stop].to_pylist():
                with translate_rows(row.__add__):
                    items.append(self._inflate_item(packed, item_bytes, room))
                room -= len(items[-1])
        return pa.array(items, pa.large_binary())

    def _inflate_item(self, packed: bytes, item_bytes: int | None, room: int) -> bytes:
        inflater = isal_zlib.decompressobj()
        most = room if item_bytes is None else min(item_bytes, room)
        try:
            item = inflater.decompress(packed, most + 1)
        except isal_zlib.error as error:  # type: ignore[misc]
            raise self._refuse(0, f"is not sound zlib: {error}") from None
        if len(item) > most:
            bound = describe_limit(self.limits, "max_record_bytes")
            if most == item_bytes:
                bound = f"the {most} bytes of its shape {list(self.layout.item_shape)}"
            raise self._refuse(0, f"inflates past {bound}")
        if not inflater.eof or inflater.unused_data:
            raise self._refuse(0, "is not sound zlib: it is cut short, or has more after its end")
        if item_bytes not in (None, len(item)):
            raise self._refuse(0, f"inflates to {len(item)} bytes, but its shape has {item_bytes}")
        return item

    def _refuse(self, row: int, reason: str) -> DataError:
        name = self.layout.feature.name
        return DataError(f"feature {quote(name)} {reason}", row=row, feature=name)

    def _require(self, holds: np.ndarray, levels: list[Int64s], reason: str) -> None:
        """Raises a DataError for the row of the first item, below `levels`, that does not fit."""
        if not holds.all():
            shape = list(self.layout.feature.lengths + self.layout.feature.shape)
            row = find_row(int(holds.argmin()), levels)
            raise self._refuse(row, f"{reason}; features.json gives it the shape {shape}")


def _multiply_known(shape: Shape) -> int:
    return math.prod(size for size in shape if size is not None)
