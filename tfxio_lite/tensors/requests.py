"""Reads a request, a dict of features' values, as a RecordBatch."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from tfxio_lite.encoding.columns import (
    Path,
    find_leaves,
    get_source_shape,
    make_batch,
    strip_list_types,
)
from tfxio_lite.encoding.types import get_source_type
from tfxio_lite.errors import DataError, quote
from tfxio_lite.tensors.description import Description
from tfxio_lite.tensors.request_values import MISFITS, choose_conversion

Request: TypeAlias = Mapping[str, Any]
_Entry: TypeAlias = tuple["_Feature", Any]  # a feature, and what a request gives it

_COMMON_TYPES = frozenset([str, bytes, int, float, bool, type(None)])
_MAP_FIELDS = {"key", "value"}


def takes_one_value(tensor: Description) -> bool:
    """Tells whether a tensor takes exactly one value of each row of its columns."""
    if tensor.kind == "image":
        return not tensor.frames
    if tensor.kind != "dense":
        return False
    return tensor.decode is not None or math.prod(size or 0 for size in tensor.shape) == 1


class RequestReader:
    """Reads one row, as a tf.Example holds it, or columns of several. Threads may share it.

    Args:
        schema: The encoded columns to read. A request's other keys are ignored.
        uses: For each use of a column or a struct's field, whether that takes one value a row.
        layout: Has the source types of the fields whose own metadata lacks them.
    """

    def __init__(
        self, schema: pa.Schema, uses: Iterable[tuple[Path, bool]], layout: pa.Schema
    ) -> None:
        is_single: dict[Path, bool] = {}
        for path, takes_one in uses:
            for prefix in (path[:length] for length in range(1, len(path) + 1)):
                is_single[prefix] = takes_one and is_single.get(prefix, True)
        names = set(schema.names)
        stored = dict(find_leaves(field for field in layout if field.name in names))
        self._schema = schema
        self._row_type = pa.struct(schema)
        self._root = _Feature(pa.field("", self._row_type), (), None, is_single, stored)
        self._scalars_type = None  # of a row of single values, if no column is nested further
        is_flat = all(each.depth == 1 and not each.is_struct for each in self._root.by_key.values())
        if len(schema) and is_flat:
            self._scalars_type = pa.struct([(f.name, f.type.value_type) for f in schema])

    def read(self, request: Request) -> pa.RecordBatch:
        """Returns a request's rows, or raises a DataError that names the feature that misfits."""
        if self._scalars_type is not None and (scalars := self._take_scalars(request)):
            return pa.RecordBatch.from_struct_array(pa.array([scalars], self._scalars_type))
        entries = self._root.list_entries(request)
        rows = []
        for number, row in enumerate(_split_rows(entries)):
            try:
                rows.append(self._root.make_struct(row))
            except DataError as error:
                error.row = number
                raise
        if not len(self._schema):
            return make_batch([], self._schema, len(rows))
        return pa.RecordBatch.from_struct_array(pa.array(rows, self._row_type))

    def _take_scalars(self, request: Request) -> tuple[object, ...] | None:
        """Returns the row if each feature is None or one sound value, as in most requests."""
        row: list[object] = []
        for name, feature in self._root.by_key.items():
            value = request.get(name)
            if value is None:
                row.append(None)
                continue
            try:
                row.append(
                    feature.convert(value[0] if type(value) is list and len(value) == 1 else value)
                )
            except MISFITS:
                return None
        return tuple(row)


