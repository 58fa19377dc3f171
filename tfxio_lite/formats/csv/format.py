"""Reads CSV files in two steps: `cut` makes runs of whole rows, and `TextRows.parse` their columns.

Cutting goes through a file in order, and settles all that one row can tell about another: the
encoding, the layout and the decimal mark. Parsing needs only its own rows. A Block keeps what was
settled in its notes, so it can be read without the file's start.
"""

import itertools
import json
import math
import re
from collections import Counter
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pyarrow as pa

from tfxio_lite import errors
from tfxio_lite.encoding.columns import Path, strip_list_types
from tfxio_lite.errors import DataError, SchemaError, describe_unknown, errors_name_file, quote
from tfxio_lite.formats.csv.cells import TEXT, CsvOptions, Parser
from tfxio_lite.formats.csv.decimal_mark import settle_decimal_mark
from tfxio_lite.formats.csv.guessing import guess_layout, is_all_numbers, normalize_name
from tfxio_lite.formats.csv.inference import ColumnSurvey, survey_block
from tfxio_lite.formats.csv.rows import (
    cut_at_line_ends,
    cut_at_row_ends,
    end_last_line,
    skip_lines,
    split_cells,
)
from tfxio_lite.formats.csv.text import WesternFallback, read_text
from tfxio_lite.formats.interface import LEAST_ROW_BYTES, Block, Fragment
from tfxio_lite.formats.tables.format import ExtendedFormat
from tfxio_lite.formats.text_files import open_text, open_text_of
from tfxio_lite.formats.threads import SpareThreads
from tfxio_lite.limits import Limits
from tfxio_lite.storage.files import File

_UNNAMED = re.compile(r"unnamed_\d+")
_CELL_BYTES = 8  # the least that a parsed cell takes


def parsed_types(declared: pa.Schema) -> dict[str, pa.DataType]:
    """Returns what to parse each feature as. FLOAT is narrowed later, where overflow is caught."""
    wider = {pa.int64(): pa.int64(), pa.float32(): pa.float64()}
    return {column.name: wider.get(strip_list_types(column.type)[0], TEXT) for column in declared}


@dataclass(frozen=True)
class TextRows:
    """Whole rows in UTF-8, with all that is needed to parse them.

    Attributes:
        text: The rows.
        parser: The parser for their file.
        types: The columns to parse, and their types.
        raw_column: The name of a last column with each row's text, if one is wanted.
    """

    text: bytes
    parser: Parser
    types: Mapping[str, pa.DataType]
    raw_column: str | None

    def parse(self) -> pa.RecordBatch:
        """Returns the columns. It changes nothing, so blocks may be parsed in any order."""
        batch = self.parser.parse(self.text, self.types)
        if self.raw_column is None:
            return batch
        rows = pa.array(self.parser.split_rows(self.text), TEXT)
        return batch.append_column(self.raw_column, rows)


class _OpenText(NamedTuple):
    """A file whose header has been read.

    Attributes:
        parser: The parser for its rows.
        pieces: The text below the header, in whole lines.
        start: Where that text starts in the inflated file. None if it is not the file's own bytes.
        western: What checks the text's encoding, unless the options name one.
    """

    parser: Parser
    pieces: Iterator[bytes]
    start: int | None
    western: WesternFallback | None

    def to_utf8(self, rows: bytes) -> bytes:
        return self.western.to_utf8(rows) if self.western else rows

    def cut_rows(self, limits: Limits) -> Iterator[bytes]:
        """Yields the text as runs of whole rows in UTF-8."""
        return map(self.to_utf8, cut_at_row_ends(self.pieces, self.parser.delimiter, limits))


