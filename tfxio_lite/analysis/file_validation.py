"""Reads a source's rows as their files have them, whatever the schema says, for a Validator."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.analysis.validation import WRONG_TYPE, Convert, PlacedRows, Validator
from tfxio_lite.clauses.clause import Clause, Derive, find_needs
from tfxio_lite.clauses.masks import Masks
from tfxio_lite.clauses.shaping import Shaping
from tfxio_lite.encoding.casts import cast_column
from tfxio_lite.encoding.columns import SEQUENCE, is_list, is_pandas_index, make_batch
from tfxio_lite.encoding.tfmd import to_arrow_schema
from tfxio_lite.errors import (
    DamagedDataError,
    DataError,
    SchemaError,
    errors_name_file,
    translate_rows,
)
from tfxio_lite.formats.csv.cells import Parser
from tfxio_lite.formats.csv.csv_config import CsvFilesConfig
from tfxio_lite.formats.csv.csv_format import CsvFormat, parsed_types
from tfxio_lite.formats.csv.layout import UNNAMED
from tfxio_lite.formats.csv.numbers import TEXT
from tfxio_lite.formats.records.record_config import (
    EXAMPLE_LISTS,
    EXAMPLES,
    SEQUENCE_EXAMPLES,
    RecordConfig,
)
from tfxio_lite.formats.tables.folder_columns import with_partitions
from tfxio_lite.formats.tables.table_config import TableConfig
from tfxio_lite.formats.tables.table_reader import TableReader
from tfxio_lite.options import ONE_PASS
from tfxio_lite.scan.arithmetic import RowRange
from tfxio_lite.scan.catalog import Catalog
from tfxio_lite.scan.read import choose_batch_size, scan
from tfxio_lite.scan.traced_chunks import Cursor, TracedChunk, errors_name_origin
from tfxio_lite.sources.source import Findings, Source
from tfxio_lite.storage.files import File
from tfxio_lite.storage.partitions import find_declared_values
from tfxio_lite.transforms.tfds.stored_features import StoredFeature
from tfxio_lite.transforms.windows.window_source import get_episodes


def validate_source(
    source: Source,
    schema: schema_pb2.Schema,
    environment: str | None = None,
    on_error: Callable[[File, Exception], None] | None = None,
    progress: Callable[[int], None] | None = None,
) -> Validator:
    """Checks all rows of a source of files, or of each part of a mix.

    Args:
        on_error: Called with a file and its error, after which the next file is read. Without it,
            the error is raised.
        progress: Called with the number of rows so far.
    """
    if source.columns is not None:
        features = [feature for feature in schema.feature if feature.name in source.columns]
        schema = schema_pb2.Schema.FromString(schema.SerializeToString())
        del schema.feature[:]
        schema.feature.extend(features)
    validator = Validator(schema, environment, source.limits)
    for part in source.list_parts():
        assert part.files is not None
        read = _choose_file_reader(part.without_cache().project(None), schema)
        for index, file in enumerate(part.files.files):
            try:
                for rows in read(index):
                    if isinstance(rows, DataError):
                        validator.note((SEQUENCE, rows.feature or ""), WRONG_TYPE, rows)
                    else:
                        validator.add(_choose_columns(rows, part, file, schema))
                    if progress:
                        progress(validator.num_rows)
            except (DataError, SchemaError, OSError) as error:
                if on_error is None:
                    raise
                on_error(file, error.with_traceback(None))
    return validator


def number_rows(batches: Iterable[pa.RecordBatch]) -> Iterator[PlacedRows]:
    """Yields batches that came from no file as PlacedRows, numbered from 0."""
    start = 0
    for batch in batches:
        yield PlacedRows(batch, None, np.arange(start, start + len(batch)), _cast)
        start += len(batch)


def _choose_file_reader(
    source: Source, schema: schema_pb2.Schema
) -> Callable[[int], Iterator[PlacedRows | DataError]]:
    """Returns a function that reads a file, given its index."""
    assert source.files is not None
    config, files = source.config, source.files.files
    if isinstance(config, RecordConfig):
        counted = Findings(index=source.findings.index)
        clauses = _leave_out_features(source.clauses)
        catalog = replace(
            source, schema=None, clauses=clauses, findings=counted, masks=Masks()
        ).catalog
        has_kinds = config.record_type.description in (
            EXAMPLES.description,
            SEQUENCE_EXAMPLES.description,
            EXAMPLE_LISTS.description,
        )
        return lambda index: _scan_file(catalog.of_file(index), None if has_kinds else _cast)
    if source.clauses and not get_episodes(source):
        # The clauses were planned for the source's own schema, so they run by themselves.
        read = _choose_file_reader(source.without_clauses(), schema)
        derived = source.derived_names.intersection(feature.name for feature in schema.feature)
        return lambda index: _add_derived(_keep(read(index), source, index), source, index, derived)
    if isinstance(config, CsvFilesConfig):
        types = parsed_types(to_arrow_schema(schema, allow_untyped=True))
        csv = CsvFormat(config.options, types, declared=True, limits=source.limits)
        return lambda index: _read_csv(csv, files[index])
    if isinstance(config, TableConfig):
        keys = frozenset(feature.name for feature in schema.feature)
        format = with_partitions(config.format, files, keys)

        def read_table(index: int) -> Iterator[PlacedRows | DataError]:
            reader = TableReader.of(format, [files[index]], None, source.limits)
            return _scan_file(Catalog.of([files[index]], Shaping.of(reader)), _cast)

        return read_table
    return lambda index: _scan_file(source.catalog.of_file(index), _cast)


def _leave_out_features(clauses: Sequence[Clause]) -> tuple[Clause, ...]:
    """The schema from features.json is that of the stored features, so those stay as they are."""
    derived = [clause for clause in clauses if isinstance(clause, Derive)]
    own = [clause for clause in derived if not isinstance(clause.formula, StoredFeature)]
    return tuple(find_needs(clauses, [clause.field.name for clause in own])[0])


def _keep(
    results: Iterable[PlacedRows | DataError], source: Source, file: int
) -> Iterator[PlacedRows]:
    """Yields those rows of a table's file that the source's filters keep."""
    mask = source.catalog.find_mask(file)
    if mask and not mask.count:
        return
    for rows in results:
        assert isinstance(rows, PlacedRows)  # only sequences give errors
        if mask is None:
            yield rows
        elif len(rows.batch):
            start = int(rows.records[0])
            if len(kept := mask.list_kept(start, start + len(rows.batch))):
                yield replace(rows, batch=rows.batch.take(kept), records=rows.records[kept])


def _add_derived(
    results: Iterable[PlacedRows], source: Source, file: int, names: Collection[str]
) -> Iterator[PlacedRows]:
    """Gives the kept rows of a file some derived columns, in place of any of the same name."""
    if not names:
        yield from results
        return
    catalog = source.select([(name,) for name in names]).catalog.of_file(file)
    with closing(catalog.read(RowRange(0))) as chunks:
        cursor = Cursor(chunks)
        for rows in results:
            if not len(rows.batch):
                continue
            chunk = TracedChunk.concat(list(cursor.iterate(len(rows.batch))))
            with errors_name_origin(catalog.files, chunk.origins):
                derived = catalog.decoder.decode_whole(chunk)
            batch = rows.batch.select([n for n in rows.batch.schema.names if n not in names])
            for name in names:
                batch = batch.append_column(derived.field(name), derived[name])
            yield replace(rows, batch=batch)


def _scan_file(catalog: Catalog, convert: Convert | None) -> Iterator[PlacedRows | DataError]:
    """Yields the rows of a catalog's only file, and an error for each sequence of two kinds."""

    def decode(chunk: TracedChunk, batch_size: int) -> list[PlacedRows | DataError]:
        results: list[PlacedRows | DataError] = []
        for start in range(0, len(chunk), batch_size):
            rows = chunk.slice(start, start + batch_size)
            with translate_rows(start.__add__):
                results += _decode_by_kinds(catalog, rows, convert)
        return results

    options = ONE_PASS._replace(batch_size=choose_batch_size(catalog))
    return scan(catalog, options, decode)


