"""Decodes, converts and casts a parsed feature's values as the core does, for serving."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from tfxio_lite.frameworks.tensorflow.kernel import tf
from tfxio_lite.frameworks.tensorflow.serving.lists import Lists, get_sizes, to_splits
from tfxio_lite.tensors.conversion import Conversion
from tfxio_lite.tensors.ops.op import Code, Instruction
from tfxio_lite.tensors.ops.value_list import ValueList

# The least numbers that round to infinity.
_OVERFLOWS = {tf.float16: 65520.0, tf.float32: 2.0**128 - 2.0**103}

# The lookup tables of one graph, which tensors share as they do vocabularies.
Tables: TypeAlias = dict[ValueList, tf.Tensor]


def convert_values(
    lists: Lists,
    conversion: Conversion,
    tables: Tables,
    instructions: Sequence[Instruction] | None = None,
) -> Lists:
    """Returns the lists with the values that the tensor holds.

    Args:
        instructions: In place of the conversion's own, those that `join_instructions` made.
    """
    values = lists.values
    for instruction in instructions or conversion.instructions:
        values = _execute(instruction, values, tables)
    lists = replace(lists, values=values)
    if conversion.dtype.hasobject:
        return lists
    dtype = tf.as_dtype(conversion.dtype)
    # A request's value is not bound by its column's type, so only that of the values counts.
    is_plain = values.dtype.is_integer or bool(conversion.instructions)
    if is_plain and not conversion.may_refuse and _is_as_wide(values.dtype, conversion):
        return replace(lists, values=tf.cast(values, dtype))
    return _cast(lists, dtype)


def _is_as_wide(dtype: tf.DType, conversion: Conversion) -> bool:
    return bool(dtype.size <= conversion.result.dtype.itemsize)


def describe_work(conversion: Conversion) -> object:
    """Returns what is equal for conversions that `join_instructions` can join."""
    shared = [i.code if i.code == Code.NORMALIZE else i for i in conversion.instructions]
    return conversion.source, shared, conversion.dtype, conversion.may_refuse


def join_instructions(
    conversions: Sequence[Conversion], widths: Sequence[int]
) -> list[Instruction]:
    """Returns instructions for a matrix in which each conversion has so many columns."""
    joined = []
    for alike in zip(*(conversion.instructions for conversion in conversions), strict=True):
        instruction = alike[0]
        if instruction.code == Code.NORMALIZE:
            columns = np.repeat([each.parameters for each in alike], widths, axis=0)
            instruction = instruction._replace(parameters=list(columns.T))
        joined.append(instruction)
    return joined


def _execute(instruction: Instruction, values: tf.Tensor, tables: Tables) -> tf.Tensor:
    """Floats stay float32 for as long as they are exact in it, and their bounds are rounded."""
    code, parameters = instruction.code, instruction.parameters
    if code == Code.TO_FLOAT:
        return tf.cast(values, tf.float64)
    if code == Code.ROUND:
        return tf.cast(values, tf.float32)
    if code == Code.ROUND_IF_FITS:
        rounded = tf.cast(values, tf.float32)
        if values.dtype == tf.float32:
            return rounded
        return tf.where(
            tf.math.is_inf(rounded) | tf.equal(rounded, -1), values, tf.cast(rounded, tf.float64)
        )
    if code == Code.LOG1P:
        return tf.math.log1p(tf.cast(values, tf.float64))
    if code == Code.NORMALIZE:
        mean, divisor = (tf.constant(each, tf.float64) for each in parameters)
        return (tf.cast(values, tf.float64) - mean) / divisor
    if values.dtype not in (tf.string, tf.float32):
        values = tf.cast(values, tf.as_dtype(instruction.input))
    if code == Code.HASH:
        return _hash(values, instruction.buckets)
    if code == Code.LOOK_UP:
        assert instruction.vocabulary is not None
        return _look_up(values, instruction.vocabulary, instruction.buckets, tables)
    with np.errstate(over="ignore"):
        bounds = np.array(parameters, instruction.input).astype(values.dtype.as_numpy_dtype)
    if code == Code.CLIP:
        return tf.minimum(tf.maximum(values, bounds[0]), bounds[1])
    if values.dtype == tf.float32:
        return tf.cast(tf.raw_ops.Bucketize(input=values, boundaries=bounds.tolist()), tf.int64)
    found = tf.searchsorted(bounds, tf.reshape(values, [-1]), side="right", out_type=tf.int64)
    return tf.ensure_shape(tf.reshape(found, tf.shape(values)), values.shape)


def _hash(values: tf.Tensor, buckets: int) -> tf.Tensor:
    texts = values if values.dtype == tf.string else tf.strings.as_string(values)
    return tf.strings.to_hash_bucket_fast(texts, buckets)


def _look_up(
    values: tf.Tensor, vocabulary: ValueList, oov_buckets: int, tables: Tables
) -> tf.Tensor:
    unknown = tf.constant(vocabulary.size if oov_buckets == 1 else -1, tf.int64)
    keys = tf.bitcast(values, tf.int64) if values.dtype == tf.uint64 else values
    if vocabulary.size:
        if vocabulary not in tables:
            tables[vocabulary] = _make_table(vocabulary)
        table = tables[vocabulary]
        ids = tf.raw_ops.LookupTableFindV2(table_handle=table, keys=keys, default_value=unknown)
        ids.set_shape(values.shape)
    else:
        ids = tf.zeros_like(keys, tf.int64) + unknown
    if oov_buckets <= 1:
        return ids
    return tf.where(ids < 0, vocabulary.size + _hash(values, oov_buckets), ids)


def _make_table(vocabulary: ValueList) -> tf.Tensor:
    """Returns a table that the graph's first call fills; a filled one ignores the import.

    Unlike a tf.lookup table, it is part of the graph, so that a SavedModel need not track it.
    """
    keys = vocabulary.to_arrow().to_numpy(zero_copy_only=False)
    keys = tf.constant(keys if vocabulary.type == "bytes" else keys.view(np.int64))
    table = tf.raw_ops.HashTableV2(key_dtype=keys.dtype, value_dtype=tf.int64)
    ids = tf.constant(np.arange(vocabulary.size, dtype=np.int64))
    filling = tf.raw_ops.LookupTableImportV2(table_handle=table, keys=keys, values=ids)
    with tf.control_dependencies([filling]):
        return tf.identity(table)


def decode_bytes(lists: Lists, dtype: tf.DType) -> Lists:
    """Joins the strings of each innermost list, and gives the list of the items that they hold."""
    sizes = tf.cast(tf.strings.length(lists.values), tf.int64)
    offsets = tf.gather(to_splits(sizes), lists.levels[-1])
    are_whole = tf.equal(get_sizes(offsets) % dtype.size, 0)
    reason = f"has bytes that are not whole items of {dtype.name}"
    lists = lists.require(are_whole, reason, depth=-1)
    data = tf.io.decode_raw(tf.strings.reduce_join(lists.values), tf.uint8)
    # decode_raw lacks some types.
    values = tf.bitcast(data if dtype.size == 1 else tf.reshape(data, [-1, dtype.size]), dtype)
    return Lists(lists.label, values, [*lists.levels[:-1], offsets // dtype.size])


def _cast(lists: Lists, dtype: tf.DType) -> Lists:
    if lists.values.dtype == dtype:
        return lists
    values = _widen(lists.values)
    lists = replace(lists, values=values)
    if dtype.is_integer:
        bounds = np.iinfo(dtype.name)
        if values.dtype.is_floating:
            is_whole = tf.equal(values, tf.floor(values))
            fits = is_whole & (values >= float(bounds.min)) & (values < float(bounds.max + 1))
        else:
            own = np.iinfo(values.dtype.name)
            low, high = np.array([max(bounds.min, own.min), min(bounds.max, own.max)], own.dtype)
            fits = (values >= low) & (values <= high)
        lists = lists.require(fits, f"has a value that does not fit {dtype.name}")
    elif dtype in _OVERFLOWS:
        size = tf.abs(tf.cast(values, tf.float64))
        overflows = (size >= tf.constant(_OVERFLOWS[dtype], tf.float64)) & tf.math.is_finite(size)
        lists = lists.require(~overflows, f"has a value that does not fit {dtype.name}")
        if values.dtype.is_floating:
            return replace(lists, values=_narrow(lists.values, dtype))
    return replace(lists, values=tf.cast(lists.values, dtype))


def _narrow(values: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """Rounds float64 once. tf.cast rounds twice on its way to float16, and drops subnormals."""
    size = tf.abs(values)
    rounded = tf.cast(size, tf.float32)
    bits = tf.bitcast(rounded, tf.int32)
    if dtype == tf.float16:  # rounding to an odd last bit first leaves no false tie
        back = tf.cast(rounded, tf.float64)
        bits -= tf.cast(back > size, tf.int32)
        bits = tf.bitwise.bitwise_or(bits, tf.cast(tf.not_equal(back, size), tf.int32))
    else:
        bits = tf.where(size < 2.0**-126, tf.cast(tf.math.rint(size * 2.0**149), tf.int32), bits)
    sign = tf.where(tf.bitcast(values, tf.int64) < 0, -(2**31), 0)
    return tf.cast(tf.bitcast(tf.bitwise.bitwise_or(bits, sign), tf.float32), dtype)


def _widen(values: tf.Tensor) -> tf.Tensor:
    """Returns the same numbers in 64 bits."""
    if values.dtype == tf.float32:  # TensorFlow's arithmetic takes subnormal numbers for 0
        bits = tf.bitcast(values, tf.int32)
        magnitude = tf.bitwise.bitwise_and(bits, 2**31 - 1)
        tiny = tf.cast(magnitude, tf.float64) * 2.0**-149
        return tf.where(
            magnitude < 2**23, tf.where(bits < 0, -tiny, tiny), tf.cast(values, tf.float64)
        )
    if values.dtype == tf.uint64:
        return values
    return tf.cast(values, tf.float64 if values.dtype.is_floating else tf.int64)
