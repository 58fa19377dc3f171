"""Decides a source's plain columns, and reads its rows as those."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import pyarrow as pa

from tfxio_lite.analysis.plainness import Answers, Survey, ask_schema
from tfxio_lite.encoding.columns import SOURCE_SHAPE, SOURCE_TYPE, strip_list_types, wrap_in_lists
from tfxio_lite.encoding.plain import PlainColumns
from tfxio_lite.encoding.types import get_source_type
from tfxio_lite.encoding.unify import unify_schemas
from tfxio_lite.errors import DataError
from tfxio_lite.formats.csv.csv_config import CsvRowsConfig
from tfxio_lite.formats.tables.table_config import TableConfig
from tfxio_lite.options import ONE_PASS
from tfxio_lite.scan.read import choose_batch_size, scan
from tfxio_lite.scan.tasks import decode_and_convert
from tfxio_lite.sources.selection import Columns
from tfxio_lite.sources.source import Findings, Source
from tfxio_lite.sources.tfxio import (
    TFXIO,
    get_selection,
    get_source,
    get_unified_schema,
    narrow_columns,
    read_once,
    select_columns,
)

_SELF_DESCRIBING = ("parquet", "arrow", "avro")  # their types are known without reading rows


def find_plain_columns(io: TFXIO, columns: Columns | None = None) -> PlainColumns:
    """Returns how a source's columns become plain. A built-in source remembers that."""
    source = get_source(io)
    remembered = {} if source is None else source.plain_columns
    selected = select_columns(io, columns)
    selection = get_selection(selected)
    if selection not in remembered:
        remembered[selection] = _infer_plain_columns(selected)
    return remembered[selection]


def read_plain(io: TFXIO, plain: PlainColumns) -> Iterator[pa.RecordBatch]:
    """Returns a source's rows in order, as plain columns."""
    source = get_source(io)
    if source is None or source.list_parts()[0].files is None:
        return map(plain.convert, read_once(io))
    rows = source.scannable
    decode = decode_and_convert(rows.decoder, plain.convert)
    return scan(rows, ONE_PASS._replace(batch_size=choose_batch_size(rows)), decode)


def _infer_plain_columns(io: TFXIO) -> PlainColumns:
    """Asks the TFMD schema, then the fields' metadata, and for the rest the values, in one pass."""
    source = get_source(io)
    survey = Survey()
    known = io.ArrowSchema() if source is None else source.batch_schema
    encoded = unify_schemas(map(survey.add, read_once(io))) if known is None else known
    if get_selection(io) and (known is not None or not encoded.names):
        encoded = get_unified_schema(io)
    described = encoded if source is None else _add_source_types(source, encoded)
    answers = Answers() if source is None else _ask_schemas(source, encoded)
    answers.keep_source_lists(encoded)
    answers.add_source_types(described)
    lists, texts = answers.list_open(encoded)
    if known is not None and (lists or texts):
        names = sorted({path[0] for path in lists | texts})
        for batch in read_once(narrow_columns(io, names)):
            survey.add(batch)
    singles = {path for path, is_single in answers.is_single.items() if is_single}
    strings = {path for path, is_text in answers.is_text.items() if is_text}
    return PlainColumns(
        encoded,
        described,
        frozenset(singles | (lists - survey.several)),
        frozenset(strings | (texts - survey.binary)),
    )


def _ask_schemas(source: Source, columns: pa.Schema) -> Answers:
    """Returns what the TFMD schemas of all of a source's parts agree on."""
    first, *others = (
        ask_schema(part.schema, pa.schema(c for c in columns if c.name not in part.derived_names))
        for part in source.list_parts()
    )
    for other in others:
        first.is_single = dict(first.is_single.items() & other.is_single.items())
        first.is_text = dict(first.is_text.items() & other.is_text.items())
    return first


def _add_source_types(source: Source, encoded: pa.Schema) -> pa.Schema:
    """Returns the schema with the source types that a TFMD schema hides, if the files tell them."""
    if any(isinstance(part.config, CsvRowsConfig) for part in source.list_parts()):
        return pa.schema(map(_drop_binary_source_type, encoded))  # CSV gives all text that type
    config = source.config
    if source.schema is None or source.files is None or not isinstance(config, TableConfig):
        return encoded
    if config.built_in_name not in _SELF_DESCRIBING:
        return encoded
    undeclared = replace(source, schema=None, columns=None, findings=Findings())
    try:
        stored = undeclared.whole_reader.schema or ()
    except DataError:  # the files' own types clash, and only the declared ones hold for all
        return encoded
    found = [field for field in stored if field.name not in source.derived_names]
    return pa.schema(_take_metadata(encoded, found))


def _drop_binary_source_type(field: pa.Field) -> pa.Field:
    """Removes a source type of large_binary, so that the values decide whether it is text."""
    if get_source_type(field) != pa.large_binary():
        return field
    return field.with_metadata({k: text for k, text in field.metadata.items() if k != SOURCE_TYPE})


def _take_metadata(declared: Iterable[pa.Field], found: Iterable[pa.Field]) -> Iterator[pa.Field]:
    """Yields the declared fields with the stored ones' shapes, and source types if not cast."""
    by_name = {field.name: field for field in found}
    for field in declared:
        other = _drop_binary_source_type(by_name.get(field.name, field))
        item, depth = strip_list_types(field.type)
        other_item, other_depth = strip_list_types(other.type)
        metadata = dict(other.metadata or {}) if depth == other_depth else {}
        if pa.types.is_struct(item) and pa.types.is_struct(other_item):
            item = pa.struct(_take_metadata(item, other_item))
        elif item != other_item:
            metadata = {key: text for key, text in metadata.items() if key == SOURCE_SHAPE}
        yield pa.field(field.name, wrap_in_lists(item, depth), metadata=metadata or None)
