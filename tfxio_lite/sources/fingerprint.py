"""Digests of everything that decides which rows a source gives, and what they hold.

They tell tf.data's snapshots and resumed writes apart. Some stored positions hold them too,
and tests/stored checks that those resume.
"""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from tfxio_lite.hashing import digest
from tfxio_lite.storage.files import File, get_folders
from tfxio_lite.storage.overlap import map_files
from tfxio_lite.storage.partitions import find_declared_values, find_listed_values
from tfxio_lite.storage.sidecar import digest_ends

_SAMPLED_FILES = 8


class Fingerprint(NamedTuple):
    """One digest for each part of a source, so that a refusal can say which part differs.

    It holds no path and no time, so it is the same after the files are moved or copied. Limits
    are left out too: they decide whether a read fails, but never what it gives.
    """

    files: str
    format: str
    schema: str
    tensors: str
    clauses: str


def digest_files(files: Sequence[File], declared: Collection[str] = ()) -> str:
    """Hashes every file's size and partition folders, and the first and last bytes of a few.

    Only a few are opened, as there may be many thousands on a remote store.

    Args:
        files: The files, in order.
        declared: The columns of a schema that are read. Folders in the given path can fill these.
    """
    keys = frozenset(declared)
    partitions = [_list_partitions(file, keys) for file in files]
    sample = files[:: math.ceil(len(files) / _SAMPLED_FILES)]
    return digest(([file.size for file in files], partitions, list(map_files(digest_ends, sample))))


def _list_partitions(file: File, declared: frozenset[str]) -> list[object]:
    """Returns a file's `key=value` folders: all below the opened path, and the declared ones in it.

    Stored checkpoints hash all of those below, even unused ones, so none may be left out.
    """
    below = find_listed_values(file)
    above = [pair for pair in find_declared_values(file, declared).items() if pair[0] not in below]
    return [*(name for name in get_folders(file) if "=" in name), *sorted(above)]
