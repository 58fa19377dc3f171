"""The table of comparisons, and the ratio that each should reach.

A name starts with its group. `trainer/` and `library/` run by default; `more/` holds variants
of them, which run on request.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from . import analysis, avro, csv, graph, json_lines, parquet, protos, pytorch, trainer
from . import contenders as c
from .files import Data
from .harness import Comparison
from .readers import our_batches, pyarrow_batches
from .timing import Contender, time_job
from .workloads import CLICKS, IMAGES, SEQUENCES, SPARSE, TOKENS, WIDE

_Reader = Callable[[Data], Iterable[Any]]


def comparisons(scale: float) -> list[Comparison]:
    """Returns every comparison, over `scale` times each workload's rows. No data is written yet."""
    groups = (
        trainer.comparisons,
        _against_tfx_bsl,
        _against_usual_read,
        csv.comparisons,
        json_lines.comparisons,
        avro.comparisons,
        parquet.comparisons,
        protos.comparisons,
        analysis.comparisons,
        _list_variants,
    )
    return [comparison for group in groups for comparison in group(scale)]


def _versus(
    name: str, data: Data, ours: _Reader, peers: dict[str, _Reader], target: float | None
) -> Comparison:
    others = tuple(Contender(peer, read) for peer, read in peers.items())
    return Comparison(name, data, Contender("tfxio_lite", ours), others, target)


def _against_tfx_bsl(scale: float) -> Iterator[Comparison]:
    for workload, form, target in [
        (CLICKS, "plain", 12),
        (CLICKS, "gzip", 6),
        (SPARSE, "plain", 12),
        (WIDE, "plain", 12),
        (TOKENS, "plain", 6),
        (IMAGES, "plain", 1.5),
        (SEQUENCES, "plain", 6),
    ]:
        name, data = f"library/batches/{workload.name}/{form}", Data(workload, form, scale)
        peer = c.bsl_sequence_batches if workload.has_sequences else c.bsl_batches
        yield _versus(name, data, our_batches, {"tfx-bsl": peer}, target)

    for workload in CLICKS, SPARSE, WIDE:
        name, data = f"library/adapter/{workload.name}", Data(workload, "plain", scale)
        yield _versus(name, data, c.our_adapter, {"tfx-bsl": c.bsl_adapter}, 2)

    clicks = Data(CLICKS, "plain", scale)
    ours, peer = Contender("tfxio_lite", c.our_beam, None), Contender("tfx-bsl", c.bsl_beam, None)
    yield Comparison("library/beam/clicks", clicks, ours, (peer,), 8, time_job)


def _against_usual_read(scale: float) -> Iterator[Comparison]:
    clicks = Data(CLICKS, "plain", scale)
    usual = Contender("usual read", our_batches)
    for name, read, target in [
        ("shuffled", partial(our_batches, shuffle=True, shuffle_seed=0), 0.6),
        ("reordered", lambda data: our_batches(replace(data, form="reordered")), 0.5),
        ("no-schema", partial(our_batches, schema=False), 0.7),
    ]:
        ours = Contender(name, read)
        yield Comparison(f"library/batches/clicks/{name}", clicks, ours, (usual,), target)

    wide = Data(WIDE, "plain", scale)
    ten = tuple(feature.name for feature in WIDE.features[::51])
    ours = Contender("10 features", partial(our_batches, project=ten))
    peer = Contender("500 features", our_batches)
    yield Comparison("library/batches/wide/projected", wide, ours, (peer,), 2.5, columns=ten)

    # Finding the first row is the cost in question here, so whole reads are timed.
    large = replace(clicks, copies=4)
    usual = Contender("usual read", partial(_read_each_lap, our_batches))
    shards = Contender("8 shards in turn", partial(_read_each_lap, _read_shards))
    yield Comparison("library/scan/all-8-shards", large, shards, (usual,), 0.5, time_job)
    resumed = Contender("from 90% on", partial(_read_each_lap, _resume))
    yield Comparison(
        "library/scan/resume-90", large, resumed, (usual,), 2.5, time_job, skipped=_count_skipped
    )


def _read_each_lap(read: _Reader, data: Data) -> Iterator[pa.RecordBatch]:
    for _ in range(data.laps):
        yield from read(replace(data, laps=1))


def _read_shards(data: Data) -> Iterator[pa.RecordBatch]:
    """Each shard has its own TFXIO, as in its own process, so none shares row counts."""
    for index in range(8):
        yield from our_batches(data, num_shards=8, shard_index=index)


def _count_skipped(data: Data) -> int:
    rows = data.rows * 9 // 10
    return rows - rows % data.workload.batch_size


def _resume(data: Data) -> Iterator[pa.RecordBatch]:
    return our_batches(data, start_batch=_count_skipped(data) // data.workload.batch_size)


def _list_variants(scale: float) -> Iterator[Comparison]:
    for workload in SPARSE, WIDE:
        name, data = f"more/batches/{workload.name}/gzip", Data(workload, "gzip", scale)
        yield _versus(name, data, our_batches, {"tfx-bsl": c.bsl_batches}, 6)

    data = Data(replace(CLICKS, batch_size=32), "plain", scale / 5)
    yield _versus("more/batches/clicks-32", data, our_batches, {"tfx-bsl": c.bsl_batches}, None)

    for workload in SPARSE, TOKENS, IMAGES:
        name, data = f"more/parquet/{workload.name}", Data(workload, "parquet", scale)
        yield _versus(name, data, our_batches, {"pyarrow.dataset": pyarrow_batches}, 0.8)

    peers = {"tfx-bsl": c.bsl_dataset, "tuned tf.data": c.tuned_dataset}
    targets = {CLICKS: 3, SPARSE: 3, WIDE: 2, TOKENS: 3, IMAGES: 1, SEQUENCES: 2}
    for workload, target in targets.items():
        for form in "plain", "gzip":
            name, data = f"more/python-loop/{workload.name}/{form}", Data(workload, form, scale)
            yield _versus(name, data, c.our_dataset, peers, target)

    clicks = Data(CLICKS, "plain", scale)
    ours = Contender("tfxio_lite", partial(graph.fit, c.our_dataset), None)
    peer = Contender("tuned tf.data", partial(graph.fit, c.tuned_dataset), None)
    yield Comparison("more/keras-fit/clicks", clicks, ours, (peer,), None, time_job)

    if pytorch.INSTALLED:
        ours = Contender("tfxio_lite", pytorch.our_loader, pytorch.view_numbers)
        peer = Contender("tfrecord", pytorch.tfrecord_loader, pytorch.view_numbers)
        floats = tuple(feature.name for feature in CLICKS.features if feature.type == "FLOAT")
        data = replace(clicks, scale=scale / 5)
        yield Comparison("more/dataloader/clicks", data, ours, (peer,), None, columns=floats)

    # Last, since `from_generator` changes malloc's settings for the rest of the process.
    data, peers = Data(CLICKS, "parquet", scale), {"pyarrow, from_generator": c.pyarrow_dataset}
    yield _versus("more/python-loop/clicks/parquet", data, c.our_dataset, peers, 2)
