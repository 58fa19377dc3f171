"""The callables that a TFX Trainer's `run_fn` finds in its `data_accessor`."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from ..options import AnyOptions
from ..schema import SchemaLike
from ..storage.listing import Files
from .opening import open


def tf_dataset_factory(file_patterns: Files, options: AnyOptions, schema: SchemaLike) -> Any:
    """`open(file_patterns, schema).TFDataset(options)`"""
    return open(file_patterns, schema).TFDataset(options)


def record_batch_factory(
    file_patterns: Files, options: AnyOptions, schema: SchemaLike
) -> Iterator[pa.RecordBatch]:
    """`open(file_patterns, schema).RecordBatches(options)`"""
    return open(file_patterns, schema).RecordBatches(options)
