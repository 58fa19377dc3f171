"""Tells which split a row is in, by a hash. Users rely on it: see tests/stored/splits-v1.json."""

import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfxio_lite.clauses.clause import Origins
from tfxio_lite.encoding.columns import (
    SEQUENCE,
    Int64s,
    flatten_lists,
    get_children,
    is_pandas_index,
    make_splits,
)
from tfxio_lite.hashing import GOLDEN, Hashes, digest_integers, scramble
from tfxio_lite.storage.files import File
from tfxio_lite.storage.partitions import find_declared_values
from tfxio_lite.transforms.splits.value_hashes import hash_as_stored, hash_values


@dataclass(frozen=True)
class InSplit:
    """Whether a row's hash, as a number from 0 up to 1, is at least `low` and below `high`.

    Attributes:
        inputs: The key's columns. Without a key, all of a row's values are hashed.
        seed: The user's seed.
        depth: Gives a split of a split another hash, or it would leave one side empty.
        units: For each of the key's columns, what it counts if it holds times.
        raw_column: The column of serialized records, which only repeats the others.
        adds_folders: Whether the `key=value` folders directly above a file count as columns even
            where the opened path ends below them, so that `d` and `d/day=1` split a file alike.
        hashes_storage: Whether the key is hashed as it was when version 1 of a position was saved.
    """

    inputs: tuple[str, ...] | None
    seed: int
    depth: int
    units: tuple[str | None, ...] = ()
    raw_column: str | None = None
    adds_folders: bool = False
    low: float = 0.0
    high: float = 1.0
    hashes_storage: bool = False

    def evaluate(self, batch: pa.RecordBatch, origins: Origins) -> pa.Array:
        fractions = self.find_fractions(batch, origins)
        return pa.array((self.low <= fractions) & (fractions < self.high))

    def describe(self) -> object:
        return "split", self.inputs, (self.seed, self.depth), self.low, self.high

    def describe_fully(self) -> object:
        """For the user's cache. Stored positions hold `describe`, so that cannot grow."""
        return repr(self)

    def find_fractions(self, batch: pa.RecordBatch, origins: Origins) -> NDArray[np.float64]:
        """Returns each row's hash, as a number from 0 up to 1."""
        if self.adds_folders:
            batch = _add_folder_columns(batch, origins)
        hashes = np.full(len(batch), digest_integers(self.seed, self.depth), np.uint64)
        for part in self._hash_key(batch) if self.inputs else [self._hash_rows(batch)]:
            hashes = scramble(hashes + scramble(part + GOLDEN))
        return (hashes >> np.uint64(11)) * 2.0**-53  # the top 53 bits, which a float holds

    def _hash_key(self, batch: pa.RecordBatch) -> Iterator[Hashes]:
        for name, unit in zip(self.inputs or (), self.units, strict=True):
            if batch.column(name).type == pa.null():
                yield np.zeros(len(batch), np.uint64)
                continue
            splits, values = flatten_lists(batch.column(name))
            hashes = hash_as_stored(values) if self.hashes_storage else hash_values(values, unit)
            yield _hash_lists(splits, hashes)

    def _hash_rows(self, batch: pa.RecordBatch) -> Hashes:
        """Adds up the columns' hashes, so their order and those that a row lacks play no part."""
        sums = np.zeros(len(batch), np.uint64)
        rows = np.arange(len(batch) + 1, dtype=np.int64)
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            if batch.num_columns > 1 and (name == self.raw_column or is_pandas_index(name)):
                continue
            for path, splits, values in _flatten_column(name, rows, column):
                splits, values = _drop_missing(splits, values)
                hashes = _hash_lists(splits, _drop_thousands(hash_values(_round_floats(values))))
                salt = digest_integers(*path.removeprefix(f"{SEQUENCE}.").encode())
                sums += np.where(np.diff(splits), scramble(hashes + salt), np.uint64(0))
        return sums


def _add_folder_columns(batch: pa.RecordBatch, origins: Origins) -> pa.RecordBatch:
    """Adds a column of text for each key of the nearest folders that is not a column yet."""
    indices, slots = np.unique(origins.file_indices, return_inverse=True)
    by_file = [_find_nearest_values(origins.files[index]) for index in indices]
    for key in {key for values in by_file for key in values}.difference(batch.schema.names):
        texts = [(values.get(key) or "").encode(errors="surrogateescape") for values in by_file]
        batch = batch.append_column(key, pa.array(texts, pa.large_binary()).take(slots))
    return batch


def _find_nearest_values(file: File) -> dict[str, str | None]:
    """Returns the values of the unbroken run of `key=value` folders that ends at a file.

    A folder further up, as in `lr=0.1/data`, is about something else.
    """
    folders = os.path.normpath(file.path).split(os.sep)[:-1]
    nearest = itertools.takewhile(lambda folder: "=" in folder[1:], reversed(folders))
    return find_declared_values(file, {unquote(folder.partition("=")[0]) for folder in nearest})


def _hash_lists(splits: Int64s, hashes: Hashes) -> Hashes:
    """Returns one hash for each row, of its values in their order. No value at all gives 0."""
    positions = np.arange(len(hashes)) - np.repeat(splits[:-1], np.diff(splits))
    hashes = scramble(hashes + (positions + 1).astype(np.uint64) * GOLDEN)
    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(hashes, dtype=np.uint64)])
    return np.diff(sums[splits])


def _flatten_column(
    path: str, splits: Int64s, array: pa.Array
) -> Iterator[tuple[str, Int64s, pa.Array]]:
    """Yields the dotted path, row splits and values of each leaf below lists and structs."""
    inner, values = flatten_lists(array)
    if pa.types.is_struct(values.type):
        for name, child in get_children(values).items():
            yield from _flatten_column(f"{path}.{name}", inner[splits], child)
    else:
        yield path, inner[splits], values


def _drop_missing(splits: Int64s, values: pa.Array) -> tuple[Int64s, pa.Array]:
    """Drops nulls, NaN and empty text, as pandas and CSV turn one into another."""
    if values.type == pa.large_binary():
        is_there = pc.not_equal(values, b"").fill_null(False)
    else:
        is_there = pc.invert(values.is_null(nan_is_null=True))
    if is_there.true_count == len(values):
        return splits, values
    return make_splits(is_there.to_numpy(zero_copy_only=False))[splits], values.filter(is_there)


def _round_floats(values: pa.Array) -> pa.Array:
    """Rounds floats of any size as a schema's FLOAT does, but for those that may be integers."""
    if values.type != pa.float64():
        return values
    floats = values.to_numpy()
    is_integer = (np.trunc(floats) == floats) & (np.abs(floats) <= 2.0**53)
    with np.errstate(over="ignore"):
        return pa.array(np.where(is_integer, floats, floats.astype(np.float32)))


def _drop_thousands(hashes: Hashes) -> Hashes:
    """Makes a time equal in every unit, also after TFRecord has kept only its bare count."""
    counts = hashes.view(np.int64).copy()
    rows = np.flatnonzero(counts)
    while len(rows := rows[counts[rows] % 1000 == 0]):
        counts[rows] //= 1000
    return counts.view(np.uint64)
