"""Finds the units that a writer's times had, where Parquet stores them in others.

Parquet has no seconds and no date64, and INT96 has no unit at all. pyarrow reads what is stored,
so the same table would give other numbers from Parquet than from any other format.
"""

import base64
import itertools
from collections.abc import Container, Iterable, Iterator, Mapping

import pyarrow as pa
import pyarrow.parquet as pq

from tfxio_lite.encoding.columns import PAST_NANOSECONDS, SPARK_SCHEMA, list_fields, with_fields
from tfxio_lite.encoding.types import plain
from tfxio_lite.formats.parquet.leaves import Selection

# What Arrow stores in place of the types that Parquet lacks.
_STAND_INS = {
    pa.timestamp("s"): pa.timestamp("ms"),
    pa.time32("s"): pa.time32("ms"),
    pa.date64(): pa.date32(),
}


def find_int96_units(
    footer: pq.FileMetaData, schema: pa.Schema, selection: Selection
) -> dict[int, str | None]:
    """Returns the writer's unit of each selected INT96 leaf, or None if the footer has none."""
    describe = pq.ParquetSchema(footer).column
    numbers = [number for number in selection.times if describe(number).physical_type == "INT96"]
    if not numbers:
        return {}
    written = _read_written_types(footer, schema)
    default = "us" if SPARK_SCHEMA in (footer.metadata or {}) else None
    return {number: getattr(written.get(number), "unit", default) for number in numbers}


def restore_units(
    footer: pq.FileMetaData,
    schema: pa.Schema,
    int96_units: Mapping[int, str | None],
    far: Container[int] = (),
) -> pa.Schema:
    """Returns the schema that pyarrow read, with times in their writer's units.

    Args:
        footer: The file's metadata.
        schema: Its columns, as pyarrow reads them.
        int96_units: What `find_int96_units` gave.
        far: The INT96 leaves of no known unit that nanoseconds cannot hold.
    """
    types = _read_written_types(footer, schema).items()
    written = {number: type_ for number, type_ in types if _without_zone(type_) in _STAND_INS}
    if not written and not int96_units:
        return schema
    numbers = itertools.count()

    def restore(field: pa.Field) -> pa.Field:
        type_ = plain(field.type)
        if children := list_fields(type_):
            restored = list(map(restore, children))
            return field if restored == children else field.with_type(with_fields(type_, restored))
        number = next(numbers)
        if number in far:
            metadata = {PAST_NANOSECONDS: ""}
            return pa.field(field.name, pa.timestamp("us", type_.tz), metadata=metadata)
        if unit := int96_units.get(number):
            return field.with_type(pa.timestamp(unit, type_.tz))
        if number in written and _STAND_INS[_without_zone(written[number])] == _without_zone(type_):
            return field.with_type(written[number])
        return field

    return pa.schema(map(restore, schema), schema.metadata)


def _without_zone(type_: pa.DataType) -> pa.DataType:
    return pa.timestamp(type_.unit) if pa.types.is_timestamp(type_) else type_


def _read_written_types(footer: pq.FileMetaData, schema: pa.Schema) -> dict[int, pa.DataType]:
    """Returns, by leaf number, the types of the times in the Arrow schema that a writer stored."""
    text = (footer.metadata or {}).get(b"ARROW:schema")
    if text is None:
        return {}
    written = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))
    types = list(_list_leaf_types(written))
    if written.names != schema.names or len(types) != footer.num_columns:
        return {}  # a tool has copied it from another file
    return {number: type_ for number, type_ in enumerate(types) if pa.types.is_temporal(type_)}


def _list_leaf_types(fields: Iterable[pa.Field]) -> Iterator[pa.DataType]:
    for field in fields:
        type_ = plain(field.type)
        yield from _list_leaf_types(list_fields(type_)) if type_.num_fields else [type_]
