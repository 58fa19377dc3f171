"""Runs one comparison: checks that its contenders agree, then times them in turn."""

import ctypes
import gc
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from .fingerprints import fingerprints


@dataclass(frozen=True)
class Contender:
    name: str
    prepare: Callable[[], Iterable[Any]]  # called afresh for each run; only iterating is timed
    # Makes an item comparable, for the check. None: the contender returns no rows to check.
    view: Callable[[Any], Any] | None = lambda item: item


@dataclass(frozen=True)
class Comparison:
    name: str
    ours: Contender
    peers: tuple[Contender, ...]
    target: float | None  # the least ratio of our speed to the fastest peer's
    rows: int
    columns: tuple[str, ...] = ()  # those to check, if the contenders return different sets
    skipped: int = 0  # the first rows, which ours passes over; they count toward its speed
    counts: bool = False  # whether the contenders return just one row, their count of the rows


@dataclass(frozen=True)
class Run:
    rows_per_second: float
    cpu_seconds: float
    peak_bytes: int | None  # resident memory above that at the start of the run; Linux only


@dataclass(frozen=True)
class Result:
    name: str
    rows: int
    target: float | None
    runs: dict[str, list[Run]]  # by contender, ours first

    @property
    def ratio(self) -> float:
        ours, *peers = (
            statistics.median(run.rows_per_second for run in runs) for runs in self.runs.values()
        )
        return ours / max(peers)


def compare(comparison: Comparison, repeats: int) -> Result:
    # The check is also the warm-up: it writes the files and pulls them into the page cache.
    _check(comparison)
    contenders = (comparison.ours, *comparison.peers)
    runs: dict[str, list[Run]] = {contender.name: [] for contender in contenders}
    for _ in range(repeats):
        for contender in contenders:
            runs[contender.name].append(_run(contender, comparison.rows))
    return Result(comparison.name, comparison.rows, comparison.target, runs)


def _check(comparison: Comparison) -> None:
    if comparison.ours.view is None:
        return
    ours = fingerprints(map(comparison.ours.view, comparison.ours.prepare()), comparison.columns)
    if len(ours) != (rows := 1 if comparison.counts else comparison.rows - comparison.skipped):
        raise RuntimeError(f"{comparison.name}: expected {rows} rows, got {len(ours)}")
    for peer in comparison.peers:
        if peer.view is None:
            continue
        theirs = fingerprints(
            map(peer.view, peer.prepare()), comparison.columns, comparison.skipped
        )
        if not np.array_equal(ours, theirs):
            raise RuntimeError(
                f"{comparison.name}: {comparison.ours.name} and {peer.name} return different values"
            )


def _run(contender: Contender, rows: int) -> Run:
    batches = contender.prepare()
    gc.collect()
    baseline = _reset_peak_memory()
    start, cpu_start = time.perf_counter(), time.process_time()
    # The clock stops at the last batch: TensorFlow may sleep while it tears an iterator down.
    for _ in batches:
        seconds = time.perf_counter() - start
    cpu_seconds = time.process_time() - cpu_start
    return Run(rows / seconds, cpu_seconds, None if baseline is None else _peak_memory() - baseline)


def _reset_peak_memory() -> int | None:
    """Makes the peak equal the present use and returns it, or None where that cannot be done."""
    if sys.platform != "linux":
        return None
    # Memory that the allocators kept from an earlier run would hide this run's use.
    pa.default_memory_pool().release_unused()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return None
    return _peak_memory()


def _peak_memory() -> int:
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024
