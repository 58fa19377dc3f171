"""Cuts one pass over a source into tasks, which an engine such as Ray or Spark hands to workers."""

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeAlias

import pyarrow as pa

from tfxio_lite.clauses.shaping import Shaping
from tfxio_lite.errors import translate_rows
from tfxio_lite.formats.interface import Fragment, Reader
from tfxio_lite.formats.records.example import ExampleColumns
from tfxio_lite.formats.records.record_reader import RecordReader
from tfxio_lite.formats.tables.memory_table import MemoryFormat
from tfxio_lite.formats.tables.table_reader import TableReader
from tfxio_lite.options import ONE_PASS
from tfxio_lite.pool import map_on_threads
from tfxio_lite.scan.arithmetic import UNBOUNDED, RowRange, divide_up
from tfxio_lite.scan.catalog import Catalog
from tfxio_lite.scan.driver import DEFAULT_BYTES, DEFAULT_ROWS, Decode, Driver, choose_most_rows
from tfxio_lite.scan.fragments import Portion
from tfxio_lite.scan.job_decoding import Decoder
from tfxio_lite.scan.mixture import Mixture, Scannable
from tfxio_lite.scan.read import choose_batch_size, scan
from tfxio_lite.scan.traced_chunks import TracedChunk
from tfxio_lite.storage.overlap import DOWNLOADS

Convert: TypeAlias = Callable[[pa.RecordBatch], pa.RecordBatch]


class EngineRows(NamedTuple):
    """What an engine reads.

    Attributes:
        scannable: For `plan_tasks`. It decodes only the chosen columns.
        schema: That of every converted batch.
        convert: For a task's `read`. It pickles.
    """

    scannable: Scannable
    schema: pa.Schema
    convert: Convert


@dataclass(frozen=True)
class FragmentTask:
    """Some fragments of a source. It pickles without the source's other files."""

    shaping: Shaping
    fragments: Sequence[Fragment]

    @property
    def paths(self) -> list[str]:
        """The paths of the files that it reads."""
        return list(dict.fromkeys(fragment.file.path for fragment in self.fragments))

    @property
    def num_rows(self) -> int | None:
        """How many rows it gives, if that is certain."""
        counts = [f.num_rows for f in self.fragments if f.num_rows is not None]
        reader = self.shaping.reader
        if isinstance(reader, RecordReader) and not isinstance(reader.decoder, ExampleColumns):
            return None  # its decoder may make several rows of a record
        if self.shaping.test or len(counts) < len(self.fragments):
            return None
        return sum(counts)

    def read(self, convert: Convert | None = None) -> Iterator[pa.RecordBatch]:
        """Yields the rows on the calling thread. Every call gives the same ones.

        Args:
            convert: Changes each batch. A DataError that it raises gets the row's file and record.
        """
        rows = choose_most_rows(self.shaping.schema)
        for fragment in self.fragments:
            driver, chunks = open_fragment(self.shaping, fragment, None, rows)
            driver = replace(driver, decode_chunk=decode_and_convert(driver.decoder, convert))
            for batches in driver.hand_out(map(driver.decode, driver.cut_jobs(chunks))):
                yield from batches


@dataclass(frozen=True)
class MixtureTask:
    """A run of a mix's batches, which keeps its shares. It holds the file lists of all parts."""

    mixture: Mixture
    batch_size: int
    start_batch: int
    num_rows: int

    @property
    def paths(self) -> list[str]:
        """The paths of the files that it may read."""
        return list(dict.fromkeys(file.path for file in self.mixture.files))

    def read(self, convert: Convert | None = None) -> Iterator[pa.RecordBatch]:
        """Like `FragmentTask.read`."""
        options = ONE_PASS._replace(
            batch_size=self.batch_size, start_batch=self.start_batch, num_threads=1
        )
        decode = decode_and_convert(self.mixture, convert)
        return scan(self.mixture, options, decode, max_rows=self.num_rows)


Task: TypeAlias = FragmentTask | MixtureTask


