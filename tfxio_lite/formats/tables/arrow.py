"""Arrow IPC, on pyarrow: the file form, which is Feather version 2, and the stream form."""

from collections.abc import Iterator, Sequence
from typing import BinaryIO

import pyarrow as pa

from tfxio_lite.encoding.columns import Path
from tfxio_lite.errors import DataError
from tfxio_lite.formats.interface import Fragment
from tfxio_lite.formats.tables.format import ExtendedFormat
from tfxio_lite.storage.files import File

MAGIC = b"ARROW1"  # of the file form; the stream form has none

_FEATHER_1_MAGIC = b"FEA1"
_FRAGMENT_ROWS = 2**13
_CHUNK_BYTES = 2**22
_CHUNK_ROWS = 2**16


class ArrowFormat(ExtendedFormat):
    """Reads Arrow IPC. A fragment is a run of a file's record batches, or a whole stream."""

    name = "arrow"
    suffixes = (".arrow", ".arrows", ".feather", ".ipc")
    index_key = "arrow"

    def schema(self, file: File) -> pa.Schema:
        with file.open() as stream:
            return _open_reader(stream).schema

    def split(self, file: File) -> list[Fragment]:
        with file.open() as stream:
            reader = _open_reader(stream, [])
            if isinstance(reader, pa.RecordBatchStreamReader):
                return [Fragment(file, num_rows=sum(map(len, reader)))]
            counts = [len(reader.get_batch(index)) for index in range(reader.num_record_batches)]
        fragments = []
        first_row = num_rows = start = 0
        for stop, count in enumerate(counts, 1):
            num_rows += count
            if num_rows >= _FRAGMENT_ROWS or stop == len(counts):
                fragments.append(Fragment(file, first_row, num_rows, start, stop))
                first_row += num_rows
                num_rows = 0
                start = stop
        return fragments

    def divide(self, file: File) -> list[Fragment]:
        with file.open() as stream:
            can_jump = stream.read(len(MAGIC)) == MAGIC
        return self.split(file) if can_jump else [Fragment(file)]

    def read(self, fragment: Fragment, columns: Sequence[Path]) -> Iterator[pa.RecordBatch]:
        with fragment.file.open() as stream:
            batches = reader = _open_reader(stream, columns)
            if isinstance(reader, pa.RecordBatchFileReader):
                indices = range(reader.num_record_batches)[fragment.start : fragment.stop]
                batches = map(reader.get_batch, indices)
            for batch in batches:
                batch.validate(full=True)  # the reader trusts the offsets that a file holds
                fitting = _CHUNK_BYTES * len(batch) // max(batch.get_total_buffer_size(), 1)
                length = max(1, min(fitting, _CHUNK_ROWS))
                for start in range(0, len(batch), length):
                    yield batch.slice(start, length)


def _open_reader(
    stream: BinaryIO, columns: Sequence[Path] | None = None
) -> pa.RecordBatchFileReader | pa.RecordBatchStreamReader:
    """Returns the reader for a file's form. It reads only `columns`, if they are given."""
    head = stream.read(len(MAGIC))
    if head.startswith(_FEATHER_1_MAGIC):
        raise DataError("this is Feather version 1; save it again with pyarrow, as version 2")
    open_form = pa.ipc.open_file if head == MAGIC else pa.ipc.open_stream
    stream.seek(0)
    reader = open_form(stream)
    if columns is None or not len(reader.schema):
        return reader
    wanted = {path[0] for path in columns}
    indices = [index for index, name in enumerate(reader.schema.names) if name in wanted]
    stream.seek(0)
    # To Arrow, no columns means all.
    options = pa.ipc.IpcReadOptions(included_fields=indices or [0], use_threads=False)
    return open_form(stream, options=options)
