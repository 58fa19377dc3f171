"""Chooses each column's type from all of its values, when there is no schema."""

import json
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

import pyarrow as pa

from tfxio_lite.cores import available_threads
from tfxio_lite.errors import SchemaError, describe_unknown, errors_name_file
from tfxio_lite.formats.csv.csv_file import CsvFile, Rows
from tfxio_lite.formats.csv.csv_format import CsvFormat
from tfxio_lite.formats.csv.layout import UNNAMED
from tfxio_lite.formats.csv.numbers import Survey, choose_type, list_marks, settle_columns
from tfxio_lite.formats.threads import SpareThreads
from tfxio_lite.pool import OrderedMap, Pool
from tfxio_lite.storage.files import File

_INDEX_NAMES = ("unnamed_0", "Unnamed: 0")  # of pandas' index, and of one that pandas has read


def infer_types(format: CsvFormat, files: Sequence[File], max_rows: int | None) -> CsvFormat:
    """Returns the format with types that fit all the files' rows, or the first `max_rows`."""
    kinds: dict[str, set[str]] = {}
    marks = {}
    width = 0 if max_rows is not None else available_threads()
    with closing(Pool(width)) as pool:
        spare = SpareThreads(pool.readers, max(width // max(len(files), 1), 1))

        def survey(file: CsvFile) -> bytes:
            return file.remember(("types", max_rows), lambda: [_survey(file, spare, max_rows)])

        results = OrderedMap(pool.readers, survey, map(format.open, files), width, 2 * width + 1)
        total = 0
        for file, result in zip(files, results, strict=True):
            num_rows, between, surveys = json.loads(result)
            with errors_name_file(file.path):
                found, marks[file.path] = settle_columns(surveys, between.encode(), format.options)
            kinds |= {name: own | kinds.get(name, set()) for name, own in found.items()}
            if max_rows is not None and (total := total + num_rows) >= max_rows:
                break
    for name in format.options.multivalent_columns:
        if kinds and name not in kinds:
            raise SchemaError(describe_unknown("multivalent column", name, kinds))
    types: dict[str, pa.DataType | None] = {}
    for name, own in kinds.items():
        is_index = name in _INDEX_NAMES and own <= {"int"} and len(kinds) > 1
        # Delimiters at the ends of lines make columns with neither a name nor a value.
        is_blank = UNNAMED.fullmatch(name) and not own
        is_dropped = is_blank or (is_index and not format.options.as_released)
        types[name] = None if is_dropped else choose_type(own)
    return replace(format, types=types, marks=marks)


def _survey(file: CsvFile, threads: SpareThreads, max_rows: int | None) -> bytes:
    """Returns as JSON how many rows it has read, their separator, and each column's survey."""
    parser = file.find_parser()
    surveys: dict[str, Survey] = {name: {} for name in parser.names}

    def survey_block(rows: Rows) -> tuple[int, dict[str, Survey]]:
        undecided = [name for name in parser.names if list_marks(surveys[name])]
        return rows.parser.survey(rows.text, undecided)

    num_rows = 0
    with closing(threads.map(survey_block, file.cut_rows())) as results:
        while max_rows is None or num_rows < max_rows:
            with errors_name_file(file.file.path, num_rows):
                if (result := next(results, None)) is None:
                    break
            count, found = result
            num_rows += count
            surveys.update({name: survey | surveys[name] for name, survey in found.items()})
    return json.dumps([num_rows, parser.dialect.separator.decode(), surveys]).encode()
