"""A digest of what a source's files hold, which stays the same when they are moved or copied."""

import hashlib
from collections.abc import Sequence
from functools import partial

from tfxio_lite.formats.tables.image_folders import ImageReader
from tfxio_lite.hashing import digest
from tfxio_lite.index.index import FEW_FILES, Index
from tfxio_lite.storage import cache
from tfxio_lite.storage.compression import codec_of
from tfxio_lite.storage.files import File
from tfxio_lite.storage.overlap import is_any_remote, map_files

_HASHED_BYTES = 2**24  # of all files together
_LEAST_END_BYTES = 2**12


def digest_content(index: Index) -> str:
    """Hashes the size and both ends of every file, which for a small source is every byte."""
    find = _digest_sample if isinstance(index.reader, ImageReader) else _digest
    return index.find_once("content", partial(find, index.files))


def _digest_sample(files: Sequence[File]) -> str:
    """Images are too many to open, and their sizes tell them apart well."""
    sample = files[:: len(files) // FEW_FILES + 1]
    return digest(([file.size for file in files], _digest(sample)))


def _digest(files: Sequence[File]) -> str:
    def build() -> list[bytes]:
        return [digest(list(map_files(partial(_hash_ends, len(files)), files))).encode()]

    # A remote file's version takes as many requests as its ends do.
    versions = [None] if is_any_remote(files) else list(map(cache.find_version, files))
    return cache.remember(("content", versions) if all(versions) else None, build)[0].decode()


def _hash_ends(num_files: int, file: File) -> tuple[int, str]:
    end_bytes = max(_HASHED_BYTES // num_files // 2, _LEAST_END_BYTES)
    with file.open() as stream:
        head = stream.read(_LEAST_END_BYTES)
        # These are read without an index, so they must start quickly. Most end with a checksum.
        if num_files > FEW_FILES and codec_of(head):
            end_bytes = _LEAST_END_BYTES
        head += stream.read(end_bytes - _LEAST_END_BYTES)
        stream.seek(max(file.size - end_bytes, min(end_bytes, file.size)))
        return file.size, hashlib.sha256(head + stream.read(end_bytes)).hexdigest()[:16]
