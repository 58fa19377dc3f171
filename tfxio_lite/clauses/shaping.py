"""Plans a read of some columns: what is read, what is tested, and what is decoded and derived."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from tfxio_lite.clauses.clause import Clause, Derive, Keep, derive_schema, find_needs
from tfxio_lite.encoding.columns import Path, prune_fields
from tfxio_lite.formats.interface import Reader
from tfxio_lite.formats.tables.format import extend
from tfxio_lite.formats.tables.table_reader import TableReader


@dataclass(frozen=True)
class Test:
    """The clauses that decide which rows stay, and a reader of just the columns that they need."""

    reader: Reader
    clauses: Sequence[Clause]


@dataclass(frozen=True)
class Shaping:
    """How rows get from fragments to batches. It pickles.

    Rows are tested as they are read, so that they are counted, ordered and batched as if the files
    held no others. Columns are derived last, when a job is decoded.

    Attributes:
        reader: Decodes the columns that are handed out, and those that `derived` need.
        scanner: Reads the fragments, with the columns of both `reader` and `test`.
        schema: The schema of every batch, or None if each has its own.
        derived: The clauses that add the wanted columns.
        paths: The columns that stay after those clauses; None is all.
        test: What drops rows, if anything does.
    """

    reader: Reader
    scanner: Reader
    schema: pa.Schema | None
    derived: Sequence[Clause] = ()
    paths: Sequence[Path] | None = None
    test: Test | None = None

    @property
    def is_cached(self) -> bool:
        """Whether the chunks only point into a mapped file, so that all of them can be held."""
        return isinstance(self.reader, TableReader) and extend(self.reader.format).is_mapped

    @staticmethod
    def of(reader: Reader) -> "Shaping":
        """Returns the shaping that leaves a reader's rows as they are."""
        return Shaping(reader, reader, reader.schema)


def plan_shaping(whole: Reader, clauses: Sequence[Clause], paths: Sequence[Path] | None) -> Shaping:
    """Returns how to read the columns at `paths`, or all for None, after the clauses."""
    derivable = [clause for clause in clauses if isinstance(clause, Derive)]
    names = {clause.field.name for clause in derivable}
    wanted = None if paths is None else [path[0] for path in paths if path[0] in names]
    derived, inputs = find_needs(derivable, wanted)
    decoded = None
    if paths is not None and inputs is not None:
        decoded = [*(path for path in paths if path[0] not in names), *_to_paths(inputs)]
    reader = _select(whole, decoded)
    schema = reader.schema
    if derived and schema is not None:
        schema = derive_schema(schema, derived)
        schema = schema if paths is None else pa.schema(prune_fields(schema, paths))
    keeps = [index for index, clause in enumerate(clauses) if isinstance(clause, Keep)]
    if not keeps:
        return Shaping(reader, reader, schema, derived, paths)
    testing, inputs = find_needs(clauses[: keeps[-1] + 1], ())
    tested = None if inputs is None else _to_paths(inputs)
    scanner = _select(whole, None if decoded is None or tested is None else decoded + tested)
    return Shaping(reader, scanner, schema, derived, paths, Test(_select(whole, tested), testing))


def _to_paths(names: set[str]) -> list[Path]:
    return [(name,) for name in sorted(names)]


def _select(reader: Reader, paths: Sequence[Path] | None) -> Reader:
    return reader if paths is None else reader.select(paths)
