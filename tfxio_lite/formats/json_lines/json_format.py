"""JSON Lines. The types are chosen once for all files, so that any block reads alike."""

import codecs
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial

import pyarrow as pa

from tfxio_lite.cores import available_threads
from tfxio_lite.encoding.columns import Path, find_leaves
from tfxio_lite.errors import DataError, errors_name_file
from tfxio_lite.formats.interface import Fragment
from tfxio_lite.formats.json_lines.json_parsing import (
    TEXT,
    Column,
    Json,
    are_braced,
    check_depth,
    parse_columns,
    parse_with_arrow,
    parse_with_python,
)
from tfxio_lite.formats.json_lines.json_types import Declared, Survey, choose_columns, is_settled
from tfxio_lite.formats.tables.folder_columns import find_folder_values
from tfxio_lite.formats.tables.lines import LineFormat, Lines
from tfxio_lite.formats.tables.table_config import TableConfig, list_table_files
from tfxio_lite.formats.tables.table_reader import TableReader
from tfxio_lite.formats.text_files import RAW, check_utf8
from tfxio_lite.formats.threads import SpareThreads
from tfxio_lite.limits import Limits, describe_limit
from tfxio_lite.pool import OrderedMap, Pool
from tfxio_lite.storage import cache
from tfxio_lite.storage.files import File
from tfxio_lite.storage.listing import FileSet

_PARSED_BYTES = 2**21  # at a time; more falls out of the processor's cache between the checks
_SURVEYED_BYTES = 2**20
_SAMPLED_BYTES = 2**17  # the same with a schema, where the first chunk is often enough
_SURVEYED_ROWS = 2**12  # each may have new keys, which take room in all the others
_MOST_CELLS = 2**20  # of a batch, as even an absent value takes room
_CODECS = ("", ".gz", ".zst", ".bz2", ".xz", ".snappy")


