"""Decoders of serialized records that the caller already holds."""

from collections.abc import Iterable

import pyarrow as pa

from tfxio_lite.encoding.tfmd import to_arrow_schema
from tfxio_lite.formats.records.example import ExampleColumns
from tfxio_lite.formats.records.messages import Message
from tfxio_lite.formats.records.record_chunk import Records
from tfxio_lite.limits import Limits
from tfxio_lite.sources.schemas import SchemaLike, load_schema
from tfxio_lite.sources.source import require_schema


class _BatchDecoder:
    _message: Message

    def __init__(self, schema: SchemaLike = None, *, limits: Limits | None = None) -> None:
        tfmd = load_schema(schema, limits)
        declared = None if tfmd is None else to_arrow_schema(tfmd)
        self._columns = ExampleColumns(declared, self._message, limits or Limits())

    def ArrowSchema(self) -> pa.Schema:
        """Returns the schema of every batch.

        Raises:
            SchemaError: If there is no TFMD schema.
        """
        return require_schema(self._columns.schema)

    def DecodeBatch(self, records: Iterable[bytes] | pa.Array) -> pa.RecordBatch:
        """Returns a batch with one row for each of the serialized `records`.

        Args:
            records: Bytes, or an Arrow array of them.

        Raises:
            DataError: With the `row` of a record that is damaged or does not fit the schema. The
                decoder can be used again after it.
            TypeError: If a record is not bytes.
        """
        try:
            held = Records.of(records)
        except pa.ArrowNotImplementedError as error:
            raise TypeError(f"expected serialized records as bytes: {error}") from None
        return self._columns.decode(held, max(len(held), 1))[0]


class ExamplesToRecordBatchDecoder(_BatchDecoder):
    """Decodes serialized tf.Examples that are in memory. Threads may share one.

    Args:
        schema: A TFMD schema or its path. Without one, each batch has its own columns.
        limits: Size limits on the input; past one, decoding raises DataError. See Limits.

    Example:
        ExamplesToRecordBatchDecoder(schema).DecodeBatch([example.SerializeToString()])
    """

    _message = Message.EXAMPLE


class SequenceExamplesToRecordBatchDecoder(_BatchDecoder):
    """Like ExamplesToRecordBatchDecoder, for tf.SequenceExamples.

    Args:
        schema: A TFMD schema or its path. Without one, each batch has its own columns.
        limits: Size limits on the input; past one, decoding raises DataError. See Limits.

    Raises:
        SchemaError: If the schema cannot be read, or does not suit the records.
    """

    _message = Message.SEQUENCE_EXAMPLE
