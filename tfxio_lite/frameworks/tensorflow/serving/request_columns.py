"""Where a served tensor's columns come from: parsed records, or the tensors of a graph decoder."""

import abc
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

from tfxio_lite.frameworks.tensorflow.kernel import tf
from tfxio_lite.frameworks.tensorflow.serving.converting import Tables
from tfxio_lite.frameworks.tensorflow.serving.lists import Lists, name_column
from tfxio_lite.tensors.column import TensorColumn
from tfxio_lite.tensors.compiling import CompiledTensor
from tfxio_lite.tensors.proto_form import Representation, get_column_paths


class Rows(NamedTuple):
    """A dense tensor's values before any conversion, as `[batch, values in a row]`.

    Attributes:
        marker: What a missing feature holds, if that is not the tensor's default itself.
    """

    values: tf.Tensor
    marker: tf.Tensor | None


class Requests(abc.ABC):
    """The columns of a batch of requests, in one graph."""

    @cached_property
    def tables(self) -> Tables:
        return {}

    @abc.abstractmethod
    def get_lists(self, tensor: str, column: TensorColumn) -> Lists:
        """Returns a column's values. Those of a tf.Example have one of its three types."""

    def get_rows(self, tensor: CompiledTensor) -> Rows | None:
        """Returns a dense tensor's values, if they were parsed straight into its rows."""
        return None

    def get_sparse(self, tensor: CompiledTensor) -> tf.SparseTensor | None:
        """Returns a sparse tensor before any conversion, if it was parsed as one."""
        return None

    def are_missing(self, column: TensorColumn, rows: tf.Tensor) -> tf.Tensor:
        """Returns a mask that is false for each of `rows` whose feature is present but empty.

        Args:
            column: The feature's column.
            rows: A mask of the records in which the feature has no values.
        """
        return ~rows

    def are_present(self, column: TensorColumn) -> tf.Tensor:
        """Returns a mask of the records that have a feature, which is known to hold no values."""
        return tf.constant(True)


class DecodedRequests(Requests):
    """The columns that `TensorsToRecordBatchConverter` makes of a graph decoder's tensors.

    Args:
        tensors: What the decoder gave, by name.
        representations: How each of those is rebuilt from columns.
    """

    def __init__(
        self, tensors: Mapping[str, Any], representations: Mapping[str, Representation]
    ) -> None:
        self._places = {
            path: (tensors[name], index)
            for name, representation in representations.items()
            for index, path in enumerate(get_column_paths(representation))
        }

    def get_lists(self, tensor: str, column: TensorColumn) -> Lists:
        label = name_column(tensor, column.path[0])
        decoded, index = self._places[column.path]
        if isinstance(decoded, tf.SparseTensor):
            ordered = tf.sparse.reorder(decoded)
            splits = tf.ragged.segment_ids_to_row_splits(
                ordered.indices[:, 0], ordered.dense_shape[0]
            )
            return Lists(label, ordered.indices[:, index] if index else ordered.values, [splits])
        if isinstance(decoded, tf.RaggedTensor):
            values = decoded.flat_values
            levels = [tf.cast(splits, tf.int64) for splits in decoded.nested_row_splits]
        else:
            values = decoded
            levels = [tf.range(tf.shape(values, tf.int64)[0] + 1)]
        levels[-1] *= values.shape[1:].num_elements()
        return Lists(label, tf.reshape(values, [-1]), levels)