@dataclass(frozen=True)
class JsonLinesFormat(LineFormat):
    """Reads files with one JSON object on each line.

    Attributes:
        declared: The features of a TFMD schema, if there is one.
        columns: How each key is read, which `with_columns` finds. Other keys may hold anything.
        own_keys: Without a schema, the keys that each file has, by its path.
    """

    name = "jsonl"
    suffixes = tuple(name + codec for name in (".jsonl", ".ndjson") for codec in _CODECS)

    declared: Mapping[str, Declared] | None = None
    columns: tuple[Column, ...] = ()
    own_keys: Mapping[str, frozenset[str]] = field(default_factory=dict)

    def find_rows(self, text: bytes, *, is_first: bool) -> Lines:
        if b"\r" not in text and are_braced(lines := Lines.of(text)):
            return lines
        # Files that were joined have a byte-order mark at the start of each.
        bare = (line.removeprefix(codecs.BOM_UTF8).strip() for line in text.splitlines())
        return Lines.of(b"\n".join([*filter(None, bare), b""]))

    def schema(self, file: File) -> pa.Schema:
        keys = self.own_keys.get(file.path)
        return pa.schema(c.field for c in self.columns if keys is None or c.name in keys)

    def read_with_threads(
        self, fragment: Fragment, columns: Sequence[Path], threads: SpareThreads
    ) -> Iterator[pa.RecordBatch]:
        names = {path[0] for path in columns}
        wanted = [column for column in self.columns if column.name in names]
        schema = pa.schema(column.field for column in wanted)
        folder_keys = _find_folder_keys(fragment.file, frozenset(schema.names))

        def parse(lines: Lines) -> pa.RecordBatch:
            self._check(lines)
            batch = parse_columns(lines, wanted, schema)
            absent = [key for key in folder_keys if batch[key].null_count == len(batch)]
            return batch.drop_columns(absent) if absent else batch  # the folder fills them in

        most_rows = _MOST_CELLS // (len(list(find_leaves(schema))) + 1) + 1
        chunk_bytes = min(threads.chunk_bytes, _PARSED_BYTES)
        return threads.map(parse, self.cut_rows(fragment, chunk_bytes, most_rows))

    def with_columns(self, files: Sequence[File]) -> "JsonLinesFormat":
        """Returns the format for these files. It reads them all, or as far as a schema needs."""
        whole, own_keys = Survey(), {}
        width = available_threads()
        with closing(Pool(width)) as pool:
            if self.declared is None:
                spare = SpareThreads(pool.readers, max(width // max(len(files), 1), 1))
                survey = partial(self._recall_survey, threads=spare)
                results = OrderedMap(pool.readers, survey, iter(files), width, 2 * width + 1)
                distinct: dict[frozenset[str], frozenset[str]] = {}  # files share their sets
                for file, result in zip(files, results, strict=True):
                    keys = frozenset(self._add_survey(whole, result, file).fields)
                    own_keys[file.path] = distinct.setdefault(keys, keys)
            else:
                for file in files:
                    try:
                        result = self._recall_survey(file, SpareThreads(pool.readers, width))
                        self._add_survey(whole, result, file)
                    except DataError:  # a later file's is raised again when its rows are read
                        if file is files[0]:
                            raise
                    if self._is_settled(whole, file):
                        break
        text = pa.large_binary() if self.encoding == RAW else TEXT
        return replace(self, columns=choose_columns(whole, self.declared, text), own_keys=own_keys)

    def _check(self, lines: Lines) -> None:
        lines.check_lengths(self.limits)
        check_utf8(lines.text, self.encoding)
        check_depth(lines, self.limits)

    def _check_keys(self, survey: Survey) -> None:
        if survey.count_keys() > self.limits.max_features:
            limit = describe_limit(self.limits, "max_features")
            raise DataError(f"the rows have more different keys than {limit}")

    def _is_settled(self, survey: Survey, file: File) -> bool:
        if self.declared is None:
            return False
        keys = _find_folder_keys(file, frozenset(self.declared)) - survey.fields.keys()
        return is_settled(survey, {k: v for k, v in self.declared.items() if k not in keys})

    def _add_survey(self, whole: Survey, stored: bytes, file: File) -> Survey:
        """Adds a file's survey to that of all files, and returns it."""
        own = Survey()
        with errors_name_file(file.path):
            own.add_plain(json.loads(stored))
            whole.add_plain(own.to_plain())
            self._check_keys(whole)
        return own

    def _recall_survey(self, file: File, threads: SpareThreads) -> bytes:
        """Returns a file's survey as JSON, from the user's cache if it is there."""
        version = cache.find_version(file)
        key = self.index_key, "survey", version, self.declared
        return cache.remember(version and key, lambda: [self._survey_file(file, threads)])[0]

    def _survey_file(self, file: File, threads: SpareThreads) -> bytes:
        whole, num_rows = Survey(), 0
        chunk_bytes = _SURVEYED_BYTES if self.declared is None else _SAMPLED_BYTES
        chunks = self.cut_rows(Fragment(file), chunk_bytes, _SURVEYED_ROWS)
        with closing(threads.map(self._survey_lines, chunks)) as results:
            while not self._is_settled(whole, file):
                with errors_name_file(file.path, num_rows):
                    if (result := next(results, None)) is None:
                        break
                    count, survey = result
                    whole.add_plain(survey.to_plain())
                    self._check_keys(whole)
                num_rows += count
        return json.dumps(whole.to_plain()).encode()

    def _survey_lines(self, lines: Lines) -> tuple[int, Survey]:
        def survey_rows(rows: list[Json]) -> Survey:
            survey = Survey()
            for row in rows:
                survey.add_value(row, self.declared)
            return survey

        self._check(lines)
        batch = parse_with_arrow(lines, None)
        survey = Survey()
        with suppress(UnicodeError):  # of a key
            if batch is not None and survey.add_array(batch.to_struct_array(), self.declared):
                return len(lines), survey
        return len(lines), parse_with_python(lines, survey_rows)


def _find_folder_keys(file: File, names: frozenset[str]) -> frozenset[str]:
    """Returns those of the names that a file's `key=value` folders have a value for."""
    return names.intersection(find_folder_values(file, names))


@dataclass(frozen=True)
class JsonLinesConfig(TableConfig):
    """JSON Lines files, whose columns are found when a reader is first needed."""

    format: JsonLinesFormat

    def make_reader(
        self, files: FileSet | None, declared: pa.Schema | None, limits: Limits
    ) -> TableReader:
        filled = [file for file in list_table_files(files, declared) if file.size]
        return TableConfig(self.format.with_columns(filled)).make_reader(files, declared, limits)
