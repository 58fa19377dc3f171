"""One job from a source to an output folder, which goes on where it was stopped."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing

import pyarrow as pa

from tfxio_lite.errors import warn
from tfxio_lite.storage.listing import FileSet, PathLike
from tfxio_lite.storage.remote import Filesystem
from tfxio_lite.writing.inside_source import is_read_by
from tfxio_lite.writing.journal import Journal, StagedFile
from tfxio_lite.writing.output import Output, Written
from tfxio_lite.writing.row_input import Rows
from tfxio_lite.writing.settings import Settings
from tfxio_lite.writing.staging import (
    extend_checksum,
    make_writer,
    slice_batch,
    unify_files,
)

_OTHER_JOB = "the folder holds the unfinished output of a job with other rows or options"

_Slices = Generator[pa.RecordBatch, None, None]


def run(
    rows: Rows,
    path: PathLike,
    filesystem: "Filesystem | None",
    settings: Settings,
    overwrite: bool,
    progress: Callable[[int], object],
) -> Written:
    """Writes a source's rows to a folder. `tfxio_lite.write` describes the arguments."""
    output = Output.at(FileSet([path], filesystem))
    if rows.files and is_read_by(rows.files, output.store, output.folder):
        raise ValueError(
            f"{output.folder} holds the files that are read, or lies inside their folder; "
            "choose a folder outside the source"
        )
    with output.explain_full_disk():
        earlier = output.load_journal()
        may_replace = overwrite or (earlier is not None and earlier.renaming)
        output.check_free(overwrite=may_replace)
        would_replace = output.has_data_set() or (earlier is not None and earlier.files)
        if would_replace and rows.may_be_used_up():
            raise ValueError(
                "the source gave no batches, as an iterator does once it is used up, so "
                f"{output.folder} is left as it was; pass a new iterator, or the table or source "
                "that it came from"
            )
        # Nothing is claimed yet, so a job that is refused here leaves a running one alone.
        kept, slices = _resume(output, earlier, rows, settings, overwrite=overwrite)
        journal = Journal(settings, rows.identity, kept, job=earlier.job if earlier else "")
        with closing(slices):
            output.begin(journal, overwrite=may_replace)
            try:
                with output.explain_takeover():
                    _stage_rows(output, journal, rows, slices, progress)
                    written, failures = finish(output, journal, rows.schema)
            except BaseException:
                if not journal.files:
                    output.abandon()
                raise
        release(output, failures)
        return written


def finish(output: Output, journal: Journal, schema: pa.Schema) -> tuple[Written, list[str]]:
    """Publishes the journal's files, or a file of no rows with this schema if there are none."""
    if not journal.files:
        writer = make_writer(output, journal.settings, journal.files)
        writer.start_file(schema)
        writer.close()
    journal.files = unify_files(output, journal.settings, journal.files)
    return output.publish(journal)


def release(output: Output, failures: list[str]) -> None:
    """Gives up a published folder, and only then warns, as a warning may be raised as an error."""
    output.release()
    for failure in failures:
        warn(failure)


def _resume(
    output: Output, earlier: Journal | None, rows: Rows, settings: Settings, *, overwrite: bool
) -> tuple[list[StagedFile], _Slices]:
    """Returns the files of an earlier job that hold this job's first rows, and the other rows.

    If the source is known to be the same, it skips the rows that are done. Otherwise they are read
    again, and compared.
    """
    kept = output.find_whole_files(earlier) if earlier else []
    if kept and earlier and earlier.settings == settings:
        if rows.identity is not None and rows.identity == earlier.source:
            return kept, _read_slices(rows, sum(file.rows for file in kept), settings)
        # To start afresh after a comparison, a source must be able to give its rows twice.
        if rows.files or not overwrite:
            slices = _read_slices(rows, 0, settings)
            if _starts_with(slices, kept):
                return kept, slices
            slices.close()
    if kept and not overwrite:
        raise output.make_refusal(_OTHER_JOB)
    return [], _read_slices(rows, 0, settings)


def _read_slices(rows: Rows, first: int, settings: Settings) -> _Slices:
    """Yields the rows from `first` on, in batches that are small against a file."""
    row, batches = rows.read_from(first)
    with closing(batches):
        for batch in batches:
            for small in slice_batch(batch, settings):
                if row + len(small) > first:  # the source may start a little before `first`
                    yield small.slice(max(first - row, 0))
                row += len(small)


def _stage_rows(
    output: Output, journal: Journal, rows: Rows, slices: _Slices, progress: Callable[[int], object]
) -> None:
    """Writes the slices, which follow the rows in the journal's files."""
    row = sum(file.rows for file in journal.files)
    if row:
        progress(row)
    writer = make_writer(output, journal.settings, journal.files)
    with writer.drop_file_on_error():
        for batch in slices:
            finished = len(journal.files)
            with rows.locate_errors(row):
                writer.write(batch)
            output.save_entries(journal, finished)
            row += len(batch)
            progress(row)
        writer.close()


def _starts_with(batches: Iterator[pa.RecordBatch], files: Sequence[StagedFile]) -> bool:
    """Takes as many rows as the files have, and returns whether they are the files' rows."""
    for file in files:
        rows = checksum = 0
        while rows < file.rows and (batch := next(batches, None)) is not None:
            rows += len(batch)
            checksum = extend_checksum(checksum, batch)
        if (rows, checksum) != (file.rows, file.checksum):
            return False
    return True
