"""How a source of serialized records is read: what the records hold, and what to do with damage."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import pyarrow as pa
from google.protobuf.descriptor import Descriptor

from tfxio_lite.formats.interface import ReaderConfig
from tfxio_lite.formats.records.containers import LazyContainer
from tfxio_lite.formats.records.example import ExampleColumns
from tfxio_lite.formats.records.messages import Message
from tfxio_lite.formats.records.proto import ProtoColumns
from tfxio_lite.formats.records.proto_plan import Planner
from tfxio_lite.formats.records.proto_types import find_descriptor, serialize_descriptor
from tfxio_lite.formats.records.record_reader import NoColumns, RecordDecoder, RecordReader
from tfxio_lite.formats.records.skipping import SkipLedger, Skipping
from tfxio_lite.limits import Limits
from tfxio_lite.storage.listing import FileSet


class RecordType(NamedTuple):
    """What each record holds.

    Attributes:
        description: Stands for it in a fingerprint. See `ReaderConfig.describe`.
        make_decoder: Takes the Arrow form of any TFMD schema, and the limits. It must pickle.
        skips_undecodable: Whether on_corrupt="skip" leaves out a record that does not decode, or
            only a damaged frame.
    """

    description: object
    make_decoder: Callable[[pa.Schema | None, Limits], RecordDecoder]
    skips_undecodable: bool = True


@dataclass(frozen=True)
class RecordConfig(ReaderConfig):
    """Records in files, or in a PCollection.

    Attributes:
        skips: With on_corrupt="skip", what has been left out so far.
    """

    record_type: RecordType
    raw_column: str | None = None
    skips: SkipLedger | None = None

    def make_reader(
        self, files: FileSet | None, declared: pa.Schema | None, limits: Limits
    ) -> RecordReader:
        decoder = self.record_type.make_decoder(declared, limits)
        trial = decoder.decode if self.record_type.skips_undecodable else None
        skipping = Skipping(self.skips, trial) if self.skips else None
        return RecordReader(
            decoder,
            self.raw_column,
            limits,
            skipping,
            is_declared=declared is not None,
            container=LazyContainer(files),
        )

    def make_raw_reader(
        self, files: FileSet | None, declared: pa.Schema | None, limits: Limits
    ) -> RecordReader:
        reader = self.make_reader(files, declared, limits)
        return replace(reader, decoder=NoColumns(), raw_column="record", is_declared=False)

    def describe(self) -> object:
        return self.record_type.description, self.raw_column, self.skips is not None

    @property
    def trusts_stored_counts(self) -> bool:
        return self.skips is None


def _make_no_columns(declared: pa.Schema | None, limits: Limits) -> RecordDecoder:
    return NoColumns()


def _make_example_decoder(
    message: Message, declared: pa.Schema | None, limits: Limits
) -> RecordDecoder:
    return ExampleColumns(declared, message, limits)


UNDECODED = RecordType("raw", _make_no_columns)
EXAMPLES = RecordType("example", partial(_make_example_decoder, Message.EXAMPLE))
SEQUENCE_EXAMPLES = RecordType(
    "sequence_example", partial(_make_example_decoder, Message.SEQUENCE_EXAMPLE)
)
EXAMPLE_LISTS = RecordType("elwc", partial(_make_example_decoder, Message.EXAMPLE_LIST))


def make_message_type(descriptor: Descriptor, max_recursion: int) -> RecordType:
    """Returns the type of protobuf messages, held serialized since descriptors do not pickle."""
    serialized = serialize_descriptor(descriptor)
    return RecordType(
        description=(descriptor.full_name, serialized, max_recursion),
        make_decoder=partial(_make_proto_decoder, descriptor.full_name, serialized, max_recursion),
    )


def _make_proto_decoder(
    name: str, descriptor_set: bytes, max_recursion: int, declared: pa.Schema | None, limits: Limits
) -> RecordDecoder:
    descriptor = find_descriptor(name, descriptor_set)
    message, columns = Planner(max_recursion, limits).plan(descriptor, declared)
    return ProtoColumns(message, pa.schema(columns), limits)
