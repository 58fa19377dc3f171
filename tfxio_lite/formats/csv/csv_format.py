"""Reads CSV files: one thread cuts a file into blocks of whole rows, and others parse them."""

import json
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import astuple, dataclass, field, replace

import pyarrow as pa

from tfxio_lite.encoding.columns import Path, strip_list_types
from tfxio_lite.errors import SchemaError, errors_name_file, quote
from tfxio_lite.formats.csv.cells import Parser
from tfxio_lite.formats.csv.csv_file import CsvFile, Rows
from tfxio_lite.formats.csv.dialect import CsvOptions, Dialect
from tfxio_lite.formats.csv.numbers import TEXT
from tfxio_lite.formats.interface import LEAST_ROW_BYTES, Block, Fragment
from tfxio_lite.formats.tables.format import ExtendedFormat
from tfxio_lite.formats.text_files import is_transcoded, open_text_of, read_lines
from tfxio_lite.formats.threads import SpareThreads
from tfxio_lite.limits import Limits
from tfxio_lite.storage.files import File

_CELL_BYTES = 8  # the least that a parsed cell takes


def parsed_types(declared: pa.Schema) -> dict[str, pa.DataType]:
    """Returns what to parse each encoded column as."""
    items = {column.name: strip_list_types(column.type)[0] for column in declared}
    return {name: TEXT if pa.types.is_struct(t) else t for name, t in items.items()}


@dataclass(frozen=True)
class CsvFormat(ExtendedFormat):
    """Reads CSV. `split` gives whole files, as only the start tells which newlines are quoted.

    Attributes:
        types: The type of each column. One that is None is not read.
        declared: Whether a TFMD schema gave the types. Header names then match them loosely, and
            other columns are not read.
        raw_column: The name by which `read` can be asked for each row's text.
        marks: The decimal marks that inference has found, by path and column.
    """

    options: CsvOptions = field(default_factory=CsvOptions)
    types: Mapping[str, pa.DataType | None] = field(default_factory=dict)
    declared: bool = False
    raw_column: str | None = None
    limits: Limits = field(default_factory=Limits)
    marks: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    @property
    def index_key(self) -> object:
        return "csv rows", self.options, self.declared and repr(self.types), self.limits

    def describe_rows(self) -> object:
        options = self.options
        skipped = options.skip_header_lines + (options.column_names is None)
        return skipped, options.skip_blank_lines, options.skip_footer_lines or 0, options.quoting

    def open(self, file: File) -> CsvFile:
        return CsvFile(file, self.options, list(self.types) if self.declared else [], self.limits)

    def find_types(self, parser: Parser) -> dict[str, pa.DataType]:
        """Returns the columns of a file that are read. One that inference has not met is text."""
        if self.raw_column in parser.names:
            name = quote(str(self.raw_column))
            raise SchemaError(f"raw_record_column_name {name} is also a column's name")
        other = None if self.declared else TEXT
        types = {name: self.types.get(name, other) for name in parser.names}
        return {name: type_ for name, type_ in types.items() if type_ is not None}

    def schema(self, file: File) -> pa.Schema:
        types = self.find_types(self.open(file).find_parser())
        lists = {n: pa.large_list(types[n]) for n in self.options.multivalent_columns if n in types}
        return pa.schema(types | lists)

    def read_with_threads(
        self, fragment: Fragment, columns: Sequence[Path], threads: SpareThreads
    ) -> Iterator[pa.RecordBatch]:
        wanted = {path[0] for path in columns}

        def parse(rows: Rows) -> pa.RecordBatch:
            types = {name: t for name, t in self.find_types(rows.parser).items() if name in wanted}
            batch = rows.parser.parse(rows.text, types)
            if self.raw_column not in wanted:
                return batch
            texts = pa.array(rows.parser.split_rows(rows.text), TEXT)
            return batch.append_column(self.raw_column, texts)

        if isinstance(fragment, Block):
            blocks = self._read_block(fragment)
        else:
            blocks = self.cut(fragment.file)
        with closing(threads.map(parse, blocks)) as batches:
            yield from filter(len, batches)

    def cut(self, file: File, block_bytes: int | None = None) -> Generator[Rows, None, None]:
        """Yields a file's rows in blocks, whose parsers have the decimal marks that are known."""
        marks = self.marks.get(file.path)
        with closing(self.open(file).cut_rows(block_bytes)) as blocks:
            for rows in blocks:
                if marks is None:
                    marks = rows.parser.find_marks(rows.text, self.find_types(rows.parser))
                yield rows._replace(parser=replace(rows.parser, marks=marks))

    def cut_blocks(self, file: File, block_bytes: int) -> Generator[Block, None, None]:
        row = 0
        with closing(self.cut(file, block_bytes)) as blocks:
            while True:
                with errors_name_file(file.path, row):
                    if (rows := next(blocks, None)) is None:
                        return
                    count = len(rows.parser.parse(rows.text, {}))
                text, parser, start = rows
                found = parser.names, astuple(parser.dialect), parser.header.hex(), parser.marks
                notes = None if is_transcoded(self.options.encoding) else json.dumps(found)
                least = count * max(_CELL_BYTES * len(parser.names), LEAST_ROW_BYTES)
                stop = start + len(text)
                yield Block(file, row, count, start, stop, max(len(text), least), row, notes)
                row += count

    def _read_block(self, block: Block) -> Generator[Rows, None, None]:
        assert block.notes
        names, dialect, header, marks = json.loads(block.notes)
        parser = Parser(self.options, tuple(names), Dialect(*dialect), bytes.fromhex(header), marks)
        with open_text_of(block) as stream:
            yield Rows(b"".join(read_lines(stream, None, -1, self.limits)), parser, block.start)
