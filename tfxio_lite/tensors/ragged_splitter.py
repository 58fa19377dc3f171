"""Splits nested lists into the flat features from which a schema's ragged tensors are read.

For `ragged("tokens", ["lengths"])`, the row `[[1, 2], [3]]` becomes the tokens `[1, 2, 3]` and the
lengths `[2, 1]`. A tf.Example can hold those.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.encoding.columns import find_row, make_lists, split_lists, strip_list_types
from tfxio_lite.errors import DataError, SchemaError, quote


class _Lengths(NamedTuple):
    """A feature of row lengths, and the number of items that a length of 1 means."""

    feature: str
    unit: int


class _Features(NamedTuple):
    """Those of one ragged tensor. The lengths are outermost first."""

    values: str
    lengths: list[_Lengths]


class RaggedSplitter:
    """Splits each column that is named as one of a schema's ragged tensors, in any group.

    Args:
        allow_loss: Whether a column with too few levels of lists stays as it is, or is refused.
    """

    def __init__(self, schema: schema_pb2.Schema | None, *, allow_loss: bool) -> None:
        self._allow_loss = allow_loss
        self._tensors: dict[str, _Features] = {}
        groups = {} if schema is None else schema.tensor_representation_group
        for key in sorted(groups, reverse=True):  # so that the default group, "", prevails
            for name, tensor in groups[key].tensor_representation.items():
                path = tensor.ragged_tensor.feature_path.step
                if len(path) == 1:
                    self._tensors[name] = _Features(path[0], _list_lengths(tensor.ragged_tensor))

    def split(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Returns the batch with values and row lengths in place of such columns."""
        if self._tensors.keys().isdisjoint(batch.schema.names):
            return batch
        if not self._allow_loss:
            self._check_depths(batch.schema)
        found: list[tuple[str, pa.Array]] = []
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            for feature, array in self._split_column(name, column):
                # Tensors may share their row lengths.
                if not any(feature == other and array.equals(same) for other, same in found):
                    found.append((feature, array))
        return pa.record_batch([array for _, array in found], [feature for feature, _ in found])

    def _check_depths(self, schema: pa.Schema) -> None:
        """Refuses a ragged tensor's column if its records would lack their row lengths."""
        for field in schema:
            if field.name not in self._tensors:
                continue
            lengths = self._tensors[field.name].lengths
            item, depth = strip_list_types(field.type)
            lacking = [feature for feature, _ in lengths if feature not in schema.names]
            if lacking and depth <= len(lengths) and item != pa.null():
                raise SchemaError(
                    f"column {quote(field.name)} needs {len(lengths) + 1} levels of lists for "
                    f"the row lengths {quote(lacking[0])} that the schema declares, but has "
                    f"{depth}; to write it without them, pass allow_loss=True"
                )

    def _split_column(self, name: str, column: pa.Array) -> Iterator[tuple[str, pa.Array]]:
        features = self._tensors.get(name)
        _, depth = strip_list_types(column.type)
        if features is None or depth != len(features.lengths) + 1:
            yield name, column
            return
        splits, items = split_lists(column)
        for feature, unit in features.lengths:
            inner, items = split_lists(items)
            lengths, rest = np.divmod(np.diff(inner), unit)
            if rest.any():
                reason = f"column {quote(name)} has a list that does not make rows of {unit}"
                raise DataError(reason, row=find_row(int(rest.argmax()), [splits]), feature=name)
            yield feature, make_lists(splits, pa.array(lengths), column)
            splits = inner[splits]
        yield features.values, make_lists(splits, items, column)


def _list_lengths(tensor: schema_pb2.TensorRepresentation.RaggedTensor) -> list[_Lengths]:
    """A feature's unit is the product of the uniform partitions that follow it."""
    partitions = list(tensor.partition)
    found = []
    for at, partition in enumerate(partitions):
        if partition.HasField("row_length"):
            later = (each.uniform_row_length for each in partitions[at + 1 :])
            unit = math.prod(itertools.takewhile(lambda size: size != 0, later))
            found.append(_Lengths(partition.row_length, unit))
    return found
