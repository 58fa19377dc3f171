"""Finds out whether an output folder lies where its own source looks for files."""

import os
from collections.abc import Sequence

from tfxio_lite.storage import globs
from tfxio_lite.storage.files import ArrowStore, Store, get_store
from tfxio_lite.storage.listing import FileSet, Match
from tfxio_lite.storage.walking import is_hidden


def is_read_by(files: FileSet, store: Store, folder: str) -> bool:
    """Returns whether a folder holds some of these files, or listing them again would enter it."""
    output = _resolve(store, folder)
    return any(_enters(match, output) for match in files.matches)


def _enters(match: Match, output: list[str]) -> bool:
    store = get_store(match.files[0])
    parents = {os.path.dirname(file.path) for file in match.files}
    folders = [_resolve(store, parent) for parent in parents]
    if match.is_named:
        return output in folders
    if not match.is_glob:
        folders.append(_resolve(store, match.pattern))
        return any(_walks_into(folder, ["**"], output) for folder in folders)
    root, segments = globs.split_glob(match.pattern)
    return output in folders or _walks_into(_resolve(store, root), segments, output)


def _walks_into(root: list[str], segments: Sequence[str], output: list[str]) -> bool:
    """Returns whether the segments of a glob, which starts in `root`, lead through the output."""
    if output[: len(root)] != root:
        return False
    below = output[len(root) :]
    for at, (name, segment) in enumerate(zip(below, segments, strict=False)):
        if "**" in segment:
            start = segment.partition("**")[0]
            return globs.matches(name, start + "*") and not any(map(is_hidden, below[at:]))
        if not globs.matches(name, segment) or (is_hidden(name) and not is_hidden(segment)):
            return False
    return len(below) < len(segments)  # the last segment matches only files


def _resolve(store: Store, path: str) -> list[str]:
    """Returns the kind of filesystem and then a path's names, however the path was spelled."""
    kind = ""
    if isinstance(store, ArrowStore):
        kind = store.filesystem.type_name
        path = os.fsdecode(store.translate(path))
    if "local" in kind:  # pyarrow's, or fsspec's
        kind = "local"
        path = os.path.realpath(path).replace(os.sep, "/")
    return [kind, *filter(None, path.split("/"))]
