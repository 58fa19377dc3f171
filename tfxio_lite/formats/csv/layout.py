"""Settles a file's delimiter, header and footer, or raises an error that names the option."""

import codecs
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from operator import attrgetter

from tfxio_lite.errors import DataError, quote
from tfxio_lite.formats.csv.cells import Parser
from tfxio_lite.formats.csv.dialect import NO_DELIMITER, SPACES, CsvOptions, Dialect
from tfxio_lite.formats.csv.numbers import MISSING
from tfxio_lite.formats.text_files import DELIMITERS, check_first_line, check_utf8
from tfxio_lite.limits import Limits, describe_limit

SAMPLE_BYTES = 2**16
UNNAMED = re.compile(r"unnamed_\d+")

_SAMPLED_ROWS = 32
_NAME_BYTES = 2**8
_EXCEL_DELIMITER = re.compile(rb'"?sep=([ -~\t])"?(\r\n?|\n)')
_COMMENTS = re.compile(rb"(#([ #][^\r\n]*)?[\r\n]+(?=#[ #\r\n]))*")  # all but the last of them
_COMMENT = re.compile(r"#[ #]")
_PLAIN_NAME = re.compile(r"[a-z_][a-z0-9_]*")  # as programs write them
_TOTAL = re.compile(
    r"(?i)(grand |sub-?)?(tota+l[es]?|sum(a|me)?|somme|gesamt|average|итого|[合总][计計])\b( ?:)?"
)
_NOTE = re.compile(r"(?i)(source|note)s?:")
_is_number = re.compile(r"(?i)[-+(\u2212]?([.,]?\d[\d.,'\xa0]*(e[-+]?\d+|[-)])?|nan|inf)").fullmatch
_is_year = re.compile(r"(19|20)\d\d").fullmatch


class _Sample:
    """A file's first rows, as one dialect reads them.

    Attributes:
        lines: The text of each row, blank ones too.
        rows: The cells of each row that is not blank, by its number in `lines`.
        width: The number of cells that most rows have.
        evenness: Is greater the more rows have that width, and the nearer the top the others are.
    """

    def __init__(self, text: bytes, dialect: Dialect) -> None:
        self.dialect = dialect
        self.lines = dialect.split_rows(text, _SAMPLED_ROWS)
        table = map(dialect.split_cells, self.lines)
        self.rows = {at: row for at, row in enumerate(table) if any(row)}
        widths = Counter(map(len, self.rows.values()))
        self.width = max(widths, key=lambda width: (widths[width], width), default=0)
        odd = [at for at, row in self.rows.items() if len(row) != self.width]
        is_stuck = len(self.lines) < _SAMPLED_ROWS and text != b"".join(self.lines)
        may_go_on = len(text) >= SAMPLE_BYTES // 2 and is_stuck  # in a long quoted cell
        is_sound = not is_stuck or (may_go_on and dialect.find_row_ends(text)[1] is None)
        self.evenness = is_sound, -len(odd) / (len(self.rows) or 1), -max(odd, default=-1)
        self.is_even = is_sound and not odd

    def show(self, at: int) -> str:
        return quote(self.lines[at].decode(errors="replace").strip()[:80])

    def list_columns(self, at: int) -> list[tuple[str, list[str]]]:
        """Returns each filled cell of a row, with the values below it but for its copies."""
        row = self.rows[at]
        below = [each for n, each in self.rows.items() if n > at and len(each) == len(row)]
        columns = zip(row, *(each for each in below if each != row), strict=True)
        filled = (column for column in columns if column[0])
        return [(cell, [v for v in rest if v.lower() not in MISSING]) for cell, *rest in filled]

    def is_header(self, at: int) -> bool | None:
        """Tells whether a row differs from those below it, is like them, or shows neither."""
        columns, (first, *rest) = self.list_columns(at), self.rows[at]
        numeric = [(cell, values) for cell, values in columns if _are_numbers(values)]
        is_from_pandas = not first and rest == list(map(str, range(max(len(rest), 2))))
        if any(_is_word(cell) for cell, _ in numeric) or is_from_pandas or _are_years(numeric):
            return True
        return False if numeric or any(_is_like(*column) for column in columns) else None

    def has_columns(self) -> bool:
        """Tells whether the delimiter parts cells. Under one name, it may be part of the text."""
        first = min(self.rows, default=0)
        if self.width < 2 or len(self.rows[first]) > 1 or first + 1 not in self.rows:
            return self.width > 1
        verdict = self.is_header(first + 1)
        is_named = verdict is None and _PLAIN_NAME.fullmatch(self.rows[first][0])
        is_prose = is_named or (self.dialect.skips_spaces and not verdict)
        below = b"".join(self.lines[first + 1 :]).decode(errors="replace").split()
        return not (is_prose or all(map(_is_number, below)))


