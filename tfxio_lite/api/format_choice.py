"""How `open` finds the format of files, where the schema or the options have a say in it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any

from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.errors import DataError
from tfxio_lite.formats.detection import detect_format
from tfxio_lite.formats.records.containers import PARQUET_COLUMN
from tfxio_lite.formats.tables.text import COLUMN, TextFormat
from tfxio_lite.limits import Limits
from tfxio_lite.storage import tfds_layout
from tfxio_lite.storage.files import File, get_folders
from tfxio_lite.storage.listing import FileSet
from tfxio_lite.storage.partitions import find_partition
from tfxio_lite.storage.tfds_features import Features, read_features

_TEXT_OPTIONS = {"encoding", "limits", "on_corrupt", "telemetry_descriptors"}


def choose_format(
    found: FileSet, schema: schema_pb2.Schema | None, options: Mapping[str, Any], limits: Limits
) -> str:
    """Returns the name of the format in which to read files that are not images."""
    text = _make_text_format(schema, options, limits)
    format = detect_format(find_sound_files(found), limits, text)
    if format == "parquet" and _holds_tfds_records(found, schema, limits):
        return "example"
    return format


def find_sound_files(found: FileSet) -> Sequence[File]:
    """Returns the files, or those of one partition if others have a fault.

    Such a fault is raised at first use, as a Filter may yet leave its partition out.
    """
    try:
        return found.files
    except ValueError as error:
        if isinstance(error, DataError) or not _has_splits_above_partitions(found):
            for sample in found.sample_partitions():
                with suppress(ValueError, FileNotFoundError):
                    return sample.files
        raise


def find_features(found: FileSet, limits: Limits) -> Features | None:
    """Returns the features.json of TensorFlow Datasets that describes the files, if one does."""
    try:
        _ = found.files
    except (ValueError, FileNotFoundError):  # `find_sound_files` has decided to raise it later
        return None
    return read_features(found, limits)


def _holds_tfds_records(found: FileSet, schema: schema_pb2.Schema | None, limits: Limits) -> bool:
    """A schema that names the column of the records asks for the table as it is."""
    if schema is not None and any(feature.name == PARQUET_COLUMN for feature in schema.feature):
        return False
    is_shard = any(tfds_layout.get_container(file) == "parquet" for file in found.listed)
    return is_shard and find_features(found, limits) is not None


def _make_text_format(
    schema: schema_pb2.Schema | None, options: Mapping[str, Any], limits: Limits
) -> TextFormat | None:
    """Returns the format of a corpus, unless the schema or an option asks for a table."""
    if options.keys() - _TEXT_OPTIONS:
        return None
    if schema is not None and all(feature.name != COLUMN for feature in schema.feature):
        return None
    return TextFormat(limits, options.get("encoding"))


def _has_splits_above_partitions(found: FileSet) -> bool:
    """Returns whether the splits or data sets may lie where no Filter can leave them out."""
    try:
        with suppress(DataError, FileNotFoundError):
            _ = found.without(bool).files  # those of no partition
    except ValueError:
        return True
    folders = (get_folders(file) for file in found.listed if find_partition(file))
    return len({tuple(takewhile(lambda name: "=" not in name, each)) for each in folders}) > 1
