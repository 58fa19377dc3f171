"""What validation counts for each feature, and the rules that only those totals can break."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.analysis.anomalies import Finding, format_wrong_value
from tfxio_lite.analysis.domains import UNEXPECTED_STRINGS, Domain
from tfxio_lite.analysis.value_summaries import count_distinct_bytes
from tfxio_lite.encoding.columns import Int64s, Path
from tfxio_lite.errors import DataError, quote

LOW_FRACTION = "FEATURE_TYPE_LOW_FRACTION_PRESENT"
WRONG_SHAPE = "INVALID_FEATURE_SHAPE"
_SHOWN_STRINGS = 10
_KEPT_BYTES = 256  # of each
_LEAST_COUNTED = 4096  # distinct values, so that a finding can mostly say how many there are


class DistinctCounter:
    """Counts distinct values by their 64-bit hashes, until they are surely more than both bounds.

    A sketch would take less memory, but its estimate can fall on the wrong side of a bound.
    """

    def __init__(self, bounds: schema_pb2.UniqueConstraints) -> None:
        self.limit = max(bounds.min, bounds.max, _LEAST_COUNTED)
        self._distinct: Int64s = np.empty(0, np.int64)
        self._waiting: list[Int64s] = []
        self._num_waiting = 0

    def add(self, values: pa.Array) -> None:
        """Takes one or more bytes values, none of them null."""
        if len(self._distinct) <= self.limit:
            identities, _, _ = count_distinct_bytes(values)
            self._waiting.append(identities)
            self._num_waiting += len(identities)
            if self._num_waiting > len(self._distinct):  # so that sorting takes n log n in all
                self.count()

    def count(self) -> int:
        """Returns the number of distinct values. Above `limit`, there may be more."""
        self._distinct = np.unique(np.concatenate([self._distinct, *self._waiting]))
        self._waiting, self._num_waiting = [], 0
        return len(self._distinct)


@dataclass
class TrackedFeature:
    """A feature of the schema, and the totals of the rows so far.

    Attributes:
        is_in_environment: Whether it belongs to the environment that is validated.
        has_column: Whether some batch had its column, even if only with nulls.
        parents: The number of rows or structs that could hold it.
        present: The number of those in which it is not null.
        tested: The number of values that were tested against its domain or counted in `distinct`.
        unexpected: The first few strings from outside its domain, as an ordered set.
        distinct: Counts the distinct values, if it has `unique_constraints`.
    """

    path: Path
    feature: schema_pb2.Feature
    domain: Domain
    children: dict[str, "TrackedFeature"]
    is_in_environment: bool
    has_column: bool = False
    parents: int = 0
    present: int = 0
    tested: int = 0
    unexpected: dict[bytes, None] = field(default_factory=dict)
    distinct: DistinctCounter = field(init=False)

    def __post_init__(self) -> None:
        self.distinct = DistinctCounter(self.feature.unique_constraints)

    @property
    def name(self) -> str:
        """The path, joined by dots."""
        return ".".join(self.path)

    def keep_unexpected(self, strings: pa.Array) -> None:
        """Keeps as many of these strings as a message shows, and one more for its ellipsis."""
        if len(self.unexpected) <= _SHOWN_STRINGS:
            first = strings.unique()[: _SHOWN_STRINGS + 1].to_pylist()
            self.unexpected.update(dict.fromkeys(string[:_KEPT_BYTES] for string in first))


def check_totals(tracked: TrackedFeature, found: dict[tuple[Path, str], Finding]) -> None:
    """Adds a feature's findings to `found`, and removes those that its totals excuse.

    A missing row and an unexpected string are noted when they are seen, so that their place is
    known. Whether there are too many of them is decided here.
    """
    feature, path, presence = tracked.feature, tracked.path, tracked.feature.presence

    def report(type_: str, words: str, seen: Finding | None = None) -> None:
        where = seen.first if seen else DataError("")
        reason = f"feature {quote(tracked.name)} {words}"
        error = DataError(reason, file=where.file, record=where.record, feature=tracked.name)
        found[path, type_] = Finding(path, type_, error)

    missing = found.pop((path, LOW_FRACTION), None)
    if not tracked.present:
        shapeless = found.pop((path, WRONG_SHAPE), None)
        is_required = presence.min_count > 0 or presence.min_fraction > 0
        type_ = "FEATURE_TYPE_NOT_PRESENT" if tracked.has_column else "SCHEMA_MISSING_COLUMN"
        if is_required and tracked.is_in_environment:
            report(type_, "is required, but is in no row", missing or shapeless)
        return

    present = f"is in {tracked.present:,} of {tracked.parents:,} rows"
    if tracked.present < presence.min_count:
        words = f"{present}, but its min_count is {presence.min_count}"
        report("FEATURE_TYPE_LOW_NUMBER_PRESENT", words)
    if missing and tracked.present / tracked.parents < presence.min_fraction:
        words = f"{present}, but its min_fraction is {presence.min_fraction:g}"
        report(LOW_FRACTION, words, missing)

    if tracked.domain.flaw:
        report(*tracked.domain.flaw)
    outside = found.pop((path, UNEXPECTED_STRINGS), None)
    min_mass = feature.distribution_constraints.min_domain_mass
    if outside and (tracked.tested - outside.count) / tracked.tested < min_mass:
        words = f"has {outside.count:,} of {tracked.tested:,} values outside its domain"
        report(UNEXPECTED_STRINGS, f"{words}: {_format_unexpected(tracked)}", outside)

    if feature.HasField("unique_constraints") and tracked.tested:
        bounds = feature.unique_constraints
        count, limit = tracked.distinct.count(), tracked.distinct.limit
        shown = f"{count:,}" if count <= limit else f"over {limit:,}"
        words = f"has {shown} distinct values, but the schema says"
        if count < bounds.min:
            report("FEATURE_TYPE_LOW_UNIQUE", f"{words} at least {bounds.min}")
        if bounds.HasField("max") and count > bounds.max:
            report("FEATURE_TYPE_HIGH_UNIQUE", f"{words} at most {bounds.max}")


def check_num_rows(num_rows: int, bounds: schema_pb2.DatasetConstraints) -> Iterator[Finding]:
    """Yields a finding if the data set has too few rows, or too many."""
    words = f"there are {num_rows:,} rows, but the schema says"
    if num_rows < bounds.min_examples_count:
        error = DataError(f"{words} at least {bounds.min_examples_count:,}")
        yield Finding((), "DATASET_LOW_NUM_EXAMPLES", error)
    if bounds.HasField("max_examples_count") and num_rows > bounds.max_examples_count:
        error = DataError(f"{words} at most {bounds.max_examples_count:,}")
        yield Finding((), "DATASET_HIGH_NUM_EXAMPLES", error)


def _format_unexpected(tracked: TrackedFeature) -> str:
    shown = [format_wrong_value(string) for string in tracked.unexpected]
    if len(shown) > _SHOWN_STRINGS:
        shown = [*shown[:_SHOWN_STRINGS], "..."]
    return ", ".join(shown)
