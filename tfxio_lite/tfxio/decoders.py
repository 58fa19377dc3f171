"""Decoders of serialized records that the caller already holds."""

from collections.abc import Iterable

import pyarrow as pa

from ..formats.example import ExampleColumns
from ..formats.records import Records
from ..limits import Limits
from ..schema import SchemaLike, arrow_schema_of, load_schema
from .described import known_schema


class _BatchDecoder:
    _sequence_examples: bool

    def __init__(self, schema: SchemaLike = None, *, limits: Limits | None = None) -> None:
        tfmd = load_schema(schema)
        declared = None if tfmd is None else arrow_schema_of(tfmd)
        self._columns = ExampleColumns(declared, self._sequence_examples, limits or Limits())

    def ArrowSchema(self) -> pa.Schema:
        """The schema of every batch. Needs a TFMD schema."""
        return known_schema(self._columns.schema)

    def DecodeBatch(self, records: Iterable[bytes] | pa.Array) -> pa.RecordBatch:
        """One row for each record. Threads may share a decoder, and an error leaves it clean."""
        try:
            held = Records.of(records)
        except pa.ArrowNotImplementedError as error:
            raise TypeError(f"expected serialized records as bytes: {error}") from None
        return self._columns.decode(held, max(len(held), 1))[0]


class ExamplesToRecordBatchDecoder(_BatchDecoder):
    """Example: `ExamplesToRecordBatchDecoder(schema).DecodeBatch([example.SerializeToString()])`"""

    _sequence_examples = False


class SequenceExamplesToRecordBatchDecoder(_BatchDecoder):
    """Like ExamplesToRecordBatchDecoder, for tf.SequenceExamples."""

    _sequence_examples = True
