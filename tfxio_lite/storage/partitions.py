"""Hive-partitioned folders: a folder named `key=value` gives its files a value for `key`."""

import os
from collections.abc import Container, Iterable
from typing import TypeAlias
from urllib.parse import unquote

from tfxio_lite.storage.files import File, get_folders

Partition: TypeAlias = tuple[tuple[str, str | None], ...]  # the keys and values of some folders

_NULL = "__HIVE_DEFAULT_PARTITION__"


def find_partition(file: File) -> Partition:
    return tuple(find_listed_values(file).items())


def parse_partition(path: str) -> Partition:
    """Returns the values of all folders in the path of a file."""
    return tuple(_parse_folders(os.path.dirname(os.path.normpath(path)).split(os.sep)).items())


def find_listed_values(file: File) -> dict[str, str | None]:
    """Returns the values of the folders between the path that the user gave and a file."""
    return _parse_folders(get_folders(file))


def find_declared_values(file: File, declared: Container[str]) -> dict[str, str | None]:
    """Returns the values of the declared keys, from any folder of a file's path.

    Only a declared key counts so far up, as a path such as `lr=0.1/data` is about something else.
    """
    if "=" not in file.path:
        return {}
    return {key: value for key, value in parse_partition(file.path) if key in declared}


def _parse_folders(folders: Iterable[str]) -> dict[str, str | None]:
    """Returns the folders' values by key. The innermost folder of a key wins."""
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder[1:])
    return {unquote(key): None if value == _NULL else unquote(value) for key, value in pairs}
