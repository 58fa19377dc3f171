"""Checks rows against a TFMD schema in one pass, and keeps one finding for each broken rule.

The rules for single values are in domains.py, and those for all rows together in totals.py.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.analysis.anomalies import Finding, format_wrong_value
from tfxio_lite.analysis.census import classify
from tfxio_lite.analysis.domains import UNEXPECTED_STRINGS, Domain
from tfxio_lite.analysis.totals import (
    LOW_FRACTION,
    WRONG_SHAPE,
    TrackedFeature,
    check_num_rows,
    check_totals,
)
from tfxio_lite.encoding.casts import to_plain_array
from tfxio_lite.encoding.columns import (
    Int64s,
    Path,
    find_row,
    get_children,
    is_list,
    null_mask,
    split_lists,
)
from tfxio_lite.encoding.tfmd import LEAF_TYPES
from tfxio_lite.errors import DataError, SchemaError, describe_unknown, quote
from tfxio_lite.limits import Limits, describe_limit
from tfxio_lite.tensors.representations import is_live

# Takes values, the declared type and the feature's name. A DataError's `row` is a value's index.
Convert: TypeAlias = Callable[[pa.Array, pa.DataType, str], pa.Array]

WRONG_TYPE = "UNEXPECTED_DATA_TYPE"
# After this many values of a wrong type, the rest of that column in the batch is not tested.
_MOST_MISFITS = 8


@dataclass(frozen=True)
class PlacedRows:
    """A batch in the types that its file has, and where it came from.

    Attributes:
        batch: The rows.
        file: The file's path, if there is one.
        records: Each row's number in that file, or else among all rows.
        convert: How the format's reader gives values their declared type. None if it never does.
    """

    batch: pa.RecordBatch
    file: str | None
    records: Int64s
    convert: Convert | None


@dataclass(frozen=True)
class _Place:
    """Finds the record that an item of a nested array belongs to.

    Attributes:
        rows: The rows that hold the array.
        levels: The row splits of the lists above the array, outermost first.
    """

    rows: PlacedRows
    levels: list[Int64s]

    def descend(self, levels: Iterable[Int64s]) -> "_Place":
        return _Place(self.rows, [*self.levels, *levels])

    def describe(self, path: Path, item: int | None, words: str) -> DataError:
        return self.locate(path, item, f"feature {quote('.'.join(path))} {words}")

    def locate(self, path: Path, item: int | None, reason: str) -> DataError:
        record = None if item is None else int(self.rows.records[find_row(item, self.levels)])
        return DataError(reason, file=self.rows.file, record=record, feature=".".join(path))


class Validator:
    """Takes rows, and lists the rules that they break. It holds no row.

    Attributes:
        misshapen: For each file, its first row with a wrong number of values.

    Raises:
        SchemaError: If the schema does not name the environment.
    """

    def __init__(self, schema: schema_pb2.Schema, environment: str | None, limits: Limits) -> None:
        if environment is not None:
            _check_environment(environment, schema)
        self.schema = schema
        self.num_rows = 0
        self.misshapen: dict[str | None, DataError] = {}
        self._environment = environment
        self._limits = limits
        self._columns = self._track(schema.feature, (), parent_is_in_environment=True)
        self._found: dict[tuple[Path, str], Finding] = {}
        self._new_features = 0

    def add(self, rows: PlacedRows) -> None:
        """Checks these rows too."""
        batch = rows.batch
        self.num_rows += len(batch)
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        self._check_fields(self._columns, columns, len(batch), (), _Place(rows, []))

    def note(self, path: Path, type_: str, first: DataError, count: int = 0) -> None:
        """Records that a rule is broken. Only the earliest place is kept."""
        finding = self._found.setdefault((path, type_), Finding(path, type_, first))
        if first.file == finding.first.file and (first.record or 0) < (finding.first.record or 0):
            finding.first = first
        finding.count += count

    def list_findings(self) -> list[Finding]:
        """Returns all that is wrong with the rows so far, by feature."""
        if not self.num_rows and not self._found:
            return [Finding((), "NO_DATA_IN_SPAN", DataError("there are no rows"))]
        found = dict(self._found)
        for tracked in _walk_live(self._columns):
            check_totals(tracked, found)
        by_feature = sorted(found.values(), key=lambda finding: finding.path)
        return [*check_num_rows(self.num_rows, self.schema.dataset_constraints), *by_feature]

    def _track(
        self,
        features: Iterable[schema_pb2.Feature],
        parent: Path,
        *,
        parent_is_in_environment: bool,
    ) -> dict[str, TrackedFeature]:
        tracked = {}
        for feature in features:
            path = (*parent, feature.name)
            is_in_environment = parent_is_in_environment and self._is_in_environment(feature)
            tracked[feature.name] = TrackedFeature(
                path,
                feature,
                Domain(feature, self.schema),
                children=self._track(
                    feature.struct_domain.feature, path, parent_is_in_environment=is_in_environment
                ),
                is_in_environment=is_in_environment,
            )
        return tracked

    def _is_in_environment(self, feature: schema_pb2.Feature) -> bool:
        environment = self._environment
        if environment is None or environment in feature.in_environment:
            return True
        is_default = environment in self.schema.default_environment
        return is_default and environment not in feature.not_in_environment

    def _check_fields(
        self,
        declared: dict[str, TrackedFeature],
        arrays: dict[str, pa.Array],
        length: int,
        parent: Path,
        place: _Place,
    ) -> None:
        for name, array in arrays.items():
            if name not in declared:
                self._note_new((*parent, name), array, place, "is not in the schema")
                self._found[(*parent, name), "SCHEMA_NEW_COLUMN"].is_merely_new = True
        for name, tracked in declared.items():
            if not is_live(tracked.feature):
                continue
            tracked.has_column |= name in arrays
            if name in arrays and not tracked.is_in_environment:
                words = f"is not in the environment {quote(self._environment or '')}"
                self._note_new(tracked.path, arrays[name], place, words)
            array = to_plain_array(arrays[name]) if name in arrays else pa.nulls(length)
            self._check_feature(tracked, array, place)

    def _note_new(self, path: Path, array: pa.Array, place: _Place, words: str) -> None:
        if (path, "SCHEMA_NEW_COLUMN") not in self._found:
            self._new_features += 1
        if self._new_features > self._limits.max_features:
            limit = describe_limit(self._limits, "max_features")
            raise DataError(f"the rows have more features outside the schema than {limit}")
        at = int(null_mask(array).argmin()) if len(array) else None
        self.note(path, "SCHEMA_NEW_COLUMN", place.describe(path, at, words))

    def _check_feature(self, tracked: TrackedFeature, array: pa.Array, place: _Place) -> None:
        self._check_presence(tracked, array, place)
        if array.null_count == len(array) and not array.type.num_fields:
            return
        levels, values = [], array
        while is_list(values.type):
            splits, items = split_lists(values)
            levels.append((splits, ~null_mask(values)))
            values = to_plain_array(items)
        self._check_lengths(tracked, levels, place, is_typed=values.type != pa.null())
        place = place.descend(splits for splits, _ in levels)
        if tracked.feature.type == schema_pb2.STRUCT and pa.types.is_struct(values.type):
            self._check_fields(
                tracked.children, get_children(values), len(values), tracked.path, place
            )
        elif tracked.feature.type and values.type != pa.null():
            for start, converted in self._convert(tracked, values, place):
                self._check_values(tracked, converted, start, place)

    def _check_presence(self, tracked: TrackedFeature, array: pa.Array, place: _Place) -> None:
        feature, path = tracked.feature, tracked.path
        tracked.parents += len(array)
        tracked.present += len(array) - array.null_count
        if not array.null_count or not (feature.presence.min_fraction or feature.HasField("shape")):
            return
        at = int(null_mask(array).argmax())
        if feature.presence.min_fraction:  # only the totals can tell whether this stays
            self.note(path, LOW_FRACTION, place.describe(path, at, "is missing"))
        if feature.HasField("shape"):
            words = f"is missing, but the schema says the shape {_get_shape(feature)}"
            error = place.describe(path, at, words)
            self.note(path, WRONG_SHAPE, error, array.null_count)

    def _check_lengths(
        self,
        tracked: TrackedFeature,
        levels: Sequence[tuple[Int64s, NDArray[np.bool_]]],
        place: _Place,
        *,
        is_typed: bool,
    ) -> None:
        """Checks the shape or value counts, given each level's row splits and which lists exist."""
        feature, path = tracked.feature, tracked.path

        def refuse(type_: str, wrong: NDArray[np.bool_], lengths: Int64s, rule: str) -> None:
            if wrong.any():
                at = int(wrong.argmax())
                words = f"has {lengths[at]} values, but the schema says {rule}"
                error = place.describe(path, at, words)
                self.note(path, type_, error, int(wrong.sum()))
                earlier = self.misshapen.setdefault(error.file, error)
                self.misshapen[error.file] = min(earlier, error, key=lambda each: each.record or 0)

        if feature.HasField("shape") and feature.type != schema_pb2.STRUCT and levels:
            splits, present = levels[0]
            for inner, _ in levels[1:]:
                splits = inner[splits]
            shape, lengths = _get_shape(feature), np.diff(splits)
            wrong = (lengths != math.prod(shape)) & present
            refuse(WRONG_SHAPE, wrong, lengths, f"the shape {shape}")
        counts = list(feature.value_counts.value_count)
        if feature.HasField("value_count"):
            counts = [feature.value_count]
        depth = max(len(levels), 1)
        if counts and is_typed and len(counts) != depth:
            words = f"has {depth} levels of lists, but the schema counts {len(counts)}"
            self.note(path, "VALUE_NESTEDNESS_MISMATCH", place.describe(path, None, words))
        for count, (splits, present) in zip(counts, levels, strict=False):
            lengths = np.diff(splits)
            too_few = (lengths < count.min) & present
            refuse("FEATURE_TYPE_LOW_NUMBER_VALUES", too_few, lengths, f"at least {count.min}")
            if count.HasField("max"):
                too_many = lengths > count.max
                refuse("FEATURE_TYPE_HIGH_NUMBER_VALUES", too_many, lengths, f"at most {count.max}")
            place = place.descend([splits])

    def _convert(
        self, tracked: TrackedFeature, values: pa.Array, place: _Place
    ) -> Iterator[tuple[int, pa.Array]]:
        """Yields runs of values in the declared type, each with its start. Notes the misfits."""
        path, convert = tracked.path, place.rows.convert
        target = LEAF_TYPES.get(tracked.feature.type)
        if values.type == target:
            yield 0, values
            return
        if target is None or convert is None or pa.types.is_nested(values.type):
            declared = schema_pb2.FeatureType.Name(tracked.feature.type)
            words = f"holds {classify(values.type)} values, but the schema says {declared}"
            at = int(null_mask(values).argmin()) if len(values) else None
            self.note(path, WRONG_TYPE, place.describe(path, at, words))
            return
        start = 0
        for _ in range(_MOST_MISFITS):
            try:
                yield start, convert(values[start:], target, tracked.name)
                return
            except DataError as error:
                misfit = start + (error.row or 0)
                self.note(path, WRONG_TYPE, place.locate(path, misfit, error.reason))
            yield start, convert(values[start:misfit], target, tracked.name)
            start = misfit + 1

    def _check_values(
        self, tracked: TrackedFeature, values: pa.Array, start: int, place: _Place
    ) -> None:
        has_uniques = tracked.feature.HasField("unique_constraints")
        if not has_uniques and not tracked.feature.WhichOneof("domain_info"):
            return
        indices = start + np.flatnonzero(~null_mask(values))
        values = values.drop_null() if values.null_count else values
        if not len(values):
            return
        tracked.tested += len(values)
        if has_uniques:
            tracked.distinct.add(_to_bytes(values))
        for type_, wrong, rule in tracked.domain.test(values):
            if not wrong.any():
                continue
            at = int(wrong.argmax())
            words = f"holds {format_wrong_value(values[at].as_py())}, but the schema says {rule}"
            error = place.describe(tracked.path, int(indices[at]), words)
            self.note(tracked.path, type_, error, int(wrong.sum()))
            if type_ == UNEXPECTED_STRINGS:
                tracked.keep_unexpected(values.filter(wrong))


def _check_environment(environment: str, schema: schema_pb2.Schema) -> None:
    """Refuses a name that the schema does not know, as every feature would lie outside it."""
    known = set(schema.default_environment)
    pending = list(schema.feature)
    for feature in pending:
        known.update(feature.in_environment, feature.not_in_environment)
        pending.extend(feature.struct_domain.feature)
    if environment not in known:
        raise SchemaError(describe_unknown("environment", environment, sorted(known)))


def _walk_live(features: dict[str, TrackedFeature]) -> Iterator[TrackedFeature]:
    for tracked in features.values():
        if is_live(tracked.feature):
            yield tracked
            yield from _walk_live(tracked.children)


def _get_shape(feature: schema_pb2.Feature) -> list[int]:
    return [dim.size for dim in feature.shape.dim]


def _to_bytes(values: pa.Array) -> pa.Array:
    if values.type == pa.large_binary():
        return values
    return values.cast(pa.large_string()).cast(pa.large_binary())
