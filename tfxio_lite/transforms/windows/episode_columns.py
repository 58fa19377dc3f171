"""What is known of the columns of episodes: which have no steps, and the shape of one step.

The common encoding has only lists, so this asks the source's features.json, its TFMD schema, its
tensors and its files' own types.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import pyarrow as pa
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.clauses.clause import derive_schema
from tfxio_lite.encoding.columns import (
    SEQUENCE,
    Path,
    get_full_shape,
    get_source_shape,
    is_list,
    strip_list_types,
)
from tfxio_lite.encoding.shapes import with_stated_shapes
from tfxio_lite.encoding.types import plain
from tfxio_lite.formats.tables.table_reader import TableReader
from tfxio_lite.sources.source import Source
from tfxio_lite.tensors.description import Description
from tfxio_lite.tensors.proto_form import describe
from tfxio_lite.tensors.representations import from_arrow
from tfxio_lite.transforms.tfds.feature_layout import FeatureLayout

Shape: TypeAlias = tuple[int, ...]


@dataclass(frozen=True)
class EpisodeColumns:
    """The columns and the tensors of the source that `Windows` is called on."""

    source: Source

    @cached_property
    def tensors(self) -> dict[str, Description]:
        """The source's, or for records without a schema those that its columns give."""
        source = self.source
        if source.batch_schema is None:
            tensors = from_arrow(source.unified_schema, source.chosen_tensors)
        else:
            tensors = source.tensors
        described = {name: describe(tensor) for name, tensor in tensors.items()}
        return {
            name: tensor._replace(paths=()) if tensor.kind == "refused" else tensor
            for name, tensor in described.items()
        }

    @cached_property
    def schema(self) -> pa.Schema:
        """The columns, but for those of features.json that no tensor reads as they are."""
        source = self.source
        _ = source.catalog  # which refuses files that have lost rows
        if source.features is None:
            return source.unified_schema
        used = {path[0] for tensor in self.tensors.values() for path in tensor.list_paths()}
        used |= source.derived_names
        used |= {name for name, each in source.features.by_name.items() if not each.refusal}
        return pa.schema(field for field in source.unified_schema if field.name in used)

    @cached_property
    def _layout(self) -> pa.Schema:
        """The columns with the shapes that they had in their table, which a TFMD schema hides."""
        reader = self.source.whole_reader
        if isinstance(reader, TableReader):
            return derive_schema(reader.layout, self.source.clauses)
        return self.schema

    @cached_property
    def _flat_shapes(self) -> dict[Path, Shape]:
        stated = map(describe, (self.source.stated_tensors or {}).values())
        return _find_flat_shapes([*stated, *self.tensors.values()])

    def _list_fields(self, path: Path) -> list[pa.Field]:
        """Returns the field of each name on a path."""
        fields, parent = [], self._layout
        for name in path:
            fields.append(parent.field(name))
            parent = strip_list_types(fields[-1].type)[0]
        return fields

    def is_heavy(self, path: Path) -> bool:
        """Tells whether a column may be slow to read, as strings and derived ones are."""
        item = strip_list_types(self._list_fields(path)[-1].type)[0]
        return item == pa.large_binary() or path[0] in self.source.derived_names

    def is_single(self, path: Path) -> bool:
        """Tells whether a column is known to have no steps."""
        source = self.source
        if feature := source.features and source.features.by_name.get(path[0]):
            shape = FeatureLayout(feature).shape
            return not (feature.lengths or feature.refusal or shape[:1] == (None,))
        is_declared = len(path) == 1 and path[0] in source.singles - source.derived_names
        return is_declared or get_source_shape(self._list_fields(path)[-1]) == []

    def find_step_shape(self, leaf: Path, steps: Path) -> Shape | None:
        """Returns the shape of a leaf's values in one step, or None if it may vary.

        Args:
            steps: The column whose outermost lists are the steps: the leaf, or a struct above it.
        """
        own, *below = self._list_fields(leaf)[len(steps) - 1 :]
        shape = get_full_shape(own)
        inner: Shape | None = tuple(shape[1:]) if shape else ()
        if strip_list_types(own.type)[1] > 1:
            if not shape:
                inner = self._find_inner_sizes(steps)
        elif not inner and not below:  # a flat list, whose steps only a tensor can shape
            inner = self._flat_shapes.get(leaf, ())
        shapes = [inner, *map(get_full_shape, below)]
        return None if None in shapes else tuple(size for each in shapes for size in each or ())

    def _find_inner_sizes(self, path: Path) -> Shape | None:
        """Returns the fixed sizes of a column's inner lists, from its schema or first file."""
        source = self.source
        _, depth = strip_list_types(self._list_fields(path)[-1].type)
        if path[0] in source.derived_names:
            return None
        sizes = _find_declared_sizes(source.schema, path) if source.schema else []
        reader, files = source.whole_reader, source.catalog.files
        if not sizes and isinstance(reader, TableReader) and files[0].size:
            sizes = _find_stored_sizes(with_stated_shapes(reader.format.schema(files[0])), path)
        return tuple(sizes) if len(sizes) >= depth - 1 and all(sizes) else None


def get_inner_shape(tensor: Description) -> Shape | None:
    """Returns a row's shape without its first dimension, unless some of that is unknown."""
    if tensor.kind == "image":
        return ()
    inner = tensor.partitions if tensor.kind == "ragged" else tensor.shape[1:]
    sizes = tuple(size for size in inner if size is not None)
    return sizes if len(sizes) == len(inner) and tensor.kind != "sparse" else None


def _find_flat_shapes(tensors: Iterable[Description]) -> dict[Path, Shape]:
    """Returns the shape of a step in columns of flat lists, by the first tensor that has one."""
    shapes: dict[Path, Shape] = {}
    for tensor in (each for top in tensors for each in top.list_all() if len(each.paths) == 1):
        if (inner := get_inner_shape(tensor)) is not None:
            # Raw bytes and images are one string for each step.
            shapes.setdefault(tensor.paths[0], () if tensor.decode else inner)
    return shapes


def _find_declared_sizes(schema: schema_pb2.Schema, path: Path) -> list[int]:
    """Returns the sizes of a feature's inner lists, with 0 where one is not fixed."""
    features = schema.feature
    for name in path:
        feature = next(each for each in features if each.name == name)
        features = feature.struct_domain.feature
    if feature.HasField("shape"):
        is_of_a_step = path[0] == SEQUENCE  # any other shape is that of a whole row
        return ([dim.size for dim in feature.shape.dim] or [1]) if is_of_a_step else []
    levels = feature.value_counts.value_count[1:]
    return [level.max if level.min == level.max else 0 for level in levels]


def _find_stored_sizes(schema: pa.Schema, path: Path) -> list[int]:
    """Like `_find_declared_sizes`, by a table's own types."""
    type_ = pa.struct(schema)
    for name in path:
        if not pa.types.is_struct(type_) or type_.get_field_index(name) < 0:
            return []
        type_ = plain(type_.field(name).type)
    sizes = []
    while is_list(type_) and is_list(type_ := plain(type_.field(0).type)):
        sizes.append(getattr(type_, "list_size", 0))
    return sizes
