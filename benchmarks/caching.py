"""Epochs from the cache of CSV or gzip, against the same rows in plain TFRecord."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from .files import Data
from .harness import Comparison
from .readers import open_ours
from .timing import Contender, time_whole_pass
from .workloads import CLICKS


def comparisons(scale: float) -> Iterator[Comparison]:
    """The round that warms up builds the cache. Each pass opens the source and maps it anew."""
    for form in "csv", "gzip":
        data = Data(CLICKS, form, scale, laps=8)
        for order, shuffle in ("in-order", False), ("shuffled", True):
            ours = Contender("cached", partial(_read_cached, shuffle=shuffle))
            ours = replace(ours, view=None) if shuffle else ours
            peer = Contender("plain TFRecord", partial(_read_plain, shuffle=shuffle), ours.view)
            name = f"trainer/cache/{form}-{order}"
            yield Comparison(name, data, ours, (peer,), 1, time_whole_pass, warm_up=True)


def _read_cached(data: Data, shuffle: bool) -> Iterator[Any]:
    io = open_ours(data).Cache()
    return io.NumpyBatches(batch_size=data.workload.batch_size, shuffle=shuffle)


def _read_plain(data: Data, shuffle: bool) -> Iterator[Any]:
    io = open_ours(replace(data, form="plain"))
    return io.NumpyBatches(batch_size=data.workload.batch_size, shuffle=shuffle)
