"""Runs `Fit` on this machine's threads."""

from dataclasses import replace

from tfxio_lite.errors import DataError
from tfxio_lite.options import ONE_PASS
from tfxio_lite.scan.read import choose_batch_size, scan
from tfxio_lite.scan.traced_chunks import TracedChunk
from tfxio_lite.sources.source import Source, require_schema
from tfxio_lite.tensors.fitting import NO_ROWS, Fitted, Fitting, Tallies
from tfxio_lite.tensors.ops.ids import Vocabulary
from tfxio_lite.tensors.plan import TensorPlan


def fit_source(source: Source) -> Source:
    """Returns the source with every open op of its tensors filled in."""
    schema = require_schema(source.batch_schema)
    fitted = dict(source.list_parts()[0].vocabularies)
    while (fitting := Fitting(schema, source.tensors, source.limits)).probes:
        if not fitting.fill_in(fitted):
            fitted |= fitting.finish(_count_values(source.select(fitting.list_paths()), fitting))
        source = source.with_tensors(fitting.fill_in(fitted))
    vocabularies: Fitted = {key: op for key, op in fitted.items() if isinstance(key, Vocabulary)}
    return source.map_parts(lambda part: replace(part, vocabularies=vocabularies))


def _count_values(source: Source, fitting: Fitting) -> Tallies:
    rows = source.scannable
    plan = TensorPlan(require_schema(source.batch_schema), fitting.probes, source.limits)
    make_packets = plan.after(rows.decoder.decode_natively)
    tallies = fitting.make_tallies()

    def count(job: TracedChunk, batch_size: int) -> list[int]:
        for packet in make_packets(job, batch_size):
            fitting.add(tallies, packet)
        return [len(job)]

    # The batches depend on the rows alone, so the sums round alike on any number of threads.
    options = ONE_PASS._replace(batch_size=choose_batch_size(rows))
    if not sum(scan(rows, options, count)):
        raise DataError(NO_ROWS)
    return tallies
