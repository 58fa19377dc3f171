"""The things that `write` takes rows from."""

import hashlib
import os
import pickle
from collections.abc import Generator
from typing import Any

import pyarrow as pa

from ..errors import DataError
from ..scan.batches import modest_batch_size
from ..tfxio.base import TFXIO
from ..tfxio.files import FileTFXIO


class Source:
    """Rows that are known only by reading them."""

    identity: str | None = None

    def __init__(self, source: Any) -> None:
        if isinstance(source, str | bytes | os.PathLike):
            raise TypeError("the source is a path; pass tfxio_lite.open(path)")
        if isinstance(source, TFXIO):
            source = source._rows(None)
        elif hasattr(source, "__arrow_c_stream__") and not isinstance(source, pa.RecordBatchReader):
            source = pa.RecordBatchReader.from_stream(source)
        self.schema = source.schema if isinstance(source, pa.RecordBatchReader) else pa.schema([])
        self._batches = iter(source)

    def batches(self, row: int) -> tuple[Generator[pa.RecordBatch, None, None], int]:
        """The batches from one at or before `row` on, and the number of their first row."""
        return (batch for batch in self._batches), 0

    def locate(self, error: DataError, row: int) -> None:
        error.row = row

    def is_in(self, folder: str) -> bool:
        return False


class FileSource(Source):
    """Rows that are the same as long as the files and the reader are, and that can be skipped."""

    def __init__(self, io: FileTFXIO) -> None:
        self._io, self._catalog = io, io._catalog()
        reader = self._catalog.reader
        self.schema = pa.schema([]) if reader.schema is None else reader.schema
        files = [(file.path, file.size, file.modified) for file in self._catalog.files]
        # A reader's pickle also holds what it has cached, so only its format's is taken.
        skips = getattr(io, "_skips", None) is not None
        options = pickle.dumps((getattr(io, "_format", None), skips))
        described = repr((type(io).__name__, files, options, self.schema.serialize().to_pybytes()))
        self.identity = hashlib.sha256(described.encode()).hexdigest()

    def batches(self, row: int) -> tuple[Generator[pa.RecordBatch, None, None], int]:
        size = modest_batch_size(self._catalog)
        start = row // size
        batches = self._io.RecordBatches(batch_size=size, start_batch=start)
        return (batch for batch in batches), start * size

    def locate(self, error: DataError, row: int) -> None:
        for index, file in enumerate(self._catalog.files):
            if row < (count := self._catalog.count(index)):
                error.file, error.record, error.row = file.path, row, None
                return
            row -= count

    def is_in(self, folder: str) -> bool:
        parents = {os.path.dirname(file.path) for file in self._catalog.files}
        return os.path.realpath(folder) in map(os.path.realpath, parents)


def source_of(source: Any) -> Source:
    return FileSource(source) if isinstance(source, FileTFXIO) else Source(source)