@dataclass(frozen=True)
class CsvFormat(ExtendedFormat):
    """Reads CSV. `split` gives whole files, as only the start tells which newlines are quoted.

    Attributes:
        options: How the text is written.
        types: Each column's type. A column without one is not read.
        declared: Whether a TFMD schema gave the types. Header names then match them loosely.
        raw_column: The name by which `read` can be asked for each row's text.
        limits: Size limits on the input.
    """

    options: CsvOptions = field(default_factory=CsvOptions)
    types: Mapping[str, pa.DataType] = field(default_factory=dict)
    declared: bool = False
    raw_column: str | None = None
    limits: Limits = field(default_factory=Limits)

    @property
    def index_key(self) -> object:
        has_numbers = any(type_ != TEXT for type_ in self.types.values())
        return "csv", self.options, self.declared and list(self.types), has_numbers, self.limits

    def describe_rows(self) -> object:
        options = self.options
        return options.skip_header_lines + (options.column_names is None), options.skip_blank_lines

    def with_inferred_types(self, files: Sequence[File], max_rows: int | None) -> "CsvFormat":
        """Returns this format with types that fit all the files' rows, or the first `max_rows`."""
        surveys: dict[str, ColumnSurvey] = {}
        rows_left = math.inf if max_rows is None else max_rows
        for file in files:
            if rows_left <= 0:
                break
            with errors_name_file(file.path), self._open(file, warn=True) as text:
                parser, blocks = text.parser, text.cut_rows(self.limits)
                columns = {name: surveys.setdefault(name, ColumnSurvey()) for name in parser.names}
                rows_left -= _survey_file(file, parser, blocks, columns, rows_left)
            gaps = filter(_UNNAMED.fullmatch, parser.names[1:])
            if file is files[0] and any(columns[name].kinds for name in gaps):
                _warn(file, "the header has gaps; if it has two rows, pass skip_header_lines=1")
        for name in self.options.multivalent_columns:
            if surveys and name not in surveys:
                raise SchemaError(describe_unknown("multivalent column", name, surveys))
        types = {
            name: survey.choose_type()
            for name, survey in surveys.items()
            # Delimiters at the ends of lines make columns with neither a name nor a value.
            if survey.kinds or not _UNNAMED.fullmatch(name)
        }
        return replace(self, types=types)

    def parser(self, file: File) -> Parser:
        """Returns the parser for a file, which has its column names and its delimiter."""
        with errors_name_file(file.path), self._open(file) as text:
            return text.parser

    def schema(self, file: File) -> pa.Schema:
        """Returns those of the file's columns that have a type, in the file's order."""
        multivalent = self.options.multivalent_columns
        return pa.schema(
            (name, pa.large_list(type_) if name in multivalent else type_)
            for name, type_ in self._find_types(self.parser(file)).items()
        )

    def _find_types(self, parser: Parser) -> dict[str, pa.DataType]:
        """A named column that no inferred file had is text."""
        return {
            name: self.types.get(name, TEXT)
            for name in parser.names
            if name in self.types or not (self.declared or _UNNAMED.fullmatch(name))
        }

    def read_with_threads(
        self, fragment: Fragment, columns: Sequence[Path], threads: SpareThreads
    ) -> Iterator[pa.RecordBatch]:
        """Yields these columns of the rows. This thread cuts, and the spare ones parse."""
        with closing(threads.map(TextRows.parse, self.cut(fragment, columns))) as batches:
            yield from filter(len, batches)

    def cut(self, fragment: Fragment, columns: Sequence[Path]) -> Generator[TextRows, None, None]:
        """Yields a fragment's rows in runs, each ready to be parsed into these columns."""
        wanted = {path[0] for path in columns}
        raw_column = self.raw_column if self.raw_column in wanted else None
        is_block = isinstance(fragment, Block)
        with self._open_block(fragment) if is_block else self._open(fragment.file) as text:
            parser = text.parser
            types = {name: t for name, t in self._find_types(parser).items() if name in wanted}
            has_numbers = any(type_ != TEXT for type_ in types.values())
            # A block is known to hold whole rows.
            for rows in map(text.to_utf8, text.pieces) if is_block else text.cut_rows(self.limits):
                if has_numbers and parser.decimal is None:
                    parser = settle_decimal_mark(parser, rows)
                yield TextRows(rows, parser, types, raw_column)

    def cut_blocks(self, file: File, block_bytes: int) -> Generator[Block, None, None]:
        has_numbers = any(type_ != TEXT for type_ in self.types.values())
        with errors_name_file(file.path), self._open(file) as text:
            parser, row, start = text.parser, 0, text.start or 0
            can_seek = text.start is not None
            lines = cut_at_line_ends(_cut_evenly(text.pieces, block_bytes), self.limits)
            runs = cut_at_row_ends(lines, parser.delimiter, self.limits)
            while True:
                with errors_name_file(file.path, row):
                    if (stored := next(runs, None)) is None:
                        return
                    rows = text.to_utf8(stored)
                    count = len(parser.parse(rows, {}))
                if can_seek and has_numbers and parser.decimal is None:
                    try:
                        parser = settle_decimal_mark(parser, rows)
                    except DataError:  # a read from the start raises this, if it has numbers
                        can_seek = False
                found = parser.names, parser.delimiter, parser.decimal
                notes = json.dumps([*found, text.western and text.western.encoding])
                row_bytes = max(_CELL_BYTES * len(parser.names), LEAST_ROW_BYTES)
                num_bytes, stop = max(len(rows), count * row_bytes), start + len(stored)
                yield Block(
                    file, row, count, start, stop, num_bytes, row, notes if can_seek else None
                )
                row, start = row + count, stop

    @contextmanager
    def _open_block(self, block: Fragment) -> Iterator[_OpenText]:
        assert isinstance(block, Block) and block.notes
        names, delimiter, decimal, encoding = json.loads(block.notes)
        western = None if self.options.encoding else WesternFallback(block.file.path, encoding)
        with open_text_of(block) as stream:
            pieces = iter([end_last_line(stream.read())])
        yield _OpenText(Parser(self.options, tuple(names), delimiter, decimal), pieces, 0, western)

    @contextmanager
    def _open(self, file: File, warn: bool = False) -> Iterator[_OpenText]:
        """Reads a file up to its first row.

        With `warn`, it warns of a header or a title that may have been misjudged. A title that
        looks like a row of values always gives a warning.
        """
        options = self.options
        features = list(self.types) if self.declared else []
        western = WesternFallback(file.path) if options.encoding is None else None
        with open_text(file) as stream:
            start, pieces = read_text(stream, options.encoding)
            lines = cut_at_line_ends(pieces, self.limits)
            skipped, first_lines = skip_lines(lines, options.skip_header_lines)
            layout, first_rows = guess_layout(first_lines, options, features, self.limits)
            if start is not None:
                start += skipped + len(first_lines) - len(first_rows)
            lines = itertools.chain(iter([first_rows]), lines)  # a spent iterator drops its list
            del (
                first_lines,
                first_rows,
            )  # or they would stay in memory for as long as the file is open
            names = options.column_names
            if names is None:
                stored = western.to_utf8(layout.header) if western else layout.header
                header = split_cells(stored, layout.delimiter)
                if warn and is_all_numbers(header):
                    _warn(file, "its header is all numbers; if that is a row, pass column_names=")
                names = _name_columns(header, features)
            elif warn and tuple(split_cells(layout.header, layout.delimiter)) == names:
                _warn(file, "its header is read as a row; pass skip_header_lines=1")
            if not names and any(piece.strip() for piece in lines):
                raise DataError("no header was found; pass skip_header_lines= or column_names=")
            if layout.titles and (warn or layout.may_be_data):
                title = quote(layout.titles[0][:60])
                _warn(file, f"{title} is skipped as a title; pass skip_header_lines= to say so")
            if self.raw_column is not None and self.raw_column in names:
                raise SchemaError(
                    f"raw_record_column_name {quote(self.raw_column)} is also a column's name"
                )
            yield _OpenText(Parser(options, names, layout.delimiter), lines, start, western)


