"""The encoder against tfx-bsl's, and statistics against the read that they include."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa
from tfx_bsl.public import tfxio

import tfxio_lite as tl

from .contenders import our_batches
from .files import Data
from .harness import Comparison, Contender
from .workloads import CLICKS, SPARSE, TOKENS


def comparisons(scale: float) -> Iterator[Comparison]:
    for workload in CLICKS, SPARSE, TOKENS:
        data = Data(workload, "plain", scale)
        decode = tl.ExamplesToRecordBatchDecoder(workload.schema()).DecodeBatch
        ours = Contender("tfxio_lite", partial(_encoded, tl, data), decode)
        peer = Contender("tfx-bsl", partial(_encoded, tfxio, data), decode)
        yield Comparison(f"encoder/{workload.name}/in-memory", ours, (peer,), 3, data.rows)

    data = Data(CLICKS, "plain", scale)
    ours = Contender("read and statistics", partial(_statistics, data), None)
    peer = Contender("read alone", partial(our_batches, data))
    yield Comparison("statistics/clicks/plain", ours, (peer,), 1 / 5, data.rows)


def _encoded(library: Any, data: Data) -> Iterator[list[bytes]]:
    batches: list[pa.RecordBatch] = list(our_batches(data))
    return map(library.RecordBatchToExamplesEncoder().encode, batches)


def _statistics(data: Data) -> Iterator[Any]:
    statistics = tl.TFExampleRecord(data.paths(), schema=data.workload.schema()).Statistics()
    if (statistics.num_rows, len(statistics.features)) != (data.rows, len(data.workload.features)):
        raise RuntimeError(f"wrong counts in {statistics}")
    yield statistics
