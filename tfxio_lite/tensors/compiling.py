"""Checks one representation against its columns, and compiles it for the core."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tfxio_lite._native import _core
from tfxio_lite.errors import SchemaError, quote
from tfxio_lite.limits import Limits
from tfxio_lite.tensors.column import CrossedColumn, TensorColumn, find_columns, is_vector
from tfxio_lite.tensors.conversion import Conversion
from tfxio_lite.tensors.description import Description
from tfxio_lite.tensors.images.stage import ImageStage
from tfxio_lite.tensors.values import Spec

CROSS_ID_BYTES = 8

_MOST_VALUES = 2**40  # in one row of a shape; times a batch's rows, it must fit an int64
_MOST_DIMENSIONS = 31  # with the batch's, as many as NumPy 1 takes
_OFFSET_BYTES = 8  # that each string takes, besides its own
_LONGEST = -1  # as a padded length


class _Layout(NamedTuple):
    spec: Spec
    native: _core.TensorPlan
    fill: np.ndarray[Any, Any] | None = None


class CompiledTensor(NamedTuple):
    """The core's plan for one tensor, and what its errors and its TensorFlow form need.

    Attributes:
        columns: The values, and then any indices or row lengths. A stack has none.
        conversion: What happens to the values. A stack has none.
        fill: The default or the padding, as one or more values of the tensor.
        members: Those of a stack or a cross.
        image: What decodes the bytes that `native` gives, if this is an image.
    """

    name: str
    description: Description
    spec: Spec
    native: _core.TensorPlan
    columns: Sequence[TensorColumn] = ()
    conversion: Conversion | None = None
    fill: np.ndarray[Any, Any] | None = None
    members: Sequence["CompiledTensor"] = ()
    image: ImageStage | None = None

    @property
    def fill_bytes(self) -> int:
        """The size of one value of the default or the padding."""
        return _count_fill_bytes(self.fill, self.spec.dtype)

    @property
    def num_native_parts(self) -> int:
        """How many arrays of a packet are this tensor's, before any image is decoded."""
        if self.image is not None:
            return 1 + self.columns[0].depth
        are_strings_apart = self.description.kind == "values" and self.spec.dtype.hasobject
        return 2 if are_strings_apart else self.spec.num_parts

    def get_conversion(self) -> Conversion:
        assert self.conversion is not None
        return self.conversion

    def get_fill(self) -> np.ndarray[Any, Any]:
        assert self.fill is not None
        return self.fill

    def list_leaves(self) -> list["CompiledTensor"]:
        """Returns the tensors that read columns: this one, or else those below it."""
        return [leaf for member in self.members for leaf in member.list_leaves()] or [self]

    def list_columns(self) -> list[TensorColumn]:
        return [column for leaf in self.list_leaves() for column in leaf.columns]

    def count_ids(self) -> int | list[int | None] | None:
        """Returns the number that all ids are below, or None if the values are not ids.

        A dense stack gives that for each of its columns, and a ragged one for each member.
        """
        if self.conversion is None:  # an image has no members
            counts: list[Any] = []
            for member in self.members:
                width = count_row_values(member.spec) if self.spec.kind == "dense" else 1
                counts += [member.count_ids()] * width
            return None if set(counts) <= {None} else counts
        num_ids = self.conversion.result.num_ids
        if num_ids is None or self.fill is None or not np.isfinite(self.fill).all():
            return num_ids
        return max(num_ids, int(self.fill.max()) + 1)


def count_row_values(spec: Spec) -> int:
    """Returns the number of values in a row of a dense tensor with a fixed shape."""
    return math.prod(size or 0 for size in spec.shape)


