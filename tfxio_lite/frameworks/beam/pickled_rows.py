"""A table's rows as pickled dicts, which tfx-bsl takes for the raw records of Parquet."""

import pickle
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from tfxio_lite.encoding.unwrapping import restore_source_types
from tfxio_lite.formats.tables.table_reader import TableReader
from tfxio_lite.frameworks.beam.decode_transforms import make_batching
from tfxio_lite.frameworks.beam.read_transforms import ReadBatches
from tfxio_lite.frameworks.beam.store import beam

if TYPE_CHECKING:
    from apache_beam.pvalue import PCollection, PValue


class ReadPickledRows(ReadBatches):
    """Gives a PCollection of bytes: for each row, a dict of its values in their source types."""

    def expand(self, begin: "PValue") -> "PCollection":
        return super().expand(begin) | "Pickle" >> beam.FlatMap(_pickle).with_output_types(bytes)


class DecodePickledRows(beam.PTransform):  # type: ignore[misc, name-defined]
    """Turns pickled rows into `reader`'s RecordBatches. `stored` is the files' encoded schema."""

    def __init__(self, reader: TableReader, stored: pa.Schema, batch_size: int | None) -> None:
        super().__init__()
        types = restore_source_types(pa.RecordBatch.from_pylist([], stored)).schema
        self._batching = make_batching(batch_size)
        self._decode = beam.Map(_unpickle, reader, types).with_output_types(pa.RecordBatch)

    def expand(self, records: "PValue") -> "PCollection":
        return records | "Batch" >> self._batching | "Decode" >> self._decode


def _pickle(batch: Any) -> Any:  # Beam would check real annotations
    return map(pickle.dumps, restore_source_types(batch).to_pylist())


def _unpickle(records: Any, reader: Any, types: Any) -> Any:
    return reader.encode(pa.RecordBatch.from_pylist(list(map(pickle.loads, records)), types))
