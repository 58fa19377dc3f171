"""The catalog of files that are one row each. It reads and tests many of them at a time."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from tfxio_lite.clauses.clause import run_clauses
from tfxio_lite.clauses.masks import RowMask
from tfxio_lite.clauses.shaping import Shaping
from tfxio_lite.formats.interface import LEAST_ROW_BYTES, Reader
from tfxio_lite.formats.tables.image_folders import ImageReader
from tfxio_lite.formats.threads import SpareThreads
from tfxio_lite.scan.arithmetic import Line, RowRange
from tfxio_lite.scan.catalog import Catalog, ReadChunks
from tfxio_lite.scan.job_decoding import FileDecoder
from tfxio_lite.scan.traced_chunks import TracedChunk, errors_name_origin, make_origins

_GROUP_FILES = 128
_GROUP_BYTES = 2**21


class ImageCatalog(Catalog):
    """Gives the rows that a Catalog does, without its work for each file."""

    rows_are_blocks = True

    def count_together(self, files: Iterable[int], num_threads: int | None) -> None:
        if self.shaping.test:
            untested = (file for file in files if file not in self._masks.by_file)
            groups = list(self._group(untested, _GROUP_BYTES))
            self.index.visit(lambda at: self._test(groups[at]), range(len(groups)), num_threads)

    def list_blocks(
        self, block_bytes: int, num_threads: int | None = None, *, only_to_measure: bool = False
    ) -> Line:
        """Returns a block for each file that the filters keep."""
        table = [
            (file, start, stop, max(self.files[file].size, LEAST_ROW_BYTES))
            for file, start, stop in self.list_files(num_threads)
            if stop
        ]
        return Line(np.array(table, np.int64).reshape(-1, 4))

    def plan_reads(self, ranges: Iterable[RowRange]) -> Iterator[ReadChunks]:
        files = (file for file, start, stop in ranges if start == 0 < stop)
        return (partial(self._read_kept, group) for group in self._group(files, _GROUP_BYTES))

    def _group(self, files: Iterable[int], most_bytes: int) -> Iterator[list[int]]:
        group, num_bytes = [], 0
        for file in files:
            group.append(file)
            num_bytes += self.files[file].size
            if len(group) == _GROUP_FILES or num_bytes >= most_bytes:
                yield group
                group, num_bytes = [], 0
        if group:
            yield group

    def _read_kept(
        self, files: Sequence[int], threads: SpareThreads
    ) -> Generator[TracedChunk, None, None]:
        if self.shaping.test:
            self._test([file for file in files if file not in self._masks.by_file])
        for group in self._group(filter(self.count, files), threads.chunk_bytes):
            yield self._read_files(self.shaping.reader, group)

    def _read_files(self, reader: Reader, files: Sequence[int]) -> TracedChunk:
        assert isinstance(reader, ImageReader)
        rows = reader.read_files([self.files[file] for file in files])
        numbers, records = np.array(files, np.int64), np.zeros(len(files), np.int64)
        with errors_name_origin(self.files, make_origins(numbers, records)):
            return TracedChunk.of(reader.make_chunk(rows, 0, len(files)), numbers, records)

    def _test(self, files: Sequence[int]) -> None:
        """Stores the mask of each file."""
        if not (files and (test := self.shaping.test)):
            return
        rows = self._read_files(test.reader, files)
        with errors_name_origin(self.files, rows.origins):
            batch = FileDecoder(Shaping.of(test.reader), self.files).decode_whole(rows)
            _, indices = run_clauses(test.clauses, batch, rows.find_origins(self.files))
        kept = set(indices.tolist())
        masks = [RowMask(np.packbits([is_kept]).tobytes(), 1) for is_kept in (False, True)]
        self._masks.by_file.update((file, masks[at in kept]) for at, file in enumerate(files))
