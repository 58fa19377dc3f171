"""Merges encoded schemas into one that the rows of each can be cast to.

Files and batches go through the same rules, in `_merge_field`. They differ only in the order of
the merged columns, and in how a clash is reported.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa

from tfxio_lite.encoding.columns import (
    PAST_NANOSECONDS,
    SEQUENCE,
    SOURCE_SHAPE,
    SOURCE_TYPE,
    Path,
    is_pandas_index,
    strip_list_types,
    wrap_in_lists,
)
from tfxio_lite.encoding.types import encode_leaf_type, get_source_type, is_text
from tfxio_lite.errors import DataError, quote


@dataclass
class _Clash(Exception):
    """No type holds the values of both fields."""

    name: str  # with those of its parents, as in "user.age"
    first: pa.Field
    second: pa.Field


def unify_schemas(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """Returns a schema that batches of all these can be cast to. Sorted columns stay sorted.

    Raises:
        DataError: If two of them give a feature types that clash.
    """
    remaining = iter(schemas)
    whole = previous = next(remaining, pa.schema([]))
    try:
        for schema in remaining:
            if not schema.equals(previous, check_metadata=True):
                fields = _merge_fields(list(whole), list(schema), keep_sorted=True)
                whole = pa.schema(fields, whole.metadata)
            previous = schema
    except _Clash as clash:
        raise DataError(
            f"feature {quote(clash.name)} holds {_describe(clash.first)} in one batch, "
            f"but {_describe(clash.second)} in another",
            feature=clash.name,
        ) from None
    return whole


def unify_file_schemas(files: Iterable[tuple[str, list[pa.Field]]]) -> pa.Schema:
    """Returns a schema that all files can be cast to, with columns in the order they are met in.

    Args:
        files: Each file's path and encoded fields.

    Raises:
        DataError: If two files give a column types that clash. It names both files.
    """
    merged: list[pa.Field] = []
    earlier: dict[str, list[pa.Field]] = {}
    for path, fields in files:
        try:
            merged = _merge_fields(merged, fields)
        except _Clash:
            raise _explain_clash(path, fields, earlier) from None
        earlier[path] = fields
    return pa.schema(merged)


def _explain_clash(
    path: str, fields: list[pa.Field], earlier: dict[str, list[pa.Field]]
) -> DataError:
    """Returns the error that names the first of the earlier files that this one clashes with."""
    for other_path, other_fields in earlier.items():
        try:
            _merge_fields(other_fields, fields)
        except _Clash as clash:
            return DataError(
                f"column {quote(clash.name)} holds {_describe(clash.second, hidden_lists=1)} "
                f"here, but {_describe(clash.first, hidden_lists=1)} in {other_path}",
                file=path,
                feature=clash.name,
            )
    return DataError("no type holds a column of this file and of those before it", file=path)


def _describe(field: pa.Field, hidden_lists: int = 0) -> str:
    """Returns a field's type in words. A file's reader never sees the list around a scalar."""
    item, depth = strip_list_types(field.type)
    leaf = "structs" if pa.types.is_struct(item) else get_source_type(field) or item
    return "lists of " * (depth - hidden_lists) + str(leaf)


def _merge_fields(
    first: list[pa.Field], second: list[pa.Field], parent: Path = (), keep_sorted: bool = False
) -> list[pa.Field]:
    """Returns the fields of both lists, matched by name."""
    merged = {field.name: field for field in first}
    for field in second:
        known = merged.setdefault(field.name, field)
        if not known.equals(field, check_metadata=True):
            merged[field.name] = _merge_field(known, field, (*parent, field.name), keep_sorted)
    if keep_sorted and len(merged) > len(first):
        return _sort_like(merged.values(), first, second, is_top_level=not parent)
    return list(merged.values())


def _merge_field(first: pa.Field, second: pa.Field, path: Path, keep_sorted: bool) -> pa.Field:
    """Returns a field that holds the values of both, with the metadata that is true of both."""
    a, a_depth = strip_list_types(first.type)
    b, b_depth = strip_list_types(second.type)
    theirs = second.metadata or {}
    metadata = {
        key: text for key, text in (first.metadata or {}).items() if theirs.get(key) == text
    }
    if a == pa.null() and a_depth <= b_depth:
        return _copy_field(second, keep_shape=not a_depth or SOURCE_SHAPE in metadata)
    if b == pa.null() and b_depth <= a_depth:
        return _copy_field(first, keep_shape=not b_depth or SOURCE_SHAPE in metadata)
    item = None
    if a_depth == b_depth and pa.types.is_struct(a) == pa.types.is_struct(b):
        if pa.types.is_struct(a):
            item = pa.struct(_merge_fields(list(a), list(b), path, keep_sorted))
        elif not (get_source_type(first) and get_source_type(second)):
            item = _widen_encoded_types(a, b)
        elif source := _widen_source_types(get_source_type(first), get_source_type(second)):
            is_far = any(PAST_NANOSECONDS in field.metadata for field in (first, second))
            if is_far and pa.types.is_timestamp(source):
                source = pa.timestamp("us", source.tz)
                metadata[PAST_NANOSECONDS] = b""
            item = encode_leaf_type(source, first.name)
            metadata[SOURCE_TYPE] = str(source).encode()
        elif is_pandas_index(first.name):  # any labels can be text, and they are no feature
            item = pa.large_binary()
            metadata[SOURCE_TYPE] = str(pa.large_string()).encode()
    if item is None:
        raise _Clash(".".join(path), first, second)
    return pa.field(first.name, wrap_in_lists(item, a_depth), metadata=metadata or None)


def _copy_field(field: pa.Field, keep_shape: bool) -> pa.Field:
    """Copies a field, and without `keep_shape` drops the fixed shape that its metadata states."""
    metadata = dict(field.metadata or {})
    if not keep_shape:
        metadata.pop(SOURCE_SHAPE, None)
    return pa.field(field.name, field.type, metadata=metadata or None)


def _widen_encoded_types(a: pa.DataType, b: pa.DataType) -> pa.DataType | None:
    """Returns a type for both, or None. As in tf.Example, integers, floats and bytes never mix."""
    if a == b:
        return a
    if is_text(a) and is_text(b):
        return _widen_text_types(a, b)
    if pa.types.is_floating(a) and pa.types.is_floating(b):
        return pa.float64()
    if pa.types.is_integer(a) and pa.types.is_integer(b):
        return pa.int64()
    return None


def _widen_text_types(a: pa.DataType, b: pa.DataType) -> pa.DataType:
    are_strings = "string" in str(a) and "string" in str(b)
    return pa.large_string() if are_strings else pa.large_binary()


def _widen_source_types(a: pa.DataType, b: pa.DataType) -> pa.DataType | None:
    """Returns a type for the values of two tables' columns, or None."""
    if is_text(a) and is_text(b) and a != b:
        return _widen_text_types(a, b)
    if any(map(pa.types.is_integer, (a, b))) and any(map(pa.types.is_floating, (a, b))):
        return pa.float64()
    schemas = [pa.schema([("", a)]), pa.schema([("", b)])]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except (pa.ArrowTypeError, pa.ArrowInvalid):
        return None


def _sort_like(
    merged: Iterable[pa.Field], first: list[pa.Field], second: list[pa.Field], is_top_level: bool
) -> list[pa.Field]:
    """Sorts the merged fields as a decoder does, if both lists were. Sequences always go last."""
    # A column of raw records comes after even those, whatever its name.
    ends_in_raw_records = (
        is_top_level
        and first[-1:] == second[-1:]
        and first[-1].type == pa.large_list(pa.large_binary())
        and not first[-1].metadata
    )
    raw_name = first[-1].name if ends_in_raw_records else None

    def rank(field: pa.Field) -> tuple[bool, bool, str]:
        return field.name == raw_name, field.name == SEQUENCE, field.name

    if all(fields == sorted(fields, key=rank) for fields in (first, second)):
        return sorted(merged, key=rank)
    return sorted(merged, key=lambda field: field.name == SEQUENCE)
