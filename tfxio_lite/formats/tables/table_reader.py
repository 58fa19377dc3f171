"""The Reader of every Format: gives its tables the common encoding."""

from collections.abc import Collection, Generator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import BinaryIO

import pyarrow as pa

from tfxio_lite._native import _core
from tfxio_lite.encoding.columns import (
    Int64s,
    Path,
    find_leaves,
    make_batch,
    prune_fields,
)
from tfxio_lite.encoding.native import TableExporter, import_batch
from tfxio_lite.encoding.types import without_metadata
from tfxio_lite.errors import DataError, errors_name_file
from tfxio_lite.formats.bounds import Bounds
from tfxio_lite.formats.chunk import Chunk
from tfxio_lite.formats.interface import Block, Fragment, Size
from tfxio_lite.formats.tables.format import Format, extend
from tfxio_lite.formats.tables.table_schemas import find_table_schema
from tfxio_lite.formats.text_files import open_text
from tfxio_lite.formats.threads import SpareThreads
from tfxio_lite.limits import Limits
from tfxio_lite.storage.files import File

_TEXT_BLOCK_FACTOR = 4  # saved positions rest on it


@dataclass(frozen=True)
class TableReader:
    """Reads the files of one Format, and casts their rows to one encoded schema."""

    format: Format
    layout: pa.Schema  # with the source types in its metadata
    declared: bool  # whether a TFMD schema gave it

    @staticmethod
    def of(
        format: Format, files: Sequence[File], declared: pa.Schema | None, limits: Limits
    ) -> "TableReader":
        """Returns a reader of the `declared` schema, or else of the columns of all the files."""
        layout = find_table_schema(format, files, declared, limits)
        return TableReader(format, layout, declared=declared is not None)

    @cached_property
    def schema(self) -> pa.Schema:
        """The schema of every batch."""
        return pa.schema(without_metadata(self.layout)) if self.declared else self.layout

    @property
    def indexed(self) -> bool:
        """Whether `split` needs no more than a file's metadata."""
        return self.format.indexed

    @property
    def index_key(self) -> object | None:
        """All that decides a file's fragments and blocks, or None if a user's code does."""
        return extend(self.format).index_key

    def describe_rows(self) -> object:
        """Returns the options that decide which rows a file has."""
        return extend(self.format).describe_rows()

    def select(self, paths: Sequence[Path]) -> "TableReader":
        """Returns a reader of only these columns."""
        return replace(self, layout=pa.schema(prune_fields(self.layout, paths)))

    def split(self, file: File, fragment_bytes: int, num_rows: int | None) -> list[Fragment]:
        """Returns a file's fragments, each with its number of rows."""
        with errors_name_file(file.path):
            return self.format.split(file) if file.size else []

    def open(self, file: File) -> BinaryIO:
        """Opens a file, and inflates it if it is compressed as a whole."""
        return open_text(file)

    def cut_blocks(self, file: File, block_bytes: int) -> Generator[Block, None, None] | None:
        """Yields the blocks of a text file. They are larger than asked, as each has its parse."""
        return extend(self.format).cut_blocks(file, _TEXT_BLOCK_FACTOR * block_bytes)

    def measure(self, fragments: Sequence[Fragment]) -> list[Size] | None:
        """Returns the sizes of one file's fragments, if its metadata shows them."""
        with errors_name_file(fragments[0].file.path):
            return extend(self.format).measure(fragments)

    def sample(self, fragment: Fragment) -> Size:
        """Estimates a fragment's size from its first batch, which is what stays open of it."""
        with errors_name_file(fragment.file.path, fragment.first_row):
            columns = [(name,) for name in self.format.schema(fragment.file).names]
            first = next(filter(len, self.format.read(fragment, columns)), None)
        if first is None:
            return Size(0, 0)
        num_bytes = first.nbytes * (fragment.num_rows or 0) // len(first)
        return Size(num_bytes, first.get_total_buffer_size())

    def divide(self, file: File) -> list[Fragment]:
        """Returns the fragments of a file that Beam hands out."""
        with errors_name_file(file.path):
            return self.format.divide(file) if file.size else []

    def read(
        self, fragment: Fragment, threads: SpareThreads
    ) -> Generator[pa.RecordBatch, None, None]:
        """Yields a fragment's rows, still in the file's own types."""
        if not fragment.file.size:
            return
        record = fragment.first_row
        with errors_name_file(fragment.file.path):
            batches = iter(extend(self.format).read_with_threads(fragment, self._leaves, threads))
        while True:
            with errors_name_file(fragment.file.path, record):
                rows = next(batches, None)
            if rows is None:
                return
            record += len(rows)
            yield rows

    def find_bounds(self, fragment: Fragment, names: Collection[str]) -> dict[str, Bounds]:
        """Returns what statistics and folders say of some columns' values in a fragment."""
        with errors_name_file(fragment.file.path):
            return extend(self.format).find_bounds(fragment, names) if fragment.file.size else {}

    def copy_rows(self, rows: pa.RecordBatch, indices: Int64s) -> pa.RecordBatch:
        """Returns some rows, with only the columns of `schema`."""
        rows = rows.select([at for at, name in enumerate(rows.schema.names) if name in self._names])
        if not rows.num_columns:
            return make_batch([], rows.schema, len(indices))
        try:
            return _drop_spare_entries(rows.take(indices))
        except pa.ArrowNotImplementedError:  # for Arrow's view types and run-end encoding
            return self.encode(rows).take(indices)

    def make_chunk(self, rows: pa.RecordBatch, start: int, stop: int) -> Chunk:
        """Hands some rows to the core. Columns that it cannot read as they are get cast first."""
        if stop - start != len(rows):
            rows = rows.slice(start, stop - start)
        try:
            table = self._exporter.export(rows)
        except pa.ArrowException as error:
            raise DataError(f"the rows from here on cannot be converted: {error}", row=0) from error
        return Chunk(table.make_spans(), (table,))

    def decode(self, chunk: Chunk, batch_size: int) -> list[pa.RecordBatch]:
        """Returns compact batches. The values of rows that were read together are not copied."""
        batches = _core.gather(chunk.spans, batch_size, borrow=True)
        return [import_batch(batch, self.schema) for batch in batches]

    def decode_natively(self, chunk: Chunk, batch_size: int) -> list[_core.Batch]:
        """Like `decode`, but the batches stay in the core, and own all their memory."""
        return _core.gather(chunk.spans, batch_size, borrow=False)

    def encode(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        """Casts rows in a file's own types to `schema`."""
        return import_batch(self._exporter.export(rows).gather_all(borrow=True), self.schema)

    @cached_property
    def _names(self) -> frozenset[str]:
        return frozenset(self.layout.names)

    @cached_property
    def _leaves(self) -> list[Path]:
        return [path for path, _ in find_leaves(self.layout)]

    @cached_property
    def _exporter(self) -> TableExporter:
        return TableExporter(self.layout, self.schema)


def _drop_spare_entries(rows: pa.RecordBatch) -> pa.RecordBatch:
    """Expands the dictionaries that have more entries than there are rows, which frees them."""
    for index, field in enumerate(rows.schema):
        if pa.types.is_dictionary(field.type) and len(rows[index].dictionary) > len(rows):
            column = rows[index].dictionary_decode()
            rows = rows.set_column(index, field.with_type(column.type), column)
    return rows
