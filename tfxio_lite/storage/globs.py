"""The syntax of globs, as TensorFlow and Beam have it."""

import fnmatch
import os
import re
from collections.abc import Sequence

WILDCARD = re.compile(r"[*?\[]")

_ESCAPE_OR_SET = re.compile(r"\\(.)|\[[!^]?\]?[^\]]*\]")


def matches(name: str, glob: str) -> bool:
    """Returns whether a name matches a glob. Beyond fnmatch, it knows `[^a]` and `\\*`."""
    return fnmatch.fnmatchcase(name, _ESCAPE_OR_SET.sub(_to_fnmatch, glob))


def matches_segments(names: Sequence[str], segments: Sequence[str]) -> bool:
    """Returns whether the names along a path match the segments of a glob, one by one."""
    if not (names and segments):
        return not (names or segments)
    segment, *rest = segments
    if expansions := expand_segment(segment):
        return any(matches_segments(names, expansion + rest) for expansion in expansions)
    if segment == "**":
        return matches_segments(names, rest or ["*"]) or matches_segments(names[1:], segments)
    return matches(names[0], segment) and matches_segments(names[1:], rest)


def _to_fnmatch(found: re.Match[str]) -> str:
    if escaped := found[1]:
        return f"[{escaped}]" if WILDCARD.match(escaped) else escaped
    return "[!" + found[0][2:] if found[0].startswith("[^") else found[0]


def split_glob(glob: str) -> tuple[str, list[str]]:
    """Returns the folder before a glob's first wildcard, with its slash, and the segments after it.

    A segment is the text between two slashes: `data/*/a.rec` has the segments `*` and `a.rec`.
    """
    glob = glob.replace(os.sep, "/")
    plain_start = WILDCARD.split(glob, maxsplit=1)[0]
    root = plain_start[: plain_start.rfind("/") + 1]
    return root, [segment for segment in glob.removeprefix(root).split("/") if segment]


def expand_segment(segment: str) -> list[list[str]] | None:
    """Returns the runs of segments that a segment such as `a**.rec` stands for, or None for others.

    Inside a name, `**` is any text, with slashes or without.
    """
    before, stars, after = segment.partition("**")
    if not stars or segment == "**":
        return None
    after = after.lstrip("*")
    if not before:
        return [["**", f"*{after}"]]
    return [[f"{before}*{after}"], [f"{before}*", "**", f"*{after}"]]


def find_prefix(segment: str) -> str:
    """Returns the text that every name which matches a segment starts with."""
    return re.split(r"[*?\[\\]", segment, maxsplit=1)[0]
