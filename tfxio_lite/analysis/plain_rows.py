"""What `TFXIO.Plain` returns. It is loaded on use, as pyarrow.dataset is slow to import."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

import pyarrow as pa
import pyarrow.dataset as ds

from tfxio_lite.analysis.arrow_stream import export_stream
from tfxio_lite.analysis.plain_columns import read_plain
from tfxio_lite.clauses.expressions import has_field_numbers
from tfxio_lite.encoding.plain import PlainColumns
from tfxio_lite.errors import escape_text
from tfxio_lite.sources.access import HasRows, narrow_columns

_Projection: TypeAlias = Sequence[str] | Mapping[str, ds.Expression] | None


class PlainRows:
    """A source's rows as plain columns, as `Plain` returns them. Each read starts at the first row.

    It is an Arrow stream of all columns, which DuckDB, `polars.DataFrame` and `pyarrow.table` read.
    Its methods are named as those of a pyarrow Dataset, so `polars.scan_pyarrow_dataset` takes it
    too. They decode only the columns that they need.

    Attributes:
        schema: The names and types of the columns.
    """

    def __init__(self, io: HasRows, plain: PlainColumns) -> None:
        self.schema = plain.schema
        self._io = io
        self._plain = plain

    def __repr__(self) -> str:
        columns = [escape_text(f"{field.name}: {field.type}") for field in self.schema]
        return "\n".join(["Plain columns", *columns])

    def __arrow_c_schema__(self) -> object:
        return self.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Returns a new stream of all columns."""
        return export_stream(self.schema, read_plain(self._io, self._plain), requested_schema)

    def to_batches(
        self,
        columns: _Projection = None,
        filter: ds.Expression | None = None,
        *,
        batch_size: int | None = None,
        **options: object,
    ) -> Iterator[pa.RecordBatch]:
        """Yields the rows, and reads no further than it is asked to.

        Args:
            columns: Names, or a dict from names to expressions. By default, all columns.
            filter: Only rows for which this expression is true are given.
            batch_size: The most rows in a batch.
            **options: A pyarrow Dataset's other options, which have no effect.

        Raises:
            DataError: If the data is damaged, or a value breaks the schema.
        """
        io, plain = self._io, self._plain
        if (names := self._list_needed(columns, filter)) != self.schema.names:
            io, plain = narrow_columns(io, names), plain.select(names)
        for batch in read_plain(io, plain):
            rows = _run_query(pa.Table.from_batches([batch]), columns, filter)
            yield from rows.to_batches(batch_size)

    def to_table(
        self, columns: _Projection = None, filter: ds.Expression | None = None, **options: object
    ) -> pa.Table:
        """Returns the rows as one table. The arguments are those of `to_batches`."""
        schema = _run_query(self.schema.empty_table(), columns, filter).schema
        return pa.Table.from_batches(self.to_batches(columns, filter), schema)

    def head(
        self,
        num_rows: int,
        columns: _Projection = None,
        filter: ds.Expression | None = None,
        **options: object,
    ) -> pa.Table:
        """Returns the first `num_rows` rows. The other arguments are those of `to_batches`."""
        schema = _run_query(self.schema.empty_table(), columns, filter).schema
        batches = []
        for batch in self.to_batches(columns, filter):
            batches.append(batch.slice(0, num_rows))
            num_rows -= len(batch)
            if num_rows <= 0:
                break
        return pa.Table.from_batches(batches, schema)

    def count_rows(self, filter: ds.Expression | None = None, **options: object) -> int:
        """Returns the number of rows, or of those for which `filter` is true."""
        return sum(map(len, self.to_batches(filter=filter)))

    def _list_needed(self, columns: _Projection, filter: ds.Expression | None) -> list[str]:
        """Returns at least the columns that a query reads."""
        names: list[str] = self.schema.names
        if not isinstance(columns, list) or not set(columns) <= set(names):
            return names
        if filter is not None and has_field_numbers(filter):  # they count among all columns
            return names
        # pyarrow does not list an expression's columns. Those in its text include them all.
        text = "" if filter is None else str(filter)
        tested = [name for name in names if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text)]
        return list(dict.fromkeys([*columns, *tested])) or names[:1]


def _run_query(table: pa.Table, columns: _Projection, filter: ds.Expression | None) -> pa.Table:
    """Queries rows that are in memory. `Scanner.from_batches` would read ahead without bound."""
    return ds.InMemoryDataset(table).to_table(columns=columns, filter=filter, use_threads=False)
