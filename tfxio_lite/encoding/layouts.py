"""Expands the Arrow layouts in which rows share their values: views, dictionaries and runs.

Some of pyarrow's kernels, such as `take`, lack these. A slice of one also keeps all that its parent
refers to, so its size and its bytes say little about its own rows.
"""

import pyarrow as pa

from tfxio_lite.encoding.casts import to_plain_array
from tfxio_lite.encoding.columns import is_list, list_fields, make_lists, split_lists_or_maps

_VIEWS = (pa.string_view(), pa.binary_view())
_WRAPPERS = (pa.DictionaryType, pa.RunEndEncodedType, pa.BaseExtensionType)
_LIST_VIEWS = (pa.ListViewType, pa.LargeListViewType)


def expand_batch(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Returns the same rows in simple layouts. Columns that have one already are not copied."""
    if all(map(_is_simple, batch.schema.types)):
        return batch
    return pa.RecordBatch.from_arrays(list(map(_expand, batch.columns)), batch.schema.names)


def expand_views(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Returns the same rows, with simple layouts in just the columns that have views or runs."""
    for index, field in enumerate(batch.schema):
        if _has_views(field.type):
            column = _expand(batch.column(index))
            batch = batch.set_column(index, field.with_type(column.type), column)
    return batch


def expand_column_views(column: pa.Array) -> pa.Array:
    """Returns the same values, in a simple layout if they have views or runs."""
    return _expand(column) if _has_views(column.type) else column


def _has_views(type_: pa.DataType) -> bool:
    if isinstance(type_, pa.DictionaryType):
        return _has_views(type_.value_type)
    if isinstance(type_, pa.BaseExtensionType):
        return _has_views(type_.storage_type)
    if isinstance(type_, (pa.RunEndEncodedType, *_LIST_VIEWS)) or type_ in _VIEWS:
        return True
    return any(_has_views(field.type) for field in list_fields(type_))


def _is_simple(type_: pa.DataType) -> bool:
    if isinstance(type_, pa.FixedShapeTensorType):
        return True
    if isinstance(type_, _WRAPPERS + _LIST_VIEWS) or type_ in _VIEWS:
        return False
    return all(_is_simple(field.type) for field in list_fields(type_))


def _expand(array: pa.Array) -> pa.Array:
    type_ = array.type
    if _is_simple(type_):
        return array
    if isinstance(type_, pa.DictionaryType):
        return _expand(array.dictionary).take(array.indices)
    if isinstance(type_, _WRAPPERS):
        return _expand(to_plain_array(array))
    if isinstance(type_, pa.StructType):
        children = list(map(_expand, array.flatten()))
        return pa.StructArray.from_arrays(children, [f.name for f in type_], mask=array.is_null())
    if isinstance(type_, pa.FixedSizeListType):
        size = type_.list_size
        items = _expand(array.values.slice(array.offset * size, len(array) * size))
        return pa.FixedSizeListArray.from_arrays(items, size, mask=array.is_null())
    if is_list(type_):
        splits, items = split_lists_or_maps(array)
        return make_lists(splits, _expand(items), array)
    return to_plain_array(array)
