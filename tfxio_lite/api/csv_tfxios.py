"""The sources of CSV files, and of CSV rows in a PCollection."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

import pyarrow as pa

from tfxio_lite.api.file_listing import list_for_beam, to_file_set
from tfxio_lite.api.pcollections import BeamRecordTFXIO
from tfxio_lite.api.raw_tfxio import RawFileTFXIO, get_source_for_raw
from tfxio_lite.api.schemas import SchemaLike, make_source
from tfxio_lite.clauses.shaping import Shaping
from tfxio_lite.formats.csv.csv_config import CsvFilesConfig, CsvRowsConfig
from tfxio_lite.formats.csv.dialect import CsvOptions
from tfxio_lite.formats.registry import register_built_in
from tfxio_lite.limits import Limits
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.listing import Files, FileSet
from tfxio_lite.storage.remote import Filesystem

if TYPE_CHECKING:
    import apache_beam as beam

Names: TypeAlias = str | Sequence[str] | None

_CODEC_SUFFIXES = ("", ".gz", ".zst", ".bz2", ".xz", ".snappy")
_SUFFIXES = tuple(name + codec for name in (".csv", ".tsv") for codec in _CODEC_SUFFIXES)


@register_built_in("csv", _SUFFIXES)
class CsvTFXIO(RawFileTFXIO):
    """CSV files, plain, gzip, zlib, zstd, bzip2, xz or snappy.

    Args:
        file_pattern: A path, folder or glob, or a list of them.
        column_names: The names of all columns, in order. By default, each file has a header.
        telemetry_descriptors: They name the namespace of BeamSource's metrics.
        validate: Ignored. Files are looked for when they are first needed.
        delimiter: Any text, or r"\\s+" for runs of spaces. By default it is found in each file.
        skip_blank_lines: If false, a blank line is a row of nulls.
        multivalent_columns: The columns whose cells hold several values.
        secondary_delimiter: What separates those values.
        schema: A TFMD schema or its path. Without one, all rows are read once to find the types.
        raw_record_column_name: If given, a last column of this name holds each row's text.
        skip_header_lines: Lines to skip in each file. Without `column_names`, the header follows.
        skip_footer_lines: Lines to skip at each file's end. By default, a total there is an error.
        encoding: A Python codec, or "bytes" for none. By default, UTF-8.
        quoting: How a quote is written in a quoted cell, "double" or "backslash"; or "none" if
            quotes are plain text. By default it is found in each file.
        decimal: "." or ",". By default, "." between commas, and else what the numbers show.
        thousands: The mark that groups digits. By default, what the numbers show.
        null_values: Cells that are null in any column, besides the blank one.
        limits: Size limits on the input; past one, reading raises DataError. See Limits.
        filesystem: A pyarrow or fsspec filesystem that holds the files.

    Raises:
        SchemaError: If the schema cannot be read, or the options name columns that it lacks.
        ValueError: If an option is not valid.

    Example:
        io = CsvTFXIO("trips/*.csv", schema="schema.pbtxt", null_values="-")
    """

    def __init__(
        self,
        file_pattern: Files | FileSet,
        column_names: Sequence[str] | None = None,
        telemetry_descriptors: Sequence[str] | None = None,
        validate: bool = True,
        delimiter: str | None = None,
        skip_blank_lines: bool = True,
        multivalent_columns: Names = None,
        secondary_delimiter: str | None = None,
        schema: SchemaLike = None,
        raw_record_column_name: str | None = None,
        skip_header_lines: int = 0,
        *,
        skip_footer_lines: int | None = None,
        encoding: str | None = None,
        quoting: str | None = None,
        decimal: str | None = None,
        thousands: str | None = None,
        null_values: Names = None,
        limits: Limits | None = None,
        filesystem: Filesystem | None = None,
    ) -> None:
        options = CsvOptions(
            column_names=None if column_names is None else _to_tuple(column_names),
            delimiter=delimiter,
            skip_blank_lines=skip_blank_lines,
            multivalent_columns=_to_tuple(multivalent_columns),
            secondary_delimiter=secondary_delimiter,
            skip_header_lines=skip_header_lines,
            skip_footer_lines=skip_footer_lines,
            encoding=encoding,
            quoting=quoting,
            decimal=decimal,
            thousands=thousands,
            null_values=_to_tuple(null_values),
        )
        self._config = CsvFilesConfig(options, raw_record_column_name)
        source = _make_csv_source(
            to_file_set(file_pattern, filesystem), self._config, schema, limits
        )
        self._set_source(source, telemetry_descriptors)

    def RawRecordToRecordBatch(self, batch_size: int | None = None) -> beam.PTransform:
        """Returns a PTransform from raw rows to RecordBatches of at most `batch_size` rows.

        Args:
            batch_size: By default, 1,024 rows or 16 MiB.

        Raises:
            SchemaError: If the files differ in their columns or delimiters.
        """
        from tfxio_lite.frameworks.beam.decode_transforms import DecodeRecords

        source = list_for_beam(get_source_for_raw(self))
        files = source.catalog.files
        options = self._config.find_row_options(files, source.declared_schema, source.limits)
        schema = self.ArrowSchema()
        raw_column = self._config.raw_column if self._config.raw_column in schema.names else None
        columns = pa.schema(column for column in schema if column.name != raw_column)
        reader = CsvRowsConfig(options, raw_column).make_reader(None, columns, source.limits)
        return DecodeRecords(Shaping.of(reader), batch_size, self.telemetry_descriptors)


class BeamRecordCsvTFXIO(BeamRecordTFXIO):
    """A PCollection of CSV rows, as bytes.

    Without a schema, each batch has the types that its own rows show. Without an `encoding`, the
    bytes are kept as they are.

    Args:
        physical_format: Says where the records come from. It is a label, with no effect.
        column_names: The names of all columns, in order.
        delimiter: What separates the cells.

    CsvTFXIO describes the other arguments, and the errors.
    """

    def __init__(
        self,
        physical_format: str,
        column_names: Sequence[str],
        delimiter: str | None = ",",
        skip_blank_lines: bool = True,
        multivalent_columns: Names = None,
        secondary_delimiter: str | None = None,
        schema: SchemaLike = None,
        raw_record_column_name: str | None = None,
        telemetry_descriptors: Sequence[str] | None = None,
        *,
        encoding: str | None = None,
        quoting: str | None = None,
        decimal: str | None = None,
        thousands: str | None = None,
        null_values: Names = None,
        limits: Limits | None = None,
    ) -> None:
        options = CsvOptions(
            column_names=_to_tuple(column_names),
            delimiter=delimiter,
            skip_blank_lines=skip_blank_lines,
            multivalent_columns=_to_tuple(multivalent_columns),
            secondary_delimiter=secondary_delimiter,
            encoding=encoding,
            quoting=quoting,
            decimal=decimal,
            thousands=thousands,
            null_values=_to_tuple(null_values),
        )
        source = _make_csv_source(
            None, CsvRowsConfig(options, raw_record_column_name), schema, limits
        )
        self.physical_format = physical_format
        self._set_source(source, telemetry_descriptors)


def _make_csv_source(
    files: FileSet | None, config: CsvRowsConfig, schema: SchemaLike, limits: Limits | None
) -> Source:
    source = make_source(files, config, schema, limits)
    config.check_names(source.declared_schema)
    return source


def _to_tuple(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names or ())