def _are_numbers(values: Sequence[str]) -> bool:
    """A few may be other text, such as a second header or a total."""
    return 2 * len(list(filter(_is_number, values))) > len(values)


def _is_word(cell: str) -> bool:
    return not (_is_number(cell) or cell.lower() in MISSING)


def _are_years(columns: Sequence[tuple[str, list[str]]]) -> bool:
    """Tells whether years head some columns of other numbers. One alone must be over fractions."""
    values = [value for _, own in columns for value in own]
    is_apart = len({cell for cell, _ in columns}) > 1 or any("." in value for value in values)
    return (
        is_apart and all(_is_year(cell) for cell, _ in columns) and not any(map(_is_year, values))
    )


def _is_like(cell: str, values: Sequence[str]) -> bool:
    """Tells whether text recurs below it, or is a file, a date or an address as most there are."""
    shape, *shapes = (re.sub(r"(\.\w+$)|\w+", r"w\1", each) for each in [cell, *values])
    is_alike = re.search(r"\w\.\w+$|\d[-/:]\d", cell) and 2 * shapes.count(shape) > len(shapes)
    return bool(is_alike or cell in values or (not values and _is_number(cell)))


def _choose_sample(text: bytes, options: CsvOptions) -> _Sample:
    """Returns the rows as the delimiter that splits them most evenly does."""

    def read(delimiter: str) -> _Sample:
        first, *others = Dialect(delimiter).list_quotings(options.quoting)
        if (sample := _Sample(text, first)).is_even or b'"' not in text:
            return sample
        return max([sample, *(_Sample(text, each) for each in others)], key=attrgetter("evenness"))

    width = len(options.column_names or ())
    if options.delimiter == " ":  # runs of spaces show as uneven rows, or as empty columns
        one = read(" ")
        is_filled = one.width == width or all(map(any, zip(*one.rows.values(), strict=False)))
        return one if one.is_even and is_filled else read(SPACES)
    if options.delimiter or width == 1:
        return read(options.delimiter or NO_DELIMITER)
    possible = [each for each in (*DELIMITERS, "::") if each != options.secondary_delimiter]
    present = [each for each in possible if each.encode() in text]
    tried = [read(each if options.as_released else _pad(each, text)) for each in present]
    if unfinished := [each for each in tried if each.is_even and not each.lines]:
        return unfinished[0]  # its first row has a quoted cell that is longer than the text
    split = [each for each in tried if (each.width == width if width else each.has_columns())]
    split.sort(key=attrgetter("evenness"), reverse=True)
    if split[1:] and split[0].evenness == split[1].evenness:
        both = " and ".join(quote(each.dialect.delimiter) for each in split[:2])
        raise DataError(f"both {both} split the first rows evenly; pass delimiter= to say which")
    if not split and (spaced := read(SPACES)).is_even and spaced.width > 1:
        has_numbers = any(_are_numbers(each) for _, each in spaced.list_columns(min(spaced.rows)))
        fits = spaced.width == width if width else has_numbers
        if fits:
            split = [spaced]
    # A delimiter that splits the first row, but not most, has its faults reported row by row.
    split += [each for each in tried if width or len(next(iter(each.rows.values()), ())) != 1]
    return split[0] if split else read(NO_DELIMITER)


