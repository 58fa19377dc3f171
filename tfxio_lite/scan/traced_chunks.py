"""A chunk together with the file and record that each of its rows came from."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from tfxio_lite.clauses.clause import Origins
from tfxio_lite.encoding.columns import Int64s, make_splits
from tfxio_lite.errors import DataError, locate, name_origin
from tfxio_lite.formats.chunk import Chunk
from tfxio_lite.hashing import GOLDEN, Hashes, digest_integers, scramble
from tfxio_lite.scan.arithmetic import UNBOUNDED
from tfxio_lite.storage.files import File, find_records

_RECORD_BITS = 40
_ROW_OVERHEAD = 24  # its span and its origin
_FILL_BYTES = 2**18


def make_origins(file: int | Int64s, records: Int64s) -> Int64s:
    """Returns one number for each file and record, which sorts as they do."""
    return records + (file << _RECORD_BITS)


@lru_cache(maxsize=64)
def _make_draw(seed: int, epoch: int, repeat: int) -> int:
    return int(digest_integers(seed, epoch, repeat))


@dataclass(slots=True)  # not frozen, which would make each several times slower to build
class TracedChunk:
    """A chunk whose rows keep their origins as they are cut and reordered.

    Attributes:
        chunk: The rows.
        origins: For each row, as `make_origins` gives them.
        row_bytes: The average size of a row.
        draws: A hash of the seed and the epoch, for each row, or for all of them.
    """

    chunk: Chunk
    origins: Int64s
    row_bytes: float
    draws: Hashes | int = 0

    @staticmethod
    def of(chunk: Chunk, file: int | Int64s, records: Int64s) -> "TracedChunk":
        return TracedChunk(chunk, make_origins(file, records), chunk.nbytes / max(len(chunk), 1))

    @staticmethod
    def concat(chunks: Sequence["TracedChunk"]) -> "TracedChunk":
        first, *others = chunks
        if not others:
            return first
        origins = np.concatenate([each.origins for each in chunks])
        row_bytes = sum(each.nbytes for each in chunks) / len(origins)
        draws = first.draws
        if not all(isinstance(each.draws, int) for each in chunks) or any(
            each.draws != draws for each in others
        ):
            draws = np.concatenate([each.list_draws() for each in chunks])
        chunk = first.chunk.concat([each.chunk for each in others])
        return TracedChunk(chunk, origins, row_bytes, draws)

    def __len__(self) -> int:
        return len(self.origins)

    @property
    def nbytes(self) -> int:
        """Roughly the size of the rows."""
        return int(self.row_bytes * len(self.origins))

    @property
    def held_bytes(self) -> int:
        """Roughly the memory that the rows take while they wait."""
        return self.nbytes + _ROW_OVERHEAD * len(self.origins)

    def find_files(self) -> Int64s:
        """Returns the index of each row's file."""
        return self.origins >> _RECORD_BITS

    def find_origins(self, files: Sequence[File]) -> Origins:
        """Returns each row's file and record."""
        records = self.origins & ((1 << _RECORD_BITS) - 1)
        return Origins(files, self.find_files(), records)

    def in_epoch(self, seed: int | None, epoch: int, repeat: int = 0) -> "TracedChunk":
        """Returns the same rows, with the randomness of an epoch and a mix's repeat in it."""
        draw = _make_draw(seed or 0, epoch, repeat)
        return TracedChunk(self.chunk, self.origins, self.row_bytes, draw)

    def list_draws(self) -> Hashes:
        return np.broadcast_to(np.asarray(self.draws, np.uint64), len(self))

    def make_seeds(self) -> Hashes:
        """Returns a seed for each row, from the read's seed, the epoch and the row's origin."""
        return scramble(scramble(self.origins.view(np.uint64) + GOLDEN) ^ self.list_draws())

    def shift_files(self, count: int) -> "TracedChunk":
        """Returns the same rows, with `count` added to the index of each one's file."""
        origins = self.origins + (count << _RECORD_BITS)
        return TracedChunk(self.chunk, origins, self.row_bytes, self.draws)

    def slice(self, start: int, stop: int) -> "TracedChunk":
        if start == 0 and stop >= len(self.origins):
            return self
        draws = self.draws if isinstance(self.draws, int) else self.draws[start:stop]
        chunk = self.chunk.slice(start, stop)
        return TracedChunk(chunk, self.origins[start:stop], self.row_bytes, draws)

    def take(self, rows: Int64s) -> "TracedChunk":
        draws = self.draws if isinstance(self.draws, int) else self.draws[rows]
        return TracedChunk(self.chunk.take(rows), self.origins[rows], self.row_bytes, draws)


