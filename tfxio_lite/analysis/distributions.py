"""One feature's values in several data sets, counted on bins that they share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfxio_lite.analysis.figures import TopValue
from tfxio_lite.analysis.value_summaries import BytesSummary, NumberSummary

_FLOAT64_INTEGERS = 2**53  # up to which float64 holds every integer
_MOST_BINS = 24
_TAIL = 0.01  # the share of values at each end that may go into one wide bin


@dataclass(frozen=True)
class Bins:
    """Numbers, counted on shared bins.

    Attributes:
        edges: One more than the bins, or none without a finite value. The last bin holds its upper
            edge too. The first and last are the least and greatest value.
        width: The width of all bins but the first and last, which may hold a long tail.
        counts: For each data set: the count of each bin, then of infinities, then of NaNs.
        approximate: Whether the counts are estimates.
        integers: Whether all the numbers are integers.
    """

    edges: tuple[float, ...]
    width: float
    counts: dict[str, list[int]]
    approximate: bool
    integers: bool


@dataclass(frozen=True)
class Categories:
    """Values, counted one by one.

    Attributes:
        values: Every value that some data set has a count for. Their own counts are not used.
        counts: For each data set, the count of each value.
        approximate: Whether some values were too rare to be counted.
    """

    values: list[TopValue]
    counts: dict[str, list[int]]
    approximate: bool


def count_categories(summaries: dict[str, NumberSummary | BytesSummary]) -> Categories:
    """Lines up the counts of integers, or of bytes values."""
    tops = {side: summary.top for side, summary in summaries.items() if summary.top}
    held = {side: top.index_values() for side, top in tops.items()}
    values = {identity: value for found in held.values() for identity, value in found.items()}
    identities = sorted(values, key=lambda identity: values[identity].value)
    counts = {
        side: [found[identity].count if identity in found else 0 for identity in identities]
        for side, found in held.items()
    }
    approximate = not all(top.is_whole() for top in tops.values())
    return Categories([values[identity] for identity in identities], counts, approximate)


def count_bins(summaries: dict[str, NumberSummary]) -> Bins:
    """Chooses bins that suit all the data sets, and counts each one's numbers on them."""
    finite = [summary for summary in summaries.values() if summary.count]
    integers = all(summary.top for summary in finite)
    edges, width = _choose_edges(finite, integers=integers) if finite else ((), 0.0)
    counts = {
        side: [*_count_between(summary, edges), summary.infinities, summary.nans]
        for side, summary in summaries.items()
    }
    approximate = len(edges) > 2 and not all(map(_is_exact, finite))
    return Bins(edges, width, counts, approximate, integers)


def _has_all_integers(summary: NumberSummary) -> bool:
    return summary.top is not None and summary.top.is_whole()


def _is_exact(summary: NumberSummary) -> bool:
    if summary.top and max(-summary.least, summary.most) >= _FLOAT64_INTEGERS:
        return False
    return _has_all_integers(summary) or summary.ranks.is_whole()


def _count_between(summary: NumberSummary, edges: Sequence[float]) -> list[int]:
    inner = list(edges[1:-1])
    if not summary.count:
        return [0] * len(edges[1:])
    if summary.top and _has_all_integers(summary):
        held = summary.top.list_values()
        places = np.searchsorted(inner, [float(top.value) for top in held], side="right")
        counts = np.bincount(places, [top.count for top in held], minlength=len(inner) + 1)
        return [int(count) for count in counts]
    return summary.ranks.count_between(inner)


def _choose_edges(
    summaries: Sequence[NumberSummary], *, integers: bool
) -> tuple[tuple[float, ...], float]:
    """Returns round edges and a width. Outliers must not squeeze the rest into one bin."""
    least = float(min(summary.least for summary in summaries))
    most = float(max(summary.most for summary in summaries))
    is_one_float32 = not integers and (_narrow(least) == most or _narrow(most) == least)
    if least == most or is_one_float32:
        return (least, most), 0.0
    low = min(summary.ranks.find_quantile(_TAIL) for summary in summaries)
    high = max(summary.ranks.find_quantile(1 - _TAIL) for summary in summaries)
    reach = high / 2 - low / 2 or math.inf  # halved, as the whole span may overflow
    low = least if low - least <= reach else low
    high = most if most - high <= reach else high
    finest = max(abs(low), abs(high)) * 1e-14  # that a float64 tells apart
    width = _round_width(max(high / _MOST_BINS - low / _MOST_BINS, finest), integers=integers)
    places = range(math.floor(low / width), math.floor(high / width) + 2)
    edges = {float(f"{place * width:.15g}") for place in places}
    if not integers:  # 0.7 must fall in one bin, as a float32 and as a float64
        edges = {_lower_to_float32(edge, width) for edge in edges}
    inner = sorted(edge for edge in edges if least < edge < most or (integers and edge == most))
    return (least, *inner, most), width


def _round_width(least: float, *, integers: bool) -> float:
    """Returns the first of 1, 2, 5, 10, 20 and so on, or their fractions, that is large enough."""
    least = max(least, 1.0 if integers else 1e-300)
    unit = 10.0 ** math.floor(math.log10(least))
    return next(unit * times for times in (1, 2, 5, 10, 20) if unit * times >= least)


def _narrow(value: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.float32(value))


def _lower_to_float32(edge: float, width: float) -> float:
    return _narrow(edge) if 0 < edge - _narrow(edge) < width / 1000 else edge
