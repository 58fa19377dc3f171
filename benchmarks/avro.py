"""Avro against Polars' `read_avro`, which gives plain columns rather than lists."""

from collections.abc import Iterator
from pathlib import Path

import fastavro
import polars as pl
import pyarrow as pa

from .files import Data, unwrap_scalars
from .harness import Comparison
from .readers import our_batches
from .timing import Contender, time_whole_pass
from .workloads import CLICKS

_AVRO_TYPES = {"INT": "long", "FLOAT": "float", "BYTES": "bytes"}


def comparisons(scale: float) -> Iterator[Comparison]:
    data = Data(CLICKS, "avro", scale * 0.8, write=_write)
    ours = Contender("tfxio_lite", our_batches)
    peer = Contender("polars.read_avro", _read_polars, _view_as_batch)
    yield Comparison("library/avro/clicks", data, ours, (peer,), 2, time_whole_pass, warm_up=True)


def _write(data: Data, seed: int, path: Path) -> None:
    fields = [{"name": f.name, "type": _AVRO_TYPES[f.type]} for f in data.workload.features]
    table = unwrap_scalars(data.workload, data.workload.table(data.file_rows, seed))
    with path.open("wb") as stream:
        schema = {"type": "record", "name": "Click", "fields": fields}
        fastavro.writer(stream, schema, table.to_pylist())


def _read_polars(data: Data) -> Iterator[pl.DataFrame]:
    for path in data.paths():
        yield pl.read_avro(path)


def _view_as_batch(frame: pl.DataFrame) -> pa.RecordBatch:
    (batch,) = frame.to_arrow().combine_chunks().to_batches()
    return batch
