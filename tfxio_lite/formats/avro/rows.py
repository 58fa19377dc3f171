"""Decodes an Avro block into Python rows with fastavro, and converts those to Arrow."""

import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import pyarrow as pa

from tfxio_lite.errors import DataError, quote, require
from tfxio_lite.formats.avro.bounds import CountingStream
from tfxio_lite.formats.avro.container import Block
from tfxio_lite.formats.avro.types import (
    RECURSION_DEPTH,
    Node,
    Translator,
    make_struct_converter,
    make_struct_type,
)
from tfxio_lite.limits import Limits

Row = dict[str, object]


@dataclass(frozen=True)
class RowDecoder:
    """Decodes the rows of the files that have one Avro schema.

    Attributes:
        columns: The type of each column, in the order of its bytes in a row.
        parsed: The schema of a row, as `fastavro.parse_schema` returned it.
        recursive: The name of a type that holds itself, if there is one.
        has_empty_items: Whether the items of some array take no bytes.
        limits: Size limits on the input.
    """

    columns: dict[str, Node]
    parsed: object
    recursive: str | None
    has_empty_items: bool
    limits: Limits

    def decode(self, block: Block) -> Iterator[tuple[Row, int]]:
        """Yields each row with its rough size, or raises a DataError that names the damaged one."""
        read = require("fastavro", "avro").schemaless_reader
        counting = CountingStream(block.data, self.limits) if self.has_empty_items else None
        stream = counting or io.BytesIO(block.data)
        counted = 0
        for record in range(block.first_row, block.first_row + block.num_rows):
            start = stream.tell()
            try:
                row = read(stream, self.parsed)
            except DataError as error:
                raise DataError(error.reason, record=record) from None
            except (EOFError, IndexError, ValueError, OverflowError) as error:
                stream.seek(start)
                raise self._explain_failure(stream, record, error) from error
            size = stream.tell() - start
            if counting:
                size += counting.empty_reads - counted
                counted = counting.empty_reads
            yield row, size
        if (end := stream.tell()) != len(block.data):
            reason = f"a block is damaged: its rows end at byte {end} of {len(block.data)}"
            raise DataError(reason, record=block.first_row)

    def _explain_failure(self, stream: io.BytesIO, record: int, error: Exception) -> DataError:
        """Decodes the row again, column by column, to name the one at fault."""
        fault = "is damaged"
        if self.recursive and isinstance(error, IndexError):
            fault = f"nests {quote(self.recursive)} more than {RECURSION_DEPTH} deep, or {fault}"
        for name, node in self.columns.items():
            try:
                require("fastavro", "avro").schemaless_reader(stream, node.wire)
            except type(error):
                reason = f"column {quote(name)} {fault}: {error!r}"
                return DataError(reason, record=record, feature=name)
        return DataError(f"the row {fault}: {error!r}", record=record)


@lru_cache(maxsize=32)
def make_decoder(schema: bytes, limits: Limits) -> RowDecoder:
    """Returns the decoder for the JSON schema in a file's header."""
    fastavro = require("fastavro", "avro")
    translator = Translator(limits)
    try:
        row = translator.translate_row(json.loads(schema))
    except DataError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise DataError(f"the Avro schema is not valid: {error!r:.200}") from error
    parsed = fastavro.parse_schema(row.wire)
    return RowDecoder(
        row.fields or {}, parsed, translator.recursive, translator.has_empty_items, limits
    )


def convert_rows(rows: list[Row], columns: dict[str, Node], first_row: int) -> pa.RecordBatch:
    """Returns these columns of the rows as Arrow. Errors number the rows from `first_row`."""
    convert = make_struct_converter(columns)
    try:
        structs = pa.array(map(convert, rows) if convert else rows, make_struct_type(columns))
    except (ValueError, OverflowError):
        _check_each_value(rows, columns, first_row)
        raise
    return pa.RecordBatch.from_struct_array(structs)


def _check_each_value(rows: list[Row], columns: dict[str, Node], first_row: int) -> None:
    """Raises a DataError for the first value that Arrow refuses, as Arrow does not say which."""
    for record, row in enumerate(rows, first_row):
        for name, node in columns.items():
            try:
                pa.array([node.convert(row[name]) if node.convert else row[name]], node.arrow)
            except (ValueError, OverflowError) as error:
                reason = f"column {quote(name)} does not fit its Avro type: {error!s:.200}"
                raise DataError(reason, record=record, feature=name) from error
