"""Statistics of RecordBatches, in one pass and bounded memory. See figures.py for their shape."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
from tensorflow_metadata.proto.v0 import schema_pb2, statistics_pb2

from tfxio_lite.analysis.census import HELD_BYTES, HELD_ROWS, Census, Node, estimate_held_bytes
from tfxio_lite.analysis.drift import Side
from tfxio_lite.analysis.figures import FeatureStatistics
from tfxio_lite.analysis.page import render_statistics
from tfxio_lite.analysis.protos import make_dataset
from tfxio_lite.analysis.slices import slice_by
from tfxio_lite.analysis.value_summaries import make_summary
from tfxio_lite.encoding.columns import Path, find_leaves
from tfxio_lite.errors import SchemaError, describe_unknown


class Statistics:
    """Counts, moments, quantiles and frequent values of every feature in some batches.

    It makes one pass in bounded memory, and pickles. It is not thread-safe: give each thread or
    process its own, and `merge` them.

    Args:
        batches: The first batches to count, or a Table. Their columns may differ.
        by: A column, or several names or paths, as `slice_by` takes them. The rows of each
            combination of their values are also counted by themselves; see `slices`.

    Raises:
        DataError: If batches give a feature types that clash. Small batches are counted together,
            so this may come from a later call, or when the figures are read.

    Example:
        statistics = tfxio_lite.Statistics(io.RecordBatches())
        statistics.features["fare"].numbers.mean
    """

    def __init__(
        self,
        batches: Iterable[pa.RecordBatch] | pa.Table = (),
        by: str | Sequence[str | Sequence[str]] | None = None,
    ) -> None:
        columns = [by] if isinstance(by, str) else by or ()
        self._by = [(each,) if isinstance(each, str) else tuple(each) for each in columns]
        self._slices: dict[tuple[Any, ...], Statistics] = {}
        self._leaves: set[Path] = set()  # the columns seen so far, to tell whether `by` exists
        self._held_bytes = 0  # by all slices together
        self._census = Census(make_summary)
        self._features: dict[str, FeatureStatistics] | None = None
        for batch in [batches] if isinstance(batches, pa.RecordBatch | pa.Table) else batches:
            self.add(batch)

    def add(self, batch: pa.RecordBatch | pa.Table) -> None:
        """Counts the rows of a batch or a table too.

        Args:
            batch: Rows in the common encoding, or with plain columns.

        Raises:
            DataError: If batches give a feature types that clash.
            TypeError: If `batch` is neither a RecordBatch nor a Table.
        """
        if isinstance(batch, pa.Table):
            empty = pa.RecordBatch.from_pylist([], batch.schema)
            for part in batch.to_batches(HELD_ROWS) or [empty]:
                self.add(part)
            return
        self._features = None
        self._census.add(batch)
        if self._by:
            self._add_to_slices(batch)

    def _add_to_slices(self, batch: pa.RecordBatch) -> None:
        leaves = {path for path, _ in find_leaves(batch.schema)}
        self._leaves |= leaves
        if not leaves.issuperset(self._by):  # without a schema, a batch may lack a rare feature
            return
        for key, rows in slice_by(batch, self._by).items():
            self._ensure_slice(key).add(rows)
            self._held_bytes += estimate_held_bytes(rows)
        if self._held_bytes > HELD_BYTES:
            self._held_bytes = 0
            for each in self._slices.values():
                _get_census(each).flush()

    def _ensure_slice(self, key: tuple[Any, ...]) -> Statistics:
        # A dict finds a NaN only by its identity, so all NaNs become the same object.
        key = tuple(value if value == value else math.nan for value in key)
        if key not in self._slices:
            self._slices[key] = Statistics()
        return self._slices[key]

    def merge(self, other: Statistics) -> None:
        """Counts the rows of other statistics too.

        Args:
            other: The statistics to take in. Its figures stay as they are.

        Raises:
            DataError: If the two give a feature types that clash.
            ValueError: If the two are not sliced by the same columns.
        """
        if self._by != other._by:
            raise ValueError("statistics can be merged only if they have the same `by`")
        self._features = None
        self._census.merge(other._census)
        self._leaves |= other._leaves
        for key, theirs in other._slices.items():
            self._ensure_slice(key).merge(theirs)

    @property
    def slices(self) -> dict[tuple[Any, ...], Statistics]:
        """The statistics of each slice, by the values of `by`, in sorted order.

        Raises:
            SchemaError: If no batch had one of those columns.
        """
        for path in self._by:
            if self.num_rows and path not in self._leaves:
                names = sorted(map(".".join, self._leaves))
                raise SchemaError(describe_unknown("column", ".".join(path), names))
        # NaN is neither less nor greater than a number, so it is put last explicitly.
        keys = sorted(self._slices, key=lambda key: [(value != value, value) for value in key])
        return {key: self._slices[key] for key in keys}

    @property
    def num_rows(self) -> int:
        """The number of rows that were counted."""
        return self._census.num_rows

    @property
    def features(self) -> dict[str, FeatureStatistics]:
        """Each feature's figures by name. A struct's field is named `parent.child`."""
        if self._features is None:
            found: dict[str, FeatureStatistics] = {}
            for figures in _describe_features(self._census.list_features()):
                name = figures.name
                while name in found:  # a column's own name may hold a dot
                    name += "'"
                found[name] = figures
            self._features = found
        return self._features

    def to_dict(self) -> dict[str, Any]:
        """Converts all figures to a form that `json.dumps` takes.

        Returns:
            `{"num_rows": ..., "features": {name: FeatureStatistics.to_dict()}}`. With `by`,
            "slices" holds the same for each slice, under its name in `to_proto`.
        """
        features = {name: figures.to_dict() for name, figures in self.features.items()}
        result: dict[str, Any] = {"num_rows": self.num_rows, "features": features}
        if self._by:
            result["slices"] = {name: each.to_dict() for name, each in self._name_slices()}
        return result

    def to_proto(
        self, schema: schema_pb2.Schema | None = None
    ) -> statistics_pb2.DatasetFeatureStatisticsList:
        """Converts the figures to TFMD's form, which TFDV shows, validates and infers schemas from.

        Args:
            schema: As in TFDV, it makes an integer with `is_categorical` or a `bool_domain` get
                the statistics of strings, and a feature with an `image_domain` those of bytes.

        Returns:
            One data set without a name. With `by`, "All Examples" and then one for each slice,
            such as "country_CH_language_fr".

        Example:
            tfdv.infer_schema(io.Statistics().to_proto())
        """
        named = [("All Examples" if self._by else "", self), *self._name_slices()]
        datasets = [make_dataset(_get_census(each), name, schema) for name, each in named]
        return statistics_pb2.DatasetFeatureStatisticsList(datasets=datasets)

    def _name_slices(self) -> Iterator[tuple[str, Statistics]]:
        taken = set()
        for key, statistics in self.slices.items():
            texts = [
                v.decode(errors="backslashreplace") if isinstance(v, bytes) else v for v in key
            ]
            pairs = zip(self._by, texts, strict=True)
            name = "_".join(f"{'.'.join(path)}_{text}" for path, text in pairs)
            while name in taken:  # a value may hold an underscore
                name += "'"
            taken.add(name)
            yield name, statistics

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """Makes a page with a chart for each feature. It needs no other file and no network.

        Args:
            path: A local file to write the page to.

        Returns:
            The page. A notebook shows the same without this call.

        Raises:
            OSError: If the file cannot be written.
        """
        return self._render(whole_page=True, path=path)

    def _repr_html_(self) -> str:
        return self._render(whole_page=False)

    def _render(self, *, whole_page: bool, path: str | os.PathLike[str] | None = None) -> str:
        slices = {name: to_side(each) for name, each in self._name_slices()}
        return render_statistics(to_side(self), slices, whole_page=whole_page, path=path)

    def __repr__(self) -> str:
        return f"<Statistics of {len(self.features):,} features in {self.num_rows:,} rows>"


def _get_census(statistics: Statistics) -> Census:
    return statistics._census  # noqa: SLF001


def to_side(statistics: Statistics) -> Side:
    """Returns the figures with the sketches behind them, which charts and comparisons need."""
    nodes = {}
    pending = list(_get_census(statistics).list_features())
    for node, parents in pending:
        nodes[node.path] = node
        pending += node.list_children(parents)
    features = statistics.features
    summaries = {name: nodes[feature.path].summary for name, feature in features.items()}
    units = {name: nodes[feature.path].unit for name, feature in features.items()}
    return Side(statistics.num_rows, features, summaries, units)


def _describe_features(nodes: Iterable[tuple[Node, int]]) -> Iterator[FeatureStatistics]:
    for node, parents in nodes:
        nulls = node.count_nulls(parents)
        if node.levels or node.kind != "struct" or nulls[0]:
            yield FeatureStatistics(
                name=node.name,
                path=node.path,
                kind=node.kind,
                present=node.present,
                missing=nulls[0],
                empty=node.levels[0].empty if node.levels else 0,
                lengths=tuple(level.to_lengths(nulls[at]) for at, level in enumerate(node.levels)),
                num_values=node.num_values,
                null_values=nulls[-1] if node.levels else 0,
                **(node.summary.get_figures() if node.summary else {}),
            )
        yield from _describe_features(node.list_children(parents))
