"""The file of `Cache`, and the Format that gives each original file's rows from it.

The file holds blocks, a footer in JSON that lists them, and the footer's size and checksum. A block
is an Arrow stream of one batch: some rows of one original file, and last their record numbers. The
rows are packed if all can be, and are otherwise columns.
"""

import json
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path as LocalPath
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
from isal.isal_zlib import crc32

from tfxio_lite.encoding.columns import Int64s, Path
from tfxio_lite.errors import DataError
from tfxio_lite.formats.interface import Fragment, Size
from tfxio_lite.formats.raw_rows import NumberedFragment
from tfxio_lite.formats.tables.format import ExtendedFormat
from tfxio_lite.formats.tables.table_reader import TableReader
from tfxio_lite.storage import cache
from tfxio_lite.storage.files import File, get_slice
from tfxio_lite.transforms.caching.packing import PackedReader, UnpackableError

_TRAILER = struct.Struct("<QI")


def identify_file(file: File) -> tuple[str, object]:
    """A sum of slices may list one file several times."""
    return file.path, get_slice(file)


class NewBlock(NamedTuple):
    """Serialized rows, with the number of their original file and of each record there."""

    file: int
    records: Int64s
    content: pa.Buffer

    @staticmethod
    def of(file: int, records: Int64s, rows: pa.RecordBatch) -> "NewBlock":
        columns = [*rows.columns, pa.array(records)]
        batch = pa.RecordBatch.from_arrays(columns, [*rows.schema.names, ""])
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        return NewBlock(file, records, sink.getvalue())


class _Block(NamedTuple):
    """A block's entry in the footer. `start` and `size` count bytes."""

    num_rows: int
    start: int
    size: int
    checksum: int


class _Contents(NamedTuple):
    """A mapped file.

    Attributes:
        blocks: By their original file and first row.
        kept: A checksum of which records it has.
        batches: The blocks that have been checked, by their start.
    """

    memory: pa.Buffer
    schema: pa.Schema
    is_packed: bool
    blocks: dict[int, dict[int, _Block]]
    kept: int
    batches: dict[int, pa.RecordBatch]


@dataclass(eq=False)
class CachedFormat(ExtendedFormat):
    """Reads the cached rows of some files. A copy in another process maps the same cache file.

    Attributes:
        place: Where that file is.
        stamp: A digest of all that the rows depend on. A file with another is replaced.
        numbers: Each original file's number, by what `identify_file` gives.
        row_options: What `describe_rows` gives for the original files.
        build: Reads those, given whether to pack the rows. It returns the schema and the blocks.
    """

    place: cache.LargeEntry
    stamp: str
    numbers: dict[tuple[str, object], int]
    row_options: object
    build: Callable[[bool], tuple[pa.Schema, Iterable[NewBlock]]]
    _contents: _Contents | None = field(default=None, repr=False)

    indexed = True
    is_mapped = True

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_contents": None}

    def open(self) -> _Contents:
        """Maps the cache file, which is first built unless a sound one is there."""
        if self._contents is None:
            self._contents = self.place.load_or_build(self._load, self._write, owner=self)
        return self._contents

    def make_reader(self) -> TableReader:
        """Returns the reader of all cached columns."""
        schema = self.open().schema
        if self.open().is_packed:
            return PackedReader(self, schema, declared=False, stored=schema)
        return TableReader(self, schema, declared=False)

    def schema(self, file: File) -> pa.Schema:
        return self.open().schema

    def describe_rows(self) -> object:
        return "cached", self.row_options, self.open().kept

    def split(self, file: File) -> list[Fragment]:
        return [
            NumberedFragment(
                file, row, block.num_rows, list_records=partial(self._list_records, file, row)
            )
            for row, block in self._get_blocks(file).items()
        ]

    def measure(self, fragments: Sequence[Fragment]) -> list[Size]:
        return [Size(self._find_block(each.file, each.first_row).size, 0) for each in fragments]

    def read(self, fragment: Fragment, columns: Sequence[Path]) -> Iterator[pa.RecordBatch]:
        batch = self._open_block(fragment.file, fragment.first_row)
        yield batch.remove_column(batch.num_columns - 1)

    def _list_records(self, file: File, row: int) -> Int64s:
        batch = self._open_block(file, row)
        return np.asarray(batch.column(batch.num_columns - 1))

    def _get_blocks(self, file: File) -> dict[int, _Block]:
        return self.open().blocks.get(self.numbers[identify_file(file)], {})

    def _find_block(self, file: File, row: int) -> _Block:
        if (block := self._get_blocks(file).get(row)) is None:
            raise DataError("the cache was built again, with other rows; open the source again")
        return block

    def _open_block(self, file: File, row: int) -> pa.RecordBatch:
        contents = self.open()
        _, start, size, checksum = self._find_block(file, row)
        if start not in contents.batches:
            content = contents.memory.slice(start, size)
            if crc32(content) != checksum:
                with suppress(OSError):
                    LocalPath(self.place.path).unlink()
                raise DataError(
                    f"the copy of these rows in {self.place.path} is damaged; open the source "
                    "again, which builds a new cache"
                )
            contents.batches[start] = pa.ipc.open_stream(content).read_next_batch()
        return contents.batches[start]

    def _write(self, stream: BinaryIO) -> None:
        try:
            self._write_blocks(stream, is_packed=True)
        except UnpackableError:
            stream.seek(0)
            stream.truncate()
            self._write_blocks(stream, is_packed=False)

    def _write_blocks(self, stream: BinaryIO, *, is_packed: bool) -> None:
        schema, blocks = self.build(is_packed)
        table = []
        kept: dict[int, int] = {}
        for file, records, content in blocks:
            table.append((file, len(records), stream.tell(), content.size, crc32(content)))
            kept[file] = crc32(records.tobytes(), kept.get(file, 0))
            stream.write(content)
        schema_text, kept_sum = schema.serialize().hex().decode(), crc32(repr(kept).encode())
        footer = json.dumps([self.stamp, schema_text, is_packed, table, kept_sum]).encode()
        stream.write(footer + _TRAILER.pack(len(footer), crc32(footer)))

    def _load(self, path: str) -> _Contents | None:
        """Returns None if the file is cut or holds other rows."""
        with pa.memory_map(path) as stream:
            memory = stream.read_buffer()
        if (end := memory.size - _TRAILER.size) <= 0:
            return None
        size, checksum = _TRAILER.unpack(memory[end:])
        if not 0 < size <= end or crc32(footer := memory[end - size : end]) != checksum:
            return None
        stamp, schema_text, is_packed, table, kept = json.loads(footer.to_pybytes())
        if stamp != self.stamp:
            return None
        blocks: dict[int, dict[int, _Block]] = {}
        counts: dict[int, int] = {}
        for file, *entry in table:
            block, first_row = _Block(*entry), counts.get(file, 0)
            blocks.setdefault(file, {})[first_row] = block
            counts[file] = first_row + block.num_rows
        schema = pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(schema_text)))
        return _Contents(memory, schema, is_packed, blocks, kept, {})
