"""Writes a census as TFMD's statistics, laid out as TFDV does with its default options."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise

import numpy as np
from tensorflow_metadata.proto.v0 import schema_pb2, statistics_pb2

from tfxio_lite.analysis.census import Census, LengthCounts, Node
from tfxio_lite.analysis.figures import TopValue
from tfxio_lite.analysis.value_summaries import BytesSummary, NumberSummary

_Feature = statistics_pb2.FeatureNameStatistics
_Histogram = statistics_pb2.Histogram
_TYPES = {"int": _Feature.INT, "float": _Feature.FLOAT, "struct": _Feature.STRUCT}
_BUCKETS = 10
_TOP_VALUES = 20
_RANKED_VALUES = 1000


def make_dataset(
    census: Census, name: str, schema: schema_pb2.Schema | None
) -> statistics_pb2.DatasetFeatureStatistics:
    """Returns one data set's statistics. The schema says which features are categorical."""
    features = _make_features(census.list_features(), schema.feature if schema else ())
    return statistics_pb2.DatasetFeatureStatistics(
        name=name, num_examples=census.num_rows, features=features
    )


def _make_features(
    nodes: Iterable[tuple[Node, int]], declared: Iterable[schema_pb2.Feature]
) -> Iterator[statistics_pb2.FeatureNameStatistics]:
    by_name = {feature.name: feature for feature in declared}
    for node, parents in nodes:
        feature = by_name.get(node.path[-1], schema_pb2.Feature())
        yield _make_feature(node, parents, feature)
        # A struct outside any list counts as a list of one, so a null struct holds no fields.
        structs = node.levels[-1].total if node.levels else node.num_values
        children = [(child, structs) for child in node.children.values()]
        yield from _make_features(children, feature.struct_domain.feature)


def _make_feature(
    node: Node, parents: int, declared: schema_pb2.Feature
) -> statistics_pb2.FeatureNameStatistics:
    result = _Feature(type=_TYPES.get(node.kind, _Feature.STRING))
    result.path.step.extend(node.path)
    is_categorical = declared.int_domain.is_categorical or declared.HasField("bool_domain")
    if node.kind == "struct":
        common = result.struct_stats.common_stats
    elif result.type == _Feature.STRING and declared.HasField("image_domain"):
        result.type = _Feature.BYTES
        common = result.bytes_stats.common_stats
        if node.summary:
            _fill_bytes(result.bytes_stats, node.summary)
    elif result.type == _Feature.STRING or (node.kind == "int" and is_categorical):
        common = result.string_stats.common_stats
        if node.summary:
            _fill_strings(result.string_stats, node.summary, node.num_values)
    else:
        common = result.num_stats.common_stats
        if node.summary:
            _fill_numbers(result.num_stats, node.summary)
    _fill_common(common, node, parents)
    for number, level in enumerate(node.levels[1:], 2):
        if level.count:
            custom = result.custom_stats.add(name=f"level_{number}_value_list_length_quantiles")
            _fill_length_histogram(custom.histogram, level.by_length)
    return result


def _fill_common(common: statistics_pb2.CommonStatistics, node: Node, parents: int) -> None:
    count = node.num_values
    lists_of_one = LengthCounts(count, total=count, least=1, most=1, by_length=Counter({1: count}))
    levels = node.levels or [lists_of_one]
    common.SetInParent()
    common.num_non_missing = levels[0].count
    common.num_missing = parents - levels[0].count
    common.tot_num_values = levels[-1].total
    if levels[0].count:
        rows = node.row_totals if len(levels) > 1 and node.row_totals.count else levels[0]
        common.min_num_values = rows.least
        common.max_num_values = rows.most
        common.avg_num_values = levels[-1].total / levels[0].count
        _fill_length_histogram(common.num_values_histogram, rows.by_length)
    if len(levels) == 1:
        return
    for level in levels:
        common.presence_and_valency_stats.add(
            num_non_missing=level.count,
            num_missing=parents - level.count,
            min_num_values=level.least if level.count else 0,
            max_num_values=level.most,
            tot_num_values=level.total,
        )
        parents = level.total


def _fill_length_histogram(histogram: statistics_pb2.Histogram, counts: Mapping[int, int]) -> None:
    lengths = sorted(counts)
    up_to = np.cumsum([counts[length] for length in lengths])
    picks = np.searchsorted(up_to, np.linspace(0, up_to[-1], _BUCKETS + 1))
    _fill_quantiles(histogram, [lengths[at] for at in picks], up_to[picks].tolist())


