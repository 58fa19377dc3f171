"""Tells the .txt files of a corpus from those of a delimited table."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from itertools import dropwhile, islice

from tfxio_lite.errors import DataError, errors_name_file
from tfxio_lite.formats.interface import Fragment
from tfxio_lite.formats.tables.text import TextFormat
from tfxio_lite.formats.text_files import DELIMITERS
from tfxio_lite.storage.files import File

_SAMPLED_BYTES = 2**16
_SAMPLED_LINES = 1000
_TITLE_LINES = 8  # the most above a header, apart from comments
_EVEN_FRACTION = 0.8  # of a table's rows have one width; the CSV reader reports the others
_NAME_WORDS = 3  # the most in a column's name, if it is to differ from a phrase
_NUMBER = re.compile(r"[-+]?\.?\d+([.,:/-]\d+)*([eE][-+]?\d+)?")
_PLAIN_NAME = re.compile(r"[a-z_][a-z0-9_]*")


def is_corpus(files: Iterable[File], format: TextFormat) -> bool:
    """Tells whether the files hold lines of text rather than a table.

    Raises:
        DataError: If they may hold either, or some hold each.
    """
    paths: dict[bool | None, str] = {}
    for file in files:
        if len(lines := _read_first_lines(file, format)) > 1:
            paths.setdefault(_is_table(lines), file.path)
    if paths.keys() == {None} or paths.keys() >= {True, False}:
        other = f", as {paths[False]} is no table" if False in paths else ""
        raise DataError(
            f'this may be a table or lines of text{other}; pass format="text" for a row for each '
            'line, or format="csv" for a table',
            file=paths.get(True) or paths[None],
        )
    return True not in paths


def have_equal_delimiters(lines: Sequence[str]) -> bool:
    """Tells whether there are several lines, and each has a delimiter equally often."""
    counts = [{line.count(delimiter) for line in lines} for delimiter in DELIMITERS]
    return len(lines) > 1 and any(len(each) == 1 and each != {0} for each in counts)


def _read_first_lines(file: File, format: TextFormat) -> list[str]:
    """Returns those that are not blank. Bad UTF-8 is left for the reader to report."""
    chunks = format.cut_rows(Fragment(file), _SAMPLED_BYTES, _SAMPLED_LINES)
    with errors_name_file(file.path), closing(chunks):
        text = b"".join(lines.text for lines in islice(chunks, 2))
    return [line for line in text.decode(errors="replace").split("\n") if line.strip()]


def _is_table(lines: list[str]) -> bool | None:
    """Returns None if the lines may as well be short phrases."""
    body = list(dropwhile(lambda line: line.startswith("#"), lines))
    verdicts = {_is_delimited(body, delimiter) for delimiter in (*DELIMITERS, "::")}
    if True in verdicts or _is_spaced(body):
        return True
    return None if None in verdicts else False


def _is_delimited(lines: list[str], delimiter: str) -> bool | None:
    titles = next((at for at, line in enumerate(lines[:_TITLE_LINES]) if delimiter in line), 0)
    rows = _keep_even([line.split(delimiter) for line in lines[titles:]])
    if len(delimiter) == 1:
        with suppress(csv.Error):
            rows = rows or _keep_even(list(csv.reader(lines[titles:], delimiter=delimiter)))
    columns = list(zip(*rows, strict=True))
    if sum(any(map(str.strip, column)) for column in columns) < 2:  # such as indented lines
        return False
    # Prose has a space after its punctuation, as only some tables do.
    later_cells = [cell for row in rows for cell in row[1:]]
    is_padded = 2 * sum(cell.startswith(" ") for cell in later_cells) > len(later_cells)
    if delimiter not in ",;" or not is_padded or any(map(_holds_numbers, columns)):
        return True
    are_names = [all(_PLAIN_NAME.fullmatch(cell.strip()) for cell in row) for row in rows]
    if are_names[0] and not any(are_names[1:]):
        return True
    is_sentence = rows[0][-1].endswith(tuple(".!?"))
    has_phrase = any(len(cell.split()) > _NAME_WORDS for cell in rows[0])
    return False if is_sentence or has_phrase or len(rows) < len(lines) else None


def _is_spaced(lines: list[str]) -> bool:
    """Only numbers show that spaces part cells. Words that every line has show a sentence."""
    rows = _keep_even([re.findall(r'"[^"]*"|\S+', line) for line in lines])
    columns = list(zip(*rows, strict=True))
    has_fixed_word = any(len(set(column)) == 1 and column[0].isalpha() for column in columns)
    return any(map(_holds_numbers, columns)) and not has_fixed_word


def _keep_even(rows: list[list[str]]) -> list[list[str]]:
    """Returns the rows of the usual width, or none unless nearly all have one of several cells."""
    width, count = max(Counter(map(len, rows)).items(), key=lambda pair: pair[1], default=(0, 0))
    is_even = width > 1 and count >= max(_EVEN_FRACTION * len(rows), 2)
    return [row for row in rows if is_even and len(row) == width]


def _holds_numbers(column: Sequence[str]) -> bool:
    """Tells whether most cells below the first are numbers, dates or times."""
    return 2 * sum(bool(_NUMBER.fullmatch(cell.strip())) for cell in column[1:]) > len(column) - 1
