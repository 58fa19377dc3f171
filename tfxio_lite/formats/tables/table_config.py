"""How a source of tables is read."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from tfxio_lite.formats.interface import ReaderConfig
from tfxio_lite.formats.tables.folder_columns import with_partitions
from tfxio_lite.formats.tables.format import Format
from tfxio_lite.formats.tables.table_reader import TableReader
from tfxio_lite.limits import Limits
from tfxio_lite.storage.files import File
from tfxio_lite.storage.listing import FileSet


@dataclass(frozen=True)
class TableConfig(ReaderConfig):
    """The files of one Format.

    Attributes:
        format: What reads the files.
        built_in_name: Stands for a built-in format in a source's fingerprint. Without one, the
            format's pickle does.
    """

    format: Format
    built_in_name: str | None = None

    def make_reader(
        self, files: FileSet | None, declared: pa.Schema | None, limits: Limits
    ) -> TableReader:
        listed = list_table_files(files, declared)
        keys = frozenset(() if declared is None else declared.names)
        format = self.format
        if files and listed:
            # A key has one type, whichever folders a filter leaves.
            keyed = files.whole.listed if files.is_narrowed else listed
            format = with_partitions(format, keyed, keys, files.columns)
        return TableReader.of(format, listed, declared, limits)

    def describe(self) -> object:
        return self.built_in_name or pickle.dumps(self.format, protocol=4)

    @property
    def has_users_code(self) -> bool:
        return not self.built_in_name


def list_table_files(files: FileSet | None, declared: pa.Schema | None) -> Sequence[File]:
    """Returns the files. With a schema they need not exist yet, to describe the tensors."""
    try:
        return files.files if files else ()
    except FileNotFoundError:
        if declared is None:
            raise
        return ()
