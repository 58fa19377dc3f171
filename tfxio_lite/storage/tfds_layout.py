"""The layout of TensorFlow Datasets: `name/1.0.0/name-train.tfrecord-00000-of-00002`."""

import json
import os
import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from tfxio_lite.errors import DataError
from tfxio_lite.storage.files import File, get_store, join_path, stat_file

_CONTAINERS = ("tfrecord", "array_record", "parquet", "riegeli")  # the first that is there is read
_SHARD = re.compile(
    rf"(?P<stem>.+-.+)\.(?P<container>{'|'.join(_CONTAINERS)})-(?P<index>\d+)-of-(?P<total>\d+)"
)
_INFO = "dataset_info.json"
_NOTES = (".json", ".labels.txt", ".subwords", ".tokens")
_FRAME_BYTES = 16  # around each record of a TFRecord file


class Counts(NamedTuple):
    """The rows of some shards, by index into the files, as dataset_info.json has them."""

    sure: dict[int, int]  # of splits whose size is as it was
    doubtful: dict[int, int]  # which only counting can confirm


def get_container(file: File) -> str | None:
    """Returns the container that a file's name states, if it is named like a shard."""
    shard = _SHARD.fullmatch(file.name)
    return shard["container"] if shard else None


def keep_shards(files: Sequence[File]) -> Sequence[File]:
    """Leaves out what lies beside a data set's shards: its copies in other containers, and JSON.

    Trainers write their statistics there. Any other file stays, to be judged by its content.
    """
    folders = {os.path.dirname(file.path) for file in files if file.name == _INFO}
    ranks: dict[str, int] = {}
    for file in files if folders else ():
        if (folder := os.path.dirname(file.path)) in folders and (name := get_container(file)):
            ranks[folder] = min(_CONTAINERS.index(name), ranks.get(folder, len(_CONTAINERS)))

    def stays(file: File) -> bool:
        rank, container = ranks.get(os.path.dirname(file.path)), get_container(file)
        if rank is None:
            return True
        return container == _CONTAINERS[rank] if container else not file.name.endswith(_NOTES)

    return list(filter(stays, files)) if ranks else files


def find_splits(files: Sequence[File]) -> dict[File, str]:
    """Returns the split of each of the files that is a shard.

    A data set's name has no dash, though a split's may. Without dataset_info.json the files may be
    another writer's, so all words that their names start with are taken for the data set's.
    """
    stems = {file: shard["stem"] for file in files if (shard := _SHARD.fullmatch(file.name))}
    has_info = any(file.name == _INFO for file in files)
    shared = os.path.commonprefix(list(stems.values()))  # noqa: RUF071 (these are not paths)
    num_words = 1 if has_info else max(shared.count("-"), 1)
    return {file: stem.split("-", num_words)[-1] for file, stem in stems.items()}


def list_splits(files: Sequence[File]) -> list[str]:
    """Returns the splits of a folder that has a dataset_info.json, in the order that it has."""
    infos = [file for file in files if file.name == _INFO]
    stated = list(_read_splits(infos[-1], infos[-1].path)) if infos else []
    found = sorted(set(find_splits(files).values())) if infos else []
    return [name for name in dict.fromkeys(stated + found) if name in found]


def find_latest(folders: Collection[str]) -> str | None:
    """Returns the latest of some folders, if they are the versions of one data set."""
    parents, versions = zip(*map(os.path.split, folders), strict=True)
    if len(set(parents)) > 1 or not all(re.fullmatch(r"\d+\.\d+\.\d+", v) for v in versions):
        return None
    return max(folders, key=lambda each: tuple(map(int, os.path.basename(each).split("."))))


def read_counts(files: Sequence[File]) -> Counts:
    """Returns the rows that dataset_info.json states for those of the files that are shards."""
    splits: dict[tuple[str, str, str, int], dict[int, int]] = {}
    for index, file in enumerate(files):
        if shard := _SHARD.fullmatch(file.name):
            split, total = shard["stem"].partition("-")[2], int(shard["total"])
            key = os.path.dirname(file.path), split, shard["container"], total
            splits.setdefault(key, {})[int(shard["index"])] = index
    counts = Counts({}, {})
    for (folder, split, container, total), indices in splits.items():
        shards = [files[index] for index in indices.values()]
        lengths, num_bytes = _read_splits(shards[0], join_path(folder, _INFO)).get(split, ([], 0))
        # Only a whole split's size can show that its counts still hold.
        if len(lengths) == total and sorted(indices) == list(range(total)):
            size = sum(shard.size for shard in shards)
            fits = num_bytes in (0, size, size - _FRAME_BYTES * sum(lengths))  # with frames, or not
            is_sure = fits and min(lengths) >= 0 and container == "tfrecord"
            found = counts.sure if is_sure else counts.doubtful
            found.update((index, lengths[number]) for number, index in indices.items())
    return counts


def _read_splits(neighbour: File, path: str) -> dict[str, tuple[list[int], int]]:
    """Returns for each split the number of rows in its shards, and their bytes."""
    try:
        with stat_file(get_store(neighbour), path).open() as stream:
            splits: list[dict[str, Any]] = json.load(stream)["splits"]
        return {
            each["name"]: (
                list(map(int, each.get("shardLengths", []))),
                int(each.get("numBytes", 0)),
            )
            for each in splits
        }
    except (OSError, ValueError, LookupError, TypeError, AttributeError):  # files can be counted
        return {}


def check_count(file: File, found: int, listed: int) -> None:
    """Raises a DataError if a shard has fewer rows than dataset_info.json lists."""
    if found < listed:
        raise DataError(
            f"{_INFO} lists {listed} rows in this shard, but it has {found}; fetch it again, or "
            f"delete {_INFO} to read what is left",
            file=file.path,
        )
