"""Finds where CSV rows end, and cuts text into blocks: runs of whole rows, as bytes."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator

import numpy as np

from tfxio_lite.encoding.columns import Int64s
from tfxio_lite.errors import DataError
from tfxio_lite.formats.text_files import DOS_END_OF_FILE
from tfxio_lite.limits import Limits, describe_limit

_QUOTE, _CR, _LF = b'"\r\n'


def cut_at_line_ends(pieces: Iterable[bytes], limits: Limits) -> Iterator[bytes]:
    """Yields the same text in pieces that end with a line break, which the last line is given."""
    rest = bytearray()
    for piece in pieces:
        # A carriage return at the very end may be half of a line break.
        end = max(piece.rfind(b"\n"), piece.rfind(b"\r", 0, -1)) + 1
        if end:
            lines = b"".join([rest, memoryview(piece)[:end]])
            rest = bytearray(piece[end:])
            del piece  # or each open file would hold its text twice
            yield lines
        else:
            rest += piece
        _check_row_size(len(rest), limits)
    if last := end_last_line(bytes(rest)):
        yield last


def end_last_line(text: bytes) -> bytes:
    """Returns the end of a file with a final line break, and without DOS's end-of-file byte."""
    text = text.removesuffix(DOS_END_OF_FILE)
    return text + b"\n" if text and not text.endswith(b"\n") else text


def skip_lines(pieces: Iterator[bytes], count: int) -> tuple[int, bytes]:
    """Passes over `count` lines in pieces of whole lines. Quotes mean nothing in them.

    Returns:
        How many bytes those had, and the next text, up to the end of its piece.
    """
    skipped = 0
    for piece in pieces:
        lines = piece.splitlines(keepends=True)[:count] if count else []
        size = sum(map(len, lines))
        count -= len(lines)
        skipped += size
        if size < len(piece):
            return skipped, piece[size:]
    return skipped, b""


def cut_at_row_ends(pieces: Iterable[bytes], delimiter: str, limits: Limits) -> Iterator[bytes]:
    """Turns pieces of whole lines into blocks. They differ where a line break is quoted."""
    held: list[bytes] = []
    size = 0
    searched = 0  # how much of a long row was searched for its end in vain
    may_end = True  # an open quote can only be closed by another
    for piece in pieces:
        held.append(piece)
        size += len(piece)
        may_end = may_end or b'"' in piece
        if not may_end:
            _check_row_size(size, limits)
        elif size >= min(2 * searched, limits.max_record_bytes):  # more often would be quadratic
            rest = b"".join(held)
            if end := measure_whole_rows(rest, delimiter):
                yield rest[:end]
            held = [rest[end:]] if end < size else []
            size -= end
            searched = 0 if end else size
            may_end = end > 0
            _check_row_size(searched, limits)
    rest = b"".join(held if may_end else held[:1])
    while end := measure_whole_rows(rest, delimiter):
        yield rest[:end]
        rest = rest[end:]
    if rest:
        raise DataError(f"a quote is never closed, in {rest[:60]!r}; is the file cut short?")


def measure_whole_rows(lines: bytes, delimiter: str) -> int:
    """Returns the size of the whole rows in some whole lines, up to any row with a stray quote.

    Raises:
        DataError: If the first row has one. Read leniently, it could swallow the rows below.
    """
    if b'"' not in lines:
        return len(lines)
    quotes = _find_quotes(lines, delimiter)
    ends = _find_row_ends(lines, quotes)
    closing = quotes[1::2]
    following = np.frombuffer(lines, np.uint8)[closing + 1]
    for at in closing[~np.isin(following, [ord(delimiter), _QUOTE, _CR, _LF])].tolist():
        after_spaces = lines[at + 1 : at + 65].lstrip(b" ")[:1]
        if after_spaces not in delimiter.encode() + b"\r\n":
            ends = ends[ends <= at]
            if not len(ends):
                raise DataError(
                    f"a quoted cell goes on after its closing quote, in "
                    f'{lines[max(at - 30, 0) : at + 30]!r}; a quote inside a cell is written ""',
                    row=0,
                )
            break
    return int(ends.max(initial=0))


def split_rows(data: bytes, delimiter: str, max_rows: int | None = None) -> list[bytes]:
    """Returns the whole rows in `data`, each with its line break."""
    ends = _find_row_ends(data, _find_quotes(data, delimiter))[:max_rows].tolist()
    return [data[start:stop] for start, stop in itertools.pairwise([0, *ends])]


def split_cells(row: bytes, delimiter: str) -> list[str]:
    """Returns one row's cells. This is for headers and messages; Arrow parses the data."""
    text = row.decode(errors="replace").rstrip("\r\n")
    try:
        return next(csv.reader([text], delimiter=delimiter), [])
    except csv.Error:  # a cell is above the csv module's size limit, but can still be counted
        return re.sub(r'"[^"]*"', "x", text).split(delimiter)


def _find_quotes(data: bytes, delimiter: str) -> Int64s:
    """Returns where quoting starts and stops, in turn. It can start only where a cell does."""
    shifted = np.frombuffer(b"\n" + data, np.uint8)  # shifted[i] is the byte before data[i]
    quotes = np.flatnonzero(shifted == _QUOTE) - 1
    if np.isin(shifted[quotes[::2]], [ord(delimiter), _QUOTE, _CR, _LF]).all():
        return quotes
    # Some quote is plain text, as in `5" nail`, so the quoted cells are found one by one.
    quoted_cell = rb'(?<![^%b\r\n])"[^"]*(?:""[^"]*)*("?)' % re.escape(delimiter.encode())
    found = []
    for match in re.finditer(quoted_cell, data):
        found += [match.start(), match.end() - 1] if match[1] else [match.start()]
    return np.array(found, np.int64)


def _find_row_ends(data: bytes, quotes: Int64s) -> Int64s:
    """Returns the position after each line break that is not quoted."""
    text = np.frombuffer(data, np.uint8)
    is_break = text == _LF
    if b"\r" in data:
        is_break |= (text == _CR) & ~np.append(is_break[1:], False)
    breaks = np.flatnonzero(is_break)
    unquoted: Int64s = breaks[np.searchsorted(quotes, breaks) % 2 == 0]
    return unquoted + 1


def _check_row_size(size: int, limits: Limits) -> None:
    if size > limits.max_record_bytes:
        limit = describe_limit(limits, "max_record_bytes")
        raise DataError(f"a quote is never closed, or a row is longer than {limit}")
