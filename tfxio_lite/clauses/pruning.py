"""Tells from the bounds of some rows whether a filter can keep any of them.

Arrow does the reasoning, as it does for the folders of a data set: it simplifies the filter under
a guarantee, such as `x >= 1 and x <= 5`. Null and NaN lie outside every range, so each is a case
of its own, and rows are passed over only if every case rules them out.
"""

import functools
import itertools
import math
import operator
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from tfxio_lite.clauses.expressions import compute
from tfxio_lite.clauses.large_sets import SetTest, SplitExpression
from tfxio_lite.encoding.types import is_text
from tfxio_lite.formats.bounds import Bounds

_MOST_COMBINATIONS = 27  # of the columns' cases; past this, each column is tried by itself
# Against a range, Arrow takes a NaN constant for the greatest number, and some casts for exact.
_MISLEADS_RANGES = re.compile(r"\bnan\b|\bcast\(")


def may_match(split: SplitExpression, schema: pa.Schema, bounds: Mapping[str, Bounds]) -> bool:
    """Returns False only if no row within the bounds can make an expression true.

    Args:
        split: The filter.
        schema: The columns that it reads, in the types that it sees them in.
        bounds: What is known of some columns, in a file's own types.
    """
    expression, tests = split
    for test in tests:
        with suppress(pa.ArrowException):  # such as a bound that cannot be cast; the rows will tell
            if (result := _find_set_result(test, schema, bounds)) is not None:
                bounds = {**bounds, test.name: Bounds.of_constant(pa.scalar(result))}
        schema = schema.append(pa.field(test.name, pa.bool_()))
    use_ranges = not _MISLEADS_RANGES.search(str(expression))
    known = [field for field in schema if field.name in bounds]
    columns = [_list_cases(field, bounds[field.name], use_ranges) for field in known]
    columns = [cases for cases in columns if cases]
    if not columns:
        return True
    if math.prod(map(len, columns)) > _MOST_COMBINATIONS:
        return all(_may_hold(expression, schema, cases) for cases in columns)
    combined = [functools.reduce(operator.and_, cases) for cases in itertools.product(*columns)]
    return _may_hold(expression, schema, combined)


def _find_set_result(test: SetTest, schema: pa.Schema, bounds: Mapping[str, Bounds]) -> bool | None:
    """Returns what the test of a large set gives for all rows within the bounds, if it is sure."""
    if not test.inputs or not test.inputs <= bounds.keys() & schema.names:
        return None
    fields = [schema.field(name) for name in test.inputs]
    constants = {field.name: _find_constant(field, bounds[field.name]) for field in fields}
    if all(constant is not None for constant in constants.values()):
        return bool(test.values.test(compute(test.operand, pa.record_batch(constants))).true_count)
    field, known = fields[0], bounds[fields[0].name]
    if not (test.operand.equals(pc.field(field.name)) and _keeps_order(known, field.type)):
        return None
    if known.may_be_null and test.values.matches_null:
        return None
    if known.may_be_nan and pa.types.is_floating(field.type) and test.values.may_have_nan:
        return None
    least, greatest = known.least.cast(field.type), known.greatest.cast(field.type)
    return None if test.values.may_have_between(least, greatest) else False


def _find_constant(field: pa.Field, bounds: Bounds) -> pa.Array | None:
    """Returns the one value that all rows have, as an array, if the bounds show one."""
    if bounds.is_all_null:
        return pa.nulls(1, field.type)
    is_constant = bounds.least == bounds.greatest and not bounds.may_be_null
    if is_constant and _keeps_order(bounds, field.type) and not pa.types.is_floating(field.type):
        return pa.repeat(bounds.least.cast(field.type), 1)
    return None


def _list_cases(field: pa.Field, bounds: Bounds, use_ranges: bool) -> list[pc.Expression]:
    """Returns guarantees such that every row meets one, or [] if the bounds are of no use."""
    column = pc.field(field.name)
    if bounds.is_all_null:
        return [column.is_null()]
    if not _keeps_order(bounds, field.type):
        return []
    try:
        least, greatest = bounds.least.cast(field.type), bounds.greatest.cast(field.type)
    except pa.ArrowException:
        return []
    is_float = pa.types.is_floating(field.type)
    if least == greatest and not is_float:  # 0.0 and -0.0 are equal, but not the same
        cases = [column == least]
    elif use_ranges:
        cases = [(column >= least) & (column <= greatest)]
    else:
        return []
    if bounds.may_be_null:
        cases.append(column.is_null())
    if bounds.may_be_nan and is_float:
        # No row equals NaN, but Arrow reads this guarantee as "substitute NaN for the column".
        cases.append(column == pa.scalar(math.nan, field.type))
    return cases


def _keeps_order(bounds: Bounds, target: pa.DataType) -> bool:
    """Tells whether the bounds still hold once they and their column are cast to a type."""
    source = bounds.type
    if pa.types.is_floating(target):
        is_number = pa.types.is_integer(source) or pa.types.is_floating(source)
        return bool(is_number and target != pa.float16())
    if pa.types.is_integer(target):
        return bool(pa.types.is_integer(source) or pa.types.is_boolean(source))
    if is_text(target):
        return is_text(source) or (pa.types.is_integer(source) and bounds.least == bounds.greatest)
    are_timestamps = pa.types.is_timestamp(source) and pa.types.is_timestamp(target)
    return bool(are_timestamps or source == target)


def _may_hold(
    expression: pc.Expression, schema: pa.Schema, guarantees: Sequence[pc.Expression]
) -> bool:
    """Tells whether an expression may be true under any of the guarantees.

    pyarrow simplifies an expression only to choose a data set's fragments. So each guarantee gets
    an empty one, which is never read.
    """
    from pyarrow import dataset  # slow to import, and only filters need it

    format = dataset.IpcFileFormat()
    nothing = pa.py_buffer(b"")
    fragments = [format.make_fragment(nothing, partition_expression=g) for g in guarantees]
    try:
        left = dataset.FileSystemDataset(fragments, schema, format).get_fragments(expression)
        return next(iter(left), None) is not None
    except pa.ArrowException:  # such as a division by a bound of 0; the rows will tell
        return True
