"""Goes by files' names to find rows that are missing from a folder, or are in it twice."""

import os
import re
from collections.abc import Callable, Sequence

from tfxio_lite.errors import DataError
from tfxio_lite.storage.files import File

_SHARD = re.compile(r"(?P<prefix>.*\D|)(?P<number>\d+)-of-(?P<total>\d+)(?P<suffix>.*)")
_CODECS = "gz|gzip|zst|zstd|bz2|xz|lz4|zip|snappy|zlib|deflate"
CODEC_SUFFIX = re.compile(rf"\.({_CODECS})$")
_DATA = r"\.([ct]sv|txt|(nd)?jsonl?|parquet|pq|avro|arrow|feather|tfrecords?|rec)(?![a-z])"
_ORDINARY = rf"{_CODECS}|log|train|val|valid|validation|dev|test|eval|(part|shard|chunk)?[\d_:T-]+"
# In both, the first group is the name of the file that this one is a backup or a draft of.
# The first finds an ending after the last suffix of data that is not ordinary, as in a.csv.x7Fq2.
_UNKNOWN_TAIL = re.compile(
    rf"(?i)(.*{_DATA}[^.]*(\.({_ORDINARY}))*)(?!.*{_DATA})\.(?!({_ORDINARY}|\d+-of-\d+)(\.|$)).*"
)
_TEMPORARY = re.compile(
    r"(?i)#?(.+?)(~|#|(?<=[a-z])\.part|\.(bak\d*|backup|old|orig|te?mp|tempstate\d*|_COPYING_"
    r"|inprogress|incomplete|(cr)?download|gstmp|partial|filepart))"
)
_CACHE = re.compile(r"cache-[0-9a-f]{16}.*\.arrow")  # as Hugging Face's `map` leaves them
_COPIED = re.compile(r"( ?\(\d+\)| - Copy| copy( \d+)?)(?=(\.[^/]*)?$)")
REMEDY = "or choose the files with a list or a glob"

_Series = dict[tuple[str, int], re.Match[str]]  # the shards' names, by folder and number


def leave_out_temporary(files: Sequence[File], is_known: Callable[[File], bool]) -> list[File]:
    """Leaves out backups and drafts of other files, and refuses those whose original is not there.

    Args:
        is_known: Whether a name's end has a meaning, even after the suffix of some data.
    """
    originals = {}
    for file in files:
        name = CODEC_SUFFIX.sub("", file.name)
        found = _UNKNOWN_TAIL.fullmatch(name)
        if not found or is_known(file):
            found = _TEMPORARY.fullmatch(name)
        if found:
            originals[file] = file.path.removesuffix(file.name) + CODEC_SUFFIX.sub("", found[1])
    kept = [file for file in files if file not in originals and not _CACHE.fullmatch(file.name)]
    paths = {CODEC_SUFFIX.sub("", file.path) for file in kept if file.size} if originals else set()
    paths |= {os.path.splitext(path)[0] for path in paths}  # a.bak is of a.csv
    for file, original in originals.items():
        if original not in paths:
            reason = "by its name, this file is a backup or still on its way; wait for it, rename"
            raise DataError(f"{reason} it, {REMEDY}", file=file.path)
    return kept


def refuse_copies(files: Sequence[File]) -> None:
    """Raises a DataError for a file beside its compressed form, or beside a copy of itself."""
    sizes = {file.path: file.size for file in files}
    for path, size in sizes.items():
        original = _COPIED.sub("", path)
        if original == path or sizes.get(original) != size:
            original = CODEC_SUFFIX.sub("", path)
        if size and original != path and original in sizes:
            reason = f"this seems to be a copy of {os.path.basename(original)}; move it, {REMEDY}"
            raise DataError(reason, file=path)


def refuse_broken_series(files: Sequence[File]) -> None:
    """Raises a DataError if a `-0000i-of-0000N` series has a gap, or was written twice."""
    series: dict[tuple[str, str], _Series] = {}  # by prefix and total
    firsts: dict[tuple[str, str], re.Match[str]] = {}
    for file in files:
        if shard := _SHARD.fullmatch(file.name):
            folder, number = os.path.dirname(file.path), int(shard["number"])
            shards = series.setdefault((shard["prefix"], shard["total"]), {})
            other = firsts.setdefault((folder, shard["prefix"]), shard)
            if (folder, number) in shards or other["total"] != shard["total"]:
                reason = f"this shard and {other[0]} are of two runs; move one run's away, {REMEDY}"
                raise DataError(reason, file=file.path)
            shards[folder, number] = shard
    for shards in series.values():
        _refuse_gaps(shards)


def _refuse_gaps(shards: _Series) -> None:
    total = int(next(iter(shards.values()))["total"])
    if len(shards) == len({number for _, number in shards}) == total:
        return  # which may be one series over several folders
    by_folder = {folder: shard for (folder, _), shard in shards.items()}
    for folder, shard in by_folder.items():
        first = 1 if (folder, total) in shards else 0  # some writers count from 1
        for number in range(first, first + total):
            if (folder, number) not in shards:
                digits = str(number).zfill(len(shard["number"]))
                name = f"{shard['prefix']}{digits}-of-{shard['total']}{shard['suffix']}"
                reason = f"this shard is missing; fetch it, {REMEDY}"
                raise DataError(reason, file=f"{folder}/{name}")
