"""How TensorFlow Datasets stores a feature in an Example, and which column that gives.

A feature is an *item*, such as a number, an array or an image, inside any number of sequences.
Most features are stored as a flat list, which a tensor can shape. The others are stored like this:

- uint64 as the int64 of the same bits.
- An item with the encoding "zlib" as one compressed string of its raw bytes.
- Items with two or more unknown sizes as `name/value`, beside their shapes in `name/shape`.
- Nested sequences as `name/ragged_flat_values`, beside a `name/ragged_row_lengths_i` for each
  inner one. So `[[1, 2], [3]]` is the values `[1, 2, 3]` and the lengths `[2, 1]`.

The column has a level of lists for each dimension down to the last unknown one. Encoded items stay
raw bytes: each innermost list holds one string.
"""

from dataclasses import dataclass

import pyarrow as pa

from tfxio_lite.encoding.columns import wrap_in_lists
from tfxio_lite.storage.tfds_features import Feature, Shape


@dataclass(frozen=True)
class FeatureLayout:
    """What follows from one feature of a features.json."""

    feature: Feature

    # How it is stored.

    @property
    def is_raw(self) -> bool:
        """Whether an item is stored as one string of its numbers' bytes."""
        return self.feature.encoding in ("bytes", "zlib")

    @property
    def is_unsigned(self) -> bool:
        """Whether the stored int64s stand for uint64s."""
        return self.feature.dtype == "uint64" and not self.is_raw

    @property
    def item_shape(self) -> Shape:
        """The shape of the stored values of an item. An image is one string."""
        return () if self.feature.encoding == "image" else self.feature.shape

    @property
    def shape(self) -> Shape:
        """That of a row: the sequences' lengths, and then the item's shape."""
        return self.feature.lengths + self.item_shape

    @property
    def has_shapes(self) -> bool:
        """Whether each item's shape is stored beside its values."""
        return self.item_shape.count(None) > 1

    @property
    def is_ambiguous(self) -> bool:
        """Whether the record lacks the sizes that the shape leaves open."""
        is_flat = self.feature.encoding == "none" and None in self.item_shape
        return is_flat and (len(self.feature.lengths) > 1 or self.shape.count(None) > 1)

    @property
    def stored_type(self) -> pa.DataType:
        """That of the values in the Example."""
        if self.feature.encoding != "none" or self.feature.dtype == "string":
            return pa.large_binary()
        return pa.float32() if "float" in self.feature.dtype else pa.int64()

    # The names of the Example's features.

    @property
    def stored_names(self) -> list[str]:
        """All of them: that of the values, and then those of int64."""
        shapes = [self.shapes_name] if self.has_shapes else []
        return [self.values_name, *shapes, *self.lengths_names]

    @property
    def values_name(self) -> str:
        return self._values_prefix + self._flat_suffix

    @property
    def shapes_name(self) -> str:
        return f"{self.feature.name}/shape{self._flat_suffix}"

    @property
    def lengths_names(self) -> list[str]:
        """One for each sequence but the outermost."""
        numbers = range(len(self.feature.lengths) - 1)
        return [f"{self._values_prefix}/ragged_row_lengths_{number}" for number in numbers]

    @property
    def _values_prefix(self) -> str:
        return f"{self.feature.name}/value" if self.has_shapes else self.feature.name

    @property
    def _flat_suffix(self) -> str:
        return "/ragged_flat_values" if len(self.feature.lengths) > 1 else ""

    # Its column.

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
    def needs_deriving(self) -> bool:
        """Whether the column differs from the stored values, so that a `StoredFeature` makes it."""
        return self.is_nested or self.is_unsigned or self.feature.encoding == "zlib"

    @property
    def column_type(self) -> pa.DataType:
        return wrap_in_lists(pa.uint64() if self.is_unsigned else self.stored_type, self.depth)
