"""Goes by files' names to find rows that are missing from a folder, or are in it twice."""

import os
import re
from collections.abc import Sequence

from tfxio_lite.errors import DataError
from tfxio_lite.storage.files import File

_SHARD = re.compile(r"(?P<prefix>.*\D|)(?P<number>\d+)-of-(?P<total>\d+)(?P<suffix>.*)")
_UNFINISHED = re.compile(
    r"\.(te?mp|tempstate\d*|_COPYING_|inprogress|incomplete|crdownload|gstmp|partial)$"
    r"|(?<=[a-z])\.part$"
)
_BACKUP = re.compile(r"(\.(bak|backup|old|orig)|~)$")
_CACHE = re.compile(r"cache-[0-9a-f]{16}.*\.arrow")  # of a Hugging Face data set's steps
_COMPRESSED = re.compile(r"\.(gz|gzip|zst|zstd|bz2|xz|lz4|zip|snappy)$")
_COPIED = re.compile(r"( \(\d+\)| - Copy| copy( \d+)?)(?=(\.[^/]*)?$)")
REMEDY = "or choose the files with a list or a glob"


def leave_out_temporary(files: Sequence[File]) -> list[File]:
    """Leaves out backups and drafts of other files. Refuses a file that is still on its way."""
    paths = {file.path for file in files}
    kept = []
    for file in files:
        original = _BACKUP.sub("", _UNFINISHED.sub("", file.path))
        if (original != file.path and original in paths) or _CACHE.fullmatch(file.name):
            continue
        if _UNFINISHED.search(file.path):
            reason = f"this file seems to be still on its way; wait for it, delete it, {REMEDY}"
            raise DataError(reason, file=file.path)
        kept.append(file)
    return kept


def refuse_copies(files: Sequence[File]) -> None:
    """Raises a DataError for a file beside its compressed form, or beside a copy of itself."""
    sizes = {file.path: file.size for file in files}
    for path, size in sizes.items():
        plain, copied = _COMPRESSED.sub("", path), _COPIED.sub("", path)
        original = copied if copied != path and sizes.get(copied) == size else plain
        if size and original != path and original in sizes:
            reason = f"this seems to be a copy of {os.path.basename(original)}; move it, {REMEDY}"
            raise DataError(reason, file=path)


def refuse_gaps(files: Sequence[File]) -> None:
    """Raises a DataError if some shards of a `-0000i-of-0000N` series are not there."""
    series: dict[tuple[str, str], dict[tuple[str, int], re.Match[str]]] = {}
    for file in files:
        if shard := _SHARD.fullmatch(file.name):
            place = os.path.dirname(file.path), int(shard["number"])
            series.setdefault((shard["prefix"], shard["total"]), {})[place] = shard
    for (prefix, total), shards in series.items():
        if len(shards) == len({number for _, number in shards}) == int(total):
            continue  # which may be one series over several folders
        for folder, shard in {folder: shard for (folder, _), shard in shards.items()}.items():
            first = int((folder, int(total)) in shards)  # some writers count from 1
            for number in range(first, first + int(total)):
                if (folder, number) not in shards:
                    name = f"{prefix}{number:0{len(shard['number'])}}-of-{total}{shard['suffix']}"
                    reason = f"this shard is missing; fetch it, {REMEDY}"
                    raise DataError(reason, file=f"{folder}/{name}")
