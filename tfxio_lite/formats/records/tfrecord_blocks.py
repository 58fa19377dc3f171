"""Cuts a TFRecord file into blocks, and reads the blocks of local files many at a time."""

import os
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from tfxio_lite._native import _core
from tfxio_lite.encoding.columns import Int64s, make_splits
from tfxio_lite.formats.interface import LEAST_ROW_BYTES, Block
from tfxio_lite.formats.records.record_chunk import Records
from tfxio_lite.formats.records.skipping import SkipLedger, SoundRecords, add_up
from tfxio_lite.formats.records.tfrecord import FRAME_BYTES, open_inflated
from tfxio_lite.limits import Limits
from tfxio_lite.storage.files import File


def cut_blocks(
    file: File, chunks: Generator[Records, None, None], block_bytes: int, skips: SkipLedger | None
) -> Generator[Block, None, None]:
    """Starts a block at the first record that lies past each multiple of `block_bytes`.

    Args:
        chunks: All of the file's records.
        skips: What is left out of those, if damaged records are.
    """
    block = Block(file)  # the one that is not yet ended
    row = offset = num_bytes = 0  # before the current chunk
    with closing(chunks):
        for records in filter(len, chunks):
            sizes = records.row_sizes() + FRAME_BYTES
            offsets, numbers = offset + make_splits(sizes)[:-1], row + np.arange(len(records))
            if isinstance(records, SoundRecords):
                assert records.offsets is not None and records.numbers is not None
                offsets, numbers = records.offsets, records.numbers
            before = num_bytes + make_splits(np.maximum(sizes, LEAST_ROW_BYTES))
            multiples = np.diff(offsets // block_bytes, prepend=block.start // block_bytes)
            for at in np.flatnonzero(multiples).tolist():
                start, bytes_before = int(offsets[at]), int(before[at])
                yield _end_block(block, row + at, start, bytes_before)
                block = Block(file, row + at, None, start, None, bytes_before, int(numbers[at]))
            row += len(records)
            offset, num_bytes = int(offsets[-1] + sizes[-1]), int(before[-1])
    if skips and file.path in add_up([skips]).files:
        with open_inflated(file) as stream:
            if not stream.seekable():  # the damage may be in the compressed stream
                block = replace(block, notes=None)
    yield _end_block(block, row, offset, num_bytes)


def _end_block(block: Block, row: int, offset: int, num_bytes: int) -> Block:
    """Until a block is ended, its `num_bytes` are those of all rows before it."""
    num_rows, num_bytes = row - block.first_row, num_bytes - block.num_bytes
    return replace(block, num_rows=num_rows, stop=offset, num_bytes=num_bytes)


def read_together(
    files: Sequence[File], starts: Int64s, stops: Int64s, limits: Limits
) -> Records | None:
    """Returns the records in a block of each of some plain local files, or None at any fault.

    Blocks are small, and this spares taking the GIL several times for each.
    """
    places = zip(files, starts.tolist(), stops.tolist(), strict=True)
    ranges = [(os.fsencode(f.path), f.size, f.modified or 0, at, end) for f, at, end in places]
    data = _core.read_ranges(ranges)
    if data is None:
        return None
    framed, spans = _core.frame(data, limits.max_record_bytes)
    return Records(spans, (data,)) if framed.consumed == len(data) else None
