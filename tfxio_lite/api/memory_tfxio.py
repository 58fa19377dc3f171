"""The source of a table in memory."""

from __future__ import annotations

import sys
from collections.abc import Sequence, Sized
from typing import Any, Protocol

import pyarrow as pa

from tfxio_lite.api.file_tfxio import FileTFXIO
from tfxio_lite.api.schemas import SchemaLike, asks_to_infer, load_schema, make_source
from tfxio_lite.api.tfxio import TFXIO
from tfxio_lite.errors import DataError, errors_name_file
from tfxio_lite.formats.tables.memory_table import MemoryFormat
from tfxio_lite.formats.tables.table_config import TableConfig
from tfxio_lite.limits import Limits
from tfxio_lite.storage.listing import FileSet
from tfxio_lite.storage.memory_store import PATH, MemoryStore


class ArrowStream(Protocol):
    """A table of any library that can give its rows as Arrow."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


def is_table(value: object) -> bool:
    """Tells a table from files. A Series, which has a stream and a dtype, is a list of paths."""
    is_stream = hasattr(value, "__arrow_c_stream__") and not hasattr(type(value), "dtype")
    return is_stream or _is_pandas_frame(value)


class MemoryTFXIO(FileTFXIO):
    """What `open` returns for a table in memory."""

    def __init__(
        self,
        table: object,
        schema: SchemaLike = None,
        *,
        telemetry_descriptors: Sequence[str] | None = None,
        limits: Limits | None = None,
    ) -> None:
        if isinstance(table, TFXIO):
            raise TypeError(
                "this is a source already; to hold its rows in memory, "
                "use open(tfxio_lite.unwrap(source.ToTable()))"
            )
        limits = limits or Limits()
        if not asks_to_infer(schema):  # a wrong path must not use up a stream
            schema = load_schema(schema, limits)
        rows = _to_arrow(table)
        self.is_empty_stream = not len(rows) and not isinstance(table, Sized)
        with errors_name_file(PATH):
            format = MemoryFormat(rows)
        files = FileSet(PATH, store=MemoryStore(format.size, format.find_digest))
        config = TableConfig(format, "memory")
        self._set_source(make_source(files, config, schema, limits), telemetry_descriptors)
        _ = self.NumRows()  # it reads no rows, and refuses unfit columns at the call

    def SaveRowCounts(self) -> None:
        """Raises ValueError, as there are no files to store counts with."""
        raise ValueError("a table in memory has no files to store row counts with, and needs none")


def _is_pandas_frame(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame)


def _to_arrow(table: object) -> pa.Table:
    """Returns all of a table's rows, in its own memory where Arrow can use that."""
    try:
        if isinstance(table, pa.Table):
            return table
        if _is_pandas_frame(table):  # before version 2.2, it has no stream
            return pa.Table.from_pandas(table)
        if isinstance(table, pa.RecordBatchReader):  # so that its own errors keep their types
            return table.read_all()
        return pa.RecordBatchReader.from_stream(table).read_all()
    except (pa.ArrowException, OverflowError) as error:
        reason = "; ".join(map(str, error.args))  # pandas' column is in the second
        raise DataError(f"it cannot be read as an Arrow table: {reason}", file=PATH) from error
