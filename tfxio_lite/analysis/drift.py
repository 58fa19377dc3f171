"""How far each feature's values differ between data sets."""

import itertools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tfxio_lite.analysis.distributions import Bins, Categories, count_bins, count_categories
from tfxio_lite.analysis.figures import Distinct, FeatureStatistics, TopValue
from tfxio_lite.analysis.units import Unit

_FEW_INTEGERS = 20  # up to this many integers that repeat are categories
_LISTED_INTEGERS = 100  # up to this many may be codes, so `only_in` lists them
_MISSING_GAP = 0.1  # the page points out shares of missing rows that differ by this much


@dataclass(frozen=True)
class Side:
    """One of the data sets that are compared: each feature's figures and sketches, by name."""

    num_rows: int
    features: Mapping[str, FeatureStatistics]
    summaries: Mapping[str, Any]
    units: Mapping[str, Unit | None]


@dataclass(frozen=True)
class FeatureDrift:
    """How one feature differs between data sets. Each dict is by the data set's name.

    Attributes:
        name: The feature's name, as in `Statistics.features`.
        drift: From 0 to 1, the greatest between any two data sets. None if no two have values
            that can be compared.
        metric: "l_infinity" for categories, "jensen_shannon" for numbers, or None.
        approximate: Whether `drift` is an estimate.
        mismatch: Says which data set lacks the feature or its values, or has another type.
        missing: The share of rows that lack the feature; None without rows.
        only_in: Values that surely no other data set has, the most frequent first.
        num_only_in: How many such values there are. It may be more than could be listed.
    """

    name: str
    drift: float | None
    metric: Literal["l_infinity", "jensen_shannon"] | None
    approximate: bool
    mismatch: str | None
    missing: dict[str, float | None]
    only_in: dict[str, tuple[TopValue, ...]] = field(default_factory=dict)
    num_only_in: dict[str, Distinct] = field(default_factory=dict)


@dataclass(frozen=True)
class Overlay:
    """All that is known of one feature in the data sets that have it."""

    drift: FeatureDrift
    figures: dict[str, FeatureStatistics]
    distribution: Bins | Categories | None

    @property
    def missing_differs(self) -> bool:
        """Whether the share of missing rows differs enough to point it out."""
        shares = [share for share in self.drift.missing.values() if share is not None]
        return bool(shares) and max(shares) - min(shares) >= _MISSING_GAP


def overlay_features(sides: Mapping[str, Side], categorical: Collection[str] = ()) -> list[Overlay]:
    """Overlays every feature, in the order that they were met in.

    Args:
        categorical: The names of integer features that are categories, however many.
    """
    names = dict.fromkeys(name for side in sides.values() for name in side.features)
    return [_overlay_feature(name, sides, categorical=name in categorical) for name in names]


def rank_overlays(overlays: list[Overlay]) -> list[Overlay]:
    """Puts mismatches first, then the greatest drift, and last what has no values at all."""

    def rank(overlay: Overlay) -> tuple[bool, float]:
        found = overlay.drift
        return found.mismatch is None, 1.0 if found.drift is None else -found.drift

    return sorted(overlays, key=rank)


def _overlay_feature(name: str, sides: Mapping[str, Side], *, categorical: bool) -> Overlay:
    figures = {key: side.features[name] for key, side in sides.items() if name in side.features}
    summaries = {key: sides[key].summaries[name] for key in _choose_comparable(figures)}
    units = {key: unit for key in summaries if (unit := sides[key].units[name])}
    converted = _convert_to_finest_unit(summaries, units)
    summaries |= converted
    figures |= {key: replace(figures[key], **each.get_figures()) for key, each in converted.items()}
    compared = [figures[key] for key in summaries]
    kinds = {feature.kind for feature in compared}
    may_be_codes = kinds == {"int"} and _has_few_values(compared, _LISTED_INTEGERS)
    is_category = (
        kinds == {"bytes"}
        or (kinds == {"int"} and categorical)
        or (may_be_codes and len(count_categories(summaries).values) <= _FEW_INTEGERS)
    )

    distribution: Bins | Categories | None = None
    if summaries:
        distribution = count_categories(summaries) if is_category else count_bins(summaries)
    drift = None
    metric: Literal["l_infinity", "jensen_shannon"] | None = None
    if distribution and len(summaries) > 1:
        metric = "l_infinity" if is_category else "jensen_shannon"
        measure = _measure_l_infinity if is_category else _measure_jensen_shannon
        shares = [np.divide(distribution.counts[key], figures[key].num_values) for key in summaries]
        drift = max(itertools.starmap(measure, itertools.combinations(shares, 2)))
    lists_values = len(summaries) > 1 and (is_category or may_be_codes)
    lists_values &= all(each.top.is_whole() for each in converted.values())
    only_in, num_only_in = _find_one_sided(summaries) if lists_values else ({}, {})
    found = FeatureDrift(
        name=name,
        drift=drift,
        metric=metric,
        approximate=bool(metric and distribution and distribution.approximate),
        mismatch=_describe_mismatch(list(sides), figures, units),
        missing={key: _measure_missing(figures.get(key), sides[key]) for key in sides},
        only_in=only_in,
        num_only_in=num_only_in,
    )
    return Overlay(found, figures, distribution)