def _pad(delimiter: str, text: bytes) -> str:
    """Returns a delimiter with a space after it, if it has one all through the text."""
    if delimiter not in ",;|" or f"{delimiter} ".encode() not in text:
        return delimiter
    unquoted = re.sub(rb'"[^"]*"', b'"', text)  # some writers put no space before a quote
    byte = delimiter.encode()
    following = set(re.findall(rb'[%b]([^%b"\r\n])' % (byte, byte), unquoted))
    return f"{delimiter} " if following == {b" "} else delimiter


def find_layout(
    start: bytes, options: CsvOptions, features: Sequence[str], limits: Limits
) -> tuple[Parser, int]:
    """Returns a file's parser, and how many bytes of its first lines come before the first row."""
    check_first_line(start, options.encoding)
    text, names = start.removeprefix(codecs.BOM_UTF8), options.column_names or ()
    if stated := _EXCEL_DELIMITER.match(text):
        options = replace(options, delimiter=options.delimiter or stated[1].decode())
        text = text[stated.end() :]
    if len(names) != 1:
        text = _COMMENTS.sub(b"", text, count=1)
    if not names:
        text = text.lstrip(b"\r\n")
        _check_size(text, options.delimiter or DELIMITERS, limits)
    sample, at = _choose_sample(text, options), -1
    if names:
        at = _find_stated_header(sample, names, options)
    elif sample.rows:
        at = _find_header(sample, set(map(_normalize, features)), options)
        check_utf8(sample.lines[at], options.encoding)
        names = _name_columns(sample.rows[at], features)
    if not features:
        _refuse_second_header(sample, at)
    # In a single column of text, a line that equals the header may be a value.
    has_header = len(sample.rows.get(at, ())) == len(names) > 0
    may_repeat = has_header and (len(names) > 1 or sample.is_header(at))
    parser = Parser(options, names, sample.dialect, sample.lines[at] if may_repeat else b"")
    return parser, len(start) - len(text) + sum(map(len, sample.lines[: at + 1]))


def _check_size(text: bytes, delimiters: str, limits: Limits) -> None:
    """Refuses a header that is too wide or too long, before it is cut into cells."""
    most_bytes, limit = _NAME_BYTES * limits.max_features, describe_limit(limits, "max_features")
    line = re.split(rb"[\r\n]", text[: most_bytes + 1], maxsplit=1)[0]
    if max(line.count(delimiter.encode()) for delimiter in delimiters) >= limits.max_features:
        raise DataError(f"the first line has more columns than {limit}")
    if len(line) > most_bytes:
        raise DataError(
            f"the first line has no end within {most_bytes:,} bytes, which is {_NAME_BYTES} for "
            f"each column up to {limit}"
        )


def _normalize(name: str) -> str:
    """Returns a name without the differences that a header may have from a schema."""
    return re.sub(r"[\s_]+", "_", name.removeprefix("# ").strip()).casefold()


def _may_be_title(row: list[str], width: int) -> bool:
    is_comment = _COMMENT.match(row[0]) or (row[0].startswith("#") and len(row) != width)
    return len(row) < width or bool(is_comment) or (width > 1 and not any(row[1:]))


def _find_header(sample: _Sample, features: Collection[str], options: CsvOptions) -> int:
    """Returns the header's line. Titles and comments may lie above it."""
    rows, first = sample.rows, min(sample.rows)

    def is_header(at: int) -> bool | None:
        count = sum(_normalize(cell) in features for cell in rows[at])
        if count >= min(len(features), 2) > 0:
            return True
        verdict = sample.is_header(at)
        return True if verdict is None and count else verdict

    bodies = [at for at, row in rows.items() if not _may_be_title(row, sample.width)]
    if sample.width == 1 and features and _normalize(rows[first][0]) not in features:
        bodies = [at for at in rows if _normalize(rows[at][0]) in features and sample.is_header(at)]
    at = bodies[0] if bodies and not options.skip_header_lines else first
    if at != first and not (verdict := is_header(at)):
        at = _choose_above(sample, at, is_row=verdict is False)
    if is_header(at) is False:
        raise DataError(
            f"the first row, {sample.show(at)}, looks like the rows below it; if the file has no "
            "header, pass column_names=, and if that is its header, pass those names there"
        )
    return at


