"""How CSV text is written: what the user states, and how cells are separated and quoted."""

import itertools
import re
from dataclasses import dataclass, replace
from functools import cached_property

from tfxio_lite._native import _core
from tfxio_lite.encoding.columns import Int64s
from tfxio_lite.errors import DataError
from tfxio_lite.formats.text_files import is_transcoded

SPACES = r"\s+"  # the delimiter that stands for any run of spaces and tabs
NO_DELIMITER = "\x1f"  # that of a file with one column
QUOTINGS = ("double", "backslash", "none")

_STAND_IN = b"\x1f"  # for a delimiter of several bytes, as Arrow takes only one
_QUOTED = {
    "double": rb'"[^"]*(?:""[^"]*)*"',
    "backslash": rb'"[^"\\]*(?:(?:""|\\.)[^"\\]*)*"',
    "none": rb"(?!)",
}


@dataclass(frozen=True, kw_only=True)
class CsvOptions:
    """`CsvTFXIO` describes each option, and `ReaderConfig` what `as_released` is for."""

    column_names: tuple[str, ...] | None = None
    delimiter: str | None = None
    skip_blank_lines: bool = True
    multivalent_columns: tuple[str, ...] = ()
    secondary_delimiter: str | None = None
    skip_header_lines: int = 0
    skip_footer_lines: int | None = None
    encoding: str | None = None
    quoting: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    null_values: tuple[str, ...] = ()
    as_released: bool = False

    def __post_init__(self) -> None:
        delimiter, names = self.delimiter, self.column_names
        if delimiter is not None and not (delimiter and set(delimiter).isdisjoint('"\r\n')):
            raise ValueError(f"delimiter must be text without quotes or breaks, not {delimiter!r}")
        if bool(self.multivalent_columns) != bool(self.secondary_delimiter):
            raise ValueError("multivalent_columns and secondary_delimiter must be given together")
        ends = {"header": self.skip_header_lines, "footer": self.skip_footer_lines or 0}
        for end, count in ends.items():
            if not isinstance(count, int) or count < 0:
                raise ValueError(f"skip_{end}_lines must be 0 or more, not {count!r}")
        if self.quoting not in (None, *QUOTINGS):
            raise ValueError(f"quoting must be one of {', '.join(QUOTINGS)}, not {self.quoting!r}")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f'decimal must be "." or ",", not {self.decimal!r}')
        if self.thousands is not None and self.thousands in ("", self.decimal):
            raise ValueError("thousands must be a mark other than the decimal one")
        if names is not None and not 0 < len(names) == len(set(names)):
            raise ValueError(f"column_names must be one or more different names, not {names!r}")
        is_transcoded(self.encoding)  # which refuses an unknown codec

    @property
    def stated_mark(self) -> str | None:
        """The decimal mark, if these options leave only one."""
        if "," in (self.thousands, self.secondary_delimiter):
            return self.decimal or "."
        return self.decimal or ("," if self.thousands == "." else None)


@dataclass(frozen=True)
class Dialect:
    """A delimiter, and one of `QUOTINGS`. One such as ", " stands for any spaces around a comma."""

    delimiter: str
    quoting: str = "double"

    @cached_property
    def separator(self) -> bytes:
        """The byte between the cells of what `standardize` returns."""
        between = " " if self.delimiter == SPACES else self.delimiter.strip(" ") or " "
        return between.encode() if len(between.encode()) == 1 else _STAND_IN

    @property
    def skips_spaces(self) -> bool:
        return len(self.delimiter) > 1 and self.separator != _STAND_IN

    def list_quotings(self, stated: str | None) -> list["Dialect"]:
        """Returns the dialects that files with this delimiter have, the likeliest first."""
        if stated:
            names = [stated]
        elif self.separator == _STAND_IN and self.delimiter != NO_DELIMITER:
            names = ["none"]
        elif self.separator in b",;":
            names = ["double", "backslash"]
        else:
            names = list(QUOTINGS)
        return [replace(self, quoting=name) for name in names]

    def depends_on_quoting(self, text: bytes) -> bool:
        """Tells whether those dialects may read some text differently."""
        if b'"' not in text:
            return False
        return self.separator not in b",;" or (b"\\" in text and bool(re.search(rb'\\["\\]', text)))

    def find_row_ends(self, text: bytes) -> tuple[Int64s, int | None]:
        """Returns where whole rows end, and any closing quote after which a cell goes on."""
        has_quotes, has_escapes = self.quoting != "none", self.quoting == "backslash"
        separator = self.separator[0]
        return _core.find_row_ends(text, separator, has_quotes, has_escapes, self.skips_spaces)

    def split_rows(self, text: bytes, max_rows: int | None = None) -> list[bytes]:
        """Returns the whole rows, each with its line break."""
        ends = self.find_row_ends(text)[0][:max_rows].tolist()
        return [text[start:stop] for start, stop in itertools.pairwise([0, *ends])]

    def split_cells(self, row: bytes) -> list[str]:
        """Returns one row's cells, without spaces around them. Arrow parses the data itself."""
        text = self.standardize(row).decode("utf-8-sig", "replace").rstrip("\r\n")
        between = self.separator.decode()
        if self.quoting != "none" and '"' in text:
            cell = rf'{re.escape(between)}(?:"([^"]*(?:""[^"]*)*)")?([^{re.escape(between)}]*)'
            cells = re.findall(cell, between + text)
            return [(quoted.replace('""', '"') + rest).strip() for quoted, rest in cells]
        return list(map(str.strip, text.split(between)))

    def standardize(self, text: bytes) -> bytes:
        """Returns whole rows as Arrow reads them: one byte between cells, and quotes doubled."""
        if self.separator == _STAND_IN and self.delimiter != NO_DELIMITER:
            return text.replace(self.delimiter.encode(), _STAND_IN)
        if self.skips_spaces or self.quoting == "backslash":
            return self._irregular.sub(self._respell, text)
        return text

    @cached_property
    def _irregular(self) -> re.Pattern[bytes]:
        """Matches quoted cells, spaces that are no part of a cell, and runs that part two cells."""
        edge, quoted = re.escape(self.separator) + rb"\r\n", _QUOTED[self.quoting]
        if self.delimiter == SPACES:
            pattern = rb"(?<!\S)(%b)|(?<![^\r\n])[ \t]+|[ \t]+(?=[\r\n]|(?P<gap>))" % quoted
        elif self.skips_spaces:
            pattern = rb"(?<![^%b]) *(?:(%b)| )|(?<! ) +(?=[%b])" % (edge, quoted, edge)
        else:
            pattern = rb"(?<![^%b])(%b)" % (edge, quoted)
        return re.compile(pattern, re.DOTALL)

    def _respell(self, found: re.Match[bytes]) -> bytes:
        if not found[1]:
            return self.separator if found.lastgroup == "gap" else b""
        if self.quoting != "backslash":
            return found[1]
        return re.sub(rb'\\(["\\])', lambda pair: pair[1].replace(b'"', b'""'), found[1])

    def measure_whole_rows(self, lines: bytes) -> int:
        """Returns the size of the whole rows. Raises a DataError if the first has a stray quote."""
        if self.quoting == "none" or b'"' not in lines:
            return len(lines)
        ends, at = self.find_row_ends(lines)
        if at is not None and not len(ends):
            place = lines[max(at - 30, 0) : at + 30]
            reason = f"a quoted cell goes on after its closing quote, in {place!r}"
            raise DataError(f'{reason}; if quotes are plain text here, pass quoting="none"')
        return int(ends[-1]) if len(ends) else 0
