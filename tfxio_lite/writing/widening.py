"""Brings batches with plain columns under one schema that Parquet can write and read."""

from collections.abc import Container, Sequence

import pyarrow as pa

from tfxio_lite.encoding.casts import cast_column, make_null_column, to_plain_array
from tfxio_lite.encoding.columns import (
    SEQUENCE,
    get_children,
    is_list,
    make_batch,
    make_lists,
    make_structs,
    split_lists,
)

_FIXED = (pa.FixedSizeListType, pa.FixedShapeTensorType)


def widen_batch(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Casts a batch to a schema that `unify_schemas` made from its own and others."""
    if batch.schema.equals(schema, check_metadata=True):
        return batch
    found = dict(zip(batch.schema.names, batch.columns, strict=True))
    columns = [_widen(found.get(field.name), field, len(batch)) for field in schema]
    return make_batch(columns, schema, len(batch))


def _widen(array: pa.Array | None, field: pa.Field, length: int) -> pa.Array:
    """Returns an array in the field's type, or `length` nulls in place of a missing one."""
    type_ = field.type
    if array is None or array.type == pa.null():
        return (
            make_null_column(length, type_) if field.name == SEQUENCE else pa.nulls(length, type_)
        )
    if array.type == type_:
        return array
    if pa.types.is_struct(type_):
        found = get_children(array)
        children = [_widen(found.get(child.name), child, length) for child in type_]
        return make_structs(type_, length, children, array)
    if is_list(type_):
        splits, items = split_lists(to_plain_array(array))
        items = _widen(items, type_.field(0).with_name(field.name), len(items))
        return make_lists(splits, items, array).cast(type_)
    return cast_column(array, field, type_)


def unfix_columns_with_nulls(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Returns a batch with ordinary lists in the columns that have a null fixed-size list."""
    names = {
        field.name
        for index, field in enumerate(batch.schema)
        if _has_fixed_lists(field.type) and _has_null_fixed_lists(batch.column(index))
    }
    return widen_batch(batch, _unfix_fields(batch.schema, names)) if names else batch


def unfix_differing_columns(schemas: Sequence[pa.Schema]) -> list[pa.Schema]:
    """Returns the schemas with fixed-size lists only in the columns that all of them share."""
    if all(schema.equals(schemas[0]) for schema in schemas):
        return list(schemas)
    fixed = {(f.name, f.type) for schema in schemas for f in schema if _has_fixed_lists(f.type)}
    names = {
        name
        for name, type_ in fixed
        for schema in schemas
        if schema.get_field_index(name) < 0 or schema.field(name).type != type_
    }
    return [_unfix_fields(schema, names) if names else schema for schema in schemas]


def _unfix_fields(schema: pa.Schema, names: Container[str]) -> pa.Schema:
    fields = [f.with_type(_unfix_type(f.type)) if f.name in names else f for f in schema]
    return pa.schema(fields, schema.metadata)


def _unfix_type(type_: pa.DataType) -> pa.DataType:
    if not _has_fixed_lists(type_):
        return type_
    if isinstance(type_, pa.FixedShapeTensorType):
        return pa.large_list(type_.value_type)
    if is_list(type_):
        return pa.large_list(_unfix_type(type_.field(0).type))
    return pa.struct([field.with_type(_unfix_type(field.type)) for field in type_])


def _has_fixed_lists(type_: pa.DataType) -> bool:
    if isinstance(type_, _FIXED):
        return True
    if is_list(type_):
        return _has_fixed_lists(type_.field(0).type)
    return isinstance(type_, pa.StructType) and any(_has_fixed_lists(f.type) for f in type_)


def _has_null_fixed_lists(array: pa.Array) -> bool:
    if isinstance(array.type, _FIXED) and array.null_count:
        return True
    if is_list(array.type) and _has_fixed_lists(array.type.field(0).type):
        return _has_null_fixed_lists(split_lists(array)[1])
    return isinstance(array, pa.StructArray) and any(map(_has_null_fixed_lists, array.flatten()))
