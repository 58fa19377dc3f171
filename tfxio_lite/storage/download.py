"""A stream over a remote file, whichever client fetches its ranges."""

import io
from typing import BinaryIO

from typing_extensions import Buffer

from tfxio_lite.storage.files import File

_FIRST_BYTES = 2**16
_MOST_BYTES = 2**24
_GROWTH = 8  # from one range to the next

# Going from header to header fetches _FIRST_BYTES for each. That is cheap among parts this large.
LARGE_PART_BYTES = 2**20


class Download(io.RawIOBase):
    """Fetches ranges, which grow for as long as reading goes on in order.

    Attributes:
        stop: From this offset on, only the bytes that a read asks for are fetched.
    """

    def __init__(self, file: File) -> None:
        self.stop = file.size
        self._file = file
        self._position = 0
        self._range = memoryview(b"")  # the last one fetched
        self._range_start = 0

    def fetch(self, size: int) -> tuple[int, bytes]:
        """Asks for bytes at the position. Returns an offset, and bytes that include the first."""
        raise NotImplementedError

    def to_stream(self) -> BinaryIO:
        """Returns a stream that repeats short reads. A buffer would ask for unwanted ranges."""
        return io.BufferedReader(self, buffer_size=1)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._file.size}
        self._position = origins[whence] + offset
        return self._position

    def readinto(self, buffer: Buffer) -> int:
        target = memoryview(buffer).cast("B")
        rest = self._file.size - self._position
        if rest <= 0:
            return 0
        offset = self._position - self._range_start
        if not 0 <= offset < len(self._range):
            grown = min(_GROWTH * offset, _MOST_BYTES) if offset == len(self._range) else 0
            ahead = min(max(grown, _FIRST_BYTES), self.stop - self._position)
            self._range_start, content = self.fetch(min(max(len(target), ahead), rest))
            self._range = memoryview(content)
        data = self._range[self._position - self._range_start :][: len(target)]
        target[: len(data)] = data
        self._position += len(data)
        return len(data)


def limit_read_ahead(stream: BinaryIO, stop: int | None) -> None:
    """Tells a download where its reader's part of the file ends. Other streams need not know."""
    if stop is not None and isinstance(raw := getattr(stream, "raw", None), Download):
        raw.stop = stop
