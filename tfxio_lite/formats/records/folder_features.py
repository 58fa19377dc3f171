"""Fills the declared features that a record lacks from its file's `key=value` folders."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tfxio_lite.encoding.casts import cast_column
from tfxio_lite.encoding.columns import Int64s, null_mask
from tfxio_lite.errors import DataError
from tfxio_lite.formats.records.record_chunk import Records


@dataclass(frozen=True)
class FolderValues:
    """What the folders give the rows of a job, which may come from many files.

    Attributes:
        by_file: Each file's values, by their keys.
        row_files: Each row's index into `by_file`.
    """

    by_file: Sequence[Mapping[str, str | None]]
    row_files: Int64s

    def fill(self, batch: pa.RecordBatch, first_row: int) -> pa.RecordBatch:
        """Returns the job's batch that starts at `first_row`, with the values in place of nulls."""
        row_files = self.row_files[first_row : first_row + len(batch)]
        keys = {key for values in self.by_file for key in values}
        for index, name in enumerate(batch.schema.names):
            if name in keys and batch.column(index).null_count:
                field = batch.schema.field(index)
                column = self._fill_column(batch.column(index), field, row_files, first_row)
                batch = batch.set_column(index, field, column)
        return batch

    def _fill_column(
        self, own: pa.Array, field: pa.Field, row_files: Int64s, first_row: int
    ) -> pa.Array:
        lacking = np.flatnonzero(null_mask(own))
        files, firsts, indices = np.unique(
            row_files[lacking], return_index=True, return_inverse=True
        )
        texts = [self.by_file[file].get(field.name) for file in files]
        encoded = [None if t is None else t.encode(errors="surrogateescape") for t in texts]
        try:
            values = cast_column(pa.array(encoded, pa.large_binary()), field, field.type)
        except DataError as error:
            at = error.row or 0
            raise DataError(
                f"the folder {field.name}={texts[at]} gives a value of another type than the "
                f"schema's: {error.reason}",
                row=first_row + int(lacking[firsts[at]]),
                feature=field.name,
            ) from None
        sources = np.arange(len(own))
        sources[lacking] = len(own) + indices
        return pa.concat_arrays([own, values]).take(sources)


@dataclass(frozen=True)
class PartitionedRecords(Records):
    """A job's records, with the values of their folders. Its slices are only records."""

    values: FolderValues | None = None
