"""Splits, as TFX's example artifacts, TensorFlow Datasets and Hugging Face lay them out."""

import errno
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from tfxio_lite.errors import describe_unknown
from tfxio_lite.storage import cards, tfds
from tfxio_lite.storage.files import File, get_folders
from tfxio_lite.storage.listing import FileSet, Match

_PREFIX = "Split-"
# The words that Hugging Face takes for a split, and the split that each stands for.
_KEYWORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "valid", "val", "dev"], "validation"),
    **dict.fromkeys(["test", "testing", "eval", "evaluation"], "test"),
}
_HUGGING_FACE_SHARD = re.compile(r"([\w.]+)-\d{5}-of-\d{5}.*")


class UnknownSplit(FileNotFoundError, ValueError):
    """No files have this split. Callers catch it as a missing folder or as a bad argument."""


class _Place(NamedTuple):
    """A file's split, and the folders of the data set, configuration or version that it is of."""

    split: str | None
    data_set: tuple[str, ...] = ()


def narrow_to_folders(found: FileSet, split: str) -> FileSet:
    """Returns each pattern's folder `Split-<split>` or `<split>`, so that no other is listed."""
    patterns = []
    for pattern in found.patterns:
        store = found.get_store(pattern)
        entry = store.stat(pattern)
        children = list(store.children(pattern)) if entry and entry.is_folder else []
        folders = {child.name: child.path for child in children if child.is_folder}
        has_card = any(child.name == cards.NAME for child in children)
        folder = folders.get(_PREFIX + split) or (None if has_card else folders.get(split))
        patterns.append(folder or pattern)
    return found.with_patterns(patterns)


def choose_split(match: Match, files: Sequence[File], split: str | None) -> Sequence[File]:
    """Returns those of a match's data files that are one split of one data set.

    Without a `split`, a glob gives all of its files, and a folder must hold no more than one.
    """
    name = os.path.basename(match.pattern.rstrip("/"))
    if split is None and not match.is_folder:
        return files
    if name.startswith(_PREFIX) if split is None else name in (split, _PREFIX + split):
        return files
    listed = cards.list_splits(match, files)
    places = {f: _Place(s) for s in listed for f in listed[s]} or _find_places(match, files)
    names = sorted(listed or {place.split for place in places.values() if place.split})
    if split is None:
        chosen = list(places)
        if len(names) > 1:
            raise ValueError(
                f"{match.pattern} holds the splits {', '.join(names)}; choose one with "
                f'open(..., split="{"train" if "train" in names else names[0]}"), or read all '
                'with a glob, such as "**"'
            )
    elif listed:
        chosen = listed.get(split, [])
    else:
        chosen = _list_split(places, split)
    if not chosen:
        known = names or sorted({folder for file in files for folder in get_folders(file)[:1]})
        reason = describe_unknown("split", split, known)
        raise UnknownSplit(errno.ENOENT, f"{reason}; in", match.pattern)
    data_sets = {places[file].data_set for file in chosen if places[file].split}
    if len(data_sets) > 1 and match.is_folder:
        if not (split and (latest := tfds.find_latest(data_sets))):
            raise ValueError(
                f"{match.pattern} holds several data sets, configurations or versions; open one of "
                f"its folders {', '.join(sorted('/'.join(each) or '.' for each in data_sets))}, or "
                "read all with a glob"
            )
        chosen = [file for file in chosen if places[file].data_set == latest]
    return sorted(chosen, key=lambda file: file.path)


def _list_split(places: dict[File, _Place], split: str) -> list[File]:
    """A split is known by its own name, by a folder's, or else by a word that stands for it."""
    folders = {split, f"split={split}"}
    return [
        file
        for file, place in places.items()
        if place.split == split or not folders.isdisjoint(get_folders(file))
    ] or [file for file, place in places.items() if _KEYWORDS.get(place.split or "") == split]


def _find_places(match: Match, files: Sequence[File]) -> dict[File, _Place]:
    shards = tfds.find_splits(match.files)
    prefixes = {
        file: shard[1] for file in files if (shard := _HUGGING_FACE_SHARD.fullmatch(file.name))
    }
    # Shards with other names than splits have, such as part-00000-of-00002, are of no split.
    has_splits = any(map(_find_keyword, prefixes.values()))
    places = {}
    for file in files:
        folders = get_folders(file)
        named = [(at, name) for at, each in enumerate(folders) if (name := _name_folder(each))]
        if file in shards:
            at, split = len(folders), shards[file]
        elif named:
            at, split = next((each for each in named if _PREFIX in folders[each[0]]), named[-1])
        elif file in prefixes and (has_splits or folders == ("data",)):
            at, split = len(folders), prefixes[file]
        else:
            at, split = len(folders), _find_keyword(file.name) or ""
        above = tuple(each for each in folders[:at] if "=" not in each and each != "data")
        places[file] = _Place(split or None, above)
    return places


def _name_folder(folder: str) -> str | None:
    """Returns the split that a folder holds, if any."""
    if folder.startswith(_PREFIX):
        return folder.removeprefix(_PREFIX)
    keyword = None if "=" in folder else _find_keyword(folder)
    return folder if keyword and "." in folder else keyword  # such as train.clean.100


def _find_keyword(name: str) -> str | None:
    """Returns the word for a split in a name, unless it has several, as train_test_split does."""
    words = [word for word in re.split(r"[-._ 0-9]", name.lower()) if word in _KEYWORDS]
    return words[-1] if len({_KEYWORDS[word] for word in words}) == 1 else None
