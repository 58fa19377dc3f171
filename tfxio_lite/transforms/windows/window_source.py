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
from tfxio_lite.tensors.proto_form import describe, to_representation
from tfxio_lite.tensors.representations import from_arrow
from tfxio_lite.transforms.damage import get_skips
from tfxio_lite.transforms.tfds.feature_layout import FeatureLayout
from tfxio_lite.transforms.windows.episodes import Episodes, list_leaves
from tfxio_lite.transforms.windows.step_columns import MASK, Shape, WindowColumns
from tfxio_lite.transforms.windows.window_reader import Slide, WindowReader
from tfxio_lite.transforms.windows.window_tensors import find_flat_shapes, fit_to_windows

StepNames: TypeAlias = str | Sequence[str | Sequence[str]]

_MOST_STEPS = 2**31 - 1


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
            self.reader.episodes.tracks,
            self.reader.slide,
        )

    @property
    def has_users_code(self) -> bool:
        return self.reader.episodes.key is None


def get_episodes(source: Source) -> Source | None:
    """Returns the source that `Windows` was called on, if this one is of windows."""
    return source.config.episodes if isinstance(source.config, WindowsConfig) else None


def make_windows(
    source: Source, name: StepNames, size: int | Mapping[str, int], *, stride: int, pad: bool
) -> Source:
    """Returns the source whose rows are the windows of this one's."""
    if get_episodes(source):
        raise SchemaError("these rows are windows already; call Windows once, on the episodes")
    names, sizes = _check_names(name), _check_sizes(size)
    if pad not in (False, True):
        raise TypeError(f"pad must be True or False, not {pad!r}")
    slide = Slide(max(sizes.values()), _check_length("stride", stride), bool(pad))
    known = _EpisodeColumns(source)
    columns = WindowColumns(names, sizes, known.is_single, known.find_step_shape)
    layout = columns.plan(known.schema, has_mask=slide.pad)
    reader = WindowReader(_plan_episodes(known, columns), slide, layout, sorted(names))

    tensors = {
        name: to_representation(fit_to_windows(tensor, columns.leaves))
        for name, tensor in known.tensors.items()
    }
    if slide.pad:
        tensors[MASK] = dense(MASK, [slide.size], dtype="bool")
    # A later WithTensors replaces the stated tensors of its columns, but not the chosen ones.
    return Source(
        source.files,
        WindowsConfig(source, reader),
        limits=source.limits,
        stated_tensors={n: t for n, t in tensors.items() if n not in source.chosen_tensors},
        chosen_tensors={n: t for n, t in tensors.items() if n in source.chosen_tensors},
        features=source.features,
        image_skips=get_skips(source),
        vocabularies=source.vocabularies,
    )


def _check_names(name: StepNames) -> list[str]:
    names = [name] if isinstance(name, str) else name
    if not isinstance(names, Sequence) or not names:
        raise TypeError(f"Windows takes a name, or a list of one or more columns, not {name!r}")
    return [".".join(to_path(each)) for each in names]


def _check_sizes(size: int | Mapping[str, int]) -> dict[str, int]:
    """One size for all columns gets an empty name."""
    sizes = size if isinstance(size, Mapping) else {"": size}
    if not sizes or not all(isinstance(key, str) for key in sizes):
        raise TypeError(f"size is a number, or a dict of one or more by column, not {size!r}")
    return {key: _check_length("size", each) for key, each in sizes.items()}


def _check_length(argument: str, steps: int) -> int:
    if (checked := check_integer(argument, steps, 1)) > _MOST_STEPS:
        raise ValueError(f"{argument} must be at most {_MOST_STEPS}, not {checked}")
    return checked


def _plan_episodes(known: "_EpisodeColumns", columns: WindowColumns) -> Episodes:
    """The first track's steps count the others', so it is one that is quick to read."""
    tracks = sorted(columns.tracks, key=lambda track: (not track.size, known.is_heavy(track.path)))
    key = None
    if options := known.source.describe_options():
        widths = [(track.path, track.width) for track in tracks if track.size]
        key = options, list_leaves(known.schema), widths
    reader, clauses = known.source.open_reader()
    return Episodes(reader, clauses, known.schema, tracks, frozenset(columns.turned), key)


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

    def is_heavy(self, path: Path) -> bool:
        item = strip_list_types(self._list_fields(path)[-1].type)[0]
        return item == pa.large_binary() or path[0] in self.source.derived_names

    def is_single(self, path: Path) -> bool:
        source = self.source
        if feature := source.features and source.features.by_name.get(path[0]):
            shape = FeatureLayout(feature).shape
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
