"""A source's rows as a read sees them: how many each file has, and how a range of them is read.

With filters, rows are counted and numbered as if the files held no others.
"""

import bisect
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from fractions import Fraction
from functools import partial
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfxio_lite.clauses.masks import Masks, RowMask, describe_test
from tfxio_lite.clauses.origins import InSlice
from tfxio_lite.clauses.shaping import Shaping
from tfxio_lite.encoding.columns import Int64s
from tfxio_lite.formats.interface import Fragment, Reader
from tfxio_lite.formats.records.record_reader import RecordReader
from tfxio_lite.formats.threads import NO_SPARE_THREADS, SpareThreads
from tfxio_lite.index.blocks import find_edges, get_table, measure_rows
from tfxio_lite.index.index import Index
from tfxio_lite.options import ReadOptions
from tfxio_lite.scan.arithmetic import Line, RowRange, find_shard, spread_evenly
from tfxio_lite.scan.fragments import FragmentReader, Portion
from tfxio_lite.scan.job_decoding import FileDecoder
from tfxio_lite.scan.traced_chunks import Cursor, TracedChunk
from tfxio_lite.storage.files import File, get_slice

ReadChunks: TypeAlias = Callable[[SpareThreads], Generator[TracedChunk, None, None]]

_SAMPLED_FILES = 8
_SAMPLED_ROWS = 2**12


