"""The shape of Arrow columns: levels of lists, paths into structs, and what lies below them."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfxio_lite.errors import SchemaError, describe_unknown

SEQUENCE = "##SEQUENCE##"
SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"  # a key of a file's metadata

# Field metadata of a table that is read without a TFMD schema.
SOURCE_TYPE = b"tfxio.source_type"  # of the leaves, as pyarrow prints it
SOURCE_SHAPE = b"tfxio.source_shape"  # "" for a scalar, "2,3" for fixed-size lists; else absent
SOURCE_TENSOR = b"tfxio.source_tensor"  # the innermost lists' "shape" and "dim_names", as JSON
VECTOR_SIZE = b"tfxio.vector_size"  # of a column of Spark's vectors
PAST_NANOSECONDS = b"tfxio.past_nanoseconds"  # present if that unit cannot hold the times

DERIVED = b"tfxio.derived"  # field metadata of a derived column: a digest of how it was made

Path: TypeAlias = tuple[str, ...]
Int64s: TypeAlias = NDArray[np.int64]

_LISTS = (
    pa.LargeListType,
    pa.ListType,
    pa.MapType,
    pa.FixedSizeListType,
    pa.ListViewType,
    pa.LargeListViewType,
)


def is_list(type_: pa.DataType) -> bool:
    """Returns whether a type is any kind of list, or a map, which is a list of entries."""
    return isinstance(type_, _LISTS)


def wrap_in_lists(item: pa.DataType, depth: int) -> pa.DataType:
    """Returns the type of `item` inside `depth` levels of large lists."""
    for _ in range(depth):
        item = pa.large_list(item)
    return item


def strip_list_types(type_: pa.DataType) -> tuple[pa.DataType, int]:
    """Returns the type below all levels of lists, and the number of levels."""
    depth = 0
    while is_list(type_):
        type_ = type_.field(0).type
        depth += 1
    return type_, depth


def list_fields(type_: pa.DataType) -> list[pa.Field]:
    """Returns a struct's fields, or the one field of a list's items or of a map's entries."""
    return [type_.field(index) for index in range(type_.num_fields)]


def with_fields(type_: pa.DataType, fields: list[pa.Field]) -> pa.DataType:
    """Returns a struct, list or map like the given one, with other `list_fields`."""
    if pa.types.is_struct(type_):
        return pa.struct(fields)
    if pa.types.is_map(type_):
        return pa.map_(*fields[0].type)
    if pa.types.is_fixed_size_list(type_):
        return pa.list_(fields[0], type_.list_size)
    return pa.list_(fields[0]) if pa.types.is_list(type_) else pa.large_list(fields[0])


def get_source_shape(field: pa.Field) -> list[int] | None:
    """Returns the fixed shape that a column had in its table ([] for a scalar), or None."""
    text = (field.metadata or {}).get(SOURCE_SHAPE)
    return None if text is None else [int(size) for size in text.split(b",") if size]


def get_tensor_type(field: pa.Field, item: pa.DataType) -> pa.FixedShapeTensorType | None:
    """Returns the type, with these items, of the tensors that a field had in its table, or None."""
    text = (field.metadata or {}).get(SOURCE_TENSOR)
    return None if text is None else pa.fixed_shape_tensor(item, **json.loads(text))


def get_full_shape(field: pa.Field) -> list[int] | None:
    """Like `get_source_shape`, with the shape of any tensors in place of their flat lists."""
    shape = get_source_shape(field)
    type_ = get_tensor_type(field, pa.null())
    return [*shape[:-1], *type_.shape] if shape and type_ else shape


def is_pandas_index(name: str) -> bool:
    """Returns whether this is what pandas calls an index without a name, in a file."""
    return re.fullmatch(r"__index_level_\d+__", name) is not None


def find_leaves(fields: Iterable[pa.Field], parent: Path = ()) -> Iterator[tuple[Path, pa.Field]]:
    """Yields the path and field of each field that has no struct below it."""
    for field in fields:
        item, _ = strip_list_types(field.type)
        if pa.types.is_struct(item):
            yield from find_leaves(item, (*parent, field.name))
        else:
            yield (*parent, field.name), field


def prune_fields(
    fields: Iterable[pa.Field], paths: Iterable[Path], *, reorder: bool = False
) -> list[pa.Field]:
    """Returns the fields that the paths lead to or through. An unknown name is a SchemaError.

    They keep their order, or with `reorder` take that of the paths.
    """
    by_name = {field.name: field for field in fields}
    below: dict[str, list[Path]] = {}
    for name, *rest in paths:
        if name not in by_name:
            raise SchemaError(describe_unknown("column", name, by_name))
        below.setdefault(name, []).append(tuple(rest))
    names = list(below) if reorder else [name for name in by_name if name in below]
    kept = []
    for name in names:
        field = by_name[name]
        if () not in below[name]:  # only some of its children are wanted
            item, depth = strip_list_types(field.type)
            all_children = item if pa.types.is_struct(item) else []
            children = prune_fields(all_children, below[name], reorder=reorder)
            field = field.with_type(wrap_in_lists(pa.struct(children), depth))
        kept.append(field)
    return kept


