"""Decides which of the listed files are data, and which format they have."""

import errno
from collections.abc import Sequence
from dataclasses import dataclass

from tfxio_lite.errors import DataError
from tfxio_lite.formats.companions import leave_out_companions, leave_out_temporary
from tfxio_lite.formats.content import (
    TFRECORD,
    Content,
    Kind,
    choose_sample,
    group_by_suffix,
    identify,
)
from tfxio_lite.formats.records.sampling import has_sequences
from tfxio_lite.formats.registry import list_formats
from tfxio_lite.limits import Limits
from tfxio_lite.storage.artifacts import choose_split
from tfxio_lite.storage.files import File
from tfxio_lite.storage.listing import Match
from tfxio_lite.storage.shards import refuse_copies, refuse_gaps

_SAMPLED_FILES = 4
_SAMPLED_GROUPS = 16  # of files that are named alike


@dataclass(frozen=True)
class DataScreen:
    """The Screen of a data set: leaves out what is not data, and refuses what cannot be read.

    Attributes:
        suffixes: Those of the user's Format, if one was chosen.
        split: The split to read, if one was chosen.
    """

    suffixes: tuple[str, ...] | None = None
    split: str | None = None

    def __call__(self, matches: Sequence[Match]) -> list[File]:
        chosen = [choose_split(match, self._choose(match), self.split) for match in matches]
        files = [file for own in chosen for file in own]
        sample = _identify_sample(files)
        for file, content in sample.items():
            if content.kind == Kind.POINTER:
                reason = "this is a Git LFS pointer, not the data; fetch that with `git lfs pull`"
                raise DataError(reason, file=file.path)
        if self.suffixes is None:
            _refuse_mixed_formats(sample)
            _refuse_foreign_formats(sample, Kind.FOREIGN)
        for match, own in zip(matches, chosen, strict=True):
            refuse_copies(own)
            if match.is_folder:
                refuse_gaps(own)
        return files

    def _choose(self, match: Match) -> Sequence[File]:
        if match.is_named:
            return match.files
        is_spelt_out = match.is_glob and not match.pattern.endswith("*")  # such as "*.md"
        files = match.files if is_spelt_out else leave_out_temporary(match.files)
        if files := leave_out_companions(files, self.suffixes):
            return files
        if is_spelt_out:
            return match.files
        reason = f"no data file is among {match.files[0].name} and the like, in"
        raise FileNotFoundError(errno.ENOENT, reason, match.pattern)


def detect_format(files: Sequence[File], limits: Limits) -> str:
    """Returns the name of the files' format.

    Whatever is not recognised is taken for TFRecord, whose reader says what is wrong.
    """
    sample = _identify_sample(files)
    _refuse_foreign_formats(sample, Kind.ARRAY)
    by_evidence = sorted(sample.values(), key=lambda each: each.kind not in (Kind.ROWS, Kind.TABLE))
    name = next((content.format for content in by_evidence if content.format), TFRECORD)
    if name != TFRECORD:
        return name
    first = [file for file in files if file.size][:_SAMPLED_FILES]
    return "sequence_example" if any(has_sequences(file, limits) for file in first) else "example"


def _identify_sample(files: Sequence[File]) -> dict[File, Content]:
    groups = group_by_suffix(files)[:_SAMPLED_GROUPS]
    return {file: identify(file) for group in groups for file in choose_sample(group)}


def _refuse_mixed_formats(sample: dict[File, Content]) -> None:
    paths: dict[str | None, str] = {}
    for file, content in sample.items():
        if content.kind in (Kind.ROWS, Kind.TABLE, Kind.FOREIGN, Kind.ARRAY):
            paths.setdefault(content.format, file.path)
    if len(paths) > 1:
        examples = ", ".join(f"{path} is {name}" for name, path in paths.items())
        raise DataError(f"the files have different formats: {examples}; choose some with a glob")


def _refuse_foreign_formats(sample: dict[File, Content], kind: Kind) -> None:
    for file, content in sample.items():
        if content.kind == kind:
            raise DataError(
                f"this file is {content.format}, which cannot be read; the formats are "
                f"{', '.join(sorted(list_formats()))} (example and sequence_example are TFRecord)",
                file=file.path,
            )
