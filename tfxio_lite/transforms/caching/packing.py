"""Packs a cache's rows as tf.Examples, without loss, and reads them back.

A row then lies in one place. Gathering shuffled rows from columns takes much longer.
Features are named by their columns' numbers. Doubles keep their bits, as integers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from tfxio_lite._native import _core
from tfxio_lite.encoding.native import export_batch, import_batch
from tfxio_lite.errors import DataError
from tfxio_lite.formats.chunk import Chunk
from tfxio_lite.formats.records.encoder import encode_records
from tfxio_lite.formats.records.example import KINDS, ExampleColumns
from tfxio_lite.formats.records.messages import Message
from tfxio_lite.formats.records.record_chunk import Records
from tfxio_lite.formats.tables.table_reader import TableReader
from tfxio_lite.limits import Limits

_INTEGERS = pa.large_list(pa.int64())
_AS_THEY_ARE = [pa.large_list(item) for item in KINDS]
_AS_BITS = [pa.large_list(pa.float64()), pa.large_list(pa.uint64())]
_WIDENED = [
    pa.large_list(item)
    for item in (pa.int8(), pa.int16(), pa.int32(), pa.uint8(), pa.uint16(), pa.uint32())
]


class UnpackableError(Exception):
    """A tf.Example cannot hold some rows, as with nested columns or a null inside a list."""


def check_packable(schema: pa.Schema) -> None:
    """Raises an UnpackableError unless all columns are lists of numbers or strings."""
    packable = _AS_THEY_ARE + _AS_BITS + _WIDENED
    if not schema.names or not all(type_ in packable for type_ in schema.types):
        raise UnpackableError


def pack(rows: pa.RecordBatch) -> pa.RecordBatch:
    """Returns one column of serialized rows, or raises an UnpackableError."""
    columns = list(map(_convert, rows.columns))
    batch = pa.RecordBatch.from_arrays(columns, list(map(str, range(len(columns)))))
    try:
        records = encode_records(batch, allow_loss=False)
    except DataError:
        raise UnpackableError from None
    return pa.record_batch({"rows": pa.array(records, pa.large_binary())})


def _convert(column: pa.Array) -> pa.Array:
    if column.type in _AS_THEY_ARE:
        return column
    return column.view(_INTEGERS) if column.type in _AS_BITS else column.cast(_INTEGERS)


@dataclass(frozen=True)
class PackedReader(TableReader):
    """Reads a format whose batches are what `pack` made of rows with the schema `stored`."""

    stored: pa.Schema

    def make_chunk(self, rows: pa.RecordBatch, start: int, stop: int) -> Chunk:
        return Records.of(rows.column(0)[start:stop])

    def decode(self, chunk: Chunk, batch_size: int) -> list[pa.RecordBatch]:
        return [import_batch(each, self.schema) for each in self.decode_natively(chunk, batch_size)]

    def decode_natively(self, chunk: Chunk, batch_size: int) -> list[_core.Batch]:
        """The core's batches have no names and no types, so they can be seen under any schema."""
        records = Records(chunk.spans, chunk.owners)
        batches: Sequence[_core.Batch] = self._decoder.decode_natively(records, batch_size)
        if self._wide_schema is None:
            return list(batches)
        narrowed = (import_batch(each, self._wide_schema).cast(self.schema) for each in batches)
        return [export_batch(each).gather_all(borrow=False) for each in narrowed]

    @cached_property
    def _decoder(self) -> ExampleColumns:
        fields = [
            (
                str(self.stored.get_field_index(f.name)),
                f.type if f.type in _AS_THEY_ARE else _INTEGERS,
            )
            for f in self.schema
        ]
        return ExampleColumns(pa.schema(fields), Message.EXAMPLE, Limits())

    @cached_property
    def _wide_schema(self) -> pa.Schema | None:
        """The schema of the decoded batches, if some of their integers must be narrowed again."""
        wide = pa.schema(f.with_type(_INTEGERS) if f.type in _WIDENED else f for f in self.schema)
        return None if wide.types == self.schema.types else wide
