"""Gives the core numbers for long decimals. Their text stays too, as a tensor may hash it."""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from tfxio_lite._native import _core
from tfxio_lite.encoding.decimals import parse_decimals
from tfxio_lite.encoding.native import export_batch, import_batch
from tfxio_lite.errors import DataError, translate_rows
from tfxio_lite.tensors.column import TensorColumn

_REMEDY = 'a tensor of whole decimals is int64, so give it dtype="float64" or hash_buckets='


class DecimalParser:
    """Adds a parsed copy of a column to each batch, where `TensorColumn.parsed_at` says."""

    def __init__(self, schema: pa.Schema, columns: Iterable[TensorColumn]) -> None:
        self._schema = schema
        self._by_index: dict[int, list[TensorColumn]] = {}
        for column in columns:
            if column.parsed_at is not None:
                self._by_index.setdefault(column.parsed_at, []).append(column)

    def add_numbers(self, batches: Sequence[_core.Batch], batch_size: int) -> Sequence[_core.Batch]:
        """Returns the batches that the plan runs on. An error's `row` counts from the first."""
        if not self._by_index:
            return batches
        extended = []
        for number, batch in enumerate(batches):
            with translate_rows((number * batch_size).__add__):
                extended.append(self._extend(import_batch(batch, self._schema)))
        return extended

    def _extend(self, batch: pa.RecordBatch) -> _core.Batch:
        unused = pa.nulls(len(batch), pa.large_list(pa.int64()))
        arrays = batch.columns + [unused] * (max(self._by_index) + 1 - batch.num_columns)
        for index, columns in self._by_index.items():
            field = self._schema.field(columns[0].path[0])
            paths = [column.path for column in columns]
            try:
                arrays[index] = parse_decimals(batch[field.name], field, paths, columns[0].type)
            except DataError as error:
                reason = f"{error.reason}; {_REMEDY}"
                raise DataError(reason, row=error.row, feature=error.feature) from None
        whole = pa.RecordBatch.from_arrays(arrays, [""] * len(arrays))
        return export_batch(whole).gather_all(borrow=False)
