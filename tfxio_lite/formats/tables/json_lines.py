"""JSON Lines, on pyarrow.

Arrow parses a few lines at a time. It rounds very large integers, and does not say which line is
bad, so Python's slower parser takes the lines where either comes up.
"""

import codecs
import json
from collections import Counter
from collections.abc import Collection, Generator, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from tfxio_lite.encoding.columns import Path, find_leaves
from tfxio_lite.errors import DataError, errors_name_file, quote
from tfxio_lite.formats.interface import LEAST_ROW_BYTES, Block, Fragment
from tfxio_lite.formats.tables.format import ExtendedFormat
from tfxio_lite.formats.tables.json_types import EXACT_INTEGERS, Json, Survey, convert_values
from tfxio_lite.formats.text_files import open_text, open_text_of
from tfxio_lite.limits import Limits, describe_limit
from tfxio_lite.storage.files import File

_CHUNK_BYTES = 2**20
_CHUNK_ROWS = 2**12
_MOST_BRACKETS = 2000  # in a line that goes to Arrow, as deep nesting overflows its stack
_CODECS = ("", ".gz", ".zst", ".bz2", ".xz", ".snappy")


@dataclass(frozen=True)
class JsonLinesFormat(ExtendedFormat):
    """Reads files with one JSON object on each line.

    Attributes:
        limits: Size limits on the input.
        declared: The names of a TFMD schema's features. Other keys may then hold anything.
    """

    name = "jsonl"
    suffixes = tuple(name + codec for name in (".jsonl", ".ndjson") for codec in _CODECS)

    limits: Limits
    declared: tuple[str, ...] | None = None

    @property
    def index_key(self) -> object:
        return "jsonl", self.limits

    def schema(self, file: File) -> pa.Schema:
        """Reads all lines, since any of them may have a new key or a wider number."""
        survey = Survey()
        for _ in self._read_chunks(Fragment(file), self.declared, survey):
            pass
        return pa.schema({key: child.choose_type() for key, child in survey.fields.items()})

    def read(self, fragment: Fragment, columns: Sequence[Path]) -> Iterator[pa.RecordBatch]:
        return self._read_chunks(fragment, {path[0] for path in columns}, Survey())

    def cut_blocks(self, file: File, block_bytes: int) -> Generator[Block, None, None]:
        row = start = 0
        with open_text(file) as stream:
            while True:
                with errors_name_file(file.path, row):
                    size, lines = _read_lines(stream, block_bytes, self.limits)
                if not size:
                    return
                num_bytes = max(size, LEAST_ROW_BYTES * len(lines))
                yield Block(file, row, len(lines), start, start + size, num_bytes, row)
                row += len(lines)
                start += size

    def _read_chunks(
        self, fragment: Fragment, keys: Collection[str] | None, survey: Survey
    ) -> Iterator[pa.RecordBatch]:
        """Yields the rows with only these keys, or for None with all, and surveys their values."""
        chunks = _cut_lines(fragment, self.limits)
        first_row = fragment.first_row
        while True:
            with errors_name_file(fragment.file.path, first_row):
                if (lines := next(chunks, None)) is None:
                    return
                batch = _parse_with_arrow(lines, keys, survey)
                if batch is None:
                    batch = _parse_with_python(lines, keys, survey)
                if len(list(find_leaves(survey.choose_type()))) > self.limits.max_features:
                    limit = describe_limit(self.limits, "max_features")
                    raise DataError(f"the rows have more different keys than {limit}")
            yield batch
            first_row += len(lines)


def _cut_lines(fragment: Fragment, limits: Limits) -> Iterator[list[bytes]]:
    """Yields the lines that are not blank, some at a time."""
    with open_text_of(fragment) as stream:
        while True:
            size, lines = _read_lines(stream, _CHUNK_BYTES, limits)
            if not size:
                return
            for start in range(0, len(lines), _CHUNK_ROWS):
                yield lines[start : start + _CHUNK_ROWS]


