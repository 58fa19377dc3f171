"""Checks a user's predicates and new columns against a source, and adds their clauses."""

from collections.abc import Callable, Mapping
from contextlib import closing
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from tfxio_lite.clauses.clause import Derive, Formula, Keep
from tfxio_lite.clauses.expressions import Expression
from tfxio_lite.clauses.functions import Function
from tfxio_lite.clauses.marks import make_mark, with_mark
from tfxio_lite.clauses.origins import FilePath, RecordNumber
from tfxio_lite.encoding.columns import strip_list_types
from tfxio_lite.encoding.types import encode_fields
from tfxio_lite.errors import SchemaError, quote
from tfxio_lite.sources.source import Source
from tfxio_lite.storage import cache
from tfxio_lite.transforms.binding import bind_expression
from tfxio_lite.transforms.folder_pruning import leave_out_folders

Computation: TypeAlias = pc.Expression | Callable[[pa.RecordBatch], object]
Version: TypeAlias = str | int | None

_TRIED_ROWS = 64


def add_filter(source: Source, predicate: Computation, version: Version = None) -> Source:
    """Returns the source without the rows for which `predicate` is false or null."""
    if isinstance(predicate, pc.Expression):
        source = leave_out_folders(source, predicate)
    formula, type_ = _make_formula(source, predicate, "the predicate", version, is_mask=True)
    if type_ not in (pa.bool_(), pa.null()):
        raise SchemaError(f"the predicate must be true or false, but {predicate} gives {type_}")
    return source.with_clause(Keep(formula))


def add_columns(
    source: Source, columns: Mapping[str, Computation], version: Version = None
) -> Source:
    """Returns the source with derived columns. Each can use those before it."""
    if not isinstance(columns, Mapping) or not all(isinstance(name, str) for name in columns):
        raise TypeError("WithColumns takes a dict from names to expressions or functions")
    for name, computation in columns.items():
        what = f"column {quote(name)}"
        formula, type_ = _make_formula(source, computation, what, version, is_mask=False)
        field = _encode_field(source, name, type_)
        if strip_list_types(field.type)[0] == pa.null():
            raise SchemaError(
                f"the first rows give column {quote(name)} no value, so its type is not known; "
                "return a typed array, such as pyarrow.array(values, pyarrow.float32())"
            )
        source = _derive(source, formula, field)
    return source


def add_origin(source: Source) -> Source:
    """Returns the source with a column for each row's file, and one for its record number."""
    file = _encode_field(source, "origin_file", pa.large_string())
    record = _encode_field(source, "origin_record", pa.int64())
    schema = source.whole_reader.schema
    for name in file.name, record.name:
        if schema is not None and name in schema.names:
            raise SchemaError(
                f"the files have a column {quote(name)}, which WithOrigin would replace; leave it "
                "out with a schema"
            )
    return _derive(_derive(source, FilePath(), file), RecordNumber(), record)


def _derive(source: Source, formula: Formula, field: pa.Field) -> Source:
    mark = make_mark(formula, field, source.derived_fields)
    return source.with_clause(Derive(formula, with_mark(field, mark)))


def _make_formula(
    source: Source, computation: Computation, what: str, version: Version, *, is_mask: bool
) -> tuple[Expression | Function, pa.DataType]:
    """Returns a formula and the type of its values. A function is tried on the first rows."""
    if not isinstance(version, str | int | None):
        raise TypeError(f"version must be a string or an integer, not {version!r}")
    if isinstance(computation, pc.Expression):
        expression = bind_expression(source, computation)
        return expression, expression.find_type()
    if not callable(computation):
        raise TypeError(
            f'{what} must be a pyarrow.compute expression, such as pc.field("fare") > 10, or a '
            f"function of a batch, not a {type(computation).__name__}"
        )
    function = Function(computation, is_mask).with_version(version)
    if version is None or source.files is None or not (options := source.describe_options()):
        return function, _try_function(source, function)

    def serialize_type() -> list[bytes]:
        return [pa.schema({"": _try_function(source, function)}).serialize().to_pybytes()]

    # The type is kept, or each run would call the function on rows that are cached or written.
    key = "type", options, source.files.files, source.fingerprint.files, function.identity, is_mask
    times = [file.modified for file in source.files.files]
    (stored,) = cache.remember((key, times), serialize_type)
    return function, pa.ipc.read_schema(pa.py_buffer(stored)).types[0]


def _try_function(source: Source, function: Function) -> pa.DataType:
    with closing(source.project(None).read_once(_TRIED_ROWS)) as batches:
        batch = next(batches, None)
    if batch is None and function.is_mask:
        return pa.bool_()
    if batch is None:
        batch = pa.RecordBatch.from_pylist([], source.find_columns())
    return function.call(batch).type


def _encode_field(source: Source, name: str, type_: pa.DataType) -> pa.Field:
    return encode_fields([pa.field(name, type_)], source.limits)[0]
