"""Keeps what is costly to learn of a file in the user's cache, `$XDG_CACHE_HOME/tfxio_lite`.

The cache only saves time: whatever is wrong with it, the caller gets the same bytes. Its entries
can hold some of the user's data, so the folder is private.

An entry is one file, named by a digest of its key. It holds a header, a table of its parts, and the
parts. Its builder locks a draft, fills it and renames it, so no lock file is left behind.
"""

import hashlib
import io
import itertools
import os
import re
import stat
import struct
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO, NamedTuple, TypeVar, overload

from isal.isal_zlib import crc32

from tfxio_lite.hashing import digest_fully
from tfxio_lite.storage.files import File, LocalStore, get_store, get_tag
from tfxio_lite.storage.memory_store import MemoryStore
from tfxio_lite.storage.overlap import ViewStore
from tfxio_lite.storage.sidecar import digest_ends

T = TypeVar("T")
Build = Callable[[], Sequence[bytes]]

_VERSION = 1  # of an entry's layout
_HEADER = struct.Struct("<32sQ")  # a digest of the entry's name and table, and the table's size
_TABLE_ROW = struct.Struct("<QI")  # a part's size and checksum
_NAME = re.compile(r"[0-9a-f]{64}(\.draft)?")
_DRAFT = ".draft"
_LARGE_NAME = re.compile(r"[0-9a-f]{64}-\d+\.(rows|temporary)(\.draft)?")
_LASTING, _TEMPORARY = ".rows", ".temporary"
_UNUSED_SECONDS = 30 * 24 * 3600  # after which a large entry is removed
_SMALL_BYTES = 2**16  # an entry up to this size is read whole
_DISK_BLOCK_BYTES = 4096
_TRIMS_PER_FILL = 64
_MOST_BYTES = 2**30

# A forked child shares its parent's locks for as long as it has their files open.
_open_drafts: set[io.FileIO] = set()
_no_fork = threading.RLock()


def _close_drafts_in_child() -> None:
    while _open_drafts:
        _open_drafts.pop().close()
    _no_fork.release()


if sys.platform != "win32":
    import fcntl

    os.register_at_fork(
        before=_no_fork.acquire,
        after_in_parent=_no_fork.release,
        after_in_child=_close_drafts_in_child,
    )


def find_version(file: File) -> object | None:
    """Returns plain data that changes whenever a file does, or None if there is no such sign."""
    store = get_store(file)
    if isinstance(store, ViewStore):
        version = find_version(store.original)
        return None if version is None else (version, file.size)
    if isinstance(store, MemoryStore) or file.modified is None:
        return None
    if not isinstance(store, LocalStore):
        ends = digest_ends(file)  # this read also finds the tag
        return file.path, file.size, file.modified, ends, get_tag(file)
    try:
        found = os.stat(file.path)
    except OSError:
        return None
    if (found.st_size, found.st_mtime_ns) != (file.size, file.modified):
        return None
    # A tool that rewrites a file can restore its modification time, but not its change time.
    return os.path.abspath(file.path), file.size, file.modified, found.st_ctime_ns, found.st_ino


def remember(key: object | None, build: Build, *, most_bytes: int = _MOST_BYTES) -> Sequence[bytes]:
    """Returns the parts that `build` makes, from the cache if they are there.

    Of the threads and processes that ask for one key, one builds and the others wait.

    Args:
        key: Plain data, whose `repr` names all that the parts depend on. None keeps nothing.
        build: Makes the parts, the same each time. Its errors pass through.
        most_bytes: About how large the cache may grow. The least recently used entries go first.

    Returns:
        The parts, which threads may share. Those of a large entry are read when they are asked
        for, and if the entry is damaged or gone by then, `build` is called then.
    """
    if key is None or (folder := _find_folder()) is None:
        return build()
    name = digest_fully((_VERSION, key))
    entry = _Entry(folder, name, build, most_bytes)
    parts = entry.load(lazily=True)
    return entry.load_or_build(lazily=True) if parts is None else parts


def _find_folder() -> str | None:
    base = os.environ.get("XDG_CACHE_HOME", "")
    if not os.path.isabs(base):
        base = os.path.expanduser("~/.cache")
    folder = os.path.join(base, "tfxio_lite")
    is_usable = sys.platform != "win32" and os.path.isabs(folder) and _make_private(folder)
    return folder if is_usable else None


def _make_private(folder: str) -> bool:
    """Makes a folder if need be, and returns whether it is now this user's alone."""
    try:
        if not os.path.isdir(folder):
            os.makedirs(os.path.dirname(folder), 0o700, exist_ok=True)
            with suppress(FileExistsError):
                os.mkdir(folder, 0o700)
                os.chmod(folder, 0o700)  # whatever the umask
        found = os.stat(folder)
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid():
            return False
        if found.st_mode & 0o077:
            os.chmod(folder, found.st_mode & 0o700)
    except OSError:
        return False
    return True


