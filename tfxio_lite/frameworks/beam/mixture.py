"""The PTransform that reads a mix. Workers take runs of its batches, which keep its shares."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from tfxio_lite.frameworks.beam.store import beam
from tfxio_lite.options import check_integer
from tfxio_lite.scan.driver import DEFAULT_ROWS
from tfxio_lite.scan.mixture import Mixture
from tfxio_lite.scan.read import choose_batch_size
from tfxio_lite.scan.tasks import MixtureTask

if TYPE_CHECKING:
    from apache_beam.pvalue import PCollection, PValue

# A run may start inside a file that must be read from its start, so runs are not small.
_RUN_BYTES = 2**26
_MOST_RUNS = 4096


class ReadMixture(beam.PTransform):  # type: ignore[misc, name-defined]
    """Gives a PCollection of the RecordBatches of one epoch."""

    def __init__(self, mixture: Mixture, batch_size: int | None) -> None:
        super().__init__()
        if batch_size is None:
            batch_size = min(choose_batch_size(mixture), DEFAULT_ROWS)
        self._mixture = mixture
        self._batch_size = check_integer("batch_size", batch_size, 1)

    def expand(self, begin: "PValue") -> "PCollection":
        total = math.ceil(self._mixture.count_rows() / self._batch_size)
        size = sum(file.size for file in self._mixture.files)
        num_runs = min(size // _RUN_BYTES + 1, _MOST_RUNS)
        length = math.ceil(total / num_runs)  # in batches
        read = beam.FlatMap(_read_run, length, self._mixture, self._batch_size)
        return (
            begin
            | "Runs" >> beam.Create(range(0, total, length))
            | "Read" >> read.with_input_types(Any, Any, Any, Any).with_output_types(pa.RecordBatch)
        )


def _read_run(
    start: int, length: int, mixture: Mixture, batch_size: int
) -> Iterator[pa.RecordBatch]:
    yield from MixtureTask(mixture, batch_size, start, length * batch_size).read()
