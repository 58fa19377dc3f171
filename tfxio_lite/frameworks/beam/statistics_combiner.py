"""Statistics as a Beam combiner."""

from collections.abc import Iterable

import pyarrow as pa

from tfxio_lite.analysis.statistics import Statistics
from tfxio_lite.frameworks.beam.store import beam


class StatisticsFn(beam.CombineFn):  # type: ignore[misc, name-defined]
    """A Beam CombineFn that combines RecordBatches into one `Statistics`.

    Beam calls the methods. The batches may have different columns.

    Example:
        batches = pipeline | io.BeamSource()
        statistics = batches | beam.CombineGlobally(StatisticsFn())
    """

    def create_accumulator(self) -> Statistics:
        """Returns the statistics of no rows."""
        return Statistics()

    def add_input(self, accumulator: Statistics, batch: pa.RecordBatch) -> Statistics:
        """Adds a batch's rows to the statistics.

        Args:
            accumulator: The statistics so far, which are changed in place.
            batch: The rows to add.

        Returns:
            `accumulator`.
        """
        accumulator.add(batch)
        return accumulator

    def merge_accumulators(self, accumulators: Iterable[Statistics]) -> Statistics:
        """Merges the statistics of several bundles.

        Args:
            accumulators: Statistics of different rows.

        Returns:
            New statistics of all those rows.
        """
        merged = Statistics()
        for accumulator in accumulators:
            merged.merge(accumulator)
        return merged

    def extract_output(self, accumulator: Statistics) -> Statistics:
        """Returns the result of the combination.

        Args:
            accumulator: The statistics of all rows.

        Returns:
            `accumulator` itself.
        """
        return accumulator
