"""Converts between a TensorRepresentation proto and a Description, its plain form.

TFMD has no fields for padding, casts, hashing, or most paths into structs. Such a description is
kept as JSON in a field that TFMD does not know, which survives copies, pickles and binary schemas.
The proto's `kind` is then unset, so that no other library makes a different tensor of it.
"""

import json
from typing import Literal, NamedTuple, TypeAlias

from google.protobuf import unknown_fields, wrappers_pb2
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.encoding.columns import Path
from tfxio_lite.errors import SchemaError

Representation: TypeAlias = schema_pb2.TensorRepresentation
Default: TypeAlias = int | float | bytes

_FIELD_NUMBER = 18_016
_FIELD_TAG = b"\x82\xe6\x08"  # that number, for a length and bytes, as a varint


class Description(NamedTuple):
    """How one tensor is made from columns.

    Values are first hashed or decoded, then cast, and then laid out. For all kinds but ragged, the
    lists of structs on a path add no dimension, unless a padded tensor has a length for them.

    Attributes:
        kind: A mask is true where the padded tensor with its paths, shape and keep holds a value.
        paths: The values' column, and then those of any indices or row lengths.
        shape: Without the batch. Dense: the shape. Padded and mask: a length for each level of
            lists, where None is the longest list that is kept, and () is None for every level.
            Sparse: a size for each index column, where -1 is not known; or else (None,) or (n,) for
            values packed to the left, and () for a tensor of shape `[batch]`. Ragged: ().
        default: What a dense tensor's null rows hold, or the padding. A number is a value of the
            tensor, after any hash or cast; bytes are hashed like the column's. Strings are padded
            with empty bytes for 0.
        keep: Which end of a long list stays, at every level. Padding always follows the values.
        mask: The name of a mask that `expand_masks` has yet to add.
        already_sorted: Whether a sparse tensor's indices need no sorting.
        partitions: Of a ragged tensor, outermost first: a uniform row length, or None for the next
            of the paths.
        row_splits_dtype: Of a ragged tensor, if it was stated; the default is int64.
        dtype: NumPy's name of the type to cast to. Any value but 0 is a true bool. NaN, fractions
            and values out of range do not fit an integer type, nor does a float type take a finite
            value that would become infinite.
        decode: NumPy's name of the little-endian items that a dense tensor's bytes hold.
        hash_buckets: Strings become their Fingerprint64 modulo this, as int64.
    """

    kind: Literal["dense", "sparse", "ragged", "padded", "mask"]
    paths: tuple[Path, ...]
    shape: tuple[int | None, ...] = ()
    default: Default | None = None
    keep: Literal["first", "last"] = "first"
    mask: str | None = None
    already_sorted: bool = False
    partitions: tuple[int | None, ...] = ()
    row_splits_dtype: str | None = None
    dtype: str | None = None
    decode: str | None = None
    hash_buckets: int | None = None


def describe(representation: Representation) -> Description:
    """Returns what a representation says, or raises a SchemaError if it is empty."""
    kind = representation.WhichOneof("kind")
    if kind is None:
        return _read_extension(representation)
    tensor = getattr(representation, kind)
    paths = tuple(get_column_paths(representation))
    if kind == "dense_tensor":
        stated = tensor.default_value.WhichOneof("kind")
        default = getattr(tensor.default_value, stated) if stated else None
        return Description("dense", paths, tuple([dim.size for dim in tensor.shape.dim]), default)
    if kind == "varlen_sparse_tensor":
        return Description("sparse", paths, (None,))
    if kind == "sparse_tensor":
        shape = tuple(dim.size for dim in tensor.dense_shape.dim)
        return Description("sparse", paths, shape, already_sorted=tensor.already_sorted)
    partitions = tuple(
        None if part.HasField("row_length") else part.uniform_row_length
        for part in tensor.partition
    )
    names = {Representation.INT32: "int32", Representation.INT64: "int64"}
    splits_dtype = names.get(tensor.row_partition_dtype)
    return Description("ragged", paths, partitions=partitions, row_splits_dtype=splits_dtype)


def get_column_paths(representation: Representation) -> list[Path]:
    """Returns the columns that a tensor is made from, with that of its values first."""
    kind = representation.WhichOneof("kind")
    if kind is None:
        return list(_read_extension(representation).paths)
    tensor = getattr(representation, kind)
    if kind == "sparse_tensor":
        return [(name,) for name in (tensor.value_column_name, *tensor.index_column_names)]
    if kind == "ragged_tensor":
        path = tuple(tensor.feature_path.step)
        lengths = [part.row_length for part in tensor.partition if part.HasField("row_length")]
        return [path, *((*path[:-1], name) for name in lengths)]
    return [(tensor.column_name,)]


