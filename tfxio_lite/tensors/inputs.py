"""Brings what an adapter is given, a batch or a request, to a batch with its derived columns."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple, TypeAlias

import pyarrow as pa

from tfxio_lite.clauses.expressions import Expression
from tfxio_lite.clauses.marks import get_mark
from tfxio_lite.clauses.recipe import Recipe, Work
from tfxio_lite.encoding.columns import Path, get_source_shape, make_batch, strip_list_types
from tfxio_lite.encoding.joining import cast_to_schema
from tfxio_lite.errors import SchemaError, quote
from tfxio_lite.tensors.requests import Request, RequestReader

Rows: TypeAlias = pa.RecordBatch | Request


class _Plan(NamedTuple):
    """How the batches of one schema get the derived columns that they lack."""

    schema: pa.Schema
    lacking: pa.Schema
    work: Work


class Inputs:
    """Gives some tensors their columns. Threads may share it.

    Args:
        columns: The encoded fields that the tensors read.
        has_one_value: For each leaf among them, whether all its tensors take one value a row.
        recipe: How the source derives columns, if the tensors are a source's.
    """

    def __init__(
        self, columns: pa.Schema, has_one_value: Mapping[Path, bool], recipe: Recipe | None
    ) -> None:
        self._columns = columns
        self._has_one_value = has_one_value
        self._recipe = recipe or Recipe(pa.schema([]), pa.schema([]))
        self._derived = list(filter(self._recipe.is_derived, columns.names))
        self._plan: _Plan | None = None  # for the last batch's schema

    def to_batch(self, rows: Rows) -> pa.RecordBatch:
        """Returns the rows as the source would have given them."""
        if isinstance(rows, pa.RecordBatch):
            batch = rows
        elif isinstance(rows, Mapping):
            batch = self._read_request(rows)
        else:
            raise TypeError(
                f"expected a pyarrow.RecordBatch or a dict, not a {type(rows).__name__}"
            )
        return self._add_derived(batch) if self._derived else batch

    def _add_derived(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        plan = self._plan  # read once, as another thread may replace it
        if plan is None or not batch.schema.equals(plan.schema, check_metadata=True):
            plan = self._plan = self._make_plan(batch.schema)
        if not len(plan.lacking):
            return batch
        derived = self._recipe.run(plan.work, batch, plan.lacking.names)
        derived = cast_to_schema(derived, plan.lacking)
        lacking = set(plan.lacking.names)
        kept = batch.select(
            [at for at, name in enumerate(batch.schema.names) if name not in lacking]
        )
        schema = pa.schema([*kept.schema, *derived.schema])
        return make_batch(kept.columns + derived.columns, schema, len(batch))

    def _make_plan(self, schema: pa.Schema) -> _Plan:
        self._recipe.check_disputed(self._derived, schema)
        clauses = self._recipe.plan(self._derived, schema).clauses
        # A column's last clause decides.
        is_given = {clause.field.name: given for clause, given in clauses}
        names = [name for name in self._derived if not is_given.get(name, True)]
        lacking = pa.schema(map(self._columns.field, names))
        return _Plan(schema, lacking, self._recipe.plan(names, schema))

    def _read_request(self, request: Request) -> pa.RecordBatch:
        """Leaves out the derived columns that a request gives no value, so they are computed."""
        batch = self._reader.read(request)
        if not self._derived:
            return batch
        columns = enumerate(zip(batch.schema.names, batch.columns, strict=True))
        return batch.select(
            [at for at, (name, c) in columns if not self._is_new(name) or c.null_count < len(c)]
        )

    def _is_new(self, name: str) -> bool:
        return self._recipe.is_derived(name) and name not in self._recipe.replaced

    @cached_property
    def _reader(self) -> RequestReader:
        """Reads the columns that tensors or clauses use. A replaced one is read as it is stored."""
        recipe = self._recipe
        work = recipe.plan(self._derived, pa.schema([]))
        fields = {f.name: f for f in self._columns if f.name not in recipe.replaced}
        for name, field in fields.items():
            if get_mark(field) and not recipe.is_derived(name):
                raise SchemaError(
                    f"column {quote(name)} comes from WithColumns, which this adapter cannot "
                    "compute for a request; pickle the source's own io.TensorAdapter()"
                )

        def is_single(field: pa.Field) -> bool:
            return field.name in recipe.singles or get_source_shape(field) == []

        singles = {(name,) for name, field in fields.items() if is_single(field)}
        uses = [
            (path, takes_one or path in singles)
            for path, takes_one in self._has_one_value.items()
            if path[0] in fields
        ]
        for clause, _ in work.clauses:
            if self._is_new(clause.field.name):
                _add_whole(fields, recipe.derived_fields[clause.field.name])
        for name in work.stored:
            _add_whole(fields, recipe.stored.field(name))
            if is_single(recipe.stored.field(name)):
                uses.append(((name,), True))
        for clause, _ in work.clauses:
            if isinstance(clause.formula, Expression):
                uses += [((name,), True) for name in clause.formula.scalars if name in work.stored]
        return RequestReader(pa.schema(fields.values()), uses, recipe.layout)


def _add_whole(fields: dict[str, pa.Field], field: pa.Field) -> None:
    """Adds a field that a clause reads. Of a struct, the tensors may use only a part."""
    if field.name not in fields or pa.types.is_struct(strip_list_types(field.type)[0]):
        fields[field.name] = field
