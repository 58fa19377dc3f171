"""Takes each `isin` with a large set out of an expression, so that the set is hashed only once.

Arrow hashes the set again for each batch. `split_large_sets` gives each such test a `ValueSet`,
which keeps its hash table, and leaves a column for the test's result in the expression.

pyarrow has no call that shows an expression's tree, but it pickles one as an Arrow file. The
file's one row holds the constants and options, and its metadata lists the tree's tokens in order:

    call: is_in, field_ref: id, options: 0, end: is_in

An expression that is stored in any other way stays whole, which is only slower.
"""

import bisect
import struct
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfxio_lite._native import _core
from tfxio_lite.encoding.columns import null_mask
from tfxio_lite.encoding.native import to_strings
from tfxio_lite.encoding.types import is_text

_MOST_SMALL_VALUES = 2**10  # of a set that is left to Arrow
_SAMPLED_VALUES = 2**12  # of a set, to look for one between two bounds
_MATCH_NULLS, _SKIP_NULLS = 0, 1  # Arrow's NullMatchingBehavior
_MESSAGE_HEADER, _SCHEMA_METADATA, _KEY, _VALUE = 2, 2, 0, 1  # fields of Arrow's flatbuffers
_MESSAGE_PREFIX_BYTES = 8
_WORD_BYTES = 4  # of an offset or a length in a flatbuffer

_Token = tuple[bytes, bytes]  # a key and its text, such as b"field_ref" and b"id"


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
    values: "ValueSet"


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
    tokens: list[_Token] = []
    starts = []  # in `tokens`, of the calls that have not ended
    tests: list[SetTest] = []
    for key, text in _list_metadata(row.schema):
        tokens.append((key, text))
        if key == b"call":
            starts.append(len(tokens) - 1)
        if key != b"end":
            continue
        start = starts.pop()
        if text == b"is_in" and (values := _find_large_set(row, tokens[-2])):
            name, operand = f"##SET {len(tests)}##", tokens[start + 1 : -2]
            inputs = frozenset(text.decode() for key, text in operand if key == b"field_ref")
            tests.append(SetTest(name, _join_tokens(operand, row, load), inputs, values))
            tokens[start:] = [(b"field_ref", name.encode())]
    return SplitExpression(_join_tokens(tokens, row, load), tuple(tests)) if tests else whole


def _find_large_set(row: pa.RecordBatch, token: _Token) -> "ValueSet | None":
    """Returns the set in the options of an `isin`, unless it is left to Arrow."""
    key, index = token
    if key != b"options":
        return None
    options = row.column(int(index))[0]
    if not {"value_set", "null_matching_behavior"} <= set(options):
        return None
    values = options["value_set"].values
    nulls = options["null_matching_behavior"].as_py()
    is_large = len(values) > _MOST_SMALL_VALUES
    if is_large and _can_hash(values.type) and nulls in (_MATCH_NULLS, _SKIP_NULLS):
        return ValueSet(values, skip_nulls=nulls == _SKIP_NULLS)
    return None


def _join_tokens(
    tokens: list[_Token], row: pa.RecordBatch, load: Callable[[pa.Buffer], pc.Expression]
) -> pc.Expression:
    """Returns the expression of some tokens. Constants that they do not use are not copied."""
    used = {int(text) for key, text in tokens if key in (b"literal", b"options")}
    columns = [column if at in used else pa.nulls(1) for at, column in enumerate(row.columns)]
    schema = pa.schema([("", column.type) for column in columns], pa.KeyValueMetadata(tokens))
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, schema) as writer:
        writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=schema))
    return load(sink.getvalue())


def _list_metadata(schema: pa.Schema) -> list[_Token]:
    """Reads a schema's metadata from its flatbuffer, as `schema.metadata` drops repeated keys."""
    data = schema.serialize().to_pybytes()

    def read(format: str, at: int) -> int:
        return int(struct.unpack_from(format, data, at)[0])

    def follow(at: int) -> int:
        return at + read("<I", at)

    def find_field(table: int, number: int) -> int:
        offsets = table - read("<i", table) + _WORD_BYTES  # past the two sizes in its vtable
        return follow(table + read("<H", offsets + 2 * number))

    def read_string(at: int) -> bytes:
        start = at + _WORD_BYTES
        return bytes(data[start : start + read("<I", at)])

    header = find_field(follow(_MESSAGE_PREFIX_BYTES), _MESSAGE_HEADER)
    vector = find_field(header, _SCHEMA_METADATA)
    pairs = [follow(vector + _WORD_BYTES * (1 + index)) for index in range(read("<I", vector))]
    return [(read_string(find_field(p, _KEY)), read_string(find_field(p, _VALUE))) for p in pairs]


