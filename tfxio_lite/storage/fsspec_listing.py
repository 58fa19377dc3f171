"""Looks up and lists the files of an fsspec filesystem, and lets every failure through.

pyarrow's wrapper goes through fsspec's `find`, `isdir` and `isfile`, which take any failure to mean
that nothing is there. So only `ls` and `info` are called here.
"""

import datetime
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from tfxio_lite.storage.files import SECOND, Entry, join_path, make_dangling_entry

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

# Each filesystem has its own names for these. The best come first.
_TIMES = ("mtime", "LastModified", "last_modified", "created")
_TAGS = ("ETag", "generation", "etag", "blob_id", "Last-Modified", "modify", "modificationTime")


def look_up(filesystem: "AbstractFileSystem", inner: str, path: str) -> Entry:
    """Returns what the filesystem calls `inner`, and the user `path`, or raises an error."""
    info = filesystem.info(inner)
    if info["type"] != "directory" and info["size"] is None:  # as from some HTTP servers
        info = {**info, "size": len(filesystem.cat_file(inner))}
    return make_entry(path, info)


def list_folder(filesystem: "AbstractFileSystem", inner: str, folder: str) -> Iterator[Entry]:
    """Yields what is directly in a folder."""
    for info in filesystem.ls(inner, detail=True):
        if info["name"].strip("/") == inner.strip("/"):  # the object that marks the folder
            continue
        path = join_path(folder, info["name"].rstrip("/").rpartition("/")[2])
        is_plain_file = info["type"] == "file" and not info.get("islink")
        if info["type"] == "directory" or (is_plain_file and info["size"] is not None):
            yield make_entry(path, info)
            continue
        try:
            yield look_up(filesystem, info["name"], path)  # a listing describes the link itself
        except FileNotFoundError:
            yield make_dangling_entry(path)


def make_entry(path: str, info: Mapping[str, Any]) -> Entry:
    """Returns fsspec's description of a file or folder as an Entry with the given path."""
    if info["type"] == "directory":
        return Entry(path, is_folder=True)
    tag = next((clean_tag(str(info[name])) for name in _TAGS if info.get(name)), None)
    return Entry(path, is_folder=False, size=info["size"], modified=_find_time(info), tag=tag)


def clean_tag(tag: str) -> str:
    """Drops an ETag's quotes, which Azure's listings lack, and a proxy's mark of a weak one."""
    return tag.removeprefix("W/").strip('"')


def _find_time(info: Mapping[str, Any]) -> int | None:
    for time in map(info.get, _TIMES):
        if isinstance(time, datetime.datetime):
            time = time.replace(tzinfo=time.tzinfo or datetime.timezone.utc).timestamp()
        if isinstance(time, int | float):
            return round(time * SECOND)
    return None
