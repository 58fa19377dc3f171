"""Counts what is present and how long its lists are, for every feature at every level."""

from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from tfxio_lite.analysis.figures import Kind, Lengths
from tfxio_lite.analysis.units import Unit, find_unit
from tfxio_lite.cores import available_threads
from tfxio_lite.encoding.casts import to_plain_array
from tfxio_lite.encoding.columns import Int64s, Path, check_batch, is_list, null_mask, split_lists
from tfxio_lite.encoding.decimals import parse_fractions
from tfxio_lite.encoding.types import is_text
from tfxio_lite.errors import DataError, quote

# Small batches are counted together, since each call into Arrow has a fixed cost.
HELD_ROWS = 2**16
HELD_BYTES = 2**26
_COLUMN_OVERHEAD_BYTES = 256
_THREADED_ROWS = 2**13  # from this many, columns are counted side by side


class Summary(Protocol):
    """What is kept of a feature's values. `Census.merge` also needs it to have a `merge`."""

    def add(self, values: pa.Array, /) -> None:
        """Takes one or more values, none of them null."""


@dataclass
class LengthCounts:
    """The lengths of some lists."""

    count: int = 0
    empty: int = 0
    total: int = 0
    least: int = 2**63
    most: int = 0
    by_length: Counter[int] = field(default_factory=Counter)

    def add(self, lengths: Int64s, *, by_length: bool = True) -> None:
        """Counts lists of these lengths, and with `by_length` how many have each."""
        if not len(lengths):
            return
        least, most = int(lengths.min()), int(lengths.max())
        self.count += len(lengths)
        self.empty += 0 if least else len(lengths) - int(np.count_nonzero(lengths))
        self.total += least * len(lengths) if least == most else int(lengths.sum())
        self.least = min(self.least, least)
        self.most = max(self.most, most)
        if by_length and least == most:
            self.by_length[least] += len(lengths)
        elif by_length:
            found, counts = np.unique(lengths, return_counts=True)
            self.by_length.update(dict(zip(found.tolist(), counts.tolist(), strict=True)))

    def merge(self, other: "LengthCounts") -> None:
        """Counts the lists of `other` too."""
        self.count += other.count
        self.empty += other.empty
        self.total += other.total
        self.least = min(self.least, other.least)
        self.most = max(self.most, other.most)
        self.by_length.update(other.by_length)

    def to_lengths(self, missing: int) -> Lengths:
        """Returns the figures, given the number of null lists."""
        if not self.count:
            return Lengths(0, missing, 0, None, None, None)
        mean = self.total / self.count
        return Lengths(self.count, missing, self.empty, self.least, self.most, mean)


@dataclass
class Node:
    """The counts of one feature. Nulls are not stored; `count_nulls` works them out."""

    path: Path
    kind: Kind = "null"
    unit: Unit | None = None  # if the values are times
    levels: list[LengthCounts] = field(default_factory=list)
    row_totals: LengthCounts = field(
        default_factory=LengthCounts
    )  # of nested lists: the values in each
    num_values: int = 0
    summary: Any = None  # a Summary, of whichever class the Census was given
    children: dict[str, "Node"] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """The path, joined by dots."""
        return ".".join(self.path)

    @property
    def present(self) -> int:
        """The number of rows or structs in which the feature is not null."""
        return self.levels[0].count if self.levels else self.num_values

    def count_nulls(self, parents: int) -> list[int]:
        """Returns the nulls at each level and among the values, in `parents` rows or structs."""
        places = [parents, *(level.total for level in self.levels)]
        filled = [*(level.count for level in self.levels), self.num_values]
        return [a - b for a, b in zip(places, filled, strict=True)]

    def list_children(self, parents: int) -> Iterator[tuple["Node", int]]:
        """Yields each child, with the number of rows or structs that could hold it."""
        count = self.levels[-1].total if self.levels else parents
        return ((child, count) for child in self.children.values())

    def ensure_child(self, name: str) -> "Node":
        """Returns the child of this name, which is made on first use."""
        return self.children.setdefault(name, Node((*self.path, name)))

    def expect(self, kind: Kind, depth: int) -> None:
        """Notes the feature's kind and depth of lists in a batch, or raises DataError on a clash.

        The kind "null" agrees with every kind that has at least as many levels of lists.
        """
        own = len(self.levels)
        if kind == "null" and depth <= own:
            return
        if (self.kind != "null" or depth < own) and (self.kind, own) != (kind, depth):
            raise DataError(
                f"feature {quote(self.name)} holds {'lists of ' * own}{self.kind} in one batch, "
                f"but {'lists of ' * depth}{kind} in another",
                feature=self.name,
            )
        self.kind = kind
        self.levels += [LengthCounts() for _ in range(depth - own)]

    def expect_unit(self, unit: Unit | None) -> None:
        """Notes the unit of the feature's times in a batch, or raises DataError on a clash."""
        if unit and self.unit and unit != self.unit:
            raise DataError(
                f"feature {quote(self.name)} holds {self.unit} in one batch, but {unit} in "
                "another; cast it to one type, or open the files as one source",
                feature=self.name,
            )
        self.unit = self.unit or unit


