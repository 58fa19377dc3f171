"""Decides which of the listed files are data, and their format. docs/files.md has the rules."""

import contextlib
import errno
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tfxio_lite.errors import DataError
from tfxio_lite.formats.records import first_records, tfrecord
from tfxio_lite.formats.records.array_record import MAGIC, ArrayRecords
from tfxio_lite.formats.registry import find_by_magic, find_by_suffix, list_formats
from tfxio_lite.formats.tables.prose import have_equal_delimiters, is_corpus
from tfxio_lite.formats.tables.text import TextFormat
from tfxio_lite.formats.text_files import CONTROL_BYTE, is_zlib
from tfxio_lite.limits import Limits
from tfxio_lite.storage import shards, tfds_layout
from tfxio_lite.storage.artifacts import choose_split
from tfxio_lite.storage.compression import BrokenStream, codec_of
from tfxio_lite.storage.files import File
from tfxio_lite.storage.listing import Match

_TFRECORD = "TFRecord"
_ARRAY_RECORD = "ArrayRecord"
_CONTAINERS = (_TFRECORD, _ARRAY_RECORD)
# Like the containers, these are known only by their content, so no user's suffix overrules it.
_WITHOUT_SUFFIX = ("parquet", "avro")
_JSON_ARRAY = "a JSON array"
_POINTER = "a Git LFS pointer"

_SAMPLED_BYTES = 2**16
_SAMPLED_LINES = 8
_FEW_FILES = 8  # of those that share a suffix
_MOST_FILES = 64  # of all suffixes
_FIRST_FILES = 4  # of TFRecord files, which are searched for feature lists
_SUFFIX = re.compile(r"\.([a-z_]+\d{0,3})(?:[-_.]\d+(?:-of-\d+)?)?$")
_TAR_HEADER = re.compile(rb"(?s).{257}ustar(\x0000|  \x00)")
_JSON_KEY = re.compile(r'"([^"]*)"\s*:')
# The likely format of a file whose content shows none. Its reader then says what is wrong.
_HINTS = {"tfrecord": _TFRECORD, "tfrecords": _TFRECORD, "parquet": "parquet", "avro": "avro"}
_HINTS |= {"txt": "csv"}
# Formats that have no reader here, by how their files start, and others by their suffix.
_FOREIGN_STARTS = {
    "ORC": rb"ORC",
    "HDF5": rb"\x89HDF\r\n",
    "NumPy (.npy)": rb"\x93NUMPY",
    "zip (such as .npz, .xlsx or .pt)": rb"PK\x03\x04",
}
_FOREIGN_SUFFIXES = {"pkl": "pickle", "pickle": "pickle", "lance": "Lance", "mds": "MDS"}
_FOREIGN_SUFFIXES |= {"sqlite": "SQLite", "db": "a database", "duckdb": "DuckDB", "xls": "Excel"}
_WELL_KNOWN = re.compile(
    r"(read_?me|licen[cs]e|copying|notice|citation|changelog|authors|(md5|sha\d+)sums|makefile)"
    r"([-_][a-z][a-z0-9-]*)?(\.(txt|md|rst|cff))?"
    r"|(dataset_(infos?|dict)|features|state|(.*[-_.])?(metadata|schema|stats|config))\.json"
    r"|(.*\.labels|vocab|requirements)\.txt|thumbs\.db|.*_\$folder\$",
    re.IGNORECASE,
)
_COMPANION_SUFFIXES = {
    *("md", "markdown", "rst", "html", "htm", "pdf", "bib", "cff", "names"),
    *("png", "jpg", "jpeg", "gif", "bmp", "svg", "webp", "idx", "index", "tfindex", "tfidx"),
    *("py", "pyc", "ipynb", "sh", "r", "sql", "yaml", "yml", "toml", "ini", "cfg"),
    *("pbtxt", "proto", "desc", "avsc", "crc", "md5", "sha1", "sha256", "lock", "dvc"),
}
_DOUBTFUL_SUFFIXES = {"txt", "log", "json"}  # these hold rows as often as not
_NEVER_EMPTY_SUFFIXES = {
    *("parquet", "parq", "pq", "avro", "arrow", "arrows", "feather", "ipc"),
    *("tar", "tgz", "array_record", "arrayrecord"),
}


