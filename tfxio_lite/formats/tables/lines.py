"""What the formats with a row on each line share: chunks of whole lines, counts and blocks."""

import abc
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import BinaryIO, cast

import numpy as np

from tfxio_lite.encoding.columns import Int64s
from tfxio_lite.errors import DataError, errors_name_file
from tfxio_lite.formats.interface import LEAST_ROW_BYTES, Block, Fragment
from tfxio_lite.formats.tables.format import ExtendedFormat
from tfxio_lite.formats.text_files import (
    check_first_line,
    is_transcoded,
    open_text,
    open_text_of,
    read_lines,
)
from tfxio_lite.limits import Limits, describe_limit
from tfxio_lite.storage.files import File

_COUNTED_BYTES = 2**20  # at a time
_LINE_BREAK = re.compile(rb"\r\n?|\n")


@dataclass(frozen=True)
class Lines:
    """Rows of text, each of which ends in one line feed. `ends` has the offset after each."""

    text: bytes
    ends: Int64s

    @staticmethod
    def of(text: bytes) -> "Lines":
        return Lines(text, np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1)

    def __len__(self) -> int:
        return len(self.ends)

    @property
    def starts(self) -> Int64s:
        return np.concatenate([[0], self.ends])[:-1]

    def split(self, most_rows: int) -> Iterator["Lines"]:
        """Yields the rows in chunks, none of which is empty."""
        start = 0
        for row in range(0, len(self), most_rows):
            ends = self.ends[row : row + most_rows]
            yield Lines(self.text[start : ends[-1]], ends - start)
            start = int(ends[-1])

    def check_lengths(self, limits: Limits) -> None:
        """Raises a DataError with the `row` of the first line that is too long."""
        is_long = self.ends - self.starts - 1 > limits.max_record_bytes
        if is_long.any():
            limit = describe_limit(limits, "max_record_bytes")
            raise DataError(f"the line is longer than {limit}", row=int(is_long.argmax()))


@dataclass(frozen=True)
class LineFormat(ExtendedFormat):
    """Reads files in which no row has a line break.

    Attributes:
        limits: Size limits on the input.
        encoding: The name of the text's codec. None is UTF-8.
    """

    limits: Limits
    encoding: str | None = None

    def __post_init__(self) -> None:
        is_transcoded(self.encoding)  # refuses an unknown codec

    @abc.abstractmethod
    def find_rows(self, text: bytes, *, is_first: bool) -> Lines:
        """Returns the rows of some whole lines, which may be the file's first."""

    @property
    def index_key(self) -> object:
        return self.name, self.limits, self.encoding

    @property
    def fingerprint_name(self) -> str:
        """Stands for the format and its options in a source's fingerprint."""
        return f"{self.name} in {self.encoding}" if self.encoding else self.name

    def split(self, file: File) -> list[Fragment]:
        blocks = self.cut_blocks(file, _COUNTED_BYTES)
        return [Fragment(file, num_rows=sum(block.num_rows or 0 for block in blocks))]

    def cut_rows(
        self, fragment: Fragment, chunk_bytes: int, most_rows: int
    ) -> Generator[Lines, None, None]:
        """Yields a fragment's rows, some at a time. Their UTF-8 is not checked yet."""
        with open_text_of(fragment) as stream:
            is_first = fragment.start == 0
            for text in read_lines(stream, self.encoding, chunk_bytes, self.limits):
                if is_first:
                    check_first_line(text, self.encoding)
                yield from self.find_rows(text, is_first=is_first).split(most_rows)
                is_first = False

    def cut_blocks(self, file: File, block_bytes: int) -> Generator[Block, None, None]:
        notes = None if is_transcoded(self.encoding) else "null"
        row = start = 0
        with closing(_Counted(open_text(file))) as stream:
            chunks = read_lines(cast(BinaryIO, stream), self.encoding, block_bytes, self.limits)
            texts = _cut_after(chunks, block_bytes)
            while True:
                with errors_name_file(file.path, row):
                    if (text := next(texts, None)) is None:
                        return
                    if start == 0:
                        check_first_line(text, self.encoding)
                    lines = self.find_rows(text, is_first=start == 0)
                    lines.check_lengths(self.limits)
                # The last line may have been given a line break that the file lacks.
                size = min(len(text), stream.num_bytes - start) if notes else len(text)
                num_bytes = max(size, LEAST_ROW_BYTES * len(lines))
                yield Block(file, row, len(lines), start, start + size, num_bytes, row, notes)
                row += len(lines)
                start += size


@dataclass
class _Counted:
    """Counts the bytes read from a stream, since one that inflates cannot `tell`."""

    stream: BinaryIO
    num_bytes: int = 0

    def read(self, size: int) -> bytes:
        data = self.stream.read(size)
        self.num_bytes += len(data)
        return data

    def close(self) -> None:
        self.stream.close()


def _cut_after(chunks: Iterable[bytes], size: int) -> Iterator[bytes]:
    """Yields blocks of `size` bytes and on to a line's end. Saved positions rest on these cuts."""
    text = b""
    for chunk in chunks:
        text += chunk
        while line_break := _LINE_BREAK.search(text, size):
            yield text[: line_break.end()]
            text = text[line_break.end() :]
    if text:
        yield text
