"""The sources that decode a PCollection of serialized records, which the pipeline reads itself."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NoReturn

from tfxio_lite.api.built_in import BuiltInTFXIO
from tfxio_lite.api.record_tfxios import make_raw_source, make_record_source
from tfxio_lite.api.schemas import SchemaLike
from tfxio_lite.formats.records.record_config import (
    EXAMPLES,
    SEQUENCE_EXAMPLES,
    RecordConfig,
    RecordType,
)
from tfxio_lite.formats.records.skipping import SkipLedger
from tfxio_lite.limits import Limits
from tfxio_lite.sources.selection import to_paths

if TYPE_CHECKING:
    import apache_beam as beam


class BeamRecordTFXIO(BuiltInTFXIO):
    """Use it as `records | io.BeamSource()`. It has no files, so it has only Beam outputs."""

    physical_format: str

    def BeamSource(
        self, batch_size: int | None = None, *, projections: Sequence[str] | None = None
    ) -> beam.PTransform:
        """Returns a PTransform from serialized records to RecordBatches.

        Args:
            batch_size: The most rows in a batch. By default, 1,024 rows or 16 MiB.
            projections: The names of the columns to decode; by default, all.
        """
        from tfxio_lite.frameworks.beam.decode_transforms import DecodeRecords

        shaping = self._source.plan_columns(to_paths(projections))
        return DecodeRecords(shaping, batch_size, self.telemetry_descriptors)

    def RawRecordToRecordBatch(self, batch_size: int | None = None) -> beam.PTransform:
        """Returns a PTransform from serialized records to RecordBatches.

        Args:
            batch_size: The most rows in a batch. By default, 1,024 rows or 16 MiB.
        """
        # Not self.BeamSource: as in tfx-bsl, a subclass may build that on this.
        return BeamRecordTFXIO.BeamSource(self, batch_size)

    def RawRecordBeamSource(self) -> beam.PTransform:
        """Returns a PTransform that passes the records on as they are."""
        from tfxio_lite.frameworks.beam.decode_transforms import PassRecords

        return PassRecords()

    def SupportAttachingRawRecords(self) -> bool:
        """Returns whether `raw_record_column_name` works, which it does."""
        return True

    def RecordBatches(self, options: object = None, **keywords: object) -> NoReturn:
        """Raises a TypeError, as do the other outputs that need files."""
        raise TypeError(
            f"{type(self).__name__} decodes a PCollection and has no files to read; "
            "use BeamSource(), or tfxio_lite.open for files"
        )

    TensorFlowDataset = RawRecordTensorFlowDataset = RecordBatches


class _ExampleBeamRecord(BeamRecordTFXIO):
    _record_type: RecordType

    def __init__(
        self,
        physical_format: str,
        telemetry_descriptors: Sequence[str] | None = None,
        schema: SchemaLike = None,
        raw_record_column_name: str | None = None,
        *,
        limits: Limits | None = None,
        on_corrupt: str = "error",
    ) -> None:
        config = RecordConfig(self._record_type, raw_record_column_name, SkipLedger.of(on_corrupt))
        self.physical_format = physical_format
        self._set_source(make_record_source(None, config, schema, limits), telemetry_descriptors)


class TFExampleBeamRecord(_ExampleBeamRecord):
    """A PCollection of serialized tf.Examples.

    Args:
        physical_format: Says where the records come from. It is a label, with no effect.
        telemetry_descriptors: They name the namespace of BeamSource's metrics.
        schema: A TFMD schema or its path. Without one, each batch has its own columns.
        raw_record_column_name: If given, a last column of this name holds the serialized records.
        limits: Size limits on the input; past one, reading raises DataError. See Limits.
        on_corrupt: "skip" leaves damaged records out, with a warning.

    Raises:
        SchemaError: If the schema cannot be read, or has features that an Example cannot hold.

    Example:
        batches = records | TFExampleBeamRecord("pubsub", schema=schema).BeamSource()
    """

    _record_type = EXAMPLES


class TFSequenceExampleBeamRecord(_ExampleBeamRecord):
    """A PCollection of serialized tf.SequenceExamples, for `records | io.BeamSource()`.

    The arguments and the errors are those of TFExampleBeamRecord.
    """

    _record_type = SEQUENCE_EXAMPLES


class RawBeamRecordTFXIO(BeamRecordTFXIO):
    """A PCollection of bytes, undecoded, as one column and one string tensor `[batch]`.

    Args:
        physical_format: Says where the records come from. It is a label, with no effect.
        raw_record_column_name: The name of the column and of the tensor.
        telemetry_descriptors: They name the namespace of BeamSource's metrics.

    Raises:
        TypeError: If `raw_record_column_name` is not a string.
    """

    def __init__(
        self,
        physical_format: str,
        raw_record_column_name: str,
        telemetry_descriptors: Sequence[str] | None = None,
    ) -> None:
        self.physical_format = physical_format
        source = make_raw_source(None, raw_record_column_name, limits=None, on_corrupt="error")
        self._set_source(source, telemetry_descriptors)
