"""Finds the files below a folder, or those that match a glob, one folder at a time."""

import re
from collections.abc import Iterator
from contextlib import suppress

from tfxio_lite.errors import warn
from tfxio_lite.storage import globs, lakehouse
from tfxio_lite.storage.files import Entry, File, PrefixStore, Store, join_path, make_file
from tfxio_lite.storage.overlap import is_remote, overlap

UNFINISHED = "_tfxio_unfinished"  # marks a folder that `write` has not finished

# The working folders of Beam, TensorFlow Datasets and Hugging Face.
_TEMPORARY = re.compile(r"^beam-temp-|^incomplete\.|\.incomplete\w*$")


def is_hidden(name: str) -> bool:
    """Returns whether folders and wildcards pass over this name, as they do over _SUCCESS."""
    return name.startswith(("_", "."))


def is_image(name: str) -> bool:
    return name.lower().endswith(
        (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".gif", ".bmp")
    )


def _is_passed_over(entry: Entry) -> bool:
    """A partition such as _c0=1 is data, and so is a camera's _DSC0001.JPG."""
    name = entry.name
    if not name.startswith("_"):
        return is_hidden(name)
    return not ("=" in name if entry.is_folder else is_image(name))


class Walker:
    """Walks folders for one pattern, and notes the tables and unfinished outputs on its way."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.tables: list[lakehouse.Table] = []
        self.unfinished: list[File] = []

    def walk(self, root: str, segments: list[str]) -> Iterator[File]:
        """Yields the files below a folder that match `segments`. With `**` those are all."""
        self._note(lakehouse.find_table_above(self._store, root))
        return self._match(root, segments, ())

    def glob(self, pattern: str) -> Iterator[File]:
        """Yields the files that match a glob. pyarrow has none, so this lists folder by folder."""
        if not globs.WILDCARD.search(pattern):
            return
        root, segments = globs.split_glob(pattern)
        # A store that lists by prefix is asked for nothing but the names with that prefix.
        is_narrow = isinstance(self._store, PrefixStore) and globs.find_prefix(segments[0])
        if root and not is_narrow:
            entry = self._store.stat(root)
            if not entry or not entry.is_folder:
                return
        yield from self.walk(root, segments)

    def _match(self, folder: str, segments: list[str], folders: tuple[str, ...]) -> Iterator[File]:
        """Yields the files below a folder that match `segments`, the rest of a glob."""
        segment, *rest = segments
        if expansions := globs.expand_segment(segment):
            for expansion in expansions:
                yield from self._match(folder, expansion + rest, folders)
            return
        if segment == "**" and rest:  # it stands for no folder, or for one and then "**" again
            yield from self._match(folder, rest, folders)
        entries = self._list_folder(folder, segment, folders)
        if not rest:
            yield from (make_file(e, self._store, folders) for e in entries if not e.is_folder)
        below = segments if segment == "**" else rest
        if below:
            for files in overlap(
                lambda entry: list(self._match(entry.path, below, (*folders, entry.name))),
                [entry for entry in entries if entry.is_folder],
                remote=is_remote(self._store),
            ):
                yield from files

    def _list_folder(self, folder: str, segment: str, folders: tuple[str, ...]) -> list[Entry]:
        """Returns the entries that match one segment of a glob."""
        entries = self._list_candidates(folder, segment)
        if markers := [entry for entry in entries if entry.name == UNFINISHED]:
            self.unfinished.append(make_file(markers[0], self._store, folders))
            return []
        self._note(lakehouse.find_table(self._store, folder, entries))
        is_wild = segment in ("*", "**")
        if not is_wild and (exact := [entry for entry in entries if entry.name == segment]):
            return exact
        found = []
        for entry in entries:
            if _is_passed_over(entry) and not is_hidden(segment):
                continue
            if not is_wild and not globs.matches(entry.name, segment):
                continue
            if entry.is_folder and _TEMPORARY.search(entry.name) and not _TEMPORARY.search(segment):
                warn(f"{entry.path} is left out: a job has not finished it")
                continue
            found.append(entry)
        return found

    def _list_candidates(self, folder: str, segment: str) -> list[Entry]:
        """Returns at least the entries that may match a segment, and those that mark the folder."""
        prefix = globs.find_prefix(segment)
        if not (prefix and isinstance(self._store, PrefixStore)):
            return list(self._store.children(folder))
        entries = list(self._store.list_prefix(folder, prefix))
        names = [UNFINISHED, *lakehouse.MARKER_NAMES]
        paths = [join_path(folder, name) for name in names if not name.startswith(prefix)]
        with suppress(PermissionError):  # the user may have access only to the prefix
            entries.extend(filter(None, overlap(self._store.stat, paths, remote=True)))
        return entries

    def _note(self, table: lakehouse.Table | None) -> None:
        if table and table not in self.tables:
            self.tables.append(table)
