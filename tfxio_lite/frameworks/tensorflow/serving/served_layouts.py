"""Lays a parsed feature's values out as a tensor, for serving.

Each function matches its layout in _native/tensors/layouts.h, and refuses the same rows.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tfxio_lite.frameworks.tensorflow.kernel import tf
from tfxio_lite.frameworks.tensorflow.serving.converting import (
    Tables,
    convert_values,
    decode_bytes,
)
from tfxio_lite.frameworks.tensorflow.serving.lists import Lists, get_sizes, to_splits
from tfxio_lite.frameworks.tensorflow.serving.request_columns import Requests
from tfxio_lite.tensors.compiling import CompiledTensor
from tfxio_lite.tensors.description import Description
from tfxio_lite.tensors.values import Spec


def _gather_or_fill(
    values: tf.Tensor, places: tf.Tensor, mask: tf.Tensor, fill: np.ndarray[Any, Any]
) -> tf.Tensor:
    """Returns the values at the places where the mask is true, and the fill elsewhere.

    Args:
        fill: One value, or one for each index of the last dimension.
    """
    choices = tf.concat([tf.constant(fill, values.dtype), values], 0)
    fill_places = tf.range(len(fill), dtype=tf.int64)
    return tf.gather(choices, tf.where(mask, places + len(fill), fill_places))


def make_dense(parsed: Lists, tensor: CompiledTensor, requests: Requests) -> tf.Tensor:
    shape = [size or 0 for size in tensor.spec.shape]
    size = math.prod(shape)
    conversion, column = tensor.get_conversion(), tensor.columns[0]
    has_default = tensor.fill is not None
    are_empty = tf.equal(get_sizes(parsed.join_levels()), 0)
    if tensor.description.decode is not None:
        parsed = replace(parsed, levels=[parsed.join_levels()])
        parsed = decode_bytes(parsed, tf.as_dtype(conversion.source))
    lists = convert_values(parsed, conversion, requests.tables)
    if len(lists.levels) == len(shape) > 1:
        for depth in range(1, len(shape)):
            are_even = tf.equal(get_sizes(lists.levels[depth]), shape[depth])
            lists = lists.require(are_even, f"has an inner list unlike the shape {shape}", depth)
    rows = lists.join_levels()
    fits = tf.equal(get_sizes(rows), size)
    if has_default and size:
        fits |= are_empty if tensor.members else are_empty & requests.are_missing(column, are_empty)
    elif not has_default and not size:
        fits &= ~are_empty if tensor.members else requests.are_present(column)
    reason = f"does not have the {size} values of the dense shape {shape}"
    values = lists.require(fits, reason if has_default else f"is missing, or {reason}", 0).values
    if has_default and size:
        places = rows[:-1, None] + tf.range(size, dtype=tf.int64)
        values = _gather_or_fill(values, places, ~are_empty[:, None], tensor.get_fill())
    return tf.reshape(values, [tf.size(fits), *shape])


def make_padded(lists: Lists, tensor: CompiledTensor, tables: Tables) -> tf.Tensor:
    """Makes a padded tensor, or its mask. Values that are cut off need not fit the dtype."""
    described, lengths = tensor.description, tensor.spec.shape
    conversion = tensor.get_conversion()
    lists = _add_partitions(lists, [], lengths[len(lists.levels) :])
    placing = described.keep, described.side, described.max_length
    is_plain = len(lengths) == 1 and placing == ("first", "right", None)  # as `to_tensor` pads
    if described.kind == "padded" and is_plain and not conversion.may_refuse:
        values = convert_values(lists, conversion, tables).values
        ragged = tf.RaggedTensor.from_nested_row_splits(values, lists.levels, validate=False)
        return ragged.to_tensor(tensor.get_fill()[0], shape=[None, *lengths])
    places, mask = _find_padded_places(lists, lengths, described)
    if described.kind == "mask":
        return mask
    if not conversion.may_refuse:
        values = convert_values(lists, conversion, tables).values
        return _gather_or_fill(values, places, mask, tensor.get_fill())
    counts = tf.cast(mask, tf.int64)
    rows = to_splits(tf.reduce_sum(counts, axis=list(range(1, len(lengths) + 1))))
    kept = Lists(lists.label, tf.gather(lists.values, tf.gather_nd(places, tf.where(mask))), [rows])
    places = tf.reshape(tf.cumsum(tf.reshape(counts, [-1]), exclusive=True), tf.shape(mask))
    values = convert_values(kept, conversion, tables).values
    return _gather_or_fill(values, places, mask, tensor.get_fill())


def _find_padded_places(
    lists: Lists, lengths: Sequence[int | None], tensor: Description
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns each cell's index among the values, and the mask of the cells that have one."""
    places = tf.range(tf.size(lists.levels[0], tf.int64) - 1)
    mask = tf.ones_like(places, tf.bool)
    for splits, length in zip(lists.levels, lengths, strict=True):
        starts = tf.gather(splits, places)
        stops = tf.gather(splits, places + tf.cast(mask, tf.int64))
        width = length
        if width is None:
            width = tf.clip_by_value(tf.reduce_max(stops - starts), 0, tensor.max_length or 2**62)
        if tensor.keep == "last":
            starts = tf.maximum(starts, stops - width)
        else:
            stops = tf.minimum(stops, starts + width)
        firsts = stops - width if tensor.side == "left" else starts
        places = firsts[..., None] + tf.range(width, dtype=tf.int64)
        mask = places >= starts[..., None] if tensor.side == "left" else places < stops[..., None]
        places *= tf.cast(mask, tf.int64)
    return places, mask


