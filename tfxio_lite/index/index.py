"""The rows and fragments of a source's files, each found when it is first needed."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from tfxio_lite.cores import available_threads
from tfxio_lite.formats.interface import Fragment, Reader, Size
from tfxio_lite.pool import map_on_threads
from tfxio_lite.progress import show_progress
from tfxio_lite.storage import cache
from tfxio_lite.storage.files import File, get_folders, get_slice
from tfxio_lite.storage.overlap import DOWNLOADS, REQUESTS, is_any_remote

T = TypeVar("T")

FEW_FILES = 32  # more than this shuffle well even if each is read from its start

_VERSION = 1  # of what is kept in the cache
_SECONDS_BEFORE_PROGRESS = 1
# A source is cut into so many fragments, between these sizes. Positions in tests/stored rest on it.
_FRAGMENTS = 128
_LEAST_FRAGMENT_BYTES = 2**12
_MOST_FRAGMENT_BYTES = 2**22


class Index:
    """The rows of some files, before any filter. A source's projections and filters share one.

    Its methods take a file as its number in `files`.

    Attributes:
        counts: The rows of each file that has been counted.
        is_counted: Whether all counts were stored with the files, or the user asked for them. What
            the cache holds plays no part, so that a program does the same in each run.
        rows_seen: How many rows have been counted or tested so far, for the progress bar.
        findings: What the other modules of this package have found, by what it is.
    """

    def __init__(self, files: Sequence[File], reader: Reader, counts: Mapping[int, int]) -> None:
        self.files = files
        self.reader = reader
        self.stored_bytes = sum(file.size for file in files)
        self.counts = dict(counts)
        self.is_counted = len(counts) == len(files)
        self.rows_seen = 0
        self.findings: dict[object, Any] = {}
        self._fragments: dict[int, list[Fragment]] = {}

    def find_once(self, what: object, find: Callable[[], T]) -> T:
        """Returns what `find` gives, and keeps that for as long as this index lives."""
        if what not in self.findings:
            self.findings[what] = find()
        return self.findings[what]  # type: ignore[no-any-return]

    def remember(self, file: int, what: object, build: cache.Build) -> Sequence[bytes]:
        """Returns what `build` finds out about a file, from the user's cache if it is there."""
        key, own = self.reader.index_key, self.files[file]
        version = None if key is None else cache.find_version(own)
        # A filter may rest on the folders, and one file may be listed for several slices.
        place = [name for name in get_folders(own) if "=" in name], get_slice(own)
        return list(cache.remember(version and (_VERSION, version, place, key, what), build))

    def remember_json(self, file: int, what: object, find: Callable[[], object]) -> Any:
        """Like `remember`, for a value that JSON can hold."""
        if self.reader.indexed:  # its metadata is as quick to read as the cache
            return find()
        return json.loads(self.remember(file, what, lambda: [json.dumps(find()).encode()])[0])

    def visit(
        self, function: Callable[[int], T], files: Iterable[int], num_threads: int | None
    ) -> list[T]:
        """Calls a function for each of some files on several threads, and shows the progress."""
        files = list(files)
        width = num_threads or available_threads()
        if is_any_remote(self.files[file] for file in files):
            width = REQUESTS if self.reader.indexed else num_threads or max(width, DOWNLOADS)
        results: list[T] = []
        rows_before = self.rows_seen

        def look() -> tuple[int, str]:
            rows = self.rows_seen - rows_before
            text = f"indexing: {len(results):,} of {len(files):,} files, {rows:,} rows"
            return len(results), text

        with show_progress(look, len(files), _SECONDS_BEFORE_PROGRESS):
            for result in map_on_threads(function, files, width):
                results.append(result)  # one by one, as `look` counts them
        return results

    def count(self, file: int) -> int:
        """Returns a file's number of rows, which may take reading it."""
        if file not in self.counts:
            self.list_fragments(file)
        return self.counts[file]

    def get_fragments(self, file: int) -> list[Fragment] | None:
        """Returns a file's fragments, unless finding them would take a pass over it."""
        return self.list_fragments(file) if self.reader.indexed else self._fragments.get(file)

    def list_fragments(self, file: int) -> list[Fragment]:
        """Returns those of a file's fragments that have rows. This counts the file."""
        if file not in self._fragments:
            found = [fragment for fragment in self._split(file) if fragment.num_rows]
            self.counts[file] = sum(fragment.num_rows or 0 for fragment in found)
            self.rows_seen += self.counts[file]
            self._fragments[file] = found
        return self._fragments[file]

    def _split(self, file: int) -> list[Fragment]:
        fragment_bytes = max(self.stored_bytes // _FRAGMENTS, _LEAST_FRAGMENT_BYTES)
        fragment_bytes = min(fragment_bytes, _MOST_FRAGMENT_BYTES)
        arguments = fragment_bytes, self.counts.get(file)
        if self.reader.index_key is None:  # a user's format may have fragments of its own class
            return self.reader.split(self.files[file], *arguments)

        def split() -> object:
            found = self.reader.split(self.files[file], *arguments)
            return [(each.first_row, each.num_rows, each.start, each.stop) for each in found]

        stored = self.remember_json(file, ("fragments", arguments), split)
        return [Fragment(self.files[file], *numbers) for numbers in stored]

    def measure_fragments(self, file: int) -> list[Size] | None:
        """Returns the size of each of a file's fragments, if its metadata shows them."""
        found = self.list_fragments(file)
        return self.find_once(("sizes", file), lambda: self.reader.measure(found) if found else [])
