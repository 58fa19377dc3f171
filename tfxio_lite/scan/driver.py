"""The one way from chunks to batches, for local reads and for the workers of Beam, Ray or Spark."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import pyarrow as pa

from tfxio_lite._native import _core
from tfxio_lite.encoding.columns import Int64s
from tfxio_lite.errors import DataError
from tfxio_lite.formats.records.example import KindLedger
from tfxio_lite.scan.arithmetic import UNBOUNDED
from tfxio_lite.scan.job_decoding import Decoder
from tfxio_lite.scan.traced_chunks import Cursor, TracedChunk, errors_name_origin

T = TypeVar("T")
# Takes a job and a batch size, and returns the job's batches.
Decode: TypeAlias = Callable[[TracedChunk, int], list[T]]
# Takes the error of a batch that cannot be made, and returns what stands in its place.
ReplaceFailed: TypeAlias = Callable[[DataError], T]

# The bounds of a batch whose size the caller leaves open.
DEFAULT_ROWS = 1024
DEFAULT_BYTES = 2**24

# Small batches are decoded several to a job, since handing a job to a thread has a fixed cost.
_JOB_ROWS = 16384
_JOB_GROWTH = 4  # from one job to the next
_FEW_COLUMNS = 128
_OFFSET_BYTES = 8


def choose_most_rows(schema: pa.Schema | None) -> int:
    """Returns the most rows in a batch whose size is left open. Few columns allow more rows."""
    is_narrow = schema is not None and len(schema) <= _FEW_COLUMNS
    return 8 * DEFAULT_ROWS if is_narrow else DEFAULT_ROWS


class OneBatch(TracedChunk):
    """A job that is one batch, however many rows it has."""


class Decoded(NamedTuple):
    """The batches of a job, the origin of each of its rows, and any error that ended it early."""

    batches: list[Any]
    origins: Int64s
    error: DataError | None = None


@dataclass
class _Made:
    """The bytes of tensors that a row gave in the latest job, or None before the first."""

    row_bytes: float | None = None


@dataclass(frozen=True)
class Driver(Generic[T]):
    """Cuts ordered chunks into jobs, decodes each job, and hands the batches out.

    Attributes:
        batch_bytes: A batch also ends with the row that takes it past this size.
        decode_chunk: In place of `decoder.decode`, what makes the batches, such as a tensor plan.
        replace_failed: Without it, a batch that cannot be made ends the read with its error.
        job_bytes: A job takes no further batch once it has this size, or its tensors would.
    """

    decoder: Decoder
    batch_size: int
    batch_bytes: int = UNBOUNDED
    drop_final_batch: bool = False
    decode_chunk: Decode[T] | None = None
    replace_failed: ReplaceFailed[T] | None = None
    job_bytes: int = 2**22
    _made: _Made = field(default_factory=_Made)

    def weigh(self, job: TracedChunk, unknown: int) -> int:
        """Returns the size of a job's rows or of its tensors, whichever is greater.

        Args:
            unknown: The answer until a job has shown how much rows grow, as images do tenfold.
        """
        if self._made.row_bytes is None and self.decode_chunk is not None:
            return max(job.nbytes, unknown)
        return max(job.nbytes, int(len(job) * (self._made.row_bytes or 0)))

    def cut_jobs(
        self, chunks: Iterator[TracedChunk], max_rows: int = UNBOUNDED
    ) -> Iterator[TracedChunk]:
        """Yields the rows of one or more batches at a time.

        The first job is one batch, so that it comes quickly, and the next ones grow.
        """
        cursor = Cursor(chunks)
        most = self.batch_size
        job_rows = self._count_job_rows()
        while max_rows > 0 and cursor.peek():
            taken: list[TracedChunk] = []
            try:
                self._take_job(cursor, min(most, max_rows), max_rows, taken)
            except Exception:
                yield from self._drop_short_batch(taken)  # rows before a fault come first
                raise
            max_rows -= sum(map(len, taken))
            if self.drop_final_batch:
                yield from self._drop_short_batch(taken)
            else:
                yield TracedChunk.concat(taken)
            most = min(_JOB_GROWTH * most, job_rows, self._count_made_rows())
            most = max(most // self.batch_size, 1) * self.batch_size

    def _count_made_rows(self) -> int:
        """Returns how many rows give a job's size in tensors."""
        if self._made.row_bytes is None:
            return UNBOUNDED if self.decode_chunk is None else 0
        return int(self.job_bytes / max(self._made.row_bytes, 1))

    def _count_job_rows(self) -> int:
        """Returns the most rows in a job. Decoded, each column has an offset for every row."""
        if self.decoder.schema is None:
            return min(_JOB_ROWS, 2 * DEFAULT_ROWS)  # any row may bring new columns
        return min(_JOB_ROWS, self.job_bytes // (_OFFSET_BYTES * len(self.decoder.schema) + 1))

    def _take_job(self, cursor: Cursor, most: int, left: int, into: list[TracedChunk]) -> None:
        """Appends up to `most` rows. They are whole batches, unless the `left` rows end first."""
        if self.batch_bytes < UNBOUNDED:
            cursor.take(self.batch_size, self.batch_bytes, into)
            return
        rows = 0
        room = self.job_bytes
        while rows < most and room > 0 and (chunk := cursor.peek()):
            fitting = int(room / max(chunk.row_bytes, 1)) + 1
            into.append(next(cursor.iterate(min(most - rows, fitting))))
            rows += len(into[-1])
            room -= into[-1].nbytes + 1
        missing = -rows % self.batch_size  # from the last batch
        cursor.take(min(missing, left - rows), UNBOUNDED, into)

    def _drop_short_batch(self, taken: list[TracedChunk]) -> Iterator[TracedChunk]:
        whole = sum(map(len, taken)) // self.batch_size * self.batch_size
        if whole:
            yield TracedChunk.concat(taken).slice(0, whole)

    def decode(self, job: TracedChunk) -> Decoded:
        """Turns a job's rows into batches. Many threads may call this at once."""
        decode = self.decode_chunk or self.decoder.decode
        batch_size = max(len(job), 1) if isinstance(job, OneBatch) else self.batch_size
        try:
            with errors_name_origin(self.decoder.files, job.origins):
                batches = decode(job, batch_size)
        except DataError as error:
            if len(job) > batch_size and self.decode_chunk is not None:
                return self._decode_batch_by_batch(job)
            if self.replace_failed is None:
                raise
            return Decoded([self.replace_failed(error)], job.origins)
        made = sum(each.nbytes for each in batches if isinstance(each, _core.Packet))
        self._made.row_bytes = made / max(len(job), 1)
        return Decoded(batches, job.origins)

    def _decode_batch_by_batch(self, job: TracedChunk) -> Decoded:
        """The size of a job depends on timing, and the batches that an error costs must not."""
        batches: list[Any] = []
        try:
            for start in range(0, len(job), self.batch_size):
                rows = job.slice(start, min(start + self.batch_size, len(job)))
                batches += self.decode(rows).batches
        except DataError as error:
            return Decoded(batches, job.origins, error)
        return Decoded(batches, job.origins)

    def hand_out(self, results: Iterable[Decoded]) -> Iterator[list[T]]:
        """Yields each job's batches, and then its error. No feature may change its kind."""
        if self.decoder.schema is not None or self.decode_chunk is not None:
            for batches, _, error in results:
                yield batches
                if error is not None:
                    raise error
            return
        ledger = KindLedger()
        for batches, origins, _ in results:
            for index, batch in enumerate(batches):
                with errors_name_origin(self.decoder.files, origins[index * self.batch_size :]):
                    ledger.check(batch)
                yield [batch]
