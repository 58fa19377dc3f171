"""Finds the split and the class of each folder of images. docs/formats.md has the rules."""

import os
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from tfxio_lite.errors import DataError, quote
from tfxio_lite.storage.artifacts import choose_split, find_keyword
from tfxio_lite.storage.files import (
    Entry,
    File,
    Store,
    get_folders,
    get_store,
    join_path,
    make_file,
)
from tfxio_lite.storage.listing import Match
from tfxio_lite.storage.walking import is_hidden

_REMEDY = "or name the class folders with classes=[...]"


class Labels(NamedTuple):
    """The names of the classes, and by the path of each folder that is read, its label."""

    classes: tuple[str, ...]
    by_folder: Mapping[str, int | None]


class _Place(NamedTuple):
    """One image of a folder, and the names that lead to it from the folder of the classes."""

    image: File
    names: tuple[str, ...]

    @property
    def root(self) -> str:
        path = os.path.dirname(self.image.path)
        for _ in self.names:
            path = os.path.dirname(path)
        return path


def find_labels(
    matches: Sequence[Match], splits: Sequence[str | None], classes: Sequence[str] | None
) -> Labels:
    """Labels the images of some matches, each of which has a split to choose or None."""
    places: dict[str, _Place] = {}
    for match, split in zip(matches, splits, strict=True):
        for place in _find_places(match, split, classes):
            places[os.path.dirname(place.image.path)] = place
    if classes is not None:
        labels = {folder: _find_given_label(place, classes) for folder, place in places.items()}
        return Labels(tuple(classes), labels)
    if not any(place.names for place in places.values()):
        names = {folder: (os.path.basename(folder),) for folder in places}
        if len(places) == 1 or _are_splits(names.values()):
            return Labels((), dict.fromkeys(places))
        places = {folder: _Place(place.image, names[folder]) for folder, place in places.items()}
    numbers = {name: label for label, name in enumerate(_find_classes(places.values()))}
    return Labels(tuple(numbers), {f: numbers[place.names[0]] for f, place in places.items()})


def _find_places(match: Match, split: str | None, classes: Sequence[str] | None) -> list[_Place]:
    """Returns a place for each of a match's folders that is in the split."""
    images = {get_folders(file): file for file in match.files}
    depth = _find_split_depth(images, classes or ())
    if depth or split:
        # Neither an image's name nor its class says which split it is in, so both are hidden.
        tops = {
            names: _make_stand_in(match, get_store(file), names[:depth] if depth else names)
            for names, file in images.items()
        }
        files = list(dict.fromkeys(tops.values()))
        chosen = set(choose_split(match._replace(files=files), files, split))
        images = {names: file for names, file in images.items() if tops[names] in chosen}
    return [_Place(file, names[depth:]) for names, file in images.items()]


def _make_stand_in(match: Match, store: Store, folders: tuple[str, ...]) -> File:
    """Returns a file in some folders, whose own name says nothing."""
    entry = Entry(join_path(match.pattern, *folders, "-"), is_folder=False)
    return make_file(entry, store, folders)


def _find_split_depth(folders: Collection[tuple[str, ...]], classes: Sequence[str]) -> int:
    """Returns how many folders lead down to a split, or 0 if there are no splits."""
    depth = 0
    while rest := [names[depth:] for names in folders if len(names) > depth]:
        depth += 1
        tops = {names[0] for names in rest}
        if tops.isdisjoint(classes) and _are_splits(rest):
            return depth
        if len(tops) > 1:
            break
    return 0


def _are_splits(folders: Collection[tuple[str, ...]]) -> bool:
    """Tells splits from classes such as `train` and `test_tube`, by the first name of each path."""
    stems = {names[0]: _strip_split(names[0]) for names in folders}
    found = [stem for stem in stems.values() if stem is not None]
    if len(found) == len(stems) or len(set(found)) < len(found):
        return True
    below = {names[:2] for names in folders if len(names) > 1}
    parents = Counter(name for _, name in below)
    return any(stems[top] == "" and parents[name] > 1 for top, name in below)


def _strip_split(name: str) -> str | None:
    """Returns a name without its word for a split, such as seg_ of seg_train, if it has one."""
    if name.startswith(("Split-", "split=")):
        return ""
    word = find_keyword(name)
    return word and re.sub(word, "", name.lower(), count=1)


def _find_given_label(place: _Place, classes: Sequence[str]) -> int:
    for name in place.names or [os.path.basename(place.root)]:
        if name in classes:
            return classes.index(name)
    raise DataError("this image is in no folder that classes= names", file=place.image.path)


def _find_classes(places: Collection[_Place]) -> list[str]:
    """Returns all class folders, even those with no chosen image, so that no label shifts."""
    for place in places:
        if not place.names:
            reason = "this image is in no class folder, but others are; move it, or give a glob"
            raise DataError(f'{reason} such as "*/**"', file=place.image.path)
    used = {place.names[0] for place in places}
    stores = {place.root: get_store(place.image) for place in places}
    found = {root: _list_folders(store, root) for root, store in stores.items()}
    root = next(iter(found))
    classes = found[root] | set(filter(is_hidden, used))
    for own, store in stores.items():
        found |= _list_other_splits(store, own, classes)
    for other, names in found.items():
        if odd := sorted(name for name in names ^ classes if not is_hidden(name)):
            raise DataError(
                f"only one of {root} and {other} has the class {quote(odd[0])}, so their labels "
                f"would disagree; add its folder, which may be empty, {_REMEDY}"
            )
    if len(used) == 1 and len({place.names[1:2] for place in places} - {()}) > 1:
        reason = f"all images would have this one class; open this folder itself, {_REMEDY}"
        raise DataError(reason, file=join_path(root, *used))
    return sorted(classes | used)


def _list_other_splits(store: Store, root: str, classes: set[str]) -> dict[str, set[str]]:
    """Returns the classes of the splits beside a folder, but for such as test/unknown/."""
    parent, name = os.path.split(root)
    if (stem := _strip_split(name)) is None:
        return {}
    others = [each for each in _list_folders(store, parent) - {name} if _strip_split(each) == stem]
    paths = [join_path(parent, each) for each in sorted(others)]
    found = {path: _list_folders(store, path) for path in paths}
    return {path: names for path, names in found.items() if len(names) > 1 or names & classes}


def _list_folders(store: Store, folder: str) -> set[str]:
    return {e.name for e in store.children(folder) if e.is_folder and not is_hidden(e.name)}
