"""Joins the sources of some splits into the one that a sum of their slices names."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from tfxio_lite.errors import quote
from tfxio_lite.index.index import Index
from tfxio_lite.scan.arithmetic import UNBOUNDED
from tfxio_lite.sources.source import Findings, Source
from tfxio_lite.steps.slices import InSlice, Term
from tfxio_lite.steps.step import Keep
from tfxio_lite.storage.files import File, get_slice, with_slice
from tfxio_lite.storage.listing import Match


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
    pieces = [piece for term in terms for piece in _cut_files(term, splits[term.name])]
    if not pieces:
        raise ValueError("the slice of the split has no rows")
    files = [file for file, _ in pieces]
    listings = [source.files for source in splits.values() if source.files]
    chosen = [(file.path, get_slice(file)) for file in files]
    listed = listings[0].join(listings[1:], partial(_pick_files, chosen))
    joined = replace(first, files=listed, findings=Findings())
    counts = {at: count for at, (_, count) in enumerate(pieces) if count is not None}
    if len(counts) == len(files) and joined.config.trusts_stored_counts:
        joined.findings.index = Index(files, joined.whole_reader, counts)
    if not any(map(get_slice, files)):
        return joined
    return joined.with_first_filter(Keep(InSlice(tuple(map(get_slice, files)))))


def _cut_files(term: Term, split: Source) -> list[tuple[File, int | None]]:
    """Returns the files of a slice, each with the number of all its rows if that is known."""
    catalog = split.without_steps().catalog
    if term.start is None and term.stop is None:
        return [(file, catalog.index.counts.get(at)) for at, file in enumerate(catalog.files)]
    counts = catalog.counts()
    rows, before = term.find_rows(counts), 0
    pieces: list[tuple[File, int | None]] = []
    for file, count in zip(catalog.files, counts, strict=True):
        start, stop = max(rows.start - before, 0), min(rows.stop - before, count)
        before += count
        if start < stop:
            bounds = start, stop if stop < count else UNBOUNDED  # skipped records have numbers too
            pieces.append((file if stop - start == count else with_slice(file, bounds), count))
    return pieces


def _pick_files(
    chosen: Sequence[tuple[str, tuple[int, int] | None]], matches: Sequence[Match]
) -> list[File]:
    """The screen of the joined listing. A filter may have left some partitions out of that."""
    by_path = {file.path: file for match in matches for file in match.files}
    return [with_slice(by_path[path], bounds) for path, bounds in chosen if path in by_path]
