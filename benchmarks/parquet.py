"""Whole passes over one Parquet file, against pyarrow's scanner and against Polars."""

from collections.abc import Iterator
from typing import Any

import polars as pl

import tfxio_lite as tl

from .files import Data
from .harness import Comparison
from .readers import open_ours, our_batches, pyarrow_batches
from .timing import Contender, time_whole_pass
from .workloads import CLICKS

_ROW_GROUPS = 10
_BUCKETS = 1_000_000
_CATEGORIES = tuple(feature.name for feature in CLICKS.features if feature.type == "BYTES")
_NUMBERS = tuple(feature.name for feature in CLICKS.features if feature.type != "BYTES")


def comparisons(scale: float) -> Iterator[Comparison]:
    # Each row group has as many rows as the workload's usual four files together.
    data = Data(CLICKS, "parquet", 4 * scale, files=1, copies=_ROW_GROUPS)
    ours = Contender("RecordBatches", our_batches)
    peer = Contender("pyarrow.dataset", pyarrow_batches)
    name = "library/parquet/one-file"
    yield Comparison(name, data, ours, (peer,), 0.9, time_whole_pass, warm_up=True)

    ours, peer = Contender("NumpyBatches", _hash_ours), Contender("Polars", _hash_polars)
    name = "library/parquet/hashed"
    # Polars has another hash function, so only the numbers are compared.
    yield Comparison(name, data, ours, (peer,), 0.7, time_whole_pass, _NUMBERS, warm_up=True)


def _hash_ours(data: Data) -> Iterator[dict[str, Any]]:
    hashed = {name: tl.dense(name, hash_buckets=_BUCKETS) for name in _CATEGORIES}
    return open_ours(data).WithTensors(hashed).NumpyBatches(batch_size=data.workload.batch_size)


def _hash_polars(data: Data) -> Iterator[dict[str, Any]]:
    """Yields all rows at once, as an array for each column."""
    ids = pl.col(_CATEGORIES).hash() % _BUCKETS
    frame = pl.scan_parquet(data.paths()).with_columns(ids).collect()
    yield {column.name: column.to_numpy()[:, None] for column in frame}