class Catalog:
    """The files of a source, and how they are read. It is also a mix of that one source.

    Its methods take a file as its number in `files`.

    Attributes:
        find_released: If earlier releases had another catalog of these rows, returns that.
        rows_are_blocks: Whether each row is a block by itself, so that dealing shuffles them fully.
    """

    rows_are_blocks = False
    # What a Mixture has for each of its `parts`.
    first_files = (0,)
    weights = (Fraction(1),)

    def __init__(
        self,
        index: Index,
        shaping: Shaping,
        masks: Masks | None = None,
        find_released: "Callable[[], Catalog] | None" = None,
    ) -> None:
        self.find_released = find_released
        self.index = index
        self.files = index.files
        self.shaping = shaping
        self.decoder = FileDecoder(shaping, self.files)
        self.fragment_reader = FragmentReader(shaping, self.files)
        self._masks = masks or Masks()

    @staticmethod
    def of(files: Sequence[File], shaping: Shaping) -> "Catalog":
        """Returns the catalog of files of which nothing is known yet."""
        return Catalog(Index(files, shaping.scanner, {}), shaping)

    def of_file(self, file: int) -> "Catalog":
        """Returns a catalog of just one of the files."""
        known = {0: self.index.counts[file]} if file in self.index.counts else {}
        return Catalog(Index([self.files[file]], self.index.reader, known), self.shaping)

    def with_own_index(self) -> "Catalog":
        """Returns a copy whose files can be cut into other blocks without disturbing this one."""
        index = Index(self.files, self.index.reader, self.index.counts)
        return Catalog(index, self.shaping, self._masks)

    @property
    def parts(self) -> Sequence["Catalog"]:
        return [self]

    @property
    def reader(self) -> Reader:
        return self.shaping.scanner

    @property
    def counted(self) -> bool:
        """Whether the rows can be counted without reading them, in any run of the program."""
        if self._must_test_to_count:
            return self._masks.is_counted
        return self.reader.indexed or self.index.is_counted

    @property
    def _must_test_to_count(self) -> bool:
        return bool(self.shaping.test) and not self._is_only_sliced

    @property
    def _is_only_sliced(self) -> bool:
        """Whether a row's place alone decides if it is kept."""
        test, reader = self.shaping.test, self.reader
        if test is None or (isinstance(reader, RecordReader) and reader.skipping):
            return False
        return all(isinstance(clause.formula, InSlice) for clause in test.clauses)

    def count(self, file: int) -> int:
        """Returns the number of rows in a file."""
        mask = self.find_mask(file)
        return mask.count if mask else self.index.count(file)

    def count_range(self, rows: RowRange) -> int:
        return max(min(rows.stop, self.count(rows.file)) - rows.start, 0)

    def count_together(self, files: Iterable[int], num_threads: int | None) -> None:
        """Counts these files on several threads."""
        known = self._masks.by_file if self.shaping.test else self.index.counts
        if missing := [file for file in dict.fromkeys(files) if file not in known]:
            self.index.visit(self.count, missing, num_threads)

    def list_files(self, num_threads: int | None = None) -> list[RowRange]:
        """Returns all rows, as a range for each file. This counts them."""
        self.count_together(range(len(self.files)), num_threads)
        return [RowRange(file, 0, self.count(file)) for file in range(len(self.files))]

    def counts(self, num_threads: int | None = None) -> list[int]:
        """Returns the number of rows in each file. From here on, the source is `counted`."""
        counts = [rows.stop for rows in self.list_files(num_threads)]
        counter = self._masks if self._must_test_to_count else self.index
        counter.is_counted = True
        return counts

    def count_rows(self, num_threads: int | None = None) -> int:
        return sum(self.counts(num_threads))

    def find_quotas(self, num_threads: int | None = None) -> list[int]:
        """Returns the rows of an epoch, as a Mixture does for each part. It leaves `counted`."""
        return [sum(rows.stop for rows in self.list_files(num_threads))]

    def list_blocks(
        self, block_bytes: int, num_threads: int | None = None, *, only_to_measure: bool = False
    ) -> Line:
        """Returns the runs of the rows that can each be read by itself, in file order.

        Args:
            only_to_measure: Spares the seek points that a read from each block's start may need.
        """
        find = measure_rows if only_to_measure else find_edges

        def tabulate(file: int) -> Int64s:
            rows, bytes_before = find(self.index, file, block_bytes)
            kept = self.count_kept(file, rows)
            sizes = np.diff(bytes_before) * (np.diff(kept) / np.maximum(np.diff(rows), 1))
            columns = np.full(len(sizes), file), kept[:-1], kept[1:], sizes.astype(int)
            return np.stack(columns, axis=1)

        table = np.concatenate(self.index.visit(tabulate, range(len(self.files)), num_threads))
        _, starts, stops, _ = table.T
        return Line(table[starts < stops])

    def get_shard(self, options: ReadOptions, *, spreads_files: bool = False) -> list[RowRange]:
        """Returns a shard's run of the files, which may first be put in an evenly spread order.

        Neither a seed nor known counts change it.
        """
        files = list(range(len(self.files)))
        if options.num_shards == 1:
            return list(map(RowRange, files))
        weights = [file.size for file in self.files]
        exact = self.reader.indexed or options.drop_final_batch or bool(self.shaping.test)
        if exact:
            weights = [rows.stop for rows in self.list_files(options.num_threads)]
        if spreads_files:
            files = spread_evenly(len(files)).tolist()
        by_file = {file: weights[file] for file in files}
        index, count = options.shard_index, options.num_shards
        return sorted(find_shard(by_file, index, count, self.count, exact=exact))

    def find_mask(self, file: int) -> RowMask | None:
        """Returns which of a file's rows are kept, or None without filters. This tests them."""
        test = self.shaping.test
        if self._is_only_sliced and file not in self._masks.by_file:
            count = self.index.count(file)
            self._masks.by_file[file] = RowMask.of_run(get_slice(self.files[file]), count)
        if test and file not in self._masks.by_file:
            build = partial(self._test_file, file)
            what = describe_test(test)
            bits, num_rows = self.index.remember(file, what, build) if what else build()
            self._masks.by_file[file] = RowMask(bits, int(num_rows))
        return self._masks.by_file[file] if test else None

    def count_kept(self, file: int, rows: Int64s) -> Int64s:
        """Returns how many rows are kept before each of these, which count all of a file's."""
        mask = self.find_mask(file)
        return np.array(list(map(mask.count_before, rows.tolist())), np.int64) if mask else rows

    def sample_filters(self) -> NDArray[np.bool_]:
        """Returns whether the filters keep each of the first rows of a few files."""
        files = range(0, len(self.files), len(self.files) // _SAMPLED_FILES + 1)
        portions = (
            each for file in files for each in self.locate(RowRange(file, 0, _SAMPLED_ROWS))
        )
        flags = itertools.chain.from_iterable(map(self.fragment_reader.test_all, portions))
        return np.concatenate([np.zeros(0, np.bool_), *flags])

    def _test_file(self, file: int) -> list[bytes]:
        flags = [np.zeros(0, np.bool_)]
        for portion in self.locate(RowRange(file)):
            for is_kept in self.fragment_reader.test_all(portion):
                flags.append(is_kept)
                self.index.rows_seen += len(is_kept)
        return [np.packbits(np.concatenate(flags)).tobytes(), b"%d" % sum(map(len, flags))]

    def read(self, rows: RowRange) -> Generator[TracedChunk, None, None]:
        """Yields the chunks of a range's rows, on the calling thread."""
        for read_chunks in self.plan_reads([rows]):
            yield from read_chunks(NO_SPARE_THREADS)

    def plan_reads(self, ranges: Iterable[RowRange]) -> Iterator[ReadChunks]:
        """Yields reads that can run side by side, and that in turn give the ranges' rows."""
        for rows in ranges:
            has_mask = self._is_only_sliced or rows.file in self._masks.by_file
            mask = self.find_mask(rows.file) if has_mask else None
            if mask:
                rows = RowRange(rows.file, mask.find_row(rows.start), mask.find_row(rows.stop))
            if self.shaping.test and not mask and rows != RowRange(rows.file):
                yield partial(self._read_untested, rows)
            else:
                yield from (partial(self.fragment_reader.read, p) for p in self.locate(rows, mask))

    def _read_untested(
        self, rows: RowRange, threads: SpareThreads
    ) -> Generator[TracedChunk, None, None]:
        """Without a mask, only testing a file from its start shows which rows are in a range."""
        portions = self.locate(RowRange(rows.file))
        chunks = (c for portion in portions for c in self.fragment_reader.read(portion, threads))
        with closing(chunks):
            cursor = Cursor(chunks)
            cursor.skip(rows.start)
            yield from cursor.iterate(rows.stop - rows.start)

    def locate(self, rows: RowRange, mask: RowMask | None = None) -> Iterator[Portion]:
        """Yields what to read for a range, which is numbered before any filter."""
        is_whole = rows == RowRange(rows.file)
        fragments: Sequence[Fragment] | None = None
        if (table := get_table(self.index, rows.file)) and not is_whole:
            fragments = [table.make_block(rows.start, rows.stop)]
        elif self.reader.indexed or not is_whole:
            fragments = self.index.get_fragments(rows.file)
        if fragments is None:
            whole = Fragment(self.files[rows.file], num_rows=self.index.counts.get(rows.file))
            if rows.start < rows.stop:
                yield Portion(rows, whole, mask)
            return
        first = bisect.bisect_right(fragments, rows.start, key=lambda each: each.first_row) - 1
        for fragment in itertools.islice(fragments, max(first, 0), None):
            start = max(rows.start, fragment.first_row)
            stop = min(rows.stop, fragment.first_row + (fragment.num_rows or 0))
            if start >= stop:
                return
            if not mask or mask.count_before(start) < mask.count_before(stop):
                yield Portion(RowRange(rows.file, start, stop), fragment, mask)
