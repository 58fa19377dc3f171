"""The source value. Every public source class holds one, and every output is a function of it."""

import copy
from collections import ChainMap
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Protocol

import pyarrow as pa
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.clauses.clause import Clause, Derive, Keep, derive_schema
from tfxio_lite.clauses.masks import Masks, describe_clauses
from tfxio_lite.clauses.recipe import Recipe
from tfxio_lite.clauses.shaping import Shaping, plan_shaping
from tfxio_lite.encoding.columns import (
    Path,
    find_leaves,
    is_pandas_index,
    prune_fields,
)
from tfxio_lite.encoding.joining import limit_features
from tfxio_lite.encoding.plain import PlainColumns
from tfxio_lite.encoding.tfmd import to_arrow_schema
from tfxio_lite.encoding.unify import unify_schemas
from tfxio_lite.errors import SchemaError
from tfxio_lite.formats.interface import Reader, ReaderConfig
from tfxio_lite.formats.records.skipping import SkipLedger
from tfxio_lite.formats.tables.table_config import TableConfig
from tfxio_lite.formats.tables.table_reader import TableReader
from tfxio_lite.hashing import digest
from tfxio_lite.index.index import Index
from tfxio_lite.limits import Limits
from tfxio_lite.options import ONE_PASS
from tfxio_lite.scan.catalog import Catalog
from tfxio_lite.scan.mixture import Scannable
from tfxio_lite.scan.read import choose_batch_size, scan
from tfxio_lite.sources.fingerprint import Fingerprint, digest_files
from tfxio_lite.sources.indexing import choose_catalog_type, make_index
from tfxio_lite.storage.listing import FileSet
from tfxio_lite.storage.tfds_features import Features
from tfxio_lite.tensors import representations
from tfxio_lite.tensors.description import Frames
from tfxio_lite.tensors.images.image_columns import (
    find_declared_frames,
    find_table_frames,
    with_stated_pixels,
)
from tfxio_lite.tensors.mapping import RowMap
from tfxio_lite.tensors.ops.op import Op
from tfxio_lite.tensors.proto_form import (
    Representation,
    describe,
    get_column_paths,
    identify,
    is_image,
    to_representation,
)


@dataclass
class Findings:
    """A cache of what has been read from the files. A source shares it with its projections."""

    reader: Reader | None = None  # before any projection
    index: Index | None = None
    columns: pa.Schema | None = None  # the batches' unified schema, if each has its own
    seen: set[Path] = field(default_factory=set)  # the columns met so far, until `columns` is set
    fields: dict[str, pa.Field] | None = None  # those of `columns`, by name
    singles: frozenset[str] | None = None  # the features that have one value at most
    # Some chosen tensors, and the names that they and the stored columns' tensors take.
    taken_names: tuple[Mapping[str, Representation], frozenset[str]] | None = None


class Cache(Protocol):
    """What gives a source's rows after `Cache`. `RowCache` describes the methods."""

    @property
    def is_open(self) -> bool: ...

    def with_first_filter(self, clause: Keep) -> "Cache": ...

    def open(self, later: "Source") -> tuple[Reader, Sequence[Clause]]: ...

    def make_catalog(self, later: "Source") -> Catalog: ...


