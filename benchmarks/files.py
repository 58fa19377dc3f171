"""Writes a workload with TensorFlow's and pyarrow's own writers, once, and finds it again."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf
from google.protobuf import wrappers_pb2

from .workloads import Workload

_FILES = 4
_ROOT = Path(__file__).parents[1] / "build" / "bench-data"
_SUFFIXES = {"plain": "tfrecord", "reordered": "tfrecord", "gzip": "gz", "parquet": "parquet"}
_LISTS = {"INT": "int64_list", "FLOAT": "float_list", "BYTES": "bytes_list"}


@dataclass(frozen=True)
class Data:
    """A workload in one storage form. Every form holds the same rows."""

    workload: Workload
    form: str  # "plain", "gzip", "parquet", or "reordered": plain, with each record's keys shuffled
    scale: float
    copies: int = 1  # of the rows in each TFRecord file, as writing new ones is slow

    @property
    def rows(self) -> int:
        return self.copies * _FILES * max(1, round(self.workload.rows * self.scale / _FILES))

    def paths(self) -> list[str]:
        """The files, written first if they are not there yet."""
        # A changed definition gets a new folder, so that stale files are not reused.
        version = hashlib.sha256(repr(self.workload).encode()).hexdigest()[:8]
        folder = (
            _ROOT
            / f"{self.workload.name}-{self.rows}-{version}"
            / (self.form if self.copies == 1 else f"{self.form}-{self.copies}")
        )
        folder.mkdir(parents=True, exist_ok=True)
        paths = [folder / f"part-{index}.{_SUFFIXES[self.form]}" for index in range(_FILES)]
        for seed, path in enumerate(paths):
            if not path.exists():
                partial = path.with_suffix(".partial")
                if self.copies == 1:
                    self._write(self.workload.table(self.rows // _FILES, seed), partial)
                else:
                    once = Path(replace(self, copies=1).paths()[seed])
                    partial.write_bytes(once.read_bytes() * self.copies)
                partial.rename(path)
        return [str(path) for path in paths]

    def _write(self, table: pa.Table, path: Path) -> None:
        if self.form == "parquet":
            pq.write_table(_with_scalar_columns(self.workload, table), path)
            return
        rng = np.random.default_rng(0)
        with tf.io.TFRecordWriter(str(path), "GZIP" if self.form == "gzip" else "") as writer:
            for message in _messages(self.workload, table):
                if self.form == "reordered":
                    writer.write(_with_shuffled_keys(message, rng))
                else:
                    writer.write(message.SerializeToString(deterministic=True))


def _with_scalar_columns(workload: Workload, table: pa.Table) -> pa.Table:
    """Stores single values as tables usually do, not as lists of one."""
    for index, feature in enumerate(workload.features):
        if feature.dense and feature.count == (1, 1):
            table = table.set_column(index, feature.name, table[index].combine_chunks().flatten())
    return table


def _messages(
    workload: Workload, table: pa.Table
) -> Iterator[tf.train.Example | tf.train.SequenceExample]:
    has_sequences = workload.has_sequences
    for row in zip(*(column.to_pylist() for column in table.columns), strict=True):
        message = tf.train.SequenceExample() if has_sequences else tf.train.Example()
        context = (message.context if has_sequences else message.features).feature
        for feature, values in zip(workload.features, row, strict=True):
            if feature.sequence:
                steps = message.feature_lists.feature_list[feature.name].feature
                for value in values:
                    getattr(steps.add(), _LISTS[feature.type]).value.append(value)
            elif values is not None:
                getattr(context[feature.name], _LISTS[feature.type]).value.extend(values)
        yield message


def _with_shuffled_keys(example: tf.train.Example, rng: np.random.Generator) -> bytes:
    entries = [
        tf.train.Features(feature={name: feature}).SerializeToString()
        for name, feature in sorted(example.features.feature.items())
    ]
    rng.shuffle(entries)
    # Like an Example, a BytesValue is one length-delimited field numbered 1.
    return wrappers_pb2.BytesValue(value=b"".join(entries)).SerializeToString()
