"""Runs the tensor plan on a user's own batches, whose columns may have any of Arrow's layouts."""

from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfxio_lite._native import _core
from tfxio_lite.clauses.recipe import Recipe
from tfxio_lite.encoding.columns import (
    Path,
    flatten_lists,
    get_children,
    prune_fields,
    strip_list_types,
    wrap_in_lists,
)
from tfxio_lite.encoding.native import TableExporter
from tfxio_lite.encoding.types import is_text
from tfxio_lite.errors import SchemaError, quote
from tfxio_lite.limits import Limits
from tfxio_lite.tensors.column import TensorColumn, find_columns
from tfxio_lite.tensors.inputs import Inputs, Rows
from tfxio_lite.tensors.plan import TensorPlan
from tfxio_lite.tensors.proto_form import Representation, describe, get_column_paths
from tfxio_lite.tensors.requests import takes_one_value


class BatchConverter:
    """Finds the tensors' columns in a batch by name, and checks their types."""

    def __init__(
        self,
        schema: pa.Schema,
        tensors: Mapping[str, Representation],
        limits: Limits,
        recipe: Recipe | None,
    ) -> None:
        self._columns: list[TensorColumn] = []
        has_one_value: dict[Path, bool] = {}
        for name, representation in tensors.items():
            for leaf in (each for each in describe(representation).list_all() if each.paths):
                for column in find_columns(name, leaf, schema):
                    self._columns.append(column)
                    so_far = has_one_value.get(column.path, True)
                    has_one_value[column.path] = so_far and takes_one_value(leaf)
        used = prune_fields(schema, [column.path for column in self._columns])
        encoded = pa.schema(_encode_fields(used, in_lists=False))
        self.plan = TensorPlan(encoded, tensors, limits)
        self._inputs = Inputs(encoded, has_one_value, recipe)
        self._exporter = TableExporter(encoded, encoded)
        self._checked: pa.Schema | None = None  # the last schema in which every type was right
        self._part_columns: list[str] = []  # for each part of a packet, the column of its values
        for name, spec in self.plan.specs.items():
            values_path = get_column_paths(tensors[name])[0]
            self._part_columns += [values_path[0]] * spec.num_parts

    def convert(self, rows: Rows) -> _core.Packet:
        """Returns the rows' tensors, which may point into a batch's memory."""
        return self._convert_batch(self._inputs.to_batch(rows), borrow=True)

    def _convert_batch(self, batch: pa.RecordBatch, *, borrow: bool) -> _core.Packet:
        checked = self._checked  # read once, as another thread may reset it
        if checked is None or not batch.schema.equals(checked):
            are_right = [_check_column(column, batch) for column in self._columns]
            self._checked = batch.schema if all(are_right) else None
        compact = self._exporter.export(batch).gather_all(borrow=borrow)
        return self.plan.run([compact], len(batch), borrowed=borrow)[0]

    def convert_to_arrays(self, rows: Rows) -> list[NDArray[np.generic]]:
        """Returns the tensors' parts. Only views of read-only memory are read-only."""
        batch = self._inputs.to_batch(rows)
        # A request is small, so a copy costs less than making views of it writable.
        arrays = self._convert_batch(batch, borrow=isinstance(rows, pa.RecordBatch)).to_arrays()
        return [
            array if array.flags.writeable else _make_writable(array, batch.column(name))
            for array, name in zip(arrays, self._part_columns, strict=True)
        ]


def _make_writable(array: NDArray[np.generic], column: pa.Array) -> NDArray[np.generic]:
    """Returns an array with the same values, which is writable unless the user's memory is not.

    The core marks a view as read-only if it points into the user's memory, or into memory that
    several parts share. The first kind is made again from the column's buffer. The other is copied.
    """
    address = array.ctypes.data
    for buffer in column.buffers():
        if buffer and 0 <= address - buffer.address <= buffer.size - array.nbytes:
            return np.ndarray(array.shape, array.dtype, buffer, address - buffer.address)
    return array.copy()


def _encode_fields(fields: Iterable[pa.Field], *, in_lists: bool) -> list[pa.Field]:
    """Returns the fields with large lists and large strings. Numbers keep their types."""
    encoded = []
    for field in fields:
        item, depth = strip_list_types(field.type)
        if pa.types.is_struct(item):
            item = pa.struct(_encode_fields(item, in_lists=in_lists or depth > 0))
        else:
            item = pa.large_binary() if is_text(item) else item
            depth = depth if in_lists else max(depth, 1)
        encoded.append(pa.field(field.name, wrap_in_lists(item, depth), metadata=field.metadata))
    return encoded


def _check_column(column: TensorColumn, batch: pa.RecordBatch) -> bool:
    """Returns whether a column has the right type. Another is an error, unless it has no values."""
    first, *below = column.path
    if batch.schema.get_field_index(first) < 0:
        raise SchemaError(f"the batch has no column {quote(first)}, which a tensor needs")
    depth = strip_list_types(batch[first].type)[1]
    _, values = flatten_lists(batch[first])
    while isinstance(values, pa.StructArray):
        child = get_children(values).get(below.pop(0)) if below else None
        if child is None:
            raise column.refuse("is not in the batch")
        depth += strip_list_types(child.type)[1]
        _, values = flatten_lists(child)
    is_untyped = values.type == pa.null()
    takes_text = column.is_text or column.parsed_at is not None
    is_right = is_untyped or values.type == column.type or (takes_text and is_text(values.type))
    if not is_right and len(values) > values.null_count:
        raise column.refuse(f"holds {values.type} in this batch, not {column.type}")
    if max(depth, 1) != column.depth and not (is_untyped and depth < column.depth):
        raise column.refuse(
            f"has {max(depth, 1)} levels of lists in this batch, not {column.depth}"
        )
    return bool(is_right)
