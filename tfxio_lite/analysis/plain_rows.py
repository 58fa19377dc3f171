"""What `TFXIO.Plain` returns. It is loaded on use, as pyarrow.dataset is slow to import."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn

import pyarrow as pa
import pyarrow.dataset as ds

from tfxio_lite.analysis.plain_columns import read_plain
from tfxio_lite.encoding.plain import PlainColumns
from tfxio_lite.errors import escape_text
from tfxio_lite.sources.access import HasRows, narrow_columns


class PlainScanner:
    """One read with a query's columns and filter, which advances only when a batch is asked for.

    pyarrow's `Scanner.from_batches` reads ahead without bound on its own threads, and aborts the
    process if Python exits meanwhile, as after a query with a `limit`.
    """

    def __init__(
        self,
        rows: pa.RecordBatchReader,
        columns: Sequence[str] | Mapping[str, ds.Expression] | None,
        filter: ds.Expression | None,
        batch_size: int | None,
    ) -> None:
        self._rows = rows
        self._query = {"columns": columns, "filter": filter, "use_threads": False}
        self._batch_size = batch_size
        self.projected_schema = self._run_query(rows.schema.empty_table()).schema

    def _run_query(self, table: pa.Table) -> pa.Table:
        return ds.InMemoryDataset(table).to_table(**self._query)

    def to_batches(self) -> Iterator[pa.RecordBatch]:
        for batch in self._rows:
            yield from self._run_query(pa.Table.from_batches([batch])).to_batches(self._batch_size)

    def to_reader(self) -> pa.RecordBatchReader:
        return pa.RecordBatchReader.from_batches(self.projected_schema, self.to_batches())

    def to_table(self) -> pa.Table:
        return pa.Table.from_batches(self.to_batches(), self.projected_schema)

    def count_rows(self) -> int:
        return sum(map(len, self.to_batches()))

    def head(self, num_rows: int) -> pa.Table:
        batches = []
        for batch in self.to_batches():
            batches.append(batch.slice(0, num_rows))
            num_rows -= len(batch)
            if num_rows <= 0:
                break
        return pa.Table.from_batches(batches, self.projected_schema)


class PlainRows(ds.FileSystemDataset):  # type: ignore[misc]
    """A source's rows as plain columns, as `Plain` returns them. Each read starts at the first row.

    It is an Arrow stream, and also a pyarrow Dataset, so that DuckDB and Polars can ask for only
    the columns that a query needs. Of a Dataset's methods, `scanner`, `to_table`, `to_batches`,
    `head` and `count_rows` work. `filter`, `take`, `sort_by`, the joins, `get_fragments` and
    `replace_schema` raise NotImplementedError; call them on `to_table()`.

    Attributes:
        schema: The names and types of the columns.
    """

    def __init__(self, io: HasRows, plain: PlainColumns) -> None:
        # Arrow's C++ cannot see the rows. One unreadable fragment makes a call that bypasses
        # `scanner` raise an error. Uninitialized, it would crash; empty, it would find no rows.
        format = ds.IpcFileFormat()
        super().__init__([format.make_fragment(pa.py_buffer(b""))], plain.schema, format)
        self._io = io
        self._plain = plain

    def __reduce__(self) -> tuple[object, ...]:
        return PlainRows, (self._io, self._plain)

    def __repr__(self) -> str:
        columns = [escape_text(f"{field.name}: {field.type}") for field in self.schema]
        return "\n".join(["Plain columns", *columns])

    def __arrow_c_schema__(self) -> object:
        return self.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Returns a new stream of all columns, for `pyarrow.table` and `polars.DataFrame`."""
        return self._read(self.schema.names).__arrow_c_stream__(requested_schema)

    def scanner(
        self,
        columns: Sequence[str] | Mapping[str, ds.Expression] | None = None,
        filter: ds.Expression | None = None,
        **options: Any,
    ) -> "PlainScanner":
        """Returns a scanner for one read, which decodes only the columns that it needs.

        Args:
            columns: Names, or a dict from names to expressions. By default, all columns.
            filter: Only rows for which this expression is true are given.
            **options: pyarrow's other options, of which only `batch_size` has an effect.

        Returns:
            An object with `to_batches`, `to_reader`, `to_table`, `head` and `count_rows`.
        """
        names = self.schema.names
        if isinstance(columns, list) and set(columns) <= set(names):
            # pyarrow does not list an expression's columns. Those in its text include them all.
            text = "" if filter is None else str(filter)
            tested = [n for n in names if re.search(rf"(?<!\w){re.escape(n)}(?!\w)", text)]
            names = list(dict.fromkeys([*columns, *tested])) or names[:1]
        return PlainScanner(self._read(names), columns, filter, options.get("batch_size"))

    def _read(self, names: list[str]) -> pa.RecordBatchReader:
        io, plain = self._io, self._plain
        if names != self.schema.names:
            io, plain = narrow_columns(io, names), plain.select(names)
        return pa.RecordBatchReader.from_batches(plain.schema, read_plain(io, plain))

    def _refuse(self, *args: object, **keywords: object) -> NoReturn:
        """Raises NotImplementedError, since Arrow's C++ cannot see the rows."""
        raise NotImplementedError(
            "plain columns can only be scanned; call this on their to_table(), or use Filter"
        )

    filter = get_fragments = join = join_asof = replace_schema = sort_by = take = _refuse
