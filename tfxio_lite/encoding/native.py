"""Takes batches into the C++ core and back, through the Arrow C Data Interface."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfxio_lite._native import _core
from tfxio_lite.encoding.casts import cast_column, make_null_column
from tfxio_lite.encoding.columns import Int64s, get_offsets
from tfxio_lite.encoding.layouts import expand_column_views

_STRINGS = (pa.binary(), pa.string(), pa.large_binary(), pa.large_string())
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def import_batch(batch: _core.Batch, schema: pa.Schema) -> pa.RecordBatch:
    """Moves one of the core's batches into pyarrow."""
    # pyarrow documents this method, despite its name, for the C Data Interface.
    return pa.RecordBatch._import_from_c(batch.address, schema)  # noqa: SLF001


def export_batch(batch: pa.RecordBatch) -> _core.TableChunk:
    """Shows the core a batch whose columns it can all read."""
    return _core.TableChunk(*batch.__arrow_c_array__())


def to_strings(values: pa.Array) -> tuple[NDArray[np.uint8], Int64s]:
    """Returns large_binary or numbers as the core takes them: as bytes, and their offsets."""
    if values.type == pa.large_binary():
        return np.frombuffer(values.buffers()[2] or b"", np.uint8), get_offsets(values)
    numbers = values.fill_null(0).to_numpy()
    return numbers.view(np.uint8), np.arange(len(numbers) + 1, dtype=np.int64) * numbers.itemsize


def from_strings(data: NDArray[Any], offsets: NDArray[Any], type_: pa.DataType) -> pa.Array:
    """Returns the values that `to_strings` took apart, with no copy."""
    buffers = [offsets, data] if type_ == pa.large_binary() else [data]
    return pa.Array.from_buffers(type_, len(offsets) - 1, [None, *map(pa.py_buffer, buffers)])


class _Plan(NamedTuple):
    """What to do with the batches of one schema."""

    source: pa.Schema
    indices: list[int]  # of each wanted column in the batch, or -1
    casts: list[int]  # the wanted columns that the core cannot read as they are
    checks: list[int]  # those that it can read unless `_has_rare_nulls`
    keeps_all: bool  # whether the batch has just the wanted columns, in their order


class TableExporter:
    """Shows the core any batch as one of an encoded schema. Threads may share it.

    Most columns need no Python and no copy, since the core itself wraps single values in lists and
    widens offsets. The others are cast first.
    """

    def __init__(self, layout: pa.Schema, schema: pa.Schema) -> None:
        """`layout` is `schema` with the source types in its metadata."""
        self._layout = layout
        self._schema = schema
        self._plan: _Plan | None = None  # for the last batch's schema

    def export(self, batch: pa.RecordBatch) -> _core.TableChunk:
        """Returns the rows, or raises a DataError with the `row` of a value that does not fit."""
        plan = self._plan
        if plan is None or not batch.schema.equals(plan.source):
            plan = self._plan = self._make_plan(batch.schema)
        casts = [at for at in plan.checks if _has_rare_nulls(batch.column(plan.indices[at]))]
        casts = sorted(casts + plan.casts)
        if not casts:
            return export_batch(batch if plan.keeps_all else batch.select(plan.indices))
        found = batch.columns
        columns = [found[index] if index >= 0 else None for index in plan.indices]
        for at in casts:
            target = self._schema.field(at).type
            if columns[at] is None:
                columns[at] = make_null_column(len(batch), target)
            else:
                column = expand_column_views(columns[at])
                columns[at] = cast_column(column, self._layout.field(at), target)
        return export_batch(pa.RecordBatch.from_arrays(columns, self._schema.names))

    def _make_plan(self, source: pa.Schema) -> _Plan:
        by_name = {name: index for index, name in enumerate(source.names)}
        types = source.types
        indices = [by_name.get(name, -1) for name in self._schema.names]
        plan = _Plan(source, indices, [], [], indices == list(range(len(source))))
        for at, (index, target) in enumerate(zip(plan.indices, self._schema.types, strict=True)):
            if index < 0 or not _is_readable(types[index], target):
                plan.casts.append(at)
            elif _may_have_rare_nulls(types[index]):
                plan.checks.append(at)
        return plan


def _is_readable(source: pa.DataType, target: pa.DataType) -> bool:
    """Returns whether the core sees a column of the type `source` as one of `target`."""
    if isinstance(target, pa.StructType):
        return bool(source == target and all(isinstance(f.type, _LISTS) for f in target))
    if isinstance(target, pa.LargeListType) and not pa.types.is_nested(source):
        is_single = source != pa.null() and not isinstance(target.value_type, _LISTS)
        return is_single and _are_items_readable(source, target.value_type)
    return _are_items_readable(source, target)


def _are_items_readable(source: pa.DataType, target: pa.DataType) -> bool:
    if isinstance(target, pa.LargeListType):
        is_list = type(source) in _LISTS  # a map is not, though its class derives from a list's
        return is_list and _are_items_readable(source.value_type, target.value_type)
    if target != pa.large_binary():
        return bool(source == target)
    if isinstance(source, pa.DictionaryType):
        return source.index_type == pa.int32() and source.value_type in _STRINGS
    return source in _STRINGS


def _may_have_rare_nulls(source: pa.DataType) -> bool:
    if isinstance(source, pa.StructType):
        return True
    while isinstance(source, _LISTS):
        source = source.value_type
    return isinstance(source, pa.DictionaryType)


def _has_rare_nulls(column: pa.Array) -> bool:
    """Returns whether a column has null structs, or nulls in its dictionary."""
    while isinstance(column.type, _LISTS):
        column = column.values
    if isinstance(column, pa.DictionaryArray):
        column = column.dictionary
    return bool(column.null_count)
