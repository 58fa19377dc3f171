"""Runs a comparison: checks that its contenders agree, and times their whole passes in turn."""

import gc
import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from .fingerprints import hash_rows

Table = list[dict[str, str | int | float]]  # the cells of each row, by their column's title


class Measurement(Protocol):
    """What a suite is made of."""

    name: str  # a path that starts with the suite
    needs: tuple[str, ...]  # the modules without which it is left out

    def measure(self, repeats: int | None) -> Table: ...


class Files(Protocol):
    """What the contenders read."""

    @property
    def rows(self) -> int: ...

    def paths(self) -> list[str]:
        """Returns the files, written first if they are not there yet."""

    def sample(self) -> "Files":
        """Returns the part on which values are compared."""


def take_all(batches: Iterator[Any]) -> None:
    for _ in batches:
        pass


@dataclass(frozen=True)
class Contender:
    name: str
    read: Callable[[Any], Iterable[Any]]  # opens the comparison's files, and gives their batches
    consume: Callable[[Any], object] = take_all  # takes the iterator of those
    target: float | None = None  # the least ratio of its speed to a peer's
    prepare: Callable[[], object] | None = None  # starts a library, before the clock runs


class Pass(NamedTuple):
    seconds: float
    peak_mib: int | None = None


@dataclass(frozen=True)
class Comparison:
    name: str
    label: str
    data: Files
    ours: Sequence[Contender]
    peers: Sequence[Contender]
    # Makes of a contender's batches what must be equal for all. None: their results differ.
    digest: Callable[[Iterable[Any]], Any] | None = hash_rows
    needs: tuple[str, ...] = ()
    rounds: int = 2
    measures_memory: bool = False  # which gives each pass a process of its own

    def measure(self, repeats: int | None) -> Table:
        contenders = [*self.ours, *self.peers]
        self.data.paths()
        self._time_round(contenders)  # fills the page cache and the index, imports and traces
        self._check(contenders)
        rounds = [
            self._time_round(contenders if number % 2 else contenders[::-1])
            for number in range(repeats or self.rounds)
        ]
        return self.tabulate({name: [each[name] for each in rounds] for name in rounds[0]})

    def tabulate(self, passes: dict[str, list[Pass]]) -> Table:
        """Returns a row for each of ours against each peer."""
        return [self._compare(ours, peer, passes) for ours in self.ours for peer in self.peers]

    def _time_round(self, contenders: Sequence[Contender]) -> dict[str, Pass]:
        run = _time_pass_apart if self.measures_memory else _time_pass
        return {contender.name: run(contender, self.data) for contender in contenders}

    def _check(self, contenders: Sequence[Contender]) -> None:
        if self.digest is None:
            return
        sample = self.data.sample()
        first, *others = contenders
        expected = self.digest(first.read(sample))
        for other in others:
            if not np.array_equal(expected, self.digest(other.read(sample))):
                raise RuntimeError(f"{self.name}: {first.name} and {other.name} differ in values")

    def _compare(
        self, ours: Contender, peer: Contender, passes: dict[str, list[Pass]]
    ) -> dict[str, Any]:
        own, theirs = passes[ours.name], passes[peer.name]
        # A ratio for each round, so that the machine's drift falls on both sides.
        ratios = [b.seconds / a.seconds for a, b in zip(own, theirs, strict=True)]
        speed = statistics.median(ratios)
        row: dict[str, Any] = {
            "Data": self.label,
            "Rows": self.data.rows,
            "Ours": ours.name,
            "Seconds": find_median_seconds(own),
            "Against": peer.name,
            "Speed": f"{format_number(speed)}x",
            "Range": "one round",
        }
        if len(ratios) > 1:
            row["Range"] = f"{format_number(min(ratios))} to {format_number(max(ratios))}"
        if self.measures_memory:
            row["Peak MiB"] = statistics.median_low(each.peak_mib for each in own)
            row["The peer's"] = statistics.median_low(each.peak_mib for each in theirs)
        if ours.target is not None:
            row["Target"] = judge(f"{ours.target:g}x", is_met=speed >= ours.target)
        return row


def find_median_seconds(passes: Iterable[Pass]) -> float:
    return statistics.median(each.seconds for each in passes)


def format_number(number: float) -> str:
    """Returns three significant digits at most, without an exponent."""
    return np.format_float_positional(number, precision=3, fractional=False, trim="-")


def judge(target: str, *, is_met: bool) -> str:
    return f"{target}, {'met' if is_met else 'missed'}"


def read_own_counter(file: str, name: str) -> int:
    """Returns one of the numbers that Linux keeps on this process."""
    return int(Path("/proc/self", file).read_text().partition(f"{name}:")[2].split()[0])


def _time_pass(contender: Contender, data: Files) -> Pass:
    if contender.prepare is not None:
        contender.prepare()
    _wait_until_idle()
    start = time.perf_counter()
    batches = iter(contender.read(data))  # held here, so that closing it is not timed
    contender.consume(batches)
    return Pass(time.perf_counter() - start)


def _time_pass_apart(contender: Contender, data: Files) -> Pass:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        seconds = process.submit(_time_pass, contender, data).result().seconds
        # `getrusage` would count the memory of the parent, too.
        peak_kib = process.submit(read_own_counter, "status", "VmHWM").result()
    return Pass(seconds, peak_kib // 1024)


def _wait_until_idle() -> None:
    """Waits, for two seconds at most, until the last reader's threads have stopped."""
    gc.collect()
    for _ in range(200):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.002:
            return
