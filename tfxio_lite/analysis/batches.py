"""Joins batches whose columns differ, and takes batches out of the common encoding."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from ..columns import (
    SEQUENCE,
    SOURCE_SHAPE,
    Path,
    batch_of,
    is_list,
    joined,
    leaves,
    lists_of,
    nested,
    null_mask,
    source_shape,
    unnest,
    unnested,
)
from ..errors import DataError, quoted
from ..formats.table_types import Clash, is_text, merged_fields, source_type
from ..formats.table_values import absent, conform
from ..limits import Limits


def concat(batches: Iterable[pa.RecordBatch], *, limits: Limits | None = None) -> pa.RecordBatch:
    """One batch of all rows. Columns are matched by name, and are null where a batch lacks them.

    Raises:
        DataError: If two batches give a feature types that clash, or past `limits`.
    """
    given = [batches] if isinstance(batches, pa.RecordBatch) else batches
    parts = list(bounded(given, limits or Limits(), joining=True))
    schema = unified(part.schema for part in parts)
    if not schema.names:
        return batch_of([], schema, sum(part.num_rows for part in parts))
    whole = joined([widened(part, schema) for part in parts])
    return batch_of(whole.columns, schema, whole.num_rows)


def bounded(
    batches: Iterable[pa.RecordBatch], limits: Limits, joining: bool
) -> Iterator[pa.RecordBatch]:
    """Refuses batches that bring ever new features. If `joining`, their nulls count too."""
    features: set[Path] = set()
    last, width, rows, cells = None, 0, 0, 0
    for batch in batches:
        if not isinstance(batch, pa.RecordBatch):
            raise TypeError(f"expected a pyarrow.RecordBatch, not a {type(batch).__name__}")
        if last is None or not batch.schema.equals(last):
            own = [path for path, _ in leaves(batch.schema)]
            features.update(own)
            last, width = batch.schema, len(own)
        rows, cells = rows + len(batch), cells + len(batch) * width
        if len(features) > max(limits.max_features, width):
            raise _too_wide("more features", limits, "max_features")
        if joining:
            check_nulls(rows * len(features) - cells, limits)
        yield batch


def check_nulls(count: int, limits: Limits) -> None:
    """`count` cells are needed where batches lack each other's features."""
    if count > limits.max_cells:
        raise _too_wide("more nulls for the features that some of them lack", limits, "max_cells")


def _too_wide(what: str, limits: Limits, name: str) -> DataError:
    return DataError(
        f"without a schema to select from them, these rows need {what} than {limits.refusal(name)}"
    )


