"""Splits, as TFX's example artifacts, TensorFlow Datasets and Hugging Face lay them out."""

import errno
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from tfxio_lite.errors import DataError, describe_unknown
from tfxio_lite.storage import globs, tfds_layout
from tfxio_lite.storage.files import File, get_folders
from tfxio_lite.storage.listing import FileSet, Match

_PREFIX = "Split-"
_CARD = "README.md"
_DICTIONARY = "dataset_dict.json"  # marks a saved DatasetDict, whose subfolders are its splits
_HUB_FOLDERS = ("data",)  # where Hugging Face's hub keeps shards that are named for their splits
_ALL_SPLITS = ""  # stands for them where a card gives only their folder
_TABLE_SUFFIX = re.compile(r"\.(parquet|[ct]sv|jsonl?|avro|tfrecords?)$")  # of Spark's folders
_SHARD = r"-\d{5}-of-\d{5}"
# Folders that divide one data set. A number with dots, or after a "v", is a version.
_PARTITION = re.compile(
    r"data|.*=.*|(year|month|week|day|date|hour|part|batch|shard|chunk)?[\d_:T -]+|\d{4}(\.\d\d)+"
)
# The words that Hugging Face takes for a split, and the split that each stands for.
_KEYWORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "valid", "val", "dev"], "validation"),
    **dict.fromkeys(["test", "testing", "eval", "evaluation"], "test"),
}


class UnknownSplit(FileNotFoundError, ValueError):
    """No files have this split. Callers catch it as a missing folder or as a bad argument."""


class _Place(NamedTuple):
    """Where a file belongs."""

    split: str
    data_set: str  # or configuration, or version
    word: str = ""  # which finds the split in place of its name, as "train" finds my_train_dir


def narrow_to_folders(found: FileSet, split: str) -> FileSet:
    """Returns each pattern's folder `Split-<split>` or `<split>`, so that no other is listed."""
    patterns = []
    for pattern in found.patterns:
        store = found.get_store(pattern)
        entry = store.stat(pattern)
        children = list(store.children(pattern)) if entry and entry.is_folder else []
        folders = {child.name: child.path for child in children if child.is_folder}
        has_card = any(child.name == _CARD for child in children)
        folder = folders.get(_PREFIX + split) or (None if has_card else folders.get(split))
        patterns.append(folder or pattern)
    return found.with_patterns(patterns)


def choose_split(match: Match, files: Sequence[File], split: str | None) -> Sequence[File]:
    """Returns those of a match's data files that are one split of one data set.

    Without a `split`, a glob gives all of its files, and a folder must hold no more than one.
    """
    name = os.path.basename(match.pattern.rstrip("/"))
    if split and name == _PREFIX + split:
        return files
    if not split and (name.startswith(_PREFIX) or not match.is_folder):
        return files
    listed = _read_card(match)
    if _ALL_SPLITS in listed:
        files = _list_files(match, files, listed.pop(_ALL_SPLITS))
    places = {} if listed else _find_places(match, files)
    names = sorted(listed or {place.split for place in places.values()})
    if split is None and len(names) > 1:
        raise ValueError(
            f"{match.pattern} holds the splits {', '.join(names)}; choose one with open(..., "
            f'split="{"train" if "train" in names else names[0]}"), or read all with the glob "**"'
        )
    if listed:
        chosen = _list_files(match, files, listed.get(split or names[0], []))
    else:
        chosen = list(files) if split is None else _list_split(files, places, split)
    if name == split and not (chosen and len(names) > 1):
        return files  # the folder is the split, as its files do not tell it from another
    if not chosen:
        known = names or sorted({folder for file in files for folder in get_folders(file)[:1]})
        reason = describe_unknown("split", split, known)
        raise UnknownSplit(errno.ENOENT, f"{reason}; in", match.pattern)
    return _choose_data_set(match, chosen, places, split)


def _choose_data_set(
    match: Match, chosen: list[File], places: dict[File, _Place], split: str | None
) -> list[File]:
    """Returns the files of one split that are of one data set: of versions, the latest."""
    data_sets = {places[file].data_set for file in chosen if file in places}
    if len(data_sets) < 2 or not match.is_folder:
        return chosen
    if split and (latest := tfds_layout.find_latest(data_sets)):
        return [file for file in chosen if file in places and places[file].data_set == latest]
    raise ValueError(
        f"{match.pattern} holds several data sets, configurations or versions; open one of its "
        f"folders {', '.join(sorted(data_sets))}, or read all with a glob"
    )


def _list_split(files: Sequence[File], places: dict[File, _Place], split: str) -> list[File]:
    """A split is known by a folder's name, its own, a word that stands for it, or a file's."""
    folders = {split, _PREFIX + split, f"split={split}"}
    own_name = re.compile(rf"{re.escape(split)}({_SHARD}.*|\.[^.]*)?")
    words = {file: place.word or place.split for file, place in places.items()}
    return (
        [f for f in files if folders & {_TABLE_SUFFIX.sub("", each) for each in get_folders(f)}]
        or [f for f in files if words.get(f) == split]
        or [f for f in files if _KEYWORDS.get(words.get(f, "")) == split]
        or [f for f in files if own_name.fullmatch(f.name)]
    )


