"""Parses JSON Lines: with Arrow, or with Python's slower parser where Arrow's will not do.

Arrow refuses mixed kinds, rounds very large integers, and does not say which line is bad.
"""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from tfxio_lite.encoding.columns import make_splits
from tfxio_lite.encoding.types import EXACT_INTEGERS
from tfxio_lite.errors import DataError, quote
from tfxio_lite.formats.tables.lines import Lines
from tfxio_lite.limits import Limits, describe_limit

T = TypeVar("T")

# A value as Python's parser gives it here. So that nothing is lost, a number is the bytes of its
# text, and an object is a tuple of its keys and values.
Json: TypeAlias = Any

NAN = b"NaN"
TEXT = pa.large_string()

_DECODER = json.JSONDecoder(
    object_pairs_hook=tuple, parse_float=str.encode, parse_int=str.encode, parse_constant=str.encode
)
_write_json = json.JSONEncoder(ensure_ascii=False).encode
_STRING = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"?')
_MINUS_ZERO = re.compile(rb"-0[\s,\]}]")
_CASE_BIT = 0x20  # all that a square bracket differs in from a brace


@dataclass(frozen=True)
class Column:
    """How the values of one key are read.

    Attributes:
        name: The key.
        depth: How many levels of arrays lie around its values.
        written: The type that Arrow tries to parse the values as.
        wanted: The type that they are cast to in the end.
        fields: If they are objects, the columns of their keys.
        may_be_list: Whether an array is a list of values, even if `depth` is 0.
    """

    name: str
    depth: int
    written: pa.DataType
    wanted: pa.DataType
    fields: tuple["Column", ...] = ()
    may_be_list: bool = False

    @property
    def field(self) -> pa.Field:
        """The column as Arrow parses it. Arrow's reader has no large lists."""
        type_ = self.written
        for _ in range(self.depth):
            type_ = pa.list_(type_)
        return pa.field(self.name, type_)


def check_depth(lines: Lines, limits: Limits) -> None:
    """Refuses a line that is nested too deeply, before it overflows a parser's stack."""
    most = 2 * limits.max_depth + 1  # an array of objects is one level
    data = np.frombuffer(lines.text, np.uint8)
    is_opening = (data | _CASE_BIT if b"[" in lines.text else data) == ord("{")
    starts = lines.starts
    if np.count_nonzero(is_opening) - np.count_nonzero(is_opening[starts]) < most:
        return
    openings = np.flatnonzero(is_opening)
    for row in np.flatnonzero(np.diff(openings.searchsorted(lines.ends), prepend=0) > most):
        bare = _STRING.sub(b"", lines.text[starts[row] : lines.ends[row]])
        folded = np.frombuffer(bare, np.uint8) | _CASE_BIT
        brackets = folded[(folded == ord("{")) | (folded == ord("}"))]
        if np.where(brackets == ord("{"), 1, -1).cumsum().max(initial=0) > most:
            limit = describe_limit(limits, "max_depth")
            raise DataError(f"the line is nested deeper than {limit}", row=int(row))


def are_braced(lines: Lines) -> bool:
    """Tells whether each line starts and ends with a brace."""
    data = np.frombuffer(lines.text, np.uint8)
    return bool((data[lines.starts] == ord("{")).all() and (data[lines.ends - 2] == ord("}")).all())


def parse_with_arrow(lines: Lines, schema: pa.Schema | None) -> pa.RecordBatch | None:
    """Returns these keys, or for None all, unless Arrow cannot read a row from each line."""
    if not are_braced(lines):
        return None
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(lines.text),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines.text) + 1),
            pyarrow.json.ParseOptions(
                explicit_schema=schema,
                unexpected_field_behavior="infer" if schema is None else "ignore",
            ),
        )
        table.validate(full=True)  # Arrow passes bad UTF-8, and drops nulls at the start of arrays
    except (pa.ArrowException, OverflowError):
        return None
    return table.to_batches()[0] if len(table) == len(lines) else None


def may_be_rounded(numbers: pa.Array) -> bool:
    """Tells whether a float is so large that the file may have had an integer in its place."""
    return bool((pc.max(pc.abs(numbers)).as_py() or 0) >= EXACT_INTEGERS)


def parse_columns(lines: Lines, columns: Sequence[Column], schema: pa.Schema) -> pa.RecordBatch:
    """Returns some columns, in types that cast to the wanted ones. `schema` has their fields."""
    if (batch := parse_with_arrow(lines, schema)) is not None:
        pairs = list(zip(columns, batch.columns, strict=True))
        if not any(_may_differ(column, array, lines.text) for column, array in pairs):
            arrays = [_narrow(a) if c.wanted == pa.float32() else a for c, a in pairs]
            return pa.RecordBatch.from_arrays(arrays, schema.names) if arrays else batch
    structs = parse_with_python(lines, partial(_convert_objects, columns=columns))
    return pa.RecordBatch.from_struct_array(structs)


