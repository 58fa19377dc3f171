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
    if name == f"{_PREFIX}{split}" if split else name.startswith(_PREFIX) or not match.is_folder:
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
    dictionaries = {get_folders(f) for f in match.files if f.name == "dataset_dict.json"}
    stated = {
        f: _Place(s, _join(get_folders(f))) for f, s in tfds_layout.find_splits(match.files).items()
    }
    by_folder, by_shard, by_word = {}, {}, {}
    for file in files:
        folders = get_folders(file)
        for at, folder in enumerate(folders):
            if folder.startswith(_PREFIX) or folders[:at] in dictionaries:
                above = "/".join(each for each in folders[:at] if "=" not in each) or "."
                stated.setdefault(file, _Place(folder.removeprefix(_PREFIX), above))
            elif "=" not in folder and (word := find_keyword(folder)):
                name = _drop_numbers(_TABLE_SUFFIX.sub("", folder))
                by_folder[file] = _Place(name, _join(folders[:at]), "" if "." in name else word)
        if shard := re.match(rf"([\w.]+){_SHARD}", file.name):
            name = shard[1] if folders == ("data",) else _drop_numbers(shard[1])
            by_shard[file] = _Place(name, _join(folders))
        if word := find_keyword(file.name):
            by_word[file] = _Place(word, _join(folders))
    sharded = {get_folders(file) for file in by_shard}
    if ("data",) not in sharded and not any(find_keyword(each.split) for each in by_shard.values()):
        by_shard, sharded = {}, set()  # such as part-00000-of-00002
    by_shard = {f: place for f, place in by_word.items() if get_folders(f) in sharded} | by_shard
    for layout in stated, by_folder | stated, by_shard | stated, by_word | stated:
        if len({place.split for place in layout.values()}) > 1:
            return layout
    return by_word | by_shard | by_folder | stated


def _join(folders: Sequence[str]) -> str:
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
