"""Undecoded records in memory."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from tfxio_lite._native import _core
from tfxio_lite.encoding.columns import get_offsets, make_lists, make_splits
from tfxio_lite.formats.chunk import Chunk

RAW_TYPE = pa.large_list(pa.large_binary())


class Records(Chunk):
    """A chunk of serialized records."""

    @staticmethod
    def of(records: Iterable[bytes] | pa.Array) -> "Records":
        """Returns a chunk of these records. An Arrow array's bytes are not copied."""
        if isinstance(records, bytes | str):
            raise TypeError("expected a list of serialized records, not a single one")
        if isinstance(records, pa.ChunkedArray):
            records = records.cast(pa.large_binary()).combine_chunks()
        if isinstance(records, pa.Array):
            array = records.cast(pa.large_binary())
        else:
            array = pa.array(list(records), pa.large_binary())
        if array.null_count:
            raise TypeError("a serialized record is None")
        offsets, data = get_offsets(array), array.buffers()[2]
        addresses = offsets[:-1] + (data.address if data else 0)
        return Records(np.stack([addresses, np.diff(offsets)], axis=1), (array,))

    def to_arrow(self) -> pa.LargeBinaryArray:
        """Returns a copy of the records, as one binary value each."""
        buffers = [make_splits(self.row_sizes()), _core.join(self.spans)]
        return pa.Array.from_buffers(
            pa.large_binary(), len(self), [None, *map(pa.py_buffer, buffers)]
        )

    def to_column(self) -> pa.Array:
        """Returns a copy of the records, as a column of RAW_TYPE."""
        return make_lists(np.arange(len(self) + 1, dtype=np.int64), self.to_arrow())
