"""A file as it was when it was listed, and the stores that files live in."""

import errno
import io
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, BinaryIO, NamedTuple, Protocol, runtime_checkable

from pyarrow import fs
from typing_extensions import Buffer

from tfxio_lite.errors import DataError
from tfxio_lite.storage.compression import HEAD_BYTES, Inflated, find_text_codec, peek

# Of a stream that seeks. Python 3.14's default of 128 KiB would read far beyond a small block.
BUFFER_BYTES = 2**13
SECOND = 10**9  # in nanoseconds, as all times of files are


class Entry(NamedTuple):
    """A file or a folder, as a store lists it."""

    path: str
    is_folder: bool
    size: int = 0
    modified: int | None = None  # nanoseconds
    tag: str | None = None  # an ETag or the like, which changes whenever the content does

    @property
    def name(self) -> str:
        return os.path.basename(self.path.rstrip("/"))


class Store(Protocol):
    """A filesystem, with paths as the user writes them. A store can be pickled."""

    def stat(self, path: str) -> Entry | None:
        """Returns what is at a path, or None if nothing is."""

    def children(self, folder: str) -> Iterator[Entry]:
        """Yields the files and folders that are directly in a folder, in any order."""

    def open(self, file: "File") -> BinaryIO:
        """Opens a file for reading. Raises DataError if it is no longer as it was listed."""

    def create(self, path: str) -> AbstractContextManager[BinaryIO]:
        """Makes a file, and the folders that lead to it. It is stored once the context ends."""

    def move(self, path: str, target: str) -> None:
        """Renames a file. Readers of `target` see the old file or the new one, whole."""

    def remove(self, path: str) -> None:
        """Removes a file, or a folder with all that it holds, if it is there."""


@runtime_checkable
class PrefixStore(Protocol):
    """A Store that can list part of a folder, and for which a whole folder is costly."""

    def list_prefix(self, folder: str, prefix: str) -> Iterator[Entry]:
        """Yields those of a folder's children whose names start with a prefix."""


def join_path(folder: str, *names: str) -> str:
    """Joins with slashes. Unlike os.path.join, this suits URLs on Windows too."""
    return "/".join([folder.removesuffix("/"), *names] if folder else names)


def replace_file(store: Store, path: str, content: bytes) -> None:
    """Writes a small file in one step, by renaming a draft that lies beside it."""
    draft = f"{path}.{uuid.uuid4().hex}"
    try:
        with store.create(draft) as stream:
            stream.write(content)
        store.move(draft, path)
    except BaseException:
        store.remove(draft)
        raise


@dataclass(frozen=True)
class File:
    """A file of a data set, as it was when the data set was listed.

    A `Format` is given these. Read one through `open`, which works on any filesystem, and not
    through its path. A File is immutable, and can be hashed, pickled and shared by threads.

    Attributes:
        path: Its path or URL, without the URL's options.
        size: Its size in bytes.
        modified: Its modification time in nanoseconds, or None if the filesystem has none.

    Example:
        with file.open(decompress=True) as stream:
            first_line = stream.readline()
    """

    path: str
    size: int
    modified: int | None = field(repr=False)
    _store: Store = field(repr=False, compare=False)
    _folders: tuple[str, ...] = field(default=(), repr=False)  # below the given path
    # Holds the first tag that was seen. Some stores give none in a listing, but one when read.
    _tag: list[str] = field(default_factory=list, repr=False, compare=False)
    _slice: tuple[int, int] | None = field(default=None, repr=False)  # the only records to read
    # If a record gives several rows: takes this file and rows' numbers, and returns their records.
    _find_records: Callable[["File", Any], Any] | None = field(
        default=None, repr=False, compare=False
    )

    @property
    def name(self) -> str:
        """The file's name, without its folder."""
        return os.path.basename(self.path)

    def open(self, *, decompress: bool = False) -> BinaryIO:
        """Opens the file for reading.

        Args:
            decompress: Whether to inflate a file whose content is gzip, zstd, bzip2 or xz,
                whatever its name, or Hadoop's snappy under a name that ends in `.snappy`.

        Returns:
            A binary stream, which the caller closes. It can seek, unless it inflates.

        Raises:
            DataError: The file has changed since it was listed, or is to be inflated and has a
                compression that cannot be read. Reads can raise this too.
            OSError: The file is gone or forbidden, or its filesystem cannot be reached.
        """
        stream = self._store.open(self)
        if decompress and (codec := find_text_codec(peek(stream, HEAD_BYTES), self.path)):
            return io.BufferedReader(Inflated(stream, codec, self.path))
        return stream


def stat_file(store: Store, path: str) -> File:
    """Returns the file that is at a path now."""
    found = store.stat(path)
    if found is None:
        raise FileNotFoundError(errno.ENOENT, "no such file", path)
    return make_file(found, store)


def make_file(entry: Entry, store: Store, folders: tuple[str, ...] = ()) -> File:
    """Returns the file that a store has listed. `folders` lead to it from the user's path."""
    tag = [entry.tag] if entry.tag else []
    return File(entry.path, entry.size, entry.modified, store, folders, tag)


# Every member of File without an underscore is promised to users, so these are functions.


def get_store(file: File) -> Store:
    """Returns the filesystem that holds a file."""
    return file._store  # noqa: SLF001


def get_folders(file: File) -> tuple[str, ...]:
    """Returns the names of the folders between the path that the user gave and the file."""
    return file._folders  # noqa: SLF001


