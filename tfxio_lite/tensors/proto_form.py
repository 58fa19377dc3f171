"""Converts between a TensorRepresentation proto and a Description, its plain form.

TFMD has no fields for padding, casts, ops, or most paths into structs. Such a description is kept
as JSON in a field that TFMD does not know, which survives copies, pickles and binary schemas. The
proto's `kind` is then unset, so that no other library makes a different tensor of it.
"""

import json
from collections.abc import Mapping
from typing import TypeAlias

from google.protobuf import unknown_fields, wrappers_pb2
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.encoding.columns import Path
from tfxio_lite.errors import SchemaError, quote
from tfxio_lite.tensors.description import Description
from tfxio_lite.tensors.ops.op import Op
from tfxio_lite.tensors.stored_form import from_fields, to_fields

Representation: TypeAlias = schema_pb2.TensorRepresentation

_JSON_FIELD = 18_016
_VALUES_FIELD = 18_017  # repeated: a vocabulary's digest in hex, and then its packed values
# What each field starts with: the varint of `number << 3 | 2`, for a length and then bytes.
_TAGS = {_JSON_FIELD: b"\x82\xe6\x08", _VALUES_FIELD: b"\x8a\xe6\x08"}
_DIGEST_BYTES = 64


def check_representations(tensors: Mapping[str, Representation]) -> None:
    """Raises a TypeError unless this is a dict of TensorRepresentations by name."""
    if not isinstance(tensors, Mapping):
        raise TypeError(f"expected a dict of tensors by name, not a {type(tensors).__name__}")
    for name, tensor in tensors.items():
        if not isinstance(tensor, schema_pb2.TensorRepresentation):
            raise TypeError(
                f"{quote(name)} must be made with padded, dense, sparse or ragged, or with image, "
                "stack or cross"
            )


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
        return _read_extension(representation).list_paths()
    tensor = getattr(representation, kind)
    if kind == "sparse_tensor":
        return [(name,) for name in (tensor.value_column_name, *tensor.index_column_names)]
    if kind == "ragged_tensor":
        path = tuple(tensor.feature_path.step)
        lengths = [part.row_length for part in tensor.partition if part.HasField("row_length")]
        return [path, *((*path[:-1], name) for name in lengths)]
    return [(tensor.column_name,)]


def is_image(representation: Representation) -> bool:
    """Tells whether `image` made a tensor. TFMD's own kinds are not described to find out."""
    return not representation.WhichOneof("kind") and describe(representation).kind == "image"


def list_ops(tensor: Representation) -> list[Op]:
    """Returns a tensor's ops, to see what was fitted. Those of its members follow, in their order.

    A vocabulary has `values`, a normalize `mean` and `std`, and a bucketize `boundaries`. Each is
    None until it is fitted.

    Args:
        tensor: One of `TensorRepresentations()`.

    Example:
        (cities,) = ops.list_ops(io.Fit().TensorRepresentations()["city"])
        cities.values[0]  # the city whose id is 0
    """
    return [op for each in describe(tensor).list_all() for op in each.ops]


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
    if tensor.members:
        return ["stack" if tensor.kind == "stack" else "cross"]
    if tensor.kind == "refused":
        return ["an unknown connector"]
    values, *others = tensor.paths
    found = ["ops="] if tensor.ops else []
    if isinstance(tensor.default, tuple):
        found.append("a list as the default")
    if tensor.kind in ("image", "pixel_counts"):
        found.append("image decoding")
    if tensor.kind in ("padded", "mask"):
        found.append("padding")
    if tensor.sequence is not None or tensor.is_regular:
        found.append("a shape from features.json")
    if tensor.num_joined:
        found.append("the windows of a struct")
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
    elif isinstance(default, float):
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


def identify(representation: Representation) -> bytes:
    """Returns bytes that tell a tensor from others. Vocabularies are there as their digests."""
    if representation.WhichOneof("kind"):
        return bytes(representation.SerializeToString(deterministic=True))
    texts = _read_fields(representation)[_JSON_FIELD]
    return b"".join(_write_field(_JSON_FIELD, text) for text in texts)


def _write_extension(tensor: Description) -> Representation:
    packed: dict[str, bytes] = {}
    fields = [_write_field(_JSON_FIELD, json.dumps(to_fields(tensor, packed)).encode())]
    fields += [_write_field(_VALUES_FIELD, key.encode() + data) for key, data in packed.items()]
    return Representation.FromString(b"".join(fields))


def _write_field(number: int, data: bytes) -> bytes:
    length = wrappers_pb2.UInt64Value(value=len(data)).SerializeToString()[1:]  # after its tag
    return b"".join([_TAGS[number], length, data])


def _read_fields(representation: Representation) -> dict[int, list[bytes]]:
    unknown = unknown_fields.UnknownFieldSet(representation)
    fields = [unknown[index] for index in range(len(unknown))]
    return {number: [f.data for f in fields if f.field_number == number] for number in _TAGS}


def _read_extension(representation: Representation) -> Description:
    fields = _read_fields(representation)
    if not fields[_JSON_FIELD]:
        raise SchemaError(
            "a TensorRepresentation is empty. A schema in text or JSON form loses those that use "
            "padding, casts, hashing, ops or paths; keep it in binary form, or use save_tensors"
        )
    try:
        packed = {
            data[:_DIGEST_BYTES].decode(): data[_DIGEST_BYTES:] for data in fields[_VALUES_FIELD]
        }
        return from_fields(json.loads(fields[_JSON_FIELD][-1]), packed)
    except (KeyError, TypeError, ValueError) as error:
        raise SchemaError(
            f"a TensorRepresentation is damaged, or from a later release: {error}"
        ) from None
