"""Decides which features `Plain` gives as scalars and as strings, and reads rows as those."""

import dataclasses
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.encoding.columns import (
    SEQUENCE,
    SOURCE_SHAPE,
    SOURCE_TYPE,
    Path,
    find_leaves,
    get_source_shape,
    is_list,
    split_lists,
    strip_list_types,
    wrap_in_lists,
)
from tfxio_lite.encoding.plain import PlainColumns
from tfxio_lite.encoding.types import get_source_type
from tfxio_lite.encoding.unify import unify_schemas
from tfxio_lite.errors import DataError
from tfxio_lite.formats.csv.csv_config import CsvRowsConfig
from tfxio_lite.formats.tables.table_config import TableConfig
from tfxio_lite.options import ONE_PASS
from tfxio_lite.scan.read import choose_batch_size, scan
from tfxio_lite.scan.tasks import decode_and_convert
from tfxio_lite.sources.access import (
    HasRows,
    get_selection,
    get_source,
    get_unified_schema,
    narrow_columns,
    read_once,
    select_columns,
)
from tfxio_lite.sources.selection import Columns
from tfxio_lite.sources.source import Findings, Source

_TEXT_DOMAINS = ("domain", "string_domain", "natural_language_domain", "url_domain")

_SELF_DESCRIBING = ("parquet", "arrow", "avro")  # their types are known without reading rows


@dataclass
class Answers:
    """What is known of each field, by its path. For a missing path, the values decide.

    Attributes:
        is_single: Whether its innermost lists hold one value at most.
        is_text: Whether its bytes are UTF-8.
    """

    is_single: dict[Path, bool] = dataclasses.field(default_factory=dict)
    is_text: dict[Path, bool] = dataclasses.field(default_factory=dict)

    def keep_source_lists(self, schema: pa.Schema) -> None:
        """Keeps a column that was a list in its table a list, unless an answer says otherwise."""
        for path, column in walk_fields(schema):
            if any(get_source_type(leaf) for _, leaf in find_leaves([column])):
                self.is_single.setdefault(path, False)

    def add_source_types(self, schema: pa.Schema) -> None:
        """Answers from the types and fixed shapes that columns had in their table."""
        for path, column in walk_fields(schema):
            if get_source_shape(column) is not None:
                self.is_single[path] = False  # its shape is restored instead
            if (source := get_source_type(column)) is not None:
                self.is_text[path] = "string" in str(source)

    def list_open(self, schema: pa.Schema) -> tuple[set[Path], set[Path]]:
        """Returns the lists that may be single values, and the bytes that may be text."""
        lists, texts = set(), set()
        for path, column in walk_fields(schema):
            item, depth = strip_list_types(column.type)
            if depth and item != pa.null():
                lists.add(path)
            if item in (pa.large_binary(), pa.binary()):
                texts.add(path)
        return lists - self.is_single.keys(), texts - self.is_text.keys()


def walk_fields(fields: Iterable[pa.Field], parent: Path = ()) -> Iterator[tuple[Path, pa.Field]]:
    """Yields the path and field of every field, with structs before their own fields."""
    for column in fields:
        path = (*parent, column.name)
        yield path, column
        item, _ = strip_list_types(column.type)
        if pa.types.is_struct(item):
            yield from walk_fields(item, path)


def ask_schema(schema: schema_pb2.Schema | None, columns: pa.Schema) -> Answers:
    """Returns what a TFMD schema states of the columns."""
    answers = Answers()
    features = dict(_walk_features(() if schema is None else schema.feature))
    for path, column in walk_fields(columns):
        if (feature := features.get(path)) is None:
            continue
        most = _find_most_values(feature, strip_list_types(column.type)[1])
        if most is not None and path != (SEQUENCE,):
            answers.is_single[path] = most <= 1
        domain = feature.WhichOneof("domain_info")
        if feature.type == schema_pb2.BYTES and domain in (*_TEXT_DOMAINS, "image_domain"):
            answers.is_text[path] = domain in _TEXT_DOMAINS
    return answers


def _walk_features(
    features: Iterable[schema_pb2.Feature], parent: Path = ()
) -> Iterator[tuple[Path, schema_pb2.Feature]]:
    for feature in features:
        yield (*parent, feature.name), feature
        yield from _walk_features(feature.struct_domain.feature, (*parent, feature.name))


def _find_most_values(feature: schema_pb2.Feature, depth: int) -> int | None:
    """Returns the longest innermost list that a feature allows, if it says."""
    if feature.HasField("shape"):
        size = math.prod(dim.size for dim in feature.shape.dim)
        return size if depth == 1 and size > 0 else None
    counts = list(feature.value_counts.value_count) or [feature.value_count]
    return counts[-1].max if len(counts) == depth and counts[-1].max > 0 else None


class Survey:
    """The fields whose values show that they cannot be scalars, or cannot be strings.

    Attributes:
        several: The fields that had an innermost list of more than one value.
        binary: The fields that had bytes which are not UTF-8.
    """

    def __init__(self) -> None:
        self.several: set[Path] = set()
        self.binary: set[Path] = set()

    def add(self, batch: pa.RecordBatch) -> pa.Schema:
        """Looks at a batch, and returns its schema."""
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            self._add_column(column, (name,))
        return batch.schema

    def _add_column(self, array: pa.Array, path: Path) -> None:
        splits = None
        while is_list(array.type):
            splits, array = split_lists(array)
        if array.type == pa.null():  # other batches may have more levels of lists
            return
        if splits is not None and np.diff(splits).max(initial=0) > 1:
            self.several.add(path)
        if pa.types.is_struct(array.type):
            for child, values in zip(array.type, array.flatten(), strict=True):
                self._add_column(values, (*path, child.name))
        elif array.type in (pa.large_binary(), pa.binary()) and path not in self.binary:
            try:
                array.cast(pa.large_string())
            except pa.ArrowInvalid:
                self.binary.add(path)


def find_plain_columns(io: HasRows, columns: Columns | None = None) -> PlainColumns:
    """Returns how a source's columns become plain. A built-in source remembers that."""
    source = get_source(io)
    remembered = {} if source is None else source.plain_columns
    selected = select_columns(io, columns)
    selection = get_selection(selected)
    if selection not in remembered:
        remembered[selection] = _infer_plain_columns(selected)
    return remembered[selection]


def read_plain(io: HasRows, plain: PlainColumns) -> Iterator[pa.RecordBatch]:
    """Returns a source's rows in order, as plain columns."""
    source = get_source(io)
    if source is None or source.list_parts()[0].files is None:
        return map(plain.convert, read_once(io))
    rows = source.scannable
    decode = decode_and_convert(rows.decoder, plain.convert)
    return scan(rows, ONE_PASS._replace(batch_size=choose_batch_size(rows)), decode)


def _infer_plain_columns(io: HasRows) -> PlainColumns:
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