def get_offsets(array: pa.Array, width: type[np.integer] = np.int64) -> Int64s:
    """Returns the len(array) + 1 offsets of a list or binary array; int64 ones are not copied."""
    if not len(array):
        return np.zeros(1, np.int64)
    start = array.offset * np.dtype(width).itemsize
    offsets = np.frombuffer(array.buffers()[1], width, len(array) + 1, start)
    return offsets.astype(np.int64, copy=False)


def split_lists(array: pa.Array) -> tuple[Int64s, pa.Array]:
    """Splits lists into row splits that start at 0, and their items. A null list has no items."""
    kind = type(array)
    if kind is pa.MapArray:
        # Not Array.view: it gives a field of the null type a wrong length, which aborts later.
        type_ = pa.list_(array.type.field(0))
        array = pa.Array.from_buffers(
            type_, len(array), array.buffers()[:2], offset=array.offset, children=[array.values]
        )
        kind = pa.ListArray
    items = array.flatten()
    if kind is pa.LargeListArray or kind is pa.ListArray:
        splits = get_offsets(array, np.int64 if kind is pa.LargeListArray else np.int32)
        if splits[0]:
            splits = splits - splits[0]
        if splits[-1] == len(items):  # otherwise a null list covers values
            return splits, items
    return make_splits(array.value_lengths().fill_null(0).to_numpy()), items


def split_lists_or_maps(array: pa.Array) -> tuple[Int64s, pa.Array]:
    """Like `split_lists`, but a map's entries get the fields `key` and `value`, as encoded."""
    splits, items = split_lists(array)
    if pa.types.is_map(array.type):
        items = pa.StructArray.from_arrays(items.flatten(), ["key", "value"])
    return splits, items


def flatten_lists(array: pa.Array) -> tuple[Int64s, pa.Array]:
    """Returns row splits and the values below all levels of lists, if there are any."""
    splits = np.arange(len(array) + 1, dtype=np.int64)
    while is_list(array.type):
        inner, array = split_lists(array)
        splits = inner[splits]
    return splits, array


def make_splits(lengths: NDArray[np.integer] | NDArray[np.bool_]) -> Int64s:
    """Returns the row splits of rows with these lengths: 0, and then their running sum."""
    splits = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=splits[1:])
    return splits


def null_mask(array: pa.Array) -> NDArray[np.bool_]:
    """Returns a boolean for each element, true where it is null."""
    return np.asarray(array.is_null().to_numpy(zero_copy_only=False))


def make_lists(splits: Int64s, items: pa.Array, nulls_of: pa.Array | None = None) -> pa.Array:
    """Builds large lists from row splits and items. A list is null where `nulls_of` is."""
    buffers = [get_validity(nulls_of), pa.py_buffer(splits)]
    return pa.Array.from_buffers(
        pa.large_list(items.type), len(splits) - 1, buffers, children=[items]
    )


def make_structs(
    type_: pa.StructType, length: int, children: list[pa.Array], nulls_of: pa.Array | None = None
) -> pa.Array:
    """Builds structs, even of no fields. A struct is null where `nulls_of` is."""
    return pa.Array.from_buffers(type_, length, [get_validity(nulls_of)], children=children)


def get_validity(array: pa.Array | None) -> pa.Buffer | None:
    """Returns an array's validity bitmap from its first element on, or None if it has no nulls."""
    return array.is_valid().buffers()[1] if array is not None and array.null_count else None


def get_children(structs: pa.StructArray) -> dict[str, pa.Array]:
    """Returns the arrays of the structs' fields by name, each null where its struct is."""
    return dict(zip((field.name for field in structs.type), structs.flatten(), strict=True))


def find_row(item: int, levels: Sequence[Int64s]) -> int:
    """Returns the row that holds an item, given the row splits from the outermost level down."""
    for splits in reversed(levels):
        item = int(np.searchsorted(splits, item, side="right")) - 1
    return item


def check_batch(batch: object) -> None:
    """Raises a TypeError unless the argument is a RecordBatch."""
    if not isinstance(batch, pa.RecordBatch):
        raise TypeError(f"expected a pyarrow.RecordBatch, not a {type(batch).__name__}")


def make_batch(columns: Sequence[pa.Array], schema: pa.Schema, num_rows: int) -> pa.RecordBatch:
    """Builds a batch as RecordBatch.from_arrays does, but one without columns keeps its rows."""
    if columns:
        return pa.RecordBatch.from_arrays(list(columns), schema=schema)
    return pa.RecordBatch.from_struct_array(make_structs(pa.struct([]), num_rows, []))


def join_batches(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    """Copies batches of one schema into one batch, whose buffers hold no other rows."""
    rows = pa.concat_arrays([batch.to_struct_array() for batch in batches])
    return pa.RecordBatch.from_struct_array(rows)
