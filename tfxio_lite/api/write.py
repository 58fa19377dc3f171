"""`write`: from any source of rows to a folder."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from tfxio_lite.api.file_tfxio import FileTFXIO
from tfxio_lite.api.graph_tfxios import TFRecordToTensorTFXIO
from tfxio_lite.api.memory_tfxio import MemoryTFXIO
from tfxio_lite.api.mixed_tfxio import MixedTFXIO
from tfxio_lite.api.tfxio import TFXIO
from tfxio_lite.clauses.functions import Function
from tfxio_lite.sources.access import get_file_source, get_limits, read_once
from tfxio_lite.storage.listing import PathLike
from tfxio_lite.storage.remote import Filesystem
from tfxio_lite.transforms.windows.window_source import get_episodes
from tfxio_lite.writing import job
from tfxio_lite.writing.output import Written
from tfxio_lite.writing.row_input import DecodedRows, FileRows, Rows, ShapedRows
from tfxio_lite.writing.settings import FILE_BYTES, Settings


def write(
    source: object,
    path: PathLike,
    format: str,
    *,
    compression: str | None = None,
    file_bytes: int = FILE_BYTES,
    overwrite: bool = False,
    allow_loss: bool = False,
    filesystem: Filesystem | None = None,
    progress: Callable[[int], object] | None = None,
) -> Written:
    """Writes rows, in order, to a folder of files, with their row counts.

    If the job is stopped, the same call goes on from its finished files.

    Args:
        source: A TFXIO, an iterable of RecordBatches, or a table with `__arrow_c_stream__`.
        path: The folder's path or URL. It may hold nothing but an earlier output.
        format: "parquet", or "tfrecord": SequenceExamples if there are sequences, else Examples.
        compression: For TFRecord, "none" (the default) or "gzip". For Parquet, "snappy" (the
            default), "zstd", "gzip", "brotli", "lz4" or "none".
        file_bytes: The size at which a file ends.
        overwrite: Whether to replace an earlier output.
        allow_loss: Whether to round or flatten what tf.Example cannot hold, or to refuse it.
        filesystem: A pyarrow or fsspec filesystem that holds the folder.
        progress: Called now and then with the number of rows that are done.

    Returns:
        The files that were written, and the number of rows.

    Raises:
        FileExistsError: If the folder holds other files, or without `overwrite` an earlier output.
        OSError: If another job takes over the folder, or a staged file is lost.
        ValueError: If an argument is not valid, the folder is inside the source's, or a used-up
            iterator would replace rows.
        SchemaError: If the format cannot hold a column.
        DataError: If the source is damaged, or the format cannot hold a value.

    Example:
        write(tfxio_lite.open("train"), "train-parquet", format="parquet")
    """
    settings = Settings.of(format, compression, file_bytes, allow_loss)
    if isinstance(source, TFXIO):
        settings = replace(settings, max_cells=get_limits(source).max_cells)
    report = progress or (lambda _: None)
    return job.run(_choose_rows(source), path, filesystem, settings, overwrite, report)


def _choose_rows(given: object) -> Rows:
    """Returns the form of the rows from which a stopped job can go on with the least work."""
    if not isinstance(given, FileTFXIO) or isinstance(given, MixedTFXIO):
        return Rows(read_once(given) if isinstance(given, TFXIO) else given)
    source = get_file_source(given)
    assert source.files is not None
    if isinstance(given, TFRecordToTensorTFXIO):
        return DecodedRows(source.files, source.catalog)
    has_function = any(isinstance(clause.formula, Function) for clause in source.clauses)
    if has_function and (options := source.describe_options()):
        return ShapedRows(source.files, source.catalog, (source.fingerprint, options))
    if source.clauses or get_episodes(source):
        return DecodedRows(source.files, source.catalog)
    description = None if source.config.has_users_code else (source.fingerprint, source.limits)
    rows = FileRows(source.files, source.catalog, description)
    rows.is_empty_stream = isinstance(given, MemoryTFXIO) and given.is_empty_stream
    return rows
