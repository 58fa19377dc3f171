"""A table in memory, as a Format."""

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from tfxio_lite.encoding.columns import Path
from tfxio_lite.encoding.layouts import expand_batch
from tfxio_lite.formats.interface import Fragment, Size
from tfxio_lite.formats.tables.format import ExtendedFormat
from tfxio_lite.storage.files import File

_FRAGMENT_BYTES = 2**22
_MOST_FRAGMENT_ROWS = 2**14
_SAMPLES = 8
_SAMPLE_ROWS = 16


class MemoryFormat(ExtendedFormat):
    """Reads slices of one table, whatever the file.

    Its fragments and its digest depend on the table's values, and not on how it is cut into
    chunks. So a seed keeps its order when a query is run again.

    Attributes:
        size: An estimate of the table's bytes. It is never 0, as an empty file is not read.
    """

    indexed = True

    def __init__(self, table: pa.Table) -> None:
        self._table = table
        self._first_row = 0
        no_rows = [pa.nulls(0, type_) for type_ in table.schema.types]
        self._schema = expand_batch(pa.RecordBatch.from_arrays(no_rows, schema=table.schema)).schema
        self._stated_schema = table.schema.serialize()  # its extensions and metadata give shapes
        self._digest: bytes | None = None
        self._row_bytes = row_bytes = self._estimate_row_bytes()
        self._fragment_rows = max(1, min(_FRAGMENT_BYTES // row_bytes, _MOST_FRAGMENT_ROWS))
        self.size = max(row_bytes * len(table), 1)

    def schema(self, file: File) -> pa.Schema:
        return pa.ipc.read_schema(self._stated_schema)

    def split(self, file: File) -> list[Fragment]:
        total = len(self._table)
        length = self._fragment_rows
        return [Fragment(file, row, min(length, total - row)) for row in range(0, total, length)]

    def measure(self, fragments: Sequence[Fragment]) -> list[Size]:
        return [Size((fragment.num_rows or 0) * self._row_bytes, 0) for fragment in fragments]

    def read(self, fragment: Fragment, columns: Sequence[Path]) -> Iterator[pa.RecordBatch]:
        wanted = {path[0] for path in columns}
        indices = [index for index, name in enumerate(self._schema.names) if name in wanted]
        rows = self._table.slice(fragment.first_row - self._first_row, fragment.num_rows)
        for batch in rows.to_batches(self._fragment_rows):
            yield expand_batch(batch.select(indices))

    def keep_rows(self, first_row: int, count: int) -> "MemoryFormat":
        """Returns a format that reads only the fragments of these rows, and pickles no others."""
        kept = object.__new__(MemoryFormat)  # `copy` would serialize the table
        rows = self._table.slice(first_row, count)
        vars(kept).update(vars(self), _table=rows, _first_row=first_row)
        return kept

    def find_digest(self) -> bytes:
        """Returns a hash of the table's columns and values. The first call reads them all."""
        if self._digest is None:
            digest = hashlib.sha256(self._schema.remove_metadata().serialize())
            for row in range(0, len(self._table), self._fragment_rows):
                digest.update(self._serialize_rows(row, self._fragment_rows))
            self._digest = digest.digest()
        return self._digest

    def __getstate__(self) -> dict[str, object]:
        """pyarrow's own pickle of a slice holds all of its parent's buffers, but IPC does not."""
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, self._schema) as writer:
            for batch in self._table.to_batches(self._fragment_rows):
                writer.write_batch(expand_batch(batch))
        return vars(self) | {"_table": sink.getvalue()}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _table=pa.ipc.open_stream(state["_table"]).read_all())

    def _estimate_row_bytes(self) -> int:
        total = len(self._table)
        starts = range(0, total, max(total // _SAMPLES, _SAMPLE_ROWS))
        rows = sum(min(_SAMPLE_ROWS, total - start) for start in starts)
        size = sum(self._serialize_rows(start, _SAMPLE_ROWS).size for start in starts)
        return max(size // max(rows, 1), 1)

    def _serialize_rows(self, start: int, count: int) -> pa.Buffer:
        """Returns bytes that are the same for the same values."""
        batches = self._table.slice(start, count).to_batches()
        rows = pa.Table.from_batches(map(expand_batch, batches), self._schema).combine_chunks()
        (batch,) = rows.to_batches()
        # This copy drops the offsets of slices, and whatever lies under nulls.
        return batch.take(np.arange(len(batch))).serialize()