def make_var_len_sparse(lists: Lists, width: int | None) -> tf.SparseTensor:
    (splits,) = lists.levels
    sizes = get_sizes(splits)
    if width is None:
        size = tf.maximum(tf.reduce_max(sizes), 0)
    else:
        size = tf.constant(width, tf.int64)
        lists = lists.require(sizes <= size, f"has more than {width} values", depth=0)
    rows = tf.ragged.row_splits_to_segment_ids(splits)
    places = tf.range(splits[-1]) - tf.gather(splits, rows)
    shape = tf.stack([tf.size(sizes, tf.int64), size])
    return tf.SparseTensor(tf.stack([rows, places], 1), lists.values, shape)


def make_sparse(
    lists: Lists, indices: Sequence[Lists], spec: Spec, *, already_sorted: bool
) -> tf.SparseTensor:
    (splits,) = lists.levels
    axes = [tf.ragged.row_splits_to_segment_ids(splits)]
    for index, size in zip(indices, spec.shape, strict=True):
        are_matched = tf.equal(get_sizes(index.levels[0]), get_sizes(splits))
        index = index.require(are_matched, "does not have an index for each value", depth=0)
        index = replace(index, values=tf.cast(index.values, tf.int64))
        fits = index.values >= 0 if size is None else (index.values >= 0) & (index.values < size)
        reason = f"has an index out of range for a dimension of size {size or 'unknown'}"
        axes.append(index.require(fits, reason).values)
    values, coordinates = lists.values, tf.stack(axes, 1)
    if not already_sorted:
        order = tf.range(tf.size(values))
        for axis in reversed(axes):  # top_k keeps equal keys in order, and SparseReorder does not
            order = tf.gather(order, tf.math.top_k(-tf.gather(axis, order), tf.size(order)).indices)
        values, coordinates = tf.gather(values, order), tf.gather(coordinates, order)
    sizes = [-1 if size is None else size for size in spec.shape]
    shape = tf.concat([[tf.size(splits, tf.int64) - 1], tf.constant(sizes, tf.int64)], 0)
    tensor = tf.SparseTensor(coordinates, values, shape)
    tensor.set_shape((None, *spec.shape))
    return tensor


def make_vectors(
    lists: Lists, fields: Sequence[Lists], tensor: CompiledTensor
) -> tf.Tensor | tf.SparseTensor:
    """Makes a dense or a sparse tensor of Spark's vectors, each of which is dense or sparse."""
    spec = tensor.spec
    size = None if None in spec.shape else math.prod(size or 0 for size in spec.shape)
    indices, are_null = _find_vector_indices(lists, fields, size)
    if spec.kind == "sparse":
        return make_sparse(lists, [indices], spec, already_sorted=tensor.description.already_sorted)
    if tensor.fill is None:
        indices = indices.require(~are_null, "is missing", depth=0)
    cells = tf.ragged.row_splits_to_segment_ids(lists.levels[0]) * size + indices.values
    count = tf.size(are_null, tf.int64)
    # Of two values with one index, the last stays. Place 0 is the zero of the other cells.
    places = tf.math.unsorted_segment_max(tf.range(tf.size(cells, tf.int64)), cells, count * size)
    places = tf.reshape(tf.maximum(places + 1, 0), [count, size])
    values = tf.concat([tensor.get_conversion().convert_defaults([0]), lists.values], 0)
    if tensor.fill is None:
        values = tf.gather(values, places)
    else:
        values = _gather_or_fill(values, places, ~are_null[:, None], tensor.get_fill())
    return tf.reshape(values, [tf.size(are_null), *spec.shape])


