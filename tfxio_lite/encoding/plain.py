"""Gives batches of the common encoding one fixed schema of plain columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import pyarrow as pa

from tfxio_lite.encoding.casts import find_first_failure
from tfxio_lite.encoding.columns import (
    Path,
    find_row,
    is_list,
    make_batch,
    make_lists,
    make_structs,
    split_lists,
    strip_list_types,
)
from tfxio_lite.encoding.joining import cast_to_schema
from tfxio_lite.encoding.unwrapping import restore_source_types, take_single_values
from tfxio_lite.errors import DataError, quote, translate_rows


@dataclass(frozen=True)
class PlainColumns:
    """How each column becomes plain. It pickles, and `analysis/plain_columns.py` decides it.

    Attributes:
        encoded: A schema that every batch can be cast to.
        described: The same, with metadata of the source types and shapes to restore.
        singles: The other fields whose innermost lists become their only value, or else null.
        texts: The fields whose bytes become strings.
    """

    encoded: pa.Schema
    described: pa.Schema
    singles: frozenset[Path]
    texts: frozenset[Path]

    @cached_property
    def schema(self) -> pa.Schema:
        """The schema of every batch that `convert` returns."""
        return self.convert(pa.RecordBatch.from_pylist([], self.encoded)).schema

    def select(self, names: Sequence[str]) -> "PlainColumns":
        """Returns the conversion of only these columns, in this order."""
        return replace(
            self,
            encoded=pa.schema(map(self.encoded.field, names)),
            described=pa.schema(map(self.described.field, names)),
        )

    def convert(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Returns a batch's rows in `schema`. Other columns are left out.

        Raises:
            DataError: With the `row`, if a single value is several, or text is not UTF-8.
        """
        batch = cast_to_schema(batch, self.encoded)
        columns, fields = self._simplify_all(batch.columns, self.described, ())
        return restore_source_types(make_batch(columns, pa.schema(fields), batch.num_rows))

    def _simplify_all(
        self, arrays: Iterable[pa.Array], fields: Iterable[pa.Field], parent: Path
    ) -> tuple[list[pa.Array], list[pa.Field]]:
        columns, simplified = [], []
        for array, field in zip(arrays, fields, strict=True):
            column = self._simplify(array, strip_list_types(field.type)[0], (*parent, field.name))
            columns.append(column)
            simplified.append(field.with_type(column.type))
        return columns, simplified

    def _simplify(self, array: pa.Array, item: pa.DataType, path: Path) -> pa.Array:
        """`item` is the described type below the array's lists."""
        if pa.types.is_struct(array.type):
            children, fields = self._simplify_all(array.flatten(), item, path)
            return make_structs(pa.struct(fields), len(array), children, array)
        if not is_list(array.type):
            return _to_text(array, ".".join(path)) if path in self.texts else array
        splits, items = split_lists(array)
        if path in self.singles and not is_list(items.type):
            problem = "but its plain column holds one; correct the schema's shape or value_count"
            return self._simplify(take_single_values(array, ".".join(path), problem), item, path)
        with translate_rows(partial(find_row, levels=[splits])):
            return make_lists(splits, self._simplify(items, item, path), array)


def _to_text(values: pa.Array, name: str) -> pa.Array:
    try:
        return values.cast(pa.large_string())
    except pa.ArrowInvalid:
        row = find_first_failure(values, lambda some: some.cast(pa.large_string()))
        reason = f"feature {quote(name)} is declared as text, but has a value that is not UTF-8"
        raise DataError(reason, row=row, feature=name) from None
