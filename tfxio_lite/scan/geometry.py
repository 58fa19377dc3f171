"""Chooses how a source is cut for shuffling: into which blocks, streams and shuffle windows.

The choice rests on the files and the options, and never on a projection, the threads or what the
cache holds. A state has its own geometry, so it outlasts a change of the numbers here. A checkpoint
of tf.data has only a digest of it, and would be refused; tests/stored/test_checkpoints_0_2.py fails
on such a change.
"""

import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tfxio_lite.index.index import FEW_FILES
from tfxio_lite.index.sampling import estimate_bytes, estimate_inflation, sample_rows
from tfxio_lite.options import ReadOptions
from tfxio_lite.scan.arithmetic import UNBOUNDED, Line, RowRange
from tfxio_lite.scan.catalog import Catalog

MOST_STREAMS = 64  # over all sources of a read; each may hold a file open

_LARGE_BYTES = 2**33  # too much to read through before the first batch
_ESTIMATE_SLACK = 1.25  # rows that seem to pass the buffer by less may still fit it
_BLOCKS = 6000  # or up to twice as many, between these sizes
_LEAST_BLOCK_BYTES = 2**12
_MOST_BLOCK_BYTES = 2**18
_MOST_BLOCKS = 2**22
_SMALL_BLOCK_BYTES = 2**20
_ENOUGH_STREAMS = 16  # worth more memory, and reading some rows twice
_LEAST_OPEN_BUDGET = 2**24  # bytes, for the buffers of all open files
# Where rows are blocks, dealing shuffles them. So shuffle windows only read ahead, so many in all.
_AHEAD_ROWS = 2**10


class Geometry(NamedTuple):
    """How one source's rows are ordered.

    Attributes:
        rule: "in order" is no shuffle, and "whole" permutes rows that are all held. "blocks" and
            "files" deal those into streams, and "uncounted files" does without counting their rows.
            `orders.ORDERS` has the order of each.
        block_bytes: The size of the index's blocks.
        num_streams: A power of two.
        window_bytes: The size of a shuffle window of each stream, all together.
        check: A checksum of the blocks, which shows if a later release cuts other ones.
    """

    rule: str
    block_bytes: int = 0
    num_streams: int = 1
    window_bytes: int = 0
    check: int = 0

    @property
    def stream_bytes(self) -> int:
        """The size of one stream's shuffle window."""
        return self.window_bytes // self.num_streams


