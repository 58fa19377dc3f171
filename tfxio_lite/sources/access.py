"""What the package needs of any TFXIO, which may be a user's subclass that has no Source."""

import copy
from collections.abc import Iterator, Sequence
from typing import Protocol, TypeVar

import pyarrow as pa

from tfxio_lite.encoding.columns import Path
from tfxio_lite.encoding.joining import limit_features
from tfxio_lite.encoding.selecting import select_batch, select_fields
from tfxio_lite.limits import Limits
from tfxio_lite.options import (
    ONE_PASS,
    BatchKeywords,
    ReadOptions,
    RecordBatchesOptions,
    check_integer,
)
from tfxio_lite.scan.arithmetic import UNBOUNDED
from tfxio_lite.sources.selection import Columns, check_paths, find_in_schema, find_in_source
from tfxio_lite.sources.source import Source


class HasRows(Protocol):
    """The part of a TFXIO that gives its rows."""

    def ArrowSchema(self) -> pa.Schema: ...

    def RecordBatches(self, options: RecordBatchesOptions) -> Iterator[pa.RecordBatch]: ...


AnyRows = TypeVar("AnyRows", bound=HasRows)


def get_source(io: HasRows) -> Source | None:
    """Returns a built-in class's Source. This is no method, since that would be public."""
    source = getattr(io, "_source", None)  # a user's subclass may use this name for anything
    return source if isinstance(source, Source) else None


def get_file_source(io: HasRows) -> Source:
    """Returns the Source of a source of files."""
    source = get_source(io)
    assert source is not None
    return source


def get_limits(io: HasRows) -> Limits:
    """Returns a built-in source's limits, or the default ones."""
    source = get_source(io)
    return source.limits if source else Limits()


def select_columns(io: AnyRows, columns: Columns | None) -> AnyRows:
    """Returns a copy that decodes only some columns, which `read_once` gives in this order.

    Raises:
        SchemaError: If a column is unknown.
    """
    if columns is None:
        return io
    paths = check_paths(columns)
    source = get_source(io)
    if source is None:
        return _with_selection(io, find_in_schema(io.ArrowSchema(), paths))
    return _with_selection(io, find_in_source(source, paths))


def narrow_columns(io: AnyRows, names: Sequence[str]) -> AnyRows:
    """Like `select_columns`, for columns that the source, or its selection, is known to have."""
    paths = get_selection(io) or [(name,) for name in names]
    return _with_selection(io, [path for path in paths if path[0] in names])


def _with_selection(io: AnyRows, paths: Sequence[Path]) -> AnyRows:
    selected = copy.copy(io)
    vars(selected)["_selected_paths"] = tuple(paths)
    if source := get_source(io):
        vars(selected)["_source"] = source.select(paths)
    return selected


def get_selection(io: HasRows) -> tuple[Path, ...] | None:
    """Returns the columns that `select_columns` chose, or None for all."""
    return getattr(io, "_selected_paths", None)


def read_once(
    io: HasRows, max_rows: int | None = None, *, joining: bool = False
) -> Iterator[pa.RecordBatch]:
    """Yields the rows of any source in order, or its first `max_rows`.

    Args:
        joining: Whether the caller joins the batches, so that their missing features take memory.
    """
    left = UNBOUNDED if max_rows is None else check_integer("max_rows", max_rows, 1)
    source = get_source(io)
    batches: Iterator[pa.RecordBatch]
    if source and source.files:
        batches = source.read_once(max_rows)
    else:
        batches = io.RecordBatches(to_batch_options(ONE_PASS))
    for batch in limit_features(batches, get_limits(io), joining):
        if selection := get_selection(io):
            batch = select_batch(batch, selection)
        yield batch if len(batch) <= left else batch.slice(0, left)
        left -= len(batch)
        if left <= 0:
            return


def get_unified_schema(io: HasRows) -> pa.Schema:
    """Returns a schema that every batch of `read_once` can be cast to."""
    source = get_source(io)
    schema = source.unified_schema if source and source.files else io.ArrowSchema()
    selection = get_selection(io)
    if source and selection and not schema.names:  # there is no row to show the columns
        schema = source.find_columns()
    return pa.schema(select_fields(schema, selection)) if selection else schema


def to_batch_options(options: ReadOptions) -> RecordBatchesOptions:
    """Returns the options in the class that a subclass's `RecordBatches` takes."""
    values = [getattr(options, name) for name in BatchKeywords.__annotations__]
    return RecordBatchesOptions(*values)
