"""A feature of a batch of requests, in a TensorFlow graph."""

from collections.abc import Sequence
from dataclasses import dataclass

from tfxio_lite.frameworks.tensorflow.kernel import tf


@dataclass(frozen=True)
class Lists:
    """One feature of a batch of records. A missing feature has no values, like an empty one.

    Attributes:
        label: Names the tensor and the feature in errors.
        values: Those of all records, in one dimension. Without levels, a row for each record.
        levels: The row splits of each level of lists, outermost first.
    """

    label: str
    values: tf.Tensor
    levels: Sequence[tf.Tensor]

    def join_levels(self) -> tf.Tensor:
        """Returns the splits of records into values."""
        rows = self.levels[0]
        for splits in self.levels[1:]:
            rows = tf.gather(splits, rows)
        return rows

    def require(self, fits: tf.Tensor, reason: str, depth: int | None = None) -> "Lists":
        """Returns the same lists, behind an assertion that names the first record at fault.

        Args:
            fits: A bool for each item below `depth` levels; by default, for each value.
                0 is for each record, and -1 for each innermost list.
        """
        item = tf.where(~fits)[:1, 0]
        for splits in reversed(self.levels[:depth]):
            item = tf.searchsorted(splits, item, side="right", out_type=tf.int64) - 1
        message = [f"{self.label} {reason}, in the record at", item]
        check = tf.raw_ops.Assert(condition=tf.reduce_all(fits), data=message)
        with tf.control_dependencies([check]):
            values, *levels = tf.identity_n([self.values, *self.levels])
        return Lists(self.label, values, levels)


def name_column(tensor: str, feature: str) -> str:
    """Returns a label for errors. An Assert escapes it, and would escape quotes too."""
    return f"tensor {tensor}: feature {feature}"


def get_sizes(splits: tf.Tensor) -> tf.Tensor:
    """Returns the size of each list of a level."""
    return splits[1:] - splits[:-1]


def to_splits(sizes: tf.Tensor) -> tf.Tensor:
    """Returns the level whose lists have these sizes."""
    return tf.pad(tf.cumsum(sizes), [[1, 0]])
