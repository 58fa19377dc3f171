"""The suite `shuffling`: how well rows that are sorted by class get mixed."""

import base64
import shutil
import statistics
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from isal import igzip

from .harness import Table, judge, read_own_counter
from .workloads import (
    DATA_FOLDER,
    SUFFIXES,
    Feature,
    Workload,
    name_version,
    open_ours,
    write_own_examples,
    write_table,
)

_ROWS = 400_000
_HELD_OUT_ROWS = 100_000
_CLASSES = 10
_FEATURES = tuple(f"x{number}" for number in range(_CLASSES))
_SEPARATION = 1.89  # in standard deviations; the best accuracy is then 0.64
_PADDING_BYTES = 2_780  # which makes a record 3 kB
_ROW_GROUP_BYTES = 6_000_000
_BATCH_SIZE = 256
_LEARNING_RATE = 0.1
_NUM_RANKS = 8
_MEASURED_RANKS = (0, 5)

# The targets. The keys are the layouts whose ranks are measured.
_LEAST_BATCH_CLASSES = {"tfrecord": 50, "gzip": 12, "csv": 12, "gzip-200": 0}
_LEAST_EPOCH_CLASSES = 70
_MOST_SHARE_READ = 0.3


class _Layout(NamedTuple):
    label: str
    form: str
    files: int = 1
    # Whether each file holds every class, in order. Otherwise the files are sorted as a whole.
    sharded: bool = False
    padding_bytes: int = _PADDING_BYTES


_LAYOUTS = {
    "tfrecord": _Layout("One of TFRecord", "plain"),
    "gzip": _Layout("One of gzip", "gzip"),
    "csv": _Layout("One of CSV", "csv"),
    "jsonl": _Layout("One of JSON Lines", "jsonl"),
    "parquet": _Layout("One of Parquet", "parquet"),
    "gzip-4": _Layout("4 of gzip", "gzip", 4),
    "gzip-200": _Layout("200 of gzip", "gzip", 200),
    "gzip-16-shards": _Layout("16 of gzip, each sorted", "gzip", 16, sharded=True),
    "gzip-200-shards": _Layout("200 of gzip, each sorted", "gzip", 200, sharded=True),
    "parquet-16-shards": _Layout("16 of Parquet, each sorted", "parquet", 16, sharded=True),
    "small-rows": _Layout(
        "The same, with rows that fit the buffer", "parquet", 16, sharded=True, padding_bytes=0
    ),
}


@dataclass(frozen=True)
class SortedData:
    """The rows of `_make_rows` in one layout."""

    layout_name: str
    scale: float

    @property
    def layout(self) -> _Layout:
        return _LAYOUTS[self.layout_name]

    @property
    def form(self) -> str:
        return self.layout.form

    @property
    def rows(self) -> int:
        return max(round(_ROWS * self.scale), _NUM_RANKS * _BATCH_SIZE)

    @property
    def workload(self) -> Workload:
        features = [Feature("class10", "INT"), Feature("class100", "INT")]
        features += [Feature(name, "FLOAT") for name in _FEATURES]
        if self.layout.padding_bytes:
            features.append(Feature("padding", "BYTES"))
        return Workload("sorted", self.rows, tuple(features), _BATCH_SIZE)

    def paths(self) -> list[str]:
        version = name_version((_FEATURES, _PADDING_BYTES, _SEPARATION, _ROW_GROUP_BYTES))
        folder = DATA_FOLDER / f"sorted-{self.rows}-{version}" / self.layout_name
        suffix = SUFFIXES.get(self.form, self.form)
        names = [f"part-{number:03}.{suffix}" for number in range(self.layout.files)]
        if not folder.exists():
            draft = folder.with_suffix(".partial")
            draft.mkdir(parents=True, exist_ok=True)
            self._write([draft / name for name in names])
            draft.rename(folder)
        return [str(folder / name) for name in names]

    def sample(self) -> "SortedData":
        return replace(self, scale=self.scale / 100)

    def _write(self, paths: list[Path]) -> None:
        table, files = _make_rows(self.rows), len(paths)
        if self.layout.sharded:
            parts = [np.arange(first, self.rows, files) for first in range(files)]
        else:
            parts = np.array_split(np.arange(self.rows), files)
        group_rows = _ROW_GROUP_BYTES // (table.nbytes // self.rows + self.layout.padding_bytes)
        rng = np.random.default_rng(0)
        for path, part in zip(paths, parts, strict=True):
            rows = _pad(table.take(part), self.layout.padding_bytes, rng)
            if self.form == "parquet":
                pq.write_table(rows, path, group_rows)
            elif self.form == "plain":
                write_own_examples(rows, path)
            elif self.form == "gzip":
                _write_gzip(rows, path)
            else:
                write_table(self.workload, rows, self.form, path)


def _make_rows(rows: int, seed: int = 0) -> pa.Table:
    """Returns sorted labels, and Gaussian features of which the class's own has a higher mean."""
    class100 = np.arange(rows) * 100 // rows
    class10 = class100 // 10
    features = np.random.default_rng(seed).standard_normal((_CLASSES, rows), np.float32)
    features[class10, np.arange(rows)] += _SEPARATION
    labels = {"class10": class10, "class100": class100}
    return pa.table(labels | dict(zip(_FEATURES, features, strict=True)))


