"""`Windows`: checks its arguments against a source, and makes the source of the windows."""

from collections.abc import Mapping, Sequence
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
from tfxio_lite.errors import SchemaError
from tfxio_lite.formats.interface import ReaderConfig
from tfxio_lite.formats.tables.table_reader import TableReader
from tfxio_lite.limits import Limits
from tfxio_lite.options import check_integer
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.files import File, with_record_finder
from tfxio_lite.storage.listing import FileSet
from tfxio_lite.tensors.builders import dense, to_path
from tfxio_lite.tensors.description import Description
from tfxio_lite.tensors.proto_form import Representation, describe, to_representation
from tfxio_lite.tensors.representations import from_arrow
from tfxio_lite.transforms.caching.row_cache import describe_options
from tfxio_lite.transforms.damage import get_skips
from tfxio_lite.transforms.tfds.stored_features import StoredFeature
from tfxio_lite.transforms.windows.episodes import Episodes, list_leaves
from tfxio_lite.transforms.windows.step_columns import MASK, Shape, WindowColumns
from tfxio_lite.transforms.windows.window_reader import Slide, WindowReader
from tfxio_lite.transforms.windows.window_tensors import find_flat_shapes, fit_to_windows

StepNames: TypeAlias = str | Sequence[str | Sequence[str]]

_MOST_SIZE = 2**31 - 1


@dataclass(frozen=True)
class WindowsConfig(ReaderConfig):
    """The windows of another source's rows."""

    episodes: Source
    reader: WindowReader

    def make_reader(
        self, files: FileSet | None, declared: pa.Schema | None, limits: Limits
    ) -> WindowReader:
        return self.reader

    def list_files(self, files: FileSet) -> Sequence[File]:
        return [with_record_finder(file, self.reader.find_records) for file in files.files]

    def describe(self) -> object:
        rows = self.episodes.fingerprint._replace(files="", tensors="")
        return (
            "windows",
            tuple(rows),
            self.reader.episodes.key,
            self.reader.episodes.pieces,
            self.reader.slide,
        )

    @property
    def has_users_code(self) -> bool:
        return self.reader.episodes.key is None


def get_episodes(source: Source) -> Source | None:
    """Returns the source that `Windows` was called on, if this one is of windows."""
    return source.config.episodes if isinstance(source.config, WindowsConfig) else None


def make_windows(
    source: Source, name: StepNames, size: int | Mapping[str, int], stride: int, pad: bool
) -> Source:
    """Returns the source whose rows are the windows of this one's."""
    if get_episodes(source):
        raise SchemaError("these rows are windows already; call Windows once, on the episodes")
    names = [name] if isinstance(name, str) else [".".join(to_path(each)) for each in name]
    sizes = {key: check_integer("size", each, 1) for key, each in _to_sizes(size).items()}
    if not (names and sizes) or max(sizes.values()) > _MOST_SIZE:
        raise ValueError(f"Windows needs a name, and a size of at most {_MOST_SIZE}")
    if pad not in (False, True):
        raise TypeError(f"pad must be True or False, not {pad!r}")
    slide = Slide(max(sizes.values()), check_integer("stride", stride, 1), bool(pad))

    known = _EpisodeColumns(source)
    columns = WindowColumns(names, sizes, known.is_single, known.find_step_shape)
    layout = columns.plan(known.schema, has_mask=slide.pad)
    # The steps of the first piece count the others, and those of numbers are the quickest to read.
    pieces = sorted(columns.pieces, key=lambda piece: (not piece.size, known.is_heavy(piece.path)))
    counted_by = next(
        leaf for leaf in columns.leaves if leaf[: len(pieces[0].path)] == pieces[0].path
    )
    options = describe_options(source)
    key = options and (
        options,
        list_leaves(known.schema),
        [(p.path, p.width, p.size > 0) for p in pieces],
    )
    episodes = Episodes(*source.open_reader(), known.schema, pieces, frozenset(columns.turned), key)
    reader = WindowReader(episodes, slide, layout, counted_by, sorted(names))

    is_flat = {leaf: known.count_levels(leaf) == 1 for leaf in columns.leaves}
    stated: dict[str, Representation] = {}
    chosen: dict[str, Representation] = {}
    for tensor_name, tensor in known.tensors.items():
        fitted = to_representation(fit_to_windows(tensor, columns.leaves, is_flat))
        (chosen if tensor_name in source.chosen_tensors else stated)[tensor_name] = fitted
    if slide.pad:
        stated[MASK] = dense(MASK, [slide.size], dtype="bool")
    return Source(
        source.files,
        WindowsConfig(source, reader),
        limits=source.limits,
        stated_tensors=stated,
        features=source.features,
        chosen_tensors=chosen,
        image_skips=get_skips(source),
        vocabularies=source.vocabularies,
    )