def _find_vector_indices(
    lists: Lists, fields: Sequence[Lists], size: int | None
) -> tuple[Lists, tf.Tensor]:
    """Returns each value's index in its vector, and the mask of the records without a vector."""
    stated, sizes, types = fields
    (splits,) = lists.levels
    counts = get_sizes(splits)
    are_null = tf.equal(get_sizes(types.levels[0]) + counts, 0)
    kinds = _get_only_integers(types)
    are_dense = tf.equal(kinds, 1)
    lengths = tf.where(are_dense, counts, _get_only_integers(sizes))
    fits = are_dense | (tf.equal(kinds, 0) & tf.equal(get_sizes(stated.levels[0]), counts))
    fits &= lengths >= 0 if size is None else tf.equal(lengths, size)
    (splits,) = lists.require(fits | are_null, "is not one vector of the shape", depth=0).levels
    rows = tf.ragged.row_splits_to_segment_ids(splits)
    own = tf.range(splits[-1]) - tf.gather(splits, rows)
    are_stated = ~tf.gather(are_dense, rows)
    places = (tf.gather(stated.levels[0], rows) + own + 1) * tf.cast(are_stated, tf.int64)
    found = tf.gather(tf.pad(tf.cast(stated.values, tf.int64), [[1, 0]]), places)
    indices = Lists(stated.label, tf.where(are_stated, found, own), [splits])
    fits = (indices.values >= 0) & (indices.values < tf.gather(lengths, rows))
    return indices.require(fits, "has an index out of range"), are_null


def _get_only_integers(lists: Lists) -> tf.Tensor:
    """Returns each record's one value, or -1 if it has none or several."""
    (splits,) = lists.levels
    places = splits[1:] * tf.cast(tf.equal(get_sizes(splits), 1), tf.int64)
    return tf.gather(tf.pad(tf.cast(lists.values, tf.int64), [[1, 0]], constant_values=-1), places)


def make_ragged(
    lists: Lists, lengths: Sequence[Lists], spec: Spec, partitions: Sequence[int | None]
) -> tf.RaggedTensor:
    inner_shape = [size or 0 for size in spec.shape[spec.ragged_rank :]]
    if inner_shape:
        lists = _group_items(lists, math.prod(inner_shape))
    lists = _add_partitions(lists, lengths, partitions[: len(partitions) - len(inner_shape)])
    values = tf.reshape(lists.values, [-1, *inner_shape]) if inner_shape else lists.values
    levels = [tf.cast(splits, spec.splits_dtype) for splits in lists.levels]
    return tf.RaggedTensor.from_nested_row_splits(values, levels, validate=False)


def _add_partitions(
    lists: Lists, lengths: Sequence[Lists], partitions: Sequence[int | None]
) -> Lists:
    """Partitions divide the innermost lists, from the inside out. None is a column of lengths."""
    unused = list(lengths)
    inner_levels: list[tf.Tensor] = []
    for size in reversed(partitions):
        if size:
            lists = _group_items(lists, size)
            splits = tf.range(lists.levels[-1][-1] + 1) * size
        else:
            lists, splits = _split_by_lengths(lists, unused.pop())
        inner_levels.insert(0, splits)
    return replace(lists, levels=[*lists.levels, *inner_levels])


def _group_items(lists: Lists, size: int) -> Lists:
    """Makes the last level count groups of `size` items, where it counted items."""
    fits = tf.equal(get_sizes(lists.levels[-1]) % size, 0)
    lists = lists.require(fits, f"has items that do not make rows of {size}", depth=-1)
    return replace(lists, levels=[*lists.levels[:-1], lists.levels[-1] // size])


def _split_by_lengths(lists: Lists, lengths: Lists) -> tuple[Lists, tf.Tensor]:
    """Makes the last level count rows where it counted items, and gives those rows' splits."""
    *outer, items = lists.levels
    for splits, others in zip(outer, lengths.levels[:-1], strict=True):
        are_matched = tf.equal(get_sizes(splits), get_sizes(others))
        lengths = lengths.require(are_matched, "has another number of steps", depth=0)
    lengths = replace(lengths, values=tf.cast(lengths.values, tf.int64))
    fits = (lengths.values >= 0) & (lengths.values <= items[-1])
    lengths = lengths.require(fits, "has an impossible row length")
    splits = to_splits(lengths.values)
    fits = tf.equal(tf.gather(splits, lengths.levels[-1])[1:], items[1:])
    lengths = lengths.require(fits, "has row lengths that do not sum to the items", depth=-1)
    return replace(lists, levels=[*outer, lengths.levels[-1]]), splits
