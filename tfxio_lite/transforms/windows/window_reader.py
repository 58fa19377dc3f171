"""The Reader of windows. Until it is decoded, a window only points at the steps of its episode."""

import itertools
from collections.abc import Collection, Generator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from tfxio_lite._native import _core
from tfxio_lite.encoding.casts import cast_column
from tfxio_lite.encoding.columns import (
    Int64s,
    Path,
    get_offsets,
    make_batch,
    make_lists,
    make_splits,
    make_structs,
    prune_fields,
    strip_list_types,
)
from tfxio_lite.encoding.native import export_batch, import_batch
from tfxio_lite.formats.bounds import Bounds
from tfxio_lite.formats.chunk import Chunk
from tfxio_lite.formats.interface import Fragment, Size
from tfxio_lite.formats.threads import SpareThreads
from tfxio_lite.scan.arithmetic import expand_ranges
from tfxio_lite.storage.files import File
from tfxio_lite.transforms.windows.episodes import Episodes, list_leaves, make_spans
from tfxio_lite.transforms.windows.step_columns import MASK, Track

_INT64_BYTES = 8
_SPAN_BYTES = 2 * _INT64_BYTES  # an address and a size
_WINDOW_BYTES = 96  # that a window and its step take, besides their values
_FRAGMENTS_PER_AIM = 16  # as the fragments are also the blocks of a shuffle


