"""The public builders that make one tensor of several: `stack` and `cross`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.errors import SchemaError
from tfxio_lite.tensors.builders import (
    Column,
    DType,
    add_conversions,
    dense,
    to_defaults,
    to_path,
    to_shape,
)
from tfxio_lite.tensors.description import Description
from tfxio_lite.tensors.ops.op import Op, check_count
from tfxio_lite.tensors.proto_form import Representation, describe, to_representation

T = TypeVar("T")


def stack(
    tensors: Sequence[Representation | str], *, dtype: DType = None, ops: Sequence[Op] = ()
) -> Representation:
    """Describes one tensor that joins several, which is much faster to hand over than they are.

    Dense tensors become one `[batch, n]`, each flattened. Ragged ones become one ragged tensor with
    all rows of the first, then all rows of the second, and so on, as in a KeyedJaggedTensor.

    Args:
        tensors: All dense or padded to a fixed length, or all ragged. A name is `dense(name)`. A
            cross is ragged among ragged tensors, and otherwise one id for each row.
        dtype: The type to cast each of them to. Without it, they must have one type.
        ops: Added to the ops of each. So each is normalized by itself, but they share a vocabulary.

    Returns:
        A TensorRepresentation, for `WithTensors` or a TensorAdapterConfig.

    Raises:
        SchemaError: If the tensors differ in kind or dtype, or one has no fixed shape.

    Example:
        stack([dense(name, default=0, ops=[ops.log1p()]) for name in ["clicks", "views"]])
    """
    members = []
    for each in _list_arguments("stack takes a list of tensors", tensors):
        tensor = describe(
            each if isinstance(each, schema_pb2.TensorRepresentation) else dense(each)
        )
        members += [
            member._replace(row_splits_dtype=tensor.row_splits_dtype)
            for member in (tensor.members if tensor.kind == "stack" else [tensor])
        ]
    if dtype is not None and any(member.dtype == "bool" for member in members):
        raise SchemaError(
            "a stack's dtype would replace the cast of a tensor to bool; leave one out"
        )
    is_ragged = any(member.kind == "ragged" for member in members)
    splits_dtypes = {m.row_splits_dtype or "int64" for m in members if m.kind == "ragged"}
    members = [add_conversions(_fit_in_stack(each, is_ragged), dtype, ops) for each in members]
    dtypes = list(dict.fromkeys(member.dtype for member in members if member.dtype))
    if len(dtypes) > 1:
        raise SchemaError(
            f"a stack has one dtype, but its tensors have {' and '.join(dtypes)}. Pass dtype= to "
            "the stack, or make two stacks"
        )
    if len(splits_dtypes) > 1:
        raise SchemaError("the tensors of a stack must have one row_splits_dtype")
    narrow = "int32" if splits_dtypes == {"int32"} else None
    return to_representation(Description("stack", (), members=(*members,), row_splits_dtype=narrow))


def cross(
    columns: Sequence[Column | Representation],
    hash_buckets: int,
    *,
    shape: Sequence[int] | None = None,
    default: int | None = None,
    dtype: DType = None,
    ops: Sequence[Op] = (),
) -> Representation:
    """Describes an id for each combination of a row's values, as `tf.sparse.cross_hashed` gives it.

    The tensor is sparse, and a row in which a column has no value is empty. With `shape` or
    `default`, it is dense.

    Args:
        columns: Of strings or integers. Each is a name or path, or else a dense or ragged tensor,
            such as the buckets of a number.
        hash_buckets: The ids are below this.
        shape: The shape of one row of a dense tensor; `[1]` by default.
        default: The id for a dense tensor's empty rows. Without one, they raise a DataError.
        dtype: The type to cast the ids to; see `dense`.
        ops: What changes each id; see `dense`.

    Returns:
        A TensorRepresentation, for `WithTensors`, `stack` or a TensorAdapterConfig.

    Raises:
        SchemaError: If an argument is not valid.

    Example:
        cross(["city", dense("age", ops=[ops.bucketize([18, 65])])], 10_000)
    """
    members = tuple(map(_to_crossed, _list_arguments("cross takes a list of columns", columns)))
    buckets = check_count("hash_buckets", hash_buckets)
    tensor = Description("sparse", (), (None,), hash_buckets=buckets, members=members)
    if shape is not None or default is not None:
        sizes = (1,) if shape is None else to_shape(shape)
        tensor = tensor._replace(kind="dense", shape=sizes, default=to_defaults(default, sizes))
    return to_representation(add_conversions(tensor, dtype, ops))


def _list_arguments(wanted: str, items: Sequence[T]) -> list[T]:
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise TypeError(f"{wanted}, not a {type(items).__name__}")
    if not (listed := list(items)):
        raise SchemaError(f"{wanted}, but the list is empty")
    return listed


def _fit_in_stack(member: Description, is_ragged: bool) -> Description:
    if member.members and member.kind == "sparse":  # a cross
        one_id = member._replace(kind="dense", shape=(1,))
        member = member._replace(kind="ragged", shape=()) if is_ragged else one_id
    if member.mask is not None or member.kind == "mask":
        raise SchemaError("a tensor in a stack has no mask; tell its padding apart by fill=")
    has_length = member.kind == "padded" and member.shape and None not in member.shape
    is_dense = member.kind == "dense" or has_length
    if not (member.kind == "ragged" and not member.partitions if is_ragged else is_dense):
        raise SchemaError(
            "a stack takes either dense tensors and padded ones of a fixed length, or ragged ones "
            f"without partitions; {'.'.join(member.list_paths()[0])!r} is {member.kind}"
        )
    return member._replace(row_splits_dtype=None)


def _to_crossed(column: Column | Representation) -> Description:
    if not isinstance(column, schema_pb2.TensorRepresentation):
        return Description("sparse", (to_path(column),), (None,))
    tensor = describe(column)
    is_packed = tensor.kind == "sparse" and tensor.shape == (None,)
    if not (is_packed or (tensor.kind in ("dense", "ragged") and not tensor.partitions)):
        raise SchemaError(
            "a cross takes names, dense tensors, ragged ones without partitions, and sparse ones "
            f"without a shape; not this {tensor.kind} one"
        )
    return tensor
