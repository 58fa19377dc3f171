"""The `trainer/` comparisons: how fast batches reach a training loop."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from . import caching, features, filtering, images, loader, pytorch, shaping
from .contenders import our_dataset, tuned_dataset
from .files import Data
from .graph import consume_in_graph
from .harness import Comparison
from .readers import our_arrays, our_batches, pyarrow_batches
from .timing import Contender
from .workloads import CLICKS, DEFAULTS, IMAGES, SPARSE, TOKENS, WIDE


def comparisons(scale: float) -> Iterator[Comparison]:
    yield from _against_tf_data(scale)
    yield from shaping.comparisons(scale)
    yield from features.comparisons(scale)
    yield from images.comparisons(scale)
    yield from filtering.comparisons(scale)
    yield from loader.comparisons(scale)
    yield from caching.comparisons(scale)

    for name, data, read in [
        ("plain", Data(CLICKS, "plain", scale), our_batches),
        ("gzip", Data(CLICKS, "gzip", scale), our_batches),
        ("parquet", Data(CLICKS, "parquet", scale), our_batches),
        ("wide-tensors", Data(WIDE, "plain", scale), our_arrays),
    ]:
        two = Contender("2 threads", partial(read, num_threads=2))
        one = Contender("1 thread", partial(read, num_threads=1))
        yield Comparison(f"trainer/threads/{name}", data, two, (one,), 1.7)

    for workload in CLICKS, WIDE:
        data = Data(workload, "parquet", scale)
        ours = Contender("RecordBatches", our_batches)
        peer = Contender("pyarrow.dataset", pyarrow_batches)
        yield Comparison(f"trainer/parquet/{workload.name}", data, ours, (peer,), 0.9)

    wide = Data(WIDE, "plain", scale)
    ours, peer = Contender("NumpyBatches", our_arrays), Contender("RecordBatches", our_batches)
    yield Comparison("trainer/numpy/wide", wide, ours, (peer,), 0.85)

    if pytorch.INSTALLED:
        ours = Contender("2 workers", partial(pytorch.our_loader, workers=2), pytorch.view_numbers)
        peer = Contender("no workers", pytorch.our_loader, pytorch.view_numbers)
        yield Comparison("trainer/dataloader/wide", wide, ours, (peer,), 0.5)


def _against_tf_data(scale: float) -> Iterator[Comparison]:
    clicks = Data(CLICKS, "plain", scale)
    yield _in_graph("clicks", clicks, 4.5)
    yield _in_graph("clicks-shuffled", clicks, 4.5, shuffle=True)
    yield _in_graph("wide", Data(WIDE, "plain", scale), 4)
    yield _in_graph("sparse", Data(SPARSE, "plain", scale), 3)
    yield _in_graph("tokens", Data(TOKENS, "plain", scale), 3)
    yield _in_graph("clicks-gzip", Data(CLICKS, "gzip", scale), 3)
    yield _in_graph("images", Data(IMAGES, "plain", scale), 1.5)
    yield _in_graph("clicks-128", clicks, 2, batch_size=128)
    yield _in_graph("clicks-32", clicks, 1.3, batch_size=32)
    yield _in_graph("defaults", replace(clicks, workload=DEFAULTS), None)

    ours, peer = Contender("TFDataset", our_dataset), Contender("tuned tf.data", tuned_dataset)
    yield Comparison("trainer/python-loop/clicks", clicks, ours, (peer,), 3)


def _in_graph(name: str, data: Data, target: float | None, **options: int) -> Comparison:
    ours = Contender("TFDataset", partial(our_dataset, **options), consume=consume_in_graph)
    peer = Contender("tuned tf.data", partial(tuned_dataset, **options), consume=consume_in_graph)
    return Comparison(f"trainer/in-graph/{name}", data, ours, (peer,), target)