class _Part(NamedTuple):
    """Where a part lies in its entry's file."""

    start: int
    size: int
    checksum: int


class _Entry(NamedTuple):
    """A key's file, and the way to make it."""

    folder: str
    name: str
    build: Build
    most_bytes: int

    @property
    def path(self) -> str:
        return os.path.join(self.folder, self.name)

    def load(self, *, lazily: bool) -> Sequence[bytes] | None:
        """Returns the stored parts, or None if they are missing or damaged."""
        with suppress(OSError, struct.error), io.FileIO(self.path) as stream:
            found = os.fstat(stream.fileno())
            is_whole = found.st_size <= _SMALL_BYTES or not lazily
            content = stream.read(found.st_size if is_whole else _HEADER.size)
            digest, table_size = _HEADER.unpack_from(content)
            if not is_whole:
                content += stream.read(min(table_size, found.st_size))
            table = content[_HEADER.size : _HEADER.size + table_size]
            if digest != self._digest(table) or found.st_uid != os.geteuid():
                return None
            with suppress(OSError):  # many filesystems do not note a read by themselves
                os.utime(stream.fileno(), ns=(time.time_ns(), found.st_mtime_ns))
            rows = list(_TABLE_ROW.iter_unpack(table))
            starts = itertools.accumulate((n for n, _ in rows), initial=_HEADER.size + table_size)
            places = [_Part(start, *row) for start, row in zip(starts, rows, strict=False)]
            if not is_whole:
                return _LazyParts(self, places)
            parts = [content[start : start + size] for start, size, _ in places]
            if _make_table(parts) == table:
                return parts
        return None

    def load_or_build(self, *, lazily: bool) -> Sequence[bytes]:
        """Waits for any other builder, and builds the parts unless that one has stored them."""
        with ExitStack() as stack:
            draft = None
            with suppress(OSError):
                if _make_private(self.folder):
                    draft = stack.enter_context(_lock(self.path + _DRAFT, wait=True))
            if (parts := self.load(lazily=lazily)) is not None:
                return parts
            parts = self.build()
            size = 0
            with suppress(OSError):
                size = self._store(parts, draft) if draft else 0
        # A trim lists the whole folder, so it has a chance in proportion to the bytes stored.
        chance = max(size, _DISK_BLOCK_BYTES) * _TRIMS_PER_FILL / self.most_bytes
        lot = int(self.name, 16) / 16 ** len(self.name)  # the digest, as a number from 0 to 1
        if size and lot < chance:
            _trim(self.folder, self.most_bytes)
        if lazily and size > _SMALL_BYTES:  # so that the builder need not hold them either
            return self.load(lazily=True) or parts
        return parts

    def _store(self, parts: Sequence[bytes], draft: io.FileIO) -> int:
        """Returns the size of the new file, or 0 if there is no room for it."""
        table = _make_table(parts)
        content = b"".join([_HEADER.pack(self._digest(table), len(table)), table, *parts])
        draft.truncate(0)  # a killed builder may have begun it
        if len(content) > self.most_bytes or draft.write(content) != len(content):
            return 0
        os.replace(self.path + _DRAFT, self.path)
        return len(content)

    def _digest(self, table: bytes) -> bytes:
        return hashlib.sha256(self.name.encode() + table).digest()


def _make_table(parts: Sequence[bytes]) -> bytes:
    return b"".join(_TABLE_ROW.pack(len(part), crc32(part)) for part in parts)


class _LazyParts(Sequence[bytes]):
    """Reads a part when it is asked for. Once that fails, all parts are held in memory."""

    def __init__(self, entry: _Entry, places: list[_Part]) -> None:
        self._entry = entry
        self._places = places
        self._held: Sequence[bytes] | None = None
        self._locks: dict[int, threading.Lock] = {}  # by process, as a fork may copy a held one

    def __len__(self) -> int:
        return len(self._places)

    @overload
    def __getitem__(self, index: int) -> bytes: ...
    @overload
    def __getitem__(self, index: slice) -> list[bytes]: ...
    def __getitem__(self, index: int | slice) -> bytes | list[bytes]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        start, size, checksum = self._places[index]
        if self._held is None:
            with suppress(OSError), io.FileIO(self._entry.path) as stream:
                stream.seek(start)
                part = stream.read(size)
                if (len(part), crc32(part)) == (size, checksum):
                    return part
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            if self._held is None:
                self._held = self._entry.load_or_build(lazily=False)
            return self._held[index]