def unified(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """The schema that holds the batches of all these. Sorted columns stay sorted."""
    whole = last = None
    for schema in schemas:
        if whole is None:
            whole = schema
        elif not schema.equals(last, check_metadata=True):
            whole = pa.schema(_merged_fields(list(whole), list(schema), ()), whole.metadata)
        last = schema
    return pa.schema([]) if whole is None else whole


def _merged_fields(first: list[pa.Field], second: list[pa.Field], parent: Path) -> list[pa.Field]:
    merged = {field.name: field for field in first}
    for field in second:
        known = merged.setdefault(field.name, field)
        if not known.equals(field, check_metadata=True):
            merged[field.name] = _merged(known, field, (*parent, field.name))
    if len(merged) == len(first):
        return list(merged.values())
    # A column of raw records comes last, whatever its name.
    is_raw = first and first[-1] == second[-1] and first[-1].type == nested(pa.large_binary(), 1)
    raw = first[-1].name if is_raw and not parent and not first[-1].metadata else None

    def place(field: pa.Field) -> tuple[bool, bool, str]:
        return field.name == raw, field.name == SEQUENCE, field.name

    if all(fields == sorted(fields, key=place) for fields in (first, second)):
        return sorted(merged.values(), key=place)
    return sorted(merged.values(), key=lambda field: field.name == SEQUENCE)


def _merged(first: pa.Field, second: pa.Field, path: Path) -> pa.Field:
    (a, a_depth), (b, b_depth) = unnested(first.type), unnested(second.type)
    ours, theirs = first.metadata or {}, second.metadata or {}
    shared = {key: value for key, value in ours.items() if theirs.get(key) == value} or None
    if source_type(first) is not None and source_type(second) is not None:
        with contextlib.suppress(Clash):
            return merged_fields([first], [second])[0]
    elif (a == pa.null() and a_depth <= b_depth) or (b == pa.null() and b_depth <= a_depth):
        untyped_first = a == pa.null() and a_depth <= b_depth
        typed, depth = (second, a_depth) if untyped_first else (first, b_depth)
        kept = dict(typed.metadata or {})
        if depth and SOURCE_SHAPE not in (shared or {}):  # the untyped lists have any length
            kept.pop(SOURCE_SHAPE, None)
        return pa.field(typed.name, typed.type, metadata=kept or None)
    elif a_depth == b_depth and (item := _merged_item(a, b, path)) is not None:
        return pa.field(first.name, nested(item, a_depth), metadata=shared)
    name = ".".join(path)
    reason = f"holds {_described(first)} in one batch, but {_described(second)} in another"
    raise DataError(f"feature {quoted(name)} {reason}", feature=name)


def _merged_item(a: pa.DataType, b: pa.DataType, path: Path) -> pa.DataType | None:
    types = pa.types
    if types.is_struct(a) or types.is_struct(b):
        both = types.is_struct(a) and types.is_struct(b)
        return pa.struct(_merged_fields(list(a), list(b), path)) if both else None
    if a == b:
        return a
    if is_text(a) and is_text(b):
        return pa.large_binary()
    if types.is_floating(a) and types.is_floating(b):
        return pa.float64()
    return pa.int64() if types.is_integer(a) and types.is_integer(b) else None


def _described(field: pa.Field) -> str:
    item, depth = unnested(field.type)
    leaf = "records" if pa.types.is_struct(item) else source_type(field) or item
    return "lists of " * depth + str(leaf)


def widened(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """The batch under a schema that `unified` made from its own and others."""
    if batch.schema.equals(schema, check_metadata=True):
        return batch
    found = {field.name: (field, batch.column(at)) for at, field in enumerate(batch.schema)}
    columns = []
    for field in schema:
        own, column = found.get(field.name, (None, None))
        if own is None:
            column = absent(batch.num_rows, field.type)
        elif not own.equals(field, check_metadata=True):
            # By way of the source type, as the two may count time in different units.
            column = conform(_decoded(column, own, guess=False), field, field.type)
        columns.append(column)
    return batch_of(columns, schema, batch.num_rows)


def restored(batch: pa.RecordBatch) -> pa.RecordBatch:
    """A table's columns in the shapes and types that their field metadata names."""
    columns, fields = _all_decoded(batch.columns, batch.schema, guess=False)
    return batch_of(columns, pa.schema(fields, batch.schema.metadata), batch.num_rows)


def unwrap(batch: pa.RecordBatch | pa.Table) -> Any:
    """The batch or table with plain columns in place of lists of one, for pandas and SQL.

    A table's columns get their source shapes and types back. Other lists are unwrapped if each
    holds one value or is null, and their bytes become strings if all are UTF-8.

    Example: `unwrap(io.ToTable()).to_pandas()`
    """
    if not isinstance(batch, pa.RecordBatch | pa.Table):
        raise TypeError(f"unwrap takes a RecordBatch or a Table, not a {type(batch).__name__}")
    if not batch.num_columns:
        return batch
    arrays = (c.combine_chunks() if isinstance(c, pa.ChunkedArray) else c for c in batch.columns)
    columns, fields = _all_decoded(arrays, batch.schema, guess=True)
    return type(batch).from_arrays(columns, schema=pa.schema(fields, batch.schema.metadata))


def _all_decoded(
    arrays: Iterable[pa.Array], fields: Iterable[pa.Field], guess: bool
) -> tuple[list[pa.Array], list[pa.Field]]:
    columns, described = [], []
    for array, field in zip(arrays, fields, strict=True):
        column = _decoded(array, field, guess)
        columns.append(column)
        described.append(field if column is array else pa.field(field.name, column.type))
    return columns, described


def _decoded(array: pa.Array, field: pa.Field, guess: bool) -> pa.Array:
    """With `guess`, the values decide what the metadata does not."""
    shape = source_shape(field)
    is_known = shape is not None or any(source_type(leaf) for _, leaf in leaves([field]))
    if not is_known and (not guess or pa.types.is_map(array.type)):
        return array
    levels = []
    while is_list(array.type):
        splits, items = unnest(array)
        levels.append((splits, array))
        array = items
    if pa.types.is_struct(array.type):
        children, fields = _all_decoded(array.flatten(), unnested(field.type)[0], guess)
        array = pa.Array.from_buffers(
            pa.struct(fields), len(array), _validity(array), -1, 0, children
        )
    else:
        array = _leaves_as(array, source_type(field), guess)
    for depth, (splits, lists) in reversed(list(enumerate(levels))):
        lengths = np.diff(splits)[~null_mask(lists)]
        if shape is not None:
            size = shape[depth] if shape else None
            if (lengths != (1 if size is None else size)).any():
                reason = f"does not have the shape {shape} that its field's metadata states"
                raise DataError(f"column {quoted(field.name)} {reason}", feature=field.name)
            array = _fixed(array, lists, size)
        elif not is_known and depth == len(levels) - 1 and _are_single(lengths, array):
            array = _fixed(array, lists, None)
        else:
            array = lists_of(splits, array, lists)
    return array


def _are_single(lengths: Any, items: pa.Array) -> bool:
    return not items.null_count and bool((lengths == 1).all())


def _validity(array: pa.Array) -> list[pa.Buffer | None]:
    return [array.is_valid().buffers()[1] if array.null_count else None]


def _fixed(items: pa.Array, lists: pa.Array, size: int | None) -> pa.Array:
    """The items of equally long lists as lists of a fixed size, or as scalars for None."""
    if lists.null_count:
        nulls = np.repeat(null_mask(lists), 1 if size is None else size)
        items = items.take(pa.array(np.cumsum(~nulls) - 1, mask=nulls))
    if size is None:
        return items
    type_ = pa.list_(items.type, size)
    return pa.Array.from_buffers(type_, len(lists), _validity(lists), children=[items])


def _leaves_as(array: pa.Array, source: pa.DataType | None, guess: bool) -> pa.Array:
    types = pa.types
    if source is None or (guess and "string" in str(source)):
        if guess and array.type in (pa.large_binary(), pa.binary()):
            for text in filter(None, (source, pa.large_string())):  # `source` may end at 2 GB
                with contextlib.suppress(pa.ArrowInvalid):
                    return array.cast(text)
        return array
    if array.type == source:
        return array
    if types.is_temporal(source):
        return array.cast(pa.int32() if source.bit_width == 32 else pa.int64()).view(source)
    if types.is_decimal(source):  # through text, as a float's shortest digits are the decimal's
        wide = pa.decimal256(source.precision, source.scale)
        return array.cast(pa.large_string()).cast(wide).cast(source)
    if "string" in str(source):  # a source's strings are kept even if they are not UTF-8
        array = array.view(pa.large_string())
    return array.cast(source)
