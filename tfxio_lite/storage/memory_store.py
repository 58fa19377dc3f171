"""The store of a table in memory: one file that stands for the table, but holds none of its rows.

Beam sends a file along with each of its fragments. So the rows stay with their format, which is
sent once.
"""

import functools
import io
from collections.abc import Callable, Iterator
from typing import BinaryIO, NoReturn

from tfxio_lite.storage.files import Entry, File

PATH = "<table>"


class MemoryStore:
    """Has one file, at `PATH`. Its content is a digest of the table, for fingerprints.

    Args:
        size: The size that the file is listed with.
        find_digest: Called only once the file is opened or the store is pickled.
    """

    def __init__(self, size: int, find_digest: Callable[[], bytes]) -> None:
        self._size = size
        self._find_digest = find_digest

    def __reduce__(self) -> tuple[object, ...]:
        return MemoryStore, (self._size, functools.partial(bytes, self._find_digest()))

    def stat(self, path: str) -> Entry | None:
        return Entry(path, is_folder=False, size=self._size) if path == PATH else None

    def children(self, folder: str) -> Iterator[Entry]:
        return iter(())

    def open(self, file: File) -> BinaryIO:
        return io.BytesIO(self._find_digest())

    def create(self, path: str) -> NoReturn:
        raise io.UnsupportedOperation("nothing can be stored beside a table in memory")

    def move(self, path: str, target: str) -> NoReturn:
        raise io.UnsupportedOperation("a table in memory cannot be moved")

    def remove(self, path: str) -> NoReturn:
        raise io.UnsupportedOperation("a table in memory cannot be removed")
