"""Prepares a source's rows for Ray and Spark, which need one schema for all batches."""

from collections.abc import Sequence
from functools import partial

import pyarrow as pa

from tfxio_lite.analysis.plain_columns import find_plain_columns
from tfxio_lite.encoding.columns import Path
from tfxio_lite.encoding.joining import cast_to_schema
from tfxio_lite.encoding.selecting import select_batch
from tfxio_lite.scan.tasks import EngineRows
from tfxio_lite.sources.access import (
    HasRows,
    get_file_source,
    get_selection,
    get_unified_schema,
    narrow_columns,
    select_columns,
)
from tfxio_lite.sources.selection import Columns


def prepare_rows(io: HasRows, columns: Columns | None, plain: bool) -> EngineRows:
    """Returns some columns of a source of files. Without a schema, this reads all rows once."""
    selected = select_columns(io, columns)
    source = get_file_source(selected).without_cache()  # which each machine would build whole
    if plain:
        plain_columns = find_plain_columns(io, columns)
        return EngineRows(source.scannable, plain_columns.schema, plain_columns.convert)
    schema = get_unified_schema(selected)
    selection = None if source.batch_schema is None else get_selection(selected)
    return EngineRows(source.scannable, schema, partial(_conform, schema, selection))


def narrow_rows(
    io: HasRows, columns: Columns | None, plain: bool, schema: pa.Schema, names: Sequence[str]
) -> EngineRows:
    """Returns some columns of the `schema` that `prepare_rows` gave, and reads no rows for that."""
    source = get_file_source(narrow_columns(select_columns(io, columns), names)).without_cache()
    if plain:
        plain_columns = find_plain_columns(io, columns).select(names)
        return EngineRows(source.scannable, plain_columns.schema, plain_columns.convert)
    schema = pa.schema(map(schema.field, names), schema.metadata)
    return EngineRows(source.scannable, schema, partial(cast_to_schema, schema=schema))


def _conform(
    schema: pa.Schema, selection: tuple[Path, ...] | None, batch: pa.RecordBatch
) -> pa.RecordBatch:
    return cast_to_schema(select_batch(batch, selection) if selection else batch, schema)