def _pad(table: pa.Table, padding_bytes: int, rng: np.random.Generator) -> pa.Table:
    """Adds a column of random text, which gzip shrinks by a quarter."""
    if not padding_bytes:
        return table
    chunks = []
    for batch in table.to_batches(_ROW_GROUP_BYTES // padding_bytes):
        text = base64.b64encode(rng.bytes(len(batch) * padding_bytes * 3 // 4))
        chunks.append(pa.array(np.frombuffer(text, f"S{padding_bytes}"), pa.string()))
    return table.append_column("padding", pa.chunked_array(chunks))


def _write_gzip(table: pa.Table, path: Path) -> None:
    plain = path.with_suffix(".tfrecord")
    write_own_examples(table, plain)
    with plain.open("rb") as source, igzip.open(path, "wb", compresslevel=1) as sink:
        shutil.copyfileobj(source, sink, 2**20)
    plain.unlink()


class _Trial(NamedTuple):
    name: str
    data: SortedData
    try_seeds: Callable[[SortedData, range], dict[str, Any]]
    needs: tuple[str, ...] = ()

    def measure(self, repeats: int | None) -> Table:
        cells = self.try_seeds(self.data, range(repeats or 1))
        return [{"Files": self.data.layout.label, **cells}]


def list_shuffles(scale: float) -> Iterator[_Trial]:
    for name in _LAYOUTS:
        yield _Trial(f"shuffling/accuracy/{name}", SortedData(name, scale), _measure_accuracy)
    for name in _LEAST_BATCH_CLASSES:
        yield _Trial(f"shuffling/ranks/{name}", SortedData(name, scale), _measure_ranks)


def _measure_accuracy(data: SortedData, seeds: range) -> dict[str, Any]:
    true = statistics.mean(_train(_shuffle_truly(data.rows, seed)) for seed in seeds)
    ours = {
        f"`{output}`": statistics.mean(_train(_read(data, output, seed)) for seed in seeds)
        for output in ("Loader", "NumpyBatches")
    }
    least = true - (0.04 if data.form == "parquet" else 0.02)
    target = judge(f"{least:.3f}", is_met=min(ours.values()) >= least)
    return ours | {"A true shuffle": true, "Target": target}


def _shuffle_truly(rows: int, seed: int) -> list[pa.RecordBatch]:
    order = np.random.default_rng(seed).permutation(rows)
    return _make_rows(rows).take(order).to_batches(_BATCH_SIZE)


def _train(batches: Iterable[Any]) -> float:
    """Fits a softmax regression by SGD, and returns its accuracy on held-out rows."""
    weights, biases = np.zeros((len(_FEATURES), _CLASSES)), np.zeros(_CLASSES)
    for batch in batches:
        features, labels = _split(batch)
        odds = np.exp(features @ weights + biases)
        errors = odds / odds.sum(axis=1, keepdims=True) - np.eye(_CLASSES)[labels]
        weights -= _LEARNING_RATE * features.T @ errors / len(labels)
        biases -= _LEARNING_RATE * errors.mean(axis=0)
    features, labels = _split(_make_rows(_HELD_OUT_ROWS, seed=1))
    return float(np.mean((features @ weights + biases).argmax(axis=1) == labels))


def _split(batch: Any) -> tuple[np.ndarray, np.ndarray]:
    features = np.stack([np.ravel(batch[name]) for name in _FEATURES], axis=1)
    return features, np.ravel(batch["class10"])


def _measure_ranks(data: SortedData, seeds: range) -> dict[str, Any]:
    """Returns the worst over the seeds and the measured ranks."""
    file_bytes = sum(Path(path).stat().st_size for path in data.paths())
    list(_read(data, "Loader", 0, num_shards=_NUM_RANKS, shard_index=0))  # builds the index
    in_batches, in_epochs, shares = [], [], []
    for seed in seeds:
        for rank in _MEASURED_RANKS:
            bytes_before = read_own_counter("io", "rchar")
            batches = _read(data, "Loader", seed, num_shards=_NUM_RANKS, shard_index=rank)
            labels = [batch["class100"].flatten() for batch in batches]
            shares.append((read_own_counter("io", "rchar") - bytes_before) / file_bytes)
            in_batches += [len(np.unique(each)) for each in labels if len(each) == _BATCH_SIZE]
            in_epochs.append(len(np.unique(np.concatenate(labels))))
    in_batch, in_epoch, share = min(in_batches), min(in_epochs), max(shares)
    least = _LEAST_BATCH_CLASSES[data.layout_name]
    is_met = in_batch >= least and in_epoch >= _LEAST_EPOCH_CLASSES and share < _MOST_SHARE_READ
    return {
        "Classes in the worst batch": in_batch,
        "Classes in an epoch": in_epoch,
        "Share of the bytes read": share,
        "Target": judge(f"{least}, {_LEAST_EPOCH_CLASSES} and {_MOST_SHARE_READ}", is_met=is_met),
    }


def _read(data: SortedData, output: str, seed: int, **options: int) -> Iterable[dict[str, Any]]:
    read = getattr(open_ours(data), output)
    return read(batch_size=_BATCH_SIZE, shuffle=True, shuffle_seed=seed, **options)
