"""Makes the plan of a source that has a `Map`, by trying its functions on the first row."""

from contextlib import closing

from tfxio_lite.errors import SchemaError
from tfxio_lite.options import ONE_PASS
from tfxio_lite.scan.read import scan
from tfxio_lite.scan.rows import TracedChunk
from tfxio_lite.sources.source import Source
from tfxio_lite.tensors.mapping import MappedPlan, map_rows
from tfxio_lite.tensors.plan import TensorPlan
from tfxio_lite.tensors.values import Tensors


def add_map(source: Source, plan: TensorPlan) -> TensorPlan:
    """Returns the plan of what the source's `Map` makes of a plan's tensors, if it has one."""
    row_map = source.row_map
    if row_map is None:
        return plan
    rows = source.scannable

    def try_map(job: TracedChunk, _: int) -> list[Tensors]:
        return map_rows(plan, row_map, rows.decoder.decode_natively, job)

    with closing(scan(rows, ONE_PASS._replace(batch_size=1, num_threads=1), try_map, 1)) as tried:
        for first in tried:
            return MappedPlan(plan, row_map, first)
    raise SchemaError("there is no row to try Map on, so its tensors are not known")
