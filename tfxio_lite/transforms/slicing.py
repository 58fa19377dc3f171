"""The slices and sums that `open` takes as `split=`, such as "train[:10%]+validation".

`parse_split` reads one, and `join_slices` makes its source: a shorter list of files, with a filter
for those that a slice starts or ends in.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from tfxio_lite.clauses.clause import Keep
from tfxio_lite.clauses.origins import InSlice
from tfxio_lite.errors import quote
from tfxio_lite.index.index import Index
from tfxio_lite.scan.arithmetic import UNBOUNDED
from tfxio_lite.sources.source import Findings, Source
from tfxio_lite.storage import tfds_layout
from tfxio_lite.storage.files import File, get_slice, with_slice
from tfxio_lite.storage.listing import FileSet, Match

_BOUND = r"-?\d[\d_]*(?:shard)?|-?(?:\d+\.?\d*|\.\d+)%"
_TERM = re.compile(
    rf"(?P<name>[^\[\]+]+?)"
    rf"(?:\[(?:(?P<start>{_BOUND})?:(?P<stop>{_BOUND})?|(?P<shard>-?\d+)shard)\])?"
)


class Term(NamedTuple):
    """A split's name, and the bounds of its slice as they were written, without their unit."""

    name: str
    start: str | None = None
    stop: str | None = None
    unit: str = ""

    def find_rows(self, counts: Sequence[int]) -> range:
        """Returns the slice's rows, given those of each of the split's files."""
        total = sum(counts)
        start = 0 if self.start is None else self._find_row(self.start, counts)
        stop = total if self.stop is None else self._find_row(self.stop, counts)
        if max(abs(start), abs(stop)) > total:
            raise ValueError(f"the slice reaches past the {total} rows of {quote(self.name)}")
        return range(total)[start:stop]

    def _find_row(self, bound: str, counts: Sequence[int]) -> int:
        if self.unit == "%":
            if abs(float(bound)) > 100:
                raise ValueError(f"a slice's percentages are from -100 to 100, not {bound}")
            return round(float(bound) * sum(counts) / 100)
        return sum(counts[: int(bound)]) if self.unit == "shard" else int(bound)


def is_plain_name(split: str) -> bool:
    """Tells whether `split=` is one name, with no slice and no sum."""
    return not re.search(r"[\[\]+]", split)


def expand_all(split: str, found: FileSet) -> str:
    """Returns `split=` with the sum of all splits for "all", in a folder of TensorFlow Datasets."""

    def expand(term: str) -> str:
        names = tfds_layout.list_splits(found.listed) if term.strip() == "all" else []
        return "+".join(names) if names and "all" not in names else term

    return "+".join(map(expand, split.split("+")))


def parse_split(split: str) -> list[Term]:
    """Returns the terms of a sum, or raises a ValueError."""
    terms = []
    for text in split.split("+"):
        if (term := _parse_term(text)) is None:
            raise ValueError(
                f"split={quote(split)} is not a name, a slice or a sum, such as "
                '"train[:10%]", "train[100:200]", "train[2shard]" or "train+validation"'
            )
        terms.append(term)
    return terms


def join_slices(terms: Sequence[Term], splits: Mapping[str, Source]) -> Source:
    """Returns a source of only the files that hold the slices' rows, in the terms' order.

    Args:
        splits: The source of each split that a term names, as `open` gave it.
    """
    first = splits[terms[0].name]
    for name, other in splits.items():
        is_alike = other.stated_tensors == first.stated_tensors
        if not is_alike or other.config.describe() != first.config.describe():
            raise ValueError(
                f"the split {quote(name)} is not read as {quote(terms[0].name)} is; open each by "
                "itself, and mix them"
            )
    counted = [each for term in terms for each in _cut_files(term, splits[term.name])]
    if not counted:
        raise ValueError("the slice of the split has no rows")
    files = [file for file, _ in counted]
    listings = [source.files for source in splits.values() if source.files]
    chosen = [(file.path, get_slice(file)) for file in files]
    listed = listings[0].join(listings[1:], partial(_pick_files, chosen))
    joined = replace(first, files=listed, findings=Findings())
    counts = {at: count for at, (_, count) in enumerate(counted) if count is not None}
    if len(counts) == len(files) and joined.config.trusts_stored_counts:
        joined.findings.index = Index(files, joined.whole_reader, counts)
    if not any(map(get_slice, files)):
        return joined
    return joined.with_first_filter(Keep(InSlice(tuple(map(get_slice, files)))))


def _parse_term(text: str) -> Term | None:
    """A unit holds for both bounds, and only percentages may have fractions."""
    found = _TERM.fullmatch(text.strip())
    _, _, bounds = text.partition("[")
    units = set(re.findall("%|shard", bounds))
    if found is None or len(units) > 1 or ("." in bounds and units != {"%"}):
        return None
    unit = "".join(units)
    if shard := found["shard"]:
        is_last = int(shard) == -1
        return Term(found["name"], shard, None if is_last else str(int(shard) + 1), unit)
    start, stop = (found[key] and found[key].removesuffix(unit) for key in ("start", "stop"))
    return Term(found["name"], start, stop, unit)


def _cut_files(term: Term, split: Source) -> list[tuple[File, int | None]]:
    """Returns the files of a slice, each with the number of all its rows if that is known."""
    catalog = split.without_clauses().catalog
    if term.start is None and term.stop is None:
        return [(file, catalog.index.counts.get(at)) for at, file in enumerate(catalog.files)]
    counts = catalog.counts()
    rows = term.find_rows(counts)
    before = 0  # the rows of earlier files
    counted: list[tuple[File, int | None]] = []
    for file, count in zip(catalog.files, counts, strict=True):
        start, stop = max(rows.start - before, 0), min(rows.stop - before, count)
        before += count
        if start < stop:
            bounds = start, stop if stop < count else UNBOUNDED  # skipped records have numbers too
            counted.append((file if stop - start == count else with_slice(file, bounds), count))
    return counted


def _pick_files(
    chosen: Sequence[tuple[str, tuple[int, int] | None]], matches: Sequence[Match]
) -> list[File]:
    """The screen of the joined listing. A filter may have left some partitions out of that."""
    by_path = {file.path: file for match in matches for file in match.files}
    return [with_slice(by_path[path], bounds) for path, bounds in chosen if path in by_path]