def _may_differ(column: Column, array: pa.Array, text: bytes) -> bool:
    """Tells whether a cast of what Arrow has parsed from `text` may not give what was written."""
    if column.wanted == pa.float32() or (column.written == column.wanted and not column.fields):
        return False
    for _ in range(column.depth):
        array = array.flatten()
    if column.fields:
        children = zip(column.fields, array.flatten(), strict=True)
        return any(_may_differ(child, values, text) for child, values in children)
    if pa.types.is_floating(column.written):
        return may_be_rounded(array)
    return column.written == pa.int64() and bool(_MINUS_ZERO.search(text))


def _narrow(array: pa.Array) -> pa.Array:
    """Returns float64 as float32, faster than the general cast, which reports any overflow.

    Arrow could parse float32 itself, but would then round some numbers unlike other formats.
    """
    if array.type != pa.float64():
        return array
    narrow = array.cast(pa.float32())
    return array if pc.is_inf(narrow).true_count else narrow


def parse_with_python(lines: Lines, use: Callable[[list[Json]], T]) -> T:
    """Returns what `use` makes of the rows, or raises a DataError with the first bad `row`."""
    texts = lines.text.decode(errors="surrogateescape").split("\n")[:-1]
    try:
        return use([_parse_object(text) for text in texts])
    except (ValueError, RecursionError):
        for row, text in enumerate(texts):
            try:
                use([_parse_object(text)])
            except DataError as error:
                raise DataError(error.reason, row=row, feature=error.feature) from None
            except (ValueError, RecursionError) as error:
                fault = error.msg if isinstance(error, json.JSONDecodeError) else error
                reason = f"the line is not one JSON object ({fault}): {text[:60]!r}"
                raise DataError(reason, row=row) from None
        raise


def _parse_object(text: str) -> Json:
    row = _DECODER.decode(text)
    if not isinstance(row, tuple):
        raise ValueError("it does not start with a brace")
    return row


def index_keys(pairs: Json, wanted: Callable[[str], bool]) -> dict[str, Json]:
    """Returns an object's values by key. Raises a DataError if it has a wanted key twice."""
    values = dict(pairs)
    if len(values) < len(pairs):
        seen = set()
        for key in filter(wanted, (key for key, _ in pairs)):
            if key in seen:
                raise DataError(f"an object has the key {quote(key)} twice", feature=key)
            seen.add(key)
    return values


def _convert_objects(objects: list[Json], columns: Sequence[Column]) -> pa.StructArray:
    """Returns objects or Nones as structs. All leaves are text, for the cast that follows."""
    names = {column.name for column in columns}
    rows = [index_keys(pairs or (), names.__contains__) for pairs in objects]
    children = []
    for column in columns:
        values = [row.get(column.name) for row in rows]
        has_lists = column.may_be_list and list in map(type, values)
        children.append(_convert(values, column, column.depth or int(has_lists)))
    type_ = pa.struct((c.name, child.type) for c, child in zip(columns, children, strict=True))
    validity = pa.array([pairs is not None for pairs in objects], pa.bool_()).buffers()[1]
    return pa.Array.from_buffers(type_, len(objects), [validity], children=children)


def _convert(values: list[Json], column: Column, depth: int) -> pa.Array:
    is_number = pa.types.is_integer(column.wanted) or pa.types.is_floating(column.wanted)
    if not is_number or (depth and column.depth):
        values = [None if value == NAN else value for value in values]
    if depth:
        lists = [v if isinstance(v, list) else [] if v is None else [v] for v in values]
        return pa.LargeListArray.from_arrays(
            make_splits(np.array([len(items) for items in lists], np.int64)),
            _convert([item for items in lists for item in items], column, depth - 1),
            mask=pa.array([value is None for value in values], pa.bool_()),
        )
    if pa.types.is_struct(column.wanted):
        for value in values:
            if not isinstance(value, tuple | None):
                reason = f"column {quote(column.name)} holds {_write(value):.60}, not a struct"
                raise DataError(reason, feature=column.name)
        return _convert_objects(values, column.fields)
    if is_number or column.wanted == pa.bool_():
        values = [_spell_number(value, column.wanted) for value in values]
    texts = [value if isinstance(value, str | None) else _write(value) for value in values]
    if column.wanted == pa.large_binary():  # the file's bytes need not be UTF-8
        return pa.array([t and t.encode(errors="surrogateescape") for t in texts], column.wanted)
    return pa.array(texts, TEXT) if texts.count(None) < len(texts) else pa.nulls(len(texts))


def _spell_number(value: Json, wanted: pa.DataType) -> Json:
    """Returns a boolean as 0 or 1, and 180.0 as 180 if an integer is wanted."""
    if isinstance(value, bool):
        return "1" if value else "0"
    if isinstance(value, bytes) and not value.isdigit() and pa.types.is_integer(wanted):
        number = float(value)
        if number.is_integer() and abs(number) < EXACT_INTEGERS:
            return str(int(number))
    return value


def _write(value: Json) -> str:
    """Returns a value's JSON text, spaced as by `json.dumps`, with its numbers as written."""
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, list):
        return f"[{', '.join(map(_write, value))}]"
    if isinstance(value, tuple):
        return "{" + ", ".join(f"{_write_json(key)}: {_write(item)}" for key, item in value) + "}"
    return _write_json(value)
