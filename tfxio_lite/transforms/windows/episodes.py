"""Reads a file's episodes as steps, and keeps the number of steps of each in the index."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfxio_lite.clauses.clause import Clause
from tfxio_lite.clauses.masks import Masks
from tfxio_lite.clauses.shaping import Shaping, plan_shaping
from tfxio_lite.encoding.columns import (
    Int64s,
    Path,
    find_leaves,
    get_children,
    make_batch,
    make_lists,
    make_splits,
    prune_fields,
    split_lists,
)
from tfxio_lite.encoding.joining import cast_to_schema
from tfxio_lite.encoding.native import export_batch
from tfxio_lite.encoding.unwrapping import take_single_values
from tfxio_lite.errors import DataError, quote
from tfxio_lite.formats.interface import Reader
from tfxio_lite.formats.threads import NO_SPARE_THREADS, SpareThreads
from tfxio_lite.index.index import Index
from tfxio_lite.scan.arithmetic import RowRange
from tfxio_lite.scan.catalog import Catalog
from tfxio_lite.scan.traced_chunks import TracedChunk, errors_name_origin
from tfxio_lite.storage.files import File, with_record_finder
from tfxio_lite.transforms.windows.step_columns import Track


class EpisodeBatch(NamedTuple):
    """Some episodes.

    Attributes:
        arrays: By a track's path, a row for each step, or for each episode if it has no steps.
        num_steps: Of each episode.
        records: Each episode's number in its file.
    """

    arrays: Mapping[Path, pa.Array]
    num_steps: Int64s
    records: Int64s


class EpisodeTable(NamedTuple):
    """For each episode of a file, its steps, its memory with all columns, and its record."""

    num_steps: Int64s
    num_bytes: Int64s
    records: Int64s


class _KnownFiles(dict[File, tuple[Index, Masks]]):
    """What has been found out about each file. A copy in another process starts afresh."""

    def __reduce__(self) -> tuple[object, ...]:
        return _KnownFiles, ()


@dataclass(frozen=True)
class Episodes:
    """The rows of the source that `Windows` was called on. It reads any one file by itself.

    Attributes:
        reader: That source's, before any projection.
        clauses: Its filters and derived columns.
        schema: Its columns that are read.
        tracks: Those columns' tracks. The first one has steps.
        transposed: See `WindowColumns`.
        key: Plain data that decides all of the above, or None if a user's code does.
        whole: If this is a projection, what it is of. That counts the steps, for all projections.
    """

    reader: Reader
    clauses: Sequence[Clause]
    schema: pa.Schema
    tracks: Sequence[Track]
    transposed: frozenset[Path]
    key: object | None
    whole: "Episodes | None" = None
    _known: _KnownFiles = field(default_factory=_KnownFiles)

    def select(self, leaves: Sequence[Path]) -> "Episodes":
        """Returns episodes of these leaves, and of one more whose steps count if they have none."""
        tracks = [t for t in self.tracks if any(leaf[: len(t.path)] == t.path for leaf in leaves)]
        if not any(track.size for track in tracks):
            first = self.tracks[0].path
            counted = next(leaf for leaf in list_leaves(self.schema) if leaf[: len(first)] == first)
            return self.select([counted, *leaves])
        tracks.sort(key=lambda track: not track.size)
        schema = pa.schema(prune_fields(self.schema, leaves))
        return replace(self, schema=schema, tracks=tracks, whole=self.whole or self)

    @cached_property
    def _shaping(self) -> Shaping:
        return plan_shaping(self.reader, self.clauses, list_leaves(self.schema))

    def _open(self, file: File) -> Catalog:
        if file not in self._known:
            index = Index([with_record_finder(file, None)], self.reader, {})
            self._known.setdefault(file, (index, Masks()))
        index, masks = self._known[file]
        return Catalog(index, self._shaping, masks)

    def list_edges(self, file: File) -> Int64s:
        """Returns the episodes before each place where a read can start, and before the end."""
        catalog = self._open(file)
        starts = [fragment.first_row for fragment in catalog.index.list_fragments(0)]
        return catalog.count_kept(0, np.array([*starts, catalog.index.count(0)], np.int64))

    def read(
        self,
        file: File,
        start: int = 0,
        stop: int | None = None,
        threads: SpareThreads = NO_SPARE_THREADS,
    ) -> Generator[EpisodeBatch, None, None]:
        """Yields a file's episodes, or those between two of its edges."""
        catalog, rows = self._open(file), RowRange(0)
        if stop is not None:
            catalog.index.list_fragments(0)  # with which, and with the mask, the catalog can seek
            catalog.find_mask(0)
            rows = RowRange(0, start, stop)
        num_left = rows.stop - rows.start
        for read in catalog.plan_reads([rows]):
            with closing(read(threads)) as chunks:
                for chunk in filter(len, chunks):
                    found = self._decode(catalog, chunk)
                    num_left -= len(chunk)
                    # An episode can be large, so its record must not be held beside its steps.
                    del chunk
                    if not num_left:
                        list(chunks)  # a reader holds its last record until it has come to its end
                    yield found

    def _decode(self, catalog: Catalog, chunk: TracedChunk) -> EpisodeBatch:
        with errors_name_origin(catalog.files, chunk.origins):
            batch = cast_to_schema(catalog.decoder.decode_whole(chunk), self.schema)
            arrays, num_steps = self._cut_steps(batch)
        return EpisodeBatch(arrays, num_steps, chunk.find_origins(catalog.files).records)

    def _cut_steps(self, batch: pa.RecordBatch) -> tuple[dict[Path, pa.Array], Int64s]:
        """Returns an EpisodeBatch's arrays and steps. All tracks must have the first's steps."""
        arrays = {track.path: self._find_track(batch, track.path) for track in self.tracks}
        first, expected = self.tracks[0], None
        for track in self.tracks:
            if track.size:
                splits, items = split_lists(arrays[track.path])
                counts = np.diff(splits)
                expected = counts // track.width if expected is None else expected
                if (is_wrong := counts != expected * track.width).any():
                    row = int(is_wrong.argmax())
                    raise _refuse_steps(row, track, counts[row], first, expected[row])
                arrays[track.path] = pa.FixedSizeListArray.from_arrays(items, track.width)
        assert expected is not None
        return arrays, expected

    def _find_track(self, batch: pa.RecordBatch, path: Path) -> pa.Array:
        array = batch[path[0]]
        for depth, name in enumerate(path[1:], 1):
            if path[:depth] in self.transposed:
                splits, structs = split_lists(array)
                array = make_lists(splits, get_children(structs)[name])
                continue
            if not pa.types.is_struct(array.type):
                array = take_single_values(array, path[depth - 1], "but Windows takes it for one")
            array = get_children(array)[name]
        return array

    def tabulate(self, file: File) -> EpisodeTable:
        """Reads all columns of a file, unless the user's cache has its table."""
        if self.whole is not None:
            return self.whole.tabulate(file)
        index = self._open(file).index

        def load() -> EpisodeTable:
            build = partial(self._measure, file)
            what = "episodes", self.key
            (table,) = build() if self.key is None else index.remember(0, what, build)
            return EpisodeTable(*np.frombuffer(table, np.int64).reshape(3, -1))

        return index.find_once("episodes", load)

    def _measure(self, file: File) -> list[bytes]:
        """Returns a file's EpisodeTable, as the bytes that the index keeps."""
        tables = [np.empty((3, 0), np.int64)]
        for arrays, num_steps, records in self.read(file):
            repeated = [arrays[track.path] for track in self.tracks if not track.size]
            stepped = [arrays[track.path] for track in self.tracks if track.size]
            bytes_before_step = make_splits(_measure_rows(stepped, num_steps.sum()))
            steps_bytes = np.diff(bytes_before_step[make_splits(num_steps)])
            num_bytes = _measure_rows(repeated, len(records)) + steps_bytes
            tables.append(np.stack([num_steps, num_bytes, records]))
        return [np.concatenate(tables, axis=1).tobytes()]


def make_spans(arrays: Sequence[pa.Array], num_rows: int) -> tuple[Int64s, object]:
    """Shows the core some arrays as a table. Returns its rows' spans, and what those point into."""
    schema = pa.schema((str(at), array.type) for at, array in enumerate(arrays))
    table = export_batch(make_batch(arrays, schema, num_rows))
    return table.make_spans(), table


def _measure_rows(arrays: Sequence[pa.Array], num_rows: int) -> Int64s:
    spans, _ = make_spans(arrays, num_rows)
    return spans[:, 1]


def list_leaves(schema: pa.Schema) -> list[Path]:
    return [path for path, _ in find_leaves(schema)]


def _refuse_steps(row: int, track: Track, count: int, first: Track, expected: int) -> DataError:
    name, other = ".".join(track.path), ".".join(first.path)
    reason = f"has {count // track.width} steps, but {quote(other)} has {expected}"
    if count % track.width:
        reason = f"has {count} values, which do not make steps of {track.width}"
    elif expected and count > expected and not count % expected and track.width == 1:
        reason += (
            ". If a step holds several values, first say how many, as with "
            "WithTensors({name: ragged(column, [7])})"
        )
    return DataError(f"feature {quote(name)} {reason}", row=row, feature=name)
