"""The Reader of formats that are a container of records plus a decoder."""

import operator
from collections.abc import Callable, Collection, Generator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import BinaryIO, Protocol

import pyarrow as pa

from tfxio_lite._native import _core
from tfxio_lite.encoding.columns import Int64s, Path, make_batch
from tfxio_lite.encoding.native import export_batch
from tfxio_lite.errors import SchemaError, quote, translate_rows
from tfxio_lite.formats.bounds import Bounds
from tfxio_lite.formats.interface import Block, Fragment, Size
from tfxio_lite.formats.records import tfrecord
from tfxio_lite.formats.records.containers import LazyContainer, read_indexed, refuse_empty
from tfxio_lite.formats.records.example import ExampleColumns
from tfxio_lite.formats.records.first_records import refuse_other_protos
from tfxio_lite.formats.records.folder_features import PartitionedRecords
from tfxio_lite.formats.records.record_chunk import RAW_TYPE, Records
from tfxio_lite.formats.records.skipping import Skipping
from tfxio_lite.formats.records.tfrecord_blocks import cut_blocks
from tfxio_lite.formats.threads import NO_SPARE_THREADS, SpareThreads
from tfxio_lite.limits import Limits
from tfxio_lite.storage.files import File
from tfxio_lite.storage.overlap import is_downloaded

_RANGE_BYTES = 2**22  # of a fragment on Beam, where each ends in a short batch


class RecordDecoder(Protocol):
    """The part of a Reader that knows what a record holds."""

    @property
    def schema(self) -> pa.Schema | None: ...

    def select(self, paths: Sequence[Path]) -> "RecordDecoder": ...

    def decode(self, records: Records, batch_size: int) -> list[pa.RecordBatch]: ...


def decode_each_batch(
    records: Records, batch_size: int, decode: Callable[[Records], pa.RecordBatch]
) -> list[pa.RecordBatch]:
    """Implements `RecordDecoder.decode` with a function that decodes one batch."""
    batches = []
    for start in range(0, len(records), batch_size):
        with translate_rows(partial(operator.add, start)):
            batches.append(decode(records.slice(start, start + batch_size)))
    return batches


class NoColumns:
    """The decoder of records that are wanted only as they are."""

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([])

    def select(self, paths: Sequence[Path]) -> "NoColumns":
        return self

    def decode(self, records: Records, batch_size: int) -> list[pa.RecordBatch]:
        return decode_each_batch(
            records, batch_size, lambda some: make_batch([], self.schema, len(some))
        )


