"""Files on any pyarrow or fsspec filesystem, read in large ranges."""

import datetime
import errno
import os
import pickle
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias, TypeVar, Union
from urllib.parse import quote

import pyarrow as pa
from pyarrow import fs

from tfxio_lite.storage import fsspec_listing
from tfxio_lite.storage.download import Download
from tfxio_lite.storage.files import (
    SECOND,
    ArrowStore,
    Entry,
    File,
    check_unchanged,
    get_tag,
    join_path,
    make_changed_error,
    make_entry,
)
from tfxio_lite.storage.overlap import REQUESTS
from tfxio_lite.storage.retries import retry, try_once
from tfxio_lite.storage.urls import Url, hide_secrets, is_url, parse_url

if TYPE_CHECKING:
    import fsspec

T = TypeVar("T")
Filesystem: TypeAlias = Union["fs.FileSystem", "fsspec.AbstractFileSystem"]

_FIRST_PID = os.getpid()
_inherited: list[object] = []  # never freed, as that would end the parent's connections
_MOST_HANDLES = 2**13


def allow_many_requests() -> None:
    """Enlarges Arrow's pool for I/O. An S3 client made after this has as many connections."""
    if pa.io_thread_count() < REQUESTS:
        pa.set_io_thread_count(REQUESTS)


