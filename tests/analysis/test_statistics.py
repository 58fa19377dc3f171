import json
import pickle

import numpy as np
import pyarrow as pa
import pytest

import tfxio_lite as tl

from support.optional import beam, beam_testing, our_beam
from support.records import SEQUENCE, example, sequence_example, write_tfrecord

decode = tl.ExamplesToRecordBatchDecoder().DecodeBatch


def test_missing_is_apart_from_empty_across_batches_whose_columns_differ():
    records = [example(), example(x=None), example(x=[]), example(x=[4, 0, 2]), example(x=4)]
    x = tl.Statistics(decode([record]) for record in records).features["x"]
    assert (x.kind, x.present, x.missing, x.empty, x.num_values) == ("int", 3, 2, 1, 4)
    assert (x.lengths[0].min, x.lengths[0].max, x.lengths[0].mean) == (0, 3, 4 / 3)
    assert (x.numbers.min, x.numbers.max, x.numbers.mean, x.numbers.zeros) == (0, 4, 2.5, 1)
    assert [(top.value, top.count) for top in x.top.values] == [(4, 2), (0, 1), (2, 1)]
    assert (x.distinct.count, x.quantiles.values[0.5]) == (3, 2)
    assert x.histogram.counts == (1, 0, 1, 0, 2)
    assert not (x.distinct.approximate or x.top.approximate or x.quantiles.approximate)


def test_nans_and_infinities_are_counted_and_left_out():
    batch = pa.record_batch({"x": [np.nan, -np.inf, np.inf, 1.0, 3.0, None], "y": [np.nan] * 6})
    statistics = tl.Statistics([batch])
    x = statistics.features["x"].numbers
    assert (x.nans, x.infinities, x.min, x.max, x.mean, x.std) == (1, 2, 1, 3, 2, 2**0.5)
    assert statistics.features["y"].numbers.mean is None
    assert json.loads(json.dumps(statistics.to_dict(), allow_nan=False))["num_rows"] == 6


def test_large_integers_stay_exact_and_a_large_mean_does_not_cancel_the_deviation():
    batch = pa.record_batch({"id": [2**63 - 1, 2**63 - 2], "x": [1e9, 1e9 + 1]})
    features = tl.Statistics([batch] * 2).features
    assert (features["id"].numbers.max, features["id"].distinct.count) == (2**63 - 1, 2)
    assert features["x"].numbers.std == pytest.approx(np.std([0, 1, 0, 1], ddof=1))


def test_sequences_and_nested_records():
    records = [
        sequence_example({}, {"s": [None]}),
        sequence_example({}, {"s": [["a", "b"], ["a"]]}),
        example(),
    ]
    decoder = tl.SequenceExamplesToRecordBatchDecoder()
    s = tl.Statistics(decoder.DecodeBatch([r]) for r in records).features[f"{SEQUENCE}.s"]
    assert [(n.count, n.missing, n.max) for n in s.lengths] == [(2, 1, 2), (2, 1, 2)]
    assert (s.top.values[0].value, s.top.values[0].count, s.sizes.max) == (b"a", 2, 1)

    batch = pa.record_batch({"item": [[{"n": [1, None]}, {"n": None}], None, []]})
    item, n = tl.Statistics([batch]).features.values()
    assert (item.kind, item.present, item.missing, item.empty) == ("struct", 2, 1, 1)
    assert (n.path, n.present, n.missing, n.null_values) == (("item", "n"), 1, 1, 1)


def test_a_clash_of_kinds_names_the_feature():
    with pytest.raises(tl.DataError, match='"x" holds lists of int'):
        tl.Statistics([decode([example(x=1)]), decode([example(x="a")])]).to_dict()