def _read_lines(stream: BinaryIO, size: int, limits: Limits) -> tuple[int, list[bytes]]:
    """Reads `size` bytes and on to a line's end. Returns how many, and their lines but blanks."""
    most = limits.max_record_bytes
    text = stream.read(size) + stream.readline(most + len(codecs.BOM_UTF8 + b"\r\n"))
    # Files that were joined have a byte-order mark at the start of each.
    lines = [line.removeprefix(codecs.BOM_UTF8).strip() for line in text.splitlines()]
    lines = list(filter(None, lines))
    if max(map(len, lines), default=0) > most:
        row = next(row for row, line in enumerate(lines) if len(line) > most)
        limit = describe_limit(limits, "max_record_bytes")
        raise DataError(f"the line is longer than {limit}", row=row)
    return len(text), lines


def _parse_with_arrow(
    lines: list[bytes], keys: Collection[str] | None, survey: Survey
) -> pa.RecordBatch | None:
    """Returns the lines' rows, or None if one is bad or Arrow may have changed a value."""
    if not all(map(_suits_arrow, lines)):
        return None
    text = b"\n".join(lines)
    try:
        strings = [key for key, child in survey.fields.items() if child.holds_strings]
        table = _read_json(text, pa.schema((key, pa.string()) for key in strings))
        undated = pa.schema(_replace_timestamps(pa.struct(table.schema)))
        if undated != table.schema:
            table = _read_json(text, undated)
        if len(table) != len(lines) or not table.num_columns:
            return None
        (batch,) = table.to_batches()
        if keys is not None:
            batch = batch.select([name for name in batch.schema.names if name in keys])
        if any(map(_may_be_rounded, batch.columns)):
            return None
        survey.add_array(batch.to_struct_array())
    except (pa.ArrowException, DataError, UnicodeError):
        return None
    return batch


def _suits_arrow(line: bytes) -> bool:
    is_shallow = len(line) < _MOST_BRACKETS or line.count(b"[") + line.count(b"{") < _MOST_BRACKETS
    return line[:1] == b"{" and line[-1:] == b"}" and is_shallow


def _read_json(text: bytes, known: pa.Schema) -> pa.Table:
    table = pyarrow.json.read_json(
        pa.BufferReader(text),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1),
        pyarrow.json.ParseOptions(explicit_schema=known),
    )
    table.validate(full=True)  # Arrow passes bad UTF-8, and drops nulls at the start of arrays
    return table


def _replace_timestamps(type_: pa.DataType) -> pa.DataType:
    """Returns a type with strings where Arrow took them for times."""
    if pa.types.is_struct(type_):
        return pa.struct({child.name: _replace_timestamps(child.type) for child in type_})
    if pa.types.is_list(type_):
        return pa.list_(_replace_timestamps(type_.value_type))
    return pa.string() if pa.types.is_timestamp(type_) else type_


def _may_be_rounded(array: pa.Array) -> bool:
    """Tells whether a float is so large that the file may have had an integer in its place."""
    if pa.types.is_struct(array.type):
        return any(map(_may_be_rounded, array.flatten()))
    if pa.types.is_list(array.type):
        return _may_be_rounded(array.flatten())
    if not pa.types.is_floating(array.type):
        return False
    return bool((pc.max(pc.abs(array)).as_py() or 0) >= EXACT_INTEGERS)


def _parse_with_python(
    lines: list[bytes], keys: Collection[str] | None, survey: Survey
) -> pa.RecordBatch:
    """Returns the lines' rows, or raises a DataError with the `row` of the first bad one."""
    rows = []
    for index, line in enumerate(lines):
        try:
            row = _parse_object(line)
            if keys is not None:
                row = {key: value for key, value in row.items() if key in keys}
            survey.add_value(row)
        except DataError as error:
            raise DataError(error.reason, row=index, feature=error.feature) from None
        except (ValueError, ArithmeticError, RecursionError) as error:
            fault = error.msg if isinstance(error, json.JSONDecodeError) else error
            reason = f"the line is not one JSON object in UTF-8 ({fault}): {line[:60]!r}"
            raise DataError(reason, row=index) from None
        rows.append(row)
    return pa.RecordBatch.from_struct_array(convert_values(rows, survey.choose_type()))


def _parse_object(line: bytes) -> dict[str, Json]:
    row = json.loads(line.decode(), parse_float=Decimal, object_pairs_hook=_make_object)
    if not isinstance(row, dict):
        raise ValueError("it does not start with a brace")
    return row


def _make_object(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    values = dict(pairs)
    if len(values) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise DataError(f"an object has the key {quote(key)} twice", feature=key)
    return values
