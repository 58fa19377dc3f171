"""Leaves out the `key=value` folders that a filter rules out, before their files are checked.

So a day that is added, half written or deleted changes neither the columns of a source of other
days, nor its order, nor a saved position.
"""

import itertools
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from tfxio_lite.clauses.clause import Keep
from tfxio_lite.clauses.expressions import Expression
from tfxio_lite.clauses.masks import Masks
from tfxio_lite.clauses.pruning import may_match
from tfxio_lite.clauses.shaping import Shaping
from tfxio_lite.errors import DataError, SchemaError
from tfxio_lite.formats.bounds import Bounds
from tfxio_lite.formats.records.first_records import read_first_records
from tfxio_lite.formats.records.record_config import RecordConfig
from tfxio_lite.formats.records.record_reader import RecordReader
from tfxio_lite.formats.tables.image_folders import ImageConfig
from tfxio_lite.scan.arithmetic import RowRange
from tfxio_lite.scan.catalog import Catalog
from tfxio_lite.sources.source import Findings, Source
from tfxio_lite.storage.files import File
from tfxio_lite.storage.listing import FileSet
from tfxio_lite.storage.overlap import map_files
from tfxio_lite.storage.partitions import Partition, find_partition
from tfxio_lite.transforms.binding import bind_expression
from tfxio_lite.transforms.windows.window_source import get_episodes

_WHOLLY_TESTED_BYTES = 2**20


@dataclass(frozen=True)
class _FolderTest:
    """Tells whether a filter keeps no row of a partition.

    Attributes:
        columns: The filter's columns, in the types that it sees them in.
        spared: The partitions that stay, whatever their names say.
    """

    formula: Expression
    columns: pa.Schema
    spared: frozenset[Partition] = frozenset()
    _answers: dict[Partition, bool] = field(default_factory=dict)

    def __call__(self, partition: Partition) -> bool:
        if partition not in self._answers:
            bounds = {}
            for key, text in partition:
                with suppress(KeyError, pa.ArrowException):  # it is not read, or has no such value
                    value = pa.scalar(text, pa.string()).cast(self.columns.field(key).type)
                    bounds[key] = Bounds.of_constant(value)
            self._answers[partition] = not may_match(self.formula.split, self.columns, bounds)
        return self._answers[partition] and partition not in self.spared


def leave_out_folders(source: Source, expression: pc.Expression) -> Source:
    """Returns the source without the partitions of which an expression keeps no row."""
    files, text = source.files, str(expression)
    if files is None or (source.schema is None and isinstance(source.config, RecordConfig)):
        return source
    if isinstance(source.config, ImageConfig):  # its folders are classes, whatever their names
        return source
    if get_episodes(source):
        return source
    if not any(key in text for partition in files.partitions for key, _ in partition):
        return source
    for sample in files.sample_partitions():
        with suppress(ValueError, FileNotFoundError):  # the next one may be sound
            sampled = _with_files(source, sample)
            formula = bind_expression(sampled, expression)
            break
    else:
        return source
    if formula.positions or not source.derived_names.isdisjoint(formula.inputs):
        return source

    test = _FolderTest(formula, formula.make_plain().schema)
    ruled_out = [file for file in files.listed if test(find_partition(file))]
    shaping = sampled.without_clauses().with_clause(Keep(formula)).shaping
    has_rows = map_files(partial(_may_keep_own_values, shaping), ruled_out)
    spared = set(map(find_partition, itertools.compress(ruled_out, has_rows)))
    if all(test(partition) for partition in files.partitions if partition):
        spared.update(sample.partitions)  # which gives the columns
    narrowed = _with_files(source, files.without(replace(test, spared=frozenset(spared))))
    try:
        bind_expression(narrowed, expression)
    except SchemaError:  # only the other folders have one of its columns
        return replace(narrowed, findings=Findings(source.whole_reader))
    return narrowed


def _with_files(source: Source, files: FileSet) -> Source:
    """The columns are those of the files, unless tensors or clauses have been built on others."""
    has_used_columns = source.clauses or source.chosen_tensors or source.projection is not None
    reader = source.whole_reader if has_used_columns and source.schema is None else None
    return replace(source, files=files, findings=Findings(reader), masks=Masks())


def _may_keep_own_values(shaping: Shaping, file: File) -> bool:
    """A row's own value wins over its folder's. A file that cannot be read shows no such row."""
    assert shaping.test
    catalog, reader = Catalog.of([file], shaping), shaping.test.reader
    with suppress(DataError, FileNotFoundError):
        if file.size <= _WHOLLY_TESTED_BYTES:
            with closing(catalog.read(RowRange(0))) as chunks:
                return any(map(len, chunks))
        if isinstance(reader, RecordReader):
            records = read_first_records(file, reader.limits, reader.container.indexed)
            (batch,) = reader.decoder.decode(records, max(len(records), 1))
            keys = dict(find_partition(file)).keys() & batch.schema.names
            return any(batch[key].null_count < len(batch) for key in keys)
        fragments = (portion.fragment for portion in catalog.locate(RowRange(0)))
        return any(map(catalog.fragment_reader.may_keep, fragments))
    return False
