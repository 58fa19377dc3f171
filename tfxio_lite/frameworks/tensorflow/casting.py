"""Decodes, hashes and casts a parsed feature's values as the core does, for serving."""

from dataclasses import replace

import numpy as np

from tfxio_lite.frameworks.tensorflow.kernel import tf
from tfxio_lite.frameworks.tensorflow.parsing import Lists, get_sizes, to_splits
from tfxio_lite.tensors.description import Description

# The least numbers that round to infinity.
_OVERFLOWS = {tf.float16: 65520.0, tf.float32: 2.0**128 - 2.0**103}


def convert_values(lists: Lists, tensor: Description) -> Lists:
    """Returns the lists with the values that the tensor holds."""
    if tensor.decode is not None:
        lists = _decode(lists, tf.as_dtype(tensor.decode))
    if tensor.hash_buckets is not None:
        ids = tf.strings.to_hash_bucket_fast(lists.values, tensor.hash_buckets)
        lists = replace(lists, values=ids)
    return lists if tensor.dtype is None else _cast(lists, tf.as_dtype(tensor.dtype))


def make_fill(tensor: Description, dtype: tf.DType) -> tf.Tensor:
    """Returns the tensor's default or padding, as a vector of one."""
    value = tensor.default
    if isinstance(value, bytes) and tensor.hash_buckets is not None:
        return tf.cast(tf.strings.to_hash_bucket_fast([value], tensor.hash_buckets), dtype)
    if dtype == tf.string:
        return tf.constant([value or b""])
    return tf.constant(np.array([value]).astype(dtype.as_numpy_dtype))


def _decode(lists: Lists, dtype: tf.DType) -> Lists:
    """Joins each record's strings, and gives one level of lists of the items that they hold."""
    sizes = tf.cast(tf.strings.length(lists.values), tf.int64)
    offsets = tf.gather(to_splits(sizes), lists.join_levels())
    are_whole = tf.equal(get_sizes(offsets) % dtype.size, 0)
    lists = lists.require(are_whole, f"has bytes that are not whole items of {dtype.name}", depth=0)
    data = tf.io.decode_raw(tf.strings.reduce_join(lists.values), tf.uint8)
    if dtype == tf.bool:
        values = tf.not_equal(data, 0)
    else:  # decode_raw lacks some types
        values = tf.bitcast(data if dtype.size == 1 else tf.reshape(data, [-1, dtype.size]), dtype)
    return Lists(lists.label, values, [offsets // dtype.size])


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
