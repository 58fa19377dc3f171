"""Derives a source's columns for rows that were not read through it, such as requests."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from tfxio_lite.clauses.clause import Derive, Origins
from tfxio_lite.clauses.marks import get_mark
from tfxio_lite.clauses.origins import FilePath, RecordNumber
from tfxio_lite.encoding.casts import cast_column, make_null_column
from tfxio_lite.encoding.columns import flatten_lists, make_batch, strip_list_types
from tfxio_lite.encoding.decimals import is_long_decimal
from tfxio_lite.encoding.layouts import expand_column_views
from tfxio_lite.encoding.types import is_text
from tfxio_lite.encoding.unwrapping import restore_column
from tfxio_lite.errors import DataError, SchemaError, quote

_NO_ORIGINS = Origins((), np.empty(0, np.int64), np.empty(0, np.int64))
_REMEDY = "pass batches that this source gave, or leave its tensors out with Project"
_MOST_REASON_CHARACTERS = 1000

# A column, or the error that its use raises.
_Outcome: TypeAlias = tuple[pa.Field, pa.Array] | Exception


class Work(NamedTuple):
    """What it takes to give some columns.

    Attributes:
        stored: The stored columns that the clauses read, in the source's order.
        clauses: The clauses whose columns are needed, each with whether the rows hold that already.
    """

    stored: list[str]
    clauses: list[tuple[Derive, bool]]


@dataclass(frozen=True)
class Recipe:
    """A source's stored columns, and how the others are derived from them. It pickles.

    Attributes:
        stored: The stored columns, as batches have them.
        layout: The same, with the files' types in its metadata even under a TFMD schema.
        singles: Those that a TFMD schema gives one value at most.
        clauses: The clauses that derive columns.
        replaced: The derived columns that have a stored one's name. Without a mark, such a column
            is taken for the stored one. Any other derived column is taken as it is given.
        disputed: The columns that the parts of a mix derive differently, with the marks that show
            them to be finished. The clauses do not tell how to make those.
    """

    stored: pa.Schema
    layout: pa.Schema
    singles: frozenset[str] = frozenset()
    clauses: tuple[Derive, ...] = ()
    replaced: frozenset[str] = frozenset()
    disputed: Mapping[str, frozenset[bytes]] = field(default_factory=dict)

    @cached_property
    def derived_fields(self) -> dict[str, pa.Field]:
        """By name, the field of the last clause that derives each column."""
        return {clause.field.name: clause.field for clause in self.clauses}

    def is_derived(self, name: str) -> bool:
        return name in self.derived_fields or name in self.disputed

    def plan(self, wanted: Iterable[str], given: pa.Schema) -> Work:
        """Returns the work that gives the wanted derived columns, from rows of a schema."""
        needed = {name for name in wanted if name not in self.disputed}
        clauses = []
        for index, clause in reversed(list(enumerate(self.clauses))):
            if clause.field.name not in needed:
                continue
            needed.remove(clause.field.name)
            is_given = self._is_given(clause, given)
            clauses.append((clause, is_given))
            if is_given:
                continue
            if clause.formula.inputs is None:
                needed.update(self.stored.names, (each.field.name for each in self.clauses[:index]))
            else:
                needed.update(clause.formula.inputs)
        return Work([name for name in self.stored.names if name in needed], clauses[::-1])

    def _is_given(self, clause: Derive, given: pa.Schema) -> bool:
        name = clause.field.name
        if (own := _find_field(given, name)) is None:
            return False
        if get_mark(own) in self._marks[name]:
            return get_mark(own) == get_mark(clause.field)
        return name not in self.replaced and clause.field is self.derived_fields[name]

    @cached_property
    def _marks(self) -> dict[str, set[bytes | None]]:
        """By column, the marks that the clauses give it."""
        marks: dict[str, set[bytes | None]] = {}
        for clause in self.clauses:
            marks.setdefault(clause.field.name, set()).add(get_mark(clause.field))
        return marks

    def check_disputed(self, wanted: Iterable[str], given: pa.Schema) -> None:
        """Raises a SchemaError if rows lack a wanted column that a mix has no one way to derive."""
        for name in filter(self.disputed.__contains__, wanted):
            own = _find_field(given, name)
            if own is None or (name in self.replaced and get_mark(own) not in self.disputed[name]):
                raise SchemaError(
                    f"the sources of the mix derive column {quote(name)} differently, so it cannot "
                    "be computed for other rows; use the TensorAdapter of one of the sources"
                )

    def run(self, work: Work, batch: pa.RecordBatch, wanted: Collection[str]) -> pa.RecordBatch:
        """Returns the wanted columns, which the work must give.

        A function is handed all columns that can be had, as it does not say which it reads. So a
        column that cannot be had is an error only once something is known to need it.
        """
        outcomes = {name: self._take_stored(batch, name) for name in work.stored}
        for clause, is_given in work.clauses:
            name = clause.field.name
            try:
                if is_given:
                    outcomes[name] = clause.field, _conform(batch, clause.field, clause.field)
                else:
                    outcomes[name] = clause.field, self._compute(clause, outcomes, len(batch))
            except Exception as error:
                outcomes[name] = error
        return _to_batch([outcomes[name] for name in wanted], len(batch))

    def _take_stored(self, batch: pa.RecordBatch, name: str) -> _Outcome:
        own, stored = _find_field(batch.schema, name), self.stored.field(name)
        if own is None:
            return SchemaError(
                f"the batch has no column {quote(name)}, which a derived column needs; add it, or "
                "leave the derived column's tensors out with Project"
            )
        if name in self.replaced and get_mark(own) is not None:
            return SchemaError(
                f"the batch's column {quote(name)} was derived already, but its stored values are "
                f"needed; pass the rows as they are stored, or {_REMEDY}"
            )
        try:
            return stored, _conform(batch, stored, self.layout.field(name))
        except (DataError, SchemaError) as error:
            return error

    def _compute(self, clause: Derive, outcomes: Mapping[str, _Outcome], num_rows: int) -> pa.Array:
        name, inputs = quote(clause.field.name), clause.formula.inputs
        if isinstance(clause.formula, FilePath | RecordNumber):
            raise SchemaError(
                f"column {name} comes from WithOrigin, and only rows that are read from files have "
                f"an origin; give its values, {_REMEDY}"
            )
        if inputs is None:
            return self._call_function(clause, outcomes, num_rows)
        batch = _to_batch([outcomes[each] for each in inputs], num_rows)
        try:
            return clause.compute(batch, _NO_ORIGINS)
        except pa.ArrowInvalid as error:  # in the cast to the types that the files have
            features = " or ".join(map(quote, inputs))
            reason = f"column {name} cannot be derived, as a value of {features} does not fit"
            raise DataError(f"{reason}: {error}") from None

    def _call_function(
        self, clause: Derive, outcomes: Mapping[str, _Outcome], num_rows: int
    ) -> pa.Array:
        if not num_rows:  # no user's function meets an empty batch
            return make_null_column(0, clause.field.type)
        ordered = dict.fromkeys([*self.stored.names, *self.derived_fields])
        found = {name: outcomes[name] for name in ordered if name in outcomes}
        lacking = {name: each for name, each in found.items() if isinstance(each, Exception)}
        batch = _to_batch([each for name, each in found.items() if name not in lacking], num_rows)
        try:
            return clause.compute(batch, _NO_ORIGINS)
        except LookupError as error:
            if not lacking:
                raise
            reasons = ". ".join(f"{quote(name)}: {each}" for name, each in lacking.items())
            raise SchemaError(
                f"the function of column {quote(clause.field.name)} failed with {error!r}, and it "
                f"was not given these columns. {reasons[:_MOST_REASON_CHARACTERS]}"
            ) from error


def join_recipes(parts: Sequence[Recipe], schema: pa.Schema) -> Recipe:
    """Returns the recipe of a mix whose batches have this schema."""
    names = {name for part in parts for name in part.derived_fields}
    disputed = {}
    for name in names:
        marks = {get_mark(part.derived_fields.get(name)) for part in parts}
        if len(marks) > 1:
            disputed[name] = frozenset(filter(None, [*marks, get_mark(_find_field(schema, name))]))
    replaced = frozenset().union(*(part.replaced for part in parts))
    return replace(parts[0], replaced=replaced, disputed=disputed)


def _find_field(schema: pa.Schema, name: str) -> pa.Field | None:
    index = schema.get_field_index(name)
    return None if index < 0 else schema.field(index)


def _to_batch(outcomes: Iterable[_Outcome], num_rows: int) -> pa.RecordBatch:
    """Returns the columns as a batch, or raises the error of the first that cannot be had."""
    fields, arrays = [], []
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome
        fields.append(outcome[0])
        arrays.append(outcome[1])
    return make_batch(arrays, pa.schema(fields), num_rows)


def _conform(batch: pa.RecordBatch, target: pa.Field, layout: pa.Field) -> pa.Array:
    """Returns a batch's column, of any layout, in the type of the encoded field `target`."""
    own, column = batch.schema.field(target.name), batch.column(target.name)
    if own.equals(target, check_metadata=True):
        return column
    column = restore_column(expand_column_views(column), own, guess=False)
    values, item = flatten_lists(column)[1], strip_list_types(target.type)[0]
    is_plain = not (pa.types.is_struct(item) or is_long_decimal(layout))
    if is_plain and is_text(values.type) != is_text(item) and len(values) > values.null_count:
        raise SchemaError(
            f"column {quote(target.name)} holds {values.type} in this batch, not {item}"
        )
    return cast_column(column, layout, target.type)
