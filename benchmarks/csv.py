"""CSV against pyarrow's threaded `read_csv`, which gives plain columns rather than lists."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from tfxio_lite import CsvTFXIO

from .files import Data, unwrap_scalars
from .harness import Comparison
from .timing import Contender, time_whole_pass
from .workloads import ARROW_TYPES, CLICKS


def comparisons(scale: float) -> Iterator[Comparison]:
    plain = Data(CLICKS, "csv", scale, laps=4)
    quoted = Data(CLICKS, "quoted.csv", scale, laps=4, write=_write_quoted)
    ours = Contender("tfxio_lite", partial(_read_ours, typed=True))
    peers = (Contender("read_csv", partial(_read_pyarrow, typed=True)),)
    yield Comparison("library/csv/clicks", plain, ours, peers, 0.8, time_whole_pass, warm_up=True)
    yield Comparison("library/csv/quoted", quoted, ours, peers, 0.8, time_whole_pass, warm_up=True)

    ours = Contender("tfxio_lite", partial(_read_ours, typed=False))
    peers = (Contender("read_csv", partial(_read_pyarrow, typed=False)),)
    # Inferred text is bytes here and str there, so only the numbers are compared.
    numbers = tuple(f.name for f in CLICKS.features if f.type != "BYTES")
    # The round that warms up leaves the types in the index.
    name = "library/csv/opened-again"
    yield Comparison(name, plain, ours, peers, 0.7, time_whole_pass, numbers, warm_up=True)


def _write_quoted(data: Data, seed: int, path: Path) -> None:
    """pyarrow's writer quotes every string by default."""
    table = data.workload.table(data.file_rows, seed)
    pyarrow.csv.write_csv(unwrap_scalars(data.workload, table), path)


def _read_ours(data: Data, typed: bool) -> Iterator[pa.RecordBatch]:
    io = CsvTFXIO(data.paths(), schema=data.workload.schema() if typed else None)
    yield from io.RecordBatches(batch_size=data.workload.batch_size)


def _read_pyarrow(data: Data, typed: bool) -> Iterator[pa.RecordBatch]:
    types = {feature.name: ARROW_TYPES[feature.type] for feature in data.workload.features}
    options = pyarrow.csv.ConvertOptions(column_types=types if typed else None)
    for path in data.paths():
        table = pyarrow.csv.read_csv(path, convert_options=options)
        yield from table.to_batches(data.workload.batch_size)
