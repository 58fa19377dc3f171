"""The formulas that give each row's file and record number."""

import numpy as np
import pyarrow as pa

from tfxio_lite.steps.step import Origins


class FilePath:
    """The path of a row's file."""

    inputs = ()

    def evaluate(self, batch: pa.RecordBatch, origins: Origins) -> pa.Array:
        indices, slots = np.unique(origins.file_indices, return_inverse=True)
        paths = [origins.files[index].path.encode(errors="surrogateescape") for index in indices]
        return pa.array(paths, pa.large_binary()).take(slots)

    def describe(self) -> object:
        return "file"


class RecordNumber:
    """A row's number in its file, from 0, as errors count it."""

    inputs = ()

    def evaluate(self, batch: pa.RecordBatch, origins: Origins) -> pa.Array:
        return pa.array(origins.find_stored_records())

    def describe(self) -> object:
        return "record"