class _Content(NamedTuple):
    """The format that a file surely or only likely has, and its first lines if it is text."""

    format: str | None
    is_sure: bool = True
    lines: Sequence[str] = ()


@dataclass(frozen=True)
class DataScreen:
    """The Screen of a data set: leaves out what is not data, and refuses what cannot be read.

    Attributes:
        suffixes: Those of the user's Format, if one was chosen. Its rows may look like anything.
        split: The split to read, if one was chosen.
        split_folders: The patterns that were found to be that split, whatever their files' names.
    """

    suffixes: tuple[str, ...] | None = None
    split: str | None = None
    split_folders: frozenset[str] = frozenset()

    def __call__(self, matches: Sequence[Match]) -> list[File]:
        chosen = [self._choose(match) for match in matches]
        files = [file for own in chosen for file in own]
        _refuse_emptied(files)
        sample = _identify_sample(files)
        for file, content in sample.items():
            if content.format == _POINTER:
                reason = f"this is {_POINTER}, not the data; fetch that with `git lfs pull`"
                raise DataError(reason, file=file.path)
        if self.suffixes is None:
            _find_common_format(sample, spared=_JSON_ARRAY)  # a row of CSV may start as one does
        for match, own in zip(matches, chosen, strict=True):
            shards.refuse_copies(own)
            if match.is_folder:
                shards.refuse_broken_series(own)
        return files

    def _choose(self, match: Match) -> Sequence[File]:
        is_spelt_out = not (match.is_folder or match.pattern.endswith("*"))  # such as "*.md"
        files = match.files
        if not is_spelt_out:
            files = shards.leave_out_temporary(files, self._has_known_suffix)
            files = tfds_layout.keep_shards(files)
        # An empty file stays: it has no rows, and the list of files is part of what a seed orders.
        suspects = [file for file in files if file.size and self._is_suspect(file)]
        verdicts = _judge_all(suspects, files) if suspects and not match.is_named else {}
        kept = [file for file in files if verdicts.get(file) is not False]
        if not (kept or is_spelt_out):
            reason = f"no data file is among {match.files[0].name} and the like, in"
            raise FileNotFoundError(errno.ENOENT, reason, match.pattern)
        is_split = match.pattern in self.split_folders
        chosen = kept if is_split else choose_split(match, kept or files, self.split)
        for file in chosen:
            if verdicts.get(file, True) is None:
                reason = f"this file may or may not hold more rows; move it away, {shards.REMEDY}"
                raise DataError(reason, file=file.path)
        return chosen

    def _has_known_suffix(self, file: File) -> bool:
        return self.suffixes is not None or is_companion(file) or bool(find_by_suffix(file.name))

    def _is_suspect(self, file: File) -> bool:
        if self.suffixes is None:
            return is_companion(file) or _get_suffix(file) in _DOUBTFUL_SUFFIXES
        if not self.suffixes:
            return bool(_WELL_KNOWN.fullmatch(file.name))
        return is_companion(file) and not file.name.lower().endswith(self.suffixes)


def detect_format(files: Sequence[File], limits: Limits, text: TextFormat | None = None) -> str:
    """Returns the name of the files' format. With `text`, that may be the one for .txt files.

    Whatever is not recognised is taken for TFRecord, whose reader says what is wrong.
    """
    sample = _identify_sample(files)
    name = _find_common_format(sample)
    if text and name == "csv" and set(map(_get_suffix, sample)) == {"txt"}:
        return text.name if is_corpus(sample, text) else name
    if name not in _CONTAINERS:
        return name
    first = [file for file in files if file.size][:_FIRST_FILES]
    container = ArrayRecords() if name == _ARRAY_RECORD else None
    has_lists = any(first_records.has_sequences(file, limits, container) for file in first)
    return "sequence_example" if has_lists else "example"


