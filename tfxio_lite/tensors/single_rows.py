"""Tensors without the batch dimension."""

from collections.abc import Mapping
from typing import Any

from tfxio_lite.tensors.values import RaggedValue, SparseValue, Spec, Tensors


def take_only_row(tensors: Tensors, specs: Mapping[str, Spec]) -> Tensors:
    """Returns the NumPy tensors of a batch of one row, without the batch dimension.

    A ragged tensor loses its outer splits, so that of one level is an array. A stack of ragged
    tensors keeps them, as they divide its members.
    """
    return {name: _drop_batch_dimension(tensors[name], spec) for name, spec in specs.items()}


def to_array(row: RaggedValue) -> Any:
    """Returns one row of a ragged tensor as an array. Each level's lists must be equally long."""
    levels, values = row.nested_row_splits, row.flat_values
    sizes = [int(splits[1]) if len(splits) > 1 else 0 for splits in levels]
    return values.reshape(len(levels[0]) - 1, *sizes, *values.shape[1:])


def _drop_batch_dimension(tensor: Any, spec: Spec) -> Any:
    if isinstance(tensor, SparseValue):
        return SparseValue(tensor.indices[:, 1:], tensor.values, tensor.dense_shape[1:])
    if isinstance(tensor, RaggedValue):
        return tensor if spec.rows_per_row > 1 else tensor.values
    return tensor[0]