class RemoteStore(ArrowStore):
    """A pyarrow or fsspec filesystem. Paths stay as the user gave them, with a scheme or none.

    Args:
        filesystem: The client, of which each forked process makes its own copy.
        root: What the filesystem calls the host of the URL that it was made from.
    """

    def __init__(self, filesystem: Filesystem, root: str | None = None) -> None:
        if not isinstance(filesystem, fs.FileSystem):
            if not hasattr(filesystem, "_strip_protocol"):
                kind = type(filesystem).__name__
                raise TypeError(f"filesystem must be pyarrow's or fsspec's, not a {kind}")
            filesystem.invalidate_cache()  # or it would list the files as they once were
            filesystem = fs.PyFileSystem(fs.FSSpecHandler(filesystem))
        self._filesystem = filesystem
        self._pid = _FIRST_PID  # a filesystem that is given after a fork may be from before it
        self._root = root
        # Opening a file on S3 takes a request. A handle holds no connection, so threads share it.
        self._s3_handles: dict[tuple[str, int, int | None], pa.NativeFile] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_s3_handles": {}}

    @property
    def filesystem(self) -> fs.FileSystem:
        """This process's client. Processes that shared one would read each other's replies."""
        if self._pid != os.getpid():
            _inherited.append((self._filesystem, self._s3_handles))
            self._s3_handles = {}
            # One that cannot be pickled cannot be made again.
            with suppress(pickle.PicklingError, TypeError, AttributeError):
                self._filesystem = pickle.loads(pickle.dumps(self._filesystem))
            self._pid = os.getpid()
        return self._filesystem

    @property
    def wrapped(self) -> "fsspec.AbstractFileSystem":
        """The fsspec filesystem inside `filesystem`, or None."""
        return getattr(getattr(self.filesystem, "handler", None), "fs", None)

    @property
    def _type_name(self) -> str:
        """pyarrow's name for the filesystem, or for the one that it is a subtree of."""
        return str(getattr(self.filesystem, "base_fs", self.filesystem).type_name)

    @property
    def _is_s3(self) -> bool:
        return self._type_name == "s3"

    @staticmethod
    def for_url(url: Url) -> "RemoteStore":
        """Returns pyarrow's filesystem for a URL's scheme, or else fsspec's."""
        top = url._replace(path="/").whole
        allow_many_requests()
        try:
            return RemoteStore(*fs.FileSystem.from_uri(top))
        except pa.ArrowException as error:
            refusal = hide_secrets(str(error))
        try:
            import fsspec

            if url.is_http:  # a signed query must be sent exactly as it is
                return HttpStore(fsspec.filesystem("http", encoded=True), url)
            return RemoteStore(fsspec.core.url_to_fs(top)[0], f"{url.scheme}://{url.host}")
        except (ImportError, ValueError) as other:
            other_refusal = hide_secrets(str(other))
        raise ValueError(
            f"neither pyarrow ({refusal}) nor fsspec ({other_refusal}) has a filesystem for "
            f"{url.scheme}://; pass one as filesystem="
        )

    def translate(self, path: str) -> str:
        if self._root is not None:
            below = path.partition("://")[2].partition("/")[2]
            if self.wrapped and is_url(self._root):
                path = f"{self._root}/{below}"
            elif not self.wrapped:
                path = join_path(self._root, below)
        if self.wrapped:
            return str(self.wrapped._strip_protocol(path))  # noqa: SLF001 - it has no public name
        rest = path.partition("://")[2] or path
        if self.filesystem.type_name == "hdfs" and rest != path:  # the host is the filesystem's
            rest = "/" + rest.partition("/")[2]
        return rest.rstrip("/") or rest

    def send(self, request: Callable[[], T], action: str, path: str) -> T:
        """Returns a request's result, with retries unless the client is pyarrow's own."""
        return (retry if self.wrapped else try_once)(request, action, path)

    def stat(self, path: str) -> Entry | None:
        try:
            entry = self.send(lambda: self._look_up(path), "look up", path)
        except FileNotFoundError:
            return None
        # Some tools mark a folder with an empty object of its name.
        if not entry.is_folder and not entry.size and self._has_children(path):
            return Entry(path, is_folder=True)
        return entry

    def _has_children(self, path: str) -> bool:
        if self._type_name == "gcs":  # its error for listing a file looks like any other failure
            below = self.translate(path) + "/"
            info = self.send(lambda: self.filesystem.get_file_info(below), "look up", path)
            return bool(info.type == fs.FileType.Directory)
        try:
            return any(self.children(path))
        except (FileNotFoundError, NotADirectoryError):
            return False

    def _look_up(self, path: str) -> Entry:
        if self.wrapped:
            return fsspec_listing.look_up(self.wrapped, self.translate(path), path)
        if entry := super().stat(path):
            return entry
        raise FileNotFoundError(errno.ENOENT, "no such file", path)

    def fetch_version(self, file: File) -> Entry:
        """Asks the store what a file is like now, past any cache of the client's."""
        inner = self.translate(file.path)
        if self.wrapped:
            self.wrapped.invalidate_cache(inner)
        if not self._is_s3:
            return self._look_up(file.path)
        handle = self._open_on_s3(file)  # only this shows the ETag
        size, headers = handle.size(), handle.metadata()
        time = headers.get("Last-Modified", b"").decode().replace("Z", "+00:00")
        modified = int(datetime.datetime.fromisoformat(time).timestamp()) * SECOND if time else None
        tag = headers.get("ETag", b"").decode() or None
        return Entry(file.path, is_folder=False, size=size, modified=modified, tag=tag)

    def connect(self, file: File) -> pa.NativeFile:
        """Opens a file for ranges. It is the caller who checks that the file is unchanged."""
        inner = self.translate(file.path)
        if self.wrapped:  # pyarrow would first ask `isfile`, which is false after any failure
            return pa.PythonFile(self.wrapped.open(inner, "rb"), "r")
        if not self._is_s3:
            return self.filesystem.open_input_file(inner)
        handle = self._s3_handles.get((file.path, file.size, file.modified))
        return self._open_on_s3(file) if handle is None else handle

    def disconnect(self, source: pa.NativeFile) -> None:
        """Gives up what `connect` returned."""
        if not self._is_s3:
            with suppress(OSError):
                source.close()

    def _open_on_s3(self, file: File) -> pa.NativeFile:
        handle = self.filesystem.open_input_file(self.translate(file.path))
        if len(self._s3_handles) >= _MOST_HANDLES:
            self._s3_handles.clear()
        self._s3_handles[file.path, handle.size(), file.modified] = handle
        return handle

    def children(self, folder: str) -> Iterator[Entry]:
        return iter(self.send(lambda: self._list(folder), "list", folder))

    def _list(self, folder: str) -> list[Entry]:
        inner = self.translate(folder)
        if self.wrapped:
            return list(fsspec_listing.list_folder(self.wrapped, inner, folder))
        return [
            make_entry(join_path(folder, info.path.rstrip("/").rpartition("/")[2]), info)
            for info in self.filesystem.get_file_info(fs.FileSelector(inner))
            if info.path.strip("/") != inner.strip("/")  # not the object that marks the folder
        ]

    def open(self, file: File) -> BinaryIO:
        return _Download(self, file).to_stream()

    def create(self, path: str) -> pa.NativeFile:
        inner = self.translate(path)
        if self.filesystem.type_name not in ("s3", "gcs"):  # there, folders would be objects
            self.filesystem.create_dir(inner.rpartition("/")[0] or ".")
        return self.filesystem.open_output_stream(inner, compression=None)


