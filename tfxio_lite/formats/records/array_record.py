"""The ArrayRecord container, on the `array-record` package. Its footer has each record's place."""

import multiprocessing
import os
import re
import sys
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from tfxio_lite.errors import DataError, errors_name_file, require
from tfxio_lite.formats.interface import LEAST_ROW_BYTES, Block, Fragment, Size
from tfxio_lite.formats.records.array_record_process import (
    MOST_OPEN_FILES,
    PACKAGE,
    ReaderProcess,
    open_reader,
)
from tfxio_lite.formats.records.record_chunk import Records
from tfxio_lite.formats.threads import SpareThreads
from tfxio_lite.storage.files import File, make_changed_error

MAGIC = b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f"

_SAMPLED_RECORDS = 16


class ArrayRecords:
    """Reads runs of records by their numbers. `IndexedContainer` describes its methods."""

    name = "array_record"

    def split(self, file: File, fragment_bytes: int) -> list[Fragment]:
        return [Fragment(file, b.first_row, b.num_rows) for b in self.cut(file, fragment_bytes)]

    def cut(self, file: File, block_bytes: int) -> Generator[Block, None, None]:
        """A block's offsets only say how much of the file it is. Its rows say where it is."""
        with _borrow(file) as opened:
            count, row_bytes, group = opened.count, opened.row_bytes, opened.group_size
        length = max(block_bytes // (row_bytes * group), 1) * group
        for first in range(0, count, length):
            stop = min(first + length, count)
            offsets = first * file.size // count, stop * file.size // count
            yield Block(file, first, stop - first, *offsets, (stop - first) * row_bytes, first)

    def measure(self, fragments: Sequence[Fragment]) -> list[Size]:
        with _borrow(fragments[0].file) as opened:
            return [Size((each.num_rows or 0) * opened.row_bytes, 0) for each in fragments]

    def read(self, fragment: Fragment, threads: SpareThreads) -> Iterator[Records]:
        with _borrow(fragment.file) as opened:
            group, first = opened.group_size, fragment.first_row
            length = max(threads.chunk_bytes // (opened.row_bytes * group), 1) * group
            stop = opened.count if fragment.num_rows is None else first + fragment.num_rows
        for start in range(first, stop, length):
            with _borrow(fragment.file) as opened:
                records = opened.read(start, min(start + length, stop))
            yield Records.of(records)


class _OpenFile:
    """One of the package's readers, which serves one thread at a time.

    Attributes:
        group_size: How many records are compressed together, and so are read together.
        row_bytes: Roughly the size of a record.
    """

    def __init__(self, file: File) -> None:
        require("array_record", "array-record")
        self.file = file
        self._reader = None if _reader_process else open_reader(file.path)
        if not self._call("ok"):
            raise DataError(
                "the file has no sound ArrayRecord footer: it is cut or damaged, or is plain "
                "Riegeli, which cannot be read",
                file=file.path,
            )
        self.count: int = self._call("num_records")
        stated = re.search(r"group_size:(\d+)", self._call("writer_options_string") or "")
        self.group_size = max(int(stated[1]), 1) if stated else 1
        self.row_bytes = max(file.size // max(self.count, 1), LEAST_ROW_BYTES)
        with suppress(DataError):  # it is raised when those records' turn comes
            if first := self.read(0, min(self.count, _SAMPLED_RECORDS)):
                self.row_bytes = max(sum(map(len, first)) // len(first), self.row_bytes)

    def read(self, start: int, stop: int) -> list[bytes]:
        """The package's errors name no record, so the range is halved until one is left."""
        try:
            return list(self._call("read", start, stop)) if start < stop else []
        except RuntimeError as error:
            if stop - start <= self.group_size:
                reason = f"the record is damaged: {error}"
                raise DataError(reason, file=self.file.path, record=start) from None
        middle = (start + stop) // 2
        return self.read(start, middle) + self.read(middle, stop)

    def _call(self, method: str, *arguments: int) -> Any:
        if _reader_process is None:
            return getattr(self._reader, method)(*arguments)
        version = self.file.size, self.file.modified
        return _reader_process.call(self.file.path, version, method, *arguments)


_idle: deque[_OpenFile] = deque(maxlen=MOST_OPEN_FILES)  # as opening a file reads its whole index
_inherited: list[_OpenFile] = []  # a forked child holds these, as freeing one calls the package
_reader_process: ReaderProcess | None = None  # set where a fork has made the package unsafe


def _avoid_package_in_child() -> None:
    global _reader_process
    if PACKAGE in sys.modules:
        _reader_process = ReaderProcess()
        _inherited.extend(_idle)
        _idle.clear()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_avoid_package_in_child)
    if multiprocessing.parent_process():  # a worker that was forked before it imported this
        _avoid_package_in_child()


@contextmanager
def _borrow(file: File) -> Iterator[_OpenFile]:
    with errors_name_file(file.path):
        _check_local(file)
        opened = _take_idle(file) or _OpenFile(file)
        yield opened
        _idle.append(opened)
        _check_local(file)


def _take_idle(file: File) -> _OpenFile | None:
    for opened in reversed(_idle.copy()):
        if opened.file.path == file.path and opened.file == file:
            with suppress(ValueError):  # another thread took it
                _idle.remove(opened)
                return opened
    return None


def _check_local(file: File) -> None:
    """The package opens a path by itself, so that path must be this very file."""
    if not os.path.isfile(file.path):
        raise DataError(
            "ArrayRecord is read only from this machine's files, and this is not among them; copy "
            "the data set here, or mount its store"
        )
    found = os.stat(file.path)
    if (found.st_size, found.st_mtime_ns) != (file.size, file.modified):
        raise make_changed_error(file)
