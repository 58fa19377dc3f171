"""Hive-partitioned folders: a folder named `key=value` gives its files the column `key`."""

import re
from collections.abc import Collection, Generator, Iterator, Sequence

import pyarrow as pa

from tfxio_lite.encoding.columns import Path
from tfxio_lite.formats.bounds import Bounds
from tfxio_lite.formats.interface import Block, Fragment, Size
from tfxio_lite.formats.tables.format import ExtendedFormat, Format, extend
from tfxio_lite.formats.threads import SpareThreads
from tfxio_lite.storage.files import File
from tfxio_lite.storage.lakehouse import Columns
from tfxio_lite.storage.partitions import find_declared_values, find_listed_values

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")  # "007" stays text


def find_folder_values(file: File, declared: frozenset[str]) -> dict[str, str | None]:
    """Returns the keys and values that the names of a file's folders give it."""
    return find_declared_values(file, declared) | find_listed_values(file)


def with_partitions(
    format: Format,
    files: Sequence[File],
    declared: frozenset[str] = frozenset(),
    logged: Columns | None = None,
) -> Format:
    """Returns a format that adds the folders' keys as columns, or `format` if there are none.

    A key is an int64 if all of its values are whole numbers, and otherwise a string. The
    `declared` keys, those of a schema, are also taken from the path that the user gave. A Delta
    table has just the `logged` columns, and its keys have their types.
    """
    if logged:
        key_types = {key: logged.schema.field(key).type for key in logged.partition_keys}
        return _Partitioned(format, key_types, logged.partition_keys, logged.schema)
    types: dict[str, pa.DataType] = {}
    for file in files:
        for key, value in find_folder_values(file, declared).items():
            if value is None or _INTEGER.fullmatch(value):
                types.setdefault(key, pa.int64())
            else:
                types[key] = pa.string()
    return _Partitioned(format, types, declared) if types else format


class _Partitioned(ExtendedFormat):
    """Adds the folders' keys to another format's rows. A file's own column wins over a key."""

    def __init__(
        self,
        format: Format,
        types: dict[str, pa.DataType],
        declared: frozenset[str],
        logged: pa.Schema | None = None,
    ) -> None:
        self._logged = logged
        self._format = format
        self._types = types
        self._declared = declared
        self.indexed = format.indexed

    @property
    def index_key(self) -> object | None:
        return extend(self._format).index_key

    def describe_rows(self) -> object:
        return extend(self._format).describe_rows()

    def schema(self, file: File) -> pa.Schema:
        own = self._format.schema(file)
        if self._logged:
            return pa.schema(own.field(f.name) if f.name in own.names else f for f in self._logged)
        values = find_folder_values(file, self._declared)
        keys = [pa.field(key, self._types[key]) for key in values if key not in own.names]
        return pa.schema([*own, *keys], own.metadata)

    def split(self, file: File) -> list[Fragment]:
        return self._format.split(file)

    def divide(self, file: File) -> list[Fragment]:
        return self._format.divide(file)

    def cut_blocks(self, file: File, block_bytes: int) -> Generator[Block, None, None] | None:
        return extend(self._format).cut_blocks(file, block_bytes)

    def measure(self, fragments: Sequence[Fragment]) -> list[Size] | None:
        return extend(self._format).measure(fragments)

    def find_bounds(self, fragment: Fragment, names: Collection[str]) -> dict[str, Bounds]:
        bounds = extend(self._format).find_bounds(fragment, names)
        values = find_folder_values(fragment.file, self._declared)
        if keys := values.keys() & names & self._types.keys():
            for key in keys.difference(self._format.schema(fragment.file).names):
                bounds[key] = Bounds.of_constant(self._parse(key, values[key]))
        return bounds

    def read_with_threads(
        self, fragment: Fragment, columns: Sequence[Path], threads: SpareThreads
    ) -> Iterator[pa.RecordBatch]:
        values = find_folder_values(fragment.file, self._declared)
        keys = {key: value for key, value in values.items() if (key,) in columns}
        for batch in extend(self._format).read_with_threads(fragment, columns, threads):
            for key, text in keys.items():
                if not batch.schema.get_all_field_indices(key):
                    value = self._parse(key, text)
                    batch = batch.append_column(key, pa.repeat(value, batch.num_rows))
            yield batch

    def _parse(self, key: str, text: str | None) -> pa.Scalar:
        value, wanted = pa.scalar(text, pa.string()), self._types[key]
        if pa.types.is_timestamp(wanted) and not (text or "").endswith("Z"):
            value = value.cast(pa.timestamp(wanted.unit))  # Delta leaves UTC unsaid
        return value.cast(wanted)
