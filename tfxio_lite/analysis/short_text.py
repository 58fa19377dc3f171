"""Values, figures and names as short text, for a terminal or a page."""

import math
import os
from collections.abc import Collection, Iterable

from tfxio_lite.analysis.drift import FeatureDrift
from tfxio_lite.analysis.figures import Distinct, Lengths, Quantiles, TopValue
from tfxio_lite.errors import escape_text

METRICS = {"l_infinity": "L-infinity", "jensen_shannon": "Jensen-Shannon", None: ""}

_CHARACTERS = 60
_HEX_BYTES = 8


def abbreviate_bytes(value: bytes, size: int) -> str:
    """Returns the start of a value of `size` bytes: in quotes if it is text, or else in hex."""
    start = value[: 4 * _CHARACTERS]
    text = start.decode(errors="replace")
    cut = size > len(start) or len(text) > _CHARACTERS
    text = text[:_CHARACTERS]
    if "\N{REPLACEMENT CHARACTER}" in text or "\0" in text:
        return f"<{size:,} bytes: {value[:_HEX_BYTES].hex()}{'…' if size > _HEX_BYTES else ''}>"
    return f'"{escape_text(text)}…" ({size:,} bytes)' if cut else f'"{escape_text(text)}"'


def format_value(top: TopValue) -> str:
    """Returns an integer or a bytes value."""
    if isinstance(top.value, bytes):
        return abbreviate_bytes(top.value, top.size or 0)
    return str(top.value)


def format_number(value: float | None, digits: int = 4) -> str:
    """Returns a number with this many significant digits, or whole if that is short."""
    if value is None or not math.isfinite(value):
        return "-"
    if abs(value) < 1e7 and (value == int(value) or abs(value) >= 10**digits):
        return str(round(value))
    return f"{value:.{digits}g}".replace("e+", "e").replace("e0", "e").replace("e-0", "e-")


def format_share(share: float | None) -> str:
    """Returns a percentage, which is 0% or 100% only if the share is."""
    if share is None:
        return "-"
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{100 * share:.3g}%" if share >= 0.1 else f"{round(100 * share, 1):g}%"


def format_count(count: int, noun: str) -> str:
    """Returns a number of things."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_distinct(distinct: Distinct | None) -> str:
    """Returns a number of values, after a tilde if it is an estimate."""
    return f"{'~' * distinct.approximate}{distinct.count:,}" if distinct else "-"


def format_median(quantiles: Quantiles | None) -> str:
    """Returns the median, after a tilde if it is an estimate."""
    return "~" * quantiles.approximate + format_number(quantiles.values[0.5]) if quantiles else "-"


def format_lengths(levels: Iterable[Lengths]) -> str:
    """Returns the range of lengths at each level of lists, such as "1-5 x 3"."""
    ranges = [
        f"{level.min}" if level.min == level.max else f"{level.min}-{level.max}"
        for level in levels
        if level.count
    ]
    return " x ".join(ranges) or "-"


def format_drift(feature: FeatureDrift) -> str:
    """Returns a feature's drift, after a tilde if it is an estimate."""
    return "-" if feature.drift is None else f"{'~' * feature.approximate}{feature.drift:.3f}"


def format_unlisted(number: Distinct, listed: int) -> str:
    """Returns the words for the rest of some values, of which a few were listed."""
    if number.count <= listed:
        return ""
    rest = format_distinct(Distinct(number.count - listed, number.approximate))
    return f"and {rest} more" if listed else f"{rest} too rare to list"


def shorten_names(names: Collection[str]) -> dict[str, str]:
    """Returns the names of data sets without the folders that they all start with."""
    shared = os.path.commonprefix([name.rstrip("/") for name in names])  # noqa: RUF071
    return {name: name[shared.rfind("/") + 1 :] for name in names}
