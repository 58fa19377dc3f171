"""Joins batches whose columns differ."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from tfxio_lite.encoding.casts import cast_column, make_null_column
from tfxio_lite.encoding.columns import (
    Path,
    check_batch,
    find_leaves,
    join_batches,
    make_batch,
)
from tfxio_lite.encoding.unify import unify_schemas
from tfxio_lite.encoding.unwrapping import restore_column
from tfxio_lite.errors import DataError
from tfxio_lite.limits import Limits, describe_limit


def concat(batches: Iterable[pa.RecordBatch], *, limits: Limits | None = None) -> pa.RecordBatch:
    """Joins batches into one, even if their columns differ.

    Args:
        batches: Batches in the common encoding. Columns are matched by name, and are null in the
            rows of a batch that lacks them.
        limits: Bounds on the number of features, and of the nulls that are added. See Limits.

    Returns:
        A batch of all rows in their order, which shares no memory with the given ones.

    Raises:
        DataError: If two batches give a feature types that clash, or past `limits`.
        TypeError: If an item is not a RecordBatch.

    Example:
        batch = tfxio_lite.concat(io.RecordBatches())
    """
    given = [batches] if isinstance(batches, pa.RecordBatch) else batches
    checked = list(limit_features(given, limits or Limits(), joining=True))
    schema = unify_schemas(batch.schema for batch in checked)
    if not schema.names:
        return make_batch([], schema, sum(batch.num_rows for batch in checked))
    whole = join_batches([cast_to_schema(batch, schema) for batch in checked])
    return make_batch(whole.columns, schema, whole.num_rows)


def limit_features(
    batches: Iterable[pa.RecordBatch], limits: Limits, joining: bool
) -> Iterator[pa.RecordBatch]:
    """Yields the batches until they pass `max_features` or, if `joining`, `max_cells` nulls."""
    features: set[Path] = set()
    last = None
    width = rows = cells = 0
    for batch in batches:
        check_batch(batch)
        if last is None or not batch.schema.equals(last):
            own = [path for path, _ in find_leaves(batch.schema)]
            features.update(own)
            last, width = batch.schema, len(own)
        rows += len(batch)
        cells += len(batch) * width
        if len(features) > max(limits.max_features, width):
            raise _make_limit_error("more features", limits, "max_features")
        if joining:
            check_nulls(rows * len(features) - cells, limits)
        yield batch


def check_nulls(count: int, limits: Limits) -> None:
    """Raises a DataError if `count` nulls, for features that batches lack, pass `max_cells`."""
    if count > limits.max_cells:
        raise _make_limit_error(
            "more nulls for the features that some of them lack", limits, "max_cells"
        )


def _make_limit_error(what: str, limits: Limits, name: str) -> DataError:
    return DataError(
        f"without a schema to select from them, these rows need {what} "
        f"than {describe_limit(limits, name)}"
    )


def cast_to_schema(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Casts a batch to a schema that `unify_schemas` made from its own and others."""
    if batch.schema.equals(schema, check_metadata=True):
        return batch
    found = {field.name: (field, batch.column(at)) for at, field in enumerate(batch.schema)}
    columns = []
    for field in schema:
        own, column = found.get(field.name, (None, None))
        if own is None:
            column = make_null_column(batch.num_rows, field.type)
        elif not own.equals(field, check_metadata=True):
            # By way of the source type, as the two may count time in different units.
            column = cast_column(restore_column(column, own, guess=False), field, field.type)
        columns.append(column)
    return make_batch(columns, schema, batch.num_rows)
