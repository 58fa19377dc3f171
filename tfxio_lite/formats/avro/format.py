"""Avro container files: their columns, their fragments, and their rows as Arrow."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from tfxio_lite.encoding.columns import Path
from tfxio_lite.formats.avro.container import Block, read_blocks, read_header
from tfxio_lite.formats.avro.rows import Row, RowDecoder, convert_rows, make_decoder
from tfxio_lite.formats.interface import Fragment
from tfxio_lite.formats.tables.format import ExtendedFormat
from tfxio_lite.limits import Limits
from tfxio_lite.storage.download import LARGE_PART_BYTES
from tfxio_lite.storage.files import File
from tfxio_lite.storage.overlap import is_downloaded

_FRAGMENT_BYTES = 2**20
_CHUNK_BYTES = 2**22
_CHUNK_ROWS = 2**12


class AvroFormat(ExtendedFormat):
    """Reads Avro. A fragment is a run of the file's blocks, between two byte offsets."""

    def __init__(self, limits: Limits | None = None) -> None:
        self._limits = limits or Limits()

    @property
    def index_key(self) -> object:
        return "avro", self._limits

    def schema(self, file: File) -> pa.Schema:
        """Returns the columns that the Avro schema in the file's header declares."""
        columns = self._read_decoder(file).columns
        return pa.schema([(name, node.arrow) for name, node in columns.items()])

    def split(self, file: File) -> list[Fragment]:
        """Groups the file's blocks into fragments of about a megabyte, without decoding them."""
        return _group_blocks(file, read_blocks(Fragment(file), self._limits, with_data=False))

    def divide(self, file: File) -> list[Fragment]:
        """Returns the fragments of `split`, unless finding them would download the file."""
        if not is_downloaded(file):
            return self.split(file)
        blocks: list[Block] = []
        for block in read_blocks(Fragment(file), self._limits, with_data=False):
            if block.start < len(blocks) * LARGE_PART_BYTES:
                return [Fragment(file)]  # blocks are too small to fetch only their headers
            blocks.append(block)
        return _group_blocks(file, blocks)

    def read(self, fragment: Fragment, columns: Sequence[Path]) -> Iterator[pa.RecordBatch]:
        """Yields the fragment's rows. All columns are decoded, and only `columns` converted."""
        decoder = self._read_decoder(fragment.file)
        names = {path[0] for path in columns}
        wanted = {name: node for name, node in decoder.columns.items() if name in names}
        rows: list[Row] = []
        first_row = fragment.first_row
        size = 0
        for block in read_blocks(fragment, self._limits, with_data=True):
            for row, row_bytes in decoder.decode(block):
                # A full chunk is yielded only at the next row. If it ends a block, `decode` has
                # then checked that block's length.
                if len(rows) == _CHUNK_ROWS or size >= _CHUNK_BYTES:
                    yield convert_rows(rows, wanted, first_row)
                    first_row += len(rows)
                    rows, size = [], 0
                rows.append(row)
                size += row_bytes
        if rows:
            yield convert_rows(rows, wanted, first_row)

    def _read_decoder(self, file: File) -> RowDecoder:
        with file.open() as stream:
            return make_decoder(read_header(stream, file.size).schema, self._limits)


def _group_blocks(file: File, blocks: Iterable[Block]) -> list[Fragment]:
    fragments: list[Fragment] = []
    for block in blocks:
        first_row, start = block.first_row, block.start
        if fragments and start - fragments[-1].start < _FRAGMENT_BYTES:
            extended = fragments.pop()
            first_row, start = extended.first_row, extended.start
        num_rows = block.first_row + block.num_rows - first_row
        fragments.append(Fragment(file, first_row, num_rows, start, block.stop))
    return fragments