def to_representation(tensor: Description) -> Representation:
    """Returns the proto of a description, in TFMD's own fields if they can express all of it."""
    if list_extensions(tensor):
        return _write_extension(tensor)
    representation = Representation()  # filled in place, as wide schemas make thousands
    if tensor.kind == "dense":
        _write_dense(tensor, representation.dense_tensor)
    elif tensor.kind == "ragged":
        _write_ragged(tensor, representation.ragged_tensor)
    elif tensor.shape == (None,):
        representation.varlen_sparse_tensor.column_name = tensor.paths[0][0]
    else:
        _write_sparse(tensor, representation.sparse_tensor)
    return representation


def list_extensions(tensor: Description) -> list[str]:
    """Names each setting of a tensor that TFMD cannot express, and so tfx-bsl cannot apply."""
    values, *others = tensor.paths
    found = []
    if tensor.kind in ("padded", "mask"):
        found.append("padding")
    if tensor.dtype is not None:
        found.append("dtype=")
    if tensor.decode is not None:
        found.append("decode=")
    if tensor.hash_buckets is not None:
        found.append("hash_buckets=")
    if tensor.kind == "sparse" and not others and tensor.shape not in ((), (None,)):
        found.append("a shape without indices")
    parent = values[:-1] if tensor.kind == "ragged" else ()
    if any(path[:-1] != parent for path in tensor.paths):
        found.append("a path into a struct")
    return found


def _write_dense(tensor: Description, proto: schema_pb2.TensorRepresentation.DenseTensor) -> None:
    proto.column_name = tensor.paths[0][0]
    proto.shape.SetInParent()
    for size in tensor.shape:
        proto.shape.dim.add().size = size
    default = tensor.default
    if isinstance(default, bytes):
        proto.default_value.bytes_value = default
    elif isinstance(default, int) and default < 2**63:
        proto.default_value.int_value = default
    elif isinstance(default, int):
        proto.default_value.uint_value = default
    elif default is not None:
        proto.default_value.float_value = default


def _write_sparse(tensor: Description, proto: schema_pb2.TensorRepresentation.SparseTensor) -> None:
    values, *indices = (path[0] for path in tensor.paths)
    proto.value_column_name = values
    proto.index_column_names.extend(indices)
    for size in tensor.shape:
        proto.dense_shape.dim.add().size = size
    if tensor.already_sorted:
        proto.already_sorted = True


def _write_ragged(tensor: Description, proto: schema_pb2.TensorRepresentation.RaggedTensor) -> None:
    paths = iter(tensor.paths)
    proto.feature_path.SetInParent()
    proto.feature_path.step.extend(next(paths))
    for size in tensor.partitions:
        if size is None:
            proto.partition.add(row_length=next(paths)[-1])
        else:
            proto.partition.add(uniform_row_length=size)
    if tensor.row_splits_dtype is not None:
        name = tensor.row_splits_dtype.upper()
        proto.row_partition_dtype = Representation.RowPartitionDType.Value(name)


def _write_extension(tensor: Description) -> Representation:
    """Stores a description as JSON. It omits defaults, so a new field changes no fingerprint."""
    unset = Description._field_defaults
    fields = {k: v for k, v in tensor._asdict().items() if k not in unset or v != unset[k]}
    if isinstance(tensor.default, bytes):
        fields["default"] = tensor.default.hex()
    field = wrappers_pb2.StringValue(value=json.dumps(fields)).SerializeToString()
    return Representation.FromString(_FIELD_TAG + field[1:])  # in place of its tag of one byte


def _read_extension(representation: Representation) -> Description:
    unknown = unknown_fields.UnknownFieldSet(representation)
    fields = (unknown[index] for index in range(len(unknown)))
    texts = [field.data for field in fields if field.field_number == _FIELD_NUMBER]
    if not texts:
        raise SchemaError(
            "a TensorRepresentation is empty. A schema in text or JSON form loses those that use "
            "padding, casts, hashing or paths; keep it in binary form"
        )
    try:
        stored = Description(**json.loads(texts[-1]))
        default: object = stored.default
        return stored._replace(
            paths=tuple(map(tuple, stored.paths)),
            shape=tuple(stored.shape),
            partitions=tuple(stored.partitions),
            default=bytes.fromhex(default) if isinstance(default, str) else stored.default,
        )
    except (TypeError, ValueError) as error:
        raise SchemaError(
            f"a TensorRepresentation is damaged, or from a later release: {error}"
        ) from None
