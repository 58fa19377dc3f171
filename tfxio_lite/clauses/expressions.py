"""A pyarrow.compute expression as a formula. It sees plain columns, not the common encoding."""

import dataclasses
import hashlib
import itertools
import pickle
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from tfxio_lite.clauses.clause import Origins
from tfxio_lite.clauses.large_sets import SplitExpression, split_large_sets
from tfxio_lite.encoding.casts import find_first_failure
from tfxio_lite.encoding.columns import is_list, make_lists, make_structs, split_lists
from tfxio_lite.encoding.joining import cast_to_schema
from tfxio_lite.encoding.types import is_text
from tfxio_lite.encoding.unwrapping import restore_column, take_single_values
from tfxio_lite.errors import DataError, SchemaError, describe_unknown

# pyarrow has no call that lists an expression's columns, but its error names one that is missing.
_MISSING = re.compile(
    r"No match for (?:FieldRef\.Nested\()?FieldRef\.Name\((.*?)\)(?: in | Field)", re.DOTALL
)
_NAME_END = re.compile(r"\)(?= in | Field)")
_POSITION = re.compile(r"(?:Nested\(FieldRef\.|(?<!FieldRef\.))FieldPath\((-?\d+)")
# Some of Arrow's functions need all text in one type, and a constant is a string or a binary.
_TEXT_TYPES = (None, pa.string(), pa.binary())
_MOST_TRIALS = 1000  # of which columns are single values


@dataclasses.dataclass(frozen=True, eq=False)
class Expression:
    """An expression that has been checked against a source's columns.

    Attributes:
        expression: The expression that the user gave.
        columns: The encoded fields of the columns that it reads.
        scalars: Those of them whose lists it sees as single values.
        positions: The columns that it names by their number, as `pc.field(0)` does.
        text_type: The type in which it sees all text, if the columns' own do not fit it.
    """

    expression: pc.Expression
    columns: pa.Schema
    scalars: frozenset[str] = frozenset()
    positions: Mapping[int, str] = dataclasses.field(default_factory=dict)
    text_type: pa.DataType | None = None

    @property
    def inputs(self) -> list[str]:
        return list(self.columns.names)

    @cached_property
    def split(self) -> SplitExpression:
        """The expression in the form that it is computed in."""
        return split_large_sets(self.expression)

    @cached_property
    def checksum(self) -> str | None:
        """A hash of the whole expression. None if it numbers a field, as not all such serialize."""
        if has_field_numbers(self.expression):
            return None
        return hashlib.sha256(self.serialize()).hexdigest()

    def describe(self) -> object:
        text = str(self.expression)  # which leaves out the middle of a long set of values
        found = self.serialize() if "..." in text else text
        return (found, sorted(self.positions.items())) if self.positions else found

    def serialize(self) -> bytes:
        """Returns the whole expression: pickled, or as Substrait if it has a column's number."""
        if not has_field_numbers(self.expression):
            return pickle.dumps(self.expression, protocol=4)
        schema = self.make_plain().schema
        return bytes(self.expression.to_substrait(schema, allow_arrow_extensions=True))

    def __getstate__(self) -> dict[str, object]:
        state = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        if has_field_numbers(self.expression):
            state["expression"] = self.serialize()
        return state

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        if isinstance(state["expression"], bytes):
            vars(self)["expression"] = pc.Expression.from_substrait(state["expression"])

    def evaluate(self, batch: pa.RecordBatch, origins: Origins) -> pa.Array:
        plain = self.make_plain(batch)
        try:
            return _compute_split(self.split, plain)
        except pa.ArrowInvalid as error:
            row = find_first_failure(plain, lambda rows: _compute_split(self.split, rows))
            raise DataError(f"{self.expression} fails: {error}", row=row) from None

    def make_plain(self, batch: pa.RecordBatch | None = None) -> pa.RecordBatch:
        """Returns the columns as the expression sees them; without a batch, with no rows."""
        if batch is None:
            batch = pa.RecordBatch.from_pylist([], self.columns)
        batch = cast_to_schema(batch, self.columns)
        if not batch.num_columns:
            return batch
        operands = {}
        for field, column in zip(self.columns, batch.columns, strict=True):
            restored = restore_column(column, field, guess=False)
            operands[field.name] = _to_operand(
                restored, field.name, self.text_type, as_scalars=field.name in self.scalars
            )
        # Nulls stand in for the unread columns before one that is named by its number.
        numbered = range(max(self.positions, default=-1) + 1)
        names = [self.positions.get(at, f"##UNREAD {at}##") for at in numbered]
        names += [name for name in operands if name not in names]
        arrays = [operands[name] if name in operands else pa.nulls(len(batch)) for name in names]
        return pa.RecordBatch.from_arrays(arrays, names)

    def find_type(self) -> pa.DataType:
        """Returns the type of its values, or raises Arrow's error if the columns do not fit."""
        return _compute_split(self.split, self.make_plain()).type


