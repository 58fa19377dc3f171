"""The columns that a caller asks for."""

from collections.abc import Sequence
from contextlib import closing
from typing import TypeAlias

import pyarrow as pa

from tfxio_lite.encoding.columns import SEQUENCE, Path, find_leaves, strip_list_types
from tfxio_lite.encoding.selecting import select_fields
from tfxio_lite.scan.arithmetic import UNBOUNDED
from tfxio_lite.sources.source import Source, require_schema

Columns: TypeAlias = Sequence[str | Sequence[str]]  # names, or paths into structs


def to_paths(columns: Columns | None) -> list[Path] | None:
    """Returns the paths of the columns with these names or paths. None, for all, stays None."""
    if columns is None:
        return None
    names = [columns] if isinstance(columns, str) else columns
    return [(name,) if isinstance(name, str) else tuple(name) for name in names]


def check_paths(columns: Columns) -> list[Path]:
    """Returns the paths of `columns=`, or raises a ValueError if it names nothing."""
    paths = to_paths(columns)
    if not paths or not all(path and all(isinstance(n, str) for n in path) for path in paths):
        raise ValueError(f"columns must be one or more names, or paths of names, not {columns!r}")
    return paths


def find_in_schema(schema: pa.Schema, paths: Sequence[Path]) -> list[Path]:
    """Returns the checked paths. "user.age" becomes a path, unless a column has that name.

    Raises:
        SchemaError: If a name is unknown. It lists the valid ones.
    """
    leaves = [path for path, _ in find_leaves(schema)]
    dotted: dict[Path, Path] = {
        (".".join(path[:end]),): path[:end] for path in leaves for end in range(2, len(path) + 1)
    }
    names = set(schema.names)
    found = [path if path[0] in names else dotted.get(path, path) for path in paths]
    select_fields(schema, found)
    return found


def find_in_source(source: Source, paths: Sequence[Path]) -> list[Path]:
    """Like `find_in_schema`. Records without a schema are read until each name has been seen."""
    if source.batch_schema is not None or source.files is None:
        return find_in_schema(require_schema(source.batch_schema), paths)
    prefix = f"{SEQUENCE}."
    paths = [
        (SEQUENCE, path[0].removeprefix(prefix)) if path[0].startswith(prefix) else path
        for path in paths
    ]
    stored = [path for path in paths if len(path) > 1 or path[0] not in source.derived_names]
    if source.findings.columns is None and _are_all_seen(source, stored):
        return paths
    return find_in_schema(source.find_columns(), paths)


def _are_all_seen(source: Source, paths: Sequence[Path]) -> bool:
    """Reads until each feature has had a kind in some record. False means that one never has."""
    seen = source.findings.seen
    if seen.issuperset(paths):
        return True
    # With a `max_rows`, nothing is read ahead.
    with closing(source.without_clauses().select(paths).read_once(UNBOUNDED)) as batches:
        for batch in batches:
            for path, leaf in find_leaves(batch.schema):
                if strip_list_types(leaf.type)[0] != pa.null():
                    seen.update([path, path[:1]])
            if seen.issuperset(paths):
                return True
    return False
