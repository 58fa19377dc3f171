"""The sources of TFRecord files."""

from __future__ import annotations

from collections.abc import Sequence

from tfxio_lite.api.file_listing import to_file_set
from tfxio_lite.api.raw_tfxio import RawFileTFXIO
from tfxio_lite.api.schemas import SchemaLike, make_source
from tfxio_lite.formats.records.proto_types import DescriptorSet, MessageType, find_descriptor
from tfxio_lite.formats.records.record_config import (
    EXAMPLE_LISTS,
    EXAMPLES,
    SEQUENCE_EXAMPLES,
    UNDECODED,
    RecordConfig,
    make_message_type,
)
from tfxio_lite.formats.records.skipping import SkipLedger
from tfxio_lite.formats.registry import register_built_in
from tfxio_lite.limits import Limits
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.listing import Files, FileSet
from tfxio_lite.storage.remote import Filesystem
from tfxio_lite.tensors.builders import dense


def make_record_source(
    files: FileSet | None, config: RecordConfig, schema: SchemaLike, limits: Limits | None
) -> Source:
    """Returns a source of records. A schema that does not suit them fails here, not later."""
    source = make_source(files, config, schema, limits)
    _ = source.whole_reader
    return source


def make_raw_source(
    files: FileSet | None, name: str, limits: Limits | None, on_corrupt: str
) -> Source:
    """Returns a source whose only column, and only tensor, is the serialized record."""
    if not isinstance(name, str):
        raise TypeError("raw_record_column_name must be the name of the column")
    config = RecordConfig(UNDECODED, name, SkipLedger.of(on_corrupt))
    return Source(files, config, limits=limits or Limits(), stated_tensors={name: dense(name, [])})


@register_built_in("example")
class TFExampleRecord(RawFileTFXIO):
    """tf.Example records in TFRecord files: plain, gzip, zlib, zstd, bzip2, xz or snappy.

    Args:
        file_pattern: A path, folder or glob, or a list of them.
        validate: Ignored, as in tfx-bsl. Files are looked for when they are first needed.
        schema: A TFMD schema, its path or "infer". Without one, each batch has its own columns.
        raw_record_column_name: If given, a last column of this name holds the serialized records.
        telemetry_descriptors: They name the namespace of BeamSource's metrics.
        limits: Size limits on the input; past one, reading raises DataError. See Limits.
        filesystem: A pyarrow or fsspec filesystem that holds the files.
        on_corrupt: "skip" leaves damaged records out, with a warning; see `Skipped`.

    Raises:
        SchemaError: If the schema cannot be read, or has features that an Example cannot hold.

    Example:
        io = TFExampleRecord("examples/Split-train/*", schema="schema.pbtxt")
    """

    def __init__(
        self,
        file_pattern: Files | FileSet,
        validate: bool = True,
        schema: SchemaLike = None,
        raw_record_column_name: str | None = None,
        telemetry_descriptors: Sequence[str] | None = None,
        *,
        limits: Limits | None = None,
        filesystem: Filesystem | None = None,
        on_corrupt: str = "error",
    ) -> None:
        files = to_file_set(file_pattern, filesystem)
        config = RecordConfig(EXAMPLES, raw_record_column_name, SkipLedger.of(on_corrupt))
        self._set_source(make_record_source(files, config, schema, limits), telemetry_descriptors)


@register_built_in("sequence_example")
class TFSequenceExampleRecord(RawFileTFXIO):
    """tf.SequenceExample records in TFRecord files.

    Feature lists are the children of a struct column named "##SEQUENCE##".

    Args:
        file_pattern: A path, folder or glob, or a list of them.
        telemetry_descriptors: They name the namespace of BeamSource's metrics.
        validate: Ignored, as in tfx-bsl. Files are looked for when they are first needed.
        schema: A TFMD schema, its path or "infer". Without one, each batch has its own columns.
        raw_record_column_name: If given, a last column of this name holds the serialized records.
        limits: Size limits on the input; past one, reading raises DataError. See Limits.
        filesystem: A pyarrow or fsspec filesystem that holds the files.
        on_corrupt: "skip" leaves damaged records out, with a warning; see `Skipped`.

    Raises:
        SchemaError: If the schema cannot be read, or does not suit a SequenceExample.
    """

    def __init__(
        self,
        file_pattern: Files | FileSet,
        telemetry_descriptors: Sequence[str] | None = None,
        validate: bool = True,
        schema: SchemaLike = None,
        raw_record_column_name: str | None = None,
        *,
        limits: Limits | None = None,
        filesystem: Filesystem | None = None,
        on_corrupt: str = "error",
    ) -> None:
        files = to_file_set(file_pattern, filesystem)
        config = RecordConfig(SEQUENCE_EXAMPLES, raw_record_column_name, SkipLedger.of(on_corrupt))
        self._set_source(make_record_source(files, config, schema, limits), telemetry_descriptors)


