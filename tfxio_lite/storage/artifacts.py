"""Splits, as TFX's example artifacts, TensorFlow Datasets and Hugging Face lay them out."""

import errno
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from tfxio_lite.errors import DataError, describe_unknown
from tfxio_lite.storage import globs, tfds
from tfxio_lite.storage.files import File, get_folders
from tfxio_lite.storage.listing import FileSet, Match

_PREFIX = "Split-"
_CARD = "README.md"
# The words that Hugging Face takes for a split, and the split that each stands for.
_KEYWORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "valid", "val", "dev"], "validation"),
    **dict.fromkeys(["test", "testing", "eval", "evaluation"], "test"),
}


class UnknownSplit(FileNotFoundError, ValueError):
    """No files have this split. Callers catch it as a missing folder or as a bad argument."""


class _Place(NamedTuple):
    """A file's split, and the folders of the data set, configuration or version that it is of."""

    split: str
    folders: tuple[str, ...]

    @property
    def data_set(self) -> str:
        return "/".join(each for each in self.folders if "=" not in each and each != "data") or "."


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
    if split is None and not match.is_folder:
        return files
    if name.startswith(_PREFIX) if split is None else name in (split, _PREFIX + split):
        return files
    listed = _read_card(match)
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
    if not chosen:
        known = names or sorted({folder for file in files for folder in get_folders(file)[:1]})
        reason = describe_unknown("split", split, known)
        raise UnknownSplit(errno.ENOENT, f"{reason}; in", match.pattern)
    data_sets = {places[file].data_set for file in chosen if file in places}
    if len(data_sets) < 2 or not match.is_folder:
        return chosen
    if split and (latest := tfds.find_latest(data_sets)):
        return [file for file in chosen if file in places and places[file].data_set == latest]
    raise ValueError(
        f"{match.pattern} holds several data sets, configurations or versions; open one of its "
        f"folders {', '.join(sorted(data_sets))}, or read all with a glob"
    )


def _list_split(files: Sequence[File], places: dict[File, _Place], split: str) -> list[File]:
    """A split is known by a folder's name, its own, a word that stands for it, or a file's."""
    folders = {split, _PREFIX + split, f"split={split}"}
    names = {file: place.split for file, place in places.items()}
    return (
        [f for f in files if not folders.isdisjoint(get_folders(f))]
        or [f for f in files if names.get(f) == split]
        or [f for f in files if _KEYWORDS.get(names.get(f, "")) == split]
        or [f for f in files if os.path.splitext(f.name)[0] == split]
    )


def _find_places(match: Match, files: Sequence[File]) -> dict[File, _Place]:
    """Goes by the first layout that shows several splits, or else by the first for each file."""
    dictionaries = {get_folders(f) for f in match.files if f.name == "dataset_dict.json"}
    stated = {f: _Place(s, get_folders(f)) for f, s in tfds.find_splits(match.files).items()}
    by_folder, by_shard, by_word = {}, {}, {}
    for file in files:
        folders = get_folders(file)
        for at, folder in enumerate(folders):
            if folder.startswith(_PREFIX) or folders[:at] in dictionaries:
                stated.setdefault(file, _Place(folder.removeprefix(_PREFIX), folders[:at]))
            elif "=" not in folder and (word := _find_keyword(folder)):
                by_folder[file] = _Place(folder if "." in folder else word, folders[:at])
        if shard := re.match(r"([\w.]+)-\d{5}-of-\d{5}", file.name):
            by_shard[file] = _Place(shard[1], folders)
        if word := _find_keyword(file.name):
            by_word[file] = _Place(word, folders)
    if not any(_find_keyword(name) or folders == ("data",) for name, folders in by_shard.values()):
        by_shard = {}  # such as part-00000-of-00002
    for layout in stated, by_folder | stated, by_shard | stated, by_word | stated:
        if len({place.split for place in layout.values()}) > 1:
            return layout
    return by_word | by_shard | by_folder | stated


def _find_keyword(name: str) -> str | None:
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
        if others or (config.get("data_dir") and not config.get("data_files")):
            raise ValueError(
                f"{match.pattern} holds the configurations "
                f"{', '.join(str(each['config_name']) for each in configs)}; open the folder of "
                f"one, or choose its files with a glob. {_CARD} lists them"
            )
        entries = config.get("data_files") or []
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
    paths = {file: "/".join([*get_folders(file), file.name]) for file in files}
    found: set[File] = set()
    for glob in patterns:
        as_deep = [f for f in files if "**" in glob or paths[f].count("/") == glob.count("/")]
        if not (own := [f for f in as_deep if globs.matches(paths[f], glob.replace("**/", "*"))]):
            reason = f"{_CARD} lists {glob}, which is missing; fetch it, or give a glob; in"
            raise FileNotFoundError(errno.ENOENT, reason, match.pattern)
        found.update(own)
    return [file for file in files if file in found]
