"""Where the marks of a feature's chart go. templates/charts.html draws them."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from tfxio_lite.analysis.distributions import Bins, Categories
from tfxio_lite.analysis.short_text import format_number, format_share, format_value

_SVG_WIDTH = 320  # its height is 150
# The plot's place in that SVG.
_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 312, 8, 112
_CHARACTER_WIDTH = 5.8
_LONG_TAIL = 1.5  # a bin this many times as wide as the others holds a tail
_ALL_TEXTS = 12  # up to this many values are all shown
_SHOWN_TEXTS = 7  # if there are more
_SHOWN_INTEGERS = 20
_SHORT_INTEGERS = 1000  # smaller ones fit below a bar
_AXIS_PERCENTS = (6, 10, 16, 20, 30, 40, 60, 80, 100)  # at its top; each has a whole half
_FLOAT64_DIGITS = 17


@dataclass(frozen=True)
class BarGroup:
    """The data sets' bars for one value or bin, and a label at their middle or their left edge."""

    name: str
    shares: dict[str, float]
    middle: str = ""
    edge: str = ""
    is_apart: bool = False  # it is not on the scale of the others


@dataclass(frozen=True)
class ColumnChart:
    """A chart of vertical bars.

    Attributes:
        paths: Each data set's bars, as an SVG path.
        areas: Each group's left edge, the group, and its tooltip.
        width: The width of a group.
        x_ticks: Each label's place and text.
        y_ticks: Likewise.
        x_title: What the axis shows.
    """

    paths: dict[str, str]
    areas: list[tuple[float, BarGroup, str]]
    width: float
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    x_title: str


@dataclass(frozen=True)
class RowChart:
    """A chart of horizontal bars, for long names. `full` is the share of the longest bar."""

    groups: list[BarGroup]
    full: float


def lay_out(distribution: Bins | Categories, totals: dict[str, int]) -> ColumnChart | RowChart:
    """Returns the chart of a feature, given how many values each data set has."""
    shares = {side: np.divide(counts, totals[side]) for side, counts in distribution.counts.items()}
    by_group = np.column_stack(list(shares.values())).tolist()
    rows = [dict(zip(shares, row, strict=True)) for row in by_group]
    if isinstance(distribution, Bins):
        groups = _list_bins(distribution, rows)
        has_tail = any(group.is_apart for group in groups if not group.middle)
        return _place_columns(
            groups, "value (a shaded end holds the tail)" if has_tail else "value"
        )
    values = distribution.values
    is_short = all(
        isinstance(top.value, int) and abs(top.value) < _SHORT_INTEGERS for top in values
    )
    if is_short and 0 < len(values) <= _SHOWN_INTEGERS and not distribution.approximate:
        names = map(format_value, values)
        groups = [BarGroup(name, row, middle=name) for name, row in zip(names, rows, strict=True)]
        return _place_columns(groups, "category")
    return _place_rows(distribution, rows, totals)


def _list_bins(bins: Bins, rows: list[dict[str, float]]) -> list[BarGroup]:
    digits = 4
    if bins.width and len(bins.edges) > 2:  # enough to tell the edges apart
        largest = max(abs(bins.edges[1]), abs(bins.edges[-2]), bins.width)
        needed = math.ceil(math.log10(largest / bins.width)) + 1
        digits = min(max(digits, needed), _FLOAT64_DIGITS)
    groups = []
    for at, (low, high) in enumerate(itertools.pairwise(bins.edges)):
        is_last = at == len(bins.edges) - 2
        start, stop = format_number(low, digits), format_number(high, digits)
        if not bins.width or (bins.integers and bins.width == 1 and high - low + is_last <= 1):
            groups.append(BarGroup(start, rows[at], middle=start))
            continue
        is_tail = len(bins.edges) > 3 and high - low > _LONG_TAIL * bins.width
        name = f"{start} to {stop}" if is_last else f"{start} to under {stop}"
        edge = start if at or len(bins.edges) < 4 or high - low == bins.width else ""
        groups.append(BarGroup(name, rows[at], edge=edge, is_apart=is_tail))
    for name, row in zip(("±inf", "NaN"), rows[-2:], strict=True):
        if any(row.values()):
            gap = [BarGroup("", {})] if groups else []
            groups += [*gap, BarGroup(name, row, middle=name, is_apart=True)]
    return groups