def _to_sizes(size: int | Mapping[str, int]) -> Mapping[str, int]:
    return size if isinstance(size, Mapping) else {"": size}


@dataclass(frozen=True)
class _EpisodeColumns:
    """What a source's schema, tensors and files say of the shapes of its columns."""

    source: Source

    @cached_property
    def tensors(self) -> dict[str, Description]:
        source = self.source
        if source.batch_schema is None:
            tensors = from_arrow(source.unified_schema, source.chosen_tensors)
        else:
            tensors = source.tensors
        described = {name: describe(tensor) for name, tensor in tensors.items()}
        return {n: t._replace(paths=()) if t.kind == "refused" else t for n, t in described.items()}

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
        return find_flat_shapes([*stated, *self.tensors.values()])

    def _list_fields(self, path: Path) -> list[pa.Field]:
        """Returns the field of each name on a path."""
        fields, parent = [], self._layout
        for name in path:
            fields.append(parent.field(name))
            parent = strip_list_types(fields[-1].type)[0]
        return fields

    def count_levels(self, leaf: Path) -> int:
        """Returns the levels of lists above some values, but for those of single structs."""
        paths = (leaf[: at + 1] for at in range(len(leaf)))
        fields = zip(paths, self._list_fields(leaf), strict=True)
        return sum(strip_list_types(f.type)[1] for path, f in fields if not self.is_single(path))

    def is_heavy(self, path: Path) -> bool:
        item = strip_list_types(self._list_fields(path)[-1].type)[0]
        return item == pa.large_binary() or path[0] in self.source.derived_names

    def is_single(self, path: Path) -> bool:
        source = self.source
        if feature := source.features and source.features.by_name.get(path[0]):
            shape = StoredFeature(feature, source.limits).shape
            return not (feature.lengths or feature.refusal or shape[:1] == (None,))
        is_declared = len(path) == 1 and path[0] in source.singles - source.derived_names
        return is_declared or get_source_shape(self._list_fields(path)[-1]) == []

    def find_step_shape(self, leaf: Path, steps: Path) -> Shape | None:
        """Returns the shape of a leaf's values in each item of the outermost lists at `steps`."""
        own, *below = self._list_fields(leaf)[len(steps) - 1 :]
        shape = get_full_shape(own)
        if strip_list_types(own.type)[1] > 1:
            inner = tuple(shape[1:]) if shape else self._find_inner_sizes(steps)
        else:
            inner = tuple(shape[1:]) if shape and shape[1:] else ()
            inner = inner if inner or below else self._flat_shapes.get(leaf, ())
        shapes = [inner, *map(get_full_shape, below)]
        return None if None in shapes else tuple(size for each in shapes for size in each or ())

    def _find_inner_sizes(self, path: Path) -> Shape | None:
        """Returns the fixed sizes of a column's inner lists, from its schema or first file."""
        source, depth = self.source, strip_list_types(self._list_fields(path)[-1].type)[1]
        if path[0] in source.derived_names:
            return None
        sizes = _find_declared_sizes(source.schema, path) if source.schema else []
        reader, files = source.whole_reader, source.catalog.files
        if not sizes and isinstance(reader, TableReader) and files[0].size:
            sizes = _find_stored_sizes(with_stated_shapes(reader.format.schema(files[0])), path)
        return tuple(sizes) if len(sizes) >= depth - 1 and all(sizes) else None


def _find_declared_sizes(schema: schema_pb2.Schema, path: Path) -> list[int]:
    """Returns the sizes of a feature's inner lists, with 0 where one is not fixed."""
    features = schema.feature
    for name in path:
        feature = next(each for each in features if each.name == name)
        features = feature.struct_domain.feature
    if feature.HasField("shape"):
        return [dim.size for dim in feature.shape.dim] or [1] if path[0] == SEQUENCE else []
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
