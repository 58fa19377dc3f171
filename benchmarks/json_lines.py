"""JSON Lines against pyarrow's threaded `read_json`, which gives plain columns, not lists."""

import json
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.json

from .files import Data, unwrap_scalars
from .harness import Comparison
from .readers import our_batches
from .timing import Contender, time_whole_pass
from .workloads import ARROW_TYPES, CLICKS


def comparisons(scale: float) -> Iterator[Comparison]:
    data = Data(CLICKS, "jsonl", scale, write=_write)
    ours, peer = Contender("tfxio_lite", our_batches), Contender("read_json", _read_pyarrow)
    yield Comparison("library/jsonl/clicks", data, ours, (peer,), 0.7, time_whole_pass)


def _write(data: Data, seed: int, path: Path) -> None:
    table = unwrap_scalars(data.workload, data.workload.table(data.file_rows, seed))
    with path.open("w") as stream:
        for row in table.to_pylist():
            print(json.dumps(row, default=bytes.decode), file=stream)


def _read_pyarrow(data: Data) -> Iterator[pa.RecordBatch]:
    schema = pa.schema((f.name, ARROW_TYPES[f.type]) for f in data.workload.features)
    options = pyarrow.json.ParseOptions(explicit_schema=schema)
    for path in data.paths():
        table = pyarrow.json.read_json(path, parse_options=options)
        yield from table.to_batches(data.workload.batch_size)
