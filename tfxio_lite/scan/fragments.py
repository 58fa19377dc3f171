"""Reads a range of a fragment's rows, and drops those that the source's filters do not keep."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfxio_lite.clauses.clause import Derive, run_clauses
from tfxio_lite.clauses.expressions import Expression
from tfxio_lite.clauses.masks import RowMask
from tfxio_lite.clauses.pruning import may_match
from tfxio_lite.clauses.shaping import Shaping, Test
from tfxio_lite.encoding.columns import Int64s
from tfxio_lite.errors import errors_name_file, translate_rows
from tfxio_lite.formats.interface import Fragment, Reader
from tfxio_lite.formats.raw_rows import RawRows, read_raw_rows
from tfxio_lite.formats.threads import NO_SPARE_THREADS, SpareThreads
from tfxio_lite.scan.arithmetic import RowRange
from tfxio_lite.scan.job_decoding import FileDecoder
from tfxio_lite.scan.traced_chunks import NO_ROWS, TracedChunk, errors_name_origin
from tfxio_lite.storage.files import File

_TESTED_ROWS = 2**14  # at a time, as many as a job has


class Portion(NamedTuple):
    """The rows to read of one fragment, numbered before any filter, and the file's mask."""

    rows: RowRange
    fragment: Fragment
    mask: RowMask | None = None


class FragmentReader:
    """Gives the chunks of a source's fragments. Threads share it."""

    def __init__(self, shaping: Shaping, files: Sequence[File]) -> None:
        self._shaping = shaping
        self._files = files
        test = shaping.test
        self._test_decoder = FileDecoder(Shaping.of(test.reader), files) if test else None
        self._prunable = [
            (formula, formula.make_plain().schema) for formula in _list_prunable(test)
        ]

    def read(
        self, portion: Portion, threads: SpareThreads = NO_SPARE_THREADS
    ) -> Generator[TracedChunk, None, None]:
        """Yields the chunks of a portion's kept rows. Without a mask, they are tested here."""
        rows, fragment, mask = portion
        if not self.may_keep(fragment):
            return

        def keep(raw: RawRows) -> TracedChunk:
            stop = raw.position + raw.num_rows
            kept = mask.list_kept(raw.position, stop) if mask else self.test(raw, rows.file)
            return self._copy_rows(raw, kept, rows.file)

        raws = read_raw_rows(self._shaping.scanner, fragment, *rows[1:], threads)
        if self._shaping.test:
            yield from threads.map(keep, raws)
            return
        with closing(raws):
            yield from (self._trace(self._shaping.reader, raw, rows.file) for raw in raws)

    def may_keep(self, fragment: Fragment) -> bool:
        """Returns False if a fragment's statistics or folders show that none of its rows stays."""
        scanner = self._shaping.scanner
        return all(
            may_match(formula.split, schema, scanner.find_bounds(fragment, formula.inputs))
            for formula, schema in self._prunable
        )

    def test_all(self, portion: Portion) -> Iterator[NDArray[np.bool_]]:
        """Yields whether each row of a portion is kept, some rows at a time."""
        assert self._shaping.test
        rows, fragment, _ = portion
        if not self.may_keep(fragment):
            yield np.zeros(min(fragment.num_rows or 0, rows.stop - rows.start), np.bool_)
            return
        for raw in read_raw_rows(self._shaping.test.reader, fragment, *rows[1:]):
            is_kept = np.zeros(raw.num_rows, np.bool_)
            is_kept[self.test(raw, rows.file)] = True
            yield is_kept

    def test(self, raw: RawRows, file: int) -> Int64s:
        """Returns which of the rows the filters keep, counted from `raw.start`."""
        assert self._shaping.test and self._test_decoder
        chunk = self._trace(self._shaping.test.reader, raw, file)
        kept = [np.empty(0, np.int64)]
        for start in range(0, len(chunk), _TESTED_ROWS):
            rows = chunk.slice(start, start + _TESTED_ROWS)
            with errors_name_origin(self._files, rows.origins):
                batch = self._test_decoder.decode_whole(rows)
                origins = rows.find_origins(self._files)
                _, indices = run_clauses(self._shaping.test.clauses, batch, origins)
            kept.append(start + indices)
        return np.concatenate(kept)

    def _trace(self, reader: Reader, raw: RawRows, file: int) -> TracedChunk:
        if not raw.num_rows:
            return NO_ROWS
        with errors_name_file(self._files[file].path, raw.position):
            chunk = reader.make_chunk(raw.rows, raw.start, raw.stop)
        return TracedChunk.of(chunk, file, raw.list_records())

    def _copy_rows(self, raw: RawRows, kept: Int64s, file: int) -> TracedChunk:
        """Copies the kept rows, or in a shuffle window they would hold the dropped ones' memory."""
        reader = self._shaping.reader
        if len(kept) == raw.num_rows:
            return self._trace(reader, raw, file)
        if not len(kept):
            return NO_ROWS
        if self._shaping.is_cached:
            return self._trace(reader, raw, file).take(kept)
        path = self._files[file].path
        with errors_name_file(path, raw.position), translate_rows(kept.__getitem__):
            copied = reader.copy_rows(raw.rows, raw.start + kept)
            chunk = reader.make_chunk(copied, 0, len(kept))
        return TracedChunk.of(chunk, file, raw.list_records()[kept])


def _list_prunable(test: Test | None) -> list[Expression]:
    """Returns the filters that are expressions of stored columns."""
    if test is None:
        return []
    derived: set[str] = set()
    found = []
    for clause in test.clauses:
        if isinstance(clause, Derive):
            derived.add(clause.field.name)
        elif isinstance(clause.formula, Expression) and derived.isdisjoint(clause.formula.inputs):
            found.append(clause.formula)
    return found
