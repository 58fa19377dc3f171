"""Fills staged files with batches, starting a new file whenever one is full."""

import abc
import hashlib
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO, cast

import pyarrow as pa
import pyarrow.parquet as pq
from isal import igzip, isal_zlib

from tfxio_lite.clauses.marks import drop_marks
from tfxio_lite.encoding.columns import SEQUENCE, check_batch, find_leaves, make_batch
from tfxio_lite.encoding.joining import check_nulls
from tfxio_lite.encoding.layouts import expand_views
from tfxio_lite.encoding.unify import unify_schemas
from tfxio_lite.encoding.unwrapping import restore_source_types
from tfxio_lite.errors import SchemaError, quote
from tfxio_lite.formats.parquet.times import restore_units
from tfxio_lite.formats.records.encoder import encode_frames
from tfxio_lite.limits import Limits
from tfxio_lite.writing.journal import StagedFile
from tfxio_lite.writing.output import Output
from tfxio_lite.writing.settings import Settings
from tfxio_lite.writing.widening import (
    unfix_columns_with_nulls,
    unfix_differing_columns,
    widen_batch,
)

_ROW_GROUP_BYTES = 2**26  # in memory
# A file ends only between batches or row groups, so each is at most about this part of it.
_BATCHES_PER_FILE = 8
_ROW_GROUPS_PER_FILE = 4
_NO_FILE = StagedFile(name="")