def get_slice(file: File) -> tuple[int, int] | None:
    """Returns the start and the stop of the records that a split's slice takes, or None for all."""
    return file._slice  # noqa: SLF001


def with_slice(file: File, bounds: tuple[int, int] | None) -> File:
    """Returns a file of which only the records from a start to a stop are read. None is all."""
    return replace(file, _slice=bounds)


def with_record_finder(file: File, find: Callable[[File, Any], Any] | None) -> File:
    """Returns a file whose rows are not its records, as windows are not."""
    return replace(file, _find_records=find)


def find_records(file: File, rows: Any) -> Any:
    """Returns the record that each of some of a file's rows came from. Both are arrays."""
    return rows if file._find_records is None else file._find_records(file, rows)  # noqa: SLF001


def get_tag(file: File) -> str | None:
    """Returns a file's ETag or the like, if its store has shown one so far."""
    return file._tag[0] if file._tag else None  # noqa: SLF001


def read_whole(file: File) -> bytes:
    """Returns a file's bytes. A small local one takes half as long as through `open`."""
    if not isinstance(get_store(file), LocalStore):
        with file.open() as stream:
            return stream.read()
    with io.FileIO(file.path) as local:
        content = local.read(file.size)
        if len(content) < file.size:  # the system may give less than was asked for
            content += local.readall()
        if has_changed(file, local.fileno()):
            raise make_changed_error(file)
    return content


def check_unchanged(file: File, now: Entry) -> None:
    """Raises DataError unless a remote file has its size, and its tag or else its time."""
    tag = get_tag(file)
    is_same = now.tag == tag if tag and now.tag else _is_same_time(file.modified, now.modified)
    if now.size != file.size or not is_same:
        raise make_changed_error(file)
    if now.tag and not tag:
        file._tag.append(now.tag)  # noqa: SLF001


def _is_same_time(listed: int | None, now: int | None) -> bool:
    if not (listed and now):
        return True
    # A listing may have milliseconds, where a header has only whole seconds.
    is_rounded = listed % SECOND == 0 or now % SECOND == 0
    return abs(listed - now) < SECOND if is_rounded else listed == now


def has_changed(file: File, descriptor: int) -> bool:
    """Returns whether an open local file is no longer as it was listed."""
    found = os.fstat(descriptor)
    return (found.st_size, found.st_mtime_ns) != (file.size, file.modified)


def make_changed_error(file: File) -> DataError:
    """Returns the error for a file that is no longer as it was listed."""
    return DataError(
        "the file has changed since it was listed; open the data set again", file=file.path
    )


class ArrowStore:
    """What the local and the remote store share: the work that pyarrow's filesystem does."""

    @property
    def filesystem(self) -> fs.FileSystem:
        raise NotImplementedError

    def translate(self, path: str) -> str | bytes:
        """Returns a path as the filesystem names it. As bytes, it need not be UTF-8."""
        return os.fsencode(path)

    def stat(self, path: str) -> Entry | None:
        (info,) = self.filesystem.get_file_info([self.translate(path)])
        if info.type == fs.FileType.Unknown and self.filesystem.type_name == "local":
            raise DataError("this is a pipe or a device; only regular files can be read", file=path)
        return None if info.type == fs.FileType.NotFound else make_entry(path, info)

    def move(self, path: str, target: str) -> None:
        self.filesystem.move(self.translate(path), self.translate(target))

    def remove(self, path: str) -> None:
        if entry := self.stat(path):
            delete = self.filesystem.delete_dir if entry.is_folder else self.filesystem.delete_file
            delete(self.translate(path))


def make_entry(path: str, info: fs.FileInfo) -> Entry:
    """Returns pyarrow's description of a file or folder as an Entry with the given path."""
    is_folder = info.type == fs.FileType.Directory
    return Entry(path, is_folder, info.size or 0, info.mtime_ns)


def make_dangling_entry(path: str) -> Entry:
    """Lists a link to nothing as a file, so that reading it fails rather than skips its rows."""
    return Entry(path, is_folder=False, size=1)


class LocalStore(ArrowStore):
    """This machine's files. Each method here keeps a promise that pyarrow's would not."""

    filesystem = fs.LocalFileSystem()

    def children(self, folder: str) -> Iterator[Entry]:
        # pyarrow's listing drops dangling links, and cannot give a name that is not UTF-8.
        for name in os.listdir(folder or "."):
            path = os.path.join(folder, name)
            with suppress(DataError):  # a pipe or a device in a folder is not data
                yield self.stat(path) or make_dangling_entry(path)

    def open(self, file: File) -> BinaryIO:
        return io.BufferedReader(_CheckedFile(file), BUFFER_BYTES)

    @contextmanager
    def create(self, path: str) -> Iterator[BinaryIO]:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())  # the journal of a write must not list what a crash can lose


class _CheckedFile(io.FileIO):
    """Checks after each read that the file is as it was listed, so none mixes two versions."""

    def __init__(self, file: File) -> None:
        super().__init__(file.path)
        self._file = file
        self._check()

    def readinto(self, buffer: Buffer) -> int | None:
        count = super().readinto(buffer)
        self._check()
        return count

    def readall(self) -> bytes:
        content = super().readall()
        self._check()
        return content

    def _check(self) -> None:
        if has_changed(self._file, self.fileno()):
            self.close()
            raise make_changed_error(self._file)
