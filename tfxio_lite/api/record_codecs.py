"""The decoders and the encoder of records and batches that the caller already holds."""

from collections.abc import Iterable

import pyarrow as pa

from tfxio_lite.api.schemas import SchemaLike, load_schema
from tfxio_lite.encoding.columns import (
    check_batch,
)
from tfxio_lite.encoding.tfmd import to_arrow_schema
from tfxio_lite.formats.records.encoder import encode_records
from tfxio_lite.formats.records.example import ExampleColumns
from tfxio_lite.formats.records.messages import Message
from tfxio_lite.formats.records.record_chunk import Records
from tfxio_lite.limits import Limits
from tfxio_lite.sources.source import require_schema
from tfxio_lite.tensors.ragged_splitter import RaggedSplitter


class _BatchDecoder:
    """What the two decoders share. A subclass names its kind of record."""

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

    Raises:
        SchemaError: If the schema cannot be read, or has features that an Example cannot hold.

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


class RecordBatchToExamplesEncoder:
    """Serializes rows as tf.Examples, or as tf.SequenceExamples if the batch has sequences.

    Threads may share an encoder.

    Args:
        schema: Needed only for a column of nested lists that is named as one of the schema's
            ragged tensors, in any group. It is written as that tensor's values and row lengths.
        allow_loss: Whether to round or flatten what tf.Example cannot hold, or to refuse it.

    Raises:
        SchemaError: If the schema cannot be loaded.

    Example:
        records = tfxio_lite.RecordBatchToExamplesEncoder().encode(batch)
    """

    def __init__(self, schema: SchemaLike = None, *, allow_loss: bool = False) -> None:
        tfmd = load_schema(schema)
        self._splitter = RaggedSplitter(tfmd, allow_loss=allow_loss)
        self._allow_loss = allow_loss

    def encode(self, record_batch: pa.RecordBatch) -> list[bytes]:
        """Serializes a batch.

        Args:
            record_batch: Rows in the common encoding, or with plain columns.

        Returns:
            One record for each row. A null becomes a Feature with no kind.

        Raises:
            SchemaError: If a column's type needs `allow_loss`, or two features share a name,
                or a column has too few levels of lists for the row lengths in the schema.
            DataError: If a value does not fit, such as a null inside a list.
            TypeError: If `record_batch` is not a RecordBatch.
        """
        check_batch(record_batch)
        return encode_records(self._splitter.split(record_batch), allow_loss=self._allow_loss)
