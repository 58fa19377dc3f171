"""The decoders and the encoder of records and batches that the caller already holds."""

import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.api.schemas import SchemaLike, load_schema
from tfxio_lite.encoding.columns import (
    check_batch,
    find_row,
    make_lists,
    split_lists,
    strip_list_types,
)
from tfxio_lite.encoding.tfmd import to_arrow_schema
from tfxio_lite.errors import DataError, SchemaError, quote
from tfxio_lite.formats.records.encoder import encode_records
from tfxio_lite.formats.records.example import ExampleColumns
from tfxio_lite.formats.records.messages import Message
from tfxio_lite.formats.records.record_chunk import Records
from tfxio_lite.limits import Limits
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
        groups = {} if tfmd is None else tfmd.tensor_representation_group
        self._ragged = {
            name: (steps[0], _find_row_lengths(tensor.ragged_tensor))
            for key in sorted(groups, reverse=True)  # so that the default group, "", prevails
            for name, tensor in groups[key].tensor_representation.items()
            if len(steps := tensor.ragged_tensor.feature_path.step) == 1
        }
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
        names = record_batch.schema.names
        if not self._ragged.keys().isdisjoint(names):
            self._check_row_lengths(record_batch.schema)
            columns = zip(names, record_batch.columns, strict=True)
            pairs = [pair for name, column in columns for pair in self._split_column(name, column)]
            unique: list[tuple[str, pa.Array]] = []
            for name, array in pairs:  # tensors may share their row lengths
                if not any(name == other and array.equals(same) for other, same in unique):
                    unique.append((name, array))
            record_batch = pa.record_batch([a for _, a in unique], [name for name, _ in unique])
        return encode_records(record_batch, self._allow_loss)

    def _check_row_lengths(self, schema: pa.Schema) -> None:
        """Refuses a ragged tensor's column if its records would lack their row lengths."""
        for field in schema:
            _, partitions = self._ragged.get(field.name, (None, []))
            item, depth = strip_list_types(field.type)
            lacking = [feature for feature, _ in partitions if feature not in schema.names]
            if lacking and depth <= len(partitions) and item != pa.null() and not self._allow_loss:
                raise SchemaError(
                    f"column {quote(field.name)} needs {len(partitions) + 1} levels of lists for "
                    f"the row lengths {quote(lacking[0])} that the schema declares, but has "
                    f"{depth}; to write it without them, pass allow_loss=True"
                )

    def _split_column(self, name: str, column: pa.Array) -> Iterator[tuple[str, pa.Array]]:
        values, partitions = self._ragged.get(name, (name, []))
        if name not in self._ragged or strip_list_types(column.type)[1] != len(partitions) + 1:
            yield name, column
            return
        splits, items = split_lists(column)
        for feature, size in partitions:
            inner, items = split_lists(items)
            lengths, rest = np.divmod(np.diff(inner), size)
            if rest.any():
                reason = f"column {quote(name)} has a list that does not make rows of {size}"
                raise DataError(reason, row=find_row(int(rest.argmax()), [splits]), feature=name)
            yield feature, make_lists(splits, pa.array(lengths), column)
            splits = inner[splits]
        yield values, make_lists(splits, items, column)


def _find_row_lengths(
    tensor: schema_pb2.TensorRepresentation.RaggedTensor,
) -> list[tuple[str, int]]:
    """Returns each feature of row lengths, with the number of items that a length of 1 means."""
    parts = list(tensor.partition)
    found = []
    for at, part in enumerate(parts):
        if part.HasField("row_length"):
            uniform = itertools.takewhile(lambda p: p.uniform_row_length, parts[at + 1 :])
            found.append((part.row_length, math.prod(p.uniform_row_length for p in uniform)))
    return found
