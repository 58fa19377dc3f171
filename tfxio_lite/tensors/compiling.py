"""Checks one representation against its columns, and compiles it for the core."""

import math
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tfxio_lite._native import _core
from tfxio_lite.limits import Limits
from tfxio_lite.tensors.column import TensorColumn, find_columns, is_vector
from tfxio_lite.tensors.description import Default, Description, Representation, describe
from tfxio_lite.tensors.values import Spec

_MOST_VALUES = 2**40  # in one row of a shape; times a batch's rows, it must fit an int64
_MOST_DIMENSIONS = 31  # with the batch's, as many as NumPy 1 takes
_OFFSET_BYTES = 8  # that each string takes, besides its own
_LONGEST = -1  # as a padded length


class CompiledTensor(NamedTuple):
    """The core's plan for one tensor, and what its errors need to name."""

    spec: Spec
    columns: list[TensorColumn]  # the values, and then any indices or row lengths
    native: _core.TensorPlan
    fill_bytes: int = 0  # of one value of the default or the padding
    source_dtype: np.dtype[Any] | None = None  # of the values that are cast


def compile_tensor(
    name: str, representation: Representation, schema: pa.Schema, limits: Limits
) -> CompiledTensor:
    """Returns how to make a tensor from batches of an encoded schema, or raises a SchemaError."""
    tensor = describe(representation)
    columns = find_columns(name, tensor, schema)
    source_dtype, dtype = _choose_dtypes(tensor, columns[0])
    if tensor.kind == "dense":
        compiled = _compile_dense(tensor, columns, dtype, limits)
    elif tensor.kind == "sparse":
        compiled = _compile_sparse(tensor, columns, dtype)
    elif tensor.kind == "ragged":
        compiled = _compile_ragged(tensor, columns, dtype)
    else:
        compiled = _compile_padded(tensor, columns[0], dtype, limits)
    if tensor.decode is not None:
        compiled.native.decode = _core.Dtype(source_dtype.kind, source_dtype.itemsize)
    if dtype == source_dtype or tensor.kind == "mask":
        return compiled
    compiled.native.hash_buckets = tensor.hash_buckets or 0
    compiled.native.cast = _core.Dtype(dtype.kind, dtype.itemsize)
    return compiled._replace(source_dtype=source_dtype)


def _choose_dtypes(
    tensor: Description, values: TensorColumn
) -> tuple[np.dtype[Any], np.dtype[Any]]:
    """Returns the type of the values once they are decoded, and that of the tensor."""
    if tensor.kind == "mask":
        return values.dtype, np.dtype(bool)
    if tensor.decode is not None:
        values.require_text("decode")
        stored = "uint8" if tensor.decode == "bool" else tensor.decode  # any byte but 0 is true
        return np.dtype(stored), np.dtype(tensor.dtype or tensor.decode)
    if tensor.hash_buckets is not None:
        values.require_text("hash_buckets")
        return values.dtype, np.dtype(tensor.dtype or "int64")
    if tensor.dtype is None:
        return values.dtype, values.dtype
    if values.is_text:
        raise values.refuse(
            f"holds strings, which cannot be cast to {tensor.dtype}. hash_buckets= makes ids of "
            "them, and dense(..., decode=) reads the numbers in raw bytes"
        )
    return values.dtype, np.dtype(tensor.dtype)


def _compile_dense(
    tensor: Description, columns: list[TensorColumn], dtype: np.dtype[Any], limits: Limits
) -> CompiledTensor:
    values = columns[0]
    shape = [size for size in tensor.shape if size is not None and size >= 0]
    if len(shape) < len(tensor.shape):
        raise values.refuse(f"cannot be dense with the shape {list(tensor.shape)}")
    _check_size(values, shape)
    fill = None if tensor.default is None else _encode_fill(tensor, tensor.default, values, dtype)
    fill_bytes = _count_fill_bytes(fill, dtype)
    plans = [column.compile(column.struct_depth) for column in columns]
    most_filled = limits.max_fill_bytes // fill_bytes
    native = _core.TensorPlan(_core.Layout.DENSE, plans, shape, fill, most_filled)
    native.is_vector = is_vector(tensor, columns)
    return CompiledTensor(Spec("dense", dtype, tuple(shape)), columns, native, fill_bytes)


def _compile_padded(
    tensor: Description, values: TensorColumn, dtype: np.dtype[Any], limits: Limits
) -> CompiledTensor:
    """Compiles a padded tensor, or its mask."""
    least = values.depth - values.struct_depth
    lengths = tensor.shape or (None,) * least
    if not least <= len(lengths) <= values.depth:
        levels = "1 level" if least == 1 else f"{least} levels"
        raise values.refuse(
            f"has {levels} of lists, so it needs as many lengths, not {list(lengths)}. Each is a "
            "number, or None for the longest list"
        )
    _check_size(values, [length or 1 for length in lengths])
    stated = 0 if tensor.default is None else tensor.default
    fill = b"" if dtype.hasobject and stated == 0 else _encode_fill(tensor, stated, values, dtype)
    fill_bytes = _count_fill_bytes(fill, dtype)
    native = _core.TensorPlan(
        _core.Layout.MASK if tensor.kind == "mask" else _core.Layout.PADDED,
        [values.compile(values.depth - len(lengths))],
        [length or _LONGEST for length in lengths],
        fill,
        limits.max_fill_bytes // fill_bytes,
    )
    native.keep_last = tensor.keep == "last"
    return CompiledTensor(Spec("dense", dtype, lengths), [values], native, fill_bytes)


