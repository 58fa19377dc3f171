"""Estimates how large a source and its rows are, from the start of a few files."""

from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from tfxio_lite.errors import DataError
from tfxio_lite.formats.interface import LEAST_ROW_BYTES
from tfxio_lite.index.index import Index
from tfxio_lite.storage.compression import BrokenStream
from tfxio_lite.storage.memory_store import MemoryStore

_SAMPLED_FILES = 3
_SAMPLED_FRAGMENTS = 16  # of each, if its metadata has no sizes
_STORED_BYTES = 2**18  # of each, to see how far it inflates
_READ_BYTES = 2**16  # at a time
_BLOCK_BYTES = 2**20  # of each, to see its rows
_STREAM_OPEN_BYTES = 2**22  # an inflater, and a chunk


class Inflation(NamedTuple):
    """Whether files are compressed as a whole, and their inflated bytes for each stored one."""

    is_compressed: bool
    ratio: float


class Sample(NamedTuple):
    """What some rows are like.

    Attributes:
        rows_per_byte: The rows for each stored byte.
        row_bytes: The memory that a row takes once it is read.
        open_bytes: The memory that a fragment takes while it is open.
    """

    rows_per_byte: float
    row_bytes: int
    open_bytes: int


def estimate_inflation(index: Index) -> Inflation:
    """Returns how far the files inflate, judging by the start of a few."""

    def estimate() -> Inflation:
        files = [] if index.reader.indexed else _choose_files(index)
        found = [index.remember_json(f, "inflation", partial(_inflate, index, f)) for f in files]
        stored, inflated, are_compressed = zip((0, 0, False), *found, strict=True)
        return Inflation(any(are_compressed), max(sum(inflated) / max(sum(stored), 1), 1))

    return index.find_once("inflation", estimate)


def estimate_bytes(index: Index) -> int:
    """Returns roughly the size of all files, inflated."""
    return int(index.stored_bytes * estimate_inflation(index).ratio)


def sample_rows(index: Index) -> Sample:
    """Returns what the source's rows are like, judging by a few files."""

    def sample() -> Sample:
        files = _choose_files(index)
        found = [index.remember_json(f, "sample", partial(_sample, index, f)) for f in files]
        counts, inflated, num_bytes, open_bytes = zip((0, 0, 0, 0), *found, strict=True)
        rows = max(sum(counts), 1)
        rows_per_byte = rows * estimate_inflation(index).ratio / max(sum(inflated), 1)
        row_bytes = max(sum(num_bytes) // rows, LEAST_ROW_BYTES)
        return Sample(rows_per_byte, row_bytes, max(open_bytes))

    return index.find_once("sample", sample)


def _choose_files(index: Index) -> list[int]:
    """Returns a small, a middling and a large file, each typical of a third of the bytes."""
    if not index.stored_bytes:
        return []
    sizes = np.array([file.size for file in index.files])
    by_size = np.argsort(sizes, kind="stable")
    middles = (np.arange(_SAMPLED_FILES) + 0.5) / _SAMPLED_FILES * index.stored_bytes
    return sorted(set(by_size[np.cumsum(sizes[by_size]).searchsorted(middles)].tolist()))


def _inflate(index: Index, number: int) -> tuple[int, int, bool]:
    """Returns the size of a file's start, what that inflates to, and whether it is compressed."""
    file = index.files[number]
    with file.open() as stream:
        start = stream.read(_STORED_BYTES)
    inflated = 0
    cut = replace(file, size=len(start), _store=MemoryStore(len(start), lambda: start))
    with suppress(BrokenStream, DataError), index.reader.open(cut) as stream:
        if stream.seekable():
            return len(start), len(start), False
        while data := stream.read(_READ_BYTES):
            inflated += len(data)
    return len(start), inflated, True


def _sample(index: Index, number: int) -> tuple[int, int, int, int]:
    """Returns some rows' number, inflated bytes and memory, and the memory of their open file."""
    file = index.files[number]
    if (blocks := index.reader.cut_blocks(file, _BLOCK_BYTES)) is not None:
        with closing(blocks):
            for block in blocks:
                if block.num_rows and block.stop:
                    inflated = block.stop - block.start
                    return block.num_rows, inflated, block.num_bytes, _STREAM_OPEN_BYTES
        return 0, 0, 0, 0
    fragments = index.list_fragments(number)
    sizes = index.measure_fragments(number)
    if sizes is None:
        fragments, sizes = fragments[:: len(fragments) // _SAMPLED_FRAGMENTS + 1], []
        with suppress(DataError):  # perhaps in a column that nobody reads
            sizes = list(map(index.reader.sample, fragments))
    scale = index.count(number) / max(sum(each.num_rows or 0 for each in fragments), 1)
    inflated = int(file.size * estimate_inflation(index).ratio)
    num_bytes = int(sum(size.num_bytes for size in sizes) * scale)
    return index.count(number), inflated, num_bytes, max((s.open_bytes for s in sizes), default=0)
