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


def matches_steps(names: Sequence[str], steps: Sequence[str]) -> bool:
    """Returns whether the names along a path match the steps of a glob, one by one."""
    if not (names and steps):
        return not (names or steps)
    step, *rest = steps
    if expansions := expand_step(step):
        return any(matches_steps(names, expansion + rest) for expansion in expansions)
    if step == "**":
        return matches_steps(names, rest or ["*"]) or matches_steps(names[1:], steps)
    return matches(names[0], step) and matches_steps(names[1:], rest)


def _to_fnmatch(found: re.Match[str]) -> str:
    if escaped := found[1]:
        return f"[{escaped}]" if WILDCARD.match(escaped) else escaped
    return "[!" + found[0][2:] if found[0].startswith("[^") else found[0]


def split_glob(glob: str) -> tuple[str, list[str]]:
    """Returns the folder before a glob's first wildcard, with its slash, and the steps after it.

    A step is the text between two slashes: `data/*/a.rec` has the steps `*` and `a.rec`.
    """
    glob = glob.replace(os.sep, "/")
    plain_start = WILDCARD.split(glob, maxsplit=1)[0]
    root = plain_start[: plain_start.rfind("/") + 1]
    return root, [step for step in glob.removeprefix(root).split("/") if step]


def expand_step(step: str) -> list[list[str]] | None:
    """Returns the runs of steps that a step such as `a**.rec` stands for, or None for others.

    Inside a name, `**` is any text, with slashes or without.
    """
    before, stars, after = step.partition("**")
    if not stars or step == "**":
        return None
    after = after.lstrip("*")
    if not before:
        return [["**", f"*{after}"]]
    return [[f"{before}*{after}"], [f"{before}*", "**", f"*{after}"]]


def find_prefix(step: str) -> str:
    """Returns the text that every name which matches a step starts with."""
    return re.split(r"[*?\[\\]", step, maxsplit=1)[0]