def plan_tasks(rows: Scannable, count: int) -> list[Task]:
    """Returns at most `count` tasks of about equal bytes. In their order, they give one pass.

    Small files are grouped, and large ones are divided where their format allows that.
    """
    if isinstance(rows, Mixture):
        return list(_plan_runs(rows, count))
    total = max(sum(file.size for file in rows.files), 1)
    divided = map_on_threads(
        partial(_divide, rows, total // count), range(len(rows.files)), DOWNLOADS
    )
    groups: dict[int, list[Fragment]] = {}
    before = 0.0
    for fragments in divided:
        for fragment, size in zip(fragments, _estimate_sizes(fragments), strict=True):
            middle = before + size / 2
            index = min(int(middle * count / total), count - 1)
            groups.setdefault(index, []).append(fragment)
            before += size
    return [FragmentTask(_trim_table(rows.shaping, group), group) for group in groups.values()]


def open_fragment(
    shaping: Shaping, fragment: Fragment, batch_size: int | None, default_rows: int
) -> tuple[Driver[pa.RecordBatch], Iterator[TracedChunk]]:
    """Returns a fragment's chunks, and the driver that makes batches of them.

    Without a `batch_size`, batches are bounded by `default_rows` and in bytes.
    """
    catalog = Catalog.of([fragment.file], shaping)
    batch_bytes = UNBOUNDED if batch_size else DEFAULT_BYTES
    chunks = catalog.fragment_reader.read(Portion(RowRange(0), fragment))
    return Driver(catalog.decoder, batch_size or default_rows, batch_bytes), chunks


def decode_and_convert(decoder: Decoder, convert: Convert | None) -> Decode[pa.RecordBatch] | None:
    """Returns a Decode that also converts each batch, so that its errors name the record too."""
    if convert is None:
        return None

    def decode(job: TracedChunk, batch_size: int) -> list[pa.RecordBatch]:
        converted = []
        for index, batch in enumerate(decoder.decode(job, batch_size)):
            with translate_rows(partial(operator.add, index * batch_size)):
                converted.append(convert(batch))
        return converted

    return decode


def _plan_runs(mixture: Mixture, count: int) -> Iterator[MixtureTask]:
    total = mixture.count_rows()
    batch_size = min(choose_batch_size(mixture), DEFAULT_ROWS)
    batches = divide_up(total, batch_size)
    starts = sorted({batches * index // count for index in range(count + 1)})
    for start, stop in itertools.pairwise(starts):
        rows = min(stop * batch_size, total) - start * batch_size
        yield MixtureTask(mixture, batch_size, start, rows)


def _divide(catalog: Catalog, task_bytes: int, index: int) -> list[Fragment]:
    """Returns a file's fragments. Without an index that may read it, so a small one stays whole."""
    file = catalog.files[index]
    if catalog.reader.indexed or file.size > task_bytes:
        fragments = catalog.reader.divide(file)
        if catalog.reader.indexed or fragments != [Fragment(file)]:
            return fragments
    return [Fragment(file, num_rows=catalog.index.counts.get(index))]


def _estimate_sizes(fragments: Sequence[Fragment]) -> list[float]:
    """Shares a file's bytes among its fragments: by their rows, or else evenly."""
    weights = [fragment.num_rows or 1 for fragment in fragments]
    total = sum(weights)
    return [f.file.size * weight / total for f, weight in zip(fragments, weights, strict=True)]


def _trim_table(shaping: Shaping, fragments: Sequence[Fragment]) -> Shaping:
    """For a table in memory, returns a shaping that holds only the rows of these fragments."""
    scanner = shaping.scanner
    if not (isinstance(scanner, TableReader) and isinstance(scanner.format, MemoryFormat)):
        return shaping
    rows = sum(fragment.num_rows or 0 for fragment in fragments)
    trimmed = scanner.format.keep_rows(fragments[0].first_row, rows)

    def trim(reader: Reader) -> Reader:
        assert isinstance(reader, TableReader)
        return replace(reader, format=trimmed)

    test = shaping.test and replace(shaping.test, reader=trim(shaping.test.reader))
    return replace(shaping, reader=trim(shaping.reader), scanner=trim(scanner), test=test)
