"""Where the marks of a feature's chart go. templates/charts.html draws them."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from tfxio_lite.analysis.distributions import Bins, Categories
from tfxio_lite.analysis.short_text import format_number, format_share, format_value

# The plot's place in an SVG of 320 by 150.
_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 312, 8, 112
_CHARACTER_WIDTH = 5.8
_LONG_TAIL = 1.5  # a bin wider than this many steps holds a tail
_ALL_TEXTS = 12  # up to this many values are all shown
_SHOWN_TEXTS = 7  # if there are more
_SHOWN_INTEGERS = 20


@dataclass(frozen=True)
class Slot:
    """One place on a chart's axis: what it holds, and a label at its middle or its left edge."""

    name: str
    shares: dict[str, float]
    middle: str = ""
    edge: str = ""
    is_apart: bool = False  # it is not on the scale of the others


@dataclass(frozen=True)
class Columns:
    """A chart of vertical bars.

    Attributes:
        paths: Each data set's bars, as an SVG path.
        areas: Each slot's left edge, the slot, and its tooltip.
        width: The width of a slot.
        x_ticks: Each label's place and text.
        y_ticks: Likewise.
        x_title: What the axis shows.
    """

    paths: dict[str, str]
    areas: list[tuple[float, Slot, str]]
    width: float
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    x_title: str


@dataclass(frozen=True)
class Rows:
    """A chart of horizontal bars, for long names. `full` is the share of the longest bar."""

    slots: list[Slot]
    full: float


def lay_out(distribution: Bins | Categories, totals: dict[str, int]) -> Columns | Rows:
    """Returns the chart of a feature, given how many values each data set has."""
    shares = {side: np.divide(counts, totals[side]) for side, counts in distribution.counts.items()}
    by_slot = np.column_stack(list(shares.values())).tolist()
    rows = [dict(zip(shares, row, strict=True)) for row in by_slot]
    if isinstance(distribution, Bins):
        slots = _list_bins(distribution, rows)
        has_tail = any(slot.is_apart for slot in slots if not slot.middle)
        return _place_columns(slots, "value (a shaded end holds the tail)" if has_tail else "value")
    values = distribution.values
    is_short = all(isinstance(top.value, int) and abs(top.value) < 1000 for top in values)
    if is_short and 0 < len(values) <= _SHOWN_INTEGERS and not distribution.approximate:
        names = map(format_value, values)
        slots = [Slot(name, row, middle=name) for name, row in zip(names, rows, strict=True)]
        return _place_columns(slots, "category")
    return _place_rows(distribution, rows, totals)


def _list_bins(bins: Bins, rows: list[dict[str, float]]) -> list[Slot]:
    digits = 4
    if bins.step and len(bins.edges) > 2:  # enough to tell the edges apart
        largest = max(abs(bins.edges[1]), abs(bins.edges[-2]), bins.step)
        digits = min(max(digits, math.ceil(math.log10(largest / bins.step)) + 1), 17)
    slots = []
    for at, (low, high) in enumerate(itertools.pairwise(bins.edges)):
        is_last = at == len(bins.edges) - 2
        start, stop = format_number(low, digits), format_number(high, digits)
        if not bins.step or (bins.integers and bins.step == 1 and high - low + is_last <= 1):
            slots.append(Slot(start, rows[at], middle=start))
            continue
        is_tail = len(bins.edges) > 3 and high - low > _LONG_TAIL * bins.step
        name = f"{start} to {stop}" if is_last else f"{start} to under {stop}"
        edge = start if at or len(bins.edges) < 4 or high - low == bins.step else ""
        slots.append(Slot(name, rows[at], edge=edge, is_apart=is_tail))
    for name, row in zip(("±inf", "NaN"), rows[-2:], strict=True):
        if any(row.values()):
            gap = [Slot("", {})] if slots else []
            slots += [*gap, Slot(name, row, middle=name, is_apart=True)]
    return slots


def _place_columns(slots: list[Slot], x_title: str) -> Columns:
    width = (_RIGHT - _LEFT) / len(slots)
    highest = max(share for slot in slots for share in slot.shares.values())
    full = next(top / 100 for top in (6, 10, 16, 20, 30, 40, 60, 80, 100) if top / 100 >= highest)
    sides = list(slots[0].shares)
    bar = min(width * 0.84 / len(sides), 28)
    paths = dict.fromkeys(sides, "")
    areas = []
    for at, slot in enumerate(slots):
        left = _LEFT + at * width
        for place, (side, share) in enumerate(slot.shares.items()):
            if share:  # however small, it stays visible
                height = max(share / full * (_BOTTOM - _TOP), 0.8)
                x = left + (width - bar * len(sides)) / 2 + place * bar
                paths[side] += f"M{x:.1f} {_BOTTOM}v-{height:.1f}h{bar:.1f}V{_BOTTOM}z"
        if slot.shares:
            tip = f"{slot.name}: {' / '.join(map(format_share, slot.shares.values()))}"
            areas.append((round(left, 1), slot, tip))
    y_ticks = [(_BOTTOM - at * (_BOTTOM - _TOP), format_share(at * full)) for at in (0, 0.5, 1)]
    return Columns(paths, areas, round(width, 1), _place_ticks(slots, width), y_ticks, x_title)


def _place_ticks(slots: list[Slot], width: float) -> list[tuple[float, str]]:
    """Returns evenly spaced labels that fit, and always those of NaN and infinity."""
    fixed, scale = [], []
    for at, slot in enumerate(slots):
        x = round(_LEFT + (at + 0.5 * bool(slot.middle)) * width, 1)
        if slot.middle and slot.is_apart:
            fixed.append((x, slot.middle))
        elif slot.middle or slot.edge:
            scale.append((x, slot.middle or slot.edge))
    room = max((len(text) for _, text in scale), default=0) * _CHARACTER_WIDTH + 7
    end = fixed[0][0] - 14 if fixed else 320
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


def _place_rows(found: Categories, rows: list[dict[str, float]], totals: dict[str, int]) -> Rows:
    """Shows the most frequent values, the one that differs most, and the rest as one."""
    order = sorted(range(len(rows)), key=lambda at: -max(rows[at].values()))
    shown = order if len(order) <= _ALL_TEXTS else order[:_SHOWN_TEXTS]
    gaps = [max(row.values()) - min(row.values()) for row in rows]
    widest = max(order, key=gaps.__getitem__, default=None)
    if widest is not None and widest not in shown:
        shown[-1] = widest
    slots = [Slot(format_value(found.values[at]), rows[at]) for at in shown]
    rest = {
        side: (totals[side] - sum(counts[at] for at in shown)) / totals[side]
        for side, counts in found.counts.items()
    }
    if any(rest.values()):
        slots.append(Slot("all others", rest, is_apart=True))
    return Rows(slots, max(share for slot in slots for share in slot.shares.values()))