def _choose_above(sample: _Sample, at: int, *, is_row: bool) -> int:
    """Returns the header's line, where the first full row, `at`, is not surely the header."""
    rows, first = sample.rows, min(sample.rows)
    title, wide = rows[first][0], [n for n in rows if n < at and len(rows[n]) == sample.width]
    is_comment, is_apart = title.startswith("#"), at - 1 not in rows
    plain, *below = (all(map(_PLAIN_NAME.fullmatch, row)) for n, row in rows.items() if n >= at)
    if wide and (is_row or _PLAIN_NAME.fullmatch(title)):
        return wide[-1 if is_comment else 0]
    if is_apart or (is_comment and not wide):
        return at
    if is_row:  # the header is too short, which reading the first row reports
        return first
    if not is_comment and (" " in title or (plain and below and not any(below))):
        return at
    raise DataError(
        f"{sample.show(first)} may be a title or the header; pass skip_header_lines= if it is a "
        "title, and else column_names= with the header's names"
    )


def _find_stated_header(sample: _Sample, names: Sequence[str], options: CsvOptions) -> int:
    """Returns the last line that is no row: a header with the stated names, a comment, or -1."""
    last = -1
    for at, row in sample.rows.items():
        is_alike = list(map(_normalize, row)) == list(map(_normalize, names))
        if is_alike and (len(row) > 1 or sample.is_header(at)):
            return at
        if row == list(names) and not options.skip_header_lines:
            raise DataError(
                f"the first row, {sample.show(at)}, equals column_names; if it is the header, "
                "leave column_names= out, and if it is a value, give the column another name"
            )
        if not _may_be_title(row, len(names)):
            break
        last = at if _COMMENT.match(row[0]) and len(row) != len(names) else last
    return last


def _refuse_second_header(sample: _Sample, header: int) -> None:
    """Raises a DataError for a first row of text above numbers, which would make them text too."""
    rows = sample.rows
    at = next((at for at in rows if at > header and rows[at] != rows.get(header)), None)
    if at is None or any(map(_is_number, rows[at])):
        return
    columns = sample.list_columns(at)
    if any(_is_word(cell) and own and all(map(_is_number, own)) for cell, own in columns):
        raise DataError(
            f"the first row, {sample.show(at)}, has text above numbers; if it is a header, pass "
            "column_names= and skip_header_lines=, and if it is a row, pass a schema"
        )


def _name_columns(header: list[str], features: Sequence[str]) -> tuple[str, ...]:
    """Returns the header's names, spelled as the schema spells them."""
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
            reason = f"the header has {count} columns named {quote(name)}; pass column_names=, and"
            raise DataError(f"{reason} unless it is a row, skip_header_lines= too", feature=name)
    return tuple(name if counts[name] == 1 else f"unnamed_{at}" for at, name in enumerate(names))


def refuse_footer(parser: Parser, lines: Sequence[bytes], block: bytes) -> None:
    """Raises a DataError if the last `lines` of a file's last block have a total or a note."""
    rows = list(map(parser.dialect.split_cells, lines))
    found = None
    for count, row in enumerate(reversed(rows[1:]), 1):
        label, above = next((pair for pair in zip(row, rows[0], strict=False) if pair[0]), ("", ""))
        if lines[-count].count(b'"') % 2 or lines[-count] == parser.header:
            break  # the end of a cell with line breaks, or of a joined file without rows
        is_misplaced = _is_word(label) and _is_number(above)
        is_total = _TOTAL.fullmatch(label) and label != above and any(map(_is_number, row))
        is_note = len(row) > 1 and not any(row[1:]) and (is_misplaced or _NOTE.match(label))
        if is_total or is_note or (is_misplaced and _TOTAL.match(label)):
            found = count, label
        elif label and len(row) == len(parser.names):
            break
    if found:
        raise DataError(
            f"{quote(found[1][:60])} near the end seems to start a total or a note; pass "
            f"skip_footer_lines={found[0]} to leave it out, or skip_footer_lines=0 if it is a row",
            row=max(len(parser.split_rows(block)) - found[0], 0),
        )
