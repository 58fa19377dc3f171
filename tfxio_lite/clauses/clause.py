"""The two kinds of clause, which of them a read needs, and how they run on a batch."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
import pyarrow as pa

from tfxio_lite.encoding.casts import cast_column
from tfxio_lite.encoding.columns import Int64s, make_batch
from tfxio_lite.errors import translate_rows
from tfxio_lite.storage.files import File, find_records


class Origins(NamedTuple):
    """Where the rows of a batch are stored.

    Attributes:
        files: The files of the source.
        file_indices: Each row's index into `files`.
        records: Each row's number in its file. See `find_stored_records`.
    """

    files: Sequence[File]
    file_indices: Int64s
    records: Int64s

    def take(self, rows: Int64s | slice) -> "Origins":
        return Origins(self.files, self.file_indices[rows], self.records[rows])

    def find_stored_records(self) -> Int64s:
        """Returns `records` as users know them. They differ for windows, which share a record."""
        records = self.records.copy()
        for index in np.unique(self.file_indices).tolist():
            is_own = self.file_indices == index
            records[is_own] = find_records(self.files[index], records[is_own])
        return records


class Formula(Protocol):
    """Computes one value for each row. It pickles, and threads share it."""

    @property
    def inputs(self) -> Collection[str] | None:
        """The columns that it reads. None is all of them."""

    def evaluate(self, batch: pa.RecordBatch, origins: Origins) -> pa.Array:
        """Returns plain values, not lists of one. A DataError has the `row` in the batch."""

    def describe(self) -> object:
        """Returns plain data that identifies it in a fingerprint."""


@dataclass(frozen=True)
class Keep:
    """Drops the rows for which a formula is false or null."""

    formula: Formula

    def describe(self) -> object:
        return "keep", self.formula.describe()


@dataclass(frozen=True)
class Derive:
    """Adds a formula's values as the encoded column `field`, or replaces one of that name."""

    formula: Formula
    field: pa.Field

    def describe(self) -> object:
        return "derive", self.field.name, self.formula.describe()

    def compute(self, batch: pa.RecordBatch, origins: Origins) -> pa.Array:
        """Returns the encoded column, from a batch that has the formula's inputs."""
        return cast_column(self.formula.evaluate(batch, origins), self.field, self.field.type)


Clause: TypeAlias = Keep | Derive


def find_needs(
    clauses: Sequence[Clause], wanted: Collection[str] | None
) -> tuple[list[Clause], set[str] | None]:
    """Returns the clauses that give some columns, and the stored columns that they read.

    In both `wanted` and the result, None stands for all columns.
    """
    needed: list[Clause] = []
    names = None if wanted is None else set(wanted)
    for clause in reversed(clauses):
        if isinstance(clause, Derive) and names is not None:
            if clause.field.name not in names:
                continue
            names.remove(clause.field.name)
        needed.append(clause)
        inputs = clause.formula.inputs
        if names is None or inputs is None:
            names = None
        else:
            names.update(inputs)
    return needed[::-1], names


def derive_schema(schema: pa.Schema, clauses: Sequence[Clause]) -> pa.Schema:
    """Returns the schema that batches have after the clauses."""
    derived = {clause.field.name: clause.field for clause in clauses if isinstance(clause, Derive)}
    if not derived:
        return schema
    fields = {field.name: field for field in schema} | derived
    return pa.schema(fields.values(), schema.metadata)


def run_clauses(
    clauses: Sequence[Clause], batch: pa.RecordBatch, origins: Origins
) -> tuple[pa.RecordBatch, Int64s]:
    """Returns the shaped batch, and the number that each of its rows had in the given one."""
    kept = np.arange(len(batch), dtype=np.int64)
    columns = _Columns(batch)
    for clause in clauses:
        if not len(kept):  # so that no user's function meets an empty batch
            schema = derive_schema(batch.schema, clauses)
            return pa.RecordBatch.from_pylist([], schema), kept
        inputs = columns.to_batch(clause.formula.inputs)
        with translate_rows(kept.__getitem__):
            if isinstance(clause, Derive):
                columns.set(clause.field, clause.compute(inputs, origins))
                continue
            values = clause.formula.evaluate(inputs, origins)
        rows = np.flatnonzero(values.fill_null(False).to_numpy(zero_copy_only=False))
        batch = columns.to_batch()
        batch = batch.take(rows) if batch.num_columns else make_batch([], batch.schema, len(rows))
        columns = _Columns(batch)
        origins = origins.take(rows)
        kept = kept[rows]
    return columns.to_batch(), kept


class _Columns:
    """A batch that gains columns. Adding one to a RecordBatch copies the list of all others."""

    def __init__(self, batch: pa.RecordBatch) -> None:
        self._batch = batch
        self._derived: dict[str, tuple[pa.Field, pa.Array]] = {}

    def set(self, field: pa.Field, column: pa.Array) -> None:
        """Adds an encoded column, or replaces the one of its name."""
        self._derived[field.name] = field, column

    def to_batch(self, names: Collection[str] | None = None) -> pa.RecordBatch:
        """Returns those of the named columns that there are, or for None all."""
        schema = self._batch.schema
        if names is None and not self._derived:
            return self._batch
        fields, arrays = [], []
        for name in dict.fromkeys([*schema.names, *self._derived] if names is None else names):
            if name in self._derived:
                field, array = self._derived[name]
            elif (index := schema.get_field_index(name)) >= 0:
                field, array = schema.field(index), self._batch.column(index)
            else:
                continue
            fields.append(field)
            arrays.append(array)
        metadata = schema.metadata if names is None else None
        return make_batch(arrays, pa.schema(fields, metadata), len(self._batch))