@dataclass(frozen=True, eq=False)
class Source:
    """Where some rows are, how they are read, and which tensors they make.

    No file is touched before something needs it. What is found out then is kept.

    Attributes:
        files: Where the rows are. None stands for records that a Beam pipeline already holds.
        config: The format and its options. It makes the reader; see `ReaderConfig`.
        schema: The TFMD schema, if there is one.
        is_inferred: Whether that was inferred from these rows.
        limits: Size limits on the input.
        columns: The only columns to read; None is all of them.
        group: The schema's group of tensors that is in use.
        stated_tensors: The tensors of a format that states its own, in place of inferred ones.
        features: The features.json of TensorFlow Datasets that states those, if one does.
        chosen_tensors: Those from `WithTensors`. They replace other tensors of their columns.
        row_map: The functions of `Map`, which the tensors go through.
        image_skips: With on_corrupt="skip" on a table, the images that have been left out.
        vocabularies: What `Fit` made of each open vocabulary, for tensors that get it later.
        projection: The names of the only tensors to make; None is all of them.
        selection: The only columns to hand out, for an output that makes no tensors.
        clauses: The filters and derived columns, in their order.
        derived_fields: By name, the field of the last of those clauses that derives each column.
        cache: After `Cache`, what gives the rows in place of the files and the first clauses.
        masks: Which rows of each counted file those filters keep.
        findings: The reader and the row counts, once they are known.
    """

    files: FileSet | None
    config: ReaderConfig
    schema: schema_pb2.Schema | None = None
    limits: Limits = field(default_factory=Limits)
    is_inferred: bool = False
    columns: tuple[str, ...] | None = None
    group: str = ""
    stated_tensors: Mapping[str, Representation] | None = None
    features: Features | None = None
    chosen_tensors: Mapping[str, Representation] = field(default_factory=dict)
    row_map: RowMap | None = None
    image_skips: SkipLedger | None = None
    vocabularies: Mapping[object, Op] = field(default_factory=dict)
    projection: tuple[str, ...] | None = None
    selection: tuple[Path, ...] | None = None
    clauses: tuple[Clause, ...] = ()
    derived_fields: dict[str, pa.Field] = field(default_factory=dict)
    cache: Cache | None = None
    masks: Masks = field(default_factory=Masks)
    findings: Findings = field(default_factory=Findings)

    # Copies with one thing changed.

    def with_schema(
        self, schema: schema_pb2.Schema | None, *, is_inferred: bool = False
    ) -> "Source":
        """Returns a copy with a TFMD schema."""
        return replace(self, schema=schema, is_inferred=is_inferred, findings=Findings())

    def with_config(self, config: ReaderConfig) -> "Source":
        """Returns a copy with another config for the same rows. The two share their row counts."""
        return replace(self, config=config, findings=Findings(index=self.findings.index))

    def with_tensors(self, tensors: Mapping[str, Representation]) -> "Source":
        """Returns a copy that also has these tensors."""
        tensors = representations.expand_masks(tensors, self.chosen_tensors)
        chosen = {**self.chosen_tensors, **copy.deepcopy(dict(tensors))}
        return self.keep_projection(replace(self, chosen_tensors=chosen, projection=None), tensors)

    def with_group(self, group: str) -> "Source":
        """Returns a copy with one of its schema's groups of tensors, in place of the one in use."""
        tensors = representations.get_group(self.schema, group)
        replaced = {*tensors, *representations.get_group(self.schema, self.group)}
        chosen = {name: each for name, each in self.chosen_tensors.items() if name not in replaced}
        changed = replace(self, group=group, chosen_tensors=chosen, projection=None)
        return self.keep_projection(changed, tensors)

    def with_clause(self, clause: Clause) -> "Source":
        """Returns a copy that also drops some rows, or has one more column."""
        changed = replace(self, clauses=(*self.clauses, clause))
        if isinstance(clause, Keep):
            return replace(changed, masks=Masks())
        derived_fields = {**self.derived_fields, clause.field.name: clause.field}
        changed = replace(changed, derived_fields=derived_fields, projection=None)
        if self.projection is None:
            return changed
        # This spares inferring all tensors again for each of many columns.
        added = representations.list_added(clause.field, self.find_fields(), self._find_taken_names)
        if added is None:
            return self.keep_projection(changed)
        return changed.project([*self.projection, *added])

    def with_first_filter(self, clause: Keep) -> "Source":
        """Returns a copy that drops some rows before any other clause, and before a cache."""
        cache = self.cache and self.cache.with_first_filter(clause)
        return replace(self, clauses=(clause, *self.clauses), masks=Masks(), cache=cache)

    def as_released(self) -> "Source":
        """Returns the same rows as earlier releases saw them, with the folders outside a filter."""
        config = self.config.as_released()
        if self.files is None or (config is self.config and not self.files.is_narrowed):
            return self
        files = self.files.whole
        return replace(self, files=files, config=config, findings=Findings(), masks=Masks())

    def keep_projection(self, changed: "Source", named: Iterable[str] = ()) -> "Source":
        """Projects a changed copy to this one's tensors, those `named`, and any new ones."""
        if self.projection is None:
            return changed
        known = self.infer_tensors()
        tensors = changed.projectable_tensors
        names = dict.fromkeys([*self.projection, *named, *(n for n in tensors if n not in known)])
        return changed.project([name for name in names if name in tensors])

    def list_parts(self) -> list["Source"]:
        """Returns the sources of files that this one reads: itself, unless it is a mix."""
        return [self]

    def map_parts(self, change: Callable[["Source"], "Source"]) -> "Source":
        """Returns a copy with `change` applied to each of its parts."""
        return change(self)

    def project(self, tensor_names: Sequence[str] | None) -> "Source":
        """Returns a copy with only these tensors, or for None with all of them."""
        return replace(self, projection=None if tensor_names is None else tuple(tensor_names))

    def select(self, paths: Sequence[Path]) -> "Source":
        """Returns a copy that decodes only these columns. They keep the source's order."""
        return replace(self, selection=tuple(paths))

    def for_first_rows(self, count: int) -> "Source":
        """Returns a source for reading the first `count` rows. It infers types from only those."""
        if self.cache and not self.cache.is_open:  # a few rows are no reason to build it
            return self.without_cache().for_first_rows(count)
        config = self.config.for_first_rows(count)
        if config is self.config or self.schema is not None or self.findings.reader is not None:
            return self
        return replace(self, config=config, findings=Findings())

    def without_cache(self) -> "Source":
        """Returns the same rows, read from the files."""
        return replace(self, cache=None) if self.cache else self

    def without_clauses(self) -> "Source":
        """Returns the source of all rows and columns, as the files have them."""
        return replace(
            self, clauses=(), derived_fields={}, projection=None, selection=None, cache=None
        )

    # From the files to batches.

    @cached_property
    def declared_schema(self) -> pa.Schema | None:
        """The Arrow form of the TFMD schema."""
        if self.schema is None:
            return None
        return to_arrow_schema(self.schema, allow_untyped=isinstance(self.config, TableConfig))

    @property
    def whole_reader(self) -> Reader:
        """The reader of the columns that there are before any projection."""
        if self.findings.reader is None:
            reader = self.config.make_reader(self.files, self.declared_schema, self.limits)
            if self.columns is not None:
                reader = reader.select([(name,) for name in self.columns])
            self.findings.reader = reader
        return self.findings.reader

    @property
    def whole_schema(self) -> pa.Schema | None:
        """The schema before any projection, with the derived columns, if it is known."""
        schema = self.whole_reader.schema
        return None if schema is None else derive_schema(schema, self.clauses)

    @cached_property
    def derived_names(self) -> frozenset[str]:
        """The columns that clauses add or replace."""
        return frozenset(self.derived_fields)

    @cached_property
    def shaping(self) -> Shaping:
        """How the columns that are selected, or that the projected tensors need, are read."""
        if self.selection is not None:
            return replace(self, selection=None).plan_columns(self.selection)
        return plan_shaping(self.whole_reader, self.clauses, self._list_projected_paths())

    def plan_columns(self, paths: Sequence[Path] | None) -> Shaping:
        """Returns how the columns at `paths` are read. None is all of this source's."""
        if paths is None:
            return self.shaping
        if self.batch_schema is not None:
            paths = [path for path, _ in find_leaves(prune_fields(self.batch_schema, paths))]
        return plan_shaping(self.whole_reader, self.clauses, paths)

    def _list_projected_paths(self) -> list[Path] | None:
        if self.projection is None:
            return None
        return [path for tensor in self.tensors.values() for path in get_column_paths(tensor)]

    @property
    def batch_schema(self) -> pa.Schema | None:
        """The schema of every batch, or None if each has its own."""
        return self.shaping.schema

    @property
    def raw_reader(self) -> Reader:
        """A reader whose only column holds each row undecoded."""
        return self.config.make_raw_reader(self.files, self.declared_schema, self.limits)

    @property
    def catalog(self) -> Catalog:
        """The listed files, their row counts and the reader: all that a scan needs."""
        assert self.files is not None
        if self.cache:
            return self.cache.make_catalog(self)
        if self.findings.index is None:
            self.findings.index = make_index(self.files, self.config, lambda: self.whole_reader)
        released = self.as_released()
        find_released = None if released is self else partial(getattr, released, "catalog")
        catalog_type = choose_catalog_type(self.config)
        return catalog_type(self.findings.index, self.shaping, self.masks, find_released)

    def open_reader(self) -> tuple[Reader, Sequence[Clause]]:
        """Returns what reads the files or their cache, and the clauses that its rows go through."""
        return self.cache.open(self) if self.cache else (self.whole_reader, self.clauses)

    @property
    def scannable(self) -> Scannable:
        """What the outputs read: the catalog, unless this is a mix."""
        return self.catalog

    def read_once(self, max_rows: int | None = None) -> Generator[pa.RecordBatch, None, None]:
        """Returns all rows in order, or the first `max_rows`, in batches of a handy size."""
        catalog = (self if max_rows is None else self.for_first_rows(max_rows)).catalog
        threads = None if max_rows is None else 1  # one thread reads nothing ahead
        options = ONE_PASS._replace(batch_size=choose_batch_size(catalog), num_threads=threads)
        return scan(catalog, options, max_rows=max_rows)

    @cached_property
    def unified_schema(self) -> pa.Schema:
        """A schema that every batch can be cast to. Without a known one, this reads all rows."""
        if self.batch_schema is not None:
            return self.batch_schema
        batches = limit_features(self.read_once(), self.limits, joining=False)
        return unify_schemas(batch.schema for batch in batches)

    @cached_property
    def plain_columns(self) -> dict[tuple[Path, ...] | None, PlainColumns]:
        """The cache of `find_plain_columns`, by the columns that were selected."""
        return {}

    # What a next clause can use.

    def find_columns(self) -> pa.Schema:
        """Returns the columns that a next clause can use. Without a schema, this reads all rows."""
        return derive_schema(self._find_stored_columns(), self.clauses)

    def find_fields(self) -> Mapping[str, pa.Field]:
        """Like `find_columns`, by name. Its cost does not grow with the number of columns."""
        if self.findings.fields is None:
            self.findings.fields = {column.name: column for column in self._find_stored_columns()}
        return ChainMap(self.derived_fields, self.findings.fields)

    def _find_stored_columns(self) -> pa.Schema:
        if self.findings.columns is None:
            self.findings.columns = self.without_clauses().unified_schema
        return self.findings.columns

    @property
    def singles(self) -> frozenset[str]:
        """The stored features that the TFMD schema gives one value at most."""
        if self.findings.singles is None:
            features = () if self.schema is None else self.schema.feature
            self.findings.singles = frozenset(each.name for each in features if _is_single(each))
        return self.findings.singles

    # From batches to tensors.

    @cached_property
    def recipe(self) -> Recipe:
        """What an adapter needs in order to take rows that did not come from this source."""
        reader = self.whole_reader
        stored = self._find_stored_columns() if reader.schema is None else reader.schema
        return Recipe(
            stored,
            reader.layout if isinstance(reader, TableReader) else stored,
            self.singles,
            tuple(clause for clause in self.clauses if isinstance(clause, Derive)),
            self.derived_names.intersection(stored.names),
        )

    @cached_property
    def tensors(self) -> dict[str, Representation]:
        """How each tensor is made from columns, by the tensor's name."""
        tensors = self.projectable_tensors
        return {name: tensor for name, tensor in tensors.items() if not self._is_hidden(name)}

    @cached_property
    def projectable_tensors(self) -> dict[str, Representation]:
        """The tensors that `Project` accepts: those of `tensors`, and pandas' index."""
        tensors = self.infer_tensors()
        names = tensors if self.projection is None else self.projection
        return {name: self._complete_image(tensors[name]) for name in names}

    def _complete_image(self, representation: Representation) -> Representation:
        """Returns an image tensor with the frames and pixels that its column is known to have."""
        if not is_image(representation):
            return representation
        tensor = describe(representation)
        if tensor.frames is None:
            tensor = tensor._replace(frames=self._find_frames(tensor.paths[0]))
        if self.features is not None:
            tensor = with_stated_pixels(tensor, self.features)
        return to_representation(tensor)

    def _find_frames(self, path: Path) -> Frames | None:
        if path[0] in self.derived_fields:
            return find_table_frames(self.derived_fields.values(), path)
        frames = None if self.schema is None else find_declared_frames(self.schema, path)
        layout = getattr(self.whole_reader, "layout", None)  # which tables and windows have
        return find_table_frames(layout, path) if frames is None and layout else frames

    def _is_hidden(self, name: str) -> bool:
        """Tells whether a tensor is pandas' index, which is left out unless the user names it."""
        choices = (self.schema, self.columns, self.stated_tensors, self.projection)
        is_inferred = all(each is None for each in choices) and name not in self.chosen_tensors
        return is_inferred and is_pandas_index(name)

    def infer_tensors(self) -> dict[str, Representation]:
        """Returns every tensor that there is before any projection."""
        tensors = self._infer_stored_tensors()
        if not self.derived_names:
            return tensors
        stored = set(require_schema(self.whole_reader.schema).names)
        added = [each for each in require_schema(self.whole_schema) if each.name not in stored]
        derived = representations.from_arrow(added, self.chosen_tensors)
        return tensors | {name: each for name, each in derived.items() if name not in tensors}

    def _infer_stored_tensors(self) -> dict[str, Representation]:
        chosen = self.chosen_tensors
        if self.stated_tensors is not None:
            columns = require_schema(self.whole_schema)
            return representations.from_stated(self.stated_tensors, chosen, columns)
        if self.schema is not None:
            return representations.from_tfmd(self.schema, chosen, self.group, columns=self.columns)
        columns = require_schema(self.whole_schema)
        decoded = [column for column in columns if column.name != self.config.raw_column]
        return representations.from_arrow(decoded, chosen)

    def _find_taken_names(self) -> frozenset[str]:
        """Returns the names of the stored columns' and the chosen tensors, and of their columns."""
        known = self.findings.taken_names
        if known is None or known[0] is not self.chosen_tensors:
            tensors = self.without_clauses().infer_tensors()
            used = [path[0] for tensor in tensors.values() for path in get_column_paths(tensor)]
            known = self.findings.taken_names = self.chosen_tensors, frozenset([*tensors, *used])
        return known[1]

    # What tells these rows from others.

    def describe_options(self) -> tuple[object, ...] | None:
        """Returns all that decides the rows but the files, or None if unknown code does."""
        if self.config.has_users_code or (clauses := describe_clauses(self.clauses)) is None:
            return None
        return self.config.describe(), self.columns, self._serialize_schema(), self.limits, clauses

    @cached_property
    def fingerprint(self) -> Fingerprint:
        """The digests of all that decides which rows come out, and what they hold."""
        assert self.files is not None
        chosen = {name: identify(tensor) for name, tensor in self.chosen_tensors.items()}
        declared = None if self.schema is None else self.shaping.scanner.schema
        # Stored positions hold these digests; see tests/stored. So the selection and the group
        # add nothing where they are not set.
        selection = self.selection or ()
        group = [self.group] if self.group else []
        return Fingerprint(
            files=digest_files(self.files.files, () if declared is None else declared.names),
            format=digest((self.config.describe(), self.columns, *selection)),
            schema=digest(self._serialize_schema()),
            tensors=digest((sorted(chosen.items()), self.projection, *group)),
            clauses=digest([clause.describe() for clause in self.clauses]),
        )

    def _serialize_schema(self) -> bytes | None:
        return None if self.schema is None else self.schema.SerializeToString(deterministic=True)


def _is_single(feature: schema_pb2.Feature) -> bool:
    has_one = feature.HasField("shape") and all(dim.size == 1 for dim in feature.shape.dim)
    return bool(has_one or feature.value_count.max == 1)


def require_schema(schema: pa.Schema | None) -> pa.Schema:
    """Returns a reader's schema, or raises an error that says how to give it one."""
    if schema is None:
        raise SchemaError(
            "these records do not describe their own columns, so this needs a schema: "
            'pass a TFMD schema, the path of one, or schema="infer"'
        )
    return schema
