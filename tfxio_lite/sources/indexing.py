"""Starts the Index of a source's files with the row counts that are known without reading them."""

from collections.abc import Callable

from tfxio_lite.formats.interface import Reader, ReaderConfig
from tfxio_lite.formats.tables.image_folders import ImageConfig
from tfxio_lite.index.index import Index
from tfxio_lite.scan.catalog import Catalog
from tfxio_lite.scan.image_catalog import ImageCatalog
from tfxio_lite.storage import sidecar, tfds_layout
from tfxio_lite.storage.listing import FileSet


def make_index(listed: FileSet, config: ReaderConfig, get_reader: Callable[[], Reader]) -> Index:
    """Returns the index, or raises a DataError if files have lost rows since they were counted.

    That is checked before `get_reader` is called, which may fail on a cut file with a vaguer error.
    """
    if _has_file_per_row(config):
        ones = dict.fromkeys(range(len(listed.files)), 1)
        return Index(listed.files, get_reader(), ones)
    stored = sidecar.stored_counts(listed)
    from_tfds = tfds_layout.read_counts(listed.files)
    if not config.trusts_stored_counts:
        return Index(config.list_files(listed), get_reader(), {})
    index = Index(listed.files, get_reader(), from_tfds.sure | stored)
    counts = index.visit(index.count, from_tfds.doubtful, None)
    for (file, expected), count in zip(from_tfds.doubtful.items(), counts, strict=True):
        tfds_layout.check_count(listed.files[file], count, expected)
    return index


def choose_catalog_type(config: ReaderConfig) -> type[Catalog]:
    """Returns the kind of Catalog that reads such an index."""
    return ImageCatalog if _has_file_per_row(config) else Catalog


def _has_file_per_row(config: ReaderConfig) -> bool:
    return isinstance(config, ImageConfig)
