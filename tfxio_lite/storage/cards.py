"""The card of a Hugging Face data set: a README that starts by listing its splits' files."""

import os
import re
from collections.abc import Sequence
from typing import Any

import yaml

from tfxio_lite.errors import DataError
from tfxio_lite.storage import globs
from tfxio_lite.storage.files import File, get_folders
from tfxio_lite.storage.listing import Match

NAME = "README.md"
_MOST_BYTES = 2**24


def list_splits(match: Match, files: Sequence[File]) -> dict[str, list[File]]:
    """Returns the data files of each split, or nothing if no card in the folder lists them."""
    card = next((f for f in match.files if f.name == NAME and not get_folders(f)), None)
    if not (card and match.is_folder):
        return {}
    try:
        splits = _read_patterns(card)
    except (yaml.YAMLError, LookupError, TypeError, AttributeError) as error:
        reason = f"its list of configs cannot be read ({error}); choose the files with a glob"
        raise DataError(reason, file=card.path) from error
    found = {}
    for split, patterns in splits.items():
        found[split] = [file for file in files if any(_matches(file, each) for each in patterns)]
    return found if any(found.values()) else {}


def _read_patterns(card: File) -> dict[str, list[str]]:
    with card.open() as stream:
        text = stream.read(_MOST_BYTES).decode("utf-8-sig", errors="replace")
    head = re.match(r"---\s*\n(.*?)\n---", text, re.DOTALL)
    if not (head and re.search("^configs:", head[1], re.MULTILINE)):
        return {}
    configs: list[dict[str, Any]] = yaml.safe_load(head[1])["configs"]
    defaults = [c for c in configs if c.get("default") or c["config_name"] == "default"] or configs
    if len(defaults) > 1:
        names = ", ".join(str(config["config_name"]) for config in configs)
        raise ValueError(
            f"{os.path.dirname(card.path)} holds the configurations {names}; open the folder of "
            f"one, or choose its files with a glob. {NAME} lists them"
        )
    entries, folder = defaults[0].get("data_files") or [], defaults[0].get("data_dir", "")
    splits: dict[str, list[str]] = {}
    for entry in entries if isinstance(entries, list) else [entries]:
        split, paths = (
            ("train", entry) if isinstance(entry, str) else (entry["split"], entry["path"])
        )
        for path in [paths] if isinstance(paths, str) else paths:
            splits.setdefault(str(split), []).append(os.path.normpath(os.path.join(folder, path)))
    return splits


def _matches(file: File, pattern: str) -> bool:
    path = "/".join([*get_folders(file), file.name])
    is_as_deep = "**" in pattern or path.count("/") == pattern.count("/")
    return is_as_deep and globs.matches(path, pattern.replace("**/", "*"))
