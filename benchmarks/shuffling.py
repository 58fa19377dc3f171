"""Measures how well data that is sorted by class gets shuffled, and how many bytes that reads."""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

import tfxio_lite as tl

from .sorted_data import CLASSES, FEATURES, LAYOUTS, PADDING_BYTES, SortedData, make_rows

_ROWS = 400_000
_LEAST_SCALE = 0.01  # which leaves each rank a full batch
_HELD_OUT_ROWS = 100_000
_BATCH_SIZE = 256
_LEARNING_RATE = 0.1
_NUM_RANKS = 8
_MEASURED_RANKS = (0, 5)

_TABLES = ("accuracy", "ranks", "bytes")
_OUTPUTS = ("Loader", "NumpyBatches", "RecordBatches", "TFDataset", "TorchDataset")

# The targets. Where they differ by layout, the keys are also a table's default layouts.
_MOST_ACCURACY_LOST = {name: 0.04 if "parquet" in name else 0.02 for name in LAYOUTS}
_LEAST_BATCH_CLASSES = {"tfrecord": 50, "gzip": 12, "csv": 12}
_LEAST_EPOCH_CLASSES = 70
_MOST_SHARE_READ = dict.fromkeys(["tfrecord", "gzip", "gzip-200", "csv"], 0.3)

_Batch: TypeAlias = Mapping[str, Any] | pa.RecordBatch


def main() -> None:
    parser = _make_parser()
    arguments = parser.parse_args()
    if arguments.scale < _LEAST_SCALE or arguments.seeds < 1:
        parser.error(f"--scale must be at least {_LEAST_SCALE}, and --seeds at least 1")
    rows, seeds = round(_ROWS * arguments.scale), range(arguments.seeds)

    def choose(names: Iterable[str], default: Iterable[str]) -> list[str]:
        return [name for name in names if name in arguments.only] or list(default)

    def choose_data(layouts: Iterable[str], sizes: Iterable[str]) -> list[SortedData]:
        sizes, layouts = choose(PADDING_BYTES, sizes), choose(LAYOUTS, layouts)
        return [SortedData(rows, size, layout) for size in sizes for layout in layouts]

    outputs = choose(_OUTPUTS, ["Loader", "NumpyBatches"])
    tables = {
        "accuracy": _tabulate_accuracy(choose_data(LAYOUTS, PADDING_BYTES), outputs, seeds),
        "ranks": _tabulate_ranks(choose_data(_LEAST_BATCH_CLASSES, ["large"]), seeds),
        "bytes": _tabulate_bytes(choose_data(_MOST_SHARE_READ, ["large"])),
    }
    for name in choose(_TABLES, _TABLES):
        for line in tables[name]:
            print(line, flush=True)
        print()


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.shuffling", description=__doc__)
    parser.add_argument(
        "--only",
        nargs="+",
        default=[],
        choices=[*_TABLES, *PADDING_BYTES, *LAYOUTS, *_OUTPUTS],
        metavar="NAME",
        help="tables, row sizes, layouts and outputs; a kind that is not named keeps its default. "
        "The names are %(choices)s",
    )
    parser.add_argument("--seeds", type=int, default=3, help="how many shuffles to try")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of rows")
    return parser


def _tabulate_accuracy(
    data_sets: Sequence[SortedData], outputs: Sequence[str], seeds: range
) -> Iterator[str]:
    true = statistics.mean(_train(_shuffle_truly(data_sets[0].rows, seed)) for seed in seeds)
    yield f"Accuracy after one epoch. A true shuffle gives {true:.3f}.\n"
    yield _format_header(*outputs, "Target")
    for data in data_sets:
        accuracies = [
            statistics.mean(_train(_read(data, output, seed)) for seed in seeds)
            for output in outputs
        ]
        least = true - _MOST_ACCURACY_LOST[data.layout]
        target = _format_target(f"{least:.3f}", met=min(accuracies) >= least)
        yield _format_row(data, *(f"{accuracy:.3f}" for accuracy in accuracies), target)


def _shuffle_truly(rows: int, seed: int) -> list[pa.RecordBatch]:
    order = np.random.default_rng(seed).permutation(rows)
    return list(make_rows(rows).take(order).to_batches(_BATCH_SIZE))


def _train(batches: Iterable[_Batch]) -> float:
    """Fits a softmax regression by SGD, and returns its accuracy on held-out rows."""
    weights, biases = np.zeros((len(FEATURES), CLASSES)), np.zeros(CLASSES)
    for batch in batches:
        features, labels = _stack_features(batch), _get_column(batch, "class10")
        odds = np.exp(features @ weights + biases)
        errors = odds / odds.sum(axis=1, keepdims=True) - np.eye(CLASSES)[labels]
        weights -= _LEARNING_RATE * features.T @ errors / len(labels)
        biases -= _LEARNING_RATE * errors.mean(axis=0)
    [held_out] = make_rows(_HELD_OUT_ROWS, seed=1).to_batches()
    predictions = (_stack_features(held_out) @ weights + biases).argmax(axis=1)
    return float(np.mean(predictions == _get_column(held_out, "class10")))


