"""Refuses a folder whose files' names show that rows are missing from it, or are in it twice."""

import os
import re
from collections.abc import Sequence

from tfxio_lite.errors import DataError
from tfxio_lite.storage.files import File

_SHARD = re.compile(r"(?P<prefix>.*\D|)(?P<number>\d+)-of-(?P<total>\d+)(?P<suffix>.*)")
_COMPRESSED = re.compile(r"\.(gz|gzip|zst|zstd|bz2|xz|lz4|zip|snappy)$")
_COPIED = re.compile(r"( \(\d+\)| - Copy| copy( \d+)?)(?=\.|$)")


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
        for folder in sorted({folder for folder, _ in shards}):
            numbers = {number for at, number in shards if at == folder}
            first = int(int(total) in numbers)  # some writers count from 1
            lost = next((n for n in range(first, first + int(total)) if n not in numbers), None)
            if lost is not None:
                shard = shards[folder, min(numbers)]
                name = f"{prefix}{lost:0{len(shard['number'])}}-of-{total}{shard['suffix']}"
                reason = "this shard is missing; to read the others, give a list or a glob"
                raise DataError(reason, file=f"{folder}/{name}")


def refuse_copies(files: Sequence[File]) -> None:
    """Raises a DataError for a file beside its compressed form, or beside a copy of itself."""
    by_path = {file.path: file for file in files}
    for file in files:
        folder = file.path.removesuffix(file.name)
        original = by_path.get(folder + _COMPRESSED.sub("", file.name), file)
        copied = by_path.get(folder + _COPIED.sub("", file.name), file)
        if original == file and copied.size == file.size:
            original = copied
        if original != file and file.size:
            raise DataError(
                f"this seems to be a copy of {original.name}, so its rows would come twice; choose "
                "the files with a list or a glob",
                file=file.path,
            )
