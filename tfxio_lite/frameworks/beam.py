"""Reads files on Beam's workers, in batches."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from ..errors import require
from ..options import ReadOptions
from ..scan.batches import scan
from ..scan.catalog import Catalog

beam = require("apache_beam", "beam")


def source(catalog: Catalog, batch_size: int | None) -> Any:
    options = ReadOptions(batch_size=batch_size or 1024, num_threads=1)
    reader = catalog.reader

    def read(file: Any) -> Iterator[pa.RecordBatch]:
        yield from scan(Catalog([file], reader), options)

    return beam.Create(catalog.files) | beam.Reshuffle() | beam.FlatMap(read)
