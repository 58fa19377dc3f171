"""Finds the one encoded schema in which all the files of a table are read.

Without a TFMD schema it has the columns of all files, which must look like one table. With one it
has that schema's features, and the files settle only what the schema leaves open.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

import pyarrow as pa

from tfxio_lite.encoding.columns import (
    SOURCE_TYPE,
    Path,
    find_leaves,
    is_pandas_index,
    strip_list_types,
    wrap_in_lists,
)
from tfxio_lite.encoding.shapes import with_stated_shapes
from tfxio_lite.encoding.types import declared_fields, encode_fields, get_source_type
from tfxio_lite.encoding.unify import unify_file_schemas
from tfxio_lite.errors import DataError, SchemaError, errors_name_file, quote
from tfxio_lite.formats.tables.format import Format
from tfxio_lite.limits import Limits
from tfxio_lite.storage.artifacts import find_keyword
from tfxio_lite.storage.files import File, get_folders
from tfxio_lite.storage.overlap import DOWNLOADS, REQUESTS, map_files
from tfxio_lite.storage.partitions import find_listed_values

_NUMBER = re.compile(r"[a-f-]*\d[\da-f-]*")  # or a date, or a UUID
_UNNAMED = re.compile(r"unnamed_\d+")  # a column that a CSV header gives no name


def find_table_schema(
    format: Format, files: Sequence[File], declared: pa.Schema | None, limits: Limits
) -> pa.Schema:
    """Returns the encoded schema, with the files' types in its metadata.

    Args:
        declared: The Arrow form of the TFMD schema, if there is one.
    """
    files = [file for file in files if file.size]
    if declared is not None:
        return _complete_schema(declared, format, files, limits)
    fields = list(_read_distinct_fields(format, files, limits))
    _refuse_other_tables(files, dict(fields))
    return unify_file_schemas(fields)


def _read_distinct_fields(
    format: Format, files: Sequence[File], limits: Limits
) -> Iterator[tuple[str, list[pa.Field]]]:
    """Yields the path and encoded fields of each file whose schema differs from the one before."""

    def read_schema(file: File) -> pa.Schema:
        with errors_name_file(file.path):
            return with_stated_shapes(format.schema(file)).remove_metadata()

    previous = None
    schemas = map_files(read_schema, files, REQUESTS if format.indexed else DOWNLOADS)
    for file, schema in zip(files, schemas, strict=True):
        with errors_name_file(file.path):
            if previous is None or not schema.equals(previous, check_metadata=True):
                yield file.path, encode_fields(schema, limits)
        previous = schema


def _refuse_other_tables(files: Sequence[File], fields: Mapping[str, list[pa.Field]]) -> None:
    """Raises a DataError for a file that would only add rows of nulls to the files before it.

    In their folder it must share a column with them. It must share most of its own and of theirs in
    another folder, or if a name has a split, as X_train.csv, y_train.csv and train.csv do.

    Args:
        fields: By path, those of each file that has others than the file before it.
    """
    known: set[str] = set()
    seen = set()
    for file in files:
        own = [field.name for field in fields.get(file.path, [])]
        names = {name for name in own if not (is_pandas_index(name) or _UNNAMED.fullmatch(name))}
        names -= find_listed_values(file).keys()
        folder = _NUMBER.sub("", "/".join(name for name in get_folders(file) if "=" not in name))
        series = folder, _NUMBER.sub("", file.name) if find_keyword(file.name) else ""
        fewest = 1 if series in seen else max(len(names), len(known)) // 2 + 1
        if names and known and len(names & known) < fewest:
            raise DataError(
                f"this seems to be another table than {files[0].path}, as they share "
                f"{len(names & known)} of its {len(names)} columns; choose one table's files with "
                "a glob, or pass a schema to read them as one",
                file=file.path,
            )
        known |= names
        seen.add(series)


def _complete_schema(
    declared: pa.Schema, format: Format, files: Sequence[File], limits: Limits
) -> pa.Schema:
    """Returns a TFMD schema's fields, with what only the files can say of them.

    The first file is enough, unless a number may be a time, or a feature has no type. Those get
    the type that they would have without a schema.

    Raises:
        DataError: If two files give such a column types that clash.
        SchemaError: If neither the schema nor a file gives a feature a type.
    """
    names = set(declared.names)
    first = _read_named_fields(format, files[0], names, limits) if files else []
    completed = declared_fields(declared, first)
    untyped = {path for path, leaf in find_leaves(declared) if _get_item_type(leaf) == pa.null()}
    numbers = {path for path, leaf in find_leaves(completed) if _may_hold_times(leaf)} - untyped
    if not untyped and not numbers:
        return pa.schema(completed)

    def read_unless_damaged(file: File) -> list[pa.Field]:
        with suppress(DataError):  # it is raised again when the file's rows are read
            return _read_named_fields(format, file, names, limits)
        return []

    others = map_files(read_unless_damaged, files[1:], REQUESTS if format.indexed else DOWNLOADS)
    paths = (file.path for file in files)
    found = dict(zip(paths, [first, *others], strict=False))  # there may be no files
    unified = unify_file_schemas(
        (path, list(_keep_undecided(fields, untyped, numbers))) for path, fields in found.items()
    )
    # An untyped feature keeps the first type that it is given, and any feature the last source
    # type. Both must be the unified ones, so `first`, which has the other features, goes between.
    completed = list(declared)
    for fields in unified, first, unified:
        completed = declared_fields(completed, fields)
    for path, leaf in find_leaves(completed):
        if _get_item_type(leaf) == pa.null() and get_source_type(leaf) is None:
            raise SchemaError(
                f"feature {quote('.'.join(path))} has no type, and no file has its column; "
                "give it INT, FLOAT, BYTES or STRUCT"
            )
    return pa.schema(completed)


def _read_named_fields(
    format: Format, file: File, names: set[str], limits: Limits
) -> list[pa.Field]:
    with errors_name_file(file.path):
        return encode_fields((f for f in format.schema(file) if f.name in names), limits)


def _get_item_type(field: pa.Field) -> pa.DataType:
    return strip_list_types(field.type)[0]


def _may_hold_times(leaf: pa.Field) -> bool:
    """Tells whether a feature is a number whose column holds times, or has shown no type yet."""
    source = get_source_type(leaf) or pa.null()
    is_number = _get_item_type(leaf) in (pa.int64(), pa.float32())
    return is_number and (source == pa.null() or pa.types.is_temporal(source))


def _keep_undecided(
    fields: Iterable[pa.Field], untyped: set[Path], numbers: set[Path], parent: Path = ()
) -> Iterator[pa.Field]:
    """Yields a file's fields with only the `untyped` ones, and the `numbers` that are times."""
    for field in fields:
        path = (*parent, field.name)
        item, depth = strip_list_types(field.type)
        source = get_source_type(field) or pa.null()
        if path in untyped:
            yield field
        elif pa.types.is_struct(item):
            if children := list(_keep_undecided(item, untyped, numbers, path)):
                yield field.with_type(wrap_in_lists(pa.struct(children), depth))
        elif path in numbers and pa.types.is_timestamp(source):
            # The zone does not change the number, so files may differ in it.
            yield field.with_metadata(
                field.metadata | {SOURCE_TYPE: str(pa.timestamp(source.unit))}
            )
        elif path in numbers and pa.types.is_temporal(source):
            yield field
