"""Folders of images, in which each file is one row."""

import os
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from tfxio_lite.encoding.columns import Path, make_batch
from tfxio_lite.encoding.types import declared_fields, encode_fields
from tfxio_lite.errors import DataError
from tfxio_lite.formats.interface import Fragment
from tfxio_lite.formats.tables.format import Format
from tfxio_lite.formats.tables.table_config import TableConfig
from tfxio_lite.formats.tables.table_reader import TableReader
from tfxio_lite.formats.threads import SpareThreads
from tfxio_lite.limits import Limits, describe_limit
from tfxio_lite.storage.class_folders import Labels
from tfxio_lite.storage.files import File, read_whole
from tfxio_lite.storage.listing import FileSet
from tfxio_lite.storage.overlap import DOWNLOADS, map_files


@dataclass(frozen=True)
class ImageFormat(Format):
    """Gives each file's bytes, the label of its folder if there are classes, and its path."""

    name = "images"
    indexed = True

    labels: Labels
    limits: Limits

    @cached_property
    def columns(self) -> pa.Schema:
        label = {"label": pa.int64()} if self.labels.classes else {}
        return pa.schema({"image": pa.large_binary(), **label, "path": pa.large_string()})

    def schema(self, file: File) -> pa.Schema:
        return self.columns

    def split(self, file: File) -> list[Fragment]:
        return [Fragment(file, num_rows=1)]

    def read(self, fragment: Fragment, columns: Sequence[Path]) -> Iterator[pa.RecordBatch]:
        yield self.read_files([fragment.file], [path[0] for path in columns])

    def read_files(self, files: Sequence[File], names: Sequence[str]) -> pa.RecordBatch:
        """Returns a row for each file. They are opened only for the column `image`."""
        values = {
            "image": map_files(self._read_image, files, DOWNLOADS),
            "label": (self.labels.by_folder[os.path.dirname(file.path)] for file in files),
            "path": (os.fsencode(file.path).decode(errors="backslashreplace") for file in files),
        }
        fields = [field for field in self.columns if field.name in names]
        arrays = [pa.array(list(values[field.name]), field.type) for field in fields]
        return make_batch(arrays, pa.schema(fields), len(files))

    def _read_image(self, file: File) -> bytes:
        if file.size > self.limits.max_record_bytes:
            limit = describe_limit(self.limits, "max_record_bytes")
            raise DataError(f"the image has {file.size} bytes, past {limit}", file=file.path)
        return read_whole(file)


@dataclass(frozen=True)
class ImageReader(TableReader):
    """Unlike a table, a file of no bytes has a row."""

    format: ImageFormat

    def describe_rows(self) -> object:
        return self.format.name, self.format.labels.classes

    def split(self, file: File, fragment_bytes: int, num_rows: int | None) -> list[Fragment]:
        return self.format.split(file)

    def divide(self, file: File) -> list[Fragment]:
        return self.format.split(file)

    def read(
        self, fragment: Fragment, threads: SpareThreads
    ) -> Generator[pa.RecordBatch, None, None]:
        yield self.read_files([fragment.file])

    def read_files(self, files: Sequence[File]) -> pa.RecordBatch:
        return self.format.read_files(files, self.layout.names)


@dataclass(frozen=True)
class ImageConfig(TableConfig):
    """All files have the same columns, and a folder named `key=value` adds none.

    Attributes:
        labels_digest: Of each file's label, in order.
    """

    format: ImageFormat
    labels_digest: str = ""

    def make_reader(
        self, files: FileSet | None, declared: pa.Schema | None, limits: Limits
    ) -> ImageReader:
        fields = encode_fields(self.format.columns, limits)
        layout = fields if declared is None else declared_fields(declared, fields)
        return ImageReader(self.format, pa.schema(layout), declared=declared is not None)

    def describe(self) -> object:
        return self.format.name, self.format.labels.classes, self.labels_digest
