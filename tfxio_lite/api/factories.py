"""The callables that TFX's Trainer takes for reading its examples."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pyarrow as pa

from tfxio_lite.api.opening import open
from tfxio_lite.api.schemas import SchemaLike
from tfxio_lite.options import AnyOptions
from tfxio_lite.storage.listing import Files

if TYPE_CHECKING:
    import tensorflow as tf


def tf_dataset_factory(
    file_patterns: Files | None = None,
    options: AnyOptions | None = None,
    schema: SchemaLike = None,
    *,
    file_pattern: Files | None = None,
) -> tf.data.Dataset:
    """Returns `open(file_patterns, schema).TFDataset(options)`, for a TFX Trainer.

    Args:
        file_patterns: A path, folder, glob or URL, or a list of them.
        options: A TensorFlowDatasetOptions, ours or tfx-bsl's.
        schema: A TFMD schema, or the path of one.
        file_pattern: TFX's name for `file_patterns`. Give one of the two.

    Raises:
        FileNotFoundError: If a pattern matches no file.
        SchemaError: If the schema cannot be read, or does not suit the files.
        TypeError: If the files are given under both names, or neither.
    """
    return open(_choose_files(file_patterns, file_pattern), schema).TFDataset(options)


def record_batch_factory(
    file_patterns: Files | None = None,
    options: AnyOptions | None = None,
    schema: SchemaLike = None,
    *,
    file_pattern: Files | None = None,
) -> Iterator[pa.RecordBatch]:
    """Returns `open(file_patterns, schema).RecordBatches(options)`, for a TFX Trainer.

    Args:
        file_patterns: A path, folder, glob or URL, or a list of them.
        options: A RecordBatchesOptions, ours or tfx-bsl's.
        schema: A TFMD schema, or the path of one.
        file_pattern: TFX's name for `file_patterns`. Give one of the two.

    Raises:
        FileNotFoundError: If a pattern matches no file.
        SchemaError: If the schema cannot be read, or does not suit the files.
        TypeError: If the files are given under both names, or neither.
    """
    return open(_choose_files(file_patterns, file_pattern), schema).RecordBatches(options)


def _choose_files(file_patterns: Files | None, file_pattern: Files | None) -> Files:
    given = [files for files in (file_patterns, file_pattern) if files is not None]
    if len(given) != 1:
        raise TypeError("give the files once, as file_patterns or as file_pattern")
    return given[0]