@dataclass(frozen=True)
class RecordReader:
    """Reads TFRecord files, or those of an indexed container. `Reader` describes its methods.

    Attributes:
        decoder: Turns records into batches.
        raw_column: The name of a last column that holds each record undecoded, if there is one.
        limits: Size limits on the input.
        skipping: With on_corrupt="skip", what leaves out the damaged records.
        is_declared: Whether a TFMD schema gave the decoder's columns.
        container: What holds the records. Only TFRecord's are ever skipped.
    """

    decoder: RecordDecoder
    raw_column: str | None = None
    limits: Limits = field(default_factory=Limits)
    skipping: Skipping | None = None
    is_declared: bool = False
    container: LazyContainer = field(default_factory=LazyContainer, compare=False)

    def __post_init__(self) -> None:
        check_raw_name(self.raw_column, self.decoder.schema)

    @property
    def schema(self) -> pa.Schema | None:
        schema = self.decoder.schema
        if schema is None or self.raw_column is None:
            return schema
        return schema.append(pa.field(self.raw_column, RAW_TYPE))

    @property
    def indexed(self) -> bool:
        return self.container.indexed is not None

    @property
    def partition_keys(self) -> frozenset[str]:
        """The columns that `key=value` folders may fill."""
        schema = self.decoder.schema if self.is_declared else None
        return frozenset(() if schema is None else schema.names)

    @property
    def expects_examples(self) -> bool:
        """Whether records of another message would be lost, as no raw column keeps them."""
        return isinstance(self.decoder, ExampleColumns) and self.raw_column is None

    @property
    def index_key(self) -> object | None:
        if indexed := self.container.indexed:
            return "records", indexed.name
        # What is skipped depends on the decoder, and only reading it fills the ledger.
        return None if self.skipping else ("tfrecord", self.limits.max_record_bytes)

    def check_message(self, file: File, record: Records) -> None:
        """If it `expects_examples`, refuses a file of other messages. `record` is any of them."""
        assert isinstance(self.decoder, ExampleColumns)
        refuse_other_protos(file, record, self.decoder.message, self.container.indexed)

    def describe_rows(self) -> object:
        return None

    def select(self, paths: Sequence[Path]) -> "RecordReader":
        decoded = [path for path in paths if path != (self.raw_column,)]
        return replace(self, decoder=self.decoder.select(decoded))

    def split(self, file: File, fragment_bytes: int, num_rows: int | None) -> list[Fragment]:
        if indexed := self.container.indexed:
            refuse_empty(file)
            return indexed.split(file, fragment_bytes)
        fragments = None if self.skipping else tfrecord.split(file, self.limits, fragment_bytes)
        if fragments is not None:
            return fragments
        if num_rows is None:  # only reading counts these, and it says what is wrong with them
            num_rows = sum(map(len, self.read(Fragment(file), NO_SPARE_THREADS)))
        return [Fragment(file, num_rows=num_rows)]

    def open(self, file: File) -> BinaryIO:
        return file.open() if self.indexed else tfrecord.open_inflated(file)

    def cut_blocks(self, file: File, block_bytes: int) -> Generator[Block, None, None] | None:
        if indexed := self.container.indexed:
            refuse_empty(file)
            return indexed.cut(file, block_bytes)
        chunks = self.read(Fragment(file), NO_SPARE_THREADS)
        return cut_blocks(
            file, chunks, block_bytes, self.skipping.ledger if self.skipping else None
        )

    def measure(self, fragments: Sequence[Fragment]) -> list[Size] | None:
        indexed = self.container.indexed
        return indexed.measure(fragments) if indexed else None

    def sample(self, fragment: Fragment) -> Size:
        return Size(0, 0)  # its blocks have their sizes

    def divide(self, file: File) -> list[Fragment]:
        if self.indexed:
            return self.split(file, _RANGE_BYTES, None)
        split = tfrecord.split_large_records if is_downloaded(file) else tfrecord.split
        fragments = split(file, self.limits, _RANGE_BYTES) if file.size > _RANGE_BYTES else None
        if fragments and self.skipping:
            return [replace(fragment, num_rows=None) for fragment in fragments]
        return fragments or [Fragment(file)]

    def read(self, fragment: Fragment, threads: SpareThreads) -> Generator[Records, None, None]:
        if indexed := self.container.indexed:
            return read_indexed(indexed, fragment, self.limits, threads)
        if self.skipping:
            return self.skipping.read(fragment, self.limits, threads.chunk_bytes)
        return tfrecord.read(fragment, self.limits, threads.chunk_bytes, threads)

    def find_bounds(self, fragment: Fragment, names: Collection[str]) -> dict[str, Bounds]:
        return {}  # not even of folders, as a record's own value wins over its folder's

    def copy_rows(self, rows: Records, indices: Int64s) -> Records:
        return Records.of(rows.take(indices).to_arrow())

    def make_chunk(self, rows: Records, start: int, stop: int) -> Records:
        return rows.slice(start, stop)

    def decode_natively(self, chunk: Records, batch_size: int) -> Sequence[_core.Batch]:
        is_complete = self.raw_column is None and not isinstance(chunk, PartitionedRecords)
        if isinstance(self.decoder, ExampleColumns) and is_complete:
            return self.decoder.decode_natively(chunk, batch_size)
        batches = self.decode(chunk, batch_size)
        return [export_batch(batch).gather_all(borrow=False) for batch in batches]

    def decode(self, chunk: Records, batch_size: int) -> list[pa.RecordBatch]:
        batches = self.decoder.decode(chunk, batch_size)
        if isinstance(chunk, PartitionedRecords) and (values := chunk.values):
            batches = [values.fill(batch, at * batch_size) for at, batch in enumerate(batches)]
        if self.raw_column is None:
            return batches
        return [
            self._append_raw(batch, chunk.slice(index * batch_size, (index + 1) * batch_size))
            for index, batch in enumerate(batches)
        ]

    def _append_raw(self, batch: pa.RecordBatch, records: Records) -> pa.RecordBatch:
        check_raw_name(self.raw_column, batch.schema)
        return batch.append_column(self.raw_column, records.to_column())


def check_raw_name(raw_column: str | None, schema: pa.Schema | None) -> None:
    """Raises a SchemaError if the column of raw records would have a feature's name."""
    if raw_column is not None and schema is not None and schema.get_field_index(raw_column) >= 0:
        raise SchemaError(
            f"raw_record_column_name {quote(raw_column)} is also the name of a feature"
        )
