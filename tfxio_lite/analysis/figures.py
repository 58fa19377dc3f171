"""What `Statistics` reports. A figure is exact unless `approximate` beside it is true."""

import base64
import codecs
import math
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, Literal, TypeAlias

# "null": no batch gave the feature a type. "other": a type whose values are only counted.
Kind: TypeAlias = Literal["int", "float", "bytes", "struct", "null", "other"]


@dataclass(frozen=True)
class Lengths:
    """One level of lists."""

    count: int  # lists that are not null, the empty ones among them
    missing: int  # null lists
    empty: int
    min: int | None  # these three are None if `count` is 0
    max: int | None
    mean: float | None


@dataclass(frozen=True)
class Numbers:
    """NaNs and infinities are counted here, and left out of every other figure of the values."""

    min: int | float | None  # None without a finite value
    max: int | float | None
    mean: float | None
    std: float | None  # of a sample, as in pandas; None with fewer than two finite values
    zeros: int
    nans: int
    infinities: int


@dataclass(frozen=True)
class Quantiles:
    values: dict[float, float]  # by rank: 0.01, 0.05, 0.25, 0.5, 0.75, 0.95 and 0.99
    approximate: bool


@dataclass(frozen=True)
class Histogram:
    """Up to 10 bins of equal width, whole for integers. The last holds its upper edge too."""

    edges: tuple[float, ...]  # one more than the counts
    counts: tuple[int, ...]
    approximate: bool


@dataclass(frozen=True)
class Distinct:
    count: int
    approximate: bool


@dataclass(frozen=True)
class TopValue:
    value: int | bytes  # at most the first 256 bytes
    count: int
    size: int | None = None  # of the whole value, in bytes; None for an integer


@dataclass(frozen=True)
class Top:
    values: tuple[TopValue, ...]  # up to 20, the most frequent first
    approximate: bool
    max_error: int  # a true count is at most this much higher, and never lower


@dataclass(frozen=True)
class FeatureStatistics:
    """The figures of one feature. Those that do not apply, or have no value to go on, are None.

    `present`, `missing` and `empty` count the records that could hold the feature. These are
    rows, except below a list of structs, where they are the structs in those lists.
    """

    name: str
    path: tuple[str, ...]
    kind: Kind
    present: int  # records that have the feature, even if it is empty
    missing: int  # records in which it is null or absent
    empty: int  # records in which it is a list of no items
    lengths: tuple[Lengths, ...]  # for each level of lists, outermost first; () for a plain column
    num_values: int  # values that are not null, NaNs among them
    null_values: int  # null items of the feature's own innermost lists
    numbers: Numbers | None = None
    quantiles: Quantiles | None = None
    histogram: Histogram | None = None
    distinct: Distinct | None = None
    top: Top | None = None  # for integers and bytes
    sizes: Lengths | None = None  # of bytes values, in bytes

    def to_dict(self) -> dict[str, Any]:
        """The same fields as strict JSON. Bytes become `{"text": ...}` or `{"base64": ...}`."""
        return dict(_plain(self))


def _plain(item: Any) -> Any:
    if isinstance(item, TopValue) and isinstance(item.value, bytes):
        shown = _shown(item.value, whole=item.size == len(item.value))
        return {"value": shown, "count": item.count, "size": item.size}
    if is_dataclass(item):
        return {field.name: _plain(getattr(item, field.name)) for field in fields(item)}
    if isinstance(item, dict):
        return {str(key): _plain(value) for key, value in item.items()}
    if isinstance(item, tuple):
        return [_plain(value) for value in item]
    return None if isinstance(item, float) and not math.isfinite(item) else item


def _shown(value: bytes, whole: bool) -> dict[str, Any]:
    mark = {} if whole else {"truncated": True}
    try:  # the cut may have gone through a character
        return {"text": codecs.getincrementaldecoder("utf-8")().decode(value, whole), **mark}
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(value).decode(), **mark}
