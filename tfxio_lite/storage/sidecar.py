"""Keeps the row counts of a folder's files. docs/files.md has the format.

The `*` of TensorFlow and Beam matches hidden files, and TensorFlow's matches folders too, so
nothing may lie among the data. A folder's sidecar lies beside it, at a depth where a glob of the
data has only folders. It may also count the files in the folder's subfolders.
"""

import errno
import functools
import hashlib
import json
import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, TypedDict, cast

from tfxio_lite.errors import DataError, warn
from tfxio_lite.storage.files import (
    ArrowStore,
    File,
    LocalStore,
    Store,
    get_folders,
    get_store,
    join_path,
    replace_file,
    stat_file,
)
from tfxio_lite.storage.listing import FileSet
from tfxio_lite.storage.overlap import is_any_remote, map_files, overlap

# The sidecar of "train" is ".train.tfxio_rows.json". Stored data may also have one of just this
# name inside the folder. That is read, but never written.
NAME = ".tfxio_rows.json"
VERSION = 1
DISK_FULL = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
_END_BYTES = 4096  # stored counts and saved positions hold digests of this many


class StaleCountWarning(UserWarning):
    """A file no longer matches its stored row count."""


class LostRows(DataError):
    """A counted file is gone, or has become shorter.

    Attributes:
        others: The errors of the other such files.
    """

    others: Sequence["LostRows"] = ()


class _Count(TypedDict):
    """A file's entry in the sidecar."""

    rows: int
    size: int
    modified: int | None
    ends: str  # a digest of the file's first and last bytes


class _Place(NamedTuple):
    """Where a folder's counts may be."""

    path: str  # of the sidecar
    top: str  # the folder that the sidecar is named for, or lies in
    subfolder: tuple[str, ...] = ()  # the names from `top` down to this folder


class _Stored(NamedTuple):
    """What one sidecar says of one folder."""

    place: _Place
    entries: dict[str, _Count]  # by file name
    matching: set[str]  # the names of the given files that match their entries


_Sidecar = dict[tuple[str, ...], dict[str, _Count]]  # by subfolder, and then by file name
_Load = Callable[[Store, str], _Sidecar]


def stored_counts(listed: FileSet) -> dict[int, int]:
    """Returns the counts that still hold, by index into the files. Raises LostRows."""
    load = cast(_Load, functools.cache(_load))  # folders share the sidecars above them
    by_folder = _group_by_folder(listed.files)

    def find(folder: str) -> _Stored:
        files = list(by_folder[folder].values())
        return _find_stored(get_store(files[0]), folder, files, load)

    folders = list(by_folder)
    remote = is_any_remote(listed.files)
    # The first goes alone, so that the others find the shared sidecars loaded.
    found = [*map(find, folders[:1]), *overlap(find, folders[1:], remote=remote)]
    counts, losses = {}, []
    for files, stored in zip(by_folder.values(), found, strict=True):
        for index, file in files.items():
            entry = stored.entries.get(file.name)
            if entry and file.name in stored.matching:
                counts[index] = entry["rows"]
            elif entry and file.size < entry["size"]:
                losses.append(_make_loss(file.path, entry, stored.place.path, "has become shorter"))
            elif entry:
                _warn(f"{file.path} has changed since {stored.place.path}; it is counted afresh")
    if losses := [*losses, *_find_lost_files(listed, by_folder, found, load)]:
        losses[0].others = losses[1:]
        raise losses[0]
    return counts


def _find_lost_files(
    listed: FileSet, by_folder: Mapping[str, Mapping[int, File]], found: list[_Stored], load: _Load
) -> Iterator[LostRows]:
    """Yields an error for each counted file that the patterns would list, but that is gone."""
    tops: dict[str, tuple[Store, str]] = {}  # by sidecar: its folder, as the user spells it
    for (folder, files), stored in zip(by_folder.items(), found, strict=True):
        store = get_store(next(iter(files.values())))
        for name in sorted(stored.entries.keys() - {file.name for file in files.values()}):
            path = join_path(folder, name)
            if listed.would_list(path) and not store.stat(path):
                yield _make_loss(path, stored.entries[name], stored.place.path)
        if stored.entries and stored.place.path not in tops:
            top = folder.removesuffix("".join(f"/{name}" for name in stored.place.subfolder))
            # If the folder is a link, the sidecar's other subfolders are not beside it.
            if _resolve(store, top) == _resolve(store, stored.place.top):
                tops[stored.place.path] = store, top
    for sidecar_path, (store, top) in tops.items():
        for subfolder, entries in load(store, sidecar_path).items():
            folder = join_path(top, *subfolder)
            if folder in by_folder:
                continue
            counted = {join_path(folder, name): entry for name, entry in entries.items()}
            wanted = list(filter(listed.would_list, counted))
            # If one is there, the folder was only left out, as that of another split is.
            if not any(map(store.stat, wanted)):
                for path in wanted:
                    yield _make_loss(path, counted[path], sidecar_path)