class LargeEntry(NamedTuple):
    """A file that its user lays out and checks. It is outside the bound on the cache's size.

    A temporary one stays locked by its builder, so one that nobody has locked is litter.
    """

    path: str

    @staticmethod
    def of(folder: str | None, name: str, *, is_lasting: bool) -> "LargeEntry":
        """Returns the entry that a SHA-256 names. With no folder, it is in the user's cache."""
        if sys.platform == "win32":
            raise OSError("Cache needs file locks that Windows does not have")
        if folder is None:
            if (base := _find_folder()) is None:
                raise OSError("the user's cache folder cannot be used; pass a folder to Cache")
            folder = os.path.join(base, "rows")
        suffix = _LASTING if is_lasting else _TEMPORARY
        return LargeEntry(os.path.join(folder, f"{name}-{os.geteuid()}{suffix}"))

    def load_or_build(
        self, load: Callable[[str], T | None], write: Callable[[BinaryIO], None], owner: object
    ) -> T:
        """Returns what `load` makes of the file. If that is None, one process writes it anew.

        Args:
            owner: A temporary file is removed when this is freed, or the process ends.
        """
        folder = os.path.dirname(self.path)
        os.makedirs(folder, 0o700, exist_ok=True)
        found = self._load(load)
        _sweep(folder)
        if found is not None:
            return found
        with _lock(self.path + _DRAFT, wait=True) as draft:
            if (found := self._load(load)) is not None:
                return found
            draft.truncate(0)  # a killed builder may have begun it
            with open(draft.fileno(), "wb", closefd=False) as stream:
                write(stream)
            if (found := load(self.path + _DRAFT)) is None:
                raise OSError(f"{self.path} was changed while it was written; use a local folder")
            os.replace(self.path + _DRAFT, self.path)
        if self.path.endswith(_TEMPORARY):
            held = ExitStack()
            held.callback(_remove_own, self.path, os.getpid())
            with suppress(OSError):  # a sweep has it, or the filesystem has no locks
                held.enter_context(_lock(self.path, wait=False))
            weakref.finalize(owner, held.close)
        return found

    def _load(self, load: Callable[[str], T | None]) -> T | None:
        with suppress(FileNotFoundError):
            if os.stat(self.path).st_uid == os.geteuid():
                with suppress(OSError):
                    os.utime(self.path)
                return load(self.path)
        return None


def _remove_own(path: str, builder: int) -> None:
    if os.getpid() == builder:  # and not its forked child
        with suppress(OSError):
            os.remove(path)


def _sweep(folder: str) -> None:
    """Removes the large entries that killed processes left, and those that are long unused."""
    for name in filter(_LARGE_NAME.fullmatch, os.listdir(folder)):
        path = os.path.join(folder, name)
        with suppress(OSError):
            if not name.endswith(_LASTING):
                with _lock(path, wait=False):
                    continue  # the end of the lock removes it
            if os.stat(path).st_mtime < time.time() - _UNUSED_SECONDS:
                os.remove(path)


@contextmanager
def _lock(path: str, *, wait: bool) -> Iterator[io.FileIO]:
    """Gives a draft that nobody else holds, and then removes it unless it was renamed.

    The system ends the lock of a killed process. filelock is not used: whether its locks survive a
    fork depends on its version, and it can make the user's own `os.fork` raise.
    """
    while True:
        with _open_draft(path) as draft:
            try:
                fcntl.flock(draft, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            except OSError:
                if not wait:  # otherwise the filesystem has no locks, and each process builds
                    raise
            if _is_at(draft, path):  # the last holder may have renamed or removed it
                try:
                    yield draft
                finally:
                    with suppress(OSError):
                        if _is_at(draft, path):
                            os.remove(path)
                return


@contextmanager
def _open_draft(path: str) -> Iterator[io.FileIO]:
    with _no_fork:
        draft = io.FileIO(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600), "w")
        _open_drafts.add(draft)
    try:
        os.fchmod(draft.fileno(), 0o600)  # whatever the umask
        yield draft
    finally:
        with _no_fork, suppress(OSError):
            _open_drafts.discard(draft)
            draft.close()


def _is_at(draft: io.FileIO, path: str) -> bool:
    try:
        return not draft.closed and os.path.samestat(os.fstat(draft.fileno()), os.stat(path))
    except FileNotFoundError:
        return False


def _trim(folder: str, most_bytes: int) -> None:
    """Removes the drafts of killed builders, and the least recently used entries beyond a size."""
    entries = []
    with suppress(OSError):
        for name in filter(_NAME.fullmatch, os.listdir(folder)):
            path = os.path.join(folder, name)
            with suppress(OSError):
                if name.endswith(_DRAFT):
                    with _lock(path, wait=False):
                        continue  # the end of the lock removes it
                found = os.stat(path)
                entries.append((found.st_atime_ns, max(found.st_size, _DISK_BLOCK_BYTES), path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size
        if total > most_bytes:
            with suppress(OSError):
                os.remove(path)
