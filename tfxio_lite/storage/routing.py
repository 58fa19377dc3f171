"""Decides which store holds each of the paths and URLs that a user gives."""

import errno
import os
import re
from urllib.parse import unquote

from tfxio_lite.storage.files import LocalStore, Store
from tfxio_lite.storage.remote import HttpStore, RemoteStore
from tfxio_lite.storage.urls import Url, is_url, parse_url, show_path


class Router:
    """Takes the logins and options out of URLs, and keeps them for the stores that need them.

    A place is the part of a URL that one store serves: a bucket, a host, or one HTTP file.

    Args:
        store: The store of all paths. Without one, each path's scheme decides.
    """

    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._local = LocalStore()
        self._urls: dict[str, Url] = {}  # by place
        self._stores: dict[str, Store] = {}  # by place

    @property
    def has_filesystem(self) -> bool:
        """Whether the user gave a filesystem, or a URL with a login or options."""
        has_options = any(url.login or url.query for url in self._urls.values())
        return has_options or isinstance(self._store, RemoteStore)

    def add(self, pattern: str) -> str:
        """Returns a local path made absolute, or a URL without its login and options."""
        if is_url(pattern):
            return self._add_url(parse_url(pattern))
        if self._store:
            return pattern
        if not pattern:
            raise FileNotFoundError(errno.ENOENT, "the path is empty", pattern)
        if show_path(pattern) != pattern and not os.path.lexists(pattern):
            reason = 'no such file; a URL must be a string that starts with its scheme and "://"'
            raise FileNotFoundError(errno.ENOENT, reason, show_path(pattern))
        # Workers and later reads may run in another folder.
        return os.path.join(os.getcwd(), os.path.expanduser(pattern))

    def spell(self, path: str) -> str:
        """Returns how a user writes a path from `add`, so that `add` makes the same path of it."""
        if self._store or not is_url(path) or parse_url(path).is_http:
            return path
        return re.sub("%(?=[0-9A-Fa-f]{2})", "%25", path)

    def get_store(self, pattern: str) -> Store:
        """Returns the store that holds a path from `add`, or one below it."""
        if not is_url(pattern):
            return self._store or self._local
        scheme, _, rest = pattern.partition("://")
        place = pattern if pattern in self._urls else f"{scheme}://{rest.partition('/')[0]}"
        url = self._urls.get(place) or parse_url(pattern)
        if self._store and not self._is_for_given_http_client(url):
            return self._store
        if place not in self._stores:
            if isinstance(self._store, RemoteStore):
                self._stores[place] = HttpStore(self._store.filesystem, url)
            else:
                self._stores[place] = RemoteStore.for_url(url)
        return self._stores[place]

    def _is_for_given_http_client(self, url: Url) -> bool:
        """Returns whether the user's filesystem is fsspec's for HTTP, and the URL is for that."""
        wrapped = self._store.wrapped if isinstance(self._store, RemoteStore) else None
        return url.is_http and wrapped is not None and "http" in wrapped.protocol

    def _add_url(self, url: Url) -> str:
        if self._store and not self._is_for_given_http_client(url):
            return url.shown
        if url.scheme == "file" and url.host in ("", "localhost") and os.sep == "/":
            return _decode_escapes(url.path)
        # Paths tell files apart, so a place that comes again with other options gets a number.
        named = url
        number = 1
        while True:
            known = self._urls.setdefault(_get_place(named), url)
            if (known.login, known.query) == (url.login, url.query):
                return named.shown if url.is_http else _decode_escapes(named.shown)
            number += 1
            named = url._replace(host=f"{url.host}#{number}")


def _decode_escapes(pattern: str) -> str:
    """Reads "%20" and the like as pyarrow does. A percent sign before two hex digits is "%25"."""
    return unquote(pattern, errors="surrogateescape")


def _get_place(url: Url) -> str:
    """Returns a URL's place. For HTTP that is the file, since a query belongs to one file."""
    return url.shown if url.is_http else url._replace(path="").shown
