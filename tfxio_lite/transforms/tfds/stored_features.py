"""The formulas that make a column of a TensorFlow Datasets feature that is not stored as one.

Most features are stored as a flat list, which a tensor can shape. The others are stored like this:

- uint64 as the int64 of the same bits.
- An item with the encoding "zlib" as one compressed string of its raw bytes.
- Items with two or more unknown sizes as `name/value`, beside their shapes in `name/shape`.
- Nested sequences as `name/ragged_flat_values`, beside a `name/ragged_row_lengths_i` for each
  inner one.

The column has a level of lists for each dimension down to the last unknown one. Encoded items stay
raw bytes: each innermost list holds one string.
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
    wrap_in_lists,
)
from tfxio_lite.encoding.joining import cast_to_schema
from tfxio_lite.errors import DataError, quote, translate_rows
from tfxio_lite.limits import Limits, describe_limit
from tfxio_lite.storage.tfds_features import Feature, Shape


@dataclass(frozen=True)
class StoredFeature:
    """Where a feature's values are in an Example, and how its column is made of them."""

    feature: Feature
    limits: Limits

    @property
    def is_raw(self) -> bool:
        """Whether an item is stored as one string of its numbers' bytes."""
        return self.feature.encoding in ("bytes", "zlib")

    @property
    def item_shape(self) -> Shape:
        """The shape of the stored values of an item. An image is one string."""
        return () if self.feature.encoding == "image" else self.feature.shape

    @property
    def shape(self) -> Shape:
        return self.feature.lengths + self.item_shape

    @property
    def is_nested(self) -> bool:
        """Whether the column needs more than one level of lists."""
        return len(self.feature.lengths) > 1 or None in self.shape[1:]

    @property
    def depth(self) -> int:
        """The column's levels of lists."""
        unknown = [at + 1 for at, size in enumerate(self.shape) if size is None]
        return max(1, len(self.feature.lengths), *unknown)

    @property
    def is_ambiguous(self) -> bool:
        """Whether the record lacks the sizes that the shape leaves open."""
        is_flat = self.feature.encoding == "none" and None in self.item_shape
        return is_flat and (len(self.feature.lengths) > 1 or self.shape.count(None) > 1)

    @property
    def needs_deriving(self) -> bool:
        is_unsigned = self.feature.dtype == "uint64" and not self.is_raw
        return self.is_nested or is_unsigned or self.feature.encoding == "zlib"

    @property
    def stored_type(self) -> pa.DataType:
        if self.feature.encoding != "none" or self.feature.dtype == "string":
            return pa.large_binary()
        return pa.float32() if "float" in self.feature.dtype else pa.int64()

    @property
    def type(self) -> pa.DataType:
        """That of the derived column."""
        is_unsigned = self.feature.dtype == "uint64" and not self.is_raw
        return wrap_in_lists(pa.uint64() if is_unsigned else self.stored_type, self.depth)

    @property
    def _has_shapes(self) -> bool:
        return self.item_shape.count(None) > 1

    def _name_values(self, part: str) -> str:
        """Returns the stored feature with the items' "value" or "shape"."""
        flat = "/ragged_flat_values" if len(self.feature.lengths) > 1 else ""
        return f"{self.feature.name}/{part}{flat}" if self._has_shapes else self.feature.name + flat

    def _name_lengths(self) -> list[str]:
        parent = self._name_values("value").removesuffix("/ragged_flat_values")
        return [f"{parent}/ragged_row_lengths_{at}" for at in range(len(self.feature.lengths) - 1)]

    @property
    def inputs(self) -> list[str]:
        """The stored features: that of the values, and then those of int64."""
        shapes = [self._name_values("shape")] if self._has_shapes else []
        return [self._name_values("value"), *shapes, *self._name_lengths()]

    @cached_property
    def _input_schema(self) -> pa.Schema:
        types = itertools.chain([self.stored_type], itertools.repeat(pa.int64()))
        return pa.schema(zip(self.inputs, map(pa.large_list, types), strict=False))

    def describe(self) -> object:
        return "tfds", repr(self.feature)

    def evaluate(self, batch: pa.RecordBatch, origins: Origins) -> pa.Array:
        batch = cast_to_schema(batch, self._input_schema)  # which a batch without a schema needs
        stored = batch[self.inputs[0]]
        rows, values = split_lists(stored)
        if self.feature.encoding == "zlib":
            values = self._inflate(values, rows)
        elif self.feature.dtype == "uint64" and not self.is_raw:
            values = values.view(pa.uint64())
        if not self.is_nested:
            return make_lists(rows, values, stored)
        levels, values = self._find_levels(batch, rows, values)
        for splits in reversed(levels):
            values = make_lists(splits, values)
        return values

    def _refuse(self, row: int, reason: str) -> DataError:
        name = self.feature.name
        return DataError(f"feature {quote(name)} {reason}", row=row, feature=name)

    def _require(self, holds: np.ndarray, levels: list[Int64s], reason: str) -> None:
        """Raises a DataError for the row of the first item, below `levels`, that does not fit."""
        if not holds.all():
            shape = list(self.feature.lengths + self.feature.shape)
            row = find_row(int(holds.argmin()), levels)
            raise self._refuse(row, f"{reason}; features.json gives it the shape {shape}")

    def _inflate(self, values: pa.Array, rows: Int64s) -> pa.Array:
        item_bytes = None
        if None not in self.item_shape:
            item_bytes = _multiply(self.item_shape) * np.dtype(self.feature.dtype).itemsize
        items: list[bytes] = []
        for row, (start, stop) in enumerate(
            zip(rows[:-1].tolist(), rows[1:].tolist(), strict=True)
        ):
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
                bound = f"the {most} bytes of its shape {list(self.item_shape)}"
            raise self._refuse(0, f"inflates past {bound}")
        if not inflater.eof or inflater.unused_data:
            raise self._refuse(0, "is not sound zlib: it is cut short, or has more after its end")
        if item_bytes not in (None, len(item)):
            raise self._refuse(0, f"inflates to {len(item)} bytes, but its shape has {item_bytes}")
        return item

    def _find_levels(
        self, batch: pa.RecordBatch, rows: Int64s, values: pa.Array
    ) -> tuple[list[Int64s], pa.Array]:
        """Returns the row splits of the column's levels, outermost first, and what they divide."""
        if self.is_raw:
            levels = self._split_sequences(batch, rows)
            if None not in self.item_shape:
                return levels, values
            return self._split_raw_items(batch, levels, values)
        if None in self.item_shape:  # the whole row is one array
            sizes = self._find_sizes(np.diff(rows), self.shape, [])
            return self._split_items(sizes, self.shape, []), values
        width = max(_multiply(self.item_shape), 1)
        self._require(np.diff(rows) % width == 0, [], "has values that do not make whole items")
        *outer, inner = self._split_sequences(batch, rows // width)
        return [*outer, inner * width], values

    def _split_sequences(self, batch: pa.RecordBatch, items: Int64s) -> list[Int64s]:
        """Returns the splits of each sequence, given those of the rows' items."""
        lengths = self.feature.lengths
        if not lengths:
            self._require(np.diff(items) == 1, [], "is missing, or is not one string")
            return []
        levels = []
        for name in reversed(self._name_lengths()):
            rows, counts = split_lists(batch[name])
            counts = counts.to_numpy()
            self._require((counts >= 0) & (counts <= items[-1]), [rows], f"has a wrong {name}")
            levels.append(make_splits(counts))
            self._require(levels[-1][rows[1:]] == items[1:], [], f"does not add up to its {name}")
            items = rows
        levels = [items, *reversed(levels)]
        for depth, (splits, length) in enumerate(zip(levels, lengths, strict=True)):
            if length is not None:
                self._require(np.diff(splits) == length, levels[:depth], "has another length")
        return levels

    def _split_raw_items(
        self, batch: pa.RecordBatch, levels: list[Int64s], values: pa.Array
    ) -> tuple[list[Int64s], pa.Array]:
        """Cuts the strings where their innermost lists end, and copies no byte."""
        offsets, value_bytes = get_offsets(values), np.dtype(self.feature.dtype).itemsize
        counts, rest = np.divmod(np.diff(offsets), value_bytes)
        self._require(rest == 0, levels, f"has bytes that are not whole {self.feature.dtype}")
        if self._has_shapes:
            sizes = self._read_sizes(batch, counts, levels)
        else:
            sizes = self._find_sizes(counts, self.item_shape, levels)
        *inner, ends = self._split_items(sizes, self.item_shape, levels)
        buffers = [None, pa.py_buffer(offsets[0] + ends * value_bytes), values.buffers()[2]]
        strings = pa.Array.from_buffers(pa.large_binary(), len(ends) - 1, buffers)
        return [*levels, *inner, np.arange(len(ends))], strings

    def _find_sizes(self, counts: Int64s, shape: Shape, levels: list[Int64s]) -> Int64s:
        """Returns each item's shape, whose one unknown size follows from its number of values."""
        unknown, rest = np.divmod(counts, max(_multiply(shape), 1))
        self._require(rest == 0, levels, "has values that do not fill its known sizes")
        sizes = [unknown if size is None else np.full(len(counts), size) for size in shape]
        return np.stack(sizes, axis=1)

    def _read_sizes(self, batch: pa.RecordBatch, counts: Int64s, levels: list[Int64s]) -> Int64s:
        rank, (rows, stated) = len(self.item_shape), split_lists(batch[self._name_values("shape")])
        items = np.arange(len(rows))
        for splits in levels:
            items = splits[items]
        self._require(np.diff(rows) == rank * np.diff(items), [], "lacks a shape for each item")
        sizes = stated.to_numpy().reshape(-1, rank)
        known = np.array([-1 if size is None else size for size in self.item_shape])
        fits = ((sizes == known) | ((known < 0) & (sizes >= 0))).all(axis=1)
        fits &= sizes.prod(axis=1, dtype=np.float64) == counts
        self._require(fits, levels, "has a stored shape that does not fit its values")
        return np.asarray(sizes)

    def _split_items(self, sizes: Int64s, shape: Shape, levels: list[Int64s]) -> list[Int64s]:
        """Returns the splits of a shape's dimensions, down to its last unknown one.

        The last splits count values, and so take in the known sizes after that dimension.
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


def _multiply(shape: Shape) -> int:
    """Returns the product of the known sizes."""
    return math.prod(size for size in shape if size is not None)
