"""The public builders of TensorRepresentations. They make every check that needs no schema."""

import math
import numbers
import operator
from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from tfxio_lite.encoding.columns import Path
from tfxio_lite.errors import SchemaError, describe_unknown
from tfxio_lite.tensors.conversion import holds_ids
from tfxio_lite.tensors.description import Default, Description
from tfxio_lite.tensors.ops.op import Op, check_count
from tfxio_lite.tensors.proto_form import Representation, to_representation

Column: TypeAlias = str | Sequence[str]
DType: TypeAlias = Any  # a name, or a type of NumPy, TensorFlow, PyTorch or JAX

DTYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64"),
)


def dense(
    column: Column,
    shape: Sequence[int] = (1,),
    default: float | bytes | str | Sequence[Any] | None = None,
    *,
    dtype: DType = None,
    decode: DType = None,
    hash_buckets: int | None = None,
    ops: Sequence[Op] = (),
) -> Representation:
    """Describes a dense tensor of shape `[batch, *shape]`.

    Args:
        column: The column of its values: a name, or a path into a struct as a list or as
            "image.bytes". Each row must hold as many values as the shape does. It may also be a
            column of Spark's vectors, whose sparse rows are filled with zeros.
        shape: The shape of one row.
        default: For rows where the column is null: one value, or a list in the shape. Without
            one, reading such a row raises a DataError. It goes through the ops. Where a column of
            strings gives ids, a number is such an id.
        dtype: The type to cast to: bool, an integer type, float16, float32 or float64. Reading a
            value that does not fit it raises a DataError.
        decode: Reads each row's bytes as a raw little-endian array of this type.
        hash_buckets: Turns strings into ids below this, as `tf.strings.to_hash_bucket_fast` does.
            An integer is hashed as its decimal text.
        ops: From `tfxio_lite.ops`. They change each value in turn, after `decode` or
            `hash_buckets`, and before the cast to `dtype`.

    Returns:
        A TensorRepresentation, for `WithTensors` or a TensorAdapterConfig.

    Raises:
        SchemaError: If an argument is not valid, or there are both `decode` and `hash_buckets`.

    Example:
        io.WithTensors({"fare": tfxio_lite.dense("fare", default=0.0)})
    """
    sizes = to_shape(shape)
    tensor = Description("dense", (to_path(column),), sizes, to_defaults(default, sizes))
    return _build(tensor, dtype, hash_buckets, ops, decode)


def padded(
    column: Column,
    length: int | Sequence[int | None] | None = None,
    *,
    fill: float | bytes | str = 0,
    keep: Literal["first", "last"] = "first",
    side: Literal["right", "left"] = "right",
    max_length: int | None = None,
    mask: str | None = None,
    dtype: DType = None,
    decode: DType = None,
    hash_buckets: int | None = None,
    ops: Sequence[Op] = (),
) -> Representation:
    """Describes a dense tensor of shape `[batch, length]`, made of rows of any length.

    Args:
        column: A name, or a path into a struct as a list or as "##SEQUENCE##.clicks".
        length: None is the length of the batch's longest row. Nested lists take a length or None
            for each level, outermost first. Further numbers are the shape of an item, so that
            `[5, 4]` pads a flat list to five groups of four.
        fill: What pads a short row, and stands for a null row or item. For strings, 0 stands for
            empty bytes. No op changes it, but a string gets its id.
        keep: Which end of a long row stays: "first" or "last".
        side: Where the padding goes: "right" or "left".
        max_length: The bound on a length that is None.
        mask: The name of a second tensor, of bool, which is true where this one holds a value.
        dtype: The type to cast to; see `dense`.
        decode: Reads each row's bytes as a raw little-endian list of this type.
        hash_buckets: Turns strings or integers into ids below this; see `dense`.
        ops: What changes each value; see `dense`.

    Returns:
        A TensorRepresentation, for `WithTensors` or a TensorAdapterConfig.

    Raises:
        SchemaError: If an argument is not valid, such as a length below 1.

    Example:
        io.WithTensors({"tokens": tfxio_lite.padded("tokens", 128, mask="attention_mask")})
    """
    if keep not in ("first", "last"):
        raise SchemaError(describe_unknown("keep", keep, ["first", "last"]))
    if side not in ("right", "left"):
        raise SchemaError(describe_unknown("side", side, ["right", "left"]))
    if mask is not None and not (isinstance(mask, str) and mask):
        raise SchemaError(f"mask must be the name of the tensor to add, not {mask!r}")
    if fill is None:
        raise SchemaError("fill must be a number or a string, not None")
    lengths = () if length is None else _to_lengths(length)
    paths = (to_path(column),)
    default = _to_default("fill", fill)
    tensor = Description("padded", paths, lengths, default, keep=keep, side=side, mask=mask)
    if max_length is not None:
        if lengths and None not in lengths:
            raise SchemaError("max_length bounds a length that is None; pass one or the other")
        tensor = tensor._replace(max_length=check_count("max_length", max_length))
    return _build(tensor, dtype, hash_buckets, ops, decode)


