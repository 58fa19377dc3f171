"""Takes each `isin` with a large set out of an expression, so that the set is hashed only once.

pyarrow has no call that shows an expression's parts, but it pickles one as an Arrow file. The
file's one row holds the constants and options, and its metadata lists the parts in order:

    call: is_in, field_ref: id, options: 0, end: is_in

An expression that is stored in any other way stays whole, which is only slower.
"""

import struct
from collections.abc import Callable
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from tfxio_lite.steps.value_sets import ValueSet, can_hash

_MOST_SMALL_VALUES = 2**10
_MATCH_NULLS, _SKIP_NULLS = 0, 1  # Arrow's NullMatchingBehavior
_MESSAGE_HEADER, _SCHEMA_METADATA, _KEY, _VALUE = 2, 2, 0, 1  # fields of Arrow's flatbuffers
_MESSAGE_PREFIX_BYTES = 8

_Part = tuple[bytes, bytes]


class SetTest(NamedTuple):
    """One `isin` that was taken out.

    Attributes:
        name: The column that stands for its result.
        operand: What it looks up. That may read the columns of earlier tests.
        inputs: The columns that the operand reads.
    """

    name: str
    operand: pc.Expression
    inputs: frozenset[str]
    values: ValueSet


class SplitExpression(NamedTuple):
    """An expression as the tests of its large sets, and the rest, which reads their results."""

    rest: pc.Expression
    tests: tuple[SetTest, ...] = ()


def split_large_sets(expression: pc.Expression) -> SplitExpression:
    """Returns an expression's tests of large sets, the innermost first, and the rest of it."""
    whole = SplitExpression(expression)
    if "..." not in str(expression):  # which stands for the middle of a long set
        return whole
    try:
        load, (serialized,) = expression.__reduce__()
        row = pa.ipc.open_file(serialized).get_batch(0)
    except (pa.ArrowException, ValueError):
        return whole
    if not row.schema.metadata:
        return whole
    parts: list[_Part] = []
    starts = []  # in `parts`, of the calls that have not ended
    tests: list[SetTest] = []
    for key, text in _list_metadata(row.schema):
        parts.append((key, text))
        if key == b"call":
            starts.append(len(parts) - 1)
        if key != b"end":
            continue
        start = starts.pop()
        if text == b"is_in" and (values := _find_large_set(row, parts[-2])):
            name, operand = f"##SET {len(tests)}##", parts[start + 1 : -2]
            inputs = frozenset(text.decode() for key, text in operand if key == b"field_ref")
            tests.append(SetTest(name, _join_parts(operand, row, load), inputs, values))
            parts[start:] = [(b"field_ref", name.encode())]
    return SplitExpression(_join_parts(parts, row, load), tuple(tests)) if tests else whole


def _find_large_set(row: pa.RecordBatch, part: _Part) -> ValueSet | None:
    """Returns the set in the options of an `isin`, unless it is left to Arrow."""
    key, index = part
    if key != b"options":
        return None
    options = row.column(int(index))[0]
    if not {"value_set", "null_matching_behavior"} <= set(options):
        return None
    values = options["value_set"].values
    nulls = options["null_matching_behavior"].as_py()
    is_large = len(values) > _MOST_SMALL_VALUES
    if is_large and can_hash(values.type) and nulls in (_MATCH_NULLS, _SKIP_NULLS):
        return ValueSet(values, skip_nulls=nulls == _SKIP_NULLS)
    return None


def _join_parts(
    parts: list[_Part], row: pa.RecordBatch, load: Callable[[pa.Buffer], pc.Expression]
) -> pc.Expression:
    """Returns the expression of some parts. The constants that they do not use are not copied."""
    used = {int(text) for key, text in parts if key in (b"literal", b"options")}
    columns = [column if at in used else pa.nulls(1) for at, column in enumerate(row.columns)]
    schema = pa.schema([("", column.type) for column in columns], pa.KeyValueMetadata(parts))
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, schema) as writer:
        writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=schema))
    return load(sink.getvalue())


def _list_metadata(schema: pa.Schema) -> list[_Part]:
    """Reads a schema's metadata from its flatbuffer, as `schema.metadata` drops repeated keys."""
    data = schema.serialize().to_pybytes()

    def read(format: str, at: int) -> int:
        return int(struct.unpack_from(format, data, at)[0])

    def follow(at: int) -> int:
        return at + read("<I", at)

    def find_field(table: int, number: int) -> int:
        offsets = table - read("<i", table) + 4
        return follow(table + read("<H", offsets + 2 * number))

    def read_string(at: int) -> bytes:
        return bytes(data[at + 4 : at + 4 + read("<I", at)])

    header = find_field(follow(_MESSAGE_PREFIX_BYTES), _MESSAGE_HEADER)
    vector = find_field(header, _SCHEMA_METADATA)
    pairs = [follow(vector + 4 + 4 * index) for index in range(read("<I", vector))]
    return [(read_string(find_field(p, _KEY)), read_string(find_field(p, _VALUE))) for p in pairs]
