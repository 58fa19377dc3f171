"""Plain text, with a row for each line."""

import codecs
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tfxio_lite.encoding.columns import Path, make_splits
from tfxio_lite.formats.interface import Fragment
from tfxio_lite.formats.tables.lines import LineFormat, Lines
from tfxio_lite.formats.text_files import RAW, check_utf8
from tfxio_lite.formats.threads import SpareThreads
from tfxio_lite.storage.files import File

COLUMN = "text"

_MOST_ROWS = 2**16  # of a batch


@dataclass(frozen=True)
class TextFormat(LineFormat):
    """Reads each line, even a blank one, without its line break."""

    name = "text"

    def schema(self, file: File) -> pa.Schema:
        return pa.schema({COLUMN: self._type})

    def find_rows(self, text: bytes, *, is_first: bool) -> Lines:
        if is_first:
            text = text.removeprefix(codecs.BOM_UTF8)
        if b"\r" in text:
            text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        return Lines.of(text)

    def read_with_threads(
        self, fragment: Fragment, columns: Sequence[Path], threads: SpareThreads
    ) -> Iterator[pa.RecordBatch]:
        with closing(self.cut_rows(fragment, threads.chunk_bytes, _MOST_ROWS)) as chunks:
            yield from map(self._make_batch, chunks)

    @property
    def _type(self) -> pa.DataType:
        return pa.large_binary() if self.encoding == RAW else pa.large_string()

    def _make_batch(self, lines: Lines) -> pa.RecordBatch:
        lines.check_lengths(self.limits)
        check_utf8(lines.text, self.encoding)
        offsets = make_splits(np.diff(lines.ends, prepend=0) - 1)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(lines.text.replace(b"\n", b""))]
        return pa.record_batch({COLUMN: pa.Array.from_buffers(self._type, len(lines), buffers)})
