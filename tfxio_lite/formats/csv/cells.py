"""Parses a block of whole rows to typed columns, with Arrow."""

import codecs
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from tfxio_lite.encoding.casts import find_first_failure
from tfxio_lite.encoding.columns import find_row, make_batch, make_lists, split_lists
from tfxio_lite.errors import DataError, quote, translate_rows
from tfxio_lite.formats.csv import numbers
from tfxio_lite.formats.csv.dialect import CsvOptions, Dialect
from tfxio_lite.formats.csv.numbers import TEXT, Survey
from tfxio_lite.formats.text_files import check_utf8, take_lines

Types: TypeAlias = Mapping[str, pa.DataType]


@dataclass(frozen=True)
class Parser:
    """Parses blocks of one file. It has no state, so any thread may call it.

    A DataError from it has the `row` in the block.

    Attributes:
        names: Those of all the file's columns, in order.
        header: The header's line. Files that were joined repeat it, and it is then no row.
        marks: The decimal marks that are known, by column. Each block shows the others.
    """

    options: CsvOptions
    names: tuple[str, ...]
    dialect: Dialect
    header: bytes = b""
    marks: Mapping[str, str] = field(default_factory=dict)

    def parse(self, block: bytes, types: Types) -> pa.RecordBatch:
        """Returns the columns that `types` names. A multivalent one is a list of its type."""
        with translate_rows(lambda line: len(self.split_rows(take_lines(block, line)))):
            check_utf8(block, self.options.encoding)
        # Single bytes are much quicker to look for, and numbers lack most of a header's.
        may_repeat = all(byte in block for byte in set(self.header).difference(b'"\r\n'))
        if may_repeat and any(line in block for line in self._headers):
            block = b"".join(row + b"\n" for row in self.split_rows(block))
        multivalent = self.options.multivalent_columns
        cell_types = {name: TEXT if name in multivalent else type_ for name, type_ in types.items()}
        batch = self._read_quickly(block, cell_types)
        if batch is None:
            batch = self._read_text(block, types)
        if batch.schema.types == list(types.values()) and not multivalent:
            return batch
        columns = [self._convert_column(batch[name], name, type_) for name, type_ in types.items()]
        schema = pa.schema(zip(types, (column.type for column in columns), strict=True))
        return make_batch(columns, schema, len(batch))

    def survey(self, block: bytes, names: Collection[str]) -> tuple[int, dict[str, Survey]]:
        """Returns a block's number of rows, and what the cells of some columns are."""
        batch = self.parse(block, dict.fromkeys(names, TEXT))
        cells = (pc.list_flatten(batch[n]) if batch[n].type != TEXT else batch[n] for n in names)
        surveys = (numbers.survey_cells(each, self.options) for each in cells)
        return len(batch), dict(zip(names, surveys, strict=True))

    def find_marks(self, block: bytes, types: Types) -> dict[str, str]:
        """Returns the decimal marks that a file's first block shows for its columns of numbers."""
        with suppress(DataError):  # parsing the block raises it again
            if self.dialect.separator != b"," and not self.options.stated_mark:
                _, surveys = self.survey(block, [name for name in types if types[name] != TEXT])
                return numbers.find_sure_marks(surveys, self.dialect.separator)
        return {}

    def split_rows(self, block: bytes) -> list[bytes]:
        """Returns the text of each row that `parse` gives, without its line break."""
        rows = (row.rstrip(b"\r\n") for row in self.dialect.split_rows(block))
        rows = (row for row in rows if row.removeprefix(codecs.BOM_UTF8) not in self._headers)
        rows = (b"" if self.is_blank(row) else row for row in rows)
        return [row for row in rows if row or not self.options.skip_blank_lines]

    def is_blank(self, row: bytes) -> bool:
        """Tells whether a row is empty, or only spaces that cannot be a value or a delimiter."""
        is_value = len(self.names) == 1 or self.dialect.delimiter == " "
        return not (row if is_value else row.strip(b" "))

    @cached_property
    def _headers(self) -> set[bytes]:
        """The header without its line break, as it is and with the other use of quotes."""
        line, between = self.header.rstrip(b"\r\n"), self.dialect.separator
        quoted = b'"%b"' % line.replace(between, b'"%b"' % between)
        return {line, line.replace(b'"', b"") if b'"' in line else quoted} if line else set()

    def _read_quickly(self, block: bytes, types: Types) -> pa.RecordBatch | None:
        """Returns None if Arrow refuses a row or a number, or may misread one."""
        marks = {self.options.stated_mark} - {None} or set(self.marks.values())
        may_group = self.dialect.separator == b";" and pa.float32() in types.values()
        if len(marks) > 1 or (may_group and not marks and b"." in block):
            return None
        with suppress(pa.ArrowInvalid):
            batch = self._read_with_arrow(block, types, "," if "," in marks else ".")
            return None if _may_have_overflowed(batch, block) else batch
        return None

    def _read_text(self, block: bytes, names: Collection[str]) -> pa.RecordBatch:
        types = dict.fromkeys(names, TEXT)
        with suppress(pa.ArrowInvalid):  # a row has the wrong length, which is fine if it is blank
            return self._read_with_arrow(block, types)
        rows, width = self.split_rows(block), len(self.names)
        for index, row in enumerate(rows):
            if row and (count := len(self.dialect.split_cells(row + b"\n"))) != width:
                raise DataError(
                    f"the row has {count} cell{'s' * (count != 1)}, but there "
                    f"{'is 1 column' if width == 1 else f'are {width} columns'}: "
                    f"{row.decode(errors='replace')[:80]!r}; if the layout was misjudged, pass "
                    "delimiter= or quoting=, or skip_header_lines= or skip_footer_lines= for notes",
                    row=index,
                    feature=self.names[count] if count < width else None,
                )
        return self._read_with_arrow(b"".join(row + b"\n" for row in rows), types)

    def _read_with_arrow(self, block: bytes, types: Types, mark: str = ".") -> pa.RecordBatch:
        types = types or {self.names[0]: TEXT}  # to Arrow, no columns means all
        text = self.dialect.standardize(block)
        has_quotes = self.dialect.quoting != "none" and b'"' in text
        table = csv.read_csv(
            pa.BufferReader(text or b"\n"),
            csv.ReadOptions(column_names=self.names, use_threads=False, block_size=len(text) + 2),
            csv.ParseOptions(
                delimiter=self.dialect.separator.decode(),
                quote_char=has_quotes and '"',
                newlines_in_values=has_quotes,
                ignore_empty_lines=self.options.skip_blank_lines or not text,
            ),
            csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=["", *self.options.null_values],
                strings_can_be_null=True,
                decimal_point=mark,
            ),
        )
        batches = table.combine_chunks().to_batches()
        return batches[0] if batches else pa.RecordBatch.from_pylist([], table.schema)

    def _convert_column(self, cells: pa.Array, name: str, type_: pa.DataType) -> pa.Array:
        """Does what Arrow left undone: splits multivalent cells, and makes numbers of text."""
        if name not in self.options.multivalent_columns:
            return self.parse_cells(cells, name, type_)
        splits, items = split_lists(pc.split_pattern(cells, self.options.secondary_delimiter))
        with translate_rows(lambda item: find_row(item, [splits])):
            return make_lists(splits, self.parse_cells(items, name, type_), cells)

    def parse_cells(self, items: pa.Array, name: str, type_: pa.DataType) -> pa.Array:
        """Makes numbers of a column's text, unless it has the type already."""
        if items.type == type_:
            return items
        mark = self._find_mark(items, name)
        parse = partial(numbers.parse_numbers, type_=type_, mark=mark, options=self.options)
        try:
            return parse(items)
        except pa.ArrowInvalid:
            index = find_first_failure(items, parse)
        value = quote(items[index].as_py().decode(errors="replace")[:60])
        wanted = "INT" if type_ == pa.int64() else "FLOAT"
        remedy = "pass null_values= if it is no value, or decimal= or thousands= for its marks"
        if re.search(r"\d[eE][-+]?\d", value):
            remedy = "a number with an exponent may be rounded, so write it out or declare FLOAT"
        reason = f"column {quote(name)} holds {value}, which does not fit {wanted}; {remedy}"
        raise DataError(reason, row=index, feature=name)

    def _find_mark(self, items: pa.Array, name: str) -> str:
        separator, known = self.dialect.separator, self.options.stated_mark or self.marks.get(name)
        if known or separator == b",":
            return known or "."
        survey = numbers.survey_cells(items, self.options)
        try:
            return numbers.choose_mark(name, survey, set(self.marks.values()), separator)
        except DataError as error:
            error.row = pc.index(pc.match_substring_regex(items, "[.,]"), True).as_py()
            raise


def _may_have_overflowed(batch: pa.RecordBatch, block: bytes) -> bool:
    """Arrow makes a large float32 infinite, and a large hexadecimal number negative."""
    for column in batch.columns if len(batch) else ():
        if column.type == pa.float32() and np.isinf(np.frombuffer(column.buffers()[1], "f4")).any():
            return True
        if column.type == pa.int64() and (pc.min(column).as_py() or 0) < 0:
            has_x = b"x" in block or b"X" in block
            if has_x and re.search(b"0[xX][0-9a-fA-F]{16}", block):
                return True
    return False
