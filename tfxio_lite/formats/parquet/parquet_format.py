"""Parquet, on pyarrow."""

import itertools
import math
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from tfxio_lite.encoding.columns import Path
from tfxio_lite.formats.bounds import Bounds
from tfxio_lite.formats.interface import Fragment, Size
from tfxio_lite.formats.parquet.footer_bounds import (
    find_bounded_leaves,
    has_sound_statistics,
    read_bounds,
)
from tfxio_lite.formats.parquet.footers import find_once, read_footer
from tfxio_lite.formats.parquet.int96 import mend_times, read_far_times
from tfxio_lite.formats.parquet.leaves import Selection, select_leaves
from tfxio_lite.formats.parquet.sizes import (
    GroupPlan,
    cut_to_size,
    measure_varying,
    plan_group,
)
from tfxio_lite.formats.parquet.strings import read_strings
from tfxio_lite.formats.parquet.times import find_int96_units, restore_units
from tfxio_lite.formats.tables.format import ExtendedFormat
from tfxio_lite.formats.threads import SpareThreads
from tfxio_lite.storage.download import limit_read_ahead
from tfxio_lite.storage.files import File, get_store, has_changed, make_changed_error
from tfxio_lite.storage.overlap import is_downloaded, is_remote
from tfxio_lite.storage.remote import allow_many_requests

_THREAD_BYTES = 2**21  # encoded, of the columns that one thread decodes at a time
_SMALL_GROUP_BYTES = 2**24  # encoded; below this, all columns are quicker to decode at once
_LEAST_OWN_ROWS = 2**13  # in a smaller row group, `read_strings` costs more Python than it saves
_COLUMN_BUFFER_BYTES = 2**14
_FOOTER_FRACTION = 0.1  # of a file's size: the most that workers spend on fetching the footer again
_LEAST_FOOTER_BYTES = 2**16  # pyarrow reads so many to find it
_CAN_BUFFER = not pa.__version__.startswith("18.")  # that version fails on some pages if it does


class ParquetFormat(ExtendedFormat):
    """Reads Parquet files. Each row group is a fragment."""

    indexed = True
    index_key = "parquet"

    def schema(self, file: File) -> pa.Schema:
        with _open(file, reads_ahead=False) as source:
            return _OpenFile(file, source).find_written_schema()

    def split(self, file: File) -> list[Fragment]:
        footer = read_footer(file)
        fragments = []
        row = 0
        for index in range(footer.num_row_groups):
            rows = footer.row_group(index).num_rows
            fragments.append(Fragment(file, row, rows, index, index + 1))
            row += rows
        return fragments

    def measure(self, fragments: Sequence[Fragment]) -> list[Size]:
        file = fragments[0].file
        with _open(file, reads_ahead=False) as source:
            parquet = _OpenFile(file, source)
            selection = select_leaves(parquet.schema, [(name,) for name in parquet.schema.names])
            return [parquet.measure_group(fragment.start, selection) for fragment in fragments]

    def divide(self, file: File) -> list[Fragment]:
        """Returns the row groups. Small remote ones are joined, as each fetches the footer."""
        groups = self.split(file)
        if not groups or not is_downloaded(file):
            return groups
        footer_bytes = read_footer(file).serialized_size + _LEAST_FOOTER_BYTES
        most_fragments = max(int(file.size * _FOOTER_FRACTION / footer_bytes), 1)
        return join_groups(groups, math.ceil(len(groups) / most_fragments))

    def find_bounds(self, fragment: Fragment, names: Collection[str]) -> dict[str, Bounds]:
        file = fragment.file
        with _open(file) as source:
            parquet = _OpenFile(file, source)
            footer = parquet.footer
            groups = range(footer.num_row_groups)[fragment.start : fragment.stop]
            groups_with_rows = [index for index in groups if footer.row_group(index).num_rows]
            fields = find_bounded_leaves(footer, parquet.schema, names)
            for index in groups_with_rows:
                parquet.check_metadata(index, list(fields))
        return {
            field.name: bounds
            for number, field in fields.items()
            if find_once(file, ("sound", number), partial(has_sound_statistics, footer, number))
            and (bounds := read_bounds(footer, groups_with_rows, number, field.type))
        }

    def read_with_threads(
        self, fragment: Fragment, columns: Sequence[Path], threads: SpareThreads
    ) -> Iterator[pa.RecordBatch]:
        with _open(fragment.file, reads_ahead=fragment.stop is None) as source:
            parquet = _OpenFile(fragment.file, source)
            selection = select_leaves(parquet.schema, columns)
            for index in range(parquet.footer.num_row_groups)[fragment.start : fragment.stop]:
                for chunk in parquet.read_group(index, selection, threads):
                    _check_unchanged(fragment.file, source)
                    yield chunk