def compile_tensor(
    name: str, tensor: Description, schema: pa.Schema, limits: Limits
) -> CompiledTensor:
    """Returns how to make a tensor from batches of an encoded schema, or raises a SchemaError.

    A tensor with an open op can be compiled to check it, but must not be run.
    """
    if tensor.kind == "refused":
        raise SchemaError(f"tensor {quote(name)} cannot be made: {tensor.reason}")
    members = [compile_tensor(name, member, schema, limits) for member in tensor.members]
    if tensor.kind == "stack":
        return _compile_stack(name, tensor, members)
    columns = [CrossedColumn(name, tensor)] if members else find_columns(name, tensor, schema)
    if tensor.kind in ("image", "pixel_counts"):
        image = ImageStage(tensor, columns[0], limits)
        encoded = _core.TensorPlan(_core.Layout.RAGGED, [columns[0].compile()], [])
        return CompiledTensor(name, tensor, image.spec, encoded, columns, image=image)
    conversion = Conversion(tensor, columns[0])
    spec, native, fill = _compile_layout(tensor, columns, conversion, limits)
    if tensor.decode is not None:
        native.decode = _core.Dtype(conversion.source.kind, conversion.source.itemsize)
    if tensor.kind != "mask":
        conversion.configure(native)
    if members:
        _add_crossed(native, tensor, members, limits)
    return CompiledTensor(name, tensor, spec, native, columns, conversion, fill, members)


def _compile_layout(
    tensor: Description, columns: Sequence[TensorColumn], conversion: Conversion, limits: Limits
) -> _Layout:
    if tensor.kind == "dense":
        return _compile_dense(tensor, columns, conversion, limits)
    if tensor.kind == "sparse":
        return _compile_sparse(tensor, columns, conversion.dtype)
    if tensor.kind == "ragged":
        return _compile_ragged(tensor, columns, conversion.dtype)
    if tensor.kind == "values":
        native = _core.TensorPlan(_core.Layout.VALUES, [columns[0].compile()], [])
        return _Layout(Spec("dense", conversion.dtype, ()), native)
    return _compile_padded(tensor, columns[0], conversion, limits)


def _add_crossed(
    native: _core.TensorPlan, tensor: Description, members: list[CompiledTensor], limits: Limits
) -> None:
    for member in members:
        values = member.columns[0]
        if member.spec.dtype.kind == "f":
            raise values.refuse(
                f"gives {member.spec.dtype}, but a cross needs strings or integers. Cross its "
                "buckets: dense(column, ops=[ops.bucketize(...)])"
            )
        if member.spec.ragged_rank > 1 or member.native.is_vector:
            raise values.refuse("holds nested lists, but a cross takes one list for each row")
    native.members = [member.native for member in members]
    native.cross_buckets = tensor.hash_buckets or 1
    native.max_crossed = limits.max_fill_bytes // CROSS_ID_BYTES


def _compile_stack(name: str, tensor: Description, members: list[CompiledTensor]) -> CompiledTensor:
    first = members[0]
    for member in members:
        values = member.columns[0]
        if member.spec.dtype != first.spec.dtype:
            raise SchemaError(
                f"tensor {quote(name)}: a stack has one dtype, but {_describe_member(first)} and "
                f"{_describe_member(member)}. Pass dtype= to the stack, or make two stacks"
            )
        if member.spec.ragged_rank > 1:
            raise values.refuse("holds nested lists, but a stack takes one list for each row")
        if None in member.spec.shape[member.spec.ragged_rank :]:
            raise values.refuse("needs a length for each level of its lists, to be in a stack")
    if first.spec.kind == "dense":
        width = sum(count_row_values(member.spec) for member in members)
        spec = Spec("dense", first.spec.dtype, (width,))
    else:
        splits_dtype = np.int32 if tensor.row_splits_dtype == "int32" else np.int64
        spec = Spec("ragged", first.spec.dtype, (None,), 1, splits_dtype, len(members))
    native = _core.TensorPlan(_core.Layout.STACK, [], [])
    native.members = [member.native for member in members]
    native.int32_splits = spec.splits_dtype == np.int32
    return CompiledTensor(name, tensor, spec, native, members=members)


def _describe_member(member: CompiledTensor) -> str:
    dtype = "strings" if member.spec.dtype.hasobject else member.spec.dtype
    return f"{quote('.'.join(member.columns[0].path))} gives {dtype}"


