"""Settles a file's delimiter and header from its first rows, or says which option would."""

import codecs
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from tfxio_lite.errors import DataError, quote
from tfxio_lite.formats.csv.cells import Parser
from tfxio_lite.formats.csv.dialect import NO_DELIMITER, SPACES, Dialect
from tfxio_lite.formats.csv.numbers import MISSING
from tfxio_lite.formats.csv.options import CsvOptions
from tfxio_lite.formats.text_files import DELIMITERS, check_first_line, check_utf8
from tfxio_lite.limits import Limits, describe_limit

UNNAMED = re.compile(r"unnamed_\d+")

_SAMPLED_ROWS = 60
_NAME_BYTES = 2**8
_EXCEL_DELIMITER = re.compile(rb'"?sep=([ -~\t])"?(\r\n?|\n)')
_NUMBER = re.compile(r"[-+\u2212]?[.,]?\d[\d.,'\xa0]*(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
_PLAIN_NAME = re.compile(r"[a-z_][a-z0-9_]*")
_TOTAL = re.compile(
    r"(grand |sub-?)?(totals?|totale|totaal|sum|summe|somme|suma|gesamt|average|итого|[合总][计計])\b"
    r"( ?:| \(.*\))?",
    re.IGNORECASE,
)
_FOOTER_LINES = 3
_FOOTER_BYTES = 2**16


@dataclass(frozen=True)
class _Table:
    """A file's first rows, as one dialect reads them.

    Attributes:
        lines: The text of each row, blank ones too.
        rows: The cells of each row that is not blank, by its number in `lines`.
        is_broken: Whether a quote kept it from reading on.
    """

    dialect: Dialect
    lines: list[bytes]
    rows: dict[int, list[str]]
    is_broken: bool

    @staticmethod
    def of(text: bytes, dialect: Dialect, *, is_whole: bool) -> "_Table":
        lines = dialect.split_rows(text, _SAMPLED_ROWS)
        table = ([cell.strip() for cell in dialect.split_cells(line)] for line in lines)
        has_stopped = len(lines) < _SAMPLED_ROWS and sum(map(len, lines)) < len(text)
        is_broken = has_stopped and (is_whole or dialect.find_row_ends(text)[1] is not None)
        return _Table(
            dialect, lines, {at: row for at, row in enumerate(table) if any(row)}, is_broken
        )

    @cached_property
    def width(self) -> int:
        """The number of cells that most rows have."""
        widths = Counter(map(len, self.rows.values()))
        return max(widths, key=lambda width: (widths[width], width), default=0)

    @property
    def evenness(self) -> tuple[bool, float, int]:
        """Is greater the more rows have that width, and the nearer the top the others are."""
        odd = [at for at, row in self.rows.items() if len(row) != self.width]
        return not self.is_broken, -len(odd) / (len(self.rows) or 1), -max(odd, default=-1)

    @property
    def is_even(self) -> bool:
        return self.evenness[:2] == (True, 0)

    def show(self, at: int) -> str:
        return quote(self.lines[at].decode(errors="replace").strip()[:80])

    def has_columns(self) -> bool:
        """Tells whether the delimiter parts cells. Under one name, it may be part of the text."""
        first = min(self.rows, default=0)
        if self.width < 2 or len(self.rows[first]) > 1 or first + 1 not in self.rows:
            return self.width > 1
        is_fractions = all(
            _NUMBER.fullmatch(line.decode(errors="replace").strip() or "0")
            for line in self.lines[first + 1 :]
        )
        is_prose = self.dialect.skips_spaces and not self.is_header(first + 1)
        return not (is_fractions or is_prose)

    def has_plain_names(self, at: int) -> bool:
        """Tells whether a row is all names as programs write them, and the rows below are not."""
        own, *below = (
            all(map(_PLAIN_NAME.fullmatch, row))
            for number, row in self.rows.items()
            if number >= at
        )
        return own and bool(below) and not any(below)

    def list_columns(self, at: int) -> list[list[str]]:
        """Returns the values below a row, by column. Copies of that row are none."""
        below = [row for number, row in self.rows.items() if number > at and row != self.rows[at]]
        below = [row for row in below if len(row) == len(self.rows[at])]
        return [
            [row[i] for row in below if row[i].lower() not in MISSING]
            for i in range(len(self.rows[at]))
        ]

    def is_header(self, at: int) -> bool | None:
        """Tells whether a row differs from those below it, is like them, or shows neither."""
        row, columns = self.rows[at], self.list_columns(at)
        filled = [
            (cell, values)
            for cell, values in zip(row, columns, strict=True)
            if cell.lower() not in MISSING
        ]
        numeric = [(cell, values) for cell, values in filled if _are_numbers(values)]
        if any(not _NUMBER.fullmatch(cell) for cell, _ in numeric) or _are_numbered(numeric):
            return True
        if numeric or any(_is_like(cell, values) for cell, values in filled):
            return False
        return None

    def may_be_title(self, at: int) -> bool:
        row = self.rows[at]
        return (
            len(row) < self.width or row[0].startswith("#") or (self.width > 1 and not any(row[1:]))
        )


def _are_numbers(values: Sequence[str]) -> bool:
    """A few may be other text, such as a second header or a total."""
    return 2 * sum(bool(_NUMBER.fullmatch(value)) for value in values) > len(values)


def _are_numbered(columns: Sequence[tuple[str, list[str]]]) -> bool:
    """Tells whether names that are numbers are years, or pandas' 0, 1, 2 above fractions."""
    names, values = [name for name, _ in columns], [value for _, own in columns for value in own]
    is_year = re.compile(r"(19|20)\d\d").fullmatch
    if len(names) > 1 and all(map(is_year, names)) and names == sorted(set(names)):
        return not any(map(is_year, values))
    is_counting = len(names) > 2 and names == list(map(str, range(len(names))))
    return is_counting and not any(value.lstrip("-").isdigit() for value in values)


def _is_like(cell: str, values: Sequence[str]) -> bool:
    """Tells whether text recurs below it, or is a file, a date or an address as most there are."""
    shape = re.sub(r"\w+", "w", cell)
    if not values:
        return bool(_NUMBER.fullmatch(cell))
    alike = sum(re.sub(r"\w+", "w", value) == shape for value in values)
    return cell in values or (
        bool(re.search(r"w[./@:]+w|w-w-w", shape)) and 2 * alike > len(values)
    )


def _normalize(name: str) -> str:
    """Returns a name without the differences that a header may have from a schema."""
    return re.sub(r"[\s_]+", "_", name.strip()).casefold()


def find_layout(
    start: bytes, options: CsvOptions, features: Sequence[str], limits: Limits, *, is_whole: bool
) -> tuple[Parser, int]:
    """Returns a file's parser, and how many bytes come before its first row.

    Args:
        start: The file's first lines, below any that the options skip.
        features: The schema's names, if there is one.
        is_whole: Whether those lines are all.
    """
    check_first_line(start, options.encoding)
    text = start.removeprefix(codecs.BOM_UTF8)
    if stated := _EXCEL_DELIMITER.match(text):
        options, text = (
            replace(options, delimiter=options.delimiter or stated[1].decode()),
            text[stated.end() :],
        )
    if options.column_names is None:
        text = text.lstrip(b"\r\n")
        _check_size(text, options, limits)
    table = _choose_table(text, options, is_whole)
    size, names = len(start) - len(text), options.column_names or ()
    if not table.rows:
        return Parser(options, names, table.dialect), size
    if names:
        at = _find_stated_header(table, names, options)
    else:
        at = _find_header(table, set(map(_normalize, features)), options)
        check_utf8(table.lines[at], options.encoding)
        names = _name_columns(table.rows[at], features)
    if not features:
        _refuse_second_header(table, at)
    # In a single column of text, a line that equals the header may be a value.
    may_repeat = len(table.rows.get(at, ())) == len(names) and (names[1:] or table.is_header(at))
    parser = Parser(options, names, table.dialect, table.lines[at] if may_repeat else b"")
    return parser, size + sum(map(len, table.lines[: at + 1]))


def _check_size(text: bytes, options: CsvOptions, limits: Limits) -> None:
    """Refuses a header that is too wide or too long, before it is cut into cells."""
    most_bytes, limit = _NAME_BYTES * limits.max_features, describe_limit(limits, "max_features")
    line = re.split(rb"[\r\n]", text[: most_bytes + 1], maxsplit=1)[0]
    marks = [options.delimiter] if options.delimiter else DELIMITERS
    if max(line.count(mark.encode()) for mark in marks) >= limits.max_features:
        raise DataError(f"the first line has more columns than {limit}")
    if len(line) > most_bytes:
        raise DataError(
            f"the first line has no end in {_NAME_BYTES} bytes for each column of {limit}"
        )


def _choose_table(text: bytes, options: CsvOptions, is_whole: bool) -> _Table:
    """Returns the rows as the delimiter that splits them most evenly does."""

    def read(delimiter: str) -> _Table:
        dialects = Dialect(delimiter).list_quotings(options.quoting)[: None if b'"' in text else 1]
        tables = [_Table.of(text, dialect, is_whole=is_whole) for dialect in dialects]
        return max(tables, key=lambda table: table.evenness)

    width = len(options.column_names or ())
    if options.delimiter == " ":  # runs of spaces show as uneven rows, or as empty columns
        table = read(" ")
        is_filled = table.width == width or all(map(any, zip(*table.rows.values(), strict=False)))
        return table if table.is_even and is_filled else read(SPACES)
    if options.delimiter or width == 1:
        return read(options.delimiter or NO_DELIMITER)
    marks = [mark for mark in (*DELIMITERS, "::") if mark != options.secondary_delimiter]
    tables = [read(_pad(mark, text)) for mark in marks if mark.encode() in text]
    split = [each for each in tables if (each.width == width if width else each.has_columns())]
    if not split:
        spaced = read(SPACES)
        has_numbers = spaced.width > 1 and any(
            map(_are_numbers, spaced.list_columns(min(spaced.rows)))
        )
        if spaced.is_even and (spaced.width == width if width else has_numbers):
            return spaced
        uneven = (each for each in tables if width or len(next(iter(each.rows.values()), ())) != 1)
        return next(uneven, None) or read("," if width else NO_DELIMITER)
    best, *others = sorted(split, key=lambda table: table.evenness, reverse=True)
    if others and others[0].evenness == best.evenness:
        raise DataError(
            f"both {quote(best.dialect.delimiter)} and {quote(others[0].dialect.delimiter)} split "
            "the first rows evenly; pass delimiter= to say which separates the cells"
        )
    return best


def _pad(mark: str, text: bytes) -> str:
    """Returns a delimiter with a space after it, if it has one all through the text."""
    if mark not in ",;|" or f"{mark} ".encode() not in text:
        return mark
    unquoted = re.sub(rb'"[^"]*"', b"x", text)
    is_bare = re.search(rb"[%b][^%b\s]" % (mark.encode(), mark.encode()), unquoted)
    return mark if is_bare or f"{mark} ".encode() not in unquoted else f"{mark} "


def _find_header(table: _Table, features: Collection[str], options: CsvOptions) -> int:
    """Returns the header's line. Titles and comments may lie above it."""

    def is_header(at: int) -> bool | None:
        count = sum(_normalize(cell) in features for cell in table.rows[at])
        if count >= min(len(features), 2) > 0:
            return True
        verdict = table.is_header(at)
        return True if verdict is None and (count or table.has_plain_names(at)) else verdict

    at = first = min(table.rows)
    below = (at for at in table.rows if not table.may_be_title(at))
    if table.width == 1 and features and not is_header(first):
        below = (
            at
            for at, row in table.rows.items()
            if _normalize(row[0]) in features and table.is_header(at)
        )
    body = first if options.skip_header_lines else next(below, first)
    if body != first:
        at = body if is_header(body) else _choose_among_titles(table, body, is_header(body))
    if is_header(at) is False:
        raise DataError(
            f"the first row, {table.show(at)}, looks like the rows below it; if the file has no "
            "header, pass column_names=, and if that is its header, pass those names there"
        )
    return at


def _choose_among_titles(table: _Table, body: int, verdict: bool | None) -> int:
    """Returns the header's line, where the first full row, `body`, is not surely the header."""
    above = [at for at in table.rows if at < body]
    title = table.rows[above[0]][0]
    wide = [at for at in above if len(table.rows[at]) == table.width]
    if wide and (verdict is False or re.fullmatch(r"#\S*|[a-z_][a-z0-9_]*", title)):
        return wide[-1 if title.startswith("#") else 0]
    is_comment = title.startswith("#")
    is_title = not is_comment and (" " in title or (not wide and table.width > 2))
    if verdict is False or body - 1 not in above or is_title or (is_comment and not wide):
        return body
    raise DataError(
        f"{table.show(above[0])} may be a title or the header; pass skip_header_lines= if it is "
        "a title, or else a delimiter= that its rows have"
    )


def _find_stated_header(table: _Table, names: Sequence[str], options: CsvOptions) -> int:
    """Returns the last line that is no row: a header with the stated names, a comment, or -1."""
    last = -1
    for at, row in table.rows.items():
        is_sure = len(names) > 1 or table.is_header(at)
        is_alike = list(map(_normalize, row)) == list(map(_normalize, names))
        if is_alike and (table.is_header(at) or (is_sure and row == list(names))):
            return at
        if row == list(names) and not options.skip_header_lines:
            raise DataError(
                f"the first row, {table.show(at)}, equals column_names; if it is the header, leave "
                "column_names= out, and if it is a value, give the column another name"
            )
        if row[0].startswith("#") and len(row) != len(names):
            last = at
        elif not table.may_be_title(at):
            break
    return last


def _refuse_second_header(table: _Table, header: int) -> None:
    """Raises a DataError for a first row of text above numbers, which would make them text too."""
    at = next(
        (at for at, row in table.rows.items() if at > header and row != table.rows.get(header)),
        None,
    )
    if at is None or any(map(_NUMBER.fullmatch, table.rows[at])):
        return
    for cell, values in zip(table.rows[at], table.list_columns(at), strict=True):
        is_word = cell.lower() not in MISSING and any(map(str.isalpha, cell))
        if is_word and values and all(map(_NUMBER.fullmatch, values)):
            raise DataError(
                f"the first row, {table.show(at)}, has text above numbers; if it is a header, pass "
                "column_names= and skip_header_lines=, and if it is a row, pass a schema"
            )


def _name_columns(header: list[str], features: Sequence[str]) -> tuple[str, ...]:
    """Returns the header's names, spelled as the schema spells them."""
    header = [header[0].removeprefix("# "), *header[1:]]  # as NumPy writes it
    exact, present = set(features), set(header)
    spellings = {_normalize(name): name for name in features if name not in present}
    names = [name if name in exact else spellings.get(_normalize(name), name) for name in header]
    if features and exact.isdisjoint(names):
        raise DataError(
            f"the header, {quote(', '.join(header)[:80])}, names none of the schema's features; "
            "pass column_names= if the file has no header, or else check the schema and delimiter="
        )
    counts = Counter(filter(None, names))
    for name, count in counts.items():
        if count > 1 and (name in exact or not features):
            raise DataError(
                f"the header has {count} columns named {quote(name)}; pass column_names=, and "
                "unless that line is a row, skip_header_lines= too",
                feature=name,
            )
    return tuple(name if counts[name] == 1 else f"unnamed_{at}" for at, name in enumerate(names))


def refuse_footer(parser: Parser, end: bytes) -> None:
    """Raises a DataError if one of the last lines of a file is a total or a note, and no row."""
    lines = end[-_FOOTER_BYTES:].splitlines(keepends=True)[len(end) > _FOOTER_BYTES :][
        -_FOOTER_LINES - 1 :
    ]
    rows = list(map(parser.dialect.split_cells, lines))
    for at, row in enumerate(rows[1:], 1):
        filled = [
            (cell.strip(), above) for cell, above in zip(row, rows[0], strict=False) if cell.strip()
        ]
        if (
            len(row) != len(parser.names)
            or not filled
            or lines[at].startswith(parser.header or b"\n")
        ):
            continue
        (label, above), numbers = (
            filled[0],
            [cell for cell, _ in filled[1:] if _NUMBER.fullmatch(cell)],
        )
        is_word = label.lower() not in MISSING and not _NUMBER.fullmatch(label)
        is_misplaced = is_word and bool(_NUMBER.fullmatch(above.strip()))
        is_total = _TOTAL.match(label) if is_misplaced else numbers and _TOTAL.fullmatch(label)
        is_note = (
            len(filled) == 1 < len(row)
            and row[0]
            and (is_misplaced or re.match("(?i)(source|note)s?:", label))
        )
        if (is_total or is_note) and end.count(label.encode()) == 1:
            raise DataError(
                f"{quote(label[:60])} near the end seems to start a total or a note; pass "
                f"skip_footer_lines={len(lines) - at} to leave it out, or skip_footer_lines=0 if it is a row",
                row=len(parser.split_rows(end.removesuffix(b"".join(lines[at:])))),
            )
