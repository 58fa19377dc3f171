"""Files through Beam's FileSystems, which hold a pipeline's credentials and custom schemes."""

import io
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

from ..errors import require
from ..storage.files import Entry, File

beam = require("apache_beam", "beam")


def _systems() -> Any:
    return beam.io.filesystems.FileSystems


def _matches(pattern: str, limit: int | None = None) -> list[Any]:
    return list(_systems().match([pattern], [limit])[0].metadata_list)


def knows(paths: Iterable[str]) -> bool:
    """Whether Beam has a filesystem for each of the paths."""
    try:
        return all(_systems().get_filesystem(path) for path in paths)
    except ValueError:
        return False


class BeamStore:
    def stat(self, path: str) -> Entry | None:
        if any(wildcard in path for wildcard in "*?["):  # Beam has no way to take these literally
            return None
        if not path.endswith("/"):
            for found in _matches(path):
                if found.path == path and found.size_in_bytes:
                    return Entry(path, False, found.size_in_bytes)
        if _matches(path.rstrip("/") + "/**", 1):
            return Entry(path, True)
        return Entry(path, False) if _systems().exists(path) else None

    def children(self, folder: str) -> Iterator[Entry]:
        """Object stores have no folders, only names with slashes."""
        prefix, entries = folder.rstrip("/") + "/", {}
        for found in _matches(prefix + "**"):
            name, slash, _ = found.path.removeprefix(prefix).partition("/")
            if name:
                entries[name] = Entry(prefix + name, bool(slash), found.size_in_bytes)
        return iter(entries.values())

    def open(self, file: File) -> BinaryIO:
        as_stored = beam.io.filesystem.CompressionTypes.UNCOMPRESSED
        if "://" not in file.path and not _systems().exists(file.path):
            raise FileNotFoundError(2, "no such file on this worker", file.path)
        stream: BinaryIO = _systems().open(file.path, compression_type=as_stored)
        if stream.seek(0, io.SEEK_END) != file.size:
            stream.close()
            raise file.changed()
        stream.seek(0)
        return stream

    def replace(self, path: str, content: bytes) -> None:
        with _systems().create(path) as stream:
            stream.write(content)
