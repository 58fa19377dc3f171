"""Makes a served tensor: picks its layout, and joins the members of a stack or a cross."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfxio_lite.frameworks.tensorflow.kernel import tf
from tfxio_lite.frameworks.tensorflow.serving.converting import (
    Tables,
    convert_values,
    decode_bytes,
    describe_work,
    join_instructions,
)
from tfxio_lite.frameworks.tensorflow.serving.lists import Lists, name_column, to_splits
from tfxio_lite.frameworks.tensorflow.serving.request_columns import Requests, Rows
from tfxio_lite.frameworks.tensorflow.serving.served_images import make_images
from tfxio_lite.frameworks.tensorflow.serving.served_layouts import (
    make_dense,
    make_padded,
    make_ragged,
    make_sparse,
    make_var_len_sparse,
    make_vectors,
)
from tfxio_lite.tensors.compiling import CompiledTensor, count_row_values


def make_tensor(tensor: CompiledTensor, requests: Requests) -> Any:
    """Returns one tensor of a batch of requests."""
    described, spec = tensor.description, tensor.spec
    if described.kind == "stack":
        make_stack = _make_dense_stack if spec.kind == "dense" else _make_ragged_stack
        return make_stack(tensor, requests)
    if tensor.image is not None:
        return make_images(requests.get_lists(tensor.name, tensor.columns[0]), tensor)
    conversion = tensor.get_conversion()
    if rows := requests.get_rows(tensor):
        values = _convert_rows([(tensor, rows)], requests.tables)
        return values if len(spec.shape) == 1 else tf.reshape(values, [-1, *spec.shape])
    if (sparse := requests.get_sparse(tensor)) is not None:
        converted = convert_values(Lists("", sparse.values, []), conversion, requests.tables)
        return sparse.with_values(converted.values)
    if tensor.members:
        lists, others = _make_cross(tensor, requests), []
    else:
        lists, *others = (requests.get_lists(tensor.name, column) for column in tensor.columns)
    if described.kind == "dense" and not tensor.native.is_vector:
        return make_dense(lists, tensor, requests)
    if described.decode is not None:
        lists = decode_bytes(lists, tf.as_dtype(conversion.source))
    if described.kind in ("padded", "mask"):
        return tf.ensure_shape(make_padded(lists, tensor, requests.tables), (None, *spec.shape))
    lists = convert_values(lists, conversion, requests.tables)
    if tensor.native.is_vector:
        return make_vectors(lists, others, tensor)
    if described.kind == "ragged":
        return make_ragged(lists, others, spec, described.partitions)
    if others or not described.shape:
        return make_sparse(lists, others, spec, already_sorted=described.already_sorted)
    return make_var_len_sparse(lists, spec.shape[0])


def _convert_rows(parsed: Sequence[tuple[CompiledTensor, Rows]], tables: Tables) -> tf.Tensor:
    """Joins dense tensors that are converted alike, and converts them all at once."""
    tensors = [tensor for tensor, _ in parsed]
    widths = [count_row_values(tensor.spec) for tensor in tensors]
    raw = _join_columns([rows.values for _, rows in parsed])
    label = name_column(tensors[0].name, ".".join(tensors[0].columns[0].path))
    conversions = [tensor.get_conversion() for tensor in tensors]
    instructions = join_instructions(conversions, widths)
    values = convert_values(Lists(label, raw, []), conversions[0], tables, instructions).values
    if (marker := parsed[0][1].marker) is None:
        return values
    fills = [np.broadcast_to(t.get_fill(), width) for t, width in zip(tensors, widths, strict=True)]
    return tf.where(tf.equal(raw, marker), tf.constant(np.concatenate(fills)), values)


def _join_columns(matrices: Sequence[tf.Tensor]) -> tf.Tensor:
    return matrices[0] if len(matrices) == 1 else tf.concat(matrices, 1)


def _make_dense_stack(stack: CompiledTensor, requests: Requests) -> tf.Tensor:
    def describe(member: tuple[CompiledTensor, Any]) -> object:
        """Members that may refuse a value stay apart, so that the error names the feature."""
        tensor, rows = member
        if rows is None or tensor.get_conversion().may_refuse:
            return id(tensor)
        return describe_work(tensor.get_conversion()), rows.marker is None

    members: list[Any] = [(member, requests.get_rows(member)) for member in stack.members]
    matrices = []
    for _, group in itertools.groupby(members, describe):
        alike = list(group)
        first, rows = alike[0]
        is_parsed = rows is not None
        matrices.append(
            _convert_rows(alike, requests.tables) if is_parsed else _make_matrix(first, requests)
        )
    return _join_columns(matrices)


def _make_matrix(tensor: CompiledTensor, requests: Requests) -> tf.Tensor:
    """Returns a dense tensor with each row flattened."""
    values = make_tensor(tensor, requests)
    if len(tensor.spec.shape) == 1:
        return values
    return tf.reshape(values, [tf.shape(values)[0], count_row_values(tensor.spec)])


def _make_ragged_stack(stack: CompiledTensor, requests: Requests) -> tf.RaggedTensor:
    members = [make_tensor(member, requests) for member in stack.members]
    values = tf.concat([member.values for member in members], 0)
    splits = tf.stack([member.row_splits for member in members])
    sizes = tf.reshape(splits[:, 1:] - splits[:, :-1], [-1])
    joined = tf.cast(to_splits(sizes), stack.spec.splits_dtype)
    return tf.RaggedTensor.from_row_splits(values, joined, validate=False)


def _make_cross(cross: CompiledTensor, requests: Requests) -> Lists:
    inputs = []
    for member in cross.members:
        is_dense = member.spec.kind == "dense"
        tensor = _make_matrix(member, requests) if is_dense else make_tensor(member, requests)
        if isinstance(tensor, tf.RaggedTensor):
            tensor = tensor.with_row_splits_dtype(tf.int64)
        inputs.append(tensor if tensor.dtype == tf.string else tf.cast(tensor, tf.int64))
    ids = tf.ragged.cross_hashed(inputs, cross.description.hash_buckets)
    return Lists(name_column(cross.name, cross.columns[0].path[0]), ids.values, [ids.row_splits])