NO_ROWS = TracedChunk.of(Chunk(np.empty((0, 2), np.int64), ()), 0, np.empty(0, np.int64))


@contextmanager
def errors_name_origin(files: Sequence[File], origins: Int64s) -> Iterator[None]:
    """Gives a DataError about a row the file and record of that row."""
    try:
        yield
    except DataError as error:
        # A graph decoder may make more rows than it was given records.
        row = error.row if error.row is not None and error.row < len(origins) else None
        if files:
            path, record = _find_place(files, origins[row or 0])
            locate(error, path, None if row is None else record)
        raise
    except Exception as error:
        name_origin(error, partial(_describe_origin, files, origins))
        raise


def _describe_origin(files: Sequence[File], origins: Int64s, row: int) -> str:
    if not files or row >= len(origins):
        return f"row {row}"
    return "{}, record {}".format(*_find_place(files, origins[row]))


def _find_place(files: Sequence[File], origin: int) -> tuple[str, int]:
    file, number = divmod(int(origin), 1 << _RECORD_BITS)
    return files[file].path, int(find_records(files[file], number))


class Cursor:
    """Takes rows from a stream of chunks, bounded in number and in bytes."""

    def __init__(self, chunks: Iterator[TracedChunk]) -> None:
        self._chunks = filter(len, chunks)
        self._held: deque[TracedChunk] = deque()  # those that are read, and not yet used up
        self._start = 0  # the rows of the first that have been taken
        self._num_held = 0  # the rows of all that have not
        # The bytes before each row of the first. They are found only for a `take` with a budget.
        self._bytes_before: Int64s | None = None

    def peek(self) -> TracedChunk | None:
        """Returns the chunk that has the next row, or None at the end."""
        return self._held[0] if self._held or self._read_chunk() else None

    def _read_chunk(self) -> bool:
        if (chunk := next(self._chunks, None)) is not None:
            self._held.append(chunk)
            self._num_held += len(chunk)
        return chunk is not None

    def fill(self, count: int) -> int:
        """Reads towards `count` rows, but little past the next chunk. Returns how many it has."""
        if self._num_held < count:
            extra = sum(chunk.nbytes for chunk in itertools.islice(self._held, 1, None))
            while self._num_held < count and extra < _FILL_BYTES and self._read_chunk():
                extra += self._held[-1].nbytes if len(self._held) > 1 else 0
        return self._num_held

    def iterate(self, count: int) -> Iterator[TracedChunk]:
        """Yields up to `count` rows, a chunk at a time."""
        while count > 0 and (chunk := self.peek()):
            taken: list[TracedChunk] = []
            count -= self.take(min(count, len(chunk) - self._start), UNBOUNDED, taken)[0]
            yield taken[0]

    def skip(self, count: int) -> None:
        for _ in self.iterate(count):
            pass

    def take(self, count: int, budget: int, into: list[TracedChunk]) -> tuple[int, int]:
        """Appends up to `count` rows, but none after the row that uses up `budget` bytes.

        Returns:
            How many rows were taken, and their bytes, which are counted only if there is a budget.
        """
        taken = spent = 0
        while taken < count and spent < budget and (self._held or self._read_chunk()):
            chunk, start = self._held[0], self._start
            length = len(chunk.origins)
            stop = min(length, start + count - taken)
            if budget < UNBOUNDED:
                if self._bytes_before is None:
                    self._bytes_before = make_splits(chunk.chunk.row_sizes())
                before = self._bytes_before
                stop = min(stop, int(np.searchsorted(before, before[start] + budget - spent)))
                spent += int(before[stop] - before[start])
            into.append(chunk.slice(start, stop))
            taken += stop - start
            self._num_held -= stop - start
            self._start = stop
            if stop == length:
                self._held.popleft()
                self._start, self._bytes_before = 0, None
        return taken, spent