def choose_geometries(
    parts: Sequence[Catalog], options: ReadOptions, *, is_counted: bool, num_shards: int
) -> tuple[Geometry, ...]:
    """Returns the geometry of each source of a read. For a shuffle, this builds their indexes.

    Args:
        is_counted: Whether the read counts all rows in any case.
        num_shards: How many readers cut the blocks into streams of their own.
    """
    if not options.shuffle:
        return (Geometry("in order"),) * len(parts)
    drafts = [_choose_rule(part, options, is_counted=is_counted) for part in parts]
    sizes = [
        _measure_held(part, draft, options.num_threads)
        for part, draft in zip(parts, drafts, strict=True)
    ]
    # Small sources are held whole, and the others share what that leaves.
    room, num_left = options.shuffle_buffer_bytes, len(parts)
    for at in sorted(range(len(parts)), key=sizes.__getitem__):
        if sizes[at] * num_left <= room:
            drafts[at] = Geometry("whole")
            room, num_left = room - sizes[at], num_left - 1
    return tuple(
        draft
        if draft.rule == "whole"
        else _choose_streams(part, draft, options, room // num_left, num_left, num_shards)
        for part, draft in zip(parts, drafts, strict=True)
    )


def _measure_held(catalog: Catalog, draft: Geometry, num_threads: int | None) -> int:
    """Returns how much of the buffer a source would take whole, or UNBOUNDED if it may not."""
    if draft.rule != "blocks":
        return 0 if draft.rule == "whole" else UNBOUNDED
    if catalog.rows_are_blocks and sum(catalog.find_quotas()) > _AHEAD_ROWS:
        return UNBOUNDED
    return catalog.list_blocks(draft.block_bytes, num_threads, only_to_measure=True).num_bytes


def _choose_rule(catalog: Catalog, options: ReadOptions, *, is_counted: bool) -> Geometry:
    """Whole files are the blocks if they are many, and cutting them would take long."""
    if catalog.shaping.is_cached:  # its rows take none of the buffer
        return Geometry("whole")
    if catalog.rows_are_blocks:
        return Geometry("blocks", _LEAST_BLOCK_BYTES)
    index = catalog.index
    is_large = index.stored_bytes > _LARGE_BYTES
    if catalog.reader.indexed:
        is_slow = is_large and bool(catalog.shaping.test) and not is_counted
    else:
        is_slow = is_large or estimate_inflation(index).is_compressed or not index.reader.index_key
    if is_slow and sum(file.size > 0 for file in catalog.files) > FEW_FILES:
        rows_per_byte, row_bytes, _ = sample_rows(index)
        num_bytes = index.stored_bytes * rows_per_byte * row_bytes
        if catalog.shaping.test and not is_large:
            is_kept = catalog.sample_filters()
            num_bytes *= is_kept.sum() / max(len(is_kept), 1)
        if num_bytes > _ESTIMATE_SLACK * options.shuffle_buffer_bytes:
            return Geometry("files" if is_counted else "uncounted files")
    estimate = estimate_bytes(index)
    block_bytes = min(max(estimate // _BLOCKS, _LEAST_BLOCK_BYTES), _MOST_BLOCK_BYTES)
    return Geometry("blocks", _round_down(max(block_bytes, estimate // _MOST_BLOCKS)))


def _choose_streams(
    catalog: Catalog,
    draft: Geometry,
    options: ReadOptions,
    buffer_bytes: int,
    num_sources: int,
    num_shards: int,
) -> Geometry:
    """Completes a geometry, for one of `num_sources` that each have `buffer_bytes`."""
    blocks = find_blocks(catalog, draft, options.num_threads)
    draft = draft._replace(check=_make_checksum(blocks))
    if catalog.rows_are_blocks:
        num_streams = _round_down(MOST_STREAMS // 2 // num_sources)
        ahead = min(_AHEAD_ROWS * blocks.num_bytes // max(blocks.num_rows, 1), buffer_bytes // 2)
        return draft._replace(num_streams=num_streams, window_bytes=max(ahead, 1))
    # The size of the block that a typical byte is in.
    typical = max(sum(size * size for size in blocks.sizes.tolist()) // max(blocks.num_bytes, 1), 1)
    num_blocks = blocks.num_bytes // typical // num_shards
    # A stream that starts inside a block may have to read it from its start.
    wanted = max(2 * num_blocks, _ENOUGH_STREAMS)
    if typical <= _SMALL_BLOCK_BYTES:  # fewer streams are quicker, and shuffle these as well
        wanted = min(wanted, MOST_STREAMS // 2)
    if draft.rule == "uncounted files":
        wanted = max(num_blocks // 4, _ENOUGH_STREAMS // 2)
    open_bytes = max(min(sample_rows(catalog.index).open_bytes, typical), 1)
    fitting = max(2 * buffer_bytes, _LEAST_OPEN_BUDGET // num_sources) / open_bytes
    fitting = max(fitting, min(2 * fitting, _ENOUGH_STREAMS))
    num_streams = _round_down(min(wanted, int(fitting), MOST_STREAMS // num_sources))
    # One shuffle window is in use while the next is read.
    least = options.shuffle_buffer_size * blocks.num_bytes // max(blocks.num_rows, 1) // num_sources
    window_bytes = max(min(least, buffer_bytes), buffer_bytes // 2, 1)
    return draft._replace(num_streams=num_streams, window_bytes=window_bytes)


def check_geometry(catalog: Catalog, geometry: Geometry, num_threads: int | None) -> bool:
    """Returns whether a saved geometry is one of these rows."""
    if geometry.rule in ("in order", "whole"):
        return True
    rule, block_bytes, num_streams, window_bytes, check = geometry
    if num_streams != _round_down(num_streams) or not window_bytes:
        return False
    if rule == "blocks" and not block_bytes:
        return False
    return _make_checksum(find_blocks(catalog, geometry, num_threads)) == check


def _make_checksum(blocks: Line) -> int:
    return zlib.crc32(blocks.table.data)


def _round_down(number: int) -> int:
    """Returns the greatest power of two that is no greater, or 1."""
    return 1 << max(number.bit_length() - 1, 0)


def find_blocks(catalog: Catalog, geometry: Geometry, num_threads: int | None) -> Line:
    """Returns the blocks that a geometry deals into streams, in file order."""
    if geometry.rule == "uncounted files":
        return estimate_ranges(catalog, map(RowRange, range(len(catalog.files))))
    if geometry.rule == "files":
        return estimate_ranges(catalog, catalog.list_files(num_threads))
    return catalog.list_blocks(geometry.block_bytes, num_threads)


def estimate_ranges(catalog: Catalog, ranges: Iterable[RowRange]) -> Line:
    """Returns ranges with the sizes that a sample suggests, and with a guess for an unknown end."""
    rows_per_byte, row_bytes, _ = sample_rows(catalog.index)
    table = []
    for file, start, stop in ranges:
        if stop == UNBOUNDED:
            stop = max(round(catalog.files[file].size * rows_per_byte), start + 1)
        if start < stop:
            table.append((file, start, stop, (stop - start) * row_bytes))
    return Line(np.array(table, np.int64).reshape(-1, 4))
