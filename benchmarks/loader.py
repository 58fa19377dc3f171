"""The shuffled Loader, over whole passes of large data and over many epochs of small data."""

import importlib.util
import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import tensorflow as tf

from .contenders import tuned_dataset
from .files import Data
from .graph import consume_in_graph
from .harness import Comparison
from .readers import open_ours, our_arrays
from .timing import Contender, time_whole_pass
from .workloads import CLICKS, TOKENS, WIDE

_WINDOW_ROWS = 10_000  # of the other libraries' shuffles


def comparisons(scale: float) -> Iterator[Comparison]:
    yield from _over_whole_passes(scale)
    yield from _over_many_epochs(scale)


def _over_whole_passes(scale: float) -> Iterator[Comparison]:
    """Each reads 16 files that hold about 1 GB of rows, several times the shuffle's buffer."""
    compare_passes = partial(Comparison, timer=time_whole_pass, warm_up=True)
    clicks = Data(CLICKS, "plain", scale, copies=3, laps=4)
    ours = Contender("Loader", _make_loader, view=None)
    peer = Contender("NumpyBatches in file order", our_arrays)
    for name, data, target in [
        ("clicks", clicks, 0.7),
        ("wide", Data(WIDE, "plain", scale, copies=3, laps=4), 0.7),
        ("tokens", Data(TOKENS, "plain", scale, copies=5, laps=4), 0.7),
        ("clicks-gzip", replace(clicks, form="gzip"), None),
        # A click takes much less room in columns than as a record.
        ("clicks-parquet", replace(clicks, form="parquet", copies=7), None),
    ]:
        yield compare_passes(f"trainer/loader/pass/{name}", data, ours, (peer,), target)

    ours = Contender("Loader.tf_dataset", _make_dataset, view=None, consume=consume_in_graph)
    shuffled = partial(tuned_dataset, shuffle=True)
    peer = Contender("tuned tf.data, shuffled", shuffled, consume=consume_in_graph)
    yield compare_passes("trainer/loader/pass/tf-dataset", clicks, ours, (peer,), 4)


def _over_many_epochs(scale: float) -> Iterator[Comparison]:
    """Each reads the same few files for epoch after epoch, so every epoch's start is timed too."""
    ours = Contender("Loader", partial(_read_epochs, "Loader"), view=None)
    arrays = Contender("NumpyBatches, shuffled", partial(_read_epochs, "NumpyBatches"))
    for name, data, target in [
        ("plain", Data(CLICKS, "plain", scale, copies=4), 0.8),
        ("one-gzip", Data(CLICKS, "gzip", scale, files=1, copies=16), 0.5),
    ]:
        yield Comparison(f"trainer/loader/{name}", data, ours, (arrays,), target)

    parquet = Data(CLICKS, "parquet", scale, copies=4)
    for module, peer in [
        ("datasets", Contender("Hugging Face streaming", _read_hugging_face)),
        ("grain", Contender("Grain", _read_grain)),
    ]:
        if importlib.util.find_spec(module):
            yield Comparison(f"trainer/loader/against-{module}", parquet, ours, (peer,), None)


def _make_loader(data: Data) -> Any:
    return open_ours(data).Loader(batch_size=data.workload.batch_size, shuffle_seed=0)


def _make_dataset(data: Data) -> tf.data.Dataset:
    return _make_loader(data).tf_dataset()


def _read_epochs(output: str, data: Data) -> Iterator[Any]:
    read = getattr(open_ours(replace(data, laps=1)), output)
    return iter(read(batch_size=data.workload.batch_size, shuffle=True, num_epochs=data.laps))


def _read_hugging_face(data: Data) -> Iterator[Any]:
    os.environ["HF_HUB_OFFLINE"] = "1"
    import datasets

    rows = datasets.IterableDataset.from_parquet(replace(data, laps=1).paths())
    rows = rows.with_format("numpy").shuffle(seed=0, buffer_size=_WINDOW_ROWS)
    for epoch in range(data.laps):
        rows.set_epoch(epoch)
        yield from rows.iter(data.workload.batch_size)


def _read_grain(data: Data) -> Iterator[Any]:
    import grain

    paths = replace(data, laps=1).paths()
    files = grain.MapDataset.source(paths).shuffle(seed=0).repeat(data.laps)
    parts = files.map(grain.experimental.ParquetIterDataset)
    rows = grain.experimental.InterleaveIterDataset(parts, cycle_length=len(paths))
    rows = grain.experimental.WindowShuffleIterDataset(rows, window_size=_WINDOW_ROWS, seed=0)
    return iter(rows.batch(data.workload.batch_size))