def slice_batch(batch: pa.RecordBatch, settings: Settings) -> Iterator[pa.RecordBatch]:
    """Cuts a batch into ones that are small against a file, as a file ends only between batches."""
    check_batch(batch)
    batch = drop_marks(expand_views(batch))
    max_bytes = min(settings.file_bytes // _BATCHES_PER_FILE, _ROW_GROUP_BYTES)
    rows = max(max_bytes * len(batch) // max(batch.nbytes, 1), 1)
    return (batch.slice(start, rows) for start in range(0, len(batch), rows))


def extend_checksum(checksum: int, batch: pa.RecordBatch) -> int:
    """Returns the checksum of some batches and then this one. That of no batches is 0."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return isal_zlib.crc32(sink.getvalue(), checksum)


def make_writer(output: Output, settings: Settings, files: list[StagedFile]) -> "StagingWriter":
    """Returns a writer of the settings' format, which appends each finished file to `files`."""
    kind = _ParquetWriter if settings.format == "parquet" else _TFRecordWriter
    return kind(output, settings, files)


class StagingWriter(abc.ABC):
    """Writes batches into an output's staging folder.

    Attributes:
        files: The finished files. One is appended only once it is stored.
    """

    def __init__(self, output: Output, settings: Settings, files: list[StagedFile]) -> None:
        self._output = output
        self._settings = settings
        self.files = files
        self._file = _NO_FILE  # the one that is open
        self._streams = ExitStack()  # that file's stream, and the compressor or encoder over it

    @abc.abstractmethod
    def write(self, batch: pa.RecordBatch) -> None:
        """Writes a batch from `slice_batch`."""

    @abc.abstractmethod
    def start_file(self, schema: pa.Schema) -> None:
        """Opens the next file. `write` does so itself; a file of no rows needs this call."""

    def close(self) -> None:
        """Finishes the open file, if there is one."""
        self._end_file()

    @contextmanager
    def drop_file_on_error(self) -> Iterator[None]:
        """Removes the unfinished file if the code inside fails."""
        try:
            yield
        except BaseException:
            with suppress(OSError, pa.ArrowException):
                self._streams.close()
            if self._file.name:
                self._output.store.remove(self._output.get_staged_path(self._file.name))
            raise

    def _create_file(self, schema_digest: str = "") -> BinaryIO:
        self._output.check_claim()
        self._file = StagedFile(_make_name(), schema_digest=schema_digest)
        path = self._output.get_staged_path(self._file.name)
        self._stream = self._streams.enter_context(self._output.store.create(path))
        return self._stream

    def _note_written(self, batches: Sequence[pa.RecordBatch]) -> None:
        """Counts the batches into the open file, and ends it if it is full."""
        for batch in batches:
            checksum = extend_checksum(self._file.checksum, batch)
            self._file = self._file._replace(rows=self._file.rows + len(batch), checksum=checksum)
        if self._stream.tell() >= self._settings.file_bytes:
            self._end_file()

    def _end_file(self) -> None:
        if self._file.name:
            self._streams.close()
            self.files.append(self._output.measure(self._file))
            self._file = _NO_FILE


class _TFRecordWriter(StagingWriter):
    def write(self, batch: pa.RecordBatch) -> None:
        if self._settings.format == "example" and SEQUENCE in batch.schema.names:
            raise SchemaError(
                f"a tf.Example cannot hold the sequence features under {quote(SEQUENCE)}; "
                'write the format "tfrecord", which then gives SequenceExamples'
            )
        frames = encode_frames(batch, self._settings.allow_loss)
        if not self._file.name:
            self.start_file(batch.schema)
        self._records.write(frames.data)
        self._note_written([batch])

    def start_file(self, schema: pa.Schema) -> None:
        self._records = self._create_file()
        if self._settings.compression == "gzip":
            zipped = igzip.IGzipFile("", "wb", fileobj=self._records, mtime=0)  # type: ignore[no-untyped-call]
            self._records = cast(BinaryIO, self._streams.enter_context(zipped))


class _ParquetWriter(StagingWriter):
    """Gathers row groups. A file has one schema, so a group with a new column starts a new file."""

    def __init__(self, output: Output, settings: Settings, files: list[StagedFile]) -> None:
        super().__init__(output, settings, files)
        self._schema = pa.schema([])  # of the latest file
        self._group: list[pa.RecordBatch] = []
        self._group_bytes = 0

    def write(self, batch: pa.RecordBatch) -> None:
        self._group.append(batch)
        self._group_bytes += batch.nbytes
        most_bytes = min(self._settings.file_bytes // _ROW_GROUPS_PER_FILE, _ROW_GROUP_BYTES)
        if self._group_bytes >= most_bytes:
            self._write_group()

    def start_file(self, schema: pa.Schema) -> None:
        no_rows = make_batch([pa.nulls(0, type_) for type_ in schema.types], schema, 0)
        self._open_file(_make_storable(drop_marks(expand_views(no_rows))).schema)

    def close(self) -> None:
        self._write_group()
        if self._group:
            raise SchemaError("these rows have no columns, and Parquet cannot hold such rows")
        self._end_file()

    def _write_group(self) -> None:
        """Writes the gathered rows. While no row has a column, they wait for one that has."""
        batches = list(map(_make_storable, self._group))
        known = [self._schema] if len(self._schema) else []
        schemas = [*known, *(batch.schema for batch in batches)]
        schema = unify_schemas(unfix_differing_columns(schemas))
        if not batches or not len(schema):
            return
        if not schema.equals(self._schema):
            self._end_file()
            self._schema = schema
        if not self._file.name:
            self._open_file(self._schema)
        table = _make_table(batches, schema, self._settings)
        self._parquet.write_table(table, row_group_size=len(table))
        self._note_written(self._group)
        self._group = []
        self._group_bytes = 0

    def _open_file(self, schema: pa.Schema) -> None:
        stream = self._create_file(_digest_schema(schema))
        self._parquet = self._streams.enter_context(_open_parquet(stream, schema, self._settings))


def unify_files(output: Output, settings: Settings, files: list[StagedFile]) -> list[StagedFile]:
    """Rewrites the Parquet files that lack columns, since pyarrow reads only the first file's."""
    examples = {file.schema_digest: file for file in files}
    if len(examples) == 1:
        return list(files)
    output.check_staged(files)
    schemas = {}
    for digest, file in examples.items():
        with output.open_staged(file.name) as stream:
            parquet = pq.ParquetFile(stream)
            schemas[digest] = restore_units(parquet.metadata, parquet.schema_arrow, {})
    schema = unify_schemas(unfix_differing_columns(list(schemas.values())))

    def rewrite(file: StagedFile) -> StagedFile:
        output.check_claim()
        name = _make_name()
        with (
            output.open_staged(file.name) as source,
            output.store.create(output.get_staged_path(name)) as stream,
            _open_parquet(stream, schema, settings) as writer,
        ):
            parquet = pq.ParquetFile(source)
            for index in range(parquet.num_row_groups):
                group = parquet.read_row_group(index)
                if not group.schema.equals(schemas[file.schema_digest]):  # in its units of time
                    group = group.cast(schemas[file.schema_digest])
                batches = group.to_batches()
                writer.write_table(_make_table(batches, schema, settings))
        return output.measure(file._replace(name=name, schema_digest=_digest_schema(schema)))

    return [file if schemas[file.schema_digest].equals(schema) else rewrite(file) for file in files]


def _make_name() -> str:
    """Returns a unique name, so that a retried or a second job cannot write into another's file."""
    return f"{uuid.uuid4().hex}.staged"


def _make_table(batches: list[pa.RecordBatch], schema: pa.Schema, settings: Settings) -> pa.Table:
    """Casts batches to one schema, unless their missing columns would take too many nulls."""
    leaves = len(list(find_leaves(schema)))
    nulls = sum(
        len(batch) * (leaves - len(list(find_leaves(batch.schema))))
        for batch in batches
        if not batch.schema.equals(schema)
    )
    check_nulls(nulls, Limits(max_cells=settings.max_cells))
    return pa.Table.from_batches([widen_batch(batch, schema) for batch in batches], schema)


def _open_parquet(stream: BinaryIO, schema: pa.Schema, settings: Settings) -> pq.ParquetWriter:
    try:
        return pq.ParquetWriter(
            stream, schema, compression=settings.compression, write_page_checksum=True
        )
    except pa.ArrowNotImplementedError as error:
        raise SchemaError(f"Parquet cannot hold these columns: {error}") from error


def _make_storable(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Returns a batch as Parquet stores it: with its columns in their source types."""
    index = batch.schema.get_field_index(SEQUENCE)
    # Parquet has no struct without fields, and a struct of no sequences says nothing.
    if index >= 0 and batch.schema.field(index).type == pa.struct([]):
        batch = batch.remove_column(index)
    return unfix_columns_with_nulls(restore_source_types(batch))


def _digest_schema(schema: pa.Schema) -> str:
    return hashlib.sha256(schema.serialize()).hexdigest()[:16]
