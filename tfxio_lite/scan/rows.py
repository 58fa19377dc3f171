"""A chunk together with the file and record that each of its rows came from."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from ..columns import Int64s
from ..errors import DataError
from ..formats.interface import Chunk, Reader
from ..storage.files import File

_RECORD_BITS = 40


@dataclass(frozen=True)
class Rows:
    chunk: Chunk
    origins: Int64s  # file << _RECORD_BITS | record

    @staticmethod
    def of(chunk: Chunk, file: int, first_record: int) -> "Rows":
        first = file << _RECORD_BITS | first_record
        return Rows(chunk, np.arange(first, first + len(chunk), dtype=np.int64))

    @staticmethod
    def concat(parts: Sequence["Rows"]) -> "Rows":
        if len(parts) == 1:
            return parts[0]
        chunk = parts[0].chunk.concat([part.chunk for part in parts[1:]])
        return Rows(chunk, np.concatenate([part.origins for part in parts]))

    def __len__(self) -> int:
        return len(self.origins)

    def slice(self, start: int, stop: int) -> "Rows":
        if start == 0 and stop >= len(self):
            return self
        return Rows(self.chunk.slice(start, stop), self.origins[start:stop])

    def adopted(self, reader: Reader, files: Sequence[File]) -> "Rows":
        if not len(self):
            return self
        with locating(files, self.origins):
            return Rows(reader.adopt(self.chunk), self.origins)

    def take(self, rows: Int64s) -> "Rows":
        return Rows(self.chunk.take(rows), self.origins[rows])


@contextmanager
def locating(files: Sequence[File], origins: Int64s) -> Iterator[None]:
    """Gives a DataError about a row the file and record of that row."""
    try:
        yield
    except DataError as error:
        if error.file is None:
            known = error.row is not None and error.row < len(origins)  # a graph may add rows
            file, record = divmod(int(origins[(error.row or 0) if known else 0]), 1 << _RECORD_BITS)
            error.file, error.record = files[file].path, record if known else None
            error.row = None
        raise