def sparse(
    column: Column,
    indices: str | Sequence[Column] = (),
    shape: Sequence[int] = (),
    *,
    already_sorted: bool = False,
    dtype: DType = None,
    hash_buckets: int | None = None,
    ops: Sequence[Op] = (),
) -> Representation:
    """Describes a sparse tensor.

    Args:
        column: The column of its values: a name, or a path into a struct as a list or as
            "vector.values". With one size in `shape`, it may also be a column of Spark's vectors.
        indices: The columns of the values' coordinates, one for each dimension of `shape`. Without
            any, each row's values are packed to the left.
        shape: The dense shape of one row. Without `indices` it is one size, which by default is the
            length of the batch's longest row.
        already_sorted: Whether each row's coordinates are in order, so that they need no sorting.
        dtype: The type to cast the values to; see `dense`.
        hash_buckets: Turns strings or integers into ids below this; see `dense`.
        ops: What changes each value; see `dense`.

    Returns:
        A TensorRepresentation, for `WithTensors` or a TensorAdapterConfig.

    Raises:
        SchemaError: If `indices` and `shape` differ in length, or `already_sorted` has no indices.

    Example:
        io.WithTensors({"counts": tfxio_lite.sparse("count", "word", [50_000])})
    """
    values = to_path(column)
    sizes = to_shape(shape)
    columns = [indices] if isinstance(indices, str) else _to_list("indices", indices)
    starts_in_same_struct = len(columns) > 1 and len(values) > 1 and columns[0] == values[0]
    if len(sizes) == 1 and starts_in_same_struct:
        columns = [columns]  # these are the names of one path, not several columns
    is_packed = not columns and len(sizes) <= 1 and not already_sorted
    if not is_packed and (not columns or len(columns) != len(sizes)):
        raise SchemaError("a sparse tensor with indices needs one size in `shape` for each of them")
    paths = (values, *map(to_path, columns))
    tensor = Description("sparse", paths, sizes or (None,), already_sorted=bool(already_sorted))
    return _build(tensor, dtype, hash_buckets, ops)


def ragged(
    column: Column,
    partitions: Sequence[str | int] = (),
    *,
    row_splits_dtype: DType = None,
    dtype: DType = None,
    decode: DType = None,
    hash_buckets: int | None = None,
    ops: Sequence[Op] = (),
) -> Representation:
    """Describes a ragged tensor with a dimension for each level of lists and each partition.

    Args:
        column: A name, or a path into a struct as a list or as "##SEQUENCE##.clicks".
        partitions: Outermost first. A name is a column of row lengths beside the values; a number
            is a uniform row length.
        row_splits_dtype: "int64", the default, or "int32".
        dtype: The type to cast the values to; see `dense`.
        decode: Reads each row's bytes as a raw little-endian list of this type.
        hash_buckets: Turns strings or integers into ids below this; see `dense`.
        ops: What changes each value; see `dense`.

    Returns:
        A TensorRepresentation, for `WithTensors` or a TensorAdapterConfig.

    Raises:
        SchemaError: If an argument is not valid, such as another `row_splits_dtype`.

    Example:
        io.WithTensors({"sentences": tfxio_lite.ragged("tokens", ["sentence_lengths"])})
    """
    values = to_path(column)
    parts = [partitions] if isinstance(partitions, str) else _to_list("partitions", partitions)
    lengths = [(*values[:-1], part) for part in parts if isinstance(part, str)]
    sizes = tuple(None if isinstance(part, str) else _check_size(part) for part in parts)
    tensor = Description("ragged", (values, *lengths), partitions=sizes)
    if row_splits_dtype is not None:
        name = _to_dtype_name("row_splits_dtype", row_splits_dtype, ("int32", "int64"))
        tensor = tensor._replace(row_splits_dtype=name)
    return _build(tensor, dtype, hash_buckets, ops, decode)


