"""The public builders of TensorRepresentations. They make every check that needs no schema."""

import numbers
import operator
from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from tfxio_lite.encoding.columns import Path
from tfxio_lite.errors import SchemaError, describe_unknown
from tfxio_lite.tensors.description import Default, Description, Representation, to_representation

Column: TypeAlias = str | Sequence[str]
DType: TypeAlias = Any  # a name, or a type of NumPy, TensorFlow, PyTorch or JAX

DTYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64"),
)


def dense(
    column: Column,
    shape: Sequence[int] = (1,),
    default: float | bytes | str | None = None,
    *,
    dtype: DType = None,
    decode: DType = None,
    hash_buckets: int | None = None,
) -> Representation:
    """Describes a dense tensor of shape `[batch, *shape]`.

    Args:
        column: The column of its values: a name, or a path into a struct as a list or as
            "image.bytes". Each row must hold as many values as the shape does. It may also be a
            column of Spark's vectors, whose sparse rows are filled with zeros.
        shape: The shape of one row.
        default: The value for rows where the column is null. Without one, reading such a row
            raises a DataError. With `hash_buckets`, a string is hashed and a number is an id.
        dtype: The type to cast to: bool, an integer type, float16, float32 or float64. Reading a
            value that does not fit it raises a DataError.
        decode: Reads each row's bytes as a raw little-endian array of this type.
        hash_buckets: Turns strings into ids below this, as `tf.strings.to_hash_bucket_fast` does.

    Returns:
        A TensorRepresentation, for `WithTensors` or a TensorAdapterConfig.

    Raises:
        SchemaError: If an argument is not valid, or there are both `decode` and `hash_buckets`.

    Example:
        io.WithTensors({"fare": tfxio_lite.dense("fare", default=0.0)})
    """
    sizes = _to_shape(shape)
    tensor = Description("dense", (_to_path(column),), sizes, _to_default("default", default))
    if decode is not None:
        if hash_buckets is not None:
            raise SchemaError("pass decode or hash_buckets, not both")
        tensor = tensor._replace(decode=_to_dtype_name("decode", decode))
    return _build(tensor, dtype, hash_buckets)


def padded(
    column: Column,
    length: int | Sequence[int | None] | None = None,
    *,
    fill: float | bytes | str = 0,
    keep: Literal["first", "last"] = "first",
    mask: str | None = None,
    dtype: DType = None,
    hash_buckets: int | None = None,
) -> Representation:
    """Describes a dense tensor of shape `[batch, length]`, made of rows of any length.

    Args:
        column: A name, or a path into a struct as a list or as "##SEQUENCE##.clicks".
        length: None is the length of the batch's longest row. Nested lists take a length or None
            for each level, outermost first.
        fill: What follows a short row's values, and all of a null row. For strings, 0 stands for
            empty bytes. With `hash_buckets`, a string is hashed and a number is an id.
        keep: Which end of a long row stays: "first" or "last".
        mask: The name of a second tensor, of bool, which is true where this one holds a value.
        dtype: The type to cast to; see `dense`.
        hash_buckets: Turns strings into ids below this; see `dense`.

    Returns:
        A TensorRepresentation, for `WithTensors` or a TensorAdapterConfig.

    Raises:
        SchemaError: If an argument is not valid, such as a length below 1.

    Example:
        io.WithTensors({"tokens": tfxio_lite.padded("tokens", 128, mask="attention_mask")})
    """
    if keep not in ("first", "last"):
        raise SchemaError(describe_unknown("keep", keep, ["first", "last"]))
    if mask is not None and not (isinstance(mask, str) and mask):
        raise SchemaError(f"mask must be the name of the tensor to add, not {mask!r}")
    if fill is None:
        raise SchemaError("fill must be a number or a string, not None")
    lengths = () if length is None else _to_lengths(length)
    paths = (_to_path(column),)
    tensor = Description("padded", paths, lengths, _to_default("fill", fill), keep, mask)
    return _build(tensor, dtype, hash_buckets)