def _tabulate_ranks(data_sets: Sequence[SortedData], seeds: range) -> Iterator[str]:
    yield f"Classes of 100 that one rank of {_NUM_RANKS} meets, in batches of {_BATCH_SIZE}.\n"
    yield _format_header("Rank", "Median batch", "Worst batch", "Target", "Epoch", "Target")
    for data in data_sets:
        for rank in _MEASURED_RANKS:
            in_batches: list[int] = []
            in_epochs: list[int] = []
            for seed in seeds:
                batches = _read(data, "Loader", seed, num_shards=_NUM_RANKS, shard_index=rank)
                labels = [_get_column(batch, "class100") for batch in batches]
                in_batches += [len(np.unique(each)) for each in labels if len(each) == _BATCH_SIZE]
                in_epochs.append(len(np.unique(np.concatenate(labels))))
            least = _LEAST_BATCH_CLASSES.get(data.layout)
            yield _format_row(
                data,
                rank,
                statistics.median_low(in_batches),
                min(in_batches),
                _format_target(least, met=min(in_batches) >= least) if least else "",
                min(in_epochs),
                _format_target(_LEAST_EPOCH_CLASSES, met=min(in_epochs) >= _LEAST_EPOCH_CLASSES),
            )


class _Run(NamedTuple):
    first_batch_seconds: float
    share_read: float  # of the files' size


def _tabulate_bytes(data_sets: Sequence[SortedData]) -> Iterator[str]:
    yield f"The share of the files' bytes that one rank of {_NUM_RANKS} reads in an epoch.\n"
    yield _format_header(
        "First run",
        "Second run",
        "Target",
        "First batch, first run",
        "First batch, second run",
        "Share at NumpyBatches' first batch",
    )
    for data in data_sets:
        data.paths()  # writes them, if need be, in this process
        with tempfile.TemporaryDirectory() as cache:
            first = _run_in_fresh_process(data, "Loader", cache)
            second = _run_in_fresh_process(data, "Loader", cache)
        with tempfile.TemporaryDirectory() as cache:
            start = _run_in_fresh_process(data, "NumpyBatches", cache)
        most = _MOST_SHARE_READ.get(data.layout)
        yield _format_row(
            data,
            f"{first.share_read:.2f}",
            f"{second.share_read:.2f}",
            _format_target(f"under {most}", met=second.share_read < most) if most else "",
            f"{first.first_batch_seconds:.2f} s",
            f"{second.first_batch_seconds:.2f} s",
            f"{start.share_read:.2f}",
        )


def _run_in_fresh_process(data: SortedData, output: str, cache: str) -> _Run:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_measure_run, data, output, cache).result()


def _measure_run(data: SortedData, output: str, cache: str) -> _Run:
    """Reads one rank's epoch of a Loader, or the first batch of another output."""
    os.environ["XDG_CACHE_HOME"] = cache
    list(tl.open(make_rows(1)).Loader())  # so that modules imported on first use are not counted
    file_bytes = sum(path.stat().st_size for path in data.paths())
    rank = {"num_shards": _NUM_RANKS, "shard_index": 0} if output == "Loader" else {}
    bytes_before, start = _count_bytes_read(), time.perf_counter()
    batches = iter(_read(data, output, seed=0, **rank))
    next(batches)
    seconds = time.perf_counter() - start
    if output == "Loader":
        for _ in batches:
            pass
    return _Run(seconds, (_count_bytes_read() - bytes_before) / file_bytes)


def _count_bytes_read() -> int:
    """Returns what all of this process's threads have read, from disk or from the page cache."""
    return int(Path("/proc/self/io").read_text().partition("rchar:")[2].split()[0])


def _read(data: SortedData, output: str, seed: int, **options: int) -> Iterable[_Batch]:
    read = getattr(tl.open(data.paths(), data.schema()), output)
    batches: Iterable[_Batch] = read(
        batch_size=_BATCH_SIZE, shuffle=True, shuffle_seed=seed, **options
    )
    return batches


def _stack_features(batch: _Batch) -> NDArray[Any]:
    return np.stack([_get_column(batch, name) for name in FEATURES], axis=1)


def _get_column(batch: _Batch, name: str) -> NDArray[Any]:
    """Returns a copy of one value for each row, from Arrow or from any framework's tensor."""
    column = batch[name]
    if isinstance(column, pa.ListArray | pa.LargeListArray):
        column = column.flatten()
    return np.asarray(column).flatten()


def _format_header(*titles: str) -> str:
    return f"| Rows | Layout | {' | '.join(titles)} |\n|---|---|{'--:|' * len(titles)}"


def _format_row(data: SortedData, *cells: object) -> str:
    return f"| {data.size} | {data.layout} | {' | '.join(map(str, cells))} |"


def _format_target(target: object, *, met: bool) -> str:
    return f"{target}, {'met' if met else 'missed'}"


if __name__ == "__main__":
    main()
