"""Refuses Avro arrays of very many items that take no bytes, such as nulls."""

import io

from tfxio_lite.errors import DataError
from tfxio_lite.limits import Limits, describe_limit

_CELLS_FOR_AN_ITEM = 64  # an item is a Python object, which costs far more than a cell of Arrow


class CountingStream(io.BytesIO):
    """Counts empty reads. `Translator` makes each array item that takes no bytes cause one."""

    def __init__(self, data: bytes, limits: Limits) -> None:
        super().__init__(data)
        self.empty_reads = 0
        self._limits = limits
        # An empty string is an empty read too, but its length takes a byte of the data.
        self._most = limits.max_cells // _CELLS_FOR_AN_ITEM + len(data)

    def read(self, size: int | None = -1, /) -> bytes:
        self.empty_reads += size == 0
        if self.empty_reads > self._most:
            raise DataError(
                f"the block's arrays have more items that take no bytes, such as nulls, than a "
                f"{_CELLS_FOR_AN_ITEM}th of {describe_limit(self._limits, 'max_cells')}"
            )
        return super().read(size)
