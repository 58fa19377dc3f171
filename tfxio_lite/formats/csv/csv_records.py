"""Decodes records that are one CSV row each, as Beam hands them over."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from tfxio_lite.encoding.columns import Path, prune_fields
from tfxio_lite.encoding.types import encode_fields
from tfxio_lite.errors import DataError, translate_rows
from tfxio_lite.formats.csv.cells import Parser
from tfxio_lite.formats.csv.csv_format import CsvFormat, parsed_types
from tfxio_lite.formats.csv.dialect import CsvOptions, Dialect
from tfxio_lite.formats.csv.numbers import choose_type, settle_columns
from tfxio_lite.formats.records.record_chunk import Records
from tfxio_lite.formats.records.record_reader import RecordReader, decode_each_batch
from tfxio_lite.formats.tables.table_reader import TableReader
from tfxio_lite.formats.text_files import RAW
from tfxio_lite.limits import Limits


@dataclass(frozen=True)
class CsvRows:
    """The RecordDecoder of records that are one CSV row each.

    Attributes:
        options: How the rows are written. They must name the columns.
        schema: The schema of the batches. Without one, each batch has the types that it shows.
        selected: Without a schema, the columns to keep, if not all.
    """

    options: CsvOptions
    schema: pa.Schema | None
    selected: tuple[str, ...] | None = None

    def select(self, paths: Sequence[Path]) -> "CsvRows":
        """Returns a decoder of only these columns."""
        if self.schema is None:
            return replace(self, selected=tuple(path[0] for path in paths))
        return replace(self, schema=pa.schema(prune_fields(self.schema, paths)))

    def make_parser(self) -> Parser:
        """Returns a parser that gives one row for each record, even a blank one."""
        options = replace(self.options, skip_blank_lines=False, encoding=RAW)
        dialect = Dialect(options.delimiter or ",").list_quotings(options.quoting)[0]
        return Parser(options, options.column_names or (), dialect)

    def decode(self, records: Records, batch_size: int) -> list[pa.RecordBatch]:
        """Returns the records' rows in batches. No records give one empty batch."""
        batches = decode_each_batch(records, batch_size, self._decode_batch)
        return batches or [self._decode_batch(records)]

    def _decode_batch(self, records: Records) -> pa.RecordBatch:
        rows = records.to_arrow().to_pylist()
        parser = self.make_parser()
        block = b"".join(self._make_line(row, at, parser.dialect) for at, row in enumerate(rows))
        if self.schema is not None:
            types = {n: t for n, t in parsed_types(self.schema).items() if n in parser.names}
            marks = parser.find_marks(block, types)
        else:
            names = [name for name in parser.names if name in (self.selected or parser.names)]
            _, surveys = parser.survey(block, names)
            kinds, marks = settle_columns(surveys, parser.dialect.separator, self.options)
            types = {name: choose_type(each) for name, each in kinds.items()}
        parsed = replace(parser, marks=marks).parse(block, types)
        layout = self.schema
        if layout is None:
            layout = pa.schema(encode_fields(parsed.schema, Limits()))
        return TableReader(CsvFormat(), layout, declared=False).encode(parsed)

    def _make_line(self, row: bytes, index: int, dialect: Dialect) -> bytes:
        """Returns a record in UTF-8 with a line break, having checked that it is one whole row."""
        encoding = self.options.encoding or RAW
        try:
            row = row if encoding == RAW else row.decode(encoding).encode()
        except UnicodeError as error:
            raise DataError(f"the record is not {encoding}: {error}", row=index) from None
        line = row.rstrip(b"\r\n") + b"\n"
        if dialect.find_row_ends(line)[0].tolist() != [len(line)]:
            raise DataError(f"the record is not one whole CSV row: {row[:60]!r}", row=index)
        return line


class CsvRecordReader(RecordReader):
    """Drops blank records before decoding, so that the raw column stays beside its rows."""

    decoder: CsvRows

    def decode(self, chunk: Records, batch_size: int) -> list[pa.RecordBatch]:
        """Returns the chunk's rows in batches."""
        if not self.decoder.options.skip_blank_lines:
            return super().decode(chunk, batch_size)
        parser = self.decoder.make_parser()
        rows = chunk.to_arrow().to_pylist()
        kept = [at for at, row in enumerate(rows) if not parser.is_blank(row.rstrip(b"\r\n"))]
        with translate_rows(lambda row: kept[row]):
            return super().decode(chunk.take(np.array(kept, np.int64)), batch_size)
