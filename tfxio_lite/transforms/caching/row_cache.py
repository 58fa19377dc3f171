"""`Cache`: which file holds a source's rows, how it is filled, and how later clauses read it."""

from __future__ import annotations

import itertools
import os
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import metadata

import numpy as np
import pyarrow as pa

from tfxio_lite.clauses.clause import Clause, Derive, Keep, find_needs
from tfxio_lite.clauses.masks import Masks
from tfxio_lite.clauses.shaping import plan_shaping
from tfxio_lite.encoding.columns import Path, find_leaves
from tfxio_lite.encoding.joining import cast_to_schema
from tfxio_lite.formats.tables.image_folders import ImageConfig
from tfxio_lite.formats.tables.table_reader import TableReader
from tfxio_lite.hashing import digest_fully
from tfxio_lite.index.index import Index
from tfxio_lite.options import ONE_PASS
from tfxio_lite.scan.catalog import Catalog
from tfxio_lite.scan.read import choose_batch_size, scan
from tfxio_lite.scan.traced_chunks import TracedChunk
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.cache import LargeEntry, find_version
from tfxio_lite.storage.files import get_folders
from tfxio_lite.storage.listing import PathLike
from tfxio_lite.storage.overlap import map_files
from tfxio_lite.transforms.caching.cache_file import CachedFormat, NewBlock, identify_file
from tfxio_lite.transforms.caching.packing import check_packable, pack

_VERSION = 1  # of the file's layout


@dataclass(frozen=True, eq=False)
class RowCache:
    """The cache of a source. All sources that are made from that one share it.

    Attributes:
        source: What `Cache` was called on.
        folder: Where the file is. None is the user's cache folder.
        token: Names the file if the rows cannot be recognised in another run.
        formats: The files in use, by whether they have all columns or only the projected ones.
    """

    source: Source
    folder: str | None
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    formats: dict[bool, CachedFormat] = field(default_factory=dict)

    @property
    def is_open(self) -> bool:
        """Whether the file has been looked for."""
        return bool(self.formats)

    def with_first_filter(self, clause: Keep) -> RowCache:
        """Returns the cache of the rows that a filter leaves, before any other clause."""
        return RowCache(self.source.with_first_filter(clause), self.folder)

    def open(self, later: Source) -> tuple[TableReader, Sequence[Clause]]:
        """Returns the reader of the file, which this builds, and the clauses after `Cache`."""
        clauses = later.clauses[len(self.source.clauses) :]
        is_whole = not self._is_projection_enough(clauses, _list_paths(later))
        if is_whole not in self.formats:
            source = self.source.project(None) if is_whole else self.source
            self.formats.setdefault(is_whole, self._make_format(source))
        return self.formats[is_whole].make_reader(), clauses

    def make_catalog(self, later: Source) -> Catalog:
        """Returns the catalog of the cached source after further changes."""
        assert later.files is not None
        (reader, clauses), schema = self.open(later), later.batch_schema
        shaping = plan_shaping(reader, clauses, _list_paths(later))
        if schema is not None:  # a tensor plan needs the columns in just this order
            decoded = shaping.reader if shaping.derived else replace(reader, layout=schema)
            shaping = replace(shaping, reader=decoded, schema=schema)
        index = Index(later.config.list_files(later.files), reader, {})
        return Catalog(index, shaping, later.masks.of_cache)

    def _is_projection_enough(
        self, clauses: Sequence[Clause], paths: Sequence[Path] | None
    ) -> bool:
        whole, stored = self.source.whole_schema, self.source.batch_schema
        if self.source.projection is None or whole is None or stored is None or paths is None:
            return False
        derived = {clause.field.name for clause in clauses if isinstance(clause, Derive)}
        _, inputs = find_needs(clauses, derived.intersection(path[0] for path in paths))
        if inputs is None:
            return False
        needed = {path for path in paths if path[0] not in derived}
        needed.update(path for path, _ in find_leaves(whole) if path[0] in inputs)
        return needed <= {path for path, _ in find_leaves(stored)}

    def _make_format(self, source: Source) -> CachedFormat:
        """The name has only the first file, so the cache of new data replaces the old."""
        assert source.files is not None
        files, schema = source.files.files, source.batch_schema
        versions = list(map_files(find_version, files))
        options = source.describe_options() if all(versions) else None
        places = [(file.path, os.path.abspath(file.path), get_folders(file)) for file in files]
        # An image folder's classes come from its listing, so they change as its files do.
        kind = options[1:] if options and isinstance(source.config, ImageConfig) else options
        name = digest_fully(
            (kind or self.token, source.files.patterns, places[:1], source.shaping.paths)
        )
        releases = _VERSION, metadata.version("tfxio-lite"), pa.__version__
        columns = schema and schema.serialize().to_pybytes()
        stamp = digest_fully((name, options, places, versions, releases, columns))
        return CachedFormat(
            LargeEntry.of(self.folder, name, is_lasting=options is not None),
            stamp,
            {identify_file(file): number for number, file in enumerate(files)},
            source.whole_reader.describe_rows(),
            partial(_read_blocks, source),
        )


def add_cache(source: Source, folder: PathLike | None, tensors: Sequence[str] | None) -> Source:
    """Returns the source with its rows coming from a local file, of these tensors' columns."""
    if folder is not None:
        if "://" in os.fspath(folder):
            raise ValueError("a cache is mapped into memory, so its folder must be a local one")
        folder = os.path.abspath(os.path.expanduser(folder))
        if os.path.isfile(folder):
            raise ValueError(f"Cache takes a folder, and {folder} is a file")
    return replace(source, cache=RowCache(source.project(tensors), folder), masks=Masks())


def _list_paths(source: Source) -> Sequence[Path] | None:
    schema, paths = source.batch_schema, source.shaping.paths
    return paths if schema is None or paths is None else [path for path, _ in find_leaves(schema)]


def _read_blocks(source: Source, is_packed: bool) -> tuple[pa.Schema, Iterator[NewBlock]]:
    """Blocks end with each batch and each file, so they are the same on any number of threads."""
    schema, catalog = source.unified_schema, source.catalog
    if is_packed:
        check_packable(schema)

    def make_blocks(job: TracedChunk, batch_size: int) -> list[NewBlock]:
        _, files, records = job.find_origins(catalog.files)
        edges = {*range(0, len(job), batch_size), *(np.flatnonzero(np.diff(files)) + 1).tolist()}
        rows = cast_to_schema(catalog.decoder.decode_whole(job), schema)
        rows = pack(rows) if is_packed else rows
        return [
            NewBlock.of(int(files[start]), records[start:stop], rows[start:stop])
            for start, stop in itertools.pairwise([*sorted(edges), len(job)])
        ]

    options = ONE_PASS._replace(batch_size=choose_batch_size(catalog))
    return schema, scan(catalog, options, make_blocks)
