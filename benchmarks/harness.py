"""Runs one comparison: checks that its contenders agree, then times them."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .files import Data
from .fingerprints import fingerprints
from .timing import Contender, Pass, Timer, divide_speeds, median_speed, time_rounds, time_stream

_CHECKED_FILES = 2


@dataclass(frozen=True)
class Comparison:
    name: str
    data: Data
    ours: Contender
    peers: tuple[Contender, ...]
    target: float | None  # the least ratio of our speed to the fastest peer's
    timer: Timer = time_stream
    columns: tuple[str, ...] = ()  # those to check, if the contenders return different sets
    # How many of the first rows ours passes over. They count toward its speed.
    skipped: Callable[[Data], int] = lambda data: 0
    warm_up: bool = False  # whether a round that does not count comes first


@dataclass(frozen=True)
class Result:
    name: str
    target: float | None
    passes: dict[str, list[Pass]]  # by contender, ours first

    @property
    def ours(self) -> str:
        return next(iter(self.passes))

    @property
    def best_peer(self) -> str:
        return max(list(self.passes)[1:], key=lambda name: median_speed(self.passes[name]))

    @property
    def ratios(self) -> list[float]:
        return divide_speeds(self.passes[self.ours], self.passes[self.best_peer])

    @property
    def ratio(self) -> float:
        return statistics.median(self.ratios)


def compare(comparison: Comparison, rounds: int, seconds: float) -> Result:
    _check(comparison)
    contenders = (comparison.ours, *comparison.peers)
    if comparison.warm_up:
        time_rounds(contenders, comparison.data, comparison.timer, 1, seconds)
    passes = time_rounds(contenders, comparison.data, comparison.timer, rounds, seconds)
    return Result(comparison.name, comparison.target, passes)


def _check(comparison: Comparison) -> None:
    data = replace(comparison.data, files=_CHECKED_FILES)
    ours, skipped = comparison.ours, comparison.skipped(data)
    if ours.view is None:
        return
    expected = fingerprints(map(ours.view, ours.read(data)), comparison.columns)
    if len(expected) != data.rows - skipped:
        raise RuntimeError(f"{comparison.name}: {len(expected)} rows, not {data.rows - skipped}")
    for peer in comparison.peers:
        theirs = fingerprints(map(peer.view, peer.read(data)), comparison.columns, skipped)
        if not np.array_equal(expected, theirs):
            raise RuntimeError(f"{comparison.name}: {ours.name} and {peer.name} differ in values")