class Census:
    """The counts of all features, and a Summary of each one's values. It pickles."""

    def __init__(self, new_summary: Callable[[Kind], Summary]) -> None:
        self.num_rows = 0
        self._new_summary = new_summary
        self.root = Node(())
        self._held: list[pa.RecordBatch] = []
        self._held_rows = self._held_bytes = 0

    def add(self, batch: pa.RecordBatch) -> None:
        """Counts a batch, now or together with later ones."""
        check_batch(batch)
        batch = parse_fractions(batch)
        if self._held and not batch.schema.equals(self._held[0].schema, check_metadata=True):
            self.flush()
        self._held.append(batch)
        self.num_rows += len(batch)
        self._held_rows += len(batch)
        self._held_bytes += estimate_held_bytes(batch)
        if self._held_rows >= HELD_ROWS or self._held_bytes >= HELD_BYTES:
            self.flush()

    def merge(self, other: "Census") -> None:
        """Counts the rows of another census too."""
        other.flush()
        self.flush()
        self._merge(self.root, other.root)
        self.num_rows += other.num_rows

    def list_features(self) -> Iterator[tuple[Node, int]]:
        """Yields the columns in the order that they were met in, each with the number of rows."""
        self.flush()
        return self.root.list_children(self.num_rows)

    def __getstate__(self) -> dict[str, object]:
        self.flush()
        return self.__dict__

    def flush(self) -> None:
        """Counts the batches that are held."""
        if not self._held:
            return
        table = pa.Table.from_batches(self._held)
        self._held = []
        self._held_rows = self._held_bytes = 0
        nodes = [self.root.ensure_child(name) for name in table.schema.names]
        if len(set(table.schema.names)) < len(nodes):
            raise DataError("two columns of a batch have the same name")

        def count(node: Node, described: pa.Field, column: pa.ChunkedArray) -> None:
            array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
            self._count(node, described, array)

        if len(table) < _THREADED_ROWS:
            for node, described, column in zip(nodes, table.schema, table.columns, strict=True):
                count(node, described, column)
        else:
            with ThreadPoolExecutor(available_threads(), "tfxio-census") as pool:
                list(pool.map(count, nodes, table.schema, table.columns))

    def _count(self, node: Node, described: pa.Field, array: pa.Array) -> None:
        levels = []
        array = outermost = to_plain_array(array)
        row_splits = None
        while is_list(array.type):
            splits, items = split_lists(array)
            row_splits = splits if row_splits is None else splits[row_splits]
            lengths = np.diff(splits)
            levels.append(lengths[~null_mask(array)] if array.null_count else lengths)
            array = to_plain_array(items)
        kind = classify(array.type)
        node.expect(kind, len(levels))
        node.expect_unit(find_unit(described, array.type))
        for level, lengths in zip(node.levels, levels, strict=False):
            level.add(lengths)
        if row_splits is not None and len(levels) > 1:
            node.row_totals.add(np.diff(row_splits)[~null_mask(outermost)])
        node.num_values += len(array) - array.null_count
        if kind == "struct":
            for each, child in zip(array.type, array.flatten(), strict=True):
                self._count(node.ensure_child(each.name), each, child)
        elif kind in ("int", "float", "bytes") and len(array) > array.null_count:
            node.summary = node.summary or self._new_summary(kind)
            node.summary.add(widen(array.drop_null() if array.null_count else array))

    def _merge(self, node: Node, other: Node) -> None:
        node.expect(other.kind, len(other.levels))
        node.expect_unit(other.unit)
        for level, theirs in zip(node.levels, other.levels, strict=False):
            level.merge(theirs)
        node.row_totals.merge(other.row_totals)
        node.num_values += other.num_values
        if other.summary is not None:
            node.summary = node.summary or self._new_summary(node.kind)
            node.summary.merge(other.summary)
        for name, child in other.children.items():
            self._merge(node.ensure_child(name), child)


def estimate_held_bytes(batch: pa.RecordBatch) -> int:
    """Returns the memory that a batch takes while it waits, with the overhead of its columns."""
    return int(batch.get_total_buffer_size() + _COLUMN_OVERHEAD_BYTES * batch.num_columns)


def classify(type_: pa.DataType) -> Kind:
    """Returns the kind of values of a type that is not a list."""
    if pa.types.is_null(type_):
        return "null"
    if pa.types.is_struct(type_):
        return "struct"
    if pa.types.is_nested(type_) or pa.types.is_interval(type_):
        return "other"
    if pa.types.is_floating(type_) or pa.types.is_decimal(type_):
        return "float"
    return "bytes" if is_text(type_) else "int"


def widen(values: pa.Array) -> pa.Array:
    """Casts values to int64, uint64, float32, float64 or large_binary."""
    type_ = values.type
    if type_ in (pa.int64(), pa.uint64(), pa.float32(), pa.float64(), pa.large_binary()):
        return values
    if pa.types.is_temporal(type_):
        values = values.view(pa.int32() if type_.bit_width == 32 else pa.int64())
    wanted = {"bytes": pa.large_binary(), "float": pa.float64(), "int": pa.int64()}
    return values.cast(wanted[classify(type_)])
