"""Runs `Fit` on this machine's threads."""

from collections.abc import Sequence
from dataclasses import replace

from tfxio_lite._native import _core
from tfxio_lite.encoding.native import export_batch
from tfxio_lite.errors import DataError
from tfxio_lite.options import ONE_PASS
from tfxio_lite.scan.read import choose_batch_size, scan
from tfxio_lite.scan.traced_chunks import TracedChunk
from tfxio_lite.sources.source import Source, require_schema
from tfxio_lite.tensors.fitting import NO_ROWS, Fitted, Fitting, Tallies
from tfxio_lite.tensors.ops.ids import Vocabulary
from tfxio_lite.tensors.plan import TensorPlan
from tfxio_lite.transforms.windows.padding import PaddedTracks, with_mask
from tfxio_lite.transforms.windows.step_columns import MASK


def fit_source(source: Source) -> Source:
    """Returns the source with every open op of its tensors filled in."""
    schema = require_schema(source.batch_schema)
    fitted = dict(source.list_parts()[0].vocabularies)
    while (fitting := Fitting(schema, source.tensors, source.limits)).probes:
        if not fitting.fill_in(fitted):
            fitted |= fitting.finish(_count_values(source, fitting))
        source = source.with_tensors(fitting.fill_in(fitted))
    vocabularies: Fitted = {key: op for key, op in fitted.items() if isinstance(key, Vocabulary)}
    return source.map_parts(lambda part: replace(part, vocabularies=vocabularies))


def _count_values(source: Source, fitting: Fitting) -> Tallies:
    padded = PaddedTracks.of(source)
    if padded:
        source = with_mask(source).select([*fitting.list_paths(), (MASK,)])
    else:
        source = source.select(fitting.list_paths())
    rows = source.scannable

    def decode(job: TracedChunk, batch_size: int) -> Sequence[_core.Batch]:
        if padded is None:
            return rows.decoder.decode_natively(job, batch_size)
        batches = map(padded.drop_padding, rows.decoder.decode(job, batch_size))
        return [export_batch(batch).gather_all(borrow=False) for batch in batches]

    plan = TensorPlan(require_schema(source.batch_schema), fitting.probes, source.limits)
    make_packets = plan.after(decode)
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