def _make_loss(path: str, entry: _Count, sidecar_path: str, what: str = "is gone") -> LostRows:
    return LostRows(
        f"this file {what}, but {sidecar_path} counted {entry['rows']} rows in it. If that is "
        "meant, call SaveRowCounts() or delete those counts",
        file=path,
    )


def save_counts(counts: Mapping[File, int]) -> None:
    """Like `try_to_save_counts`, but warns of what could not be stored."""
    for failure in try_to_save_counts(counts):
        warn(failure)


def try_to_save_counts(counts: Mapping[File, int]) -> list[str]:
    """Adds to the stored counts, and drops those of files and subfolders that are gone.

    The counts go beside the folder that the user gave, so that no glob below it sees them. If they
    cannot, those of a subfolder go beside that.

    Returns:
        A message for each folder whose counts have no place. The rows can be read without them.
    """
    load = cast(_Load, functools.cache(_load))
    waiting = [
        _plan_saving(folder, {file: counts[file] for file in files.values()}, load)
        for folder, files in _group_by_folder(counts).items()
    ]
    failures = []
    while waiting:  # each round tries the best place that is left to each folder
        by_sidecar: dict[str, list[_Saving]] = {}
        for saving in waiting:
            if saving.places:
                by_sidecar.setdefault(saving.places[-1].path, []).append(saving)
            else:
                failures.append(
                    f"the row counts of {saving.folder} are not stored, as they go beside the "
                    f"folder and {saving.obstacle}; rows will be counted when that is needed"
                )
        waiting = []
        for path, savings in by_sidecar.items():
            if obstacle := _write_sidecar(path, savings):
                waiting += [s._replace(places=s.places[:-1], obstacle=obstacle) for s in savings]
    return failures


class _Saving(NamedTuple):
    """One folder's counts, on their way to a sidecar."""

    store: Store
    folder: str
    entries: dict[str, _Count]
    places: list[_Place]  # those that are left to try; the last is the best
    has_sidecar_inside: bool  # which is removed once its counts are stored beside the folder
    obstacle: str = "nothing is above it"


def _plan_saving(folder: str, counts: Mapping[File, int], load: _Load) -> _Saving:
    first = next(iter(counts))
    store = get_store(first)
    present = {entry.name for entry in store.children(folder)}
    earlier = _find_stored(store, folder, list(counts), load).entries
    entries = {name: entry for name, entry in earlier.items() if name in present}
    for file, rows in counts.items():
        entries[file.name] = _Count(
            rows=rows, size=file.size, modified=file.modified, ends=digest_ends(file)
        )
    given = get_folders(first)
    places = [
        place
        for place in _list_places_beside(store, folder)
        if not place.subfolder or place.subfolder == given[-len(place.subfolder) :]
    ]
    return _Saving(store, folder, entries, places, has_sidecar_inside=NAME in present)


def _write_sidecar(path: str, savings: list[_Saving]) -> str | None:
    """Stores these folders' counts in one sidecar, or returns why that cannot be done."""
    store = savings[0].store
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", StaleCountWarning)  # an unusable one is being replaced
        sidecar = _load(store, path)
    top = savings[0].places[-1].top
    saved = {saving.places[-1].subfolder: saving.entries for saving in savings}
    for subfolder in sidecar.keys() - saved.keys():
        paths = [join_path(top, *subfolder, name) for name in sidecar[subfolder]]
        with suppress(OSError):  # a folder that this user may not read keeps its counts
            if not any(map(store.stat, paths)):
                del sidecar[subfolder]
    sidecar.update(saved)
    files = {
        "/".join((*subfolder, name)): entry
        for subfolder, entries in sidecar.items()
        for name, entry in entries.items()
    }
    text = json.dumps({"version": VERSION, "files": files}, indent=1, sort_keys=True)
    try:
        replace_file(store, path, text.encode())
    except OSError as error:
        if error.errno in DISK_FULL:
            raise
        return f"{path} cannot be written ({error})"
    replaced = {place.path for saving in savings for place in saving.places[:-1]}
    replaced |= {join_path(saving.folder, NAME) for saving in savings if saving.has_sidecar_inside}
    for earlier in replaced:
        store.remove(earlier)
    return None