def _place_columns(groups: list[BarGroup], x_title: str) -> ColumnChart:
    width = (_RIGHT - _LEFT) / len(groups)
    highest = max(share for group in groups for share in group.shares.values())
    full = next(top / 100 for top in _AXIS_PERCENTS if top / 100 >= highest)
    sides = list(groups[0].shares)
    bar = min(width * 0.84 / len(sides), 28)
    paths = dict.fromkeys(sides, "")
    areas = []
    for at, group in enumerate(groups):
        left = _LEFT + at * width
        for place, (side, share) in enumerate(group.shares.items()):
            if share:  # however small, it stays visible
                height = max(share / full * (_BOTTOM - _TOP), 0.8)
                x = left + (width - bar * len(sides)) / 2 + place * bar
                paths[side] += f"M{x:.1f} {_BOTTOM}v-{height:.1f}h{bar:.1f}V{_BOTTOM}z"
        if group.shares:
            tip = f"{group.name}: {' / '.join(map(format_share, group.shares.values()))}"
            areas.append((round(left, 1), group, tip))
    y_ticks = [(_BOTTOM - at * (_BOTTOM - _TOP), format_share(at * full)) for at in (0, 0.5, 1)]
    return ColumnChart(paths, areas, round(width, 1), _place_ticks(groups, width), y_ticks, x_title)


def _place_ticks(groups: list[BarGroup], width: float) -> list[tuple[float, str]]:
    """Returns evenly spaced labels that fit, and always those of NaN and infinity."""
    fixed, scale = [], []
    for at, group in enumerate(groups):
        x = round(_LEFT + (at + 0.5 * bool(group.middle)) * width, 1)
        if group.middle and group.is_apart:
            fixed.append((x, group.middle))
        elif group.middle or group.edge:
            scale.append((x, group.middle or group.edge))
    room = max((len(text) for _, text in scale), default=0) * _CHARACTER_WIDTH + 7
    end = fixed[0][0] - 14 if fixed else _SVG_WIDTH
    stride = math.ceil(room / width)
    stride = next(each for each in (1, 2, 4, 5, 10, stride) if each >= stride)
    texts = [text for _, text in scale]
    first = texts.index("0") % stride if "0" in texts else _find_roundest(texts, stride)
    spaced = [(x, text) for x, text in scale[first::stride] if room / 2 <= x <= end - room / 2 + 3]
    return spaced + fixed


def _find_roundest(texts: list[str], stride: int) -> int:
    """Returns where to start taking every `stride`th label, so that they have the fewest digits."""
    digits = [len(text.rstrip("0")) for text in texts]
    starts = range(min(stride, len(texts)))
    return min(starts, key=lambda at: float(np.mean(digits[at::stride])), default=0)


def _place_rows(
    found: Categories, rows: list[dict[str, float]], totals: dict[str, int]
) -> RowChart:
    """Shows the most frequent values, the one that differs most, and the rest as one."""
    order = sorted(range(len(rows)), key=lambda at: -max(rows[at].values()))
    shown = order if len(order) <= _ALL_TEXTS else order[:_SHOWN_TEXTS]
    gaps = [max(row.values()) - min(row.values()) for row in rows]
    widest = max(order, key=gaps.__getitem__, default=None)
    if widest is not None and widest not in shown:
        shown[-1] = widest
    groups = [BarGroup(format_value(found.values[at]), rows[at]) for at in shown]
    rest = {
        side: (totals[side] - sum(counts[at] for at in shown)) / totals[side]
        for side, counts in found.counts.items()
    }
    if any(rest.values()):
        groups.append(BarGroup("all others", rest, is_apart=True))
    return RowChart(groups, max(share for group in groups for share in group.shares.values()))
