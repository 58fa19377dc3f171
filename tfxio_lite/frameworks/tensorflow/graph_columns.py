"""Decodes records into batches with a saved TensorFlow graph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa

from tfxio_lite.encoding.columns import Int64s, Path, make_batch, prune_fields, split_lists
from tfxio_lite.errors import DataError, SchemaError, quote
from tfxio_lite.formats.records.record_chunk import RAW_TYPE, Records
from tfxio_lite.formats.records.record_config import RecordType
from tfxio_lite.formats.records.record_reader import decode_each_batch
from tfxio_lite.frameworks.tensorflow.graph_decoder import SavedDecoder
from tfxio_lite.frameworks.tensorflow.kernel import tf
from tfxio_lite.frameworks.tensorflow.serving.composing import make_tensor
from tfxio_lite.frameworks.tensorflow.serving.decode_function import RECORDS
from tfxio_lite.frameworks.tensorflow.serving.request_columns import DecodedRequests
from tfxio_lite.limits import Limits
from tfxio_lite.tensors.compiling import CompiledTensor
from tfxio_lite.tensors.proto_form import describe, get_column_paths
from tfxio_lite.tensors.to_arrow import TensorsToRecordBatchConverter
from tfxio_lite.tensors.values import Tensors


@lru_cache(maxsize=16)
def _load(path: str, digest: str) -> tuple[SavedDecoder, TensorsToRecordBatchConverter]:
    """Loads a decoder once for each process. `digest` only keys the cache, as it may be resaved."""
    decoder = SavedDecoder(path)
    return decoder, TensorsToRecordBatchConverter(decoder.specs)


@dataclass(frozen=True)
class GraphColumns:
    """A RecordDecoder. A batch has `batch_size` records, in any number of rows.

    It attaches the raw records itself, since only it knows which row came from which.
    """

    path: str
    digest: str  # of the saved decoder
    raw_column: str | None
    kept: tuple[Path, ...] | None = None
    row_per_record: bool = False  # whether each record must make one row

    def load(self) -> tuple[SavedDecoder, TensorsToRecordBatchConverter]:
        return _load(self.path, self.digest)

    def to_record_type(self) -> RecordType:
        """Returns the record type that uses this decoder.

        `on_corrupt="skip"` skips only damaged frames, as trying a record would run the graph twice.
        """
        description = "graph", self.digest, self.raw_column
        return RecordType(description, self._make_decoder, skips_undecodable=False)

    def _make_decoder(self, declared: pa.Schema | None, limits: Limits) -> "GraphColumns":
        return self

    @cached_property
    def schema(self) -> pa.Schema:
        schema = self.load()[1].arrow_schema()
        if self.raw_column in schema.names:
            raise SchemaError(
                f"raw_record_column_name {quote(str(self.raw_column))} is also a tensor's column"
            )
        fields = list(schema) if self.kept is None else prune_fields(schema, self.kept)
        if self.raw_column is not None:
            fields.append(pa.field(self.raw_column, RAW_TYPE))
        return pa.schema(fields)

    def make_function(self, tensors: Sequence[CompiledTensor]) -> Callable[[tf.Tensor], Tensors]:
        """Returns a function from records to tensors, which are the decoder's or made of those."""
        decoder, converter = self.load()
        own = converter.tensor_representations()
        for column in (column for tensor in tensors for column in tensor.list_columns()):
            if column.path == (self.raw_column,):
                raise column.refuse("holds the requests themselves; leave it out with Project")
        unchanged = {
            t.name for t in tensors if t.name in own and describe(own[t.name]) == t.description
        }

        def decode(records: tf.Tensor) -> Tensors:
            decoded = decoder.function(records)
            requests = DecodedRequests(decoded, own)
            return {
                each.name: decoded[each.name]
                if each.name in unchanged
                else make_tensor(each, requests)
                for each in tensors
            }

        if len(unchanged) == len(tensors):
            return decode
        # A graph makes each vocabulary's table once, and eager calls would make it every time.
        function: Callable[[tf.Tensor], Tensors] = tf.function(decode, RECORDS, autograph=False)
        return function

    def select(self, paths: Sequence[Path]) -> "GraphColumns":
        prune_fields(self.schema, paths)  # refuses an unknown column
        return replace(self, kept=tuple(path for path in paths if path != (self.raw_column,)))

    def decode(self, records: Records, batch_size: int) -> list[pa.RecordBatch]:
        return decode_each_batch(records, batch_size, self._decode_batch)

    def _decode_batch(self, records: Records) -> pa.RecordBatch:
        decoder, converter = self.load()
        batch = converter.convert(decoder.run(records))
        counts = f"the decoder made {batch.num_rows} rows of {len(records)} records"
        if self.row_per_record and batch.num_rows != len(records):
            raise DataError(f"{counts}, but a Loader or drop_final_batch needs one row of each")
        if self.raw_column is not None:
            if decoder.index is not None:
                index_tensor = converter.tensor_representations()[decoder.index]
                (column,) = get_column_paths(index_tensor)[0]
                numbers = _get_record_numbers(batch[column], decoder.index, len(records))
                records = records.take(numbers)
            elif batch.num_rows != len(records):
                raise DataError(f"{counts}; to attach them it needs a record_index_tensor_name")
            batch = batch.append_column(self.raw_column, records.to_column())
        return make_batch([batch[name] for name in self.schema.names], self.schema, batch.num_rows)


def _get_record_numbers(column: pa.Array, name: str, count: int) -> Int64s:
    splits, items = split_lists(column)
    numbers: Int64s = items.to_numpy().astype(np.int64)
    if (np.diff(splits) != 1).any() or ((numbers < 0) | (numbers >= count)).any():
        raise DataError(
            f"the record index {quote(name)} needs one number from 0 to {count - 1} in each row"
        )
    return numbers
