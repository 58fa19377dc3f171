"""Has the core decode Avro blocks into Arrow, and puts its errors into words."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import pyarrow as pa

from tfxio_lite._native import AvroFault, _core
from tfxio_lite.encoding.columns import Path
from tfxio_lite.encoding.native import import_batch
from tfxio_lite.errors import DataError, quote
from tfxio_lite.formats.avro.avro_types import RECURSION_DEPTH, parse_schema, select_fields
from tfxio_lite.formats.avro.container import AvroBlock, decompress_block
from tfxio_lite.limits import Limits, describe_limit

_CELLS_FOR_AN_ITEM = 64  # an item that takes no bytes can be a record of many nulls


@dataclass(frozen=True)
class BlockDecoder:
    """Decodes some columns of the files that have one schema and codec. Threads may share it.

    Attributes:
        row: The type of a row, in the core.
        schema: That of the batches, which have only the wanted fields.
        names: Those of all the columns in a row.
        codec: What the blocks are compressed with.
        limits: Size limits on the input.
    """

    row: _core.AvroType
    schema: pa.Schema
    names: list[str]
    codec: str
    limits: Limits

    def decode(
        self, blocks: Iterable[AvroBlock], *, batch_rows: int, batch_bytes: int
    ) -> Iterator[pa.RecordBatch]:
        """Yields the blocks' rows, and decompresses no more of them than the next batch needs.

        A batch ends at `batch_rows`, or once its rows took `batch_bytes` of decompressed blocks.
        """
        decoder = _core.AvroDecoder(
            self.row,
            batch_rows=batch_rows,
            batch_bytes=batch_bytes,
            most_empty_items=self.limits.max_cells // _CELLS_FOR_AN_ITEM,
        )
        for block in blocks:
            data = decompress_block(block, self.codec, self.limits)
            if block.num_rows or data:
                decoder.queue(data, block.first_row, block.num_rows)
            while decoder.has_full_batch:
                yield self._take_batch(decoder)
        while decoder.has_blocks:
            yield self._take_batch(decoder)

    def _take_batch(self, decoder: _core.AvroDecoder) -> pa.RecordBatch:
        batch = decoder.decode()
        if isinstance(batch, _core.AvroError):
            raise self._explain(batch)
        return import_batch(batch, self.schema)

    def _explain(self, error: _core.AvroError) -> DataError:
        if error.fault == AvroFault.LEFT_OVER:
            reason = f"a block is damaged: its rows end at {error.detail}"
            return DataError(reason, record=error.record)
        if error.fault == AvroFault.DAMAGED:
            fault = f"is damaged: {error.detail}"
        elif error.fault == AvroFault.MISFIT:
            fault = f"does not fit its Avro type: {error.detail}"
        elif error.fault == AvroFault.TOO_DEEP:
            fault = f"nests {quote(error.detail)} more than {RECURSION_DEPTH} deep, or is damaged"
        else:
            fault = (
                "gives its block more array items that take no bytes, such as nulls, than a "
                f"{_CELLS_FOR_AN_ITEM}th of {describe_limit(self.limits, 'max_cells')}"
            )
        name = self.names[error.column]
        return DataError(f"column {quote(name)} {fault}", record=error.record, feature=name)


@lru_cache(maxsize=32)
def make_decoder(
    schema: bytes, codec: str, columns: tuple[Path, ...], limits: Limits
) -> BlockDecoder:
    """Returns the decoder of these columns, for the JSON schema and the codec in a header."""
    row = parse_schema(schema, limits)
    selected = select_fields(row, columns)
    names = [field.name for field in row.arrow]
    return BlockDecoder(_core.AvroType(selected), pa.schema(selected.arrow), names, codec, limits)