def _cut_evenly(pieces: Iterator[bytes], size: int) -> Iterator[bytes]:
    """Yields the same bytes in pieces of one size, but for the last."""
    rest = b""
    for piece in pieces:
        rest += piece
        whole = len(rest) - len(rest) % size
        yield from (rest[start : start + size] for start in range(0, whole, size))
        rest = rest[whole:]
    yield rest


def _survey_file(
    file: File,
    parser: Parser,
    blocks: Iterator[bytes],
    columns: dict[str, ColumnSurvey],
    max_rows: float,
) -> int:
    """Adds blocks to their columns' surveys until `max_rows` is reached. Returns the rows seen."""
    num_rows = 0
    undecided: dict[str, ColumnSurvey] = {}  # before the latest block
    while num_rows < max_rows:
        with errors_name_file(file.path, num_rows):
            if (block := next(blocks, None)) is None:
                _warn_of_footer(file, undecided)
                break
            undecided = {name: seen for name, seen in columns.items() if "text" not in seen.kinds}
            if undecided:
                parser = settle_decimal_mark(parser, block)
            num_rows += survey_block(parser, block, undecided)
        for name, survey in undecided.items():
            if survey.near_miss:
                _warn(
                    file,
                    f"column {quote(name)} is read as text because of {quote(survey.near_miss)}; "
                    "for numbers, pass null_values=, decimal= or thousands=; for text, a schema",
                )
    return num_rows


def _warn_of_footer(file: File, surveys: dict[str, ColumnSurvey]) -> None:
    for name, survey in surveys.items():
        if survey.footer and not survey.near_miss:
            _warn(
                file,
                f"column {quote(name)} is read as text because of {quote(survey.footer)} at the "
                "file's end; if that row is a total, remove it; for text, pass a schema",
            )


def _name_columns(header: list[str], features: list[str]) -> tuple[str, ...]:
    """Returns the header's names, spelled as the schema spells them."""
    exact, present = set(features), set(header)
    spellings = {normalize_name(name): name for name in features if name not in present}
    names = [
        name if name in exact else spellings.get(normalize_name(name), name) for name in header
    ]
    if header and features and exact.isdisjoint(names):
        raise DataError(
            f"the header, {quote(', '.join(header)[:80])}, names none of the schema's features; "
            "pass column_names= if the file has no header, or skip_header_lines= or delimiter="
        )
    counts = Counter(name for name in names if name.strip())
    for name, count in counts.items():
        if count > 1 and (name in exact or not features):
            raise DataError(
                f"the header has {count} columns named {quote(name)}; to rename them, pass "
                "column_names= and skip_header_lines=1",
                feature=name,
            )
    return tuple(name if counts[name] == 1 else f"unnamed_{at}" for at, name in enumerate(names))


def _warn(file: File, message: str) -> None:
    errors.warn(f"{file.path}: {message}")
