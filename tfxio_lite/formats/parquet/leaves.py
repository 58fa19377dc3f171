"""Finds the Parquet columns that hold the wanted paths, and what a schema tells of their size."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa

from tfxio_lite.encoding.columns import Path, is_list
from tfxio_lite.encoding.types import plain

_OFFSET_BYTES = 4
_LEAST_VALUE_BYTES = 4  # narrow values are widened to 8 bytes later, so they count for half of that


class Leaf(NamedTuple):
    """A Parquet column. Parquet numbers a schema's leaves depth first."""

    number: int
    value_bytes: int  # decoded, without a string's text
    is_repeated: bool
    is_string: bool = False
    is_time: bool = False


@dataclass(frozen=True)
class Selection:
    """The leaves to read.

    Attributes:
        numbers: The number of each leaf.
        by_column: Those numbers, in a list for each top-level column.
        fixed_row_bytes: The decoded bytes of one row, over the leaves of a fixed size.
        varying: The other leaves, which are strings or in lists.
        varying_names: The top-level columns that have a varying leaf.
        varying_numbers: The numbers of all the leaves to read in those columns.
        times: The numbers of the leaves that are dates or times.
    """

    numbers: list[int]
    by_column: list[list[int]]
    fixed_row_bytes: int
    varying: list[Leaf]
    varying_names: list[str]
    varying_numbers: list[int]
    times: list[int]


@dataclass(frozen=True)
class _SchemaKey:
    """A schema as a cache's key. pyarrow's own hash makes a Python object of each field."""

    schema: pa.Schema

    def __hash__(self) -> int:
        return len(self.schema)


def select_leaves(schema: pa.Schema, columns: Sequence[Path]) -> Selection:
    """Returns the leaves of these paths. Files with one schema share the work."""
    return _select_leaves(_SchemaKey(schema), tuple(columns))


@lru_cache(maxsize=16)
def _select_leaves(key: _SchemaKey, columns: tuple[Path, ...]) -> Selection:
    found = _find_leaves(key.schema, columns)
    varying = {leaf: name for leaf, name in found if leaf.is_string or leaf.is_repeated}
    names = dict.fromkeys(varying.values())
    groups = itertools.groupby(found, key=lambda pair: pair[1])
    return Selection(
        numbers=[leaf.number for leaf, _ in found],
        by_column=[[leaf.number for leaf, _ in group] for _, group in groups],
        fixed_row_bytes=sum(leaf.value_bytes for leaf, _ in found if leaf not in varying),
        varying=list(varying),
        varying_names=list(names),
        varying_numbers=[leaf.number for leaf, name in found if name in names],
        times=[leaf.number for leaf, _ in found if leaf.is_time],
    )


def _find_leaves(schema: pa.Schema, columns: Sequence[Path]) -> list[tuple[Leaf, str]]:
    """Returns each leaf to read, with the name of its top-level column.

    A wanted struct none of whose leaves is wanted gives its first leaf, which shows its nulls.
    """
    wanted = set(columns)
    parents = {path[:size] for path in columns for size in range(1, len(path))}
    leaves: list[tuple[Leaf, str]] = []
    numbers: list[int] = []

    def visit(fields: Iterable[pa.Field], parent: Path, take_all: bool, in_list: bool) -> None:
        for field in fields:
            path = (*parent, field.name)
            take_whole = take_all or path in wanted
            type_ = plain(field.type)
            is_repeated = in_list or is_list(type_)
            while is_list(type_):
                # pyarrow cannot read a map's keys without its values, or the reverse.
                take_whole |= pa.types.is_map(type_) and path in parents
                type_ = plain(type_.field(0).type)
            first = len(leaves)
            if pa.types.is_struct(type_):
                visit(type_, path, take_whole, is_repeated)
            else:
                leaves.append((_describe_leaf(first, type_, is_repeated), path[0]))
            has_leaf = bool(numbers) and numbers[-1] >= first
            if not has_leaf and (take_whole or path in parents):
                numbers.append(first)

    visit(schema, (), take_all=False, in_list=False)
    return [leaves[number] for number in numbers]


def _describe_leaf(number: int, type_: pa.DataType, is_repeated: bool) -> Leaf:
    try:
        width = type_.bit_width // 8
    except ValueError:  # it has no fixed width
        return Leaf(number, _OFFSET_BYTES, is_repeated, is_string=type_ != pa.null())
    value_bytes = max(width, _LEAST_VALUE_BYTES)
    return Leaf(number, value_bytes, is_repeated, is_time=pa.types.is_temporal(type_))