def bind(
    expression: pc.Expression, schema: Mapping[str, pa.Field], is_single: Callable[[str], bool]
) -> Expression:
    """Finds which columns an expression reads, and which of them it takes for single values.

    Many schemas do not say that a feature has one value. So a column of lists is seen as single
    values whenever the expression makes sense only that way.

    Args:
        expression: The expression that the user gave.
        schema: The source's encoded fields by name, in their order.
        is_single: Tells whether a column is known to hold one value at most.

    Raises:
        SchemaError: If a column is unknown, or has a type that the expression does not take.
    """
    positions = _find_positions(expression, schema)
    split = split_large_sets(expression)
    fields = [schema[name] for name in positions.values()]
    while True:
        columns = pa.schema(fields)
        errors = []
        choices = itertools.islice(_list_scalar_choices(columns.names, is_single), _MOST_TRIALS)
        for scalars, text_type in itertools.product(choices, _TEXT_TYPES):
            bound = Expression(expression, columns, scalars, positions, text_type)
            try:
                _compute_split(split, bound.make_plain())
            except pa.ArrowException as error:
                errors.append(str(error))
            else:
                return bound
            missing = _find_missing(errors[-1], schema)
            if missing is not None and missing not in columns.names:
                fields.append(schema[missing])
                break
        else:
            # The second choice has only single values, which is what most users mean.
            reason = errors[len(_TEXT_TYPES)].partition("\n")[0]
            raise SchemaError(f"{expression} does not fit its columns: {reason}")


def has_field_numbers(expression: pc.Expression) -> bool:
    """Tells whether an expression names a field by its number. pyarrow cannot pickle those."""
    if "FieldPath(" not in str(expression):
        return False
    try:
        pickle.dumps(expression)
    except pa.ArrowNotImplementedError:
        return True
    return False


def _find_positions(expression: pc.Expression, schema: Mapping[str, pa.Field]) -> dict[int, str]:
    """Returns the columns that an expression names by their number."""
    numbers = _POSITION.findall(str(expression)) if has_field_numbers(expression) else []
    positions = {}
    for number in map(int, numbers):
        if not 0 <= number < len(schema):
            raise SchemaError(f"there is no column number {number}, but {len(schema)} from 0 on")
        positions[number] = list(schema)[number]
    return positions


def _find_missing(error: str, schema: Mapping[str, pa.Field]) -> str | None:
    """Returns the column that Arrow's error asks for, if it asks for one."""
    if not (match := _MISSING.match(error)):
        return None
    rest = error[match.start(1) :]  # the name itself may contain ") in "
    names = [rest[: end.start()] for end in _NAME_END.finditer(rest)]
    known = [name for name in names if name in schema]
    if not known:
        raise SchemaError(describe_unknown("column", match[1], schema))
    return known[-1]


def _list_scalar_choices(
    names: Sequence[str], is_single: Callable[[str], bool]
) -> Iterator[frozenset[str]]:
    """Yields the sets of columns to see as single values, the likeliest first."""
    yield frozenset(filter(is_single, names))
    for count in range(len(names) + 1):
        for lists in itertools.combinations(names, count):
            yield frozenset(names).difference(lists)


def _compute_split(split: SplitExpression, batch: pa.RecordBatch) -> pa.Array:
    for test in split.tests:
        found = test.values.test(compute(test.operand, batch))
        batch = batch.append_column(test.name, found)
    return compute(split.rest, batch)


def compute(expression: pc.Expression, batch: pa.RecordBatch) -> pa.Array:
    """Returns an expression's value for each row of plain columns."""
    from pyarrow import acero  # slow to import

    rows = acero.TableSourceNodeOptions(pa.Table.from_batches([batch]))
    nodes = [
        acero.Declaration("table_source", rows),
        acero.Declaration("project", acero.ProjectNodeOptions([expression])),
    ]
    values = acero.Declaration.from_sequence(nodes).to_table(use_threads=False).column(0)
    return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()


def _to_operand(
    array: pa.Array, name: str, text_type: pa.DataType | None, *, as_scalars: bool
) -> pa.Array:
    """Views bytes as text, unchecked. With `as_scalars`, unwraps lists of one value."""
    if text_type and not pa.types.is_nested(array.type) and is_text(array.type):
        return array.cast(pa.large_binary()).cast(pa.binary()).view(text_type)
    if array.type in (pa.large_binary(), pa.binary_view(), pa.string_view()):
        return array.cast(pa.large_binary()).view(pa.large_string())
    if pa.types.is_struct(array.type):
        children = [
            _to_operand(child, name, text_type, as_scalars=as_scalars) for child in array.flatten()
        ]
        fields = [field.with_type(c.type) for field, c in zip(array.type, children, strict=True)]
        return make_structs(pa.struct(fields), len(array), children, array)
    if not is_list(array.type):
        return array
    if not as_scalars:
        splits, items = split_lists(array)
        return make_lists(splits, _to_operand(items, name, text_type, as_scalars=False), array)
    problem = (
        "but the expression takes it for one; "
        "use a list function such as pc.list_element, or a function of the batch"
    )
    values = take_single_values(array, name, problem)
    return _to_operand(values, name, text_type, as_scalars=True)