def join_groups(groups: Sequence[Fragment], count: int) -> list[Fragment]:
    """Returns fragments of `count` of a file's row groups each. The last may have fewer."""
    fragments = []
    for start in range(0, len(groups), count):
        joined = groups[start : start + count]
        num_rows = sum(group.num_rows or 0 for group in joined)
        fragments.append(replace(joined[0], num_rows=num_rows, stop=joined[-1].stop))
    return fragments


class _NumberedFile(pq.ParquetFile):  # type: ignore[misc]
    """Columns are read by number here, so this spares a Python loop over all their names."""

    def _build_nested_paths(self) -> dict[str, list[int]]:
        return {}


class _OpenFile:
    """Reads the row groups of one file, one after another."""

    def __init__(self, file: File, source: pa.NativeFile) -> None:
        self.footer = read_footer(file)
        self._file = file
        self._source = source
        self._is_remote = is_remote(get_store(file))
        if self._is_remote:
            allow_many_requests()
        self._is_buffered = _CAN_BUFFER and not self._is_remote
        self._lazy_reader = self._make_reader([], is_buffered=True)  # reads nothing until it must
        self._reader = self._lazy_reader
        # The leaves that `_reader` reads as dictionaries; None while it is not fit to read rows.
        self._dictionaries: list[int] | None = [] if self._is_buffered else None
        self.schema: pa.Schema = self._lazy_reader.schema_arrow

    def read_group(
        self, index: int, selection: Selection, threads: SpareThreads
    ) -> Iterator[pa.RecordBatch]:
        """Yields a row group's chunks. With spare threads, Arrow decodes columns in parallel."""
        if not self.footer.row_group(index).num_rows:
            return
        self.check_metadata(index, selection.varying_numbers)  # `plan_group` reads it
        units = find_int96_units(self.footer, self.schema, selection)
        far = read_far_times(self._source, self.footer, index, selection, units)
        for chunk in self._read_chunks(index, selection, threads):
            yield mend_times(chunk, selection, far)

    def find_written_schema(self) -> pa.Schema:
        """Returns the columns with their writer's units of time. Chunks are cast to those later."""
        selection = select_leaves(self.schema, [(name,) for name in self.schema.names])
        if not selection.times:
            return self.schema
        units = find_int96_units(self.footer, self.schema, selection)
        far = find_once(self._file, "far leaves", lambda: self._find_far_leaves(selection, units))
        return restore_units(self.footer, self.schema, units, far)

    def _find_far_leaves(self, selection: Selection, units: dict[int, str | None]) -> set[int]:
        """Reads the INT96 leaves of no known unit, and returns those that nanoseconds get wrong."""
        far: set[int] = set()
        for index in range(self.footer.num_row_groups):
            unknown = {n: unit for n, unit in units.items() if unit is None and n not in far}
            if not unknown:
                break
            far.update(read_far_times(self._source, self.footer, index, selection, unknown))
        return far

    def _read_chunks(
        self, index: int, selection: Selection, threads: SpareThreads
    ) -> Iterator[pa.RecordBatch]:
        group = self.footer.row_group(index)
        plan = plan_group(group, selection, threads.chunk_bytes if threads.is_one_of_many else None)
        if plan.dictionaries != self._dictionaries:
            self._dictionaries = plan.dictionaries
            self._reader = self._make_reader(plan.dictionaries, is_buffered=self._is_buffered)
        if not plan.is_whole:
            yield from self._read_gradually(index, selection, plan, threads)
            return
        for batch in self._read_whole(index, selection, plan, threads).to_batches():
            yield from cut_to_size(batch, selection, measure_varying(batch, selection))

    def measure_group(self, index: int, selection: Selection) -> Size:
        """Returns what the footer shows of a row group's decoded size."""
        self.check_metadata(index, selection.varying_numbers)
        return plan_group(self.footer.row_group(index), selection).size

    def check_metadata(self, index: int, numbers: list[int]) -> None:
        """Raises an error if the metadata of some leaves of a row group is damaged.

        pyarrow aborts the process when asked for such metadata. Reading no rows of those columns
        raises an error for the same damage.
        """
        if numbers:
            next(self._lazy_reader.iter_batches(0, [index], numbers, use_threads=False), None)

    def _read_whole(
        self, index: int, selection: Selection, plan: GroupPlan, threads: SpareThreads
    ) -> pa.Table:
        """Decodes all of a row group's rows. Arrow reads the columns that the core does not."""
        strings = self._read_strings(index, plan.dictionaries + plan.short_dictionaries)
        if not strings:
            return self._read_columns(index, selection.by_column, threads)
        others = [numbers for numbers in selection.by_column if numbers[0] not in strings]
        table = self._read_columns(index, others, threads) if others else pa.table({})
        columns, names = table.columns, table.column_names
        for at, numbers in enumerate(selection.by_column):
            if (batch := strings.get(numbers[0])) is not None:
                columns.insert(at, batch.column(0))
                names.insert(at, batch.schema.names[0])
        return pa.Table.from_arrays(columns, names)

    def _read_strings(self, index: int, numbers: list[int]) -> dict[int, pa.RecordBatch]:
        """Returns, by leaf number, the dictionaries that the core can decode."""
        # A remote row group's columns are fetched together, by Arrow.
        if self._is_remote or self.footer.row_group(index).num_rows < _LEAST_OWN_ROWS:
            return {}
        return {
            number: batch
            for number in numbers
            if (batch := read_strings(self._source, self.footer, self.schema, index, number))
        }

    def _read_columns(
        self, index: int, by_column: list[list[int]], threads: SpareThreads
    ) -> pa.Table:
        """Decodes a few columns at a time, so that Arrow holds the pages of only those."""
        group = self.footer.row_group(index)
        thread_columns = _THREAD_BYTES * group.num_columns // max(group.total_byte_size, 1)
        tables: list[pa.Table] = []
        start = 0
        while start < len(by_column) or not tables:
            stop = start + max(thread_columns, 2) * threads.count
            # A remote row group's columns are fetched together.
            if self._is_remote or group.total_byte_size <= _SMALL_GROUP_BYTES:
                stop = len(by_column)
            numbers = list(itertools.chain.from_iterable(by_column[start:stop]))
            self._reader.set_use_threads(threads.count > 1)
            batches = self._reader.iter_batches(group.num_rows, [index], numbers, use_threads=False)
            tables.append(pa.Table.from_batches(batches))
            start = stop
        if len(tables) == 1:
            return tables[0]
        columns = [column for table in tables for column in table.columns]
        names = [name for table in tables for name in table.column_names]
        return pa.Table.from_arrays(columns, names)

    def _read_gradually(
        self, index: int, selection: Selection, plan: GroupPlan, threads: SpareThreads
    ) -> Iterator[pa.RecordBatch]:
        reader = self._reader
        # ParquetFile.iter_batches takes dotted names, which a name with a dot confuses.
        batches = reader.iter_batches(
            plan.first_rows, [index], selection.numbers, use_threads=False
        )
        rows_left = self.footer.row_group(index).num_rows
        while rows_left > 0:
            # Arrow looks at this, and at the batch size, again for each batch.
            reader.set_use_threads(threads.count > 1)
            batch = next(batches, None)
            if batch is None:
                return
            rows_left -= len(batch)
            if rows_left <= 0:
                batches.close()  # frees each column's pages and dictionary, while the rows wait
            size = measure_varying(batch, selection)
            reader.set_batch_size(plan.choose_next_rows(len(batch), size))
            yield from cut_to_size(batch, selection, size)

    def _make_reader(self, dictionaries: list[int], *, is_buffered: bool) -> pq.ParquetReader:
        parquet = _NumberedFile(
            self._source,
            metadata=self.footer,
            read_dictionary=dictionaries,
            buffer_size=_COLUMN_BUFFER_BYTES if is_buffered else 0,
            pre_buffer=self._is_remote and not is_buffered,  # a few large requests a row group
            page_checksum_verification=True,
        )
        return parquet.reader


class _LocalFile(pa.OSFile):  # type: ignore[misc]
    """A file that Arrow reads without the GIL.

    Attributes:
        descriptor: Shows whether the file changes. It is from a second `open`, as `fileno` fails
            in pyarrow 18.
    """

    descriptor: int


@contextmanager
def _open(file: File, *, reads_ahead: bool = True) -> Iterator[pa.NativeFile]:
    if is_remote(get_store(file)):
        with file.open() as stream, pa.PythonFile(stream, "r") as source:
            limit_read_ahead(stream, None if reads_ahead else 0)
            yield source
        return
    with _LocalFile(os.fsencode(file.path)) as source, open(file.path, "rb", 0) as twin:
        source.descriptor = twin.fileno()
        _check_unchanged(file, source)
        try:
            yield source
        except Exception:
            _check_unchanged(file, source)  # a change looks like damage
            raise


def _check_unchanged(file: File, source: pa.NativeFile) -> None:
    if isinstance(source, _LocalFile) and has_changed(file, source.descriptor):
        raise make_changed_error(file)
