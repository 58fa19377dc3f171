"""Takes batches out of the common encoding."""

import contextlib
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from tfxio_lite.encoding.columns import (
    DERIVED,
    VECTOR_SIZE,
    find_leaves,
    get_source_shape,
    get_tensor_type,
    get_validity,
    is_list,
    make_batch,
    make_lists,
    make_structs,
    null_mask,
    split_lists,
    strip_list_types,
)
from tfxio_lite.encoding.types import get_source_type
from tfxio_lite.errors import DataError, quote

_KEPT_KEYS = (VECTOR_SIZE, DERIVED)


def restore_source_types(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Returns a batch with the shapes and types that its columns had in their table."""
    columns, fields = _restore_columns(batch.columns, batch.schema, guess=False)
    return make_batch(columns, pa.schema(fields, batch.schema.metadata), batch.num_rows)


def unwrap(batch: pa.RecordBatch | pa.Table) -> pa.RecordBatch | pa.Table:
    """Turns lists of one value into plain columns, for pandas and SQL.

    A table's columns get their source shapes and types back. Other lists are unwrapped if each
    holds one value or is null, and their bytes become strings if all are UTF-8. That depends on
    the values, so unwrap a whole table rather than its batches.

    Args:
        batch: A RecordBatch or Table in the common encoding.

    Returns:
        The same rows, as a RecordBatch or Table like the one given.

    Raises:
        DataError: If a column does not have the shape that its field's metadata states.
        TypeError: If `batch` is neither a RecordBatch nor a Table.

    Example:
        frame = tfxio_lite.unwrap(io.ToTable()).to_pandas()
    """
    if not isinstance(batch, pa.RecordBatch | pa.Table):
        raise TypeError(f"unwrap takes a RecordBatch or a Table, not a {type(batch).__name__}")
    if not batch.num_columns:
        return batch
    arrays = (c.combine_chunks() if isinstance(c, pa.ChunkedArray) else c for c in batch.columns)
    columns, fields = _restore_columns(arrays, batch.schema, guess=True)
    return type(batch).from_arrays(columns, schema=pa.schema(fields, batch.schema.metadata))


def _restore_columns(
    arrays: Iterable[pa.Array], fields: Iterable[pa.Field], guess: bool
) -> tuple[list[pa.Array], list[pa.Field]]:
    columns, described = [], []
    for array, field in zip(arrays, fields, strict=True):
        column = restore_column(array, field, guess)
        columns.append(column)
        if column is not array:  # its type now says all that the metadata did, but for these
            kept = {key: text for key, text in (field.metadata or {}).items() if key in _KEPT_KEYS}
            field = pa.field(field.name, column.type, metadata=kept or None)
        described.append(field)
    return columns, described


def restore_column(array: pa.Array, field: pa.Field, guess: bool) -> pa.Array:
    """Returns a column in its source shape and type.

    If its field states neither, it stays as it is, or with `guess` is unwrapped by its values.
    """
    shape = get_source_shape(field)
    is_known = shape is not None or any(get_source_type(leaf) for _, leaf in find_leaves([field]))
    if not is_known and (not guess or pa.types.is_map(array.type)):
        return array
    levels = []
    while is_list(array.type):
        splits, items = split_lists(array)
        levels.append((splits, array))
        array = items
    if pa.types.is_struct(array.type):
        children, fields = _restore_columns(array.flatten(), strip_list_types(field.type)[0], guess)
        array = make_structs(pa.struct(fields), len(array), children, array)
    else:
        array = _restore_values(array, get_source_type(field), guess)
    for depth, (splits, lists) in reversed(list(enumerate(levels))):
        is_innermost = depth == len(levels) - 1
        lengths = np.diff(splits)[~null_mask(lists)]
        if shape is not None:
            size = shape[depth] if shape else None  # None for a scalar
            if (lengths != (1 if size is None else size)).any():
                reason = f"does not have the shape {shape} that its field's metadata states"
                raise DataError(f"column {quote(field.name)} {reason}", feature=field.name)
            array = _make_fixed_lists(array, lists, size)
        elif not is_known and is_innermost and not array.null_count and (lengths == 1).all():
            array = _make_fixed_lists(array, lists, None)
        else:
            array = make_lists(splits, array, lists)
        if shape and is_innermost:
            array = _restore_tensors(array, field)
    return array


def take_single_values(lists: pa.Array, name: str, problem: str) -> pa.Array:
    """Returns each list's only value, or null if it has none.

    Raises:
        DataError: With the `row`, if a list has several. `problem` ends its message.
    """
    splits, items = split_lists(lists)
    lengths = np.diff(splits)
    if lengths.max(initial=0) > 1:
        row = int(np.argmax(lengths > 1))
        reason = f"feature {quote(name)} has {lengths[row]} values, {problem}"
        raise DataError(reason, row=row, feature=name)
    if len(items) == len(lists):
        return items
    return items.take(pa.array(splits[:-1], mask=lengths == 0))


def _restore_tensors(lists: pa.FixedSizeListArray, field: pa.Field) -> pa.Array:
    type_ = get_tensor_type(field, lists.type.value_type)
    return lists if type_ is None else pa.ExtensionArray.from_storage(type_, lists)


def _make_fixed_lists(items: pa.Array, lists: pa.Array, size: int | None) -> pa.Array:
    """Returns the items of equally long lists as fixed-size lists, or for None as scalars."""
    if lists.null_count:
        nulls = np.repeat(null_mask(lists), 1 if size is None else size)
        items = items.take(pa.array(np.cumsum(~nulls) - 1, mask=nulls))
    if size is None:
        return items
    type_ = pa.list_(items.type, size)
    return pa.Array.from_buffers(type_, len(lists), [get_validity(lists)], children=[items])


def _restore_values(array: pa.Array, source: pa.DataType | None, guess: bool) -> pa.Array:
    if source is None or (guess and "string" in str(source)):
        if guess and array.type in (pa.large_binary(), pa.binary()):
            for text in filter(None, (source, pa.large_string())):  # `source` may end at 2 GB
                with contextlib.suppress(pa.ArrowInvalid):
                    return array.cast(text)
        return array
    if array.type == source:
        return array
    if pa.types.is_temporal(source):
        return array.cast(pa.int32() if source.bit_width == 32 else pa.int64()).view(source)
    if pa.types.is_decimal(source):  # through text, as a float's shortest digits are the decimal's
        wide = pa.decimal256(source.precision, source.scale)
        return array.cast(pa.large_string()).cast(wide).cast(source)
    if "string" in str(source):  # a source's strings are kept even if they are not UTF-8
        array = array.view(pa.large_string())
    return array.cast(source)
