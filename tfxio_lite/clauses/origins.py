"""The formulas of where a row is stored: its file, its record, and whether a slice has it."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tfxio_lite.clauses.clause import Origins
from tfxio_lite.storage.files import get_slice


class FilePath:
    """The path of a row's file."""

    inputs = ()

    def evaluate(self, batch: pa.RecordBatch, origins: Origins) -> pa.Array:
        indices, of_rows = np.unique(origins.file_indices, return_inverse=True)
        paths = [origins.files[index].path.encode(errors="surrogateescape") for index in indices]
        return pa.array(paths, pa.large_binary()).take(of_rows)

    def describe(self) -> object:
        return "file"


class RecordNumber:
    """A row's number in its file, from 0, as errors count it."""

    inputs = ()

    def evaluate(self, batch: pa.RecordBatch, origins: Origins) -> pa.Array:
        return pa.array(origins.find_stored_records())

    def describe(self) -> object:
        return "record"


@dataclass(frozen=True)
class InSlice:
    """The formula of whether a row is among those that its file was listed for.

    Attributes:
        bounds: Those of all files, which only describe it.
    """

    bounds: tuple[tuple[int, int] | None, ...]
    inputs = ()

    def evaluate(self, batch: pa.RecordBatch, origins: Origins) -> pa.Array:
        is_kept = np.ones(len(origins.records), np.bool_)
        for index in np.unique(origins.file_indices).tolist():
            if rows := get_slice(origins.files[index]):
                is_inside = (rows[0] <= origins.records) & (origins.records < rows[1])
                is_kept &= is_inside | (origins.file_indices != index)
        return pa.array(is_kept)

    def describe(self) -> object:
        return "slice", self.bounds