class ValueSet:
    """Tests values as `pc.is_in` does, for a set that `_can_hash`. Threads may share it."""

    def __init__(self, values: pa.Array, skip_nulls: bool) -> None:
        self.values = values
        self.matches_null = bool(values.null_count) and not skip_nulls
        self._skip_nulls = skip_nulls
        self._by_type: dict[pa.DataType, _Members] = {}

    @cached_property
    def may_have_nan(self) -> bool:
        """Whether NaN may be in the set, as a float or as text that is cast to one."""
        if pa.types.is_floating(self.values.type):
            return bool(pc.is_nan(self.values).true_count)
        return not pa.types.is_integer(self.values.type)

    def test(self, values: pa.Array) -> pa.Array:
        """Returns whether each value is in the set."""
        if not len(values):  # Arrow checks the types. Only for text do they depend on all values
            needs_all = is_text(self.values.type) and not is_text(values.type)
            return pc.is_in(values, self.values if needs_all else self.values[:1])
        if not _can_hash(values.type):
            return pc.is_in(values, self.values, skip_nulls=self._skip_nulls)
        found = self._get_members(values.type).test(values)
        if values.null_count:
            found[null_mask(values)] = self.matches_null
        return pa.array(found)

    def may_have_between(self, least: pa.Scalar, greatest: pa.Scalar) -> bool:
        """Returns False only if no value from `least` to `greatest` is in the set."""
        if not _can_hash(least.type):
            return True
        members = self._get_members(least.type)
        keeps_order = members.type == least.type or any(
            is_kind(members.type) and is_kind(least.type)
            for is_kind in (pa.types.is_integer, is_text)
        )
        return not keeps_order or members.has_between(least, greatest)

    def _get_members(self, type_: pa.DataType) -> "_Members":
        """As in Arrow, the set is cast to the values' type if it fits, and else they to its."""
        if type_ not in self._by_type:
            try:
                values = self.values.cast(type_)
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
                values = self.values
            self._by_type.setdefault(type_, _Members(values.drop_null()))
        return self._by_type[type_]


class _Members:
    """A set's values in one type, without nulls. Floats are equal if their bits are."""

    def __init__(self, values: pa.Array) -> None:
        self.type = values.type
        self._values = _to_comparable(values)

    def test(self, values: pa.Array) -> NDArray[np.bool_]:
        """Returns whether each value is a member. The answer for a null means nothing."""
        return self._table.find(*to_strings(_to_comparable(values.cast(self.type)))) >= 0

    def has_between(self, least: pa.Scalar, greatest: pa.Scalar) -> bool:
        """Tells whether a member lies between two bounds. A sample mostly spares the sort."""
        low, high = _to_comparable(pa.array([least, greatest]).cast(self.type))
        sample = self._values[:: len(self._values) // _SAMPLED_VALUES + 1]
        if pc.and_(pc.greater_equal(sample, low), pc.less_equal(sample, high)).true_count:
            return True
        ordered = self._ordered
        index = bisect.bisect_left(ordered, low.as_py(), key=lambda value: value.as_py())
        return index < len(ordered) and bool(ordered[index].as_py() <= high.as_py())

    @cached_property
    def _table(self) -> _core.Vocabulary:
        return _core.Vocabulary(*to_strings(self._values))

    @cached_property
    def _ordered(self) -> pa.Array:
        """The members from least to greatest, without NaN."""
        return self._values.filter(pc.equal(self._values, self._values)).sort()


def _can_hash(type_: pa.DataType) -> bool:
    """Tells whether values are text, or numbers or times of at most 64 bits."""
    is_wrapper = isinstance(type_, pa.DictionaryType | pa.BaseExtensionType)
    if is_wrapper or type_.num_fields or pa.types.is_interval(type_):
        return False
    is_number = pa.types.is_integer(type_) or type_ in (pa.float32(), pa.float64())
    return bool(is_number or pa.types.is_temporal(type_) or is_text(type_))


def _to_comparable(values: pa.Array) -> pa.Array:
    """Returns text as bytes, and times as their counts."""
    if is_text(values.type):
        return values.cast(pa.large_binary())
    if pa.types.is_temporal(values.type):
        return values.view(pa.int32() if values.type.bit_width == 32 else pa.int64())
    return values