def _find_places(match: Match, files: Sequence[File]) -> dict[File, _Place]:
    """Goes by the first layout that shows several splits, or else by the first for each file."""
    stated = _find_stated_places(match, files)
    by_folder = _find_places_by_folder(files)
    by_word = {
        file: _Place(word, _name_data_set(get_folders(file)))
        for file in files
        if (word := find_keyword(file.name))
    }
    by_shard = _find_places_by_shard(files, by_word)
    for layout in stated, by_folder | stated, by_shard | stated, by_word | stated:
        if len({place.split for place in layout.values()}) > 1:
            return layout
    return by_word | by_shard | by_folder | stated


def _find_stated_places(match: Match, files: Sequence[File]) -> dict[File, _Place]:
    """Goes by the layouts that leave no doubt: TFDS' shards, TFX's folders, and DatasetDicts."""
    splits = tfds_layout.find_splits(match.files)
    places = {
        file: _Place(split, _name_data_set(get_folders(file))) for file, split in splits.items()
    }
    dictionaries = {get_folders(file) for file in match.files if file.name == _DICTIONARY}
    for file in files:
        folders = get_folders(file)
        for at, folder in enumerate(folders):
            if folder.startswith(_PREFIX) or folders[:at] in dictionaries:
                above = "/".join(each for each in folders[:at] if "=" not in each) or "."
                places.setdefault(file, _Place(folder.removeprefix(_PREFIX), above))
    return places


def _find_places_by_folder(files: Sequence[File]) -> dict[File, _Place]:
    """Goes by the innermost folder that has a word for a split, as my_train_dir does."""
    places = {}
    for file in files:
        folders = get_folders(file)
        for at, folder in enumerate(folders):
            if "=" not in folder and (word := find_keyword(folder)):
                name = _drop_numbers(_TABLE_SUFFIX.sub("", folder))
                places[file] = _Place(
                    name, _name_data_set(folders[:at]), "" if "." in name else word
                )
    return places


def _find_places_by_shard(files: Sequence[File], by_word: dict[File, _Place]) -> dict[File, _Place]:
    """Goes by names such as train-00000-of-00002, and for the files beside those by their words."""
    places = {}
    for file in files:
        if shard := re.match(rf"([\w.]+){_SHARD}", file.name):
            folders = get_folders(file)
            name = shard[1] if folders == _HUB_FOLDERS else _drop_numbers(shard[1])
            places[file] = _Place(name, _name_data_set(folders))
    sharded = {get_folders(file) for file in places}
    names_splits = any(find_keyword(place.split) for place in places.values())
    if not names_splits and _HUB_FOLDERS not in sharded:
        return {}  # such as part-00000-of-00002
    return {file: place for file, place in by_word.items() if get_folders(file) in sharded} | places


def _name_data_set(folders: Sequence[str]) -> str:
    """Returns the name of the data set that some folders lead to, whichever partition they are."""
    return "/".join(each for each in folders if not _PARTITION.fullmatch(each)) or "."


def _drop_numbers(name: str) -> str:
    """train_1 is a part of train, but train.clean.100 is a split of its own."""
    return name if "." in name else re.sub(r"[-_ ]*\d+", "", name) or name


def find_keyword(name: str) -> str | None:
    """Returns the word for a split in a name, unless it has several, as train_test_split does."""
    words = [word for word in re.split(r"[-._ 0-9]", name.lower()) if word in _KEYWORDS]
    return words[-1] if len({_KEYWORDS[word] for word in words}) == 1 else None


def _read_card(match: Match) -> dict[str, list[str]]:
    """Returns the globs of each split, if the folder has a Hugging Face card that lists them."""
    card = next((f for f in match.files if f.name == _CARD and not get_folders(f)), None)
    if not (card and match.is_folder):
        return {}
    with card.open() as stream:
        head = re.match(r"(?s)---\s*\n(.*?)\n---", stream.read().decode("utf-8-sig", "replace"))
    if not (head and re.search("(?m)^configs:", head[1])):
        return {}
    import yaml

    splits: dict[str, list[str]] = {}
    try:
        configs = yaml.safe_load(head[1])["configs"]
        defaults = [c for c in configs if c.get("default") or c["config_name"] == "default"]
        config, *others = defaults or configs
        if others:
            raise ValueError(
                f"{match.pattern} holds the configurations "
                f"{', '.join(str(each['config_name']) for each in configs)}; open the folder of "
                f"one, or choose its files with a glob. {_CARD} lists them"
            )
        entries = config.get("data_files") or {"split": _ALL_SPLITS, "path": "**"}
        for entry in entries if isinstance(entries, list) else [entries]:
            own = {"split": "train", "path": entry} if isinstance(entry, str) else entry
            for path in own["path"] if isinstance(own["path"], list) else [own["path"]]:
                glob = os.path.normpath(os.path.join(config.get("data_dir", ""), path))
                splits.setdefault(str(own["split"]), []).append(glob)
    except (yaml.YAMLError, LookupError, TypeError, AttributeError) as error:
        reason = f"its list of configs cannot be read ({error}); choose the files with a glob"
        raise DataError(reason, file=card.path) from error
    return splits


def _list_files(match: Match, files: Sequence[File], patterns: Sequence[str]) -> list[File]:
    """Returns the files that a card's globs match. Each must match one."""
    found: set[File] = set()
    for glob in patterns:
        own = [
            f for f in files if globs.matches_segments([*get_folders(f), f.name], glob.split("/"))
        ]
        if not own:
            reason = f"{_CARD} lists {glob}, which is missing; fetch it, or give a glob; in"
            raise FileNotFoundError(errno.ENOENT, reason, match.pattern)
        found.update(own)
    return [file for file in files if file in found]