def _decode_by_kinds(
    catalog: Catalog, chunk: TracedChunk, convert: Convert | None
) -> Iterator[PlacedRows | DataError]:
    """Decodes a chunk into one batch, or if its records' kinds clash, one for each mix of kinds."""
    records = chunk.find_origins(catalog.files).find_stored_records()
    file = catalog.files[0].path
    ranges_by_schema: dict[pa.Schema, list[range]] = {}
    start, stop = 0, len(chunk)
    while start < len(chunk):
        try:
            with translate_rows(start.__add__):
                (batch,) = catalog.decoder.decode(chunk.slice(start, stop), stop - start)
        except DataError as error:
            is_clash = convert is None and error.feature not in (None, SEQUENCE)
            if isinstance(error, DamagedDataError) or not is_clash or error.row is None:
                raise
            if error.row > start:
                stop = error.row
                continue
            stop = start + 1  # the steps of one sequence clash, so this record has no row
            yield DataError(
                error.reason, file=file, record=int(records[start]), feature=error.feature
            )
        else:
            if len(batch) == len(chunk) or convert is not None:
                yield PlacedRows(batch, file, np.resize(records, len(batch)), convert)
                return
            ranges_by_schema.setdefault(batch.schema, []).append(range(start, stop))
        start, stop = stop, len(chunk)
    for ranges in ranges_by_schema.values():
        rows = np.concatenate(ranges)
        (batch,) = catalog.decoder.decode(chunk.take(rows), len(rows))
        yield PlacedRows(batch, file, records[rows], convert)


