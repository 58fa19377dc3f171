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
    """The lengths of one level of lists, or the sizes of bytes values.

    Attributes:
        count: Lists that are not null, the empty ones among them.
        missing: Null lists.
        empty: Lists of no items.
        min: The least length, or None if `count` is 0.
        max: The greatest length, or None.
        mean: The mean length, or None.
    """

    count: int
    missing: int
    empty: int
    min: int | None
    max: int | None
    mean: float | None


@dataclass(frozen=True)
class Numbers:
    """The range and moments of numbers. NaNs and infinities are left out of all other figures.

    Attributes:
        min: The least value, or None without a finite one.
        max: The greatest value, or None.
        mean: The mean, or None.
        std: The standard deviation of a sample, as in pandas; None for fewer than two values.
        zeros: The number of zeros.
        nans: The number of NaNs.
        infinities: The number of infinities of either sign.
    """

    min: int | float | None
    max: int | float | None
    mean: float | None
    std: float | None
    zeros: int
    nans: int
    infinities: int


@dataclass(frozen=True)
class Quantiles:
    """The values at some ranks.

    Attributes:
        values: By rank: 0.01, 0.05, 0.25, 0.5, 0.75, 0.95 and 0.99.
        approximate: Whether this is an estimate.
    """

    values: dict[float, float]
    approximate: bool


@dataclass(frozen=True)
class Histogram:
    """Up to 10 bins of equal width, which is whole for integers.

    Attributes:
        edges: One more than the counts. The last bin holds its upper edge too.
        counts: The number of values in each bin.
        approximate: Whether this is an estimate.
    """

    edges: tuple[float, ...]
    counts: tuple[int, ...]
    approximate: bool


@dataclass(frozen=True)
class Distinct:
    """The number of distinct values.

    Attributes:
        count: That number.
        approximate: Whether this is an estimate.
    """

    count: int
    approximate: bool


@dataclass(frozen=True)
class TopValue:
    """A frequent value.

    Attributes:
        value: The integer, or at most the first 256 bytes.
        count: How often it occurs.
        size: The size of the whole value in bytes, or None for an integer.
    """

    value: int | bytes
    count: int
    size: int | None = None


@dataclass(frozen=True)
class Top:
    """The most frequent values.

    Attributes:
        values: Up to 20, the most frequent first.
        approximate: Whether this is an estimate.
        max_error: A true count is at most this much higher, and never lower.
    """

    values: tuple[TopValue, ...]
    approximate: bool
    max_error: int


@dataclass(frozen=True)
class FeatureStatistics:
    """The figures of one feature. Those that do not apply, or have no value to go on, are None.

    `present`, `missing` and `empty` count rows. Below a list of structs they count the structs.

    Attributes:
        name: The path, joined by dots.
        path: The name of the column, and of each struct field down to the feature.
        kind: "int", "float", "bytes", "struct", "null" (never typed) or "other" (only counted).
        present: Rows that have the feature, even if it is empty.
        missing: Rows in which it is null or absent.
        empty: Rows in which it is a list of no items.
        lengths: One for each level of lists, outermost first; () for a plain column.
        num_values: Values that are not null, NaNs among them.
        null_values: Null items of the feature's own innermost lists.
        numbers: The range and moments of numbers.
        quantiles: The quantiles of numbers.
        histogram: The histogram of numbers.
        distinct: The number of distinct values.
        top: The most frequent integers or bytes values.
        sizes: The sizes of bytes values, in bytes.
    """

    name: str
    path: tuple[str, ...]
    kind: Kind
    present: int
    missing: int
    empty: int
    lengths: tuple[Lengths, ...]
    num_values: int
    null_values: int
    numbers: Numbers | None = None
    quantiles: Quantiles | None = None
    histogram: Histogram | None = None
    distinct: Distinct | None = None
    top: Top | None = None
    sizes: Lengths | None = None

    def to_dict(self) -> dict[str, Any]:
        """Converts the figures to strict JSON.

        Returns:
            The same fields in dicts and lists. Bytes become `{"text": ...}` or `{"base64": ...}`,
            and a figure that is not finite becomes None.
        """
        return dict(figures_to_json(self))


def figures_to_json(item: object) -> Any:
    """Converts figures, or dicts and tuples of them, to strict JSON."""
    if isinstance(item, TopValue) and isinstance(item.value, bytes):
        shown = _bytes_to_json(item.value, whole=item.size == len(item.value))
        return {"value": shown, "count": item.count, "size": item.size}
    if is_dataclass(item):
        return {field.name: figures_to_json(getattr(item, field.name)) for field in fields(item)}
    if isinstance(item, dict):
        return {str(key): figures_to_json(value) for key, value in item.items()}
    if isinstance(item, tuple):
        return [figures_to_json(value) for value in item]
    return None if isinstance(item, float) and not math.isfinite(item) else item


def _bytes_to_json(value: bytes, *, whole: bool) -> dict[str, object]:
    mark = {} if whole else {"truncated": True}
    try:  # the cut may have gone through a character
        return {"text": codecs.getincrementaldecoder("utf-8")().decode(value, final=whole), **mark}
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(value).decode(), **mark}
