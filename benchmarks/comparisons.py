"""The table of comparisons, named `output/workload/variant`, and the ratio each should reach."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from . import analysis, avro, csv, protos
from . import contenders as c
from .context import context
from .files import Data
from .harness import Comparison, Contender
from .workloads import CLICKS, IMAGES, SEQUENCES, SPARSE, TOKENS, WIDE

_Reader = Callable[[Data], Iterable[Any]]
_DATASET_PEERS = {"tfx-bsl": c.bsl_dataset, "tuned tf.data": c.tuned_dataset}


def comparisons(scale: float) -> list[Comparison]:
    """Every comparison, over `scale` times each workload's rows. No data is written yet."""
    *most, last = _against_peers(scale)
    formats = [
        each for module in (csv, avro, protos, analysis) for each in module.comparisons(scale)
    ]
    return [*most, *_against_ourselves(scale), *context(scale), *formats, last]


def _against_peers(scale: float) -> Iterator[Comparison]:
    def versus(
        name: str, data: Data, ours: _Reader, peers: dict[str, _Reader], target: float | None
    ) -> Comparison:
        others = tuple(Contender(peer, partial(read, data)) for peer, read in peers.items())
        return Comparison(
            name, Contender("tfxio_lite", partial(ours, data)), others, target, data.rows
        )

    # Targets: RecordBatches from plain files, from gzip files, and TFDataset from either.
    for workload, plain, gzip, dataset in [
        (CLICKS, 12, 6, 3),
        (SPARSE, 12, 6, 3),
        (WIDE, 12, 6, 2),
        (TOKENS, 6, None, 3),
        (IMAGES, 1.5, None, 1),
        (SEQUENCES, 6, None, 2),
    ]:
        peer = c.bsl_sequence_batches if workload.has_sequences else c.bsl_batches
        for form, target in [("plain", plain), ("gzip", gzip)]:
            data, name = Data(workload, form, scale), f"{workload.name}/{form}"
            if target:
                yield versus(f"batches/{name}", data, c.our_batches, {"tfx-bsl": peer}, target)
            yield versus(f"dataset/{name}", data, c.our_dataset, _DATASET_PEERS, dataset)

    for workload in (CLICKS, SPARSE, WIDE, TOKENS, IMAGES):
        data, name = Data(workload, "parquet", scale), f"{workload.name}/parquet"
        yield versus(f"batches/{name}", data, c.our_batches, {"pyarrow": c.pyarrow_batches}, 0.8)

    for workload in (CLICKS, SPARSE, WIDE):
        data, name = Data(workload, "plain", scale), f"adapter/{workload.name}/in-memory"
        yield versus(name, data, c.our_adapter, {"tfx-bsl": c.bsl_adapter}, 2)

    # Here the cost of a batch rules, so a fifth of the rows is enough.
    data = Data(replace(CLICKS, batch_size=32), "plain", scale / 5)
    yield versus("batches/clicks/batch-32", data, c.our_batches, {"tfx-bsl": c.bsl_batches}, None)
    yield versus("dataset/clicks/batch-32", data, c.our_dataset, _DATASET_PEERS, None)

    data = Data(CLICKS, "plain", scale, copies=4)
    on_beam = versus("beam/clicks/plain", data, c.our_beam, {"tfx-bsl": c.bsl_beam}, 8)
    yield replace(on_beam, counts=True)

    # Last, since `from_generator` changes malloc's settings for the rest of the process.
    data, peers = Data(CLICKS, "parquet", scale), {"pyarrow, from_generator": c.pyarrow_dataset}
    yield versus("dataset/clicks/parquet", data, c.our_dataset, peers, 2)


def _against_ourselves(scale: float) -> Iterator[Comparison]:
    def read(name: str, data: Data, **options: Any) -> Contender:
        return Contender(name, partial(c.our_batches, data, **options))

    clicks = Data(CLICKS, "plain", scale)
    usual = read("usual read", clicks)
    for variant, ours, peer, target in [
        ("shuffled", read("shuffled", clicks, shuffle=True, shuffle_seed=0), usual, 0.6),
        ("reordered", read("keys in any order", replace(clicks, form="reordered")), usual, 0.5),
        ("no-schema", read("no schema", clicks, schema=False), usual, 0.7),
        (
            "threads",
            read("2 threads", clicks, num_threads=2),
            read("1 thread", clicks, num_threads=1),
            1.6,
        ),
    ]:
        yield Comparison(f"batches/clicks/{variant}", ours, (peer,), target, clicks.rows)

    # A read of the usual size takes 60 ms, against which each shard's start-up would rule.
    clicks = replace(clicks, copies=4)
    usual = read("usual read", clicks)
    shards = Contender("8 shards in turn", partial(c.our_shards, clicks, 8))
    yield Comparison("scan/clicks/all-8-shards", shards, (usual,), 1 / 2, clicks.rows)

    start = clicks.rows * 9 // 10 // CLICKS.batch_size
    resumed, skipped = read("from 90% on", clicks, start_batch=start), start * CLICKS.batch_size
    yield Comparison(
        "scan/clicks/resume-90", resumed, (usual,), 1 / 0.4, clicks.rows, skipped=skipped
    )

    wide = Data(WIDE, "plain", scale)
    ten = tuple(feature.name for feature in WIDE.features[::51])
    ours, peer = read("10 features", wide, project=ten), read("500 features", wide)
    yield Comparison("batches/wide/projected", ours, (peer,), 2.5, wide.rows, columns=ten)