class HttpStore(RemoteStore):
    """The one file at an HTTP URL, whose login and query are sent with each request."""

    def __init__(self, filesystem: Filesystem, url: Url) -> None:
        super().__init__(filesystem)
        self._url = url

    def translate(self, path: str) -> str:
        url = self._url._replace(path=parse_url(path).path)
        return quote(url.whole, safe="%/:?#[]@!$&'()*+,;=")

    def stat(self, path: str) -> Entry | None:
        # With a query, another path such as that of the row counts is not ours to ask for.
        if self._url.query and parse_url(path).path != self._url.path:
            return None
        try:
            return self.send(lambda: self._look_up(path), "look up", path)
        except FileNotFoundError:
            return None

    def _look_up(self, path: str) -> Entry:
        info = self.wrapped.info(self.translate(path))
        size = len(self.fetch(path)[0]) if info["size"] is None else info["size"]
        return fsspec_listing.make_entry(path, {**info, "size": size})

    def fetch_version(self, file: File) -> Entry:
        info = self.wrapped.info(self.translate(file.path))
        size = file.size if info["size"] is None else info["size"]  # the read will show it
        return fsspec_listing.make_entry(file.path, {**info, "size": size})

    def fetch(self, path: str, wanted: range | None = None) -> tuple[bytes, Mapping[str, str]]:
        """Returns a range, or the whole file from a server that knows no ranges, and the headers.

        It uses fsspec's session itself, as fsspec's own calls drop the headers.
        """
        from fsspec.asyn import sync

        client = self.wrapped
        headers = {**client.kwargs.get("headers", {}), "Accept-Encoding": "identity"}
        if wanted is not None:
            headers["Range"] = f"bytes={wanted.start}-{wanted.stop - 1}"

        async def get() -> tuple[bytes, Mapping[str, str]]:
            session = await client.set_session()
            url = client.encode_url(self.translate(path))
            async with session.get(url, **{**client.kwargs, "headers": headers}) as answer:
                content = await answer.read()
                if answer.status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                    return b"", answer.headers  # which show that the file has become shorter
                answer.raise_for_status()
                return content, answer.headers

        content, answered = sync(client.loop, get)
        return content, answered

    def open(self, file: File) -> BinaryIO:
        return _HttpDownload(self, file).to_stream()


class _Download(Download):
    """Fetches ranges through a store's client, whose own streams would not grow their buffer.

    The file's version is checked after each range, so no byte of a replacement is handed on.
    """

    def __init__(self, store: RemoteStore, file: File) -> None:
        super().__init__(file)
        self._store = store
        self._source: pa.NativeFile | None = None

    def close(self) -> None:
        self._disconnect()
        super().close()

    def fetch(self, size: int) -> tuple[int, bytes]:
        action = f"read at byte {self._position}"
        return self._store.send(lambda: self._try_request(size), action, self._file.path)

    def _try_request(self, size: int) -> tuple[int, bytes]:
        try:
            offset, data = self._request(size)
            if not data:
                raise ConnectionError("no bytes came")
        except Exception:
            self._disconnect()
            raise
        return offset, data

    def _check(self) -> None:
        check_unchanged(self._file, self._store.fetch_version(self._file))

    def _request(self, size: int) -> tuple[int, bytes]:
        """Returns an offset, and checked bytes from there that include the one at the position."""
        if self._source is None:
            self._source = self._store.connect(self._file)
            if self._source.size() != self._file.size:
                raise make_changed_error(self._file)
        try:
            data = self._source.read_at(size, self._position)
        except (OSError, pa.ArrowInvalid):
            self._check()  # only this tells a file that is gone or shorter from another failure
            raise
        self._check()
        return self._position, data

    def _disconnect(self) -> None:
        if self._source is not None:
            self._store.disconnect(self._source)
        self._source = None


class _HttpDownload(_Download):
    """Also reads from servers that state no size, or answer a range with the whole file."""

    _store: HttpStore

    def _request(self, size: int) -> tuple[int, bytes]:
        wanted = range(self._position, self._position + size)
        data, headers = self._store.fetch(self._file.path, wanted)
        is_whole = len(data) == self._file.size
        # A server may send less than the range, so only the size that it states shows a change.
        _, is_range, stated = headers.get("Content-Range", "").partition("/")
        if not is_range and not is_whole:
            raise make_changed_error(self._file)
        if stated.isdigit() and int(stated) != self._file.size:
            raise make_changed_error(self._file)
        if not (self._shows_listed_tag(headers) and (stated.isdigit() or not is_range)):
            self._check()
        return 0 if is_whole else self._position, data

    def _shows_listed_tag(self, headers: Mapping[str, str]) -> bool:
        """Returns False if an answer leaves the version open. Another ETag is a DataError."""
        etag = fsspec_listing.clean_tag(headers.get("ETag", ""))
        if get_tag(self._file) in (None, etag, headers.get("Last-Modified")):
            return True
        if etag:
            raise make_changed_error(self._file)
        return False
