"""Finds the shapes that other libraries keep in metadata, for columns of ordinary lists."""

import json
import math
import pickletools
from contextlib import suppress
from typing import TypeGuard

import pyarrow as pa

from tfxio_lite.encoding.columns import (
    SPARK_SCHEMA,
    VECTOR_SIZE,
    is_list,
    list_fields,
    strip_list_types,
    with_fields,
)

_HUGGING_FACE = "datasets.features.features.Array"  # and then "2DExtensionType", up to 5D
_RAY = ("ray.data.arrow_tensor", "ray.data.arrow_tensor_v2")
_MOST_VALUES = 2**31 - 1  # of a fixed-size list


def with_stated_shapes(schema: pa.Schema) -> pa.Schema:
    """Returns the schema with fixed-size types where its metadata states a shape.

    The rows keep their ordinary lists. Their lengths are checked where the shape is used.
    """
    features = {}
    with suppress(KeyError, TypeError, ValueError, RecursionError):
        features = dict(json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"])
    fields = [_fix_shape(field, features.get(field.name)) for field in schema]
    sizes = _read_vector_sizes(schema)
    fields = [
        field.with_metadata({VECTOR_SIZE: str(sizes[field.name])}) if field.name in sizes else field
        for field in fields
    ]
    return pa.schema(fields, schema.metadata)


def _read_vector_sizes(schema: pa.Schema) -> dict[str, int]:
    """Returns the sizes that Spark states of its columns of vectors."""
    sizes = {}
    with suppress(KeyError, TypeError, ValueError, AttributeError, RecursionError):
        for column in json.loads((schema.metadata or {})[SPARK_SCHEMA])["fields"]:
            size = column["metadata"].get("ml_attr", {}).get("num_attrs")
            if _is_shape([size]):
                sizes[column["name"]] = size
    return sizes


def _fix_shape(field: pa.Field, feature: object) -> pa.Field:
    """`feature` is what Hugging Face's metadata says of the field."""
    type_ = getattr(field.type, "storage_type", field.type)
    if not type_.num_fields or isinstance(field.type, pa.FixedShapeTensorType):
        return field
    described = feature if isinstance(feature, dict) else {}
    name, serialized = _get_extension(field)
    shape = described.get("shape") or [described.get("length")]
    with suppress(LookupError, TypeError, ValueError, RecursionError):
        if name.startswith(_HUGGING_FACE):
            shape = json.loads(serialized)[0]
        elif name in _RAY and is_list(type_):
            return field.with_type(_make_tensor_type(type_.value_type, _parse_sizes(serialized)))
    children = list_fields(type_)
    if is_list(type_):
        fixed = [_fix_shape(children[0], described.get("feature"))]
    else:
        fixed = [_fix_shape(child, described.get(child.name)) for child in children]
    if fixed != children and not pa.types.is_union(type_):
        type_ = with_fields(type_, fixed)
    elif not _is_shape(shape):
        return field
    if _is_shape(shape) and len(shape) <= strip_list_types(type_)[1]:
        type_ = _fix_lists(type_, shape)
    return field.with_type(type_)


def _get_extension(field: pa.Field) -> tuple[str, bytes]:
    """Returns an extension's name and metadata, whether or not its library has registered it."""
    if isinstance(field.type, pa.ExtensionType):
        return field.type.extension_name, field.type.__arrow_ext_serialize__()
    metadata = field.metadata or {}
    name = metadata.get(b"ARROW:extension:name", b"").decode(errors="replace")
    return name, metadata.get(b"ARROW:extension:metadata", b"")


def _parse_sizes(serialized: bytes) -> object:
    """Reads JSON, or the numbers in a pickle. That is never loaded, as it could run code."""
    if not serialized.startswith(b"\x80"):
        return json.loads(serialized)
    operations = [(code.name, argument) for code, argument, _ in pickletools.genops(serialized)]
    if any(name in ("GLOBAL", "STACK_GLOBAL") for name, _ in operations):
        return None
    return [argument for name, argument in operations if name.startswith("BININT")]


def _is_shape(shape: object) -> TypeGuard[list[int]]:
    if not isinstance(shape, list) or not shape:
        return False
    return all(isinstance(size, int) and 0 < size <= _MOST_VALUES for size in shape)


def _make_tensor_type(item: pa.DataType, shape: object) -> pa.DataType:
    if not _is_shape(shape) or math.prod(shape) > _MOST_VALUES:
        raise ValueError("not a shape")
    return pa.fixed_shape_tensor(item, shape)


def _fix_lists(type_: pa.DataType, shape: list[int]) -> pa.DataType:
    if not shape:
        return type_
    item = type_.field(0)
    return pa.list_(item.with_type(_fix_lists(item.type, shape[1:])), shape[0])
