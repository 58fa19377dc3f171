"""Reads and checks Parquet footers, and keeps them for as long as their source lives."""

import re
import weakref
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq

from tfxio_lite.errors import DataError
from tfxio_lite.storage.files import File, Store, get_store
from tfxio_lite.storage.overlap import is_remote

# Local footers are cheap to read again. Decoded, they take several times their stored size.
_LOCAL_FOOTERS = 32  # of a source
_MOST_STORED_BYTES = 2**25  # of all sources; past this, each keeps only its last

_VALUE_BYTES = {"BOOLEAN": 1, "INT32": 4, "INT64": 8, "FLOAT": 4, "DOUBLE": 8}

# The fields of a ColumnMetaData from its path to its statistics.
_SOUND_CHUNK = rb"""
    \x19\x18 %(name)s                               # a path of one name
    \x15 %(varint)s                                 # the codec
    (?: \x16 %(varint)s ){3}                        # the number of values, and two sizes
    (?: [\x16\x26] %(varint)s )+                    # the pages' offsets
    (?: [\x1c\x2c\x3c]                              # the statistics:
        (?: [\x18\x28\x38\x48\x58\x68] %(value)s    #   a minimum or a maximum
          | [\x16\x26\x36\x46\x56\x66] %(varint)s   #   a count
          | [\x11\x12\x21\x22]                      #   whether those are exact
        )* \x00
      | [\x00\x29\x39\x49]                          # or none: the end, or the list of encodings
    )
"""


class _Footer:
    """A file's metadata.

    Attributes:
        is_sound: By leaf number, for those whose statistics have been checked.
        far_leaves: The INT96 leaves that nanoseconds cannot hold, once they have been looked for.
    """

    total_bytes = 0

    def __init__(self, metadata: pq.FileMetaData) -> None:
        self.metadata = metadata
        self.is_sound: dict[int, bool] = {}
        self.far_leaves: set[int] | None = None
        self._num_bytes = metadata.serialized_size
        _Footer.total_bytes += self._num_bytes

    def __del__(self) -> None:
        type(self).total_bytes -= self._num_bytes


_Footers = OrderedDict[tuple[str, int, int | None], _Footer]

# Each source has its own stores. So its footers go with it, and are not in its pickle.
_by_store: weakref.WeakKeyDictionary[Store, _Footers] = weakref.WeakKeyDictionary()


def read_footer(file: File) -> pq.FileMetaData:
    """Returns a file's metadata. That of a remote file is fetched once."""
    return _get_footer(file).metadata


def can_read_statistics(file: File, number: int) -> bool:
    """Tells whether pyarrow may be asked for a top-level leaf's statistics, in any row group."""
    footer = _get_footer(file)
    if number not in footer.is_sound:
        footer.is_sound[number] = has_sound_statistics(footer.metadata, number)
    return footer.is_sound[number]


def remember_far_leaves(file: File, find: Callable[[], set[int]]) -> set[int]:
    """Returns a file's INT96 leaves that nanoseconds cannot hold. `find` is called only once."""
    footer = _get_footer(file)
    if footer.far_leaves is None:
        footer.far_leaves = find()
    return footer.far_leaves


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


def has_sound_statistics(footer: pq.FileMetaData, number: int) -> bool:
    """Tells whether every minimum and maximum of a top-level leaf has the size of its type.

    A footer with a field that the pattern does not know gives False too.
    """
    leaf = pq.ParquetSchema(footer).column(number)
    if leaf.physical_type == "BYTE_ARRAY":  # which may have any size
        return True
    size = _VALUE_BYTES[leaf.physical_type]
    name = leaf.name.encode()
    pattern = _SOUND_CHUNK % {
        b"name": re.escape(_encode_varint(len(name)) + name),
        b"varint": rb"[\x80-\xff]*[\x00-\x7f]",
        b"value": re.escape(_encode_varint(size)) + b".{%d}" % size,
    }
    serialized = pa.BufferOutputStream()
    footer.write_metadata_file(serialized)
    found = re.findall(pattern, serialized.getvalue().to_pybytes(), re.VERBOSE | re.DOTALL)
    return bool(len(found) == footer.num_row_groups)


def _encode_varint(number: int) -> bytes:
    if number < 0x80:
        return bytes([number])
    return bytes([number & 0x7F | 0x80]) + _encode_varint(number >> 7)
