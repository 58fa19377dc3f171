"""A Description as JSON's plain data, with the values of its vocabularies apart.

Binary schemas and the files of `save_tensors` hold this form, so fields may only be added to it.
tests/stored/test_saved_tensors.py opens such a file.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

from tfxio_lite.tensors.description import Description
from tfxio_lite.tensors.ops.buckets import Bucketize
from tfxio_lite.tensors.ops.ids import Vocabulary
from tfxio_lite.tensors.ops.op import Op
from tfxio_lite.tensors.ops.scaling import Clip, Log1p, Normalize
from tfxio_lite.tensors.ops.value_list import ValueList

_OPS = {op.name: op for op in (Bucketize, Clip, Log1p, Normalize, Vocabulary)}


def to_fields(tensor: Description, packed: dict[str, bytes]) -> dict[str, Any]:
    """Returns the fields that are set, so that a new field changes no fingerprint.

    Args:
        packed: Gets each vocabulary's values, by their digest.
    """
    unset = Description._field_defaults
    fields = {k: v for k, v in tensor._asdict().items() if k not in unset or v != unset[k]}
    if isinstance(tensor.default, tuple):
        fields["default"] = [_to_hex(value) for value in tensor.default]
    elif tensor.default is not None:
        fields["default"] = _to_hex(tensor.default)
    if tensor.ops:
        fields["ops"] = [_write_op(op, packed) for op in tensor.ops]
    if tensor.members:
        fields["members"] = [to_fields(member, packed) for member in tensor.members]
    return fields


def from_fields(fields: dict[str, Any], packed: Mapping[str, bytes]) -> Description:
    """Returns a description, or raises a KeyError, TypeError or ValueError."""
    stored = Description(**fields)
    default = fields.get("default")
    return stored._replace(
        paths=tuple(map(tuple, stored.paths)),
        shape=tuple(stored.shape),
        partitions=tuple(stored.partitions),
        frames=None if stored.frames is None else tuple(stored.frames),
        default=tuple(map(_from_hex, default)) if isinstance(default, list) else _from_hex(default),
        ops=tuple(_read_op(dict(op), packed) for op in fields.get("ops", ())),
        members=tuple(from_fields(member, packed) for member in fields.get("members", ())),
    )


def _write_op(op: Op, packed: dict[str, bytes]) -> dict[str, Any]:
    fields = {field.name: getattr(op, field.name) for field in dataclasses.fields(op)}
    if isinstance(op, Vocabulary) and (known := op.known):
        packed[known.digest] = known.packed
        fields["known"] = {"type": known.type, "size": known.size, "digest": known.digest}
    return {"op": op.name, **fields}


def _read_op(fields: dict[str, Any], packed: Mapping[str, bytes]) -> Op:
    if known := fields.get("known"):
        fields["known"] = ValueList(**known, packed=packed[known["digest"]])
    fields = {
        name: tuple(each) if isinstance(each, list) else each for name, each in fields.items()
    }
    op: Op = _OPS[fields.pop("op")](**fields)
    return op


def _to_hex(value: Any) -> Any:
    return value.hex() if isinstance(value, bytes) else value


def _from_hex(value: Any) -> Any:
    return bytes.fromhex(value) if isinstance(value, str) else value
