"""The inverse of TensorAdapter. It reads tensors by their attributes, and imports no framework."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfxio_lite.encoding.columns import Int64s, make_batch, make_lists, make_splits, wrap_in_lists
from tfxio_lite.errors import DataError, SchemaError, quote
from tfxio_lite.tensors.builders import DTYPES, dense, ragged, sparse
from tfxio_lite.tensors.proto_form import Representation, get_column_paths

_KINDS = {"TensorSpec": "dense", "SparseTensorSpec": "sparse", "RaggedTensorSpec": "ragged"}
_NUMBERS = set(DTYPES) - {"bool"}


class TensorsToRecordBatchConverter:
    """Turns batches of tensors into RecordBatches from which a TensorAdapter rebuilds them.

    Args:
        type_specs: Each tensor's `tf.TensorSpec`, `tf.SparseTensorSpec` or `tf.RaggedTensorSpec`,
            by name. The first dimension is the batch's.
        options: How sparse tensors become columns.

    Raises:
        SchemaError: If a spec's kind, dtype or shape has no Arrow form, or two tensors need
            columns of one name.

    Example:
        converter = TensorsToRecordBatchConverter({"fare": tf.TensorSpec([None], tf.float32)})
        converter.convert({"fare": tf.constant([1.5, 2.0])})
    """

    @dataclass(frozen=True)
    class Options:
        """How sparse tensors become columns.

        Attributes:
            sparse_tensor_value_column_name_template: Names the column of values.
            sparse_tensor_index_column_name_template: Names each column of indices.
            generic_sparse_tensor_names: Tensors of shape `[None, None]` that get index columns
                too. Others of that shape become one list a row, so they may have no gaps.
        """

        sparse_tensor_value_column_name_template: str = "{tensor_name}$values"
        sparse_tensor_index_column_name_template: str = "{tensor_name}$index{index}"
        generic_sparse_tensor_names: Collection[str] = frozenset()

    def __init__(self, type_specs: Mapping[str, Any], options: Options | None = None) -> None:
        options = options or self.Options()
        self._layouts = [_Layout(name, type_specs[name], options) for name in sorted(type_specs)]
        self._schema = pa.schema([field for each in self._layouts for field in each.fields])
        for name in self._schema.names:
            if self._schema.get_field_index(name) < 0:
                raise SchemaError(f"two tensors need a column named {quote(name)}")

    def arrow_schema(self) -> pa.Schema:
        """Returns the schema of every batch that `convert` makes."""
        return self._schema

    def tensor_representations(self) -> dict[str, Representation]:
        """Returns, by name, the representations from which a TensorAdapter rebuilds the tensors."""
        return {
            each.name: Representation.FromString(each.representation.SerializeToString())
            for each in self._layouts
        }

    def convert(self, tensors: Mapping[str, Any]) -> pa.RecordBatch:
        """Converts one batch of tensors.

        Args:
            tensors: Eager tensors or their NumPy forms, one for each of the specs.

        Returns:
            A batch with `arrow_schema()`, which may share the tensors' memory.

        Raises:
            DataError: If a tensor is missing, unexpected or unlike its spec, or if the tensors
                differ in their number of rows.
        """
        names = [each.name for each in self._layouts]
        if set(tensors) != set(names):
            raise DataError(f"expected the tensors {names}, but got {sorted(tensors)}")
        columns: list[pa.Array] = []
        for each in self._layouts:
            columns += each.to_columns(tensors[each.name])
            if len(columns[-1]) != len(columns[0]):
                raise each.make_error(
                    f"has {len(columns[-1])} rows, but {quote(names[0])} has {len(columns[0])}"
                )
        return make_batch(columns, self._schema, 0)


class _Layout:
    """The columns of one tensor."""

    def __init__(
        self, name: str, spec: Any, options: TensorsToRecordBatchConverter.Options
    ) -> None:
        self.name = name
        self._kind = _KINDS.get(type(spec).__name__)
        if self._kind is None:
            raise self._make_spec_error(f"is not dense, sparse or ragged: {spec!r}")
        if not spec.shape.rank:
            raise self._make_spec_error(
                "needs a known rank and a batch dimension; use tf.ensure_shape"
            )
        self._dtype = spec.dtype.name
        if self._dtype != "string" and self._dtype not in _NUMBERS:
            raise self._make_spec_error(
                f"holds {self._dtype}; cast it to integers, floats or strings"
            )
        is_text = self._dtype == "string"
        self._type = pa.large_binary() if is_text else pa.from_numpy_dtype(np.dtype(self._dtype))
        self._shape = spec.shape.as_list()[1:]
        self._depth = spec.ragged_rank if self._kind == "ragged" else 0
        self._inner = self._shape[self._depth :]
        self.representation = self._make_representation(spec, options)
        values, *indices = (path[0] for path in get_column_paths(self.representation))
        self.fields = [pa.field(values, wrap_in_lists(self._type, self._depth or 1))]
        self.fields += [pa.field(index, pa.large_list(pa.int64())) for index in indices]

    def _make_representation(
        self, spec: Any, options: TensorsToRecordBatchConverter.Options
    ) -> Representation:
        name, shape = self.name, self._shape
        if self._kind != "sparse" and None in self._inner:
            raise self._make_spec_error(
                f"has the shape {spec.shape}; use tf.ensure_shape, or make it ragged"
            )
        if self._kind == "dense":
            return dense(name, shape)
        if self._kind == "ragged":
            if not self._depth or 0 in self._inner:
                raise self._make_spec_error(
                    "needs a ragged dimension, and no inner dimension of size 0"
                )
            return ragged(name, self._inner, row_splits_dtype=spec.row_splits_dtype)
        if not shape:
            raise self._make_spec_error("is sparse, so it needs a dimension after the batch's")
        if shape == [None] and name not in options.generic_sparse_tensor_names:
            return sparse(name)
        index = options.sparse_tensor_index_column_name_template
        return sparse(
            options.sparse_tensor_value_column_name_template.format(tensor_name=name),
            [index.format(tensor_name=name, index=axis) for axis in range(len(shape))],
            [-1 if size is None else size for size in shape],
        )

    def _make_spec_error(self, reason: str) -> SchemaError:
        return SchemaError(f"tensor {quote(self.name)} {reason}")

    def make_error(self, reason: str) -> DataError:
        return DataError(f"tensor {quote(self.name)} {reason}", feature=self.name)

    def to_columns(self, tensor: Any) -> list[pa.Array]:
        kind = _get_kind(tensor)
        if kind != self._kind:
            raise self.make_error(f"is {kind}, but its spec is {self._kind}")
        if kind == "sparse":
            return self._sparse_to_columns(tensor)
        values = np.asarray(tensor.flat_values if self._depth else tensor)
        if not values.ndim or list(values.shape[1:]) != self._inner:
            raise self.make_error(
                f"has values of shape {list(values.shape)}, not {[None, *self._inner]}"
            )
        size = math.prod(self._inner)
        column = self._to_arrow(values)
        if kind == "dense":
            return [make_lists(np.arange(len(values) + 1, dtype=np.int64) * size, column)]
        levels = [np.asarray(splits, np.int64) for splits in tensor.nested_row_splits]
        if len(levels) != self._depth:
            raise self.make_error(f"has the ragged rank {len(levels)}, not {self._depth}")
        levels[-1] = levels[-1] * size
        for splits in reversed(levels):
            if not len(splits) or splits[0] or splits[-1] != len(column) or _decreases(splits):
                raise self.make_error("has row splits that do not partition its values")
            column = make_lists(np.ascontiguousarray(splits), column)
        return [column]

    def _sparse_to_columns(self, tensor: Any) -> list[pa.Array]:
        indices, values = np.asarray(tensor.indices, np.int64), np.asarray(tensor.values)
        shape = np.asarray(tensor.dense_shape, np.int64)
        if len(shape) != len(self._shape) + 1 or any(
            wanted not in (None, size) for wanted, size in zip(self._shape, shape[1:], strict=True)
        ):
            raise self.make_error(f"has the shape {shape.tolist()}, not {[None, *self._shape]}")
        if values.ndim != 1 or indices.shape != (len(values), len(shape)):
            raise self.make_error("does not have one index for each value")
        bounded = shape >= 0  # an adapter gives -1 for a size that it does not know
        if not bounded[0] or (indices < 0).any() or ((indices >= shape) & bounded).any():
            raise self.make_error(f"has an index outside its shape {shape.tolist()}")
        splits = make_splits(np.bincount(indices[:, 0], minlength=shape[0]))
        if _decreases(indices[:, 0]) or not _is_left_packed(indices, splits):
            order = np.lexsort(indices.T[::-1])
            indices, values = indices[order], values[order]
        columns = [self._to_arrow(values)]
        if len(self.fields) > 1:
            columns += [pa.array(np.ascontiguousarray(axis)) for axis in indices.T[1:]]
        elif not _is_left_packed(indices, splits):
            raise self.make_error(
                "has gaps or repeats within a row, which a list cannot hold. Give it a static "
                "width, or name it in Options.generic_sparse_tensor_names"
            )
        return [make_lists(splits, column) for column in columns]

    def _to_arrow(self, values: NDArray[Any]) -> pa.Array:
        found = "string" if values.dtype.kind in "OSU" else values.dtype.name
        if found != self._dtype:
            raise self.make_error(f"holds {found}, not {self._dtype}")
        # Arrow would cut NumPy's fixed-width strings at their first zero byte.
        flat = values.ravel().astype(object if found == "string" else found, copy=False)
        try:
            array = pa.array(flat, self._type)
        except (pa.ArrowTypeError, pa.ArrowInvalid) as error:
            raise self.make_error(f"holds something other than strings: {error}") from error
        if array.null_count:
            raise self.make_error("holds None")
        return array


def _get_kind(tensor: object) -> str:
    if hasattr(tensor, "dense_shape"):
        return "sparse"
    return "ragged" if hasattr(tensor, "row_splits") else "dense"


def _decreases(numbers: Int64s) -> bool:
    return bool((np.diff(numbers) < 0).any())


def _is_left_packed(indices: Int64s, splits: Int64s) -> bool:
    """Whether each row's values are at 0, 1, 2, ... of the second dimension."""
    return np.array_equal(indices[:, 1], np.arange(len(indices)) - splits[indices[:, 0]])
