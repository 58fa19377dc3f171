"""Leaves out the files that lie among data and hold no rows. docs/files.md has the rules.

A name only makes a file a suspect. Its content then decides, so other files are never opened.
"""

import re
from collections.abc import Sequence

from tfxio_lite.errors import DataError, warn
from tfxio_lite.formats.content import (
    Content,
    Kind,
    choose_sample,
    get_suffix,
    group_by_suffix,
    identify,
)
from tfxio_lite.formats.registry import find_by_suffix, is_added
from tfxio_lite.formats.text_files import DELIMITERS
from tfxio_lite.storage.files import File

_WELL_KNOWN = re.compile(
    r"(read_?me|licen[cs]e|copying|notice|citation|changelog|authors|(md5|sha\d+)sums|makefile)"
    r"([-_][a-z][a-z0-9-]*)?(\.(txt|md|rst|cff))?"
    r"|(dataset_(infos?|dict)|features|state|(.*[-_.])?(metadata|schema|stats|config))\.json"
    r"|.*\.labels\.txt|thumbs\.db|.*_\$folder\$",
    re.IGNORECASE,
)
_UNFINISHED = re.compile(
    r"\.(te?mp|tempstate\d*|_COPYING_|inprogress|incomplete|crdownload|gstmp|partial)$"
    r"|(?<=[a-z])\.part$"
)
_BACKUP = re.compile(r"(\.(bak|backup|old|orig)|~)$")
_CACHE = re.compile(r"cache-[0-9a-f]{16}.*\.arrow")  # of a Hugging Face data set's steps
_INDEX_SUFFIXES = {"idx", "index", "tfindex", "tfidx"}
_DOCUMENT_SUFFIXES = {
    *("md", "markdown", "rst", "html", "htm", "pdf", "bib", "cff"),
    *("png", "jpg", "jpeg", "gif", "svg", "webp"),
    *("py", "pyc", "ipynb", "sh", "r", "sql", "yaml", "yml", "toml", "ini", "cfg"),
    *("pbtxt", "proto", "desc", "avsc", "crc", "md5", "sha1", "sha256", "lock", "dvc"),
}
_AMBIGUOUS_SUFFIXES = {"txt", "log", "json", "names"}  # these hold rows as often as not
_SUSPECT_SUFFIXES = _INDEX_SUFFIXES | _DOCUMENT_SUFFIXES | _AMBIGUOUS_SUFFIXES


def leave_out_companions(files: Sequence[File], suffixes: tuple[str, ...] | None) -> list[File]:
    """Returns the files that may hold rows, in the same order.

    Args:
        files: Those of one folder or glob.
        suffixes: Those of the user's Format, if one was chosen. Its rows may look like anything.
    """
    # An empty file stays: it has no rows, and the list of files is part of what a seed orders.
    suspects = {file for file in files if file.size and _is_suspect(file, suffixes)}
    if not suspects:
        return list(files)
    contents = _identify_suspects([file for file in files if file in suspects])
    sure = [file for file in files if file not in suspects]
    data = [identify(group[0]) for group in group_by_suffix(sure)]
    data += [content for file, content in contents.items() if _holds_rows(file, content)]
    formats = {content.format for content in data}
    headers = {content.lines[0] for content in data if content.format == "csv" and content.lines}

    left_out = set()
    doubtful = []
    for file, content in contents.items():
        if _holds_rows(file, content) or (content.lines and content.lines[0] in headers):
            continue
        if not _is_ambiguous(file):
            left_out.add(file)
        elif content.kind == Kind.OBJECT and "jsonl" in formats and len(content.lines) <= 1:
            continue  # a JSON Lines file of one row
        elif data and not any(_may_continue_csv(header, content) for header in headers):
            doubtful.append(file)
    if doubtful:
        more = f" and {len(doubtful) - 1} more" if len(doubtful) > 1 else ""
        what = "what does not look like the other files' rows"
        warn(f"{what} is left out: {doubtful[0].path}{more}; name a file to read it")
    left_out.update(doubtful)
    return [file for file in files if file not in left_out]


def _may_continue_csv(header: str, content: Content) -> bool:
    """Returns whether some text may be more rows of a CSV file that starts with this line."""
    delimiter = max(DELIMITERS, key=header.count)
    if content.kind == Kind.OBJECT or not content.lines:
        return False
    return delimiter not in header or all(
        line.count(delimiter) >= header.count(delimiter) or '"' in line
        for line in content.lines[:2]
    )


def leave_out_temporary(files: Sequence[File]) -> list[File]:
    """Leaves out backups and drafts of other files. Refuses a file that is still on its way."""
    paths = {file.path for file in files}
    kept = []
    for file in files:
        finished = _UNFINISHED.sub("", file.path)
        original = _BACKUP.sub("", finished)
        if (original != file.path and original in paths) or _CACHE.fullmatch(file.name):
            continue
        if finished != file.path:
            raise DataError(
                "this file seems to be still being written or downloaded; wait for it, delete it, "
                "or choose the files with a list or a glob",
                file=file.path,
            )
        kept.append(file)
    return kept


def _is_suspect(file: File, suffixes: tuple[str, ...] | None) -> bool:
    if suffixes and file.name.lower().endswith(suffixes):
        return False
    if _WELL_KNOWN.fullmatch(file.name):
        return True
    if suffixes is not None:
        return bool(suffixes) and get_suffix(file) in _DOCUMENT_SUFFIXES | _INDEX_SUFFIXES
    return get_suffix(file) in _SUSPECT_SUFFIXES


def _is_ambiguous(file: File) -> bool:
    return get_suffix(file) in _AMBIGUOUS_SUFFIXES and not _WELL_KNOWN.fullmatch(file.name)


def _identify_suspects(files: Sequence[File]) -> dict[File, Content]:
    """Opens only a sample of many files that are named alike, if the sample is of one kind."""
    contents = {}
    well_known = {file for file in files if _WELL_KNOWN.fullmatch(file.name)}
    groups = group_by_suffix(file for file in files if file in well_known)
    groups += group_by_suffix(file for file in files if file not in well_known)
    for group in groups:
        sample = {file: identify(file) for file in choose_sample(group)}
        is_uniform = len({content.kind for content in sample.values()}) == 1
        for file in group:
            if file in sample:
                contents[file] = sample[file]
            else:
                contents[file] = sample[group[0]] if is_uniform else identify(file)
    return contents


def _holds_rows(file: File, content: Content) -> bool:
    """Returns whether a suspect's content shows that it is data after all."""
    if content.kind == Kind.ROWS or is_added(find_by_suffix(file.name)):
        return True
    if get_suffix(file) in _INDEX_SUFFIXES:
        is_offsets = all(re.fullmatch(r"[\d\s]+", line) for line in content.lines)
        return content.kind == Kind.TABLE and not is_offsets
    is_data = content.kind in (Kind.TABLE, Kind.ARRAY, Kind.FOREIGN, Kind.POINTER)
    return is_data and _is_ambiguous(file)
