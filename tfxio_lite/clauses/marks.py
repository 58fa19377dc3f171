"""The mark in a derived column's metadata, which tells it from the stored column of its name."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from tfxio_lite.clauses.clause import Formula
from tfxio_lite.clauses.expressions import Expression
from tfxio_lite.clauses.functions import Function
from tfxio_lite.encoding.columns import DERIVED
from tfxio_lite.hashing import digest


def get_mark(field: pa.Field | None) -> bytes | None:
    """Returns the mark of a derived column, or None for any other."""
    return None if field is None else (field.metadata or {}).get(DERIVED)


def with_mark(field: pa.Field, mark: bytes) -> pa.Field:
    return field.with_metadata({**(field.metadata or {}), DERIVED: mark})


def drop_marks(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Returns the batch as if all its columns were stored ones."""
    if DERIVED not in batch.schema.serialize().to_pybytes():  # quicker than a look at each field
        return batch
    fields = [_drop_mark(field) if get_mark(field) else field for field in batch.schema]
    return pa.RecordBatch.from_arrays(
        batch.columns, schema=pa.schema(fields, batch.schema.metadata)
    )


def _drop_mark(field: pa.Field) -> pa.Field:
    kept = {key: text for key, text in field.metadata.items() if key != DERIVED}
    return field.with_metadata(kept) if kept else field.remove_metadata()


def mark_mix(schema: pa.Schema, parts: Sequence[Mapping[str, pa.Field]]) -> pa.Schema:
    """Returns a mix's schema with a mark also on the columns that its parts derive differently.

    Args:
        schema: The parts' unified schema, which has only the marks that they share.
        parts: The derived fields of each part, by name.
    """
    fields = []
    for field in schema:
        marks = [get_mark(part.get(field.name)) for part in parts]
        fields.append(with_mark(field, digest(marks).encode()) if len(set(marks)) > 1 else field)
    return pa.schema(fields, schema.metadata)


def make_mark(formula: Formula, field: pa.Field, derived: Mapping[str, pa.Field]) -> bytes:
    """Returns a digest of how a column is derived, whatever the files and their filters.

    Args:
        formula: What computes the column.
        field: Its encoded field.
        derived: The marked fields of the columns that were derived before it.
    """
    if isinstance(formula, Expression):
        what: object = formula.checksum or (str(formula.expression), formula.inputs)
    elif isinstance(formula, Function):
        what = formula.find_outline()  # it may change with Python's version, but no mark is stored
    else:
        what = formula.describe()
    names = derived if formula.inputs is None else formula.inputs
    inputs = [get_mark(derived.get(name)) for name in names]
    return digest((field.name, str(field.type), what, inputs)).encode()