def _refuse_emptied(files: Sequence[File]) -> None:
    """These formats have a header even without rows. Hive's empty files have no suffix."""
    for file in files:
        if not file.size and _get_suffix(file) in _NEVER_EMPTY_SUFFIXES:
            raise DataError(
                "the file has no bytes, not even its format's header, so it was cut or is not "
                "written yet; restore it, or choose the other files with a list or a glob",
                file=file.path,
            )


def _find_common_format(sample: dict[File, _Content], spared: str | None = None) -> str:
    """Raises a DataError for several formats, or for one that has no reader and is not `spared`."""
    sure = {file: content for file, content in sample.items() if content.is_sure}
    paths: dict[str, str] = {}
    for file, content in (sure or sample).items():
        if content.format:
            paths.setdefault(content.format, file.path)
    if len(paths) > 1:
        examples = ", ".join(f"{path} is {name}" for name, path in paths.items())
        raise DataError(f"the files have different formats: {examples}; choose some with a glob")
    name = next(iter(paths), _TFRECORD)
    if name not in (spared, *_CONTAINERS, *list_formats()):
        raise DataError(
            f"this file is {name}, which cannot be read; the formats are "
            f"{', '.join(sorted(list_formats()))} "
            "(elwc, example and sequence_example are TFRecord or ArrayRecord)",
            file=paths[name],
        )
    return name


def is_companion(file: File) -> bool:
    """Tells whether a file's name is of the kind that lies beside data, as a README does."""
    return _get_suffix(file) in _COMPANION_SUFFIXES or bool(_WELL_KNOWN.fullmatch(file.name))


def _judge_all(suspects: Sequence[File], files: Sequence[File]) -> dict[File, bool | None]:
    """Returns whether each suspect is data, or None if that cannot be told."""
    named = set(suspects)
    data = _identify_sample(file for file in files if file not in named)
    sample = _identify_sample(file for file in suspects if not is_companion(file))
    sample |= _identify_sample(file for file in suspects if is_companion(file))
    data |= {file: content for file, content in sample.items() if _has_rows(file, content)}
    rows = data or {file: each for file, each in sample.items() if not is_companion(file)}
    keys = {key for each in rows.values() for key in _JSON_KEY.findall("".join(each.lines))}
    verdicts = {
        file: _is_row(file, content, keys) or _judge(file, content, data)
        for file, content in sample.items()
    }
    # A file that was not opened is data if one of its kind may be.
    kinds = {file: (_get_suffix(file), is_companion(file)) for file in suspects}
    of_data = {kinds[file] for file, verdict in verdicts.items() if verdict is not False}
    return {file: kind in of_data for file, kind in kinds.items()} | verdicts


def _judge(file: File, content: _Content, data: dict[File, _Content]) -> bool | None:
    """Compares one suspect with a sample of the files that surely are data."""
    headers = [each.lines[:1] for each in data.values() if each.format == "csv" and each.lines]
    if _has_rows(file, content) or content.lines[:1] in headers:
        return True
    if is_companion(file):
        return False
    if (content.format or "csv") not in {each.format or "csv" for each in data.values()}:
        return not data  # text, for one, is no part of a binary data set
    shares_suffix = _get_suffix(file) in map(_get_suffix, data)
    return True if shares_suffix and content.format != "jsonl" else None


def _is_row(file: File, content: _Content, keys: set[str]) -> bool:
    """Returns whether a file is one line of JSON with only the data's keys, as a schema also is."""
    if content.format != "jsonl" or file.name.endswith(("schema.json", "features.json")):
        return False
    own = set(_JSON_KEY.findall(content.lines[0])) if len(content.lines) == 1 else set()
    return bool(own) and own <= keys