def _group_by_folder(files: Iterable[File]) -> dict[str, dict[int, File]]:
    """Returns each folder's files, by their index in `files`."""
    folders: dict[str, dict[int, File]] = {}
    for index, file in enumerate(files):
        folders.setdefault(os.path.dirname(file.path), {})[index] = file
    return folders


def _list_places_beside(store: Store, folder: str) -> list[_Place]:
    """Returns the places beside a folder and beside each folder above it, the nearest first."""
    folder = _resolve(store, folder)
    start = re.match(r"([^/]*:)?/*", folder)
    assert start is not None
    names = [name for name in folder[start.end() :].split("/") if name not in ("", ".")]
    # Elsewhere the first name is a bucket or a host, and what is beside that is someone else's.
    has_root = isinstance(store, ArrowStore) and store.filesystem.type_name in ("local", "subtree")
    return [
        _Place(
            path=start[0] + "/".join([*names[:at], f".{names[at]}{NAME}"]),
            top=start[0] + "/".join(names[: at + 1]),
            subfolder=tuple(names[at + 1 :]),
        )
        for at in reversed(range(0 if has_root else 1, len(names)))
    ]


def _resolve(store: Store, folder: str) -> str:
    """Returns a local folder's real path, as "." and a link stand for a folder of another name."""
    is_local = isinstance(store, LocalStore)
    return os.path.realpath(folder).replace(os.sep, "/") if is_local else folder


def _find_stored(store: Store, folder: str, files: list[File], load: _Load) -> _Stored:
    """Returns the counts that fit most of a folder's files, since others may be left from before.

    A sidecar beside a folder outlives it. So one that knows none of the files is of another folder.
    """
    inside = _Place(join_path(folder, NAME), folder)
    best = _Stored(inside, {}, set())
    for place in (*_list_places_beside(store, folder), inside):
        entries = load(store, place.path).get(place.subfolder, {})
        known = [file for file in files if file.name in entries]
        if known or place is inside:
            matching = _find_matching(known, entries)
            if not best.entries or len(matching) > len(best.matching):
                best = _Stored(place, entries, matching)
        if len(best.matching) == len(files):
            break
    return best


def _load(store: Store, path: str) -> _Sidecar:
    """Returns a sidecar's entries, if it is there. Warns if it cannot be used."""
    try:
        file = stat_file(store, path)
    except OSError:  # the right to read a folder need not reach above it
        return {}
    sidecar: _Sidecar = {}
    try:
        with file.open() as stream:
            content = json.load(stream)
        if content["version"] != VERSION:
            raise ValueError(f"it has version {content['version']}, and {VERSION} is known here")
        for key, entry in content["files"].items():
            numbers = entry["rows"], entry["size"]
            if not all(type(number) is int and number >= 0 for number in numbers):
                raise ValueError("a count is not a whole number")
            *subfolder, name = key.split("/")
            sidecar.setdefault(tuple(subfolder), {})[name] = entry
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        _warn(f"{path} cannot be used ({error}); rows are counted afresh")
        return {}
    return sidecar


def _find_matching(files: list[File], entries: Mapping[str, _Count]) -> set[str]:
    """Returns the names of the files that match their entries."""
    matches = map_files(lambda file: _matches(file, entries[file.name]), files)
    return {file.name for file, is_same in zip(files, matches, strict=True) if is_same}


def _matches(file: File, entry: _Count) -> bool:
    """Returns whether this is the counted file. A copy has another time, so its ends decide."""
    untouched = file.modified is not None and file.modified == entry.get("modified")
    return file.size == entry["size"] and (untouched or digest_ends(file) == entry.get("ends"))


def digest_ends(file: File) -> str:
    """Returns 16 hex digits that stand for a file's first and last bytes."""
    with file.open() as stream:
        head = stream.read(_END_BYTES)
        stream.seek(max(file.size - _END_BYTES, 0))
        return hashlib.sha256(head + stream.read(_END_BYTES)).hexdigest()[:16]


def _warn(message: str) -> None:
    warn(message, StaleCountWarning)
