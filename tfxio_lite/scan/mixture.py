"""Several sources as one: their files side by side, and how a job of mixed rows is decoded."""

import itertools
from collections.abc import Sequence
from fractions import Fraction
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from tfxio_lite._native import _core
from tfxio_lite.encoding.joining import cast_to_schema
from tfxio_lite.encoding.native import TableExporter, import_batch
from tfxio_lite.errors import DataError, translate_rows
from tfxio_lite.scan.catalog import Catalog
from tfxio_lite.scan.shares import find_quotas
from tfxio_lite.scan.traced_chunks import TracedChunk


class Mixture:
    """What a scan reads in place of a Catalog, for a mix. It is its own Decoder.

    Attributes:
        parts: The catalog of each source.
        weights: Their shares, which sum to 1.
        files: The files of all parts, in their order.
        first_files: The index in `files` of each part's first file.
    """

    def __init__(
        self, parts: Sequence[Catalog], weights: Sequence[Fraction], schema: pa.Schema
    ) -> None:
        self.parts = parts
        self.schema = schema
        self.files = [file for part in parts for file in part.files]
        self.first_files = [0, *itertools.accumulate(len(part.files) for part in parts[:-1])]
        self.weights = weights
        self._exporter = TableExporter(schema, schema)

    @property
    def decoder(self) -> "Mixture":
        return self

    @property
    def counted(self) -> bool:
        return all(part.counted for part in self.parts)

    def count_rows(self, num_threads: int | None = None) -> int:
        return sum(self.find_quotas(num_threads))

    def find_quotas(self, num_threads: int | None = None) -> list[int]:
        """Returns how many rows of each part an epoch holds. This counts all parts."""
        counts = [part.count_rows(num_threads) for part in self.parts]
        if not all(counts):
            raise DataError(f"source {counts.index(0)} of the mix has no rows to fill its share")
        return find_quotas(counts, self.weights)

    def decode(self, job: TracedChunk, batch_size: int) -> list[pa.RecordBatch]:
        return [import_batch(batch, self.schema) for batch in self.decode_natively(job, batch_size)]

    def decode_natively(self, job: TracedChunk, batch_size: int) -> Sequence[_core.Batch]:
        """Has each part decode its own rows, and then gathers them in the job's order."""
        owners = np.searchsorted(self.first_files, job.find_files(), side="right") - 1
        spans = np.empty((len(job), 2), np.int64)
        tables = []  # kept alive, since the spans point into them
        for index in np.unique(owners):
            rows = np.flatnonzero(owners == index)
            own = job.take(rows).shift_files(-self.first_files[index])
            with translate_rows(rows.__getitem__):
                batch = self.parts[index].decoder.decode_whole(own)
                tables.append(self._exporter.export(cast_to_schema(batch, self.schema)))
            spans[rows] = tables[-1].make_spans()
        return _core.gather(spans, batch_size, borrow=False)


Scannable: TypeAlias = Catalog | Mixture