class Slide(NamedTuple):
    """Where the windows of an episode start. `size` is that of the longest columns."""

    size: int
    stride: int
    pad: bool

    def count_windows(self, num_steps: Int64s) -> Int64s:
        last_start = num_steps - (1 if self.pad else self.size)
        return np.where(last_start < 0, 0, last_start // self.stride + 1)


@dataclass(frozen=True)
class WindowRows:
    """The windows of some episodes, as `read` gives them.

    Attributes:
        arrays: Those of an EpisodeBatch.
        episodes: Each window's row in the arrays without steps.
        starts: Its first row in the others.
        lengths: How many of its steps are no padding.
    """

    arrays: Mapping[Path, pa.Array]
    episodes: Int64s
    starts: Int64s
    lengths: Int64s

    def __len__(self) -> int:
        return len(self.starts)


@dataclass(frozen=True)
class WindowReader:
    """Reads the windows of episodes. `Reader` describes its methods.

    The tracks of one size are a table of the core, with a row for each step. A chunk's span points
    at a row of integers: for each such table the address of the span of the window's first step,
    and then the window's length. So a shuffle moves 16 bytes for a window, whatever it holds.

    Attributes:
        layout: The columns of the windows.
        description: Plain data that decides which windows the episodes have.
    """

    episodes: Episodes
    slide: Slide
    layout: pa.Schema
    description: object
    indexed = False

    @property
    def schema(self) -> pa.Schema:
        return self.layout

    @property
    def index_key(self) -> object | None:
        is_known = self.episodes.key is not None and self.episodes.reader.index_key is not None
        return ("windows", self.episodes.key, self.slide) if is_known else None

    def describe_rows(self) -> object:
        return self.description, self.slide, self.episodes.reader.describe_rows()

    def select(self, paths: Sequence[Path]) -> "WindowReader":
        layout = pa.schema(prune_fields(self.layout, paths))
        leaves = [leaf for leaf in list_leaves(layout) if leaf != (MASK,) or not self.slide.pad]
        whole = self.episodes.whole or self.episodes
        return replace(self, layout=layout, episodes=whole.select(leaves))

    def find_records(self, file: File, windows: Int64s) -> Int64s:
        """Returns the record of the episode that each of some windows of a file is from."""
        num_steps, _, records = self.episodes.tabulate(file)
        before = make_splits(self.slide.count_windows(num_steps))
        return records[before.searchsorted(windows, side="right") - 1]

    def split(self, file: File, fragment_bytes: int, num_rows: int | None) -> list[Fragment]:
        """A fragment's `start` and `stop` count episodes."""
        num_steps, num_bytes, _ = self.episodes.tabulate(file)
        edges = np.unique(self.episodes.list_edges(file))
        # A fragment starts at each edge where the bytes so far pass another multiple of the aim.
        aim = max(fragment_bytes // _FRAGMENTS_PER_AIM, 1)
        multiples = make_splits(num_bytes)[edges] // aim
        starts = edges[:-1][np.diff(multiples[:-1], prepend=-1) > 0].tolist()
        before = make_splits(self.slide.count_windows(num_steps)).tolist()
        return [
            Fragment(file, before[start], before[stop] - before[start], start, stop)
            for start, stop in itertools.pairwise([*starts, len(num_steps)])
        ]

    def measure(self, fragments: Sequence[Fragment]) -> list[Size]:
        num_steps, num_bytes, _ = self.episodes.tabulate(fragments[0].file)
        held = num_bytes + _WINDOW_BYTES * num_steps
        runs = (held[fragment.start : fragment.stop] for fragment in fragments)
        return [Size(int(run.sum()), int(run.max(initial=0))) for run in runs]

    def open(self, file: File) -> BinaryIO:
        return file.open() if self.episodes.reader.indexed else self.episodes.reader.open(file)

    def cut_blocks(self, file: File, block_bytes: int) -> None:
        return None

    def sample(self, fragment: Fragment) -> Size:
        return self.measure([fragment])[0]

    def divide(self, file: File) -> list[Fragment]:
        return [Fragment(file)]

    def find_bounds(self, fragment: Fragment, names: Collection[str]) -> dict[str, Bounds]:
        return {}

    def read(self, fragment: Fragment, threads: SpareThreads) -> Generator[WindowRows, None, None]:
        size, stride, _ = self.slide
        batches = self.episodes.read(fragment.file, fragment.start, fragment.stop, threads)
        for arrays, num_steps, _ in batches:
            counts = self.slide.count_windows(num_steps)
            episodes = np.repeat(np.arange(len(counts)), counts)
            skipped = expand_ranges(np.zeros_like(counts), counts) * stride
            lengths = np.minimum(num_steps[episodes] - skipped, size)
            yield WindowRows(arrays, episodes, make_splits(num_steps)[episodes] + skipped, lengths)

    def copy_rows(self, rows: WindowRows, indices: Int64s) -> WindowRows:
        """Copies each step that one of the windows has, once."""
        starts, lengths = rows.starts[indices], rows.lengths[indices]
        steps = np.unique(expand_ranges(starts, lengths))
        episodes, places = np.unique(rows.episodes[indices], return_inverse=True)
        arrays = {
            track.path: rows.arrays[track.path].take(steps if track.size else episodes)
            for tracks in self._tables.values()
            for track in tracks
        }
        return WindowRows(arrays, places, steps.searchsorted(starts), lengths)

    @cached_property
    def _tables(self) -> dict[int, list[Track]]:
        """The tracks of `layout`, by their size."""
        leaves = list_leaves(self.layout)
        tables: dict[int, list[Track]] = {}
        for track in self.episodes.tracks:
            if any(leaf[: len(track.path)] == track.path for leaf in leaves):
                tables.setdefault(track.size, []).append(track)
        return tables

    def make_chunk(self, rows: WindowRows, start: int, stop: int) -> Chunk:
        """A span's size is that of the decoded window, by which jobs are cut."""
        lengths = rows.lengths[start:stop]
        places = np.empty((stop - start, len(self._tables) + 1), np.int64)
        places[:, -1] = lengths
        num_bytes = np.full(len(places), self.slide.size, np.int64)
        owners: list[object] = [places]
        for at, (size, tracks) in enumerate(self._tables.items()):
            arrays = [_prune(rows.arrays[t.path], self._types[t.path]) for t in tracks]
            spans, table = make_spans(arrays, len(arrays[0]))
            firsts = (rows.starts if size else rows.episodes)[start:stop]
            places[:, at] = spans.ctypes.data + _SPAN_BYTES * firsts
            num_bytes += max(size, 1) * spans[firsts, 1]
            owners += [spans, table]
        addresses = places.ctypes.data + places.strides[0] * np.arange(len(places))
        return Chunk(np.stack([addresses, num_bytes], axis=1), (owners,))

    def decode(self, chunk: Chunk, batch_size: int) -> list[pa.RecordBatch]:
        return [import_batch(each, self.layout) for each in self.decode_natively(chunk, batch_size)]

    def decode_natively(self, chunk: Chunk, batch_size: int) -> list[_core.Batch]:
        places = _load(chunk.spans[:, 0], len(self._tables) + 1)
        lengths = places[:, -1:]
        arrays = {}
        for at, (size, tracks) in enumerate(self._tables.items()):
            steps = np.minimum(np.arange(max(size, 1)), lengths - 1)  # the last one repeats
            spans = _load((places[:, at : at + 1] + _SPAN_BYTES * steps).ravel(), 2)
            schema = pa.schema((str(n), self._types[t.path]) for n, t in enumerate(tracks))
            gathered = import_batch(_core.gather(spans, len(spans), borrow=False)[0], schema)
            for track, column in zip(tracks, gathered.columns, strict=True):
                arrays[track.path] = _join_steps(column, size) if size else column
        if self.slide.pad and MASK in self.layout.names:
            is_real = (np.arange(self.slide.size) < lengths).astype(np.int64)
            splits = np.arange(len(places) + 1) * self.slide.size
            arrays[MASK,] = make_lists(splits, pa.array(is_real.ravel()))
        columns = [_assemble(field, (field.name,), arrays, len(places)) for field in self.layout]
        table = export_batch(make_batch(columns, self.layout, len(places)))
        return _core.gather(table.make_spans(), batch_size, borrow=False)

    @cached_property
    def _types(self) -> dict[Path, pa.DataType]:
        """The type of each track in `layout`."""
        types = {}
        for track in itertools.chain(*self._tables.values()):
            fields = self.layout
            for name in track.path:
                types[track.path] = fields.field(name).type
                fields = strip_list_types(types[track.path])[0]
        return types


def _load(addresses: Int64s, count: int) -> Int64s:
    """Returns the `count` integers that are at each address."""
    spans = np.stack([addresses, np.full(len(addresses), _INT64_BYTES * count)], axis=1)
    return np.frombuffer(_core.join(spans), np.int64).reshape(-1, count)


def _prune(array: pa.Array, type_: pa.DataType) -> pa.Array:
    """Leaves out the fields of structs that were read only for a filter."""
    if not pa.types.is_struct(strip_list_types(type_)[0]):
        return array
    return cast_column(array, pa.field("", type_), type_)


def _join_steps(steps: pa.Array, size: int) -> pa.Array:
    """Makes one list of each `size` lists."""
    return make_lists(get_offsets(steps)[::size].copy(), steps.values)


def _assemble(
    field: pa.Field, path: Path, arrays: Mapping[Path, pa.Array], num_rows: int
) -> pa.Array:
    """Returns a track, or else the one struct for each row that holds some."""
    if path in arrays:
        return arrays[path]
    struct, depth = strip_list_types(field.type)
    children = [_assemble(child, (*path, child.name), arrays, num_rows) for child in struct]
    structs = make_structs(struct, num_rows, children)
    return make_lists(np.arange(num_rows + 1), structs) if depth else structs