def _read_csv(csv: CsvFormat, file: File) -> Iterator[PlacedRows]:
    """Yields every column of a file. A block with a cell that is not of its type stays text."""
    if not file.size:
        return
    blocks = csv.cut(file)
    start = 0
    while True:
        with errors_name_file(file.path, start):
            if (block := next(blocks, None)) is None:
                return
            # A column whose name is blank or repeated is not a feature.
            names = [name for name in block.parser.names if not UNNAMED.fullmatch(name)]
            as_text = dict.fromkeys(names, TEXT)
            try:
                batch = block.parser.parse(block.text, as_text | csv.find_types(block.parser))
            except DataError:
                batch = block.parser.parse(block.text, as_text)
        columns = [_to_lists(column) for column in batch.columns]
        schema = pa.schema(zip(batch.schema.names, (c.type for c in columns), strict=True))
        records = np.arange(start, start + len(batch))
        convert = partial(_parse_cells, block.parser)
        yield PlacedRows(make_batch(columns, schema, len(batch)), file.path, records, convert)
        start += len(batch)


def _to_lists(column: pa.Array) -> pa.Array:
    return column if is_list(column.type) else _cast(column, pa.large_list(column.type), "")


def _parse_cells(parser: Parser, cells: pa.Array, type_: pa.DataType, name: str) -> pa.Array:
    if cells.type == TEXT:
        cells = parser.parse_cells(cells, name, type_ if type_ == pa.int64() else pa.float64())
    return _cast(cells, type_, name)


def _cast(values: pa.Array, type_: pa.DataType, name: str) -> pa.Array:
    return cast_column(values, pa.field(name, type_), type_)


def _choose_columns(
    rows: PlacedRows, source: Source, file: File, schema: schema_pb2.Schema
) -> PlacedRows:
    """Drops the columns that are not the data's own, and adds those that its folders give."""
    batch = rows.batch
    declared = {feature.name: feature for feature in schema.feature}
    added = {source.config.raw_column, *source.derived_names}
    kept = [
        name
        for name in batch.schema.names
        if name in declared or not (name in added or is_pandas_index(name))
        if source.columns is None or name in source.columns
    ]
    batch = batch.select(kept)
    for name, text in find_declared_values(file, declared.keys() - set(kept)).items():
        type_ = to_arrow_schema(schema_pb2.Schema(feature=[declared[name]]))[0].type
        with errors_name_file(file.path):
            column = _cast(pa.repeat(pa.scalar(text, TEXT), len(batch)), type_, name)
        batch = batch.append_column(name, column)
    return replace(rows, batch=batch)
