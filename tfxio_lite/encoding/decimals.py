"""Makes numbers of long decimals, which batches hold as text so that no digit is lost."""

from collections.abc import Container

import pyarrow as pa

from tfxio_lite.encoding.casts import cast_column
from tfxio_lite.encoding.columns import (
    SOURCE_TYPE,
    Path,
    find_leaves,
    strip_list_types,
    wrap_in_lists,
)
from tfxio_lite.encoding.types import get_source_type


def is_long_decimal(leaf: pa.Field) -> bool:
    """Returns whether an encoded field holds the text of decimals."""
    is_decimal = (leaf.metadata or {}).get(SOURCE_TYPE, b"").startswith(b"decimal")
    return bool(is_decimal and strip_list_types(leaf.type)[0] == pa.large_binary())


def choose_number_type(leaf: pa.Field) -> pa.DataType:
    """Returns int64 for whole decimals, which are often ids that a float would change."""
    return pa.float64() if _has_fraction(leaf) else pa.int64()


def _has_fraction(leaf: pa.Field) -> bool:
    source = get_source_type(leaf)
    return source is not None and bool(source.scale)


def parse_decimals(
    column: pa.Array, field: pa.Field, paths: Container[Path], number: pa.DataType
) -> pa.Array:
    """Returns an encoded column with numbers of a type in the leaves at these paths.

    Raises:
        DataError: With the `row` of a value that does not fit.
    """
    target = _retype(field, (field.name,), paths, number)
    return cast_column(column, target, target.type)


def parse_fractions(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Returns a batch with floats for the long decimals that have a fraction, for statistics."""
    if b"decimal" not in batch.schema.serialize().to_pybytes():  # quicker than a look at each field
        return batch
    for index, field in enumerate(batch.schema):
        leaves = find_leaves([field])
        if paths := [p for p, f in leaves if is_long_decimal(f) and _has_fraction(f)]:
            column = parse_decimals(batch.column(index), field, paths, pa.float64())
            batch = batch.set_column(index, field.name, column)
    return batch


def _retype(field: pa.Field, path: Path, paths: Container[Path], number: pa.DataType) -> pa.Field:
    item, depth = strip_list_types(field.type)
    if pa.types.is_struct(item):
        item = pa.struct([_retype(child, (*path, child.name), paths, number) for child in item])
    return pa.field(field.name, wrap_in_lists(number if path in paths else item, depth))
