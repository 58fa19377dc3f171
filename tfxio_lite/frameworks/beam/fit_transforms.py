"""The transforms of a Beam pipeline that fit open ops."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from tfxio_lite.encoding.columns import prune_fields
from tfxio_lite.encoding.native import TableExporter
from tfxio_lite.errors import DataError
from tfxio_lite.frameworks.beam.store import beam
from tfxio_lite.limits import Limits
from tfxio_lite.tensors.fitting import NO_ROWS, Fitting, TensorTally
from tfxio_lite.tensors.plan import TensorPlan
from tfxio_lite.tensors.representations import TensorRepresentations


class _Counted(NamedTuple):
    num_rows: int
    tallies: list[TensorTally]


def list_passes(schema: pa.Schema, tensors: TensorRepresentations, limits: Limits) -> list[Fitting]:
    """Returns the passes as they would be for no rows. Any rows take as many, of these columns."""
    passes = []
    while (fitting := Fitting(schema, tensors, limits)).probes:
        passes.append(fitting)
        tensors = tensors | fitting.fill_in(fitting.finish(fitting.make_tallies()))
    return passes


def fit_batches(
    batches: Any, schema: pa.Schema, tensors: TensorRepresentations, limits: Limits
) -> Any:
    """Returns a PCollection of one dict, of the tensors with their ops fitted to the batches."""
    start = batches.pipeline | "Start" >> beam.Create([None])
    current = start | "Tensors" >> beam.Map(lambda _: tensors)
    for number in range(len(list_passes(schema, tensors, limits))):
        so_far = beam.pvalue.AsSingleton(current)
        current = (
            batches
            | f"Count{number}" >> beam.ParDo(_Count(schema, limits), so_far)
            | f"Merge{number}" >> beam.CombineGlobally(_merge)
            | f"Finish{number}" >> beam.Map(_finish, schema, limits, so_far)
        )
    return current


class _Count(beam.DoFn):  # type: ignore[misc, name-defined]
    """Gives the tallies of each bundle."""

    def __init__(self, schema: pa.Schema, limits: Limits) -> None:
        self._schema = schema
        self._limits = limits

    def start_bundle(self) -> None:
        self._num_rows = 0
        self._tallies: list[TensorTally] = []

    def process(self, batch: Any, tensors: Any) -> None:  # Beam would check real annotations
        if not self._tallies:
            self._fitting = Fitting(self._schema, tensors, self._limits)
            schema = pa.schema(prune_fields(self._schema, self._fitting.list_paths()))
            self._exporter = TableExporter(schema, schema)
            self._plan = TensorPlan(schema, self._fitting.probes, self._limits)
            self._tallies = self._fitting.make_tallies()
        rows = self._exporter.export(batch).gather_all(borrow=True)
        (packet,) = self._plan.run([rows], len(batch), borrowed=True)
        self._fitting.add(self._tallies, packet)
        self._num_rows += len(batch)

    def finish_bundle(self) -> Iterator[object]:
        if self._num_rows:
            counted = _Counted(self._num_rows, self._tallies)
            yield beam.transforms.window.GlobalWindows.windowed_value(counted)


def _merge(bundles: Iterable[Any]) -> Any:
    """Leaves its inputs as they are, as Beam requires."""
    num_rows = 0
    merged: list[TensorTally] = []
    for counted in bundles:
        if counted.num_rows and not merged:
            merged = [tally.make_empty() for tally in counted.tallies]
        for tally, other in zip(merged, counted.tallies, strict=False):
            tally.merge(other)
        num_rows += counted.num_rows
    return _Counted(num_rows, merged)


def _finish(counted: Any, schema: Any, limits: Any, tensors: Any) -> Any:
    if not counted.num_rows:
        raise DataError(NO_ROWS)
    fitting = Fitting(schema, tensors, limits)
    return tensors | fitting.fill_in(fitting.finish(counted.tallies))