@pytest.mark.parametrize("parts", [1, 7])
def test_estimates_are_labelled_close_and_merge_in_bounded_memory(parts):
    numbers = np.random.default_rng(0).zipf(1.2, 300_000) % 10**6
    table = pa.table({"n": numbers, "text": pa.array(numbers).cast(pa.string())})
    whole = tl.Statistics()
    for batch in table.to_batches(len(table) // parts + 1):
        whole.merge(pickle.loads(pickle.dumps(tl.Statistics([batch]))))
    assert len(pickle.dumps(whole)) < 300_000
    values, counts = np.unique(numbers, return_counts=True)
    truth = dict(zip(values.tolist(), counts.tolist(), strict=True))
    for feature in whole.features.values():
        assert feature.distinct.approximate
        assert feature.distinct.count == pytest.approx(len(values), rel=0.06)
        assert [int(top.value) for top in feature.top.values[:5]] == [1, 2, 3, 4, 5]
        for top in feature.top.values:
            assert 0 <= truth[int(top.value)] - top.count <= feature.top.max_error
    n = whole.features["n"]
    assert n.numbers.std == pytest.approx(numbers.std(ddof=1))
    assert n.quantiles.approximate
    assert np.mean(numbers <= n.quantiles.values[0.75]) == pytest.approx(0.75, abs=0.02)
    assert sum(n.histogram.counts) == len(numbers)


def test_long_values_that_start_alike_are_told_apart():
    start = b"\xff" * 300
    x = tl.Statistics([pa.record_batch({"x": [start + b"a", start + b"b", start + b"b"]})])
    assert [(len(t.value), t.size, t.count) for t in x.features["x"].top.values] == [
        (256, 301, 2),
        (256, 301, 1),
    ]


@pytest.mark.parametrize("order", ["ascending", "descending", "shuffled"])
@pytest.mark.parametrize("batch_rows", [333, 401, 70_001])
def test_estimates_keep_their_bounds_however_the_values_come(order, batch_rows):
    count = 140_002
    numbers = {
        "ascending": np.arange(count),
        "descending": np.arange(count)[::-1],
        "shuffled": np.random.default_rng(0).permutation(count),
    }[order]
    whole = tl.Statistics()
    for batch in pa.table({"x": numbers.astype(float)}).to_batches(batch_rows):
        whole.merge(tl.Statistics([batch]))
    x = whole.features["x"]
    for rank, value in x.quantiles.values.items():
        assert value / count == pytest.approx(rank, abs=0.01)
    assert x.histogram.counts == pytest.approx([count / 10] * 10, abs=0.01 * count)
    assert sum(x.histogram.counts) == count
    assert x.distinct.count == pytest.approx(count, rel=0.05)


def test_quantiles_are_exact_up_to_400_values_and_distinct_counts_up_to_4096():
    def describe(count):
        return tl.Statistics(pa.table({"x": range(1, count + 1)}).to_batches(99)).features["x"]

    quantiles = describe(400).quantiles
    assert list(quantiles.values.values()) == [4, 20, 100, 200, 300, 380, 396]
    assert not quantiles.approximate
    assert describe(401).quantiles.approximate
    distinct = describe(4096).distinct
    assert (distinct.count, distinct.approximate) == (4096, False)
    assert describe(4097).distinct.approximate


def test_the_same_batches_give_the_same_estimates():
    batches = pa.table({"x": np.random.default_rng(0).random(50_000)}).to_batches(1000)
    assert tl.Statistics(batches).to_dict() == tl.Statistics(batches).to_dict()


def test_beam_gives_the_local_figures(tmp_path):
    for part in range(3):
        write_tfrecord(tmp_path / str(part), [example(x=i, y=str(i % 7)) for i in range(part * 50)])
    io = tl.open(tmp_path)

    def exact(statistics):
        x, y = statistics.features.values()
        return statistics.num_rows, round(x.numbers.std, 9), x.quantiles.values, x.top, y.to_dict()

    with beam.Pipeline("FnApiRunner") as pipeline:
        found = pipeline | io.BeamSource(16) | beam.CombineGlobally(our_beam.StatisticsFn())
        beam_testing.assert_that(
            found | beam.Map(exact), beam_testing.equal_to([exact(io.Statistics())])
        )


def test_the_proto_has_what_tfdv_reads():
    table = pa.table(
        {
            "n": [[1.0, float("nan")], [3.0], None],
            "s": [[b"a", b"\xff"], [b"b", b"a"], []],
            "nested": [[[1, 2], None, []], None, [[3]]],
        }
    )
    [dataset] = tl.Statistics(table).to_proto().datasets
    n, s, nested = dataset.features
    assert (dataset.name, dataset.num_examples, n.type, s.type) == ("", 3, n.FLOAT, s.STRING)
    numbers, strings = n.num_stats, s.string_stats
    assert (numbers.min, numbers.mean, numbers.max, numbers.std_dev) == (1, 2, 3, 1)
    assert [(h.num_nan, len(h.buckets)) for h in numbers.histograms] == [(1, 10), (1, 10)]
    assert (numbers.common_stats.num_missing, numbers.common_stats.tot_num_values) == (1, 3)
    assert (strings.unique, strings.invalid_utf8_count) == (3, 1)
    assert [b.label for b in strings.rank_histogram.buckets] == ["a", "__BYTES_VALUE__", "b"]
    levels = nested.num_stats.common_stats.presence_and_valency_stats
    assert [(x.num_non_missing, x.num_missing, x.max_num_values) for x in levels] == [
        (2, 1, 3),
        (3, 1, 2),
    ]


def test_the_rank_histogram_is_exact_for_a_thousand_values():
    whole = tl.Statistics()
    for start in range(40):
        whole.merge(tl.Statistics(pa.table({"s": list(map(str, range(start, 1500)))})))
    strings = whole.to_proto().datasets[0].features[0].string_stats
    assert (strings.unique, len(strings.top_values)) == (1500, 20)
    assert [bucket.sample_count for bucket in strings.rank_histogram.buckets] == [40] * 1000


def test_slices_are_counted_merged_and_named():
    batches = [decode([example(k=["a", "b"], x=1), example(k="a", x=3)]), decode([example(x=9)])]
    statistics = tl.Statistics(batches, by="k")
    statistics.merge(pickle.loads(pickle.dumps(statistics)))
    means = {key: each.features["x"].numbers.mean for key, each in statistics.slices.items()}
    assert means == {(b"a",): 2, (b"b",): 1}
    named = [(each.name, each.num_examples) for each in statistics.to_proto().datasets]
    assert named == [("All Examples", 6), ("k_a", 4), ("k_b", 2)]
    with pytest.raises(tl.SchemaError, match='unknown column "kk"'):
        tl.open(pa.table({"k": [1]})).Statistics(by="kk")


def test_slices_are_sorted_with_one_nan_last():
    batches = [pa.record_batch({"k": values}) for values in ([1.0, np.nan], [0.0, np.nan])]
    slices = tl.Statistics(batches, by="k").slices
    found = [(str(value), each.num_rows) for (value,), each in slices.items()]
    assert found == [("0.0", 1), ("1.0", 1), ("nan", 2)]


@pytest.mark.parametrize("count", [8191, 8192, 8194, 70_001])
def test_long_arrays_keep_their_count_ends_and_ranks(count):
    statistics = tl.Statistics(pa.record_batch({"x": np.arange(count, dtype=np.float64)}))
    x = statistics.features["x"]
    assert (sum(x.histogram.counts), *x.histogram.edges[::10]) == (count, 0, count - 1)
    for rank, value in x.quantiles.values.items():
        assert value / count == pytest.approx(rank, abs=0.015)
