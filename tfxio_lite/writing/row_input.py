"""Gives `write` one interface to its sources: batches, a table, or the files of a TFXIO."""

import itertools
import operator
import os
from collections.abc import Generator, Iterator, Sized
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from types import GeneratorType
from typing import Any

import pyarrow as pa

from tfxio_lite.errors import DataError, locate, translate_rows
from tfxio_lite.hashing import digest_fully
from tfxio_lite.options import ONE_PASS
from tfxio_lite.scan.catalog import Catalog
from tfxio_lite.scan.read import choose_batch_size, scan
from tfxio_lite.scan.traced_chunks import TracedChunk
from tfxio_lite.storage.files import SECOND, File, LocalStore, get_store
from tfxio_lite.storage.listing import FileSet


class Rows:
    """The rows to write. This base class takes any iterable of batches, or an Arrow stream.

    Attributes:
        schema: The schema of the empty file that is written if there are no rows.
        identity: A digest that changes whenever the rows may have, or None if there is none.
            With it, a resumed job skips the written rows, and need not compare them.
        files: The files that they are read from, if known. Then they can be read more than once.
        is_empty_stream: Whether those files stand for a stream that gave no rows.
    """

    identity: str | None = None
    files: FileSet | None = None
    is_empty_stream = False

    def __init__(self, source: Any) -> None:  # whatever the user passed to `write`
        if isinstance(source, str | bytes | os.PathLike):
            raise TypeError("the source is a path; pass tfxio_lite.open(path)")
        if type(source) is GeneratorType and source.gi_frame is None:
            raise ValueError("the generator is used up, so there would be no rows; pass a new one")
        is_stream = hasattr(source, "__arrow_c_stream__")
        self._is_table = is_stream and isinstance(source, Sized)
        if is_stream and not isinstance(source, pa.RecordBatchReader):
            source = pa.RecordBatchReader.from_stream(source)
        self.schema = source.schema if isinstance(source, pa.RecordBatchReader) else pa.schema([])
        self._batches = iter(source)

    def may_be_used_up(self) -> bool:
        """Tells whether it gives no batch, unless it is a table or files, which can be empty."""
        if self.files is not None or self._is_table:
            return self.is_empty_stream
        first = list(itertools.islice(self._batches, 1))
        self._batches = itertools.chain(first, self._batches)
        return not first

    def read_from(self, row: int) -> tuple[int, Generator[pa.RecordBatch, None, None]]:
        """Returns a row at or before `row`, and the batches from that row on."""
        return 0, (batch for batch in self._batches)

    def locate_errors(self, first_row: int) -> AbstractContextManager[None]:
        """Restates an error's row, in a batch that starts at `first_row`, as one of the source."""
        return translate_rows(lambda row: first_row + row)


class DecodedRows(Rows):
    """The rows that a user's graph or clauses make of some files, any number for each record."""

    def __init__(self, files: FileSet, catalog: Catalog) -> None:
        self.files = files
        self.schema = pa.schema([]) if catalog.decoder.schema is None else catalog.decoder.schema
        self._catalog = catalog

    def read_from(self, row: int) -> tuple[int, Generator[pa.RecordBatch, None, None]]:
        options = ONE_PASS._replace(batch_size=choose_batch_size(self._catalog))
        return 0, scan(self._catalog, options)


class FileRows(DecodedRows):
    """One row for each record or row of the files. So reads can skip, and errors name the file.

    Args:
        files: Where the rows are.
        catalog: The files as they were listed, and their reader.
        description: The schema and options that decide the rows, as plain data. None if user code
            decides them too.
    """

    def __init__(self, files: FileSet, catalog: Catalog, description: object) -> None:
        super().__init__(files, catalog)
        versions = [_find_version(file) for file in catalog.files]
        if description is not None and all(versions):
            self.identity = digest_fully((description, versions))

    def read_from(self, row: int) -> tuple[int, Generator[pa.RecordBatch, None, None]]:
        size = choose_batch_size(self._catalog)
        options = ONE_PASS._replace(batch_size=size, start_batch=row // size)
        return row - row % size, scan(self._catalog, options)

    @contextmanager
    def locate_errors(self, first_row: int) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            if error.row is not None:
                row = first_row + error.row
                for index, file in enumerate(self._catalog.files):
                    if row < self._catalog.count(index):
                        locate(error, file.path, row)
                        break
                    row -= self._catalog.count(index)
            raise


class ShapedRows(FileRows):
    """The rows that functions with versions make. No function meets a row that is written."""

    def read_from(self, row: int) -> tuple[int, Generator[pa.RecordBatch, None, None]]:
        return row, self._read_from(row)

    def _read_from(self, row: int) -> Generator[pa.RecordBatch, None, None]:
        catalog = self._catalog
        if catalog.shaping.test:
            catalog.list_files()  # the user's cache keeps what the filters say, for a later run
        size = choose_batch_size(catalog)
        batch, done = divmod(row, size)

        def decode_rest(chunk: TracedChunk, batch_size: int) -> list[pa.RecordBatch]:
            rest = chunk.slice(done, len(chunk))
            with translate_rows(partial(operator.add, done)):
                return catalog.decoder.decode(rest, batch_size) if len(rest) else []

        options = ONE_PASS._replace(batch_size=size, start_batch=batch)
        if done:
            yield from scan(catalog, options, decode_rest, max_rows=size)
            options = options._replace(start_batch=batch + 1)
        yield from scan(catalog, options)

    def locate_errors(self, first_row: int) -> AbstractContextManager[None]:  # type: ignore[override]
        return Rows.locate_errors(self, first_row)  # a row's number is not its record's


def _find_version(file: File) -> tuple[object, ...] | None:
    """Returns what changes whenever a file's content does, or None if its store shows nothing.

    A fingerprint only samples the content. A time in whole seconds misses a quick replacement.
    """
    if file.modified is None or file.modified % SECOND == 0:
        return None
    if isinstance(get_store(file), LocalStore):  # where a copy can keep the modification time
        return file.path, file.modified, os.stat(file.path).st_ctime_ns
    return file.path, file.modified
