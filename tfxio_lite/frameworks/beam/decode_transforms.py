"""The PTransforms for serialized records that a pipeline already holds."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from tfxio_lite.clauses.shaping import Shaping
from tfxio_lite.formats.records.record_chunk import Records
from tfxio_lite.frameworks.beam.metrics import Counters
from tfxio_lite.frameworks.beam.store import beam
from tfxio_lite.options import check_integer
from tfxio_lite.scan.driver import DEFAULT_BYTES, DEFAULT_ROWS, Driver
from tfxio_lite.scan.job_decoding import FileDecoder
from tfxio_lite.scan.traced_chunks import TracedChunk

if TYPE_CHECKING:
    from apache_beam.pvalue import PCollection, PValue


class PassRecords(beam.PTransform):  # type: ignore[misc, name-defined]
    """Gives the PCollection of bytes that it is applied to."""

    def expand(self, records: "PValue") -> "PCollection":
        return records | beam.Map(lambda record: record)


class DecodeRecords(beam.PTransform):  # type: ignore[misc, name-defined]
    """Turns a PCollection of bytes into one of RecordBatches."""

    def __init__(
        self, shaping: Shaping, batch_size: int | None, descriptors: Sequence[str] | None
    ) -> None:
        super().__init__()
        self._shaping = shaping
        self._batch_size = check_batch_size(batch_size)
        self._counters = Counters(descriptors)

    def expand(self, records: "PValue") -> "PCollection":
        batching = make_batching(self._batch_size)
        decode = beam.FlatMap(_decode, self._shaping, self._counters).with_output_types(
            pa.RecordBatch
        )
        return records | "Batch" >> batching | "Decode" >> decode


def make_batching(batch_size: int | None) -> Any:
    """Returns a PTransform from records to lists of them."""
    if check_batch_size(batch_size):
        return beam.BatchElements(batch_size, batch_size)
    return beam.BatchElements(DEFAULT_BYTES, DEFAULT_BYTES, element_size_fn=_weigh)


def _weigh(record: Any) -> int:
    """Returns a record's bytes, but at least so many that a batch's bytes also bound its rows."""
    return max(len(record), DEFAULT_BYTES // DEFAULT_ROWS)


def _decode(serialized: Any, shaping: Any, counters: Any) -> Any:  # Beam would check real types
    records = Records.of(serialized)
    with counters.count_skips(shaping.reader) as counting:
        if counting.skipping:
            records = counting.skipping.keep_decodable(records)
    job = TracedChunk.of(records, 0, np.arange(len(records)))
    driver: Driver[pa.RecordBatch] = Driver(FileDecoder(shaping, []), len(records))
    return counters.run(driver, iter([job]))


def check_batch_size(batch_size: int | None) -> int | None:
    """Returns a transform's batch size, or raises if it is neither None nor a positive integer."""
    return None if batch_size is None else check_integer("batch_size", batch_size, 1)
