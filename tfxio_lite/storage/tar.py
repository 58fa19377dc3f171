"""Goes through a tar file's members once, and refuses the damage that tarfile takes for its end."""

import tarfile
from collections.abc import Iterator
from typing import BinaryIO

from tfxio_lite.errors import DataError
from tfxio_lite.limits import Limits, describe_limit

_READ_BYTES = 2**20


class TarStream:
    """A tar file from a member's header on. To tarfile it is a file that seeks, if only forwards.

    Args:
        stream: The archive's bytes, inflated.
        start: The offset of that header.
    """

    def __init__(self, stream: BinaryIO, start: int, limits: Limits) -> None:
        self._stream = stream
        self._limits = limits
        self._position = 0
        self._last_read = b""
        self.seek(start)

    def list_members(self, stop: int | None) -> Iterator[tarfile.TarInfo]:
        """Yields each member that starts before `stop`. A `read` then gives its content."""
        archive = tarfile.TarFile(fileobj=self, encoding="utf-8")  # type: ignore[arg-type]
        # It has read the first header. If that was the end, Python 3.10 would seek back for more.
        is_empty = not archive.members  # type: ignore[attr-defined]
        while not is_empty and (member := archive.next()):
            archive.members.clear()  # type: ignore[attr-defined]  # or it would keep them all
            yield member
            if stop is not None and archive.offset >= stop:
                return
        rest = self._last_read
        while rest:  # which also has a codec test its checksum
            if rest.strip(b"\0"):
                raise DataError("a header is damaged, or more follows the end of the archive")
            rest = self._stream.read(_READ_BYTES)

    def check_size(self, size: int) -> None:
        if not 0 <= size <= self._limits.max_record_bytes:
            limit = describe_limit(self._limits, "max_record_bytes")
            raise DataError(f"a member has {size} bytes, past {limit}")

    def read(self, size: int) -> bytes:
        self.check_size(size)  # tarfile reads a long name or a pax header whole
        return self._read_exactly(size)

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        if position < self._position:
            raise DataError("a header is damaged: it has a negative size")
        if self._stream.seekable():
            self._position = self._stream.seek(position)
        while self._position < position:
            self._read_exactly(min(position - self._position, _READ_BYTES))

    def _read_exactly(self, size: int) -> bytes:
        self._last_read = self._stream.read(size)
        if len(self._last_read) < size:
            raise DataError("the archive is cut short; fetch or write it again")
        self._position += size
        return self._last_read
