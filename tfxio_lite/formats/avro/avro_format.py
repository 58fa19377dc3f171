"""Avro container files: their columns, their fragments, and their rows as Arrow."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice

import pyarrow as pa

from tfxio_lite.encoding.columns import Path
from tfxio_lite.formats.avro.avro_types import parse_schema
from tfxio_lite.formats.avro.block_decoding import BlockDecoder, make_decoder
from tfxio_lite.formats.avro.container import AvroBlock, Header, read_blocks, read_header
from tfxio_lite.formats.interface import Fragment
from tfxio_lite.formats.tables.format import ExtendedFormat
from tfxio_lite.formats.threads import SpareThreads
from tfxio_lite.limits import Limits
from tfxio_lite.storage.download import LARGE_PART_BYTES
from tfxio_lite.storage.files import File
from tfxio_lite.storage.overlap import is_downloaded

_FRAGMENT_BYTES = 2**20
# The first batch of `read` is the sample of a fragment's size, on which saved positions rest; see
# tests/stored. It ends at this many rows, or bytes of decompressed blocks.
_BATCH_ROWS = 2**12
_BATCH_BYTES = 2**22
_JOB_ROWS = 2**14  # a job ends with the block that brings it to this many
_JOB_BATCHES = 4


class AvroFormat(ExtendedFormat):
    """Reads Avro. A fragment is a run of the file's blocks, between two byte offsets."""

    def __init__(self, limits: Limits | None = None) -> None:
        self._limits = limits or Limits()

    @property
    def index_key(self) -> object:
        return "avro", self._limits

    def schema(self, file: File) -> pa.Schema:
        """Returns the columns that the Avro schema in the file's header declares."""
        return pa.schema(parse_schema(_read_header(file).schema, self._limits).arrow)

    def split(self, file: File) -> list[Fragment]:
        """Groups the file's blocks into fragments of about a megabyte, without decoding them."""
        return _group_blocks(file, read_blocks(Fragment(file), self._limits, with_data=False))

    def divide(self, file: File) -> list[Fragment]:
        """Returns the fragments of `split`, unless finding them would download the file."""
        if not is_downloaded(file):
            return self.split(file)
        blocks: list[AvroBlock] = []
        for block in read_blocks(Fragment(file), self._limits, with_data=False):
            if block.start < len(blocks) * LARGE_PART_BYTES:
                return [Fragment(file)]  # blocks are too small to fetch only their headers
            blocks.append(block)
        return _group_blocks(file, blocks)

    def read(self, fragment: Fragment, columns: Sequence[Path]) -> Iterator[pa.RecordBatch]:
        """Yields the fragment's rows in small batches, and holds little more than one."""
        decoder = self._make_decoder(fragment.file, columns)
        with closing(read_blocks(fragment, self._limits, with_data=True)) as blocks:
            yield from decoder.decode(blocks, batch_rows=_BATCH_ROWS, batch_bytes=_BATCH_BYTES)

    def read_with_threads(
        self, fragment: Fragment, columns: Sequence[Path], threads: SpareThreads
    ) -> Iterator[pa.RecordBatch]:
        """Yields the fragment's rows. A job, which is a run of blocks, goes to a spare thread."""
        if threads.is_one_of_many:  # it was allowed only the memory of its sample
            yield from self.read(fragment, columns)
            return
        decoder = self._make_decoder(fragment.file, columns)

        def start_job(blocks: list[AvroBlock]) -> Iterator[pa.RecordBatch]:
            # Most jobs are one batch. The rest of a huge one is decoded as it is taken.
            batches = decoder.decode(blocks, batch_rows=2 * _JOB_ROWS, batch_bytes=_BATCH_BYTES)
            return chain(list(islice(batches, _JOB_BATCHES)), batches)

        jobs = self._cut_jobs(fragment, threads.chunk_bytes)
        with closing(threads.map(start_job, jobs)) as started:
            yield from chain.from_iterable(started)

    def _cut_jobs(
        self, fragment: Fragment, job_bytes: int
    ) -> Generator[list[AvroBlock], None, None]:
        job: list[AvroBlock] = []
        with closing(read_blocks(fragment, self._limits, with_data=True)) as blocks:
            for block in blocks:
                job.append(block)
                num_rows = block.first_row + block.num_rows - job[0].first_row
                if num_rows >= _JOB_ROWS or block.stop - job[0].start >= job_bytes:
                    yield job
                    job = []
        if job:
            yield job

    def _make_decoder(self, file: File, columns: Sequence[Path]) -> BlockDecoder:
        header = _read_header(file)
        return make_decoder(header.schema, header.codec, tuple(columns), self._limits)


def _read_header(file: File) -> Header:
    with file.open() as stream:
        return read_header(stream, file.size)


def _group_blocks(file: File, blocks: Iterable[AvroBlock]) -> list[Fragment]:
    fragments: list[Fragment] = []
    for block in blocks:
        first_row, start = block.first_row, block.start
        if fragments and start - fragments[-1].start < _FRAGMENT_BYTES:
            extended = fragments.pop()
            first_row, start = extended.first_row, extended.start
        num_rows = block.first_row + block.num_rows - first_row
        fragments.append(Fragment(file, first_row, num_rows, start, block.stop))
    return fragments
