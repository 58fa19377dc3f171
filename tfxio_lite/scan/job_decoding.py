"""Turns the rows of a job into batches: decodes them, and adds the derived columns."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfxio_lite._native import _core
from tfxio_lite.clauses.clause import run_clauses
from tfxio_lite.clauses.shaping import Shaping
from tfxio_lite.encoding.joining import cast_to_schema
from tfxio_lite.encoding.native import TableExporter, import_batch
from tfxio_lite.errors import DataError, translate_rows
from tfxio_lite.formats.chunk import Chunk
from tfxio_lite.formats.records.folder_features import FolderValues, PartitionedRecords
from tfxio_lite.formats.records.record_chunk import Records
from tfxio_lite.formats.records.record_reader import RecordReader
from tfxio_lite.scan.traced_chunks import TracedChunk
from tfxio_lite.storage.files import File
from tfxio_lite.storage.partitions import find_declared_values


class Decoder(Protocol):
    """What the driver asks of a source. Threads share it. A DataError has the `row` in the job."""

    @property
    def files(self) -> Sequence[File]:
        """The files that the jobs' origins number. Empty for records that came from no file."""

    @property
    def schema(self) -> pa.Schema | None:
        """The schema of every batch, or None if each batch has its own."""

    def decode(self, job: TracedChunk, batch_size: int) -> list[pa.RecordBatch]:
        """Returns compact batches of a job's rows."""

    def decode_natively(self, job: TracedChunk, batch_size: int) -> Sequence[_core.Batch]:
        """Like `decode`, for the tensor plan: the batches stay in the core."""


@dataclass(frozen=True)
class FileDecoder:
    """The Decoder of one format's files."""

    shaping: Shaping
    files: Sequence[File]

    @property
    def schema(self) -> pa.Schema | None:
        return self.shaping.schema

    def decode(self, job: TracedChunk, batch_size: int) -> list[pa.RecordBatch]:
        if not self.shaping.derived:
            return self.shaping.reader.decode(self._make_chunk(job), batch_size)
        if self.schema is not None:
            return [import_batch(b, self.schema) for b in self.decode_natively(job, batch_size)]
        batches = []
        for start in range(0, len(job), batch_size):
            with translate_rows(partial(operator.add, start)):
                batches.append(self.decode_whole(job.slice(start, start + batch_size)))
        return batches

    def decode_natively(self, job: TracedChunk, batch_size: int) -> Sequence[_core.Batch]:
        if not self.shaping.derived:
            return self.shaping.reader.decode_natively(self._make_chunk(job), batch_size)
        table = self._exporter.export(self.decode_whole(job))
        return _core.gather(table.make_spans(), batch_size, borrow=False)

    def decode_whole(self, job: TracedChunk) -> pa.RecordBatch:
        """Returns a job's rows as one batch, so that a formula runs once for all of them."""
        (batch,) = self.shaping.reader.decode(self._make_chunk(job), len(job))
        if len(batch) != len(job):
            raise DataError(
                f"the decoder made {len(batch)} rows of {len(job)} records; to be filtered, "
                "mixed, cached or given more columns, it must make one row of each"
            )
        if not self.shaping.derived:
            return batch
        batch, _ = run_clauses(self.shaping.derived, batch, job.find_origins(self.files))
        if self.schema is not None:
            return cast_to_schema(batch, self.schema)
        if (paths := self.shaping.paths) is None:
            return batch
        names = {path[0] for path in paths}
        return batch.select([name for name in batch.schema.names if name in names])

    @cached_property
    def _exporter(self) -> TableExporter:
        return TableExporter(self.schema, self.schema)

    def _make_chunk(self, job: TracedChunk) -> Chunk:
        """Returns a job's chunk. Records get their partition columns here, after shuffling."""
        chunk = job.chunk
        if not isinstance(self.shaping.reader, RecordReader):  # a table got them as it was read
            return chunk
        self._check_new_files(job)
        if not self._folder_values:
            return Records(chunk.spans, chunk.owners)
        files, row_files = np.unique(job.find_files(), return_inverse=True)
        values = FolderValues([self._folder_values[file] for file in files], row_files)
        return PartitionedRecords(chunk.spans, chunk.owners, values)

    def _check_new_files(self, job: TracedChunk) -> None:
        """Looks at the first record that it meets of each file, wherever the order puts that."""
        if not self._is_unchecked.any():
            return
        assert isinstance(self.shaping.reader, RecordReader)
        row_files = job.find_files()
        rows = np.flatnonzero(self._is_unchecked[row_files])
        files, firsts = np.unique(row_files[rows], return_index=True)
        for file, row in zip(files.tolist(), rows[firsts].tolist(), strict=True):
            record = Records(job.chunk.spans[row : row + 1], job.chunk.owners)
            self.shaping.reader.check_message(self.files[file], record)
            self._is_unchecked[file] = False

    @cached_property
    def _is_unchecked(self) -> NDArray[np.bool_]:
        """For each file, whether its records must be tf.Examples, and none has been looked at."""
        assert isinstance(self.shaping.reader, RecordReader)
        return np.full(len(self.files), self.shaping.reader.expects_examples)

    @cached_property
    def _folder_values(self) -> list[dict[str, str | None]]:
        """The partition values in each file's path. Empty if no partition column is read."""
        assert isinstance(self.shaping.reader, RecordReader)
        keys = self.shaping.reader.partition_keys
        values = [find_declared_values(file, keys) for file in self.files]
        return values if any(values) else []
