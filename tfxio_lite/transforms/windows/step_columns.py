"""Decides which columns hold steps, and what columns their windows have.

Each column of the episodes is planned from the top down, as one of these:

- A *track with steps*, if it is named and has lists. Its outermost lists are cut into windows.
- A *holder*: a struct that each row has once, and that is named or has a named field. Its fields
  are planned in turn.
- A *track without steps*, which is anything else. Each window repeats it.

For `Windows("steps", 4)` on `id` and `steps: {action: [int], reward: [float]}`, `id` has no steps,
`steps` is a holder, and its two fields are tracks of size 4. If `steps` is a list of structs, it is
one track. Only if its fields are given different sizes is it *transposed*, to a holder of lists.
"""

import json
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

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
from tfxio_lite.transforms.windows.episode_columns import EpisodeColumns, Shape

MASK = "window_mask"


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
    """The values at the end of a path, in a track with steps. A track of structs has several.

    Attributes:
        size: The steps in their windows.
        step_shape: The shape of their values in one step, if that is known.
        is_flat: Whether the steps are their only level of lists.
        num_holders: How many holders above their track are lists of one struct.
    """

    size: int
    step_shape: Shape | None
    is_flat: bool
    num_holders: int


class WindowColumns(NamedTuple):
    """How the columns of episodes become those of windows.

    Attributes:
        schema: That of the windows.
        tracks: In the order of the columns.
        leaves: Those of the tracks with steps, by their paths.
        transposed: The lists of structs that become holders.
    """

    schema: pa.Schema
    tracks: Sequence[Track]
    leaves: Mapping[Path, Leaf]
    transposed: frozenset[Path]


def plan_columns(
    episodes: EpisodeColumns, names: Sequence[str], sizes: Mapping[str, int], *, has_mask: bool
) -> WindowColumns:
    """Returns the plan, or raises a SchemaError.

    Args:
        names: The dotted names of the columns with steps, or of what is above them.
        sizes: The steps in a window, by such a name. One size for all has an empty name.
        has_mask: Whether the windows get a last column that tells real steps from padding.
    """
    planner = _Planner(episodes, names, sizes)
    fields = [planner.plan_field(field, (field.name,), 0) for field in episodes.schema]
    planner.check_names()
    if has_mask:
        if MASK in episodes.schema.names:
            raise SchemaError(f"the mask would replace the column {quote(MASK)}; rename that")
        metadata = {SOURCE_SHAPE: str(max(sizes.values())), SOURCE_TYPE: "bool"}
        fields.append(pa.field(MASK, pa.large_list(pa.int64()), metadata=metadata))
    transposed = frozenset(planner.transposed)
    return WindowColumns(pa.schema(fields), planner.tracks, planner.leaves, transposed)


class _Planner:
    """Gives the windows' field for each of the episodes', and collects what it has decided."""

    def __init__(
        self, episodes: EpisodeColumns, names: Sequence[str], sizes: Mapping[str, int]
    ) -> None:
        self._episodes = episodes
        self._names = names
        self._sizes = sizes
        self.tracks: list[Track] = []
        self.leaves: dict[Path, Leaf] = {}
        self.transposed: set[Path] = set()

    def plan_field(self, field: pa.Field, path: Path, num_holders: int) -> pa.Field:
        """Plans a holder, or a track with or without steps. `num_holders` is as in Leaf."""
        dotted = ".".join(path)
        item, depth = strip_list_types(field.type)
        is_named = any(_is_below(dotted, name) for name in self._names)
        leads_to_name = is_named or any(_is_below(name, dotted) for name in self._names)
        is_single = not depth or self._episodes.is_single(path)
        if pa.types.is_struct(item) and is_single and leads_to_name:
            return self._plan_holder(field, path, num_holders)
        if is_single or not is_named:
            self.tracks.append(Track(path))
            return _drop_keys(field, [DERIVED])
        if depth == 1 and len(self._list_sizes(field, path)) > 1:
            return self._transpose(field, path, num_holders)
        return self._plan_steps(field, path, num_holders, steps=path)

    def _plan_holder(self, field: pa.Field, path: Path, num_holders: int) -> pa.Field:
        struct, depth = strip_list_types(field.type)
        fields = [self.plan_field(each, (*path, each.name), num_holders + depth) for each in struct]
        return _with_shape(field.with_type(wrap_in_lists(pa.struct(fields), depth)), ())

    def _transpose(self, field: pa.Field, path: Path, num_holders: int) -> pa.Field:
        """Plans a list of structs as a holder of lists, so that those can differ in length."""
        self.transposed.add(path)
        struct, _ = strip_list_types(field.type)
        fields = []
        for child in struct:
            lists = child.with_type(pa.large_list(child.type))
            fields.append(self._plan_steps(lists, (*path, child.name), num_holders + 1, steps=path))
        return _with_shape(field.with_type(pa.large_list(pa.struct(fields))), ())

    def _plan_steps(self, field: pa.Field, path: Path, num_holders: int, steps: Path) -> pa.Field:
        """Plans a track whose outermost lists are steps. Episodes have those lists at `steps`."""
        size, *others = self._list_sizes(field, path)
        if others:
            raise SchemaError(f"the fields of {quote('.'.join(path))} must all have one size")
        item, depth = strip_list_types(field.type)
        for leaf, _ in find_leaves([field], path[:-1]):
            leaf_shape = self._episodes.find_step_shape(leaf, steps)
            is_flat = depth == 1 and leaf == path
            self.leaves[leaf] = Leaf(size, leaf_shape, is_flat, num_holders)
        is_struct = pa.types.is_struct(item)
        step_shape = () if is_struct else self.leaves[path].step_shape
        width = math.prod(step_shape or ()) if depth == 1 else 1
        self.tracks.append(Track(path, size, width))
        if step_shape is None or (is_struct and depth > 1):  # so a window has no fixed shape
            return _drop_keys(field, [DERIVED, SOURCE_SHAPE])
        return _with_shape(field, (size, *step_shape))

    def _list_sizes(self, field: pa.Field, path: Path) -> set[int]:
        return {self._find_size(".".join(leaf)) for leaf, _ in find_leaves([field], path[:-1])}

    def _find_size(self, column: str) -> int:
        """The longest key that fits decides. Without one, a column takes the largest size."""
        keys = [key for key in self._sizes if key and self._fits(column, key)]
        return self._sizes[max(keys, key=len)] if keys else max(self._sizes.values())

    def _fits(self, column: str, key: str) -> bool:
        """A key of the sizes may leave out the name that all steps are below."""
        keys = [key, *(f"{name}{joint}{key}" for name in self._names for joint in "/.")]
        return any(_is_below(column, each) for each in keys)

    def check_names(self) -> None:
        """Once all fields are planned, refuses a name or a key of the sizes that found no steps."""
        columns = [".".join(path) for path, _ in find_leaves(self._episodes.schema)]
        stepped = [".".join(path) for path in self.leaves]
        for name in self._names:
            if not any(_is_below(column, name) for column in columns):
                raise SchemaError(describe_unknown("column or prefix", name, columns))
            if not any(_is_below(column, name) for column in stepped):
                raise SchemaError(
                    f"{quote(name)} has no steps of its own; name the lists that are steps"
                )
        for key in filter(None, self._sizes):
            if not any(self._fits(column, key) for column in stepped):
                raise SchemaError(describe_unknown("column of steps in size", key, stepped))


def _is_below(column: str, name: str) -> bool:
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