def sparse(
    column: Column,
    indices: str | Sequence[Column] = (),
    shape: Sequence[int] = (),
    *,
    already_sorted: bool = False,
    dtype: DType = None,
    hash_buckets: int | None = None,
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
        hash_buckets: Turns strings into ids below this; see `dense`.

    Returns:
        A TensorRepresentation, for `WithTensors` or a TensorAdapterConfig.

    Raises:
        SchemaError: If `indices` and `shape` differ in length, or `already_sorted` has no indices.

    Example:
        io.WithTensors({"counts": tfxio_lite.sparse("count", "word", [50_000])})
    """
    values = _to_path(column)
    sizes = _to_shape(shape)
    columns = [indices] if isinstance(indices, str) else _to_list("indices", indices)
    starts_in_same_struct = len(columns) > 1 and len(values) > 1 and columns[0] == values[0]
    if len(sizes) == 1 and starts_in_same_struct:
        columns = [columns]  # these are the steps of one path, not several columns
    is_packed = not columns and len(sizes) <= 1 and not already_sorted
    if not is_packed and (not columns or len(columns) != len(sizes)):
        raise SchemaError("a sparse tensor with indices needs one size in `shape` for each of them")
    paths = (values, *map(_to_path, columns))
    tensor = Description("sparse", paths, sizes or (None,), already_sorted=bool(already_sorted))
    return _build(tensor, dtype, hash_buckets)


def ragged(
    column: Column,
    partitions: Sequence[str | int] = (),
    *,
    row_splits_dtype: DType = None,
    dtype: DType = None,
    hash_buckets: int | None = None,
) -> Representation:
    """Describes a ragged tensor with a dimension for each level of lists and each partition.

    Args:
        column: A name, or a path into a struct as a list or as "##SEQUENCE##.clicks".
        partitions: Outermost first. A name is a column of row lengths beside the values; a number
            is a uniform row length.
        row_splits_dtype: "int64", the default, or "int32".
        dtype: The type to cast the values to; see `dense`.
        hash_buckets: Turns strings into ids below this; see `dense`.

    Returns:
        A TensorRepresentation, for `WithTensors` or a TensorAdapterConfig.

    Raises:
        SchemaError: If an argument is not valid, such as another `row_splits_dtype`.

    Example:
        io.WithTensors({"sentences": tfxio_lite.ragged("tokens", ["sentence_lengths"])})
    """
    values = _to_path(column)
    parts = [partitions] if isinstance(partitions, str) else _to_list("partitions", partitions)
    lengths = [(*values[:-1], part) for part in parts if isinstance(part, str)]
    sizes = tuple(None if isinstance(part, str) else _check_size(part) for part in parts)
    tensor = Description("ragged", (values, *lengths), partitions=sizes)
    if row_splits_dtype is not None:
        name = _to_dtype_name("row_splits_dtype", row_splits_dtype, ("int32", "int64"))
        tensor = tensor._replace(row_splits_dtype=name)
    return _build(tensor, dtype, hash_buckets)


def _build(tensor: Description, dtype: DType, hash_buckets: int | None) -> Representation:
    """Adds the arguments that every builder has."""
    if dtype is not None:
        tensor = tensor._replace(dtype=_to_dtype_name("dtype", dtype))
    if hash_buckets is not None:
        buckets = _check_count("hash_buckets", hash_buckets)
        if tensor.dtype not in (None, "bool") and buckets - 1 > _find_highest_id(tensor.dtype):
            raise SchemaError(f"the ids of {buckets} hash_buckets do not fit {tensor.dtype}")
        tensor = tensor._replace(hash_buckets=buckets)
    return to_representation(tensor)


def _find_highest_id(dtype: DType) -> int:
    """Returns the integer up to which a type of numbers holds every one."""
    if "int" in dtype:
        return int(np.iinfo(dtype).max)
    return int(2 ** (np.finfo(dtype).nmant + 1))


def _to_path(column: Column) -> Path:
    if isinstance(column, str):
        return (column,)
    if isinstance(column, bytes):  # which protobuf takes for a string
        return (column.decode(),)
    steps = tuple(column) if isinstance(column, Iterable) else ()
    if not steps or not all(isinstance(step, str | bytes) for step in steps):
        raise TypeError(f"a column is a name or a list of names, not {column!r}")
    return tuple(_to_path(step)[0] for step in steps)


def _to_default(argument: str, value: Any) -> Default | None:
    if value is None:
        return None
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


def _to_shape(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(map(_check_size, _to_list("shape", shape)))


def _to_list(argument: str, items: Sequence[Any]) -> list[Any]:
    if not isinstance(items, Iterable):
        raise TypeError(f"{argument} must be a list, not {items!r}")
    return list(items)


def _to_lengths(length: int | Sequence[int | None]) -> tuple[int | None, ...]:
    lengths = list(length) if isinstance(length, Iterable) else [length]
    if not lengths:
        raise SchemaError("length must have a number or None for each level of lists")
    return tuple(None if size is None else _check_count("length", size) for size in lengths)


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


def _check_count(argument: str, count: object) -> int:
    if isinstance(count, numbers.Integral) and not isinstance(count, bool):
        number = int(count)
        if 1 <= number < 2**63:
            return number
    raise SchemaError(f"{argument} must be an integer from 1 to 2**63 - 1, not {count!r}")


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