def _compile_dense(
    tensor: Description, columns: Sequence[TensorColumn], conversion: Conversion, limits: Limits
) -> _Layout:
    values = columns[0]
    shape = [size for size in tensor.shape if size is not None and size >= 0]
    if len(shape) < len(tensor.shape):
        raise values.refuse(f"cannot be dense with the shape {list(tensor.shape)}")
    _check_size(values, shape)
    of_vectors = is_vector(tensor, columns)
    defaults = tensor.default
    if isinstance(defaults, tuple) and (of_vectors or len(defaults) != math.prod(shape)):
        raise values.refuse(f"needs one value as its default, not {len(defaults)}")
    fill = None
    if defaults is not None:
        fill = conversion.convert_defaults(defaults if isinstance(defaults, tuple) else [defaults])
    plans = [column.compile(column.struct_depth) for column in columns]
    most_filled = limits.max_fill_bytes // _count_fill_bytes(fill, conversion.dtype)
    native = _core.TensorPlan(_core.Layout.DENSE, plans, shape, _to_bytes(fill), most_filled)
    native.is_vector = of_vectors
    if of_vectors:
        native.set_zero(conversion.convert_defaults([0]).tobytes())
    return _Layout(Spec("dense", conversion.dtype, tuple(shape)), native, fill)


def _compile_padded(
    tensor: Description, values: TensorColumn, conversion: Conversion, limits: Limits
) -> _Layout:
    """Compiles a padded tensor, or its mask."""
    least = values.depth - values.struct_depth
    lengths = tensor.shape or (None,) * least
    inner = lengths[values.depth :]
    if len(lengths) < least or None in inner:
        levels = "1 level" if least == 1 else f"{least} levels"
        raise values.refuse(
            f"has {levels} of lists, so it needs as many lengths, not {list(lengths)}. Each is a "
            "number, or None for the longest list. Further numbers are the shape of an item"
        )
    _check_size(values, [length or 1 for length in lengths])
    assert not isinstance(tensor.default, tuple)
    fill = conversion.convert_fill(0 if tensor.default is None else tensor.default)
    native = _core.TensorPlan(
        _core.Layout.MASK if tensor.kind == "mask" else _core.Layout.PADDED,
        [values.compile(max(values.depth - len(lengths), 0))],
        [length or _LONGEST for length in lengths],
        _to_bytes(fill),
        limits.max_fill_bytes // _count_fill_bytes(fill, conversion.dtype),
    )
    native.partitions = [size or 0 for size in inner]
    native.keep_last = tensor.keep == "last"
    native.pad_left = tensor.side == "left"
    if tensor.max_length is not None:
        native.max_length = tensor.max_length
    return _Layout(Spec("dense", conversion.dtype, lengths), native, fill)


def _check_size(values: TensorColumn, shape: list[int]) -> None:
    if len(shape) > _MOST_DIMENSIONS or math.prod(filter(None, shape)) > _MOST_VALUES:
        raise values.refuse(
            f"cannot have the shape {str(shape)[:200]}: a row has at most {_MOST_DIMENSIONS} "
            "dimensions and 2**40 values"
        )


def _to_bytes(fill: np.ndarray[Any, Any] | None) -> list[bytes]:
    if fill is None:
        return []
    return list(fill) if fill.dtype.hasobject else [value.tobytes() for value in fill]


def _count_fill_bytes(fill: np.ndarray[Any, Any] | None, dtype: np.dtype[Any]) -> int:
    if dtype.hasobject:
        return max(map(len, _to_bytes(fill)), default=0) + _OFFSET_BYTES
    return dtype.itemsize


def _compile_sparse(
    tensor: Description, columns: Sequence[TensorColumn], dtype: np.dtype[Any]
) -> _Layout:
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
    return _Layout(Spec("sparse", dtype, sizes), native)


def _compile_ragged(
    tensor: Description, columns: Sequence[TensorColumn], dtype: np.dtype[Any]
) -> _Layout:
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
    plans = [column.compile(tensor.num_joined) for column in columns]
    native = _core.TensorPlan(_core.Layout.RAGGED, plans, inner)
    native.partitions = partitions
    native.int32_splits = has_int32_splits
    rank = values.depth - tensor.num_joined + len(partitions)
    splits_dtype = np.int32 if has_int32_splits else np.int64
    spec = Spec("ragged", dtype, (*[None] * rank, *inner), rank, splits_dtype)
    return _Layout(spec, native)
