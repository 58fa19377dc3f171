"""The repr of a source."""

import pyarrow as pa

from tfxio_lite.clauses.clause import Keep, derive_schema
from tfxio_lite.encoding.columns import find_leaves, strip_list_types
from tfxio_lite.errors import escape_text, quote
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.files import get_store
from tfxio_lite.storage.memory_store import MemoryStore

_SHOWN = 30
_WORDS = {pa.large_binary(): "bytes", pa.float32(): "float32", pa.float64(): "float64"}


def summarize(class_name: str, source: Source) -> str:
    """Describes a source of files from what is already known. It reads nothing."""
    assert source.files is not None
    first, *others = source.files.patterns
    more = f" and {len(others):,} more" if others else ""
    lines = [f"{class_name} of {first}{more}"]
    listed = vars(source.files).get("files")  # a cached property, which would list them
    if listed:
        index = source.findings.index
        rows = f", {sum(index.counts.values()):,} rows" if index and index.is_counted else ""
        size = sum(file.size for file in listed)
        place = f"{len(listed):,} file{'s' if listed[1:] else ''}, {size:,} bytes"
        is_in_memory = isinstance(get_store(listed[0]), MemoryStore)
        lines.append(f"{'in memory' if is_in_memory else place}{rows}")
    reader = source.findings.reader
    schema = source.declared_schema if reader is None else reader.schema
    if schema is not None:
        schema = derive_schema(schema, source.clauses)
    if filters := sum(isinstance(clause, Keep) for clause in source.clauses):
        lines.append(f"then {filters} filter{'s' if filters > 1 else ''}")
    if source.projection is not None:
        lines.append(f"projected to {', '.join(map(quote, source.projection[:_SHOWN]))}")
    elif schema is None:
        lines.append("columns not read yet; InferSchema() finds them")
    else:
        lines += _list_columns(schema)
    return "\n  ".join(map(escape_text, lines))


def _list_columns(schema: pa.Schema) -> list[str]:
    leaves = list(find_leaves(schema))
    names = [quote(".".join(path)) for path, _ in leaves[:_SHOWN]]
    lines = []
    for name, (_, field) in zip(names, leaves, strict=False):
        item, depth = strip_list_types(field.type)
        type_name = f"{'[' * depth}{_WORDS.get(item, item)}{']' * depth}"
        lines.append(f"{name:{max(map(len, names))}}  {type_name}")
    if len(leaves) > _SHOWN:
        lines.append(f"and {len(leaves) - _SHOWN:,} more columns")
    return lines