def _fill_quantiles(
    histogram: statistics_pb2.Histogram, edges: list[float], up_to: list[float]
) -> None:
    """Fills in buckets, given how many values are at most each edge."""
    histogram.type = _Histogram.QUANTILES
    # The buckets that end at one value share the values since the last lower edge.
    sharers = Counter(edges[1:])
    totals = dict(zip(edges[1:], up_to[1:], strict=True))
    counts = dict(zip(totals, np.diff([0, *totals.values()]).tolist(), strict=True))
    for low, high in pairwise(edges):
        count = counts[high] / sharers[high]
        histogram.buckets.add(low_value=low, high_value=high, sample_count=count)


def _fill_numbers(numbers: statistics_pb2.NumericStatistics, summary: NumberSummary) -> None:
    standard = numbers.histograms.add(type=_Histogram.STANDARD, num_nan=summary.nans)
    quantiles = numbers.histograms.add(type=_Histogram.QUANTILES, num_nan=summary.nans)
    below = summary.negative_infinities
    above = summary.infinities - below
    total = summary.count + summary.infinities
    if not total:
        return

    def find_quantile(rank: float) -> float:
        position = rank * total
        if below and position <= below:
            return -math.inf
        if above and (position > total - above or not summary.count):
            return math.inf
        return summary.ranks.find_quantile(min((position - below) / summary.count, 1))

    def count_up_to(edge: float) -> float:
        if math.isinf(edge):
            return total if edge > 0 else below
        return below + summary.ranks.count_up_to(edge)

    edges = [find_quantile(at / _BUCKETS) for at in range(_BUCKETS + 1)]
    _fill_quantiles(quantiles, edges, [count_up_to(edge) for edge in edges])
    numbers.min = edges[0]
    numbers.median = edges[_BUCKETS // 2]
    numbers.max = edges[-1]
    numbers.num_zeros = summary.zeros
    if summary.infinities:
        numbers.mean = (-math.inf if below else 0) + (math.inf if above else 0)
        numbers.std_dev = 0
    else:
        numbers.mean = summary.mean
        numbers.std_dev = math.sqrt(summary.squares / summary.count)
    if below:
        standard.buckets.add(low_value=-math.inf, high_value=-math.inf, sample_count=below)
    if summary.count:
        _add_even_buckets(standard, summary)
    if above:
        standard.buckets.add(low_value=math.inf, high_value=math.inf, sample_count=above)


def _add_even_buckets(histogram: statistics_pb2.Histogram, summary: NumberSummary) -> None:
    """Adds buckets of one width. Each holds its upper edge, and the first its lower one too."""
    least, most = float(summary.least), float(summary.most)
    count = _BUCKETS if least < most else 1
    edges = [least * (1 - at / count) + most * (at / count) for at in range(count + 1)]
    counts = np.diff([0, *map(summary.ranks.count_up_to, edges[1:])]).tolist()
    for (low, high), inside in zip(pairwise(edges), counts, strict=True):
        histogram.buckets.add(low_value=low, high_value=high, sample_count=inside)


def _fill_bytes(result: statistics_pb2.BytesStatistics, summary: BytesSummary) -> None:
    result.avg_num_bytes = summary.sizes.total / summary.sizes.count
    result.min_num_bytes = summary.sizes.least
    result.max_num_bytes = summary.sizes.most
    result.max_num_bytes_int = summary.sizes.most


def _fill_strings(
    strings: statistics_pb2.StringStatistics, summary: BytesSummary | NumberSummary, count: int
) -> None:
    assert summary.top is not None
    ranked = summary.top.list_values()
    ranked.sort(key=lambda top: (top.count, top.value), reverse=True)
    strings.unique = summary.distinct.get_figures(count).count
    if isinstance(summary, BytesSummary):
        strings.avg_length = summary.sizes.total / count
        strings.invalid_utf8_count = summary.invalid_utf8
    else:
        digits = sum(len(str(top.value)) * top.count for top in ranked)
        strings.avg_length = digits / sum(top.count for top in ranked)
    for rank, top in enumerate(ranked[:_RANKED_VALUES]):
        label = _to_label(top)
        strings.rank_histogram.buckets.add(
            low_rank=rank, high_rank=rank, label=label, sample_count=top.count
        )
        if rank < _TOP_VALUES:
            strings.top_values.add(value=label, frequency=top.count)


def _to_label(top: TopValue) -> str:
    """Returns a value as text, or the placeholder that TFDV's validation knows."""
    if not isinstance(top.value, bytes):
        return str(top.value)
    if top.size != len(top.value):
        return "__LARGE_BYTES__"
    try:
        return top.value.decode()
    except UnicodeDecodeError:
        return "__BYTES_VALUE__"
