"""Converts a table's arrays to the common encoding, changing no value without an error."""

import bisect
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfxio_lite.encoding.columns import (
    Int64s,
    find_row,
    get_children,
    get_validity,
    is_list,
    make_lists,
    make_splits,
    make_structs,
    null_mask,
    split_lists_or_maps,
)
from tfxio_lite.encoding.types import get_source_type, is_text, plain
from tfxio_lite.errors import DataError, quote, translate_rows

_DECLARED = {pa.int64(): "INT", pa.float32(): "FLOAT", pa.large_binary(): "BYTES"}


def cast_column(array: pa.Array, field: pa.Field, type_: pa.DataType, parent: str = "") -> pa.Array:
    """Casts a table's array to an encoded type.

    Args:
        array: The column, in any of Arrow's types.
        field: The encoded field, whose metadata gives the unit of times.
        type_: The type of `field`, with or without the metadata of its children.
        parent: What errors put before the field's name, such as "user.".

    Raises:
        DataError: With the `row` in `array` of a value that does not fit.
    """
    return _cast_level(array, field.type, type_, field, parent + field.name)


def _cast_level(
    array: pa.Array, layout: pa.DataType, target: pa.DataType, field: pa.Field, name: str
) -> pa.Array:
    """Casts one level of a column, and those below. `layout` is `target` with its metadata."""
    array = to_plain_array(array)
    if array.type == pa.null():
        return make_null_column(len(array), target)
    if is_list(target):
        splits, items = _split_as_lists(array)
        with translate_rows(lambda item: find_row(item, [splits])):
            items = _cast_level(items, layout.value_type, target.value_type, field, name)
        return make_lists(splits, items, array)
    if is_list(array.type) or pa.types.is_struct(array.type) != pa.types.is_struct(target):
        if array.null_count == len(array):
            return make_null_column(len(array), target)
        reason = f"column {quote(name)} holds {array.type}, not {_describe(target)}"
        raise DataError(reason, row=int(null_mask(array).argmin()), feature=name)
    if pa.types.is_struct(target):
        return _cast_structs(array, layout, target, name)
    return _cast_leaves(array, target, field, name)


def _split_as_lists(array: pa.Array) -> tuple[Int64s, pa.Array]:
    """Returns row splits and items, where a scalar counts as a list of one."""
    if is_list(array.type):
        return split_lists_or_maps(array)
    if array.null_count:
        return make_splits(~null_mask(array)), array.drop_null()
    return _make_unit_splits(len(array)), array


def make_null_column(length: int, type_: pa.DataType) -> pa.Array:
    """Returns a column that a file lacks. The struct of sequences is not null; its fields are."""
    if not pa.types.is_struct(type_):
        return pa.nulls(length, type_)
    return make_structs(type_, length, [pa.nulls(length, child.type) for child in type_])


@lru_cache(maxsize=4)
def _make_unit_splits(length: int) -> Int64s:
    return np.arange(length + 1, dtype=np.int64)


def to_plain_array(array: pa.Array) -> pa.Array:
    """Returns the values behind a dictionary, runs, views or an extension."""
    if isinstance(array.type, pa.FixedShapeTensorType) and array.type.permutation:
        return _transpose_tensors(array)
    if isinstance(array, pa.ExtensionArray):
        return to_plain_array(array.storage)
    if isinstance(array, pa.RunEndEncodedArray):
        return to_plain_array(pc.run_end_decode(array))
    if isinstance(array, pa.DictionaryArray):
        values = to_plain_array(array.dictionary)
        if not pa.types.is_nested(values.type) and is_text(values.type):
            is_string = values.type in (pa.string(), pa.large_string())
            # Repeated, they may pass 2 GB.
            values = values.cast(pa.large_string() if is_string else pa.large_binary())
        return values.take(array.indices)
    if isinstance(array, pa.StringViewArray | pa.BinaryViewArray):
        return array.cast(plain(array.type))
    return array


