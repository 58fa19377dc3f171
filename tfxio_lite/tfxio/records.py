"""Readers of TFRecord files."""

import abc
from collections.abc import Sequence

from ..formats.example import ExampleColumns
from ..formats.record_reader import RecordDecoder, RecordReader
from ..limits import Limits
from ..schema import SchemaLike
from ..storage.listing import Files, FileSet
from .files import FileTFXIO


class RecordTFXIO(FileTFXIO):
    """The base of readers whose rows are the records of TFRecord files."""

    def __init__(
        self,
        files: Files | FileSet,
        schema: SchemaLike,
        raw_record_column_name: str | None,
        telemetry_descriptors: Sequence[str] | None,
        limits: Limits | None,
    ) -> None:
        super().__init__(files, schema, telemetry_descriptors, limits)
        self.raw_record_column_name = raw_record_column_name
        self._whole_reader()  # a schema that does not suit the format fails here

    @abc.abstractmethod
    def _decoder(self) -> RecordDecoder: ...

    def _new_reader(self, files: FileSet) -> RecordReader:
        return RecordReader(self._decoder(), self.raw_record_column_name, self._limits)


class TFExampleRecord(RecordTFXIO):
    """tf.Example records in TFRecord files: plain, gzip, zlib or zstd.

    Args:
        file_pattern: A path, folder or glob, or a list of them.
        validate: Ignored, as in tfx-bsl. Files are looked for when they are first needed.
        schema: A TFMD schema or its path. Without one, each batch has its own columns.
        raw_record_column_name: If given, a last column of this name holds the serialized records.
        telemetry_descriptors: They name the namespace of BeamSource's metrics.
        limits: What to refuse.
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
    ) -> None:
        super().__init__(
            file_pattern, schema, raw_record_column_name, telemetry_descriptors, limits
        )

    def _decoder(self) -> RecordDecoder:
        return ExampleColumns(self._declared, False, self._limits)


class TFSequenceExampleRecord(RecordTFXIO):
    """tf.SequenceExample records in TFRecord files. The arguments are TFExampleRecord's.

    Feature lists are the children of a struct column named "##SEQUENCE##".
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
    ) -> None:
        super().__init__(
            file_pattern, schema, raw_record_column_name, telemetry_descriptors, limits
        )

    def _decoder(self) -> RecordDecoder:
        return ExampleColumns(self._declared, True, self._limits)
