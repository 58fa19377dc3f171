"""Turns a CSV file's bytes into UTF-8."""

import codecs
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

from tfxio_lite.errors import DataError, warn
from tfxio_lite.formats.csv.rows import end_last_line

BLOCK_BYTES = 2**21
RAW = "bytes"  # the value of encoding= that leaves bytes as they are
_BYTE_ORDER_MARKS = {  # UTF-32 comes first, as its little-endian mark starts with UTF-16's
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_SAME_AS_UTF8 = ("utf-8", "utf-8-sig", "ascii")
_SAMPLED_BYTES = 2**9
_WIDE_FIRST_LINE_BREAK = re.compile(rb"[\r\n]*[^\r\n]*(\0[\r\n]|[\r\n]\0)")
_REMEDY = f'pass encoding="..." to name its encoding, or encoding="{RAW}" to keep its bytes'


def read_text(stream: BinaryIO, encoding: str | None) -> tuple[int | None, Iterator[bytes]]:
    """Returns where a stream's text starts, and that text in pieces, without a byte-order mark.

    If `encoding` is given, or the text is UTF-16 or UTF-32, the pieces are UTF-8. If not, they are
    unchanged, and `WesternFallback` checks them once they are cut into rows. The start is None if
    the pieces are not the stream's own bytes.
    """
    start = stream.read(BLOCK_BYTES)
    encoding = encoding or _detect_wide_encoding(start)
    is_unchanged = encoding in (None, RAW) or codecs.lookup(str(encoding)).name in _SAME_AS_UTF8
    offset = len(codecs.BOM_UTF8) if start.startswith(codecs.BOM_UTF8) else 0
    return offset if is_unchanged else None, _read_pieces(start, stream, encoding)


def _read_pieces(start: bytes, stream: BinaryIO, encoding: str | None) -> Iterator[bytes]:
    is_short = len(start) < BLOCK_BYTES
    rest = iter(lambda: stream.read(BLOCK_BYTES), b"")
    pieces: Iterator[bytes] = itertools.chain(iter([start]), rest)
    if encoding is not None and encoding != RAW:
        pieces = map(str.encode, codecs.iterdecode(pieces, encoding))
    try:
        first = next(pieces, b"").removeprefix(codecs.BOM_UTF8)
        if is_short:  # a short file's last line is needed to guess its layout
            first = end_last_line(first + b"".join(pieces))
        yield first
        del start, first  # a shuffle has many files open, and each would hold on to these
        yield from pieces
    except UnicodeError as error:
        raise DataError(
            f"the text from here on is not all {encoding} ({error}); pass another encoding="
        ) from None


def _detect_wide_encoding(start: bytes) -> str | None:
    """Returns the codec of UTF-16 or UTF-32 text, and None for any other.

    Raises:
        DataError: If the text seems to be one of them, but does not show which.
    """
    for mark, name in _BYTE_ORDER_MARKS.items():
        if start.startswith(mark):
            return name
    # In UTF-16, the high byte of an ASCII character is zero.
    even, odd = start[0:_SAMPLED_BYTES:2], start[1:_SAMPLED_BYTES:2]
    for high, low, name in (odd, even, "utf-16-le"), (even, odd, "utf-16-be"):
        if high.count(0) > len(high) / 2 and low.count(0) < len(low) / 8:
            return name
    if _WIDE_FIRST_LINE_BREAK.match(start):  # it could pass for UTF-8
        raise DataError(f'the first line break has a zero byte, as in "utf-16-le"; {_REMEDY}')
    return None


@dataclass
class WesternFallback:
    """Reads one file as UTF-8 or, with a warning, as Windows-1252, but never as a mix of both."""

    path: str
    encoding: str | None = None  # decided by the file's first bytes beyond ASCII

    def to_utf8(self, rows: bytes) -> bytes:
        """Returns the file's next whole rows in UTF-8."""
        if rows.isascii():
            return rows
        bad = _find_undecodable(rows, "utf-8")
        if bad is not None and self.encoding is None and rows[:bad].isascii():
            self.encoding = "cp1252"
            message = f"{self.path} is not UTF-8, and is read as Windows-1252; {_REMEDY}"
            warn(message)
        self.encoding = self.encoding or "utf-8"
        if self.encoding == "cp1252":
            # Rows that are valid UTF-8 are not Windows-1252, so their first accent is the fault.
            bad = _find_undecodable(rows, "ascii" if bad is None else "cp1252")
        if bad is not None:
            raise DataError(
                f"the text is neither all UTF-8 nor all Windows-1252; {_REMEDY}",
                row=len(rows[: bad + 1].splitlines()) - 1,
            )
        return rows if self.encoding == "utf-8" else rows.decode("cp1252").encode()


def _find_undecodable(data: bytes, encoding: str) -> int | None:
    try:
        data.decode(encoding)
    except UnicodeDecodeError as error:
        return error.start
    return None
