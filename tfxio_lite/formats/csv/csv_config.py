"""How a source of CSV files, or of CSV rows in a PCollection, is read."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import pyarrow as pa

from tfxio_lite.errors import SchemaError, describe_unknown
from tfxio_lite.formats.csv.csv_format import CsvFormat, parsed_types
from tfxio_lite.formats.csv.csv_records import CsvRecordReader, CsvRows
from tfxio_lite.formats.csv.dialect import CsvOptions
from tfxio_lite.formats.csv.type_inference import infer_types
from tfxio_lite.formats.interface import Reader, ReaderConfig
from tfxio_lite.formats.records.record_chunk import RAW_TYPE
from tfxio_lite.formats.records.record_reader import check_raw_name
from tfxio_lite.formats.tables.table_config import TableConfig, list_table_files
from tfxio_lite.formats.tables.table_reader import TableReader
from tfxio_lite.limits import Limits
from tfxio_lite.storage.files import File
from tfxio_lite.storage.listing import FileSet


@dataclass(frozen=True)
class CsvRowsConfig(ReaderConfig):
    """Records that are one CSV row each."""

    options: CsvOptions
    raw_column: str | None = None

    def make_reader(
        self, files: FileSet | None, declared: pa.Schema | None, limits: Limits
    ) -> Reader:
        return CsvRecordReader(CsvRows(self.options, declared), self.raw_column, limits)

    def describe(self) -> object:
        options = asdict(replace(self.options, as_released=False))
        stated = {name: value for name, value in options.items() if value}
        return "csv", sorted(stated.items()), self.raw_column

    def check_names(self, declared: pa.Schema | None) -> None:
        """Raises a SchemaError if the names in the options do not go with the schema's."""
        features = [] if declared is None else declared.names
        columns = self.options.column_names
        for name in self.options.multivalent_columns:
            if (columns or declared is not None) and name not in (columns or features):
                raise SchemaError(describe_unknown("multivalent column", name, columns or features))
        if features and columns and set(features).isdisjoint(columns):
            raise SchemaError("column_names names none of the schema's features")
        check_raw_name(self.raw_column, declared)


@dataclass(frozen=True)
class CsvFilesConfig(CsvRowsConfig):
    """CSV files.

    Attributes:
        typed_rows: Without a schema, how many rows decide the types. None is all of them.
    """

    typed_rows: int | None = None

    def make_reader(
        self, files: FileSet | None, declared: pa.Schema | None, limits: Limits
    ) -> Reader:
        format = self._make_format(declared, limits)
        if declared is None:
            filled = [file for file in list_table_files(files, declared) if file.size]
            format = infer_types(format, filled, self.typed_rows)
        reader = TableConfig(format).make_reader(files, declared, limits)
        if self.raw_column is None:
            return reader
        return replace(reader, layout=reader.layout.append(pa.field(self.raw_column, RAW_TYPE)))

    def make_raw_reader(
        self, files: FileSet | None, declared: pa.Schema | None, limits: Limits
    ) -> Reader:
        format = replace(self._make_format(declared, limits), raw_column="##RAW##")
        return TableReader(format, pa.schema([(format.raw_column, RAW_TYPE)]), declared=True)

    def for_first_rows(self, count: int) -> "CsvFilesConfig":
        return replace(self, typed_rows=count)

    def as_released(self) -> "CsvFilesConfig":
        options = replace(self.options, as_released=True)
        return self if self.options.as_released else replace(self, options=options)

    def find_row_options(
        self, files: Sequence[File], declared: pa.Schema | None, limits: Limits
    ) -> CsvOptions:
        """Returns the options that decode the raw rows of these files, apart from their headers."""
        format = self._make_format(declared, limits)
        with_rows = (next(format.cut(file), None) for file in files if file.size)
        layouts = {(rows.parser.names, rows.parser.dialect) for rows in with_rows if rows}
        if len(layouts) > 1:
            raise SchemaError(
                "the files differ in their columns or delimiters, so a row means nothing apart "
                "from its file; use BeamSource()"
            )
        options = replace(self.options, encoding=None)  # raw rows are UTF-8 already
        for names, dialect in layouts:
            options = replace(options, column_names=names, **asdict(dialect))
        return options

    def _make_format(self, declared: pa.Schema | None, limits: Limits) -> CsvFormat:
        types = {} if declared is None else parsed_types(declared)
        return CsvFormat(
            self.options,
            types,
            declared=declared is not None,
            raw_column=self.raw_column,
            limits=limits,
        )