def _transpose_tensors(tensors: pa.FixedShapeTensorArray) -> pa.Array:
    """Returns the lists behind tensors, with the values in the order of the logical axes."""
    lists = tensors.storage
    size = lists.type.list_size
    order = np.arange(size).reshape(tensors.type.shape).transpose(tensors.type.permutation)
    starts = (lists.offset + np.arange(len(lists))) * size
    values = lists.values.take(np.add.outer(starts, order.ravel()).ravel())
    return pa.Array.from_buffers(lists.type, len(lists), [get_validity(lists)], children=[values])


def _cast_structs(
    array: pa.Array, layout: pa.StructType, target: pa.StructType, name: str
) -> pa.Array:
    found = get_children(array)
    children = [
        cast_column(found[child.name], child, wanted.type, f"{name}.")
        if child.name in found
        else make_null_column(len(array), wanted.type)
        for child, wanted in zip(layout, target, strict=True)
    ]
    return make_structs(target, len(array), children, array)


def _describe(target: pa.DataType) -> str:
    return "a struct" if pa.types.is_struct(target) else _DECLARED.get(target, str(target))


def _cast_leaves(array: pa.Array, target: pa.DataType, field: pa.Field, name: str) -> pa.Array:
    if array.type == target:
        return array
    is_time = pa.types.is_temporal(array.type)
    unit = get_source_type(field) if is_time else None
    try:
        return _cast_values(array, target, unit)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        index = find_first_failure(array, lambda some: _cast_values(some, target, unit))
        misfit = array.slice(index, 1).cast(pa.string())[0] if is_time else array[index]
        raise DataError(
            f"column {quote(name)} holds the {array.type} {misfit.as_py()!r:.60}, "
            f"which does not fit {_describe(target)}",
            row=index,
            feature=name,
        ) from None


def _cast_values(array: pa.Array, target: pa.DataType, unit: pa.DataType | None) -> pa.Array:
    """Casts values that are neither lists nor structs. Times are counted in the type `unit`."""
    source = array.type
    if is_text(source):
        array = array.cast(pa.large_binary())
        if target == pa.large_binary():
            return array
        array = array.cast(pa.large_string())
        if target == pa.int64():
            return parse_integers(array)
    elif pa.types.is_float16(source):
        array = array.cast(pa.float32())
    if target == pa.large_binary():
        return array.cast(pa.large_string()).cast(target)
    if pa.types.is_temporal(source):
        if unit is not None and pa.types.is_temporal(unit):
            array = array.cast(unit)
        array = array.view(pa.int32() if array.type.bit_width == 32 else pa.int64())
    elif pa.types.is_decimal(source) and pa.types.is_floating(target):
        array = array.cast(pa.large_string())  # Arrow's direct cast can miss the nearest float
    if target != pa.float32():
        return array.cast(target)
    # FLOAT rounds, as it does when a tf.Example is written, but it may not overflow.
    wide = array.cast(pa.float64(), safe=False)
    narrow = wide.cast(target)
    infinities = pc.is_inf(narrow).true_count
    if infinities and infinities > pc.is_inf(wide).true_count:
        raise pa.ArrowInvalid("too large for float32")
    return narrow


def parse_integers(text: pa.Array) -> pa.Array:
    """Casts text to int64. Arrow's own cast makes large hexadecimal numbers negative."""
    numbers = text.cast(pa.int64())
    if pc.starts_with(text.filter(pc.less(numbers, 0)), "0").true_count:
        raise pa.ArrowInvalid("too large for int64")
    return numbers


def find_first_failure(array: pa.Array, convert: Callable[[pa.Array], object]) -> int:
    """Returns the index of the first value that `convert` fails on, as Arrow does not say."""

    def fails_up_to(index: int) -> bool:
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            convert(array.slice(0, index + 1))
            return False
        return True

    return bisect.bisect_left(range(len(array) - 1), True, key=fails_up_to)
