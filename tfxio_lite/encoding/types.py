"""The Arrow schema that a table's own types are read as."""

import json
import re
from collections.abc import Iterable
from functools import lru_cache

import pyarrow as pa

from tfxio_lite.encoding.columns import (
    PAST_NANOSECONDS,
    SEQUENCE,
    SOURCE_SHAPE,
    SOURCE_TENSOR,
    SOURCE_TYPE,
    VECTOR_SIZE,
    is_list,
    strip_list_types,
    wrap_in_lists,
)
from tfxio_lite.errors import DataError, quote
from tfxio_lite.limits import Limits, describe_limit

EXACT_INTEGERS = 2**53  # float64 may round an integer above this

_EXACT_DIGITS = 15  # of a decimal that float64 gives back unchanged
# Many of pyarrow's kernels lack views, which Polars uses for all its strings.
_UNVIEWED = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def plain(type_: pa.DataType) -> pa.DataType:
    """Returns the type of the values behind a dictionary, runs, views or an extension."""
    if isinstance(type_, pa.BaseExtensionType):
        return plain(type_.storage_type)
    if isinstance(type_, pa.DictionaryType | pa.RunEndEncodedType):
        return plain(type_.value_type)
    return type_ if type_.num_fields else _UNVIEWED.get(type_, type_)


def is_text(type_: pa.DataType) -> bool:
    """Returns whether a leaf type is any of Arrow's string or binary types."""
    return "string" in str(type_) or "binary" in str(type_)


def encode_leaf_type(source: pa.DataType, name: str) -> pa.DataType:
    """Returns the type that a table's values are read as. `name` is the column's, for errors."""
    if source in (pa.null(), pa.uint64(), pa.float32(), pa.float64()):
        return source
    if pa.types.is_float16(source):
        return pa.float32()
    if pa.types.is_decimal(source):
        return pa.float64() if source.precision <= _EXACT_DIGITS else pa.large_binary()
    if not pa.types.is_nested(source) and not pa.types.is_interval(source):
        return pa.large_binary() if is_text(source) else pa.int64()
    raise DataError(f"column {quote(name)} has the unsupported type {source}", feature=name)


@lru_cache(maxsize=256)
def _parse_type(text: bytes) -> pa.DataType:
    """Returns the leaf type that pyarrow prints as `text`."""
    name = text.decode()
    if match := re.fullmatch(r"timestamp\[(\w+), tz=(.*)\]", name):
        return pa.timestamp(match[1], match[2])
    if match := re.fullmatch(r"(decimal\d+)\((\d+), (-?\d+)\)", name):
        return getattr(pa, match[1])(int(match[2]), int(match[3]))
    if match := re.fullmatch(r"fixed_size_binary\[(\d+)\]", name):
        return pa.binary(int(match[1]))
    return pa.type_for_alias(name)


def get_source_type(field: pa.Field) -> pa.DataType | None:
    """Returns the type that a field's values had in their table, if its metadata says."""
    text = (field.metadata or {}).get(SOURCE_TYPE)
    return None if text is None else _parse_type(text)


def encode_fields(fields: Iterable[pa.Field], limits: Limits, depth: int = 0) -> list[pa.Field]:
    """Returns the fields that a table's columns become without a TFMD schema.

    `depth` is the number of levels of lists above these fields.
    """
    encoded: dict[str, pa.Field] = {}
    for field in fields:
        if field.name in encoded:
            raise DataError(f"two columns are named {quote(field.name)}", feature=field.name)
        encoded[field.name] = _encode_field(field, limits, depth)
    return list(encoded.values())


def _encode_field(field: pa.Field, limits: Limits, depth: int) -> pa.Field:
    name = field.name
    stated = field  # of `item`, before it is made plain
    item = plain(stated.type)
    tensor = None
    sizes = []  # of each level of lists; None where it is not fixed
    while is_list(item):
        sizes.append(getattr(item, "list_size", None))
        tensor = stated.type if isinstance(stated.type, pa.FixedShapeTensorType) else None
        if pa.types.is_map(item):  # its fields are `key` and `value`, whatever the file says
            item = pa.struct([item.key_field.with_name("key"), item.item_field.with_name("value")])
        else:
            stated = item.field(0)
            item = plain(stated.type)
    levels = max(len(sizes), 1)
    if depth + levels > limits.max_depth:
        limit = describe_limit(limits, "max_depth")
        raise DataError(f"column {quote(name)} is nested deeper than {limit}", feature=name)
    metadata = {} if None in sizes else {SOURCE_SHAPE: ",".join(map(str, sizes))}
    for key, text in (stated.metadata or {}).items():
        if key in (PAST_NANOSECONDS, VECTOR_SIZE):
            metadata[key] = text
    if tensor is not None:
        metadata[SOURCE_TENSOR] = _describe_tensor(tensor)
    if pa.types.is_struct(item):
        item = pa.struct(encode_fields(item, limits, depth + levels))
        needs_no_list = name == SEQUENCE and not depth
    else:
        metadata[SOURCE_TYPE] = str(item)
        item = encode_leaf_type(item, name)
        needs_no_list = item == pa.null()
    type_ = wrap_in_lists(item, len(sizes) if needs_no_list else levels)
    return pa.field(name, type_, metadata=metadata or None)


def _describe_tensor(type_: pa.FixedShapeTensorType) -> str:
    """Returns the metadata of tensors with their axes in the order of `to_plain_array`."""
    axes = type_.permutation or range(len(type_.shape))
    names = [type_.dim_names[axis] for axis in axes] if type_.dim_names else None
    return json.dumps({"shape": [type_.shape[axis] for axis in axes], "dim_names": names})


def declared_fields(declared: Iterable[pa.Field], found: Iterable[pa.Field]) -> list[pa.Field]:
    """Returns a TFMD schema's fields, in as many levels of lists as the file's, if that has more.

    They keep the source type that was found, so that all files' times are read in one unit.
    A feature without a type takes that of its column.
    """
    by_name = {field.name: field for field in found}
    fields = []
    for field in declared:
        if field.name in by_name:
            other = by_name[field.name]
            item, depth = strip_list_types(field.type)
            other_item, other_depth = strip_list_types(other.type)
            if pa.types.is_struct(item) and pa.types.is_struct(other_item):
                item = pa.struct(declared_fields(item, other_item))
            elif item == pa.null():
                item = other_item
            field = other.with_type(wrap_in_lists(item, max(depth, other_depth)))
        fields.append(field)
    return fields


def without_metadata(fields: Iterable[pa.Field]) -> list[pa.Field]:
    """Returns the fields with no metadata at any level."""
    bare = []
    for field in fields:
        item, depth = strip_list_types(field.type)
        if pa.types.is_struct(item):
            item = pa.struct(without_metadata(item))
        bare.append(pa.field(field.name, wrap_in_lists(item, depth)))
    return bare