@register_built_in("elwc")
class ExampleListRecord(RawFileTFXIO):
    """TF-Ranking's ExampleListWithContext records in TFRecord files, as `open` gives them.

    The context's features are columns. The documents' features are the children of a struct column
    named "##SEQUENCE##", with a step for each document. The arguments are TFExampleRecord's.

    Raises:
        SchemaError: If the schema cannot be read, or does not suit a SequenceExample.
    """

    def __init__(
        self,
        files: FileSet,
        *,
        schema: SchemaLike = None,
        raw_record_column_name: str | None = None,
        telemetry_descriptors: Sequence[str] | None = None,
        limits: Limits | None = None,
        on_corrupt: str = "error",
    ) -> None:
        config = RecordConfig(EXAMPLE_LISTS, raw_record_column_name, SkipLedger.of(on_corrupt))
        source = make_record_source(files, config, schema, limits)
        self._set_source(source, telemetry_descriptors)


class RawTfRecordTFXIO(RawFileTFXIO):
    """The records of TFRecord files, undecoded, as one column and one string tensor `[batch]`.

    Args:
        file_pattern: A path, folder or glob, or a list of them.
        raw_record_column_name: The name of the column and of the tensor.
        telemetry_descriptors: They name the namespace of BeamSource's metrics.
        limits: Size limits on the input; past one, reading raises DataError. See Limits.
        filesystem: A pyarrow or fsspec filesystem that holds the files.
        on_corrupt: "skip" leaves damaged records out, with a warning; see `Skipped`.

    Raises:
        TypeError: If `raw_record_column_name` is not a string.
    """

    def __init__(
        self,
        file_pattern: Files | FileSet,
        raw_record_column_name: str,
        telemetry_descriptors: Sequence[str] | None = None,
        *,
        limits: Limits | None = None,
        filesystem: Filesystem | None = None,
        on_corrupt: str = "error",
    ) -> None:
        files = to_file_set(file_pattern, filesystem)
        source = make_raw_source(files, raw_record_column_name, limits, on_corrupt)
        self._set_source(source, telemetry_descriptors)


class ProtoTFXIO(RawFileTFXIO):
    """Messages of one protobuf type in TFRecord files. Each field is a column.

    Args:
        files: A path, folder or glob, or a list of them.
        message_type: A message class or descriptor, or a full name in `descriptor_set`.
        schema: A TFMD schema, its path or "infer". It selects fields and casts them.
        descriptor_set: A FileDescriptorSet, its bytes or its local path.
        max_recursion: How many times a message type may nest inside itself. Deeper data is a
            DataError. It applies only without a schema, since a schema states its own depth.
        raw_record_column_name: If given, a last column of this name holds the serialized records.
        telemetry_descriptors: They name the namespace of BeamSource's metrics.
        limits: Size limits on the input; past one, reading raises DataError. See Limits.
        filesystem: A pyarrow or fsspec filesystem that holds the files.
        on_corrupt: "skip" leaves damaged records out, with a warning; see `Skipped`.

    Raises:
        SchemaError: If the message type is not found, or the schema does not fit it.
        ValueError: If `max_recursion` is not an integer from 0 up.

    Example:
        io = ProtoTFXIO("trips-*", "taxi.Trip", descriptor_set="taxi.desc")
    """

    def __init__(
        self,
        files: Files | FileSet,
        message_type: MessageType,
        schema: SchemaLike = None,
        *,
        descriptor_set: DescriptorSet | None = None,
        max_recursion: int = 3,
        raw_record_column_name: str | None = None,
        telemetry_descriptors: Sequence[str] | None = None,
        limits: Limits | None = None,
        filesystem: Filesystem | None = None,
        on_corrupt: str = "error",
    ) -> None:
        if not isinstance(max_recursion, int) or max_recursion < 0:
            raise ValueError(f"max_recursion must be an integer from 0 up, not {max_recursion!r}")
        messages = make_message_type(find_descriptor(message_type, descriptor_set), max_recursion)
        config = RecordConfig(messages, raw_record_column_name, SkipLedger.of(on_corrupt))
        source = make_record_source(to_file_set(files, filesystem), config, schema, limits)
        self._set_source(source, telemetry_descriptors)