def _check_size(values: TensorColumn, shape: list[int]) -> None:
    if len(shape) > _MOST_DIMENSIONS or math.prod(filter(None, shape)) > _MOST_VALUES:
        raise values.refuse(
            f"cannot have the shape {str(shape)[:200]}: a row has at most {_MOST_DIMENSIONS} "
            "dimensions and 2**40 values"
        )


def _encode_fill(
    tensor: Description, value: Default, values: TensorColumn, dtype: np.dtype[Any]
) -> bytes:
    """Returns the bytes of a default, or of padding, as a value of the tensor."""
    if isinstance(value, bytes) and tensor.hash_buckets is not None:
        value = _hash_string(value) % tensor.hash_buckets
    if isinstance(value, bytes):
        if dtype.hasobject:
            return value
    elif not dtype.hasobject and _fits(value, dtype):
        return np.array(value).astype(dtype).tobytes()
    held = f"holds {values.type}" if dtype == values.dtype else f"gives {dtype}"
    argument = "default" if tensor.kind == "dense" else "fill"
    raise values.refuse(f"{held}, which the {argument} {value!r} does not fit")


def _hash_string(string: bytes) -> int:
    buffer = pa.py_buffer(string)
    spans = np.array([[buffer.address, buffer.size]], np.int64)
    return int(_core.fingerprint_strings(spans)[0])


def _fits(value: float, dtype: np.dtype[Any]) -> bool:
    if dtype.kind == "b":
        return True
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return bool(np.isfinite(np.array(value).astype(dtype))) == math.isfinite(value)
    bounds = np.iinfo(dtype.name)
    return bounds.min <= value <= bounds.max and value == int(value)


def _count_fill_bytes(fill: bytes | None, dtype: np.dtype[Any]) -> int:
    return len(fill or b"") + _OFFSET_BYTES if dtype.hasobject else dtype.itemsize


def _compile_sparse(
    tensor: Description, columns: list[TensorColumn], dtype: np.dtype[Any]
) -> CompiledTensor:
    values, *indices = columns
    of_vectors = is_vector(tensor, columns)
    shape = [size for size in tensor.shape if size is not None]
    is_packed = not indices and len(tensor.shape) == 1
    if of_vectors and len(shape) != 1:
        raise values.refuse("is of Spark's vectors, so give their size: sparse(column, shape=[n])")
    if is_packed and shape and shape[0] < 0:
        raise values.refuse(f"has no indices, so it cannot have the shape {shape}")
    if not (is_packed or of_vectors) and len(indices) != len(shape):
        raise values.refuse("needs one index column for each dimension of its dense_shape")
    for column in columns:
        column.require_flat()
    for index in indices:
        index.require_integers()
    layout = _core.Layout.VAR_LEN_SPARSE if is_packed else _core.Layout.SPARSE
    plans = [column.compile(column.struct_depth) for column in columns]
    native = _core.TensorPlan(layout, plans, shape)
    native.already_sorted = tensor.already_sorted
    native.is_vector = of_vectors
    sizes = tuple(None if size is None or size < 0 else size for size in tensor.shape)
    return CompiledTensor(Spec("sparse", dtype, sizes), columns, native)


def _compile_ragged(
    tensor: Description, columns: list[TensorColumn], dtype: np.dtype[Any]
) -> CompiledTensor:
    """Compiles a ragged tensor. Uniform partitions at the end become the shape of its values."""
    values, *lengths = columns
    if any(size is not None and size < 1 for size in tensor.partitions):
        raise values.refuse("needs a uniform_row_length of 1 or more")
    for column in lengths:
        column.require_integers()
        if column.depth != values.depth:
            raise column.refuse("must be nested like the values whose row lengths it holds")
    partitions = [size or 0 for size in tensor.partitions]  # 0 stands for a column of lengths
    inner: list[int] = []
    while partitions and partitions[-1]:
        inner.insert(0, partitions.pop())
    _check_size(values, inner)
    has_int32_splits = tensor.row_splits_dtype == "int32"
    native = _core.TensorPlan(_core.Layout.RAGGED, [column.compile() for column in columns], inner)
    native.partitions = partitions
    native.int32_splits = has_int32_splits
    rank = values.depth + len(partitions)
    splits_dtype = np.int32 if has_int32_splits else np.int64
    spec = Spec("ragged", dtype, (*[None] * rank, *inner), rank, splits_dtype)
    return CompiledTensor(spec, columns, native)