def _build(
    tensor: Description,
    dtype: DType,
    hash_buckets: int | None,
    ops: Sequence[Op],
    decode: DType = None,
) -> Representation:
    if decode is not None:
        if hash_buckets is not None:
            raise SchemaError("pass decode or hash_buckets, not both")
        tensor = tensor._replace(decode=_to_dtype_name("decode", decode))
    if hash_buckets is not None:
        tensor = tensor._replace(hash_buckets=check_count("hash_buckets", hash_buckets))
    return to_representation(add_conversions(tensor, dtype, ops))


def add_conversions(tensor: Description, dtype: DType, ops: Sequence[Op]) -> Description:
    """Adds the two arguments that every builder has."""
    if isinstance(ops, str) or not isinstance(ops, Sequence):
        raise TypeError(f"ops must be a list, as in ops=[tfxio_lite.ops.log1p()], not {ops!r}")
    for op in ops:
        if not isinstance(op, Op):
            raise TypeError(
                "each op is what log1p(), clip(), normalize(), bucketize() or vocabulary() of "
                f"tfxio_lite.ops returns, not {op!r}"
            )
    if ops:
        tensor = tensor._replace(ops=(*tensor.ops, *ops))
    if dtype is None:
        return tensor
    name = _to_dtype_name("dtype", dtype)
    if tensor.hash_buckets and not tensor.ops and not holds_ids(name, tensor.hash_buckets):
        raise SchemaError(f"the ids of {tensor.hash_buckets} hash_buckets do not fit {name}")
    return tensor._replace(dtype=name)


def to_path(column: Column) -> Path:
    """Returns a `column` argument as a path. A dotted name is split once the columns are known."""
    if isinstance(column, str):
        return (column,)
    names = tuple(column) if isinstance(column, Iterable) else ()
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"a column is a name or a list of names, not {column!r}")
    return names


def to_defaults(default: Any, shape: tuple[int, ...]) -> Default | tuple[Default, ...] | None:
    """Returns a dense tensor's default as one value, or as one for each value of a row."""
    if default is None:
        return None
    items = np.array(default, object)
    if items.ndim and items.size != math.prod(shape):
        raise SchemaError(
            f"default must be one value, or a list in the shape {list(shape)}, not {default!r:.200}"
        )
    values = tuple(_to_default("default", item) for item in items.flat)
    return values[0] if len(set(map(repr, values))) == 1 else values or 0


def _to_default(argument: str, value: Any) -> Default:
    if isinstance(value, str | bytes):
        return value.encode() if isinstance(value, str) else bytes(value)
    if isinstance(value, numbers.Integral):
        number = int(value)
        if not -(2**63) <= number < 2**64:
            raise SchemaError(f"the {argument} {number} does not fit 64 bits; pass it as a float")
        return number
    try:
        return float(value)
    except TypeError:
        raise TypeError(f"{argument} must be one number or string, not {value!r}") from None


def to_shape(shape: Sequence[int]) -> tuple[int, ...]:
    """Returns a `shape` argument as integers. Compiling checks what they may be."""
    return tuple(map(_check_size, _to_list("shape", shape)))


def _to_list(argument: str, items: Sequence[Any]) -> list[Any]:
    if not isinstance(items, Iterable):
        raise TypeError(f"{argument} must be a list, not {items!r}")
    return list(items)


def _to_lengths(length: int | Sequence[int | None]) -> tuple[int | None, ...]:
    lengths = list(length) if isinstance(length, Iterable) else [length]
    if not lengths:
        raise SchemaError("length must have a number or None for each level of lists")
    return tuple(None if size is None else check_count("length", size) for size in lengths)


def _to_dtype_name(argument: str, dtype: DType, valid: Sequence[str] = DTYPES) -> str:
    stated = getattr(dtype, "name", dtype)
    if type(dtype).__module__ == "torch":
        stated = str(dtype).removeprefix("torch.")
    try:
        found = np.dtype(dtype if isinstance(dtype, np.dtype) else stated)
        name = found.name if found.isnative else found.str
    except TypeError:
        name = str(stated)
    if name not in valid:
        raise SchemaError(f"{argument} cannot be {name!r}; valid are {', '.join(valid)}")
    return name


def _check_size(size: int) -> int:
    try:
        number = operator.index(size)
    except TypeError:
        raise TypeError(
            f"a size must be an integer, not {size!r}. A shape leaves out the batch dimension; for "
            "rows of any length, use tfxio_lite.padded or ragged"
        ) from None
    if abs(number) > 2**62:
        raise SchemaError(f"a shape cannot have the size {size}: a row has at most 2**40 values")
    return number
