"""Reads and checks Parquet footers, and keeps them for as long as their source lives."""

import weakref
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

import pyarrow.parquet as pq

from tfxio_lite.errors import DataError
from tfxio_lite.storage.files import File, Store, get_store
from tfxio_lite.storage.overlap import is_remote

T = TypeVar("T")

# Local footers are cheap to read again. Decoded, they take several times their stored size.
_LOCAL_FOOTERS = 32  # of a source
_MOST_STORED_BYTES = 2**25  # of all sources; past this, each keeps only its last


class _Footer:
    """A file's metadata.

    Attributes:
        findings: What `find_once` keeps, by what it is.
        total_bytes: The stored size of all footers that this process holds.
    """

    total_bytes = 0

    def __init__(self, metadata: pq.FileMetaData) -> None:
        self.metadata = metadata
        self.findings: dict[object, object] = {}
        self._num_bytes = metadata.serialized_size
        _Footer.total_bytes += self._num_bytes

    def __del__(self) -> None:
        type(self).total_bytes -= self._num_bytes


_Footers = OrderedDict[tuple[str, int, int | None], _Footer]  # by path, size and time

# Each source has its own stores. So its footers go with it, and are not in its pickle.
_by_store: weakref.WeakKeyDictionary[Store, _Footers] = weakref.WeakKeyDictionary()


def read_footer(file: File) -> pq.FileMetaData:
    """Returns a file's metadata. That of a remote file is fetched once."""
    return _get_footer(file).metadata


def find_once(file: File, what: object, find: Callable[[], T]) -> T:
    """Returns what `find` gives about a file, and keeps that for as long as the file's footer."""
    findings = _get_footer(file).findings
    if what not in findings:
        findings[what] = find()
    return cast(T, findings[what])


def _get_footer(file: File) -> _Footer:
    store = get_store(file)
    footers = _by_store.setdefault(store, OrderedDict())
    key = (file.path, file.size, file.modified)  # the File itself would keep its store alive
    footer = footers.get(key)
    if footer is None:
        footer = footers[key] = _Footer(_fetch_footer(file))
        most = _LOCAL_FOOTERS if _Footer.total_bytes < _MOST_STORED_BYTES else 1
        if not is_remote(store) and len(footers) > most:
            with suppress(KeyError):  # other threads drop some too
                footers.popitem(last=False)
    return footer


def _fetch_footer(file: File) -> pq.FileMetaData:
    """Returns a file's metadata, after checking that its row counts agree."""
    with file.open() as stream:
        footer = pq.read_metadata(stream)
    counts = [footer.row_group(index).num_rows for index in range(footer.num_row_groups)]
    # Some writers leave the total at 0. pyarrow checks neither, and reads what the groups say.
    if min(counts, default=0) < 0 or footer.num_rows not in (0, sum(counts)):
        raise DataError(
            f"the footer is damaged: its row count is {footer.num_rows} for the file, but "
            f"{sum(counts)} for the row groups"
        )
    return footer