def _choose_comparable(figures: dict[str, FeatureStatistics]) -> list[str]:
    """Returns the data sets that have numbers, or those that have bytes: whichever are more."""
    groups: dict[bool, list[str]] = {}
    for side, feature in figures.items():
        if feature.numbers or feature.sizes:
            groups.setdefault(feature.kind == "bytes", []).append(side)
    return max(groups.values(), key=len, default=[])


def _convert_to_finest_unit(summaries: dict[str, Any], units: dict[str, Unit]) -> dict[str, Any]:
    """Returns new summaries for the data sets whose times are coarser than another's."""
    finest = min((unit.nanoseconds for unit in units.values()), default=1)
    factors = {side: unit.nanoseconds // finest for side, unit in units.items()}
    return {side: summaries[side].multiply(by) for side, by in factors.items() if by > 1}


def _has_few_values(features: list[FeatureStatistics], most: int) -> bool:
    """Tells whether each has few distinct values, and they repeat."""
    distinct = [feature.distinct.count for feature in features if feature.distinct]
    return max(distinct) <= most and sum(f.num_values for f in features) >= 2 * sum(distinct)


def _measure_l_infinity(left: NDArray[np.float64], right: NDArray[np.float64]) -> float:
    return float(np.abs(left - right).max(initial=0.0))


def _measure_jensen_shannon(left: NDArray[np.float64], right: NDArray[np.float64]) -> float:
    """Returns the divergence in bits, not its root."""
    middle = (left + right) / 2
    bits = sum(np.dot(p[p > 0], np.log2(p[p > 0] / middle[p > 0])) for p in (left, right))
    return float(np.clip(bits / 2, 0.0, 1.0))


def _measure_missing(feature: FeatureStatistics | None, side: Side) -> float | None:
    if feature is None:
        return 1.0 if side.num_rows else None
    rows = feature.present + feature.missing
    return feature.missing / rows if rows else None


def _describe_mismatch(
    sides: list[str], figures: dict[str, FeatureStatistics], units: dict[str, Unit]
) -> str | None:
    absent = [side for side in sides if side not in figures]
    kinds = {side: feature.kind for side, feature in figures.items() if feature.num_values}
    bare = [side for side in figures if side not in kinds]
    faults = []
    if absent:
        faults.append(f"not in {', '.join(absent)}")
    if bare and kinds:
        faults.append(f"no values in {', '.join(bare)}")
    if len(set(kinds.values())) > 1:
        faults.append(", ".join(f"{kind} in {side}" for side, kind in kinds.items()))
    if len({unit.measures for unit in units.values()}) > 1:
        faults.append(", ".join(f"{unit.measures} in {side}" for side, unit in units.items()))
    return "; ".join(faults) or None


def _find_one_sided(
    summaries: dict[str, Any],
) -> tuple[dict[str, tuple[TopValue, ...]], dict[str, Distinct]]:
    """Returns the values that only one side has, and their number.

    A list of frequent values may be cut short, so a value's absence from one proves nothing. The
    sketch of distinct values can prove it.
    """
    only_in, num_only_in = {}, {}
    for side, summary in summaries.items():
        others = [other.distinct for key, other in summaries.items() if key != side]
        held = summary.top.index_values()
        identities = np.fromiter(held, np.int64)
        absent = np.all([other.surely_lacks(identities) for other in others], axis=0)
        values = list(itertools.compress(held.values(), absent))
        values.sort(key=lambda top: (-top.count, top.value))
        number = summary.distinct.count_unshared(others)
        if values:
            only_in[side] = tuple(values)
        if values or number.count:
            num_only_in[side] = Distinct(max(number.count, len(values)), number.approximate)
    return only_in, num_only_in
