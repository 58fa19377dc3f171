"""Decides which columns hold steps, and what columns their windows have."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import pyarrow as pa

from tfxio_lite.encoding.columns import (
    DERIVED,
    SOURCE_SHAPE,
    SOURCE_TENSOR,
    SOURCE_TYPE,
    Path,
    find_leaves,
    strip_list_types,
    wrap_in_lists,
)
from tfxio_lite.errors import SchemaError, describe_unknown, quote

MASK = "window_mask"

Shape: TypeAlias = tuple[int, ...]


class Track(NamedTuple):
    """A column, or a field of a struct, that is cut into windows or repeated as a whole.

    Attributes:
        size: The steps in a window. 0 is for a track that has no steps, and is repeated.
        width: How many items of its outermost list make one step.
    """

    path: Path
    size: int = 0
    width: int = 1


class Leaf(NamedTuple):
    """Some values that have steps.

    Attributes:
        size: The steps in their windows.
        step_shape: The shape of their values in one step, if that is known.
        is_flat: Whether the steps are their only level of lists.
        num_holders: How many structs above their track are in lists of one.
    """

    size: int
    step_shape: Shape | None
    is_flat: bool
    num_holders: int


@dataclass
class WindowColumns:
    """The plan for the columns of episodes. `plan` fills in all that has a default.

    Attributes:
        names: Of the columns with steps, or of what is above them.
        sizes: The size of the windows, by such a name. The longest name that fits decides.
        is_single: Tells whether a column is known to have no steps.
        find_step_shape: Returns the shape of the values that a leaf has in each step, or None.
        turned: The lists of structs that become structs of lists, as their fields' sizes differ.
    """

    names: Sequence[str]
    sizes: Mapping[str, int]
    is_single: Callable[[Path], bool]
    find_step_shape: Callable[[Path, Path], Shape | None]
    tracks: list[Track] = field(default_factory=list)
    leaves: dict[Path, Leaf] = field(default_factory=dict)
    turned: set[Path] = field(default_factory=set)

    def plan(self, episodes: pa.Schema, has_mask: bool) -> pa.Schema:
        """Returns the schema of the windows, or raises a SchemaError."""
        fields = [self._plan_field(each, (each.name,)) for each in episodes]
        columns = [".".join(path) for path, _ in find_leaves(episodes)]
        stepped = [".".join(path) for path in self.leaves]
        for name in self.names:
            if not any(is_below(column, name) for column in columns):
                raise SchemaError(describe_unknown("column or prefix", name, columns))
            if not any(is_below(column, name) for column in stepped):
                raise SchemaError(
                    f"{quote(name)} has no steps of its own; name the lists that are steps"
                )
        for name in filter(None, self.sizes):
            if not any(self._fits(column, name) for column in stepped):
                raise SchemaError(describe_unknown("column of steps in size", name, stepped))
        if has_mask:
            if MASK in episodes.names:
                raise SchemaError(f"the mask would replace the column {quote(MASK)}; rename that")
            metadata = {SOURCE_SHAPE: str(max(self.sizes.values())), SOURCE_TYPE: "bool"}
            fields.append(pa.field(MASK, pa.large_list(pa.int64()), metadata=metadata))
        return pa.schema(fields)

    def _plan_field(self, field: pa.Field, path: Path, num_holders: int = 0) -> pa.Field:
        """Plans a holder, a track that repeats, or one with steps.

        A holder is a struct that each row has once, with tracks for fields.
        """
        dotted = ".".join(path)
        item, depth = strip_list_types(field.type)
        is_named = any(is_below(dotted, name) for name in self.names)
        leads_to_name = is_named or any(is_below(name, dotted) for name in self.names)
        is_single = not depth or self.is_single(path)
        if pa.types.is_struct(item) and is_single and leads_to_name:
            fields = [self._plan_field(f, (*path, f.name), num_holders + depth) for f in item]
            return _with_shape(field.with_type(wrap_in_lists(pa.struct(fields), depth)), ())
        if is_single or not is_named:
            self.tracks.append(Track(path))
            return _drop_keys(field, [DERIVED])
        if depth == 1 and len(self._list_sizes(field, path)) > 1:
            return self._turn(field, path, num_holders)
        return self._plan_steps(field, path, path, num_holders)

    def _turn(self, field: pa.Field, path: Path, num_holders: int) -> pa.Field:
        """Plans a list of structs as a holder of lists, so that those can differ in length."""
        self.turned.add(path)
        lists = (f.with_type(pa.large_list(f.type)) for f in strip_list_types(field.type)[0])
        fields = [self._plan_steps(f, (*path, f.name), path, num_holders + 1) for f in lists]
        return _with_shape(field.with_type(pa.large_list(pa.struct(fields))), ())

    def _plan_steps(self, field: pa.Field, path: Path, stored: Path, num_holders: int) -> pa.Field:
        """Plans a track whose outermost lists are steps. Episodes have those at `stored`."""
        size, *others = self._list_sizes(field, path)
        if others:
            raise SchemaError(f"the fields of {quote('.'.join(path))} must all have one size")
        item, depth = strip_list_types(field.type)
        for leaf, _ in find_leaves([field], path[:-1]):
            is_flat = depth == 1 and leaf == path
            self.leaves[leaf] = Leaf(size, self.find_step_shape(leaf, stored), is_flat, num_holders)
        step = () if pa.types.is_struct(item) else self.leaves[path].step_shape
        self.tracks.append(Track(path, size, math.prod(step or ()) if depth == 1 else 1))
        if step is None or (pa.types.is_struct(item) and depth > 1):
            return _drop_keys(field, [DERIVED, SOURCE_SHAPE])
        return _with_shape(field, (size, *step))

    def _list_sizes(self, field: pa.Field, path: Path) -> set[int]:
        return set(self._find_sizes(leaf for leaf, _ in find_leaves([field], path[:-1])))

    def _find_sizes(self, leaves: Iterable[Path]) -> Iterator[int]:
        for leaf in leaves:
            fitting = [name for name in self.sizes if name and self._fits(".".join(leaf), name)]
            yield self.sizes[max(fitting, key=len)] if fitting else max(self.sizes.values())

    def _fits(self, column: str, key: str) -> bool:
        """A key of `sizes` may leave out the name that all steps are below."""
        keys = [key, *(f"{name}{joint}{key}" for name in self.names for joint in "/.")]
        return any(is_below(column, each) for each in keys)


def is_below(column: str, name: str) -> bool:
    """Tells whether a dotted name is this one, or starts with it as with a folder or a struct."""
    prefixes = (name,) if name.endswith(("/", ".", "_")) else (f"{name}/", f"{name}.")
    return column == name or column.startswith(prefixes)


def _with_shape(field: pa.Field, shape: Shape) -> pa.Field:
    """States a shape. What its levels of lists do not show is that of a tensor in the last."""
    metadata = dict(_drop_keys(field, [DERIVED, SOURCE_TENSOR]).metadata or {})
    depth = strip_list_types(field.type)[1]
    if len(shape) > max(depth, 1):
        metadata[SOURCE_TENSOR] = json.dumps({"shape": shape[depth - 1 :], "dim_names": None})
        shape = (*shape[: depth - 1], math.prod(shape[depth - 1 :]))
    elif shape:
        shape += (1,) * (depth - len(shape))
    return field.with_metadata(metadata | {SOURCE_SHAPE: ",".join(map(str, shape))})


def _drop_keys(field: pa.Field, keys: Sequence[bytes]) -> pa.Field:
    kept = {key: text for key, text in (field.metadata or {}).items() if key not in keys}
    return field.with_metadata(kept) if kept else field.remove_metadata()