class _Feature:
    """A column, a struct's field, or with no path the struct of a whole row.

    Attributes:
        depth: The levels of lists around its values or structs.
        is_single: Whether everything that uses it takes one value a row.
        by_key: The features below it, by their names and dotted names.
        convert: Checks one of its values, and returns it as pyarrow takes it.
    """

    def __init__(
        self,
        field: pa.Field,
        path: Path,
        parent: "_Feature | None",
        is_single: Mapping[Path, bool],
        stored: Mapping[Path, pa.Field],
    ) -> None:
        item, self.depth = strip_list_types(field.type)
        self.path, self.parent, self.name = path, parent, field.name
        self.is_single = is_single.get(path, False)
        self.is_struct = pa.types.is_struct(item)
        described = field if field.metadata else stored.get(path, field)
        source = get_source_type(described)
        self._is_scalar_field = len(path) > 1 and get_source_shape(described) == []
        self.convert = choose_conversion(item, source)
        self._type = item if source is None or not _shows_more(source) else source
        children = [
            _Feature(child, (*path, child.name), self, is_single, stored)
            for child in (item if self.is_struct else ())
        ]
        self.by_key: dict[str, _Feature] = {
            f"{child.name}.{key}": below
            for child in children
            for key, below in child.by_key.items()
        } | {child.name: child for child in children}
        is_list = self.depth > 0 and get_source_shape(field) is None
        self._may_be_map = is_list and bool(children) and self.by_key.keys() <= _MAP_FIELDS

    def is_map(self, value: object) -> bool:
        """Tells whether a value is a dict that stands for a whole list of keys and values."""
        return self._may_be_map and isinstance(value, Mapping) and not value.keys() <= _MAP_FIELDS

    def list_entries(self, struct: Request) -> list[_Entry]:
        """Returns what a dict gives the features below this one. A nested dict is opened."""
        entries: list[_Entry] = []
        for key, given in struct.items():
            if (feature := self.by_key.get(key)) is None or given is None:
                continue
            value = given if type(given) is list else _to_python(given)
            if feature.is_struct and isinstance(value, Mapping) and not feature.is_map(value):
                entries += feature.list_entries(value) or [(feature, {})]
            else:
                entries.append((feature, value))
        return entries

    def make_struct(self, entries: Iterable[_Entry]) -> dict[str, object]:
        """Returns one of this feature's structs, from what one row gives the features below."""
        struct: dict[str, object] = {}
        below: dict[_Feature, list[_Entry]] = {}
        for feature, value in entries:
            if feature.parent is self:
                if feature.name in struct:
                    raise feature.refuse("is given twice")
                struct[feature.name] = feature.make_cell(value)
            else:
                child = self.by_key[feature.path[len(self.path)]]
                below.setdefault(child, []).append((feature, value))
        for child, its_entries in below.items():
            if struct.get(child.name) is not None:
                raise child.refuse("is given both as a whole and by its fields")
            struct[child.name] = _nest(child.make_struct(its_entries), child.depth)
        return struct

    def make_cell(self, value: Any) -> object:
        """Returns this feature's values in one row, in all its levels of lists."""
        if self.is_map(value):
            value = [{"key": key, "value": item} for key, item in value.items()]
        if type(value) is not list:
            if value is None:
                return None
            item = self._make_item(value)
            if item is None:  # as NumPy's NaT is
                return None
            return [item] if self.depth == 1 else _nest(item, self.depth)
        if (self.is_single or not self.depth) and len(value) <= 1:
            if not value or value[0] is None:
                return None
        elif len(value) > 1 and (self._is_scalar_field or not self.depth):
            raise self.refuse(
                f"has {len(value)} values, but holds one; give several structs as a list of dicts"
            )
        return self._make_lists(value, self.depth) if self.depth else self._make_item(value[0])

    def _make_lists(self, values: list[Any], depth: int) -> list[object]:
        if depth == 1:
            return [None if value is None else self._make_item(value) for value in values]
        lists: list[object] = []
        for value in map(_to_python, values):
            if value is not None and type(value) is not list:
                raise self.refuse(f"needs {self.depth} levels of lists, but has fewer")
            lists.append(None if value is None else self._make_lists(value, depth - 1))
        return lists

    def _make_item(self, value: Any) -> object:
        if self.is_struct and isinstance(value, Mapping) and not self.is_map(value):
            return self.make_struct(self.list_entries(value))
        try:
            return self.convert(value)
        except MISFITS:
            plain = _to_python(value)
        if type(plain) is list:
            raise self.refuse(
                "has more levels of lists than one row does. To give several rows, give every "
                "feature a list with one item for each row"
            )
        if plain is not value:
            return None if plain is None else self._make_item(plain)
        held = "a struct" if self.is_struct else self._type
        raise self.refuse(
            f"has the {type(value).__name__} {_show(value)}, which does not fit {held}"
        )

    def refuse(self, reason: str) -> DataError:
        name = ".".join(self.path)
        return DataError(f"feature {quote(name)} {reason}", feature=name)


def _split_rows(entries: list[_Entry]) -> Sequence[list[_Entry]]:
    """Returns the entries of each row. They are one row, unless they are sure to be columns."""
    lists = [(feature, value) for feature, value in entries if type(value) is list]
    lengths = {len(value) for _, value in lists}
    if len(lengths) != 1 or lengths == {0}:
        return [entries]
    if not any(f.is_single or _count_levels(value) > f.depth for f, value in lists):
        return [entries]
    (num_rows,) = lengths
    if num_rows == 1:
        return [[(feature, _take_only_row(feature, value)) for feature, value in entries]]
    for feature, value in entries:
        if type(value) is not list:
            raise feature.refuse(
                f"has one value, but {quote('.'.join(lists[0][0].path))} has {num_rows}, which "
                "can only be rows; give every feature a list with one item for each row"
            )
    return [[(f, _to_python(value[row])) for f, value in entries] for row in range(num_rows)]


def _take_only_row(feature: _Feature, value: Any) -> Any:
    """Returns the row in a column of one. Lists that lack a level for that are the row itself."""
    if type(value) is not list:
        return value
    if type(value[0]) in _COMMON_TYPES:
        return value[0]
    row = _to_python(value[0])
    if type(row) is list and _count_levels(value) == feature.depth and _has_values(row):
        return value
    return row


def _count_levels(value: Any) -> int:
    """Returns how many levels of lists lead to the first value, or to the deepest empty list."""
    levels = 0
    for item in map(_to_python, value):
        if type(item) is list:
            levels = max(levels, _count_levels(item))
        elif item is not None and not levels:
            break
    return levels + 1


def _has_values(value: Any) -> bool:
    return (
        any(map(_has_values, map(_to_python, value))) if type(value) is list else value is not None
    )


def _to_python(value: Any) -> Any:
    """Returns a sequence or an array as a list, and an array of no dimensions as its value."""
    if type(value) is list or type(value) in _COMMON_TYPES or isinstance(value, np.generic):
        return value
    if isinstance(value, list | tuple | range):
        return list(value)
    if isinstance(value, pa.Array | pa.ChunkedArray):
        return value.to_pylist()
    if isinstance(value, pa.Scalar):
        return value.as_py()
    if not hasattr(value, "__array__"):
        return value
    array = np.asanyarray(value)
    if array.dtype.kind in "mM":  # of which `tolist` may make bare counts
        return list(array) if array.ndim else array[()]
    return array.tolist()


def _nest(item: object, depth: int) -> object:
    for _ in range(depth):
        item = [item]
    return item


def _shows_more(source: pa.DataType) -> bool:
    """Tells whether a source type restricts values more than their encoded type does."""
    return bool(source == pa.bool_() or pa.types.is_temporal(source) or pa.types.is_decimal(source))


def _show(value: object) -> str:
    is_huge = isinstance(value, int) and value.bit_length() > 200  # Python may refuse to print it
    return "of over 60 digits" if is_huge else f"{value!r:.60}"
