"""Overlaps the requests to a remote store. They mostly wait, so the cores do not bound them."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import BinaryIO, TypeVar

from tfxio_lite.pool import map_on_threads
from tfxio_lite.storage.files import ArrowStore, Entry, File, LocalStore, Store, get_store
from tfxio_lite.storage.memory_store import MemoryStore
from tfxio_lite.storage.urls import is_url

T = TypeVar("T")
R = TypeVar("R")

REQUESTS = 64  # small ones at once
DOWNLOADS = 16  # files that are read through at once; each holds a large range

_local = threading.local()


class ViewStore:
    """Opens one file in another form, such as inflated. All else is left to that file's store."""

    def __init__(self, original: File) -> None:
        self.original = original

    def open(self, file: File) -> BinaryIO:
        raise NotImplementedError

    def stat(self, path: str) -> Entry | None:
        return get_store(self.original).stat(path)

    def children(self, folder: str) -> Iterator[Entry]:
        return get_store(self.original).children(folder)

    def create(self, path: str) -> AbstractContextManager[BinaryIO]:
        return get_store(self.original).create(path)

    def move(self, path: str, target: str) -> None:
        get_store(self.original).move(path, target)

    def remove(self, path: str) -> None:
        get_store(self.original).remove(path)


def is_remote(store: Store) -> bool:
    """Returns whether a store is reached through a client, whose requests may have to wait."""
    if isinstance(store, ViewStore):
        return is_remote(get_store(store.original))
    return not isinstance(store, LocalStore | MemoryStore)


def is_any_remote(files: Iterable[File]) -> bool:
    return any(is_remote(get_store(file)) for file in files)


def is_downloaded(file: File) -> bool:
    """Returns whether a file's bytes cross a network. A store of any kind may hold local paths."""
    store = get_store(file)
    if isinstance(store, ViewStore):
        return is_downloaded(store.original)
    if isinstance(store, ArrowStore):
        return bool(store.filesystem.type_name != "local")
    return is_remote(store) and is_url(file.path)


def overlap(
    function: Callable[[T], R], items: Sequence[T], *, remote: bool, most: int = REQUESTS
) -> Iterator[R]:
    """Like the built-in `map`, errors included. If `remote`, up to `most` calls run at once."""
    is_nested = hasattr(_local, "is_overlapping")
    if not remote or len(items) < 2 or is_nested:
        return map(function, items)

    def call(item: T) -> R:
        _local.is_overlapping = True
        return function(item)

    return map_on_threads(call, items, most)


def map_files(
    function: Callable[[File], R], files: Sequence[File], most: int = REQUESTS
) -> Iterator[R]:
    """Calls a function for each file, several at once if any is remote."""
    return overlap(function, files, remote=is_any_remote(files), most=most)
