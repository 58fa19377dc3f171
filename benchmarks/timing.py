"""Times contenders in alternation, in stretches that leave start-up out or in whole passes."""

import gc
import math
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import tfxio_lite as tl

from .files import Data

_LEAD_IN = 0.2  # the untimed reading after a stream's first batch, as a share of the timed
_MOST_USED = 0.75  # of a stream's rows; nearer its end, a reader only empties its buffers
_FIRST_LAPS = 16
_START_UP_SCALE = 0.001


def count_rows(batches: Iterable[Any]) -> Iterator[int]:
    """The plainest consumer: takes each batch in a Python loop, and yields its number of rows."""
    for batch in batches:
        if not isinstance(batch, Mapping):
            yield len(batch)
            continue
        tensor = next(iter(batch.values()))
        if hasattr(tensor, "dense_shape"):
            yield int(np.asarray(tensor.dense_shape)[0])
        elif isinstance(tensor, tl.RaggedValue):
            yield len(tensor.row_splits) - 1
        else:
            yield tensor.shape[0]


@dataclass(frozen=True)
class Contender:
    name: str
    read: Callable[[Data], Iterable[Any]]  # called afresh for each pass
    # Makes an item comparable, for the check. None: the contender returns no rows to check.
    view: Callable[[Any], Any] | None = lambda item: item
    consume: Callable[[Any], Iterator[int]] = count_rows


@dataclass(frozen=True)
class Pass:
    rows: int
    seconds: float
    cpu_seconds: float  # of this process, so without DataLoader workers
    laps: int

    @property
    def rows_per_second(self) -> float:
        return self.rows / self.seconds


# Times one pass of at least the given seconds, over the data's laps or as many more as that takes.
Timer = Callable[[Contender, Data, float], Pass]


def time_rounds(
    contenders: Sequence[Contender], data: Data, timer: Timer, rounds: int, seconds: float
) -> dict[str, list[Pass]]:
    """Returns each contender's passes. A round has one of each, and every other runs backwards."""
    for path in replace(data, laps=1).paths():
        Path(path).read_bytes()  # into the page cache
    passes: dict[str, list[Pass]] = {contender.name: [] for contender in contenders}
    for number in range(rounds):
        for contender in reversed(contenders) if number % 2 else contenders:
            earlier = passes[contender.name]
            laps = earlier[-1].laps if earlier else data.laps
            earlier.append(timer(contender, replace(data, laps=laps), seconds))
    return passes


def median_speed(passes: Sequence[Pass]) -> float:
    return statistics.median(each.rows_per_second for each in passes)


def divide_speeds(ours: Sequence[Pass], theirs: Sequence[Pass]) -> list[float]:
    """Returns one ratio for each round, so that the machine's drift falls on both sides."""
    return [a.rows_per_second / b.rows_per_second for a, b in zip(ours, theirs, strict=True)]


def time_stream(contender: Contender, data: Data, seconds: float) -> Pass:
    """Times a stretch in the middle of a long read.

    The lead-in uses up what was read ahead during start-up, and the stretch ends well before the
    files do. So a reader's buffers are in the same state at both ends, whatever their size.
    """
    data = replace(data, laps=max(data.laps, _FIRST_LAPS))
    while True:
        _wait_until_idle()
        counts = contender.consume(contender.read(data))
        first_rows = next(counts, 0)
        lead_in = _take(counts, seconds * _LEAD_IN, data)
        timed = _take(counts, seconds, data)
        del counts  # which stops the reader
        used = (first_rows + lead_in.rows + timed.rows) / data.rows
        if timed.rows and timed.seconds >= seconds and used <= _MOST_USED:
            return timed
        shortfall = seconds * (1 + _LEAD_IN) / (lead_in.seconds + timed.seconds)
        data = _lengthen(data, 2 * max(shortfall, 1))


def time_job(contender: Contender, data: Data, seconds: float) -> Pass:
    """Times a whole job, less the same job over a thousandth of the rows, which is its start-up."""
    few_rows = replace(data, scale=data.scale * _START_UP_SCALE, laps=1)
    _run_job(contender, few_rows)  # only a process's first job pays for imports
    start_up = _run_job(contender, few_rows)
    while True:
        whole = _run_job(contender, data)
        timed = Pass(
            whole.rows - start_up.rows,
            whole.seconds - start_up.seconds,
            whole.cpu_seconds - start_up.cpu_seconds,
            data.laps,
        )
        if timed.seconds >= seconds:
            return timed
        data = _lengthen(data, 1.3 * seconds / max(timed.seconds, seconds / 20))


def time_whole_pass(contender: Contender, data: Data, seconds: float) -> Pass:
    """Times one read of the data, however short, from opening the files to the last batch."""
    data.paths()  # writes them, if need be, before the clock runs
    _wait_until_idle()
    start, cpu_start = time.perf_counter(), time.process_time()
    for _ in contender.consume(contender.read(data)):
        pass
    return Pass(data.rows, time.perf_counter() - start, time.process_time() - cpu_start, data.laps)


def _take(counts: Iterator[int], seconds: float, data: Data) -> Pass:
    """Takes batches until the time is up or they run out."""
    rows = 0
    start, cpu_start = time.perf_counter(), time.process_time()
    for count in counts:
        rows += count
        if time.perf_counter() - start >= seconds:
            break
    return Pass(rows, time.perf_counter() - start, time.process_time() - cpu_start, data.laps)


def _run_job(contender: Contender, data: Data) -> Pass:
    data.paths()  # writes them, if need be, before the clock runs
    job = contender.read(data)
    _wait_until_idle()
    start, cpu_start = time.perf_counter(), time.process_time()
    for _ in job:
        pass
    return Pass(data.rows, time.perf_counter() - start, time.process_time() - cpu_start, data.laps)


def _lengthen(data: Data, factor: float) -> Data:
    return replace(data, laps=math.ceil(data.laps * min(factor, 20)))


def _wait_until_idle() -> None:
    """Waits, for two seconds at most, until the last reader's threads have stopped."""
    gc.collect()
    for _ in range(200):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.002:
            return
