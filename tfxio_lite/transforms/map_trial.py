"""Finds the tensors of a source that has a `Map`, by trying its functions on the first rows."""

import numpy as np

from tfxio_lite.errors import SchemaError
from tfxio_lite.options import ONE_PASS
from tfxio_lite.scan.read import scan
from tfxio_lite.scan.traced_chunks import TracedChunk
from tfxio_lite.sources.source import Source
from tfxio_lite.tensors.mapping import MapTrial, RowMap, map_rows
from tfxio_lite.tensors.plan import TensorPlan
from tfxio_lite.tensors.values import Tensors

_ROWS_TO_COMPARE = 64


def try_map(source: Source, plan: TensorPlan, row_map: RowMap) -> MapTrial:
    """Returns what the functions make of a plan's tensors, or raises what they raise."""
    tried = _map_first_rows(source, plan, row_map, 1)
    if not tried:
        raise SchemaError("there is no row to try Map on, so its tensors are not known")
    return MapTrial.of(plan, tried[0], _find_padded(source, plan, row_map, tried[0]))


def _map_first_rows(source: Source, plan: TensorPlan, row_map: RowMap, count: int) -> list[Tensors]:
    """Returns the results for the first rows."""
    rows = source.scannable

    def map_job(job: TracedChunk, _: int) -> list[Tensors]:
        return map_rows(plan, row_map, rows.decoder.decode_natively, job)

    options = ONE_PASS._replace(batch_size=1, num_threads=1)
    return list(scan(rows, options, map_job, count))


def _find_padded(source: Source, plan: TensorPlan, row_map: RowMap, first: Tensors) -> list[str]:
    """Returns the ragged tensors to which the functions give one shape in place of several."""
    names = [
        name
        for name, spec in plan.specs.items()
        if spec.kind == "ragged" and isinstance(first.get(name), np.ndarray)
    ]
    if not names:
        return []

    def list_shapes(row: Tensors) -> list[object]:
        return [getattr(row.get(name), "shape", None) for name in names]

    shapes: list[tuple[list[object], list[object]]] = []  # of each row, before and after

    def note_shapes(row: Tensors, rng: np.random.Generator) -> Tensors:
        shapes.append((list_shapes(row), list_shapes(row_map.call(row, rng))))
        return {}

    _map_first_rows(source, plan, RowMap((note_shapes,)), _ROWS_TO_COMPARE)
    return [
        name
        for at, name in enumerate(names)
        if len({after[at] for _, after in shapes}) == 1
        and len({before[at] for before, _ in shapes}) > 1
    ]