def _has_rows(file: File, content: _Content) -> bool:
    """Returns whether a suspect's content alone shows that it is data."""
    if not (is_companion(file) or _get_suffix(file) == "log"):
        return content.is_sure
    # The lines of a document, an index or a log may well look like a table.
    return content.is_sure and content.format in {*_CONTAINERS, *list_formats()} - {"csv"}


def _get_suffix(file: File) -> str:
    """Returns a name's last suffix, without a shard's number or a codec, or "" if it has none."""
    found = _SUFFIX.search(shards.CODEC_SUFFIX.sub("", file.name.lower()))
    return found[1] if found else ""


def _identify_sample(files: Iterable[File]) -> dict[File, _Content]:
    """Identifies a few files of each suffix. A stray file is often the smallest or the largest."""
    groups: dict[str, list[File]] = {}
    for file in files:
        if file.size:
            groups.setdefault(_get_suffix(file), []).append(file)
    sample: list[File] = []
    for group in groups.values():
        by_size = sorted(group, key=lambda file: file.size)
        is_few = len(group) <= _FEW_FILES
        sample += group if is_few else [group[0], by_size[0], by_size[-1], group[-1]]
    return {file: _identify(file) for file in dict.fromkeys(sample[:_MOST_FILES])}


def _identify(file: File) -> _Content:
    """Reads the start of a file. Whatever fails here is left for the reader to report."""
    start = b""
    with contextlib.suppress(OSError, DataError, BrokenStream):
        with file.open() as stream:
            start = stream.read(_SAMPLED_BYTES)
        if codec_of(start) not in (None, "zlib") or is_zlib(start):
            with tfrecord.open_inflated(file) as stream:
                start = stream.read(_SAMPLED_BYTES)
    if tfrecord.starts_with_frame(start):
        return _Content(_TFRECORD)
    if start.startswith(MAGIC):
        return _Content(_ARRAY_RECORD)
    # A frame's length has zero bytes, so even a damaged TFRecord file is not taken for text.
    if not CONTROL_BYTE.search(start):
        return _identify_text(file, start.decode("utf-8-sig", "replace"))
    by_magic, by_suffix = find_by_magic(start), find_by_suffix(file.name)
    if by_suffix and not list_formats()[by_suffix].built_in and by_magic not in _WITHOUT_SUFFIX:
        return _Content(by_suffix)
    if _TAR_HEADER.match(start):  # it starts with a member's name, which may be any magic
        return _Content("tar")
    foreign = (name for name, pattern in _FOREIGN_STARTS.items() if re.match(pattern, start))
    name = by_magic or next(foreign, None) or _FOREIGN_SUFFIXES.get(_get_suffix(file)) or by_suffix
    return _Content(name) if name else _Content(_HINTS.get(_get_suffix(file)), is_sure=False)


def _identify_text(file: File, text: str) -> _Content:
    lines = [line for line in text.splitlines() if line.strip()][:_SAMPLED_LINES]
    suffix, by_suffix = _get_suffix(file), find_by_suffix(file.name)
    if re.match(r"version https://\S+/spec/v1\r?\n(ext-.*\n)*oid sha256:", text):
        return _Content(_POINTER)
    if by_suffix:
        return _Content(by_suffix, lines=lines)
    if re.match(r"\s*\[\s*[{\[]", text):
        return _Content(_JSON_ARRAY)
    if re.match(r'\s*\{\s*["}]', text):  # one object may be a row, or a document
        is_rows = len(lines) > 1 and lines[0].rstrip().endswith("}") and lines[1].startswith("{")
        return _Content("jsonl", is_rows, lines)
    if not re.match(r"\s*[^\s{\[<].*[\r\n]", text):
        return _Content(_HINTS.get(suffix), is_sure=False, lines=lines)
    is_table = have_equal_delimiters(lines)
    return _Content("csv" if is_table else _HINTS.get(suffix, "csv"), is_table, lines)
